/* The protocol above the link: operations, peers and matching. packet.h shows the exchanges. */
#ifndef FABRIC_PROV_PROTOCOL_PROTOCOL_H
#define FABRIC_PROV_PROTOCOL_PROTOCOL_H

#include "fabric_prov/endpoint.h"
#include "fabric_prov/protocol/packet.h"

enum sf_role {
	SF_INITIATOR, /* the program's send, RMA or atomic */
	SF_RECEIVER,  /* the program's receive */
	SF_TARGET,    /* a peer's RMA on our memory */
	SF_HELPER,    /* a reply, of which the program learns nothing */
};

/* What an operation does at the head of its peer's queue. */
enum sf_step {
	SF_SEND_REQUEST,
	SF_SEND_OFFER,
	SF_SEND_PULL,
	SF_SEND_DATA,
	SF_SEND_PARTING,
	SF_SEND_DONE,
	SF_SEND_CREDIT,
	SF_READ_OFFERS,
};

/* It ends when it is in no queue, awaits no packet and has no work at the link. */
struct sf_op {
	struct sf_list node; /* in a peer's queue, among posted receives, or held by a CQ */
	struct sf_list wait_node;
	unsigned works;

	enum sf_role role;
	enum sf_step step;
	struct sf_ctx *ctx;
	struct sf_peer *peer;
	uint64_t kind, flags; /* as in sf_call */
	void *context;
	uint64_t tag, ignore, cq_data;
	size_t len, moved, lost_bytes;
	enum sf_fault fault, reply_fault;
	uint32_t id, remote_id;
	uint8_t type, rx_index, datatype, atomic_op;
	bool is_sink; /* the peer's bytes go into iov */
	bool is_started, owes_done;
	bool holds_back; /* a deferred write, which later requests must not pass */

	struct sf_op *parent; /* the multi-receive buffer that this is a piece of */
	unsigned pieces;

	struct sf_segment *segments; /* the targets of a request; later, offers to read */
	size_t segment_count;
	struct sf_segment *offers; /* on the heap */
	struct ibv_mr **pins;	   /* one for each vector */
	struct sf_mr **regions;	   /* likewise, for a target */
	char *bytes;		   /* a copy of injected data, operands or a reply */
	size_t byte_count;
	size_t count;
	struct iovec iov[];
};

/* What one transmit context has for a peer. Order, and so a fence, holds only within a lane. */
struct sf_lane {
	struct sf_list requests;
	unsigned started, holding_back; /* operations that have not ended yet */
};

struct sf_peer {
	struct sf_ep *ep;
	struct sf_route *route;
	struct sf_peer *next_in_bucket;
	struct sf_list node, stall_node;
	bool is_called, is_up, has_left;
	enum sf_fault fault; /* final */
	fi_addr_t addr;
	uint64_t av_generation; /* at which addr was found */

	size_t rx_count;

	struct sf_list replies; /* apart from the lanes, so that none waits behind a fence */
	struct sf_list waiting; /* operations that await a packet */
	struct sf_list held;	/* answers that wait for room in a CQ, by their wait_node */
	struct sf_list works;	/* at the link, oldest first */
	unsigned work_count, next_lane;
	size_t directed; /* posted receives that only this peer can match */
	size_t kept_count;
	struct sf_list early;	 /* kept packets that passed others */
	struct sf_list deferred; /* kept messages that lack their bytes */
	uint32_t next_id, send_seq, receive_seq, confirmed_seq;
	size_t credit_bytes;	       /* that we may still use */
	size_t lent_bytes, owed_bytes; /* that the peer has used, and what of it is free again */
	struct sf_lane lanes[];
};

/* A packet that is kept: an unexpected message, or one that came early. */
struct sf_kept {
	struct sf_list node, deferred_node;
	struct sf_peer *peer;
	void *claimant;
	struct sf_header header; /* the rest of the packet follows */
};

static inline struct sf_lane *sf_lane_of(const struct sf_op *op)
{
	return &op->peer->lanes[op->ctx - op->peer->ep->tx];
}

/* op.c */
struct sf_op *sf_op_new(enum sf_role role, size_t count, size_t segment_count, size_t byte_count);
/* Completes and frees the operation if it has ended. */
void sf_op_settle(struct sf_op *op);
void sf_op_await(struct sf_op *op);
/* Takes it out of its queues, so that it ends with its last work. */
void sf_op_end(struct sf_op *op, enum sf_fault fault);
/* Registers the vectors with the device. If that fails, the bytes can still go by copy. */
bool sf_op_pin(struct sf_op *op, int access);

/* peer.c */
struct sf_peer *sf_peer_get(struct sf_ep *ep, const struct sf_name *name);
fi_addr_t sf_peer_address(struct sf_peer *peer);
/* Probes the peers that we wait for, and frees those that are gone. */
void sf_peers_review(struct sf_ep *ep, uint64_t now_ns);
/* Expects a peer that has failed or has no operations, and a link that has stopped or let it go. */
void sf_peer_free(struct sf_peer *peer);

/* closing.c */
/* Lets what was sent arrive, says goodbye and frees the peers. It may sleep. */
void sf_peers_close(struct sf_ep *ep);
/* Ends the context's operations, so that the program may free their buffers. It may sleep. */
void sf_peers_drain_context(struct sf_ctx *ctx);

/* transmit.c. The operation may be gone when sf_peer_queue returns. */
void sf_peer_queue(struct sf_op *op, enum sf_step step);
/* The same, but it waits for the next push. */
void sf_peer_enqueue(struct sf_op *op, enum sf_step step);
void sf_peer_push(struct sf_peer *peer);
/* A reply that is in no queue yet. NULL if the peer has failed, or now does for want of memory. */
struct sf_op *sf_peer_new_notice(struct sf_peer *peer, uint32_t id, enum sf_fault fault);
void sf_peer_send_done(struct sf_peer *peer, uint32_t id, enum sf_fault fault);
void sf_peer_send_credit(struct sf_peer *peer);

/* receive.c */
struct sf_kept *sf_keep(struct sf_peer *peer, const struct sf_header *header, size_t len);
void sf_kept_free(struct sf_kept *kept);
/* Gets op->len bytes of what the header defers or offers into op. */
void sf_fetch(struct sf_op *op, const struct sf_header *header);

/* match.c */
void sf_match_arrival(struct sf_ctx *ctx, struct sf_peer *peer, const struct sf_header *header,
		      size_t len);
int sf_match_receive(struct sf_op *op);
void sf_match_cancel(struct sf_ctx *ctx, void *context);
void sf_match_fail_directed(struct sf_ctx *ctx, const struct sf_peer *peer);
void sf_match_drop_receives(struct sf_ctx *ctx);
void sf_match_drop_messages(struct sf_ctx *ctx);

/* parting.c */
bool sf_is_stranded(const struct sf_op *op);
void sf_parting_send(struct sf_ctx *ctx);
/* False if the packet breaks the protocol. */
bool sf_parting_take(struct sf_peer *peer, const struct sf_header *header, size_t len);

/* target.c */
/* Says whether it took on the DONE that the operation owes, because its CQ is too full. */
bool sf_target_holds_done(const struct sf_op *op);
void sf_target_release_all(struct sf_ctx *ctx);
void sf_target_serve(struct sf_ctx *ctx, struct sf_peer *peer, const struct sf_header *header);

/* arithmetic.c. The size is 0 if the operation is not defined for the type. */
size_t sf_atomic_size(unsigned datatype, unsigned op);
size_t sf_atomic_operands(unsigned op);
void sf_atomic_apply(unsigned datatype, unsigned op, char *values, const char *operands,
		     size_t len);

#endif
