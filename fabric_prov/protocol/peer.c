/* A peer's life: found by name, connected on demand, probed while we wait on it, and freed at last.
 */
#include "fabric_prov/protocol/protocol.h"

#define REVIEW_NS (500 * SF_MS)
#define STRANGER_REVIEWS 4 /* between the probes of an idle peer that the AV lacks */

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
	struct sf_peer *peer = calloc(1, sizeof(*peer) + ep->tx_count * sizeof(struct sf_lane) +
						 ep->link->ops->route_bytes);

	if (!peer)
		return NULL;
	peer->ep = ep;
	peer->route = (struct sf_route *)(peer->lanes + ep->tx_count);
	peer->route->peer = peer;
	peer->route->name = *name;
	peer->credit_bytes = SF_CREDIT_BYTES;
	sf_list_init(&peer->stall_node);
	sf_list_init(&peer->replies);
	sf_list_init(&peer->waiting);
	sf_list_init(&peer->works);
	sf_list_init(&peer->held);
	sf_list_init(&peer->early);
	sf_list_init(&peer->deferred);
	for (size_t i = 0; i < ep->tx_count; i++)
		sf_list_init(&peer->lanes[i].requests);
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
	if (peer->av_generation == av->generation)
		return peer->addr;

	const struct sf_name *name = sf_av_name(av, peer->addr);

	if (!name || !sf_name_equal(name, &peer->route->name))
		peer->addr = sf_av_find(av, &peer->route->name);
	peer->av_generation = av->generation;
	return peer->addr;
}

bool sf_peer_has_works(const struct sf_peer *peer)
{
	return peer->work_count;
}

void sf_peer_up(struct sf_peer *peer, size_t rx_count)
{
	peer->rx_count = rx_count;
	peer->is_up = true;
	sf_peer_push(peer);
}

static void fail_all(struct sf_list *queue, enum sf_fault fault)
{
	sf_list_for_each(struct sf_op, op, queue, node)
		sf_op_end(op, fault);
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
	link->ops->abort(link, peer->route,
			 fault != SF_PEER_LOST && fault != SF_PEER_CLOSED && fault != SF_NO_ANSWER);
	sf_list_for_each(struct sf_op, op, &peer->waiting, wait_node)
		sf_op_end(op, fault);
	sf_list_for_each(struct sf_op, op, &peer->held, wait_node)
		sf_op_end(op, fault);
	for (size_t i = 0; i < peer->ep->tx_count; i++)
		fail_all(&peer->lanes[i].requests, fault);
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

void sf_peer_free(struct sf_peer *peer)
{
	struct sf_link *link = peer->ep->link;
	struct sf_peer **slot = bucket_of(peer->ep, &peer->route->name);

	link->ops->forget(link, peer->route);
	sf_list_for_each(struct sf_work, work, &peer->works, node)
		retire(peer, work);
	sf_list_for_each(struct sf_kept, kept, &peer->early, node)
		sf_kept_free(kept);
	while (*slot != peer)
		slot = &(*slot)->next_in_bucket;
	*slot = peer->next_in_bucket;
	sf_list_remove(&peer->node);
	sf_list_remove(&peer->stall_node);
	free(peer);
}

static bool is_stranger(struct sf_peer *peer)
{
	return sf_peer_address(peer) == FI_ADDR_NOTAVAIL;
}

/* Only a packet on its way lets the link find out that a peer is dead. */
static void probe(struct sf_peer *peer)
{
	if (peer->is_up && !peer->work_count &&
	    (peer->directed || !sf_list_empty(&peer->waiting) ||
	     (!(peer->ep->reviews % STRANGER_REVIEWS) && is_stranger(peer))))
		sf_peer_send_credit(peer);
}

static void tidy_after_failure(struct sf_peer *peer)
{
	sf_list_for_each(struct sf_kept, kept, &peer->early, node)
		sf_kept_free(kept);
	/* After an orderly close they stay, for the program to cancel as it shuts down too. */
	for (size_t i = 0; !peer->has_left && peer->directed && i < peer->ep->rx_count; i++)
		sf_match_fail_directed(&peer->ep->rx[i], peer);
}

/* While the program has its address, a failed peer stays, to fail the next call at once. */
static bool is_needed(struct sf_peer *peer)
{
	return peer->route->is_held || peer->work_count || peer->directed || peer->kept_count ||
	       !sf_list_empty(&peer->stall_node) || !is_stranger(peer);
}

void sf_peers_review(struct sf_ep *ep, uint64_t now_ns)
{
	if (now_ns < ep->review_ns || ep->closing)
		return;
	ep->review_ns = now_ns + REVIEW_NS;
	ep->reviews++;
	sf_list_for_each(struct sf_peer, peer, &ep->peers, node) {
		if (peer->fault)
			tidy_after_failure(peer);
		else if (ep->link->ops->reliable)
			probe(peer);
		if (!is_needed(peer))
			sf_peer_free(peer);
	}
}
