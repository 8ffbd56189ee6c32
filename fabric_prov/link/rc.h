/* The RC link has one QP for each peer, and all its QPs receive into one SRQ. */
#ifndef FABRIC_PROV_LINK_RC_H
#define FABRIC_PROV_LINK_RC_H

#include "fabric_prov/link/handshake.h"

struct sf_rc_peer {
	struct sf_connection connection;
	struct ibv_qp *qp;
	uint32_t remote_index; /* This is our index in the remote link's array of peers. */
	uint32_t inline_bytes;
};

struct sf_rc {
	struct sf_handshake handshake;
	struct ibv_srq *srq;
	struct sf_pool receives;
	struct sf_wr receive_wrs[SF_LINK_RECEIVES];
	struct sf_rc_peer **peers; /* Each peer with a QP has a slot, and free slots are NULL. */
	size_t peer_count, first_free;
};

/* The steps that create, connect and destroy a peer's QP. rc_qp.c defines them. */
extern const struct sf_handshake_ops sf_rc_handshake;

#endif
