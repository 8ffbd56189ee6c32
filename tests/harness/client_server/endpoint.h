/*
 * A QP that is connected to a QP of the peer, with its two CQs. Only one thread at a time may use
 * an endpoint.
 */
#ifndef TESTS_HARNESS_CLIENT_SERVER_ENDPOINT_H
#define TESTS_HARNESS_CLIENT_SERVER_ENDPOINT_H

#include "tests/harness/client_server/layout.h"
#include "tests/harness/client_server/queue.h"

enum {
	PSN_MASK = 0xffffff,
};

struct endpoint_config {
	uint32_t depth;	    /* of each queue */
	uint32_t mtu_bytes; /* 0 for the MTU that the sides agreed on */
	uint32_t first_psn; /* 0 for one that follows from the seed and the QP number */
	bool datagram;	    /* UD, not RC */
	bool wants_inline;
	uint64_t send_ops;	  /* with any, the QP has the ibv_wr_*() calls */
	unsigned int more_access; /* what the QP allows beyond the side's rights */
};

struct endpoint {
	const struct side *side;
	struct ibv_qp *qp;
	struct queue sends, receives;
	uint32_t peer_qpn;
	uint32_t mtu_bytes;
	uint32_t max_inline_bytes; /* the smaller of the two sides' */
};

/*
 * Create a QP as @config says, and connect it. Both sides must call this at the same point, and it
 * returns when both QPs are in RTS. The caller frees the result with endpoint_close().
 */
struct endpoint *endpoint_open(const struct side *side, struct endpoint_config config);

/*
 * Destroy @endpoint with its QP and CQs. A caller that has already destroyed the QP must set ->qp
 * to NULL first.
 */
void endpoint_close(struct endpoint *endpoint);

/* Post a receive into @layout, or one with no SGE if @layout is NULL. Fails if the post does. */
void endpoint_post_receive(struct endpoint *endpoint, uint64_t wr_id, const struct layout *layout);

/* Post the send requests of @list. Fails if the QP refuses one. */
void endpoint_post_send(struct endpoint *endpoint, struct ibv_send_wr *list);

/* Fail if either CQ of @endpoint holds a completion. */
void endpoint_expect_idle(struct endpoint *endpoint);

#endif
