/*
 * The handshake with which the RC and SRD links connect and disconnect, over datagrams.
 *
 * In every function, @link is part of a struct sf_handshake, @peer is part of a struct
 * sf_connection, and the caller holds the domain's lock.
 */
#ifndef FABRIC_PROV_LINK_HANDSHAKE_H
#define FABRIC_PROV_LINK_HANDSHAKE_H

#include "fabric_prov/link/ud.h"

enum sf_conn_state {
	SF_NEW,
	SF_CONNECTING,	  /* The local resources exist, and no hello has arrived. */
	SF_ACCEPTED,	  /* The peer's hello has arrived. */
	SF_ESTABLISHED,	  /* The peer is known to have received our hello as well. */
	SF_DISCONNECTING, /* This endpoint is closing, and waits for the peer's answer. */
	SF_CLOSED,
};

/* The handshake's only message. It gives the sender's state and its connection parameters. */
struct sf_hello {
	uint32_t nonce;	   /* It identifies the connection, and gives RC its first PSN. */
	uint32_t received; /* In SF_DISCONNECTING, the sender has received this many packets. */
	uint8_t state, rx_count;

	/* Only the RC link uses the rest. */
	uint8_t mtu, read_depth;
	uint32_t qpn;
	uint32_t index; /* Each packet to the sender carries this as immediate data. */
};

struct sf_connection {
	struct sf_link_peer peer;
	struct sf_hello local; /* This is the hello that we send, with our state. */
	uint32_t remote_nonce;
	bool hello_pending;	   /* A hello has to be sent once earlier sends have completed. */
	bool hello_acked;	   /* The device has confirmed that the last hello arrived. */
	struct sf_list timer_node; /* It is valid only while peer.is_active is set. */
	uint64_t resend_ns, interval_ns, deadline_ns;
};

/* What a kind of link does at each step of the handshake. Only prepare is mandatory. */
struct sf_handshake_ops {
	/* Create the local resources, and complete the hello. Returns 0 or a negative errno. */
	int (*prepare)(struct sf_link *link, struct sf_connection *connection);

	/* Apply the parameters in the peer's hello @remote. Returns 0 or a negative errno. */
	int (*accept)(struct sf_link *link, struct sf_connection *connection,
		      const struct sf_hello *remote);

	/* Make the device complete the connection's outstanding work requests. */
	void (*flush)(struct sf_link *link, struct sf_connection *connection);

	/* Undo prepare. It must tolerate a failed or missing prepare, and a second call. */
	void (*release)(struct sf_link *link, struct sf_connection *connection);

	bool acks_hellos; /* A successful completion proves that a hello has arrived. */
};

struct sf_handshake {
	struct sf_ud ud;
	const struct sf_handshake_ops *ops;
	struct sf_list timers; /* These connections have a timer running. */
};

/* Initialize @handshake to use @ops, which must outlive it. The caller opens the QP. */
void sf_handshake_init(struct sf_handshake *handshake, const struct sf_handshake_ops *ops);

/*
 * Handle the hello of @len bytes that follows @header, and report any change to the link's user. A
 * malformed hello is dropped, and so is one from an unknown sender that is not connecting.
 */
void sf_handshake_receive(struct sf_ud *ud, const struct sf_ud_header *header, size_t len);

/*
 * Send the local state of @connection to its peer. The hello is postponed while another is in
 * flight, or while a closed connection has tx_entries. A hello that cannot be posted is treated
 * like one that the network has lost.
 */
void sf_handshake_send_hello(struct sf_link *link, struct sf_connection *connection);

/*
 * Resend the hellos that are due at @now_ns, fail the connections that have timed out, and release
 * the closed ones that are idle. Returns whether any timer is still pending.
 */
bool sf_handshake_run_timers(struct sf_link *link, uint64_t now_ns);

/*
 * Start to connect to @peer, unless either side has already started. The callback connected or
 * failed reports the result.
 */
void sf_handshake_connect(struct sf_link *link, struct sf_link_peer *peer);

/*
 * Close the connection to @peer and flush its work requests, and send a last hello if
 * @notifies_peer is set. A timer releases the connection's resources later.
 */
void sf_handshake_abort(struct sf_link *link, struct sf_link_peer *peer, bool notifies_peer);

/*
 * Tell @peer that this endpoint is closing after it has received @received packets. The callback
 * disconnected or failed reports the answer, or the lack of one for 100 ms; there is no timeout
 * once the device has confirmed the hello. A peer that never started to connect fails at once, with
 * SF_CANCELED.
 */
void sf_handshake_disconnect(struct sf_link *link, struct sf_link_peer *peer, uint32_t received);

/*
 * Release the QP, timer and address handle of @peer, if it is active. The peer must have no
 * tx_entry in flight, unless the link has stopped.
 */
void sf_handshake_release_peer(struct sf_link *link, struct sf_link_peer *peer);

/* The members of struct sf_link_ops that all links with a handshake have in common. */
#define SF_HANDSHAKE_LINK_OPS                                                  \
	.reliable = true, .stop = sf_ud_stop, .connect = sf_handshake_connect, \
	.abort = sf_handshake_abort, .disconnect = sf_handshake_disconnect,    \
	.release_peer = sf_handshake_release_peer

#endif
