/* The two functions to which every data transfer call leads. */
#ifndef FABRIC_PROV_CALLS_POST_H
#define FABRIC_PROV_CALLS_POST_H

#include <rdma/fi_rma.h>

#include "fabric_prov/protocol/protocol.h"

/* This flag adds the context's op_flags to a call. libfabric leaves its bit to providers. */
#define SF_USE_OP_FLAGS (1ULL << 60)

/* The flags of fi_inject() and the other inject calls. */
#define SF_INJECT_FLAGS (FI_INJECT | SF_NO_COMPLETION)

/* The arguments of any data transfer call. */
struct sf_call {
	uint64_t kind; /* These are the completion's flags, such as FI_TAGGED | FI_SEND. */
	uint64_t flags;
	const struct iovec *iov; /* For an atomic, these vectors receive the results. */
	void **desc;		 /* It has a descriptor for each vector, or is NULL. */
	size_t count;
	fi_addr_t addr;
	void *context;
	uint64_t tag, ignore, data;
	const struct fi_rma_iov *targets;
	size_t target_count;

	/*
	 * Only atomics use the rest. Any values to compare follow the operands in the same buffer.
	 */
	const void *operands;
	size_t operand_bytes, atomic_bytes;
	uint8_t datatype, atomic_op;
};

/* A pointer to one struct iovec, which is valid in the enclosing block. */
#define SF_SINGLE_IOV(buf, len) (&(struct iovec){ (void *)(buf), (len) })

/*
 * Validate @call and start its send, RMA or atomic on the context @fid. Takes the domain's lock.
 *
 * The function may modify @call, and keeps no pointer to it. Returns 0, -FI_EAGAIN if the transmit
 * queue is full, -FI_ENOMEM, or another negative error, with a warning in the log, if the call is
 * invalid. Any later failure gives an error completion.
 */
ssize_t sf_post_transmit(struct fid_ep *fid, struct sf_call *call);

/*
 * Validate @call and post its receive, peek or claim on the context @fid. Takes the domain's lock.
 *
 * The function may modify @call, and keeps no pointer to it. Returns 0, -FI_EAGAIN if the receive
 * queue is full, -FI_ENOMEM, or another negative error, with a warning in the log, if the call is
 * invalid.
 */
ssize_t sf_post_receive(struct fid_ep *fid, struct sf_call *call);

#endif
