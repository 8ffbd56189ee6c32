/* What each opcode of a send work request means, as one table. */
#ifndef SOFTNIC_CORE_OBJECTS_OPERATION_H
#define SOFTNIC_CORE_OBJECTS_OPERATION_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "softnic/core/newer_verbs.h"

struct sn_operation {
	const char *name;
	unsigned int qp_types; /* a bit for each ibv_qp_type that has it */
	enum ibv_wc_opcode wc_opcode;
	/* The wire opcode of each packet, by its place in the message. */
	uint8_t only, first, middle, last;
	/* Only its own response completes it. That of a READ or an atomic fills its SGEs. */
	bool is_rd_atomic;
	bool is_local; /* it binds or invalidates an MW, and sends nothing */
};

extern const struct sn_operation sn_operations[];

/* Return the name of @opcode, which may be any number, or "unknown". */
const char *sn_operation_name(enum ibv_wr_opcode opcode);

/* Return the entry of @opcode, which may be any number, or NULL if QPs of @type lack it. */
const struct sn_operation *sn_operation_find(enum ibv_qp_type type, enum ibv_wr_opcode opcode);

/* Return whether @opcode is an RDMA WRITE or an RDMA READ. */
static inline bool sn_operation_is_rdma(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM ||
	       opcode == IBV_WR_RDMA_READ;
}

/* Return whether @opcode is a compare-and-swap or a fetch-and-add. */
static inline bool sn_operation_is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/*
 * Return whether @opcode is a flush or an atomic write. These have no SGE, and an empty response.
 */
static inline bool sn_operation_is_placement(enum ibv_wr_opcode opcode)
{
	return opcode == SN_IBV_WR_FLUSH || opcode == SN_IBV_WR_ATOMIC_WRITE;
}

/*
 * Only the ibv_wr_*() calls post a flush or an atomic write, so struct ibv_send_wr has no members
 * for them. softnic keeps their address and rkey in wr.atomic, and the operands below in
 * wr.atomic.swap. The operand of an atomic write is its 8 bytes.
 */
union sn_flush_operand {
	struct {
		uint32_t len_bytes;
		uint8_t type;  /* SN_FLUSH_GLOBAL, SN_FLUSH_PERSISTENT or both */
		uint8_t level; /* SN_FLUSH_RANGE or SN_FLUSH_MR */
	};
	uint64_t word;
};

#endif
