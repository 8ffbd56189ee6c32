/* A queue pair, ready to talk to its twin at the peer, with its two CQs. One thread each. */
#ifndef TESTS_HARNESS_CLIENT_SERVER_ENDPOINT_H
#define TESTS_HARNESS_CLIENT_SERVER_ENDPOINT_H

#include "tests/harness/client_server/layout.h"
#include "tests/harness/client_server/queue.h"

enum {
	ENDPOINT_QKEY = 0x11223344,
	PSN_MASK = 0xffffff,
};

struct endpoint_config {
	uint32_t depth;	    /* of each queue */
	uint32_t mtu_bytes; /* 0 for the link's */
	uint32_t first_psn; /* 0 for one that follows from the seed and the QP number */
	bool datagram;	    /* UD, not RC */
	bool wants_inline;
};

struct endpoint {
	const struct link *link;
	struct ibv_qp *qp;
	struct queue sends, receives;
	uint32_t peer_qpn;
	uint32_t mtu_bytes;
	uint32_t max_inline_bytes; /* the smaller of the two sides' */
};

/* Both sides call this at the same point. It returns when both QPs are in RTS. */
struct endpoint *endpoint_open(const struct link *link, struct endpoint_config config);
/* A caller that has destroyed the QP itself sets qp to NULL first. */
void endpoint_close(struct endpoint *endpoint);

/* A NULL layout posts a receive with no SGE. */
void endpoint_post_receive(struct endpoint *endpoint, uint64_t wr_id, const struct layout *layout);
void endpoint_post_send(struct endpoint *endpoint, struct ibv_send_wr *list);

/* Fails if either CQ holds a completion. */
void endpoint_expect_idle(struct endpoint *endpoint);

#endif
