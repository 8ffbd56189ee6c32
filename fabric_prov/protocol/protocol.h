/*
 * The protocol above the link: operations, peers and message matching. packet.h has the
 * packets. The caller of each function holds the domain's lock, unless the contract says
 * otherwise.
 */
#ifndef FABRIC_PROV_PROTOCOL_PROTOCOL_H
#define FABRIC_PROV_PROTOCOL_PROTOCOL_H

#include "fabric_prov/common/mr_cache.h"
#include "fabric_prov/protocol/endpoint.h"
#include "fabric_prov/protocol/packet.h"

/*
 * An operation with this flag writes no CQ entry if it succeeds, as fi_inject() requires. libfabric
 * leaves the bit to providers.
 */
#define SF_NO_COMPLETION (1ULL << 61)

enum sf_role {
	SF_INITIATOR, /* The operation is the program's send, RMA or atomic. */
	SF_RECEIVER,  /* It is the program's receive. */
	SF_TARGET,    /* It is a peer's RMA or atomic on local memory. */
	SF_INTERNAL,  /* It is a reply or a control packet, and has no completion. */
};

/* What an operation does when it reaches the head of its peer's queue. */
enum sf_step {
	SF_SEND_REQUEST,
	SF_SEND_RTS,
	SF_SEND_CTS,
	SF_SEND_DATA,
	SF_SEND_INJECT_FLUSH,
	SF_SEND_DONE,
	SF_SEND_CREDIT,
	SF_RDMA_READ,
};

/*
 * One operation. It completes when it is in no queue, awaits no reply and has no tx_entry in
 * flight.
 */
struct sf_op {
	/* The node is in a peer's queue, a list of posted receives or a CQ's delayed_dones. */
	struct sf_list node;
	struct sf_list wait_node;	 /* It is in the peer's waiting or delayed_dones. */
	struct sf_hash_node hash_node;	 /* It is hashed by its tag while posted, or else by id. */
	struct sf_hash_node remote_node; /* A receive that awaits a reply is hashed by remote_id. */
	struct sf_posted_pattern *pattern;
	uint64_t post_order;
	unsigned inflight_count; /* It includes the work that waits to be posted again. */

	enum sf_role role;
	enum sf_step step;
	struct sf_ctx *ctx;
	struct sf_peer *peer; /* It is NULL while a receive may match any peer. */
	uint64_t kind;	      /* These are the completion's flags, such as FI_TAGGED | FI_SEND. */
	uint64_t flags;	      /* These are the flags of the program's call. */
	void *context;
	uint64_t tag, ignore, cq_data;
	size_t len, transferred_bytes;
	size_t overflow_bytes; /* This many bytes of the message did not fit the receive. */
	enum sf_err err;
	enum sf_err reply_err; /* A DONE packet reports this to the peer. */
	uint32_t id, remote_id;
	uint8_t type, rx_index, datatype, atomic_op;
	bool is_sink;	     /* The peer's bytes are written to iov. */
	bool is_started;     /* The request has been sent. */
	bool must_send_done; /* Completing the operation sends DONE to the peer. */
	bool is_rndv_write;  /* The operation counts in its tx_queue's rndv_writes. */
	bool has_left_queue; /* The send no longer counts in its context's transmit queue. */
	bool wants_segments; /* The receive's CTS has SF_WANTS_SEGMENTS. */

	/*
	 * Each message in an FI_MULTI_RECV buffer is received by a child of the buffer's receive.
	 */
	struct sf_op *parent;
	unsigned child_count;

	struct sf_segment *segments; /* An RMA or atomic accesses these at the target. */
	size_t segment_count;
	struct sf_segment *read_segments;	/* This is a heap copy of the segments in an RTS. */
	struct sf_registration **registrations; /* sf_op_register() gives each vector one. */
	union {
		struct sf_mr **regions; /* In the role SF_TARGET, it has each vector's region. */
		void **descs;		/* Otherwise it has each vector's descriptor, or NULL. */
	};
	char *bytes; /* This is a copy of injected data, operands or a reply. */
	size_t byte_count;
	size_t count;
	struct iovec iov[];
};

/* One send or RDMA read of an operation, with all that is needed to post it again. */
struct sf_work {
	struct sf_op *op;
	uint64_t order;	     /* It counts the peer's sends and reads. */
	size_t packet_bytes; /* It is 0 for a read. */
	uint32_t seq;	     /* It is valid for a packet. */
	bool is_resend;

	/* Only a read uses the rest. */
	uint32_t rkey;
	uint64_t remote_addr;
	struct ibv_sge local;
};

