/* A peer's life: found by name, connected on demand, probed while we wait on it, and ended once. */
#include "fabric_prov/protocol/protocol.h"

#define PROBE_NS (500 * SF_MS)
#define DRAIN_MS 5000
#define LEAVE_MS 500

static struct sf_peer **bucket_of(struct sf_ep *ep, const struct sf_name *name)
{
	return &ep->buckets[(name->qkey ^ name->qpn) % SF_PEER_BUCKETS];
}

static struct sf_peer *find(struct sf_ep *ep, const struct sf_name *name)
{
	struct sf_peer *peer = *bucket_of(ep, name);

	while (peer && !sf_name_equal(&peer->route->name, name))
		peer = peer->next_in_bucket;
	return peer;
}

static struct sf_peer *create(struct sf_ep *ep, const struct sf_name *name)
{
	struct sf_peer *peer = calloc(1, sizeof(*peer) + ep->link->ops->route_bytes);

	if (!peer)
		return NULL;
	peer->ep = ep;
	peer->route = (struct sf_route *)(peer + 1);
	peer->route->peer = peer;
	peer->route->name = *name;
	peer->credit_bytes = SF_CREDIT_BYTES;
	sf_list_init(&peer->stall_node);
	sf_list_init(&peer->requests);
	sf_list_init(&peer->replies);
	sf_list_init(&peer->waiting);
	sf_list_init(&peer->works);
	sf_list_init(&peer->early);
	sf_list_append(&ep->peers, &peer->node);
	peer->next_in_bucket = *bucket_of(ep, name);
	*bucket_of(ep, name) = peer;
	return peer;
}

struct sf_peer *sf_peer_get(struct sf_ep *ep, const struct sf_name *name)
{
	return find(ep, name) ?: create(ep, name);
}

struct sf_route *sf_peer_route(struct sf_ep *ep, const struct sf_name *name, bool creates)
{
	struct sf_peer *peer = creates && !ep->closing ? sf_peer_get(ep, name) : find(ep, name);

	return peer ? peer->route : NULL;
}

fi_addr_t sf_peer_address(struct sf_peer *peer)
{
	const struct sf_av *av = peer->ep->av;

	if (!av)
		return FI_ADDR_NOTAVAIL;
	if (peer->av_generation != av->generation)
		peer->addr = sf_av_find(av, &peer->route->name);
	peer->av_generation = av->generation;
	return peer->addr;
}

bool sf_peer_has_works(const struct sf_peer *peer)
{
	return peer->work_count;
}

void sf_peer_up(struct sf_peer *peer)
{
	peer->is_up = true;
	sf_peer_push(peer);
}

static void fail_all(struct sf_list *queue, enum sf_fault fault)
{
	sf_list_for_each(struct sf_op, op, queue, node)
		sf_op_fail(op, fault);
}

void sf_peer_fail(struct sf_peer *peer, enum sf_fault fault)
{
	struct sf_link *link = peer->ep->link;
	char text[SF_NAME_TEXT_BYTES];

	if (peer->fault)
		return;
	if (!peer->ep->closing && fault != SF_PEER_CLOSED)
		sf_warn("%s: %s", sf_name_text(&peer->route->name, text), sf_fault_text(fault));
	peer->fault = fault;
	link->ops->abort(link, peer->route);
	sf_list_for_each(struct sf_op, op, &peer->waiting, wait_node)
		sf_op_fail(op, fault);
	fail_all(&peer->requests, fault);
	fail_all(&peer->replies, fault);
	sf_progress_notify(peer->ep->domain);
}

void sf_peer_left(struct sf_peer *peer, uint32_t received)
{
	peer->has_left = true;
	peer->confirmed_seq = received;
	sf_peer_fail(peer, SF_PEER_CLOSED);
}

/* The peer may have closed before its device's acknowledgement got through. */
static bool was_confirmed(const struct sf_peer *peer, const struct sf_work *work)
{
	return peer->has_left && work->is_packet && (int32_t)(peer->confirmed_seq - work->seq) > 0;
}

static void retire(struct sf_peer *peer, struct sf_work *work)
{
	struct sf_op *op = work->op;

	/* An operation that the peer has answered needs no other proof. */
	bool answered = work->is_packet && op->id && sf_list_empty(&op->wait_node);

	if (work->fault && !op->fault && !answered && !was_confirmed(peer, work))
		op->fault = peer->fault ?: work->fault;
	sf_list_remove(&work->node);
	peer->work_count--;
	sf_link_return_work(peer->ep->link, work);
	op->works--;
	sf_op_settle(op);
}

