/*
 * Each side repeats its stage until it is up, and answers a peer that is not yet. Nobody is client
 * or server, so two calls that cross, or a call to oneself, need no rule.
 *
 * One that leaves waits for the peer's last word, so that nothing is sent to a QP that is gone.
 */
#include "fabric_prov/link/handshake.h"

#define FIRST_INTERVAL_NS (10 * SF_MS)
#define LAST_INTERVAL_NS (320 * SF_MS)
#define LEAVE_NS (100 * SF_MS)

static const struct sf_handshake_ops *ops_of(const struct sf_link *link)
{
	return ((const struct sf_handshake *)link)->ops;
}

void sf_handshake_init(struct sf_handshake *handshake, const struct sf_handshake_ops *ops)
{
	handshake->ops = ops;
	sf_list_init(&handshake->timers);
}

static void start_timer(struct sf_link *link, struct sf_connection *connection,
			uint64_t patience_ns)
{
	uint64_t now_ns = sf_now_ns();

	connection->interval_ns = FIRST_INTERVAL_NS;
	connection->repeat_ns = now_ns + connection->interval_ns;
	connection->give_up_ns = now_ns + patience_ns;
	if (connection->route.is_held)
		sf_list_remove(&connection->timer_node);
	connection->route.is_held = true;
	sf_list_append(&((struct sf_handshake *)link)->timers, &connection->timer_node);
	sf_progress_wake(link->domain);
}

static void hello_sent(struct sf_link *link, struct sf_work *work, const struct ibv_wc *wc)
{
	struct sf_connection *connection = (struct sf_connection *)work->route;

	connection->route.is_speaking = false;
	connection->is_heard = !wc->status && ops_of(link)->confirms;
	sf_link_return_work(link, work);
	if (wc->status == SF_WC_NO_SUCH_QP)
		sf_peer_fail(connection->route.peer,
			     connection->ours.stage < SF_UP ? SF_NO_ANSWER : SF_PEER_LOST);
	else if (connection->owes_hello)
		sf_handshake_say(link, connection);
}

/*
 * One at a time, since SRD holds each for as long as a peer is silent, and the last must pass no
 * packet. One that cannot be sent counts as lost.
 */
void sf_handshake_say(struct sf_link *link, struct sf_connection *connection)
{
	struct sf_ud *ud = (struct sf_ud *)link;
	struct sf_route *route = &connection->route;
	bool waits = route->is_speaking ||
		     (connection->ours.stage == SF_CLOSED && sf_peer_has_works(route->peer));
	struct sf_work *work = waits ? NULL : sf_link_take_work(link, 0);

	connection->owes_hello = waits;
	connection->is_heard = false;
	if (!work)
		return;
	if (!route->is_held)
		start_timer(link, connection, 0);
	work->completed = hello_sent;
	*(struct sf_hello *)(work->buffer + sizeof(struct sf_ud_header)) = connection->ours;
	route->is_speaking = !sf_ud_address(ud, route, work, sizeof(struct sf_hello), true) &&
			     !ud->post(ud, work);
	if (!route->is_speaking)
		sf_link_return_work(link, work);
}

static bool begin(struct sf_link *link, struct sf_connection *connection)
{
	connection->ours = (struct sf_hello){ .nonce = sf_random(),
					      .stage = SF_CALLING,
					      .rx_count = link->rx_count };
	start_timer(link, connection, sf_connect_timeout_ns());

	int error = ops_of(link)->prepare(link, connection);

	if (error)
		sf_peer_fail(connection->route.peer,
			     error == -FI_ENOMEM ? SF_NO_MEMORY : SF_DEVICE_ERROR);
	return !error;
}

static void join(struct sf_link *link, struct sf_connection *connection,
		 const struct sf_hello *theirs)
{
	if (ops_of(link)->join && ops_of(link)->join(link, connection, theirs)) {
		sf_peer_fail(connection->route.peer, SF_DEVICE_ERROR);
		return;
	}
	connection->remote_nonce = theirs->nonce;
	connection->ours.stage = SF_JOINED;
}