/* The protocol's extension of a tx_entry: work that has been posted. */
struct sf_inflight {
	struct sf_tx_entry entry;
	struct sf_list node; /* It is in the peer's inflight list. */
	struct sf_work work;
	bool is_done; /* The link has completed it, and err is valid. */
	enum sf_err err;
};

/* Work that was interrupted. It holds no tx_entry while it waits for the new connection. */
struct sf_resend {
	struct sf_list node;
	struct sf_work work;
	char packet[];
};

/*
 * The requests of one transmit context to one peer. Ordering and FI_FENCE apply only within one
 * such queue.
 */
struct sf_tx_queue {
	struct sf_list requests; /* These operations have not been sent yet. */
	unsigned started;	 /* This many have been sent and have not completed. */
	unsigned rndv_writes;	 /* This many of those are writes by rendezvous. */
};

/*
 * A connection to another endpoint. An entry of the AV or the endpoint's struct sf_cm leads to it,
 * but it exists without either.
 */
struct sf_peer {
	struct sf_ep *ep;
	struct sf_link_peer *link_peer;
	struct sf_list node;
	bool connect_started, is_connected, was_interrupted;
	bool has_closed; /* The peer has said that it closes its endpoint. */
	enum sf_err err; /* Once a peer has failed, it stays failed. */
	fi_addr_t addr;
	uint64_t av_generation; /* addr was looked up in this generation of the AV. */
	size_t rx_count;	/* The peer has this many receive contexts. */

	/* These serve a domain of socket addresses. The link's name is the same until it is known.
	 */
	struct sf_list services; /* These socket addresses lead to the peer. */
	struct sf_list lookup_node;
	uint64_t next_lookup_ns, lookup_deadline_ns;

	struct sf_list replies;	      /* They bypass the tx_queues, so no fence delays them. */
	struct sf_list waiting;	      /* These operations await a packet from the peer. */
	struct sf_list delayed_dones; /* These DONE packets wait until a CQ is read. */
	struct sf_list inflight;      /* The oldest entry comes first. */
	struct sf_hash waiting_by_id, receives_by_remote_id; /* Both hold waiting operations. */
	struct sf_list resends;				     /* They are sorted by their order. */
	unsigned resend_count; /* It includes the resends that are in flight again. */
	uint64_t work_count;
	unsigned inflight_count, next_tx_queue;
	size_t directed_count;		/* This many posted receives match only this peer. */
	size_t buffered_count;		/* This many buffered packets point to this peer. */
	struct sf_list out_of_order;	/* These buffered packets are sorted by seq. */
	struct sf_hash unexpected_rndv; /* These unexpected messages came without their data. */
	uint32_t next_id, send_seq, receive_seq;
	struct sf_final_counts final_counts; /* The peer has sent these, if has_closed is set. */
	size_t credit_bytes;		     /* We may still use this much credit at the peer. */
	size_t credit_used_bytes;	     /* The peer has used this much of its credit here. */
	size_t credit_return_bytes;	     /* The next packet returns this much of that. */
	struct sf_tx_queue tx_queues[];	     /* There is one for each transmit context. */
};

/* A copy of a received packet: an unexpected message, or a packet that arrived out of order. */
struct sf_buffered_pkt {
	struct sf_list node;
	struct sf_hash_node rndv_node, index_nodes[SF_MATCH_INDEXES];
	struct sf_peer *peer;
	void *claim_context;	   /* FI_CLAIM has reserved the message for this context. */
	struct sf_header *flushed; /* INJECT_FLUSH has brought this eager form of the message. */
	struct sf_header header;   /* The rest of the packet follows. */
};

/* Return the tx_queue of @op, which must have the role SF_INITIATOR. */
static inline struct sf_tx_queue *sf_tx_queue_of(const struct sf_op *op)
{
	return &op->peer->tx_queues[op->ctx - op->peer->ep->tx];
}

/* Return the protocol's extension of @entry, which belongs to an endpoint's link. */
static inline struct sf_inflight *sf_inflight_of(struct sf_tx_entry *entry)
{
	return SF_CONTAINER_OF(entry, struct sf_inflight, entry);
}

/* op.c */

/*
 * Allocate an operation with uninitialized room for @count vectors, @segment_count RMA segments and
 * @byte_count bytes of data. Returns NULL if memory runs out.
 */
struct sf_op *sf_op_new(enum sf_role role, size_t count, size_t segment_count, size_t byte_count);

