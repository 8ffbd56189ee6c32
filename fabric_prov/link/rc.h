/* The RC link: a QP for each peer, all on one SRQ. rc.c moves data, and rc_qp.c makes the QPs. */
#ifndef FABRIC_PROV_LINK_RC_H
#define FABRIC_PROV_LINK_RC_H

#include "fabric_prov/link/handshake.h"

struct sf_rc_route {
	struct sf_connection connection;
	struct ibv_qp *qp;
	uint32_t remote_index, inline_bytes;
};

struct sf_rc {
	struct sf_handshake handshake;
	struct ibv_srq *srq;
	struct sf_pool receives;
	struct sf_rc_route **routes; /* those with a QP by their index, and NULL between */
	size_t route_count, first_free;
};

extern const struct sf_handshake_ops sf_rc_handshake;

#endif