static void hear_call(struct sf_link *link, struct sf_connection *connection,
		      const struct sf_hello *theirs)
{
	struct sf_hello *ours = &connection->ours;

	if (ours->stage == SF_NEW)
		begin(link, connection);
	if (ours->stage == SF_CALLING)
		join(link, connection, theirs);
	/* The peer has given us up and forgotten us, and now calls afresh. */
	if (theirs->nonce != connection->remote_nonce)
		sf_peer_fail(connection->route.peer, SF_PEER_LOST);

	bool comes_up = ours->stage == SF_JOINED && theirs->stage >= SF_JOINED;

	if (comes_up) {
		ours->stage = SF_UP;
		sf_list_remove(&connection->timer_node);
	}
	if (theirs->stage != SF_UP)
		sf_handshake_say(link, connection);
	if (comes_up)
		sf_peer_up(connection->route.peer, theirs->rx_count);
}

/* If we are leaving too, that is our answer. */
static void hear_farewell(struct sf_link *link, struct sf_connection *connection,
			  const struct sf_hello *theirs)
{
	bool crosses = connection->ours.stage == SF_LEAVING;

	sf_peer_left(connection->route.peer, theirs->received);
	if (!crosses)
		sf_handshake_say(link, connection);
}

void sf_handshake_hear(struct sf_ud *ud, const struct sf_ud_header *header, size_t len)
{
	const struct sf_hello *theirs = (const struct sf_hello *)(header + 1);

	if (len != sizeof(*theirs) || theirs->stage == SF_NEW || theirs->stage > SF_CLOSED)
		return;

	struct sf_connection *connection = (struct sf_connection *)sf_peer_route(
		ud->link.ep, &header->sender, theirs->stage == SF_CALLING);

	if (!connection)
		return;
	if (theirs->stage == SF_CLOSED)
		sf_peer_fail(connection->route.peer, SF_PEER_LOST);
	else if (theirs->stage == SF_LEAVING)
		hear_farewell(&ud->link, connection, theirs);
	else
		hear_call(&ud->link, connection, theirs);
}

static void wind_up(struct sf_link *link, struct sf_connection *connection)
{
	if (connection->route.is_speaking || sf_peer_has_works(connection->route.peer))
		return;
	if (connection->owes_hello)
		sf_handshake_say(link, connection);
	else
		sf_handshake_forget(link, &connection->route);
}

bool sf_handshake_tick(struct sf_link *link, uint64_t now_ns)
{
	struct sf_list *timers = &((struct sf_handshake *)link)->timers;

	sf_list_for_each(struct sf_connection, connection, timers, timer_node) {
		enum sf_stage stage = connection->ours.stage;

		if (now_ns < connection->repeat_ns || (stage == SF_LEAVING && connection->is_heard))
			continue;
		connection->interval_ns = MIN(2 * connection->interval_ns, LAST_INTERVAL_NS);
		connection->repeat_ns = now_ns + connection->interval_ns;
		if (stage == SF_CLOSED)
			wind_up(link, connection);
		else if (now_ns >= connection->give_up_ns)
			sf_peer_fail(connection->route.peer, SF_NO_ANSWER);
		else if (!connection->route.is_speaking)
			sf_handshake_say(link, connection);
	}
	return !sf_list_empty(timers);
}

void sf_handshake_connect(struct sf_link *link, struct sf_route *route)
{
	struct sf_connection *connection = (struct sf_connection *)route;

	if (connection->ours.stage == SF_NEW && begin(link, connection))
		sf_handshake_say(link, connection);
}

/* The release comes later: a device may drop the completions of a destroyed QP, and SRQ buffers. */
void sf_handshake_abort(struct sf_link *link, struct sf_route *route, bool tells)
{
	struct sf_connection *connection = (struct sf_connection *)route;

	connection->ours.stage = SF_CLOSED;
	if (!route->is_held)
		return;
	if (ops_of(link)->flush)
		ops_of(link)->flush(link, connection);
	start_timer(link, connection, 0);
	if (tells)
		sf_handshake_say(link, connection);
}

void sf_handshake_leave(struct sf_link *link, struct sf_route *route, uint32_t received)
{
	struct sf_connection *connection = (struct sf_connection *)route;

	if (connection->ours.stage == SF_NEW) {
		sf_peer_fail(route->peer, SF_CANCELED);
		return;
	}
	connection->ours.stage = SF_LEAVING;
	connection->ours.received = received;
	start_timer(link, connection, LEAVE_NS);
	sf_handshake_say(link, connection);
}

void sf_handshake_forget(struct sf_link *link, struct sf_route *route)
{
	struct sf_connection *connection = (struct sf_connection *)route;

	if (!route->is_held)
		return;
	if (ops_of(link)->release)
		ops_of(link)->release(link, connection);
	sf_list_remove(&connection->timer_node);
	sf_route_drop_ah(link, route);
	route->is_held = false;
}