/*
 * Complete @op if it is in no queue, awaits no reply and has nothing in flight. Completing updates
 * the CQ and the counters, sends DONE if one is due, and frees @op, so the caller must not use @op
 * afterwards.
 */
void sf_op_try_complete(struct sf_op *op);

/* Give @op an id by which its peer's replies can name it, and add it to the peer's waiting list. */
void sf_op_await_reply(struct sf_op *op);

/* Remove @op from its peer's waiting list, if it is there. */
void sf_op_stop_waiting(struct sf_op *op);

/*
 * End @op with @err, which may be SF_OK; an earlier error takes precedence. The operation leaves
 * its lists, and completes at once or with its last tx_entry. The caller must not use @op
 * afterwards.
 */
void sf_op_end(struct sf_op *op, enum sf_err err);

/*
 * Register the first op->len bytes of the vectors of @op with the IBV_ACCESS_* flags @access, until
 * @op completes. Unless @may_pin is set, only MRs that outlive the operation are used.
 *
 * Returns false if RDMA read does not work with the peer, if copying costs less, or if a
 * registration fails. The bytes can then still travel in DATA packets.
 */
bool sf_op_register(struct sf_op *op, int access, bool may_pin);

/* Undo sf_op_register(), if it has succeeded. */
void sf_op_deregister(struct sf_op *op);

/* End the access of @op, which has the role SF_TARGET, to its regions. A second call does nothing.
 */
void sf_op_release_regions(struct sf_op *op);

/* link_callbacks.c */

/*
 * Store in ep->link a link of the kind @ops and the traffic class @tclass that reports to the
 * protocol. It is a new one, unless @ep has a connection and its domain has a link for such
 * endpoints. ep->domain and ep->rx_count must be set. Returns 0 or a negative errno.
 */
int sf_ep_open_link(struct sf_ep *ep, const struct sf_link_ops *ops, uint32_t tclass);

/* addresses.c */

/*
 * Return the peer of @ep that has @name, or in a domain of socket addresses the service address
 * @name. Creates it, unconnected, if there is none. Returns NULL if memory runs out.
 */
struct sf_peer *sf_peer_get(struct sf_ep *ep, const struct sf_name *name);

/* Start to connect to @peer, and to look its name up first if necessary, unless that has begun. */
void sf_peer_connect(struct sf_peer *peer);

/* Let no service address lead to @peer any more. */
void sf_peer_forget_services(struct sf_peer *peer);

/* @name has been removed from @av. If it is inserted again, a new endpoint may have that address.
 */
void sf_peers_address_removed(struct sf_av *av, const struct sf_name *name);

/*
 * Answer lookups of @ep at @service_addr, in place of any earlier address. In a domain of socket
 * addresses, that becomes the endpoint's address. Returns 0 or a negative errno.
 */
int sf_ep_listen_for_lookups(struct sf_ep *ep, const struct sf_name *service_addr);

/* Repeat the lookups of @ep that are due, and end the late ones. Returns whether any is left. */
bool sf_ep_run_lookups(struct sf_ep *ep, uint64_t now_ns);

/* Return the address of @peer in its endpoint's AV, or FI_ADDR_NOTAVAIL if it is not in the AV. */
fi_addr_t sf_peer_address(struct sf_peer *peer);

/* Return whether an entry of the AV leads to @peer, and not to an endpoint that has replaced it. */
bool sf_peer_is_in_av(struct sf_peer *peer);

/* peer.c */

/* Create an unconnected peer of @ep that has @name. Returns NULL if memory runs out. */
struct sf_peer *sf_peer_new(struct sf_ep *ep, const struct sf_name *name);

/*
 * The link cannot reach @peer, for the reason @err. That fails a reliable peer, but of a datagram
 * peer only the operations that are queued.
 */
void sf_peer_unreachable(struct sf_peer *peer, enum sf_err err);

/* Return whether @peer has requests that have not been sent yet. */
bool sf_peer_has_requests(const struct sf_peer *peer);

/* Fail @peer if it has said that it closes, and its last packet has been handled. */
void sf_peer_finish_closing(struct sf_peer *peer);

/*
 * Abort the connection to @peer, and end its queued and waiting operations with @err, which must
 * not be SF_OK. The peer stays allocated. Does nothing if the peer has already failed.
 */
void sf_peer_fail(struct sf_peer *peer, enum sf_err err);

/*
 * Probe the peers of @ep whose death would otherwise go unnoticed, and free those that nothing
 * refers to. Does nothing if it last ran less than 500 ms before @now_ns, or if @ep is closing.
 */