/* Works retire in order, so that the window also bounds how far a packet can pass another. */
void sf_peer_work_done(struct sf_work *work, enum sf_fault fault)
{
	struct sf_peer *peer = work->peer;

	if (fault && peer->ep->link->ops->reliable)
		sf_peer_fail(peer, fault);
	work->is_done = true;
	work->fault = fault;
	while (peer->work_count) {
		struct sf_work *oldest = SF_OWNER(peer->works.next, struct sf_work, node);

		if (!oldest->is_done)
			break;
		retire(peer, oldest);
	}
	/* Those that found no work come first. */
	sf_peers_resume(peer->ep);
	sf_peer_push(peer);
}

static void probe(struct sf_peer *peer)
{
	/* Only a packet on its way lets the link find out that a peer is dead. */
	if (peer->is_up && !peer->work_count && (peer->directed || !sf_list_empty(&peer->waiting)))
		sf_peer_send_credit(peer);
	/* After an orderly close they stay, for the program to cancel as it shuts down too. */
	for (size_t i = 0;
	     peer->fault && !peer->has_left && peer->directed && i < peer->ep->rx_count; i++)
		sf_match_fail_directed(&peer->ep->rx[i], peer);
}

void sf_peers_probe(struct sf_ep *ep, uint64_t now_ns)
{
	if (now_ns < ep->probe_ns || ep->closing || !ep->link->ops->reliable)
		return;
	ep->probe_ns = now_ns + PROBE_NS;
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node)
		probe(peer);
}

static bool are_drained(void *arg)
{
	sf_list_for_each(struct sf_peer, peer, &((struct sf_ep *)arg)->peers, node) {
		if (peer->work_count || !sf_list_empty(&peer->requests) ||
		    !sf_list_empty(&peer->replies))
			return false;
		/* The program takes an injected message for sent, even if it had to be deferred. */
		sf_list_for_each(struct sf_op, op, &peer->waiting, wait_node)
			if (op->flags & SF_SILENT)
				return false;
	}
	return true;
}

static bool are_gone(void *arg)
{
	sf_list_for_each(struct sf_peer, peer, &((struct sf_ep *)arg)->peers, node)
		if (!peer->fault || peer->work_count)
			return false;
	return true;
}

static void destroy(struct sf_peer *peer)
{
	struct sf_link *link = peer->ep->link;

	sf_peer_fail(peer, SF_CANCELED);
	link->ops->forget(link, peer->route);
	sf_list_for_each(struct sf_work, work, &peer->works, node)
		retire(peer, work);
	sf_list_for_each(struct sf_kept, kept, &peer->early, node)
		free(kept);
	sf_list_remove(&peer->stall_node);
	free(peer);
}

void sf_peers_close(struct sf_ep *ep)
{
	if (!sf_progress_until(ep->domain, are_drained, ep, DRAIN_MS))
		sf_warn("the endpoint closes with transfers that no peer has taken, which are "
			"lost");
	ep->closing = true;
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node) {
		peer->is_up = false;
		if (!peer->fault)
			ep->link->ops->leave(ep->link, peer->route, peer->receive_seq);
	}
	sf_progress_until(ep->domain, are_gone, ep, LEAVE_MS);
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node)
		destroy(peer);
}

static bool is_idle(void *arg)
{
	const struct sf_ctx *ctx = arg;

	return !ctx->tx.used && !ctx->rx.used;
}

static bool uses_buffers(const struct sf_op *op, const struct sf_ctx *ctx)
{
	return op->ctx == ctx && op->role != SF_TARGET;
}

static bool serves(const struct sf_peer *peer, const struct sf_ctx *ctx)
{
	bool found = false;

	sf_list_for_each(struct sf_op, op, &peer->requests, node)
		found |= uses_buffers(op, ctx);
	sf_list_for_each(struct sf_op, op, &peer->replies, node)
		found |= uses_buffers(op, ctx);
	sf_list_for_each(struct sf_op, op, &peer->waiting, wait_node)
		found |= uses_buffers(op, ctx);
	sf_list_for_each(struct sf_work, work, &peer->works, node)
		found |= uses_buffers(work->op, ctx);
	return found;
}

/* A peer may be reading the buffers, so only the end of its connection gives them back. */
void sf_peers_drain_context(struct sf_ctx *ctx)
{
	if (sf_progress_until(ctx->ep->domain, is_idle, ctx, DRAIN_MS))
		return;
	sf_list_for_each(struct sf_peer, peer, &ctx->ep->peers, node)
		if (serves(peer, ctx))
			sf_peer_fail(peer, SF_CANCELED);
	sf_progress_until(ctx->ep->domain, is_idle, ctx, DRAIN_MS);
}
