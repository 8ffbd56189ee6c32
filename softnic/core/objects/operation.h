/* What each opcode of a send work request means, as one table. */
#ifndef SOFTNIC_CORE_OBJECTS_OPERATION_H
#define SOFTNIC_CORE_OBJECTS_OPERATION_H

#include <infiniband/verbs.h>
#include <stdbool.h>

struct sn_operation {
	const char *name;
	unsigned int qp_types; /* a bit for each ibv_qp_type that has it */
	enum ibv_wc_opcode wc_opcode;
	/* The wire opcode of each packet, by its place in the message. */
	uint8_t only, first, middle, last;
	/* A READ or an atomic: only its own response completes it, and that fills its SGEs. */
	bool is_rd_atomic;
	bool is_local; /* it changes a memory window, and sends nothing */
};

extern const struct sn_operation sn_operations[];

/* @opcode may be any number. */
const char *sn_operation_name(enum ibv_wr_opcode opcode);

/* NULL if QPs of @type lack @opcode, which may be any number. */
const struct sn_operation *sn_operation_find(enum ibv_qp_type type, enum ibv_wr_opcode opcode);

static inline bool sn_operation_is_rdma(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM ||
	       opcode == IBV_WR_RDMA_READ;
}

static inline bool sn_operation_is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

#endif
