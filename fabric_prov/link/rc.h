/* The RC link: a QP for each peer, all on one SRQ. rc.c moves data, and rc_setup.c connects. */
#ifndef FABRIC_PROV_LINK_RC_H
#define FABRIC_PROV_LINK_RC_H

#include "fabric_prov/link/ud.h"

enum sf_rc_state {
	SF_RC_NEW,
	SF_RC_CALLING, /* we have a QP */
	SF_RC_JOINED,  /* it is joined to the peer's */
	SF_RC_UP,      /* and the peer's to ours */
	SF_RC_LEAVING,
	SF_RC_CLOSED,
};

/* The one message of the set-up: the sender's state, and how to reach its QP. */
struct sf_rc_hello {
	uint32_t qpn, psn;
	uint32_t index;	   /* for the immediate data of each packet to the sender */
	uint32_t received; /* when leaving */
	uint8_t state, mtu, read_depth, reserved;
};

struct sf_rc_route {
	struct sf_route route;
	enum sf_rc_state state;
	struct ibv_qp *qp;
	uint32_t qpn, psn, index, remote_index, inline_bytes, received;
	struct sf_list timer_node;
	uint64_t repeat_ns, interval_ns, give_up_ns;
};

struct sf_rc {
	struct sf_ud ud;
	struct ibv_srq *srq;
	struct sf_pool receives;
	struct sf_rc_route **routes; /* by index */
	size_t route_count;
	struct sf_list timers;
};

void sf_rc_hear(struct sf_ud *ud, const struct sf_name *sender, const void *bytes, size_t len);
bool sf_rc_tick(struct sf_link *link, uint64_t now_ns);
void sf_rc_connect(struct sf_link *link, struct sf_route *route);
void sf_rc_abort(struct sf_link *link, struct sf_route *route);
void sf_rc_leave(struct sf_link *link, struct sf_route *route, uint32_t received);
void sf_rc_forget(struct sf_link *link, struct sf_route *route);

#endif
