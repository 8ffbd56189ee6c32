/* How the two ends of a reliable link meet and part, by datagrams. */
#ifndef FABRIC_PROV_LINK_HANDSHAKE_H
#define FABRIC_PROV_LINK_HANDSHAKE_H

#include "fabric_prov/link/ud.h"

enum sf_stage {
	SF_NEW,
	SF_CALLING, /* we have what a connection needs */
	SF_JOINED,  /* and have heard the peer */
	SF_UP,	    /* and it has heard us */
	SF_LEAVING,
	SF_CLOSED,
};

/* The one message: where the sender stands, and how to reach it. */
struct sf_hello {
	uint32_t nonce;	   /* tells a call from an earlier one, and gives RC its first PSN */
	uint32_t received; /* packets, when leaving */
	uint8_t stage, rx_count;

	/* For RC. */
	uint8_t mtu, read_depth;
	uint32_t qpn;
	uint32_t index; /* for the immediate data of each packet to the sender */
};

struct sf_connection {
	struct sf_route route;
	struct sf_hello ours;
	uint32_t remote_nonce;
	bool owes_hello, is_heard; /* the second: the device says that the last hello arrived */
	struct sf_list timer_node; /* valid while the route is held */
	uint64_t repeat_ns, interval_ns, give_up_ns;
};

/* What a link does at each step, if anything. The first two give 0 or a negative error. */
struct sf_handshake_ops {
	int (*prepare)(struct sf_link *link, struct sf_connection *connection);
	int (*join)(struct sf_link *link, struct sf_connection *connection,
		    const struct sf_hello *theirs);
	void (*flush)(struct sf_link *link, struct sf_connection *connection);
	/* Undoes prepare. It may come more than once. */
	void (*release)(struct sf_link *link, struct sf_connection *connection);
	bool confirms; /* a hello completes only once it has arrived */
};

struct sf_handshake {
	struct sf_ud ud;
	const struct sf_handshake_ops *ops;
	struct sf_list timers;
};

void sf_handshake_init(struct sf_handshake *handshake, const struct sf_handshake_ops *ops);
void sf_handshake_hear(struct sf_ud *ud, const struct sf_ud_header *header, size_t len);
/* Tells the peer where we stand. */
void sf_handshake_say(struct sf_link *link, struct sf_connection *connection);

/* For sf_link_ops. */
bool sf_handshake_tick(struct sf_link *link, uint64_t now_ns);
void sf_handshake_connect(struct sf_link *link, struct sf_route *route);
void sf_handshake_abort(struct sf_link *link, struct sf_route *route, bool tells);
void sf_handshake_leave(struct sf_link *link, struct sf_route *route, uint32_t received);
void sf_handshake_forget(struct sf_link *link, struct sf_route *route);

#define SF_HANDSHAKE_LINK_OPS                                                  \
	.reliable = true, .stop = sf_ud_stop, .connect = sf_handshake_connect, \
	.abort = sf_handshake_abort, .leave = sf_handshake_leave, .forget = sf_handshake_forget

#endif
