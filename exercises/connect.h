/* The interface of the exercise connect. The check uses its own copy of this file. */
#ifndef EXERCISES_CONNECT_H
#define EXERCISES_CONNECT_H

#include "common.h"

/* What two programs tell each other about their QPs, usually over TCP. */
struct qp_address {
	union ibv_gid gid;
	uint32_t qp_num;
	uint32_t first_psn; /* of the packets that this QP sends */
};

/* Takes the RC QP @qp from RESET to RTS. @gid_index is the index of @local->gid on the port. */
void connect_qp(struct ibv_qp *qp, uint8_t gid_index, const struct qp_address *local,
		const struct qp_address *remote);

#endif