void sf_peers_run_timers(struct sf_ep *ep, uint64_t now_ns);

/*
 * Remove @peer from its link and free it. The peer must have failed or have no operations, and must
 * have no unexpected messages. The link must have stopped, or must no longer need the peer.
 */
void sf_peer_free(struct sf_peer *peer);

/*
 * @link has failed, so no completion will come. Stop it, and end all operations of its endpoints
 * with SF_DEVICE_ERROR. The program can then only close those endpoints.
 */
void sf_endpoints_fail(struct sf_link *link);

/* inflight.c */

/*
 * Post inflight->work to @peer. A packet is already in the entry's buffer. If the device refuses,
 * the work's operation may end and be freed.
 */
void sf_inflight_post(struct sf_peer *peer, struct sf_inflight *inflight);

/*
 * Record that @entry has completed with @err, free the peer's completed entries in the order of
 * their posting, and send what was waiting for them. Interrupted work is kept for the next
 * connection, and on a reliable link any other error fails the peer. This is the link's callback
 * tx_completed.
 */
void sf_peer_tx_completed(struct sf_tx_entry *entry, enum sf_err err);

/* Post the oldest resend of the connected @peer. Returns false if it gets no tx_entry. */
bool sf_peer_resend_oldest(struct sf_peer *peer);

/* End the resends of @peer, which has failed. */
void sf_peer_drop_resends(struct sf_peer *peer);

/* End the work in flight of the failed @peer, whose QP the link no longer has. */
void sf_peer_drop_inflight(struct sf_peer *peer);

/* Return how many packets, from the first on, the device of @peer has acknowledged. */
uint32_t sf_peer_delivered_count(const struct sf_peer *peer);

/* Return whether @test(op, @arg) is true of an operation with work in flight or to be resent. */
bool sf_peer_has_work(const struct sf_peer *peer, bool (*test)(const struct sf_op *, const void *),
		      const void *arg);

/* close.c */

/*
 * Wait up to 5 s for the transfers of @ep to arrive, or longer in an outage, and up to 0.5 s for
 * its peers to disconnect, and then fail the peers. The function releases the domain's lock while
 * it sleeps.
 */
void sf_peers_disconnect(struct sf_ep *ep);

/*
 * Free @ep, whose peers have been disconnected, and its link unless that is shared. An endpoint on
 * a shared link stays until sf_ep_free_if_idle() finds that the link no longer needs it. The
 * function may release the domain's lock.
 */
void sf_ep_release(struct sf_ep *ep);

/* Free the endpoint @ep, which has is_closed set, if its link is done with its peer. */
void sf_ep_free_if_idle(struct sf_ep *ep);

/* Close @link, and free the closed endpoints that it still has. It may release the domain's lock.
 */
void sf_endpoints_free(struct sf_link *link);

/*
 * Wait as sf_peers_disconnect() does for the operations of @ctx to complete, so that the program
 * may free their buffers. After that, fail each peer that still uses them, and wait up to 5 s more.
 * The function releases the domain's lock while it sleeps.
 */
void sf_peers_drain_context(struct sf_ctx *ctx);

/* transmit.c */

/*
 * Queue @op, which is in no queue, for @step, connect to its peer if necessary, and send what can
 * be sent. If the peer has failed, @op ends with the peer's error. The caller must not use @op
 * afterwards, because it may have completed.
 */
void sf_op_submit(struct sf_op *op, enum sf_step step);

/*
 * Queue @op, which is in no queue, for @step, and send nothing. The peer must not have failed, and
 * the caller must see to a later sf_peer_transmit().
 */
void sf_op_enqueue(struct sf_op *op, enum sf_step step);

/*
 * Post the queued operations of @peer until none may start or the peer can get no more tx_entries.
 * Does nothing if the peer is not connected or has failed.
 */
void sf_peer_transmit(struct sf_peer *peer);

/*
 * Allocate, but do not queue, an operation for a DONE or CREDIT packet to @peer. A DONE reports
 * @err for the peer's operation @id. Returns NULL if the peer has failed, or if memory runs out,
 * which fails the peer.
 */
struct sf_op *sf_peer_new_control_op(struct sf_peer *peer, uint32_t id, enum sf_err err);

/*
 * Send a DONE that ends the operation @id of @peer with @err. Does nothing if the peer has failed,
 * and fails the peer if memory runs out.
 */
void sf_peer_send_done(struct sf_peer *peer, uint32_t id, enum sf_err err);

