/* The RC link has one QP for each peer, and all its QPs receive into one SRQ. */
#ifndef FABRIC_PROV_LINK_RC_H
#define FABRIC_PROV_LINK_RC_H

#include "fabric_prov/link/handshake.h"

#define SF_RC_RECEIVES 96

struct sf_rc_peer {
	struct sf_connection connection;
	struct ibv_qp *qp;
	uint32_t remote_index; /* This is our index in the remote link's array of peers. */
	uint32_t inline_bytes;
	struct sf_rc_job *job; /* A worker thread is connecting the QP. */
	uint64_t flushed_ns;   /* From then on the QP takes no more receives, or it is 0. */
};

struct sf_rc {
	struct sf_handshake handshake;
	struct ibv_srq *srq;
	struct sf_pool receives;
	struct sf_wr receive_wrs[SF_RC_RECEIVES];
	struct sf_rc_peer **peers; /* Each peer with a QP has a slot, and free slots are NULL. */
	size_t peer_count, first_free;
	bool reports_last_wqe; /* The device has sent IBV_EVENT_QP_LAST_WQE_REACHED. */
};

/* The steps that create, connect and destroy a peer's QP. rc_qp.c defines them. */
extern const struct sf_handshake_ops sf_rc_handshake;

/* Implement the link's qp_event. */
void sf_rc_handle_event(struct sf_link *link, struct ibv_qp *qp, enum ibv_event_type type);

#endif
