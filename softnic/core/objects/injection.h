/*
 * Work requests that a fault rule makes fail. A transport asks about a send when it is posted, and
 * about a receive when a message is about to use it. The NIC's owner matches the rules.
 */
#ifndef SOFTNIC_CORE_OBJECTS_INJECTION_H
#define SOFTNIC_CORE_OBJECTS_INJECTION_H

#include "softnic/core/objects/qp.h"

/* The kinds of work request that differ in the errors that they can end with. */
enum sn_wr_kind {
	SN_WR_SEND,
	SN_WR_WRITE,
	SN_WR_WRITE_IMM,
	SN_WR_READ,
	SN_WR_ATOMIC,
	SN_WR_ATOMIC_WRITE,
	SN_WR_FLUSH,
	SN_WR_BIND_MW,
	SN_WR_LOCAL_INV,
	SN_WR_RECV,	/* a receive that a SEND uses */
	SN_WR_RECV_IMM, /* a receive that a WRITE with immediate data uses */
};

/* One work request, as the rules see it. */
struct sn_work_request {
	const struct sn_qp *qp;
	enum sn_wr_kind kind;
	const struct in6_addr *peer;
	bool is_empty;	/* its message has no bytes, so no key and no length is checked for it */
	bool uses_lkey; /* the device reads or writes memory through its SGEs */
};

/* The failure that a rule asks for. */
struct sn_injection {
	enum ibv_wc_status status; /* IBV_WC_SUCCESS if no rule hits the request */
	const char *source;	   /* the option or the command that has set the rule */
};

/* The cause in the explanation of an injected failure. Its argument is the source. */
#define SN_INJECTED_BY "this failure is injected by %s"

/*
 * An RC request that must fail at its responder carries this rkey plus the status, which no MR or
 * MW has. softnic's responder then refuses the request with the NAK of that status.
 */
#define SN_INJECTED_RKEY 0x534e4600U

/* Return whether an RC requester gets @status only through a NAK that fails the responder too. */
static inline bool sn_is_fatal_nak_status(enum ibv_wc_status status)
{
	return status == IBV_WC_REM_INV_REQ_ERR || status == IBV_WC_REM_ACCESS_ERR ||
	       status == IBV_WC_REM_OP_ERR;
}

/* Return the status that a request with @rkey must fail with, or IBV_WC_SUCCESS for a real key. */
static inline enum ibv_wc_status sn_injected_status_of(uint32_t rkey)
{
	enum ibv_wc_status status = rkey - SN_INJECTED_RKEY;

	return sn_is_fatal_nak_status(status) ? status : IBV_WC_SUCCESS;
}

/*
 * Count the send @wqe from @qp to @peer in the rules, and return the failure that they ask for.
 * The NIC's @has_faults must be set.
 */
SN_COLD struct sn_injection sn_injection_for_send(struct sn_qp *qp, const struct sn_send_wqe *wqe,
						  const struct in6_addr *peer);

/*
 * Count the receive of @qp that @packet from @peer is about to use, and return the failure that the
 * rules ask for. The NIC's @has_faults must be set.
 */
SN_COLD struct sn_injection sn_injection_for_receive(struct sn_qp *qp,
						     const struct sn_packet *packet,
						     const struct in6_addr *peer);

/* Complete the oldest receive of @qp as @injection says, explain that, and move the QP to ERR. */
void sn_inject_receive_failure(struct sn_qp *qp, struct sn_injection injection);

#endif