/*
 * Send a CREDIT packet, which returns the freed credit to @peer and probes the connection. Does
 * nothing if the peer has failed, and fails the peer if memory runs out.
 */
void sf_peer_send_credit(struct sf_peer *peer);

/* receive.c */

/*
 * Validate the @len bytes at @packet, and handle the packet, or buffer it until its predecessors
 * have arrived. An invalid packet fails a reliable peer, and an invalid datagram is dropped. This
 * is the link's callback received.
 */
void sf_peer_receive(struct sf_link_peer *link_peer, const void *packet, size_t len);

/*
 * Copy the packet of @len bytes at @header, which came from @peer. The caller must add the copy's
 * node to a list. Returns NULL, and fails the peer, if memory runs out.
 */
struct sf_buffered_pkt *sf_buffered_pkt_new(struct sf_peer *peer, const struct sf_header *header,
					    size_t len);

/* Remove @pkt, which is in no match queue, from its lists and free it. */
void sf_buffered_pkt_free(struct sf_buffered_pkt *pkt);

/*
 * Start to receive into @op the first op->len bytes of the rendezvous that @header announces, by
 * RDMA read if possible and otherwise by CTS. @op must be in no queue. The caller must not use @op
 * afterwards, because it may have completed.
 */
void sf_rndv_receive(struct sf_op *op, const struct sf_header *header);

/* match.c */

/*
 * Deliver the valid MESSAGE packet of @len bytes at @header to the oldest matching receive of @ctx,
 * or buffer it as an unexpected message. A datagram is dropped instead if the endpoint already
 * buffers SF_CREDIT_BYTES.
 */
void sf_match_message(struct sf_ctx *ctx, struct sf_peer *peer, const struct sf_header *header,
		      size_t len);

/*
 * Match the new receive @op against the unexpected messages and post it if it is not used up, or
 * carry out its FI_PEEK or FI_CLAIM. Returns 0 and takes ownership of @op. Otherwise it leaves @op
 * to the caller, and returns -FI_ENOMEM, or -FI_EINVAL if @op claims a message that no peek has
 * reserved.
 */
int sf_match_receive(struct sf_op *op);

/* Cancel one posted receive of @ctx that has @context, if there is any. */
void sf_match_cancel(struct sf_ctx *ctx, void *context);

/* End the posted receives of @ctx that only the failed @peer could match, with the peer's error. */
void sf_match_fail_directed(struct sf_ctx *ctx, const struct sf_peer *peer);

/* Direct the posted receives of @ctx for @from at @to, and match them with its unexpected messages.
 */
void sf_match_redirect(struct sf_ctx *ctx, struct sf_peer *from, struct sf_peer *to);

/* End all posted receives of @ctx with @err. */
void sf_match_drop_receives(struct sf_ctx *ctx, enum sf_err err);

/* Free the unexpected and the claimed messages of @ctx, without telling their senders. */
void sf_match_drop_messages(struct sf_ctx *ctx);

/* inject_flush.c */

/*
 * Return whether @op is an injected message of a closing context that still waits for the peer's
 * answer to its request, so that its data needs an INJECT_FLUSH packet.
 */
bool sf_is_unsent_inject(const struct sf_op *op);

/*
 * Send an INJECT_FLUSH packet for each unsent inject of @ep. The caller has marked a context as
 * closed, or @ep as draining.
 */
void sf_inject_flush_send(struct sf_ep *ep);

/*
 * Give the data in the INJECT_FLUSH packet at @header to the receive or the
 * unexpected message that waits for it, if one still does. Returns false if the packet contradicts
 * the request that @peer sent before.
 */
bool sf_inject_flush_receive(struct sf_peer *peer, const struct sf_header *header);

/* target.c */

/*
 * Check and start the valid WRITE, READ or ATOMIC request at @header, which @peer has sent to @ctx.
 * A bad key, range or access is answered with an error in DONE. If there is no memory for the
 * operation, the peer fails.
 */
void sf_target_handle_request(struct sf_ctx *ctx, struct sf_peer *peer,
			      const struct sf_header *header);

/*
 * Delay the DONE of the completed target operation @op if it has added an entry to a CQ that holds
 * too many remote writes. Returns false if the caller must send the DONE itself.
 */
bool sf_target_delay_done(const struct sf_op *op);

/* Send the oldest DONE in cq->delayed_dones, which must not be empty. */
void sf_target_send_delayed_done(struct sf_cq *cq);

/* Send every DONE that is delayed for @ctx, which is closing. */
void sf_target_flush_delayed_dones(struct sf_ctx *ctx);

#endif
