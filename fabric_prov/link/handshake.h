/*
 * The handshake with which the RC and SRD links connect, reconnect and disconnect, over datagrams.
 *
 * In every function, @link is part of a struct sf_handshake, @peer is part of a struct
 * sf_connection, and the caller holds the domain's lock.
 */
#ifndef FABRIC_PROV_LINK_HANDSHAKE_H
#define FABRIC_PROV_LINK_HANDSHAKE_H

#include "fabric_prov/link/ud.h"

enum sf_conn_state {
	SF_NEW,
	SF_PREPARING,	  /* The local resources are being drained or created. No hello has this. */
	SF_CONNECTING,	  /* The local resources exist, and no hello has arrived. */
	SF_ACCEPTED,	  /* The peer's hello has arrived. */
	SF_ESTABLISHED,	  /* The peer is known to have received our hello as well. */
	SF_DISCONNECTING, /* This endpoint is closing, and waits for the peer's answer. */
	SF_CLOSED,
};

/* The handshake's only message. It gives the sender's state and its connection parameters. */
struct sf_hello {
	uint32_t nonce; /* It identifies the connection at the sender, and is not 0. */
	uint32_t
		peer_nonce; /* This is the receiver's nonce, or 0 if the sender does not know it. */
	uint32_t epoch;	    /* It grows each time that the two sides connect again. */
	struct sf_final_counts counts; /* They are valid in SF_DISCONNECTING. */
	uint8_t state, rx_count;
	uint8_t read_group; /* RDMA read works between two ends of one group. 0 means none. */

	/* Only the RC link uses the rest. */
	uint8_t mtu, read_depth, reserved[3];
	uint32_t qpn, psn;
	uint32_t index; /* Each packet to the sender carries this as immediate data. */
};

struct sf_connection {
	struct sf_link_peer peer;
	struct sf_hello local;	/* This is the hello that we send, with our state. */
	struct sf_hello remote; /* This is the peer's, in this epoch, or has the state SF_NEW. */
	bool hello_pending;	/* A hello has to be sent once that is possible. */
	bool hello_acked;	/* The device has confirmed that the last hello arrived. */
	bool was_established;
	bool is_on_this_host;	   /* The peer's presence was seen when it connected. */
	bool is_gone;		   /* The peer is known to have ended. */
	struct sf_list timer_node; /* It is valid only while peer.is_active is set. */
	uint64_t resend_ns, interval_ns;
	uint64_t deadline_ns;	  /* It is 0 while packets get through. */
	enum sf_err deadline_err; /* The connection fails with this at the deadline. */
	uint64_t missing_ns; /* Since then the peer's device has said that it has no such QP. */
	uint64_t drain_mark; /* This sf_link_cq_mark() follows the last completion, or is 0. */
};

/* What a kind of link does at each step of the handshake. Only prepare is mandatory. */
struct sf_handshake_ops {
	/* Create the local resources, and complete the hello. Returns 0 or a negative errno. */
	int (*prepare)(struct sf_link *link, struct sf_connection *connection);

	/*
	 * Start to apply the parameters in connection->remote. Returns 0, and calls
	 * sf_handshake_accepted() later, unless flush comes first; or returns a negative errno.
	 */
	int (*accept)(struct sf_link *link, struct sf_connection *connection);

	/* Make the device complete the connection's outstanding work requests. */
	void (*flush)(struct sf_link *link, struct sf_connection *connection);

	/* Return whether, after flush, the device will complete no more receives. */
	bool (*is_flushed)(const struct sf_connection *connection, uint64_t now_ns);

	/* Undo prepare. It must tolerate a failed or missing prepare, and a second call. */
	void (*release)(struct sf_link *link, struct sf_connection *connection);

	bool acks_hellos; /* A successful completion proves that a hello has arrived. */
};

struct sf_handshake {
	struct sf_ud ud;
	const struct sf_handshake_ops *ops;
	struct sf_list timers; /* These connections have a timer running. */
	uint8_t read_group;
};

/* Initialize @handshake to use @ops, which must outlive it. The caller opens the QP. */
void sf_handshake_init(struct sf_handshake *handshake, const struct sf_handshake_ops *ops);

/* Return the steps of the kind of link that @link is. */
static inline const struct sf_handshake_ops *sf_handshake_ops_of(const struct sf_link *link)
{
	return ((const struct sf_handshake *)link)->ops;
}

/* handshake.c */

/*
 * Handle the hello of @len bytes that follows @header, and report any change to the link's user. A
 * malformed hello is dropped, and so is one from an unknown sender that is not connecting.
 */
void sf_handshake_receive(struct sf_ud *ud, const struct sf_ud_header *header, size_t len);

/* The step accept has ended with the errno @error, or 0. */
void sf_handshake_accepted(struct sf_link *link, struct sf_connection *connection, int error);

/* Create the local resources of @connection, which is in SF_PREPARING and has been drained. */
void sf_handshake_prepare(struct sf_link *link, struct sf_connection *connection);

/*
 * A step has failed with the errno @error. Returns true if it is worth trying again before the
 * deadline, and otherwise fails the connection.
 */
bool sf_handshake_may_retry(struct sf_link *link, struct sf_connection *connection, int error);

/* Implement the link's interrupt. */
void sf_handshake_interrupt(struct sf_link *link, struct sf_link_peer *peer, bool is_gone);

/*
 * The completion handler of the user's sends and reads. It calls tx_completed, and connects again
 * after an error that a new connection may cure.
 */
void sf_handshake_tx_completed(struct sf_link *link, struct sf_wr *wr, const struct ibv_wc *wc);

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
 * Tell @peer that this endpoint is closing, with @counts. The callback disconnected or failed
 * reports the answer, or the lack of one for 100 ms. If the device confirms hellos, it has 500 ms
 * to confirm this one, and there is no timeout once it has. A peer that never started to connect
 * fails at once, with SF_CANCELED.
 */
void sf_handshake_disconnect(struct sf_link *link, struct sf_link_peer *peer,
			     struct sf_final_counts counts);

/* hello.c */

/*
 * Send the local state of @connection to its peer. The hello is postponed while another is in
 * flight, while the host has no address handle, or while a closed connection has tx_entries. A
 * hello that cannot be posted is treated like one that the network has lost.
 */
void sf_handshake_send_hello(struct sf_link *link, struct sf_connection *connection);

/* Implement the link's host_resolved. */
void sf_handshake_host_resolved(struct sf_link *link, struct sf_link_peer *peer, int error);

/* Start or restart the timer of @connection, and mark its peer as active. */
void sf_handshake_start_timer(struct sf_link *link, struct sf_connection *connection);

/*
 * Resend the hellos that are due at @now_ns, fail the connections that have timed out, and go on
 * with those that have been drained. Returns whether any timer is still pending.
 */
bool sf_handshake_run_timers(struct sf_link *link, uint64_t now_ns);

/*
 * Release the QP, timer and address handle of @peer, if it is active. The peer must have no
 * tx_entry in flight, unless the link has stopped.
 */
void sf_handshake_release_peer(struct sf_link *link, struct sf_link_peer *peer);

/* The members of struct sf_link_ops that all links with a handshake have in common. */
#define SF_HANDSHAKE_LINK_OPS                                                             \
	.reliable = true, .stop = sf_ud_stop, .connect = sf_handshake_connect,            \
	.abort = sf_handshake_abort, .disconnect = sf_handshake_disconnect,               \
	.interrupt = sf_handshake_interrupt, .host_resolved = sf_handshake_host_resolved, \
	.release_peer = sf_handshake_release_peer

#endif
