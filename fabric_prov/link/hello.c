/* Sending the handshake's hellos, and the timers that repeat them and that drain a connection. */
#include "fabric_prov/common/presence.h"
#include "fabric_prov/link/handshake.h"

#define FIRST_INTERVAL_NS (10 * SF_NS_PER_MS)
#define MAX_INTERVAL_NS (320 * SF_NS_PER_MS)
/* A QP also seems to be missing for a moment while its endpoint recovers it from an error. */
#define MISSING_TIMEOUT_NS (500 * SF_NS_PER_MS)

void sf_handshake_start_timer(struct sf_link *link, struct sf_connection *connection)
{
	connection->interval_ns = FIRST_INTERVAL_NS;
	connection->resend_ns = sf_now_ns() + connection->interval_ns;
	if (!connection->peer.is_active)
		sf_list_init(&connection->timer_node);
	connection->peer.is_active = true;
	if (sf_list_empty(&connection->timer_node))
		sf_list_append(&((struct sf_handshake *)link)->timers, &connection->timer_node);
	sf_domain_wake_thread(link->domain);
}

static enum sf_err silence_err(const struct sf_connection *connection)
{
	return connection->was_established ? SF_PEER_LOST : SF_NO_ANSWER;
}

static bool stays_missing(struct sf_connection *connection)
{
	uint64_t now_ns = sf_now_ns();

	connection->missing_ns = connection->missing_ns ?: now_ns;
	return connection->local.state == SF_DISCONNECTING ||
	       (now_ns >= connection->missing_ns + MISSING_TIMEOUT_NS &&
		sf_presence_of(&connection->peer.name) != SF_PRESENT);
}

static void hello_completed(struct sf_link *link, struct sf_wr *wr, const struct ibv_wc *wc)
{
	struct sf_tx_entry *entry = sf_tx_entry_of(wr);
	struct sf_connection *connection = (struct sf_connection *)entry->peer;

	connection->peer.hello_in_flight = false;
	connection->hello_acked = !wc->status && sf_handshake_ops_of(link)->acks_hellos;
	sf_ud_tx_completed((struct sf_ud *)link, wc);
	sf_link_free_tx_entry(link, entry);
	if (wc->status != SF_WC_NO_SUCH_QP)
		connection->missing_ns = 0;
	else if (stays_missing(connection))
		link->callbacks->failed(&connection->peer, silence_err(connection));
	if (connection->hello_pending)
		sf_handshake_send_hello(link, connection);
}

/* The timer asks for the address handle again, together with the next hello. */
static void handle_unresolved_host(struct sf_link *link, struct sf_connection *connection,
				   int error)
{
	connection->hello_pending = false;
	if (connection->local.state < SF_DISCONNECTING)
		sf_handshake_may_retry(link, connection, error);
}

void sf_handshake_host_resolved(struct sf_link *link, struct sf_link_peer *peer, int error)
{
	struct sf_connection *connection = (struct sf_connection *)peer;

	if (error)
		handle_unresolved_host(link, connection, error);
	else if (connection->hello_pending)
		sf_handshake_send_hello(link, connection);
}

static void post_hello(struct sf_link *link, struct sf_connection *connection)
{
	struct sf_ud *ud = (struct sf_ud *)link;
	struct sf_tx_entry *entry = sf_link_alloc_hello_entry(link, &connection->peer);

	if (!entry)
		return;
	entry->wr.completed = hello_completed;
	*(struct sf_hello *)(entry->wr.buffer + sizeof(struct sf_ud_header)) = connection->local;
	sf_ud_prepare_send(ud, entry, sizeof(struct sf_hello), true);
	connection->peer.hello_in_flight = !sf_ud_post(ud, entry);
	if (!connection->peer.hello_in_flight)
		sf_link_free_tx_entry(link, entry);
}

void sf_handshake_send_hello(struct sf_link *link, struct sf_connection *connection)
{
	struct sf_link_peer *peer = &connection->peer;

	connection->hello_acked = connection->hello_pending = false;
	if (connection->local.state == SF_PREPARING || link->has_stopped)
		return;
	if (!peer->is_active)
		sf_handshake_start_timer(link, connection);
	/*
	 * Only one hello may be in flight, because SRD holds its tx_entry for as long as the peer
	 * is silent. The hello of a closed connection must not overtake any packet.
	 */
	connection->hello_pending =
		peer->hello_in_flight ||
		(connection->local.state == SF_CLOSED && link->callbacks->has_tx_entries(peer));
	if (connection->hello_pending)
		return;

	int error = sf_link_resolve_host(link, peer);

	if (!error)
		post_hello(link, connection);
	else if (error == -FI_EINPROGRESS)
		connection->hello_pending = true;
	else
		handle_unresolved_host(link, connection, -error);
}

/*
 * Return whether the flushed @connection has had its last completion. Destroying its QP earlier
 * would drop packets that the device has acknowledged, and the SRQ buffers that the QP had taken.
 */
static bool is_drained(struct sf_link *link, struct sf_connection *connection, uint64_t now_ns)
{
	const struct sf_handshake_ops *ops = sf_handshake_ops_of(link);
	/* SRD may hold the sends to a peer that has ended for seconds, and its failure need not
	 * wait. */
	bool awaits_sends = !connection->is_gone || connection->local.state == SF_CLOSED;

	if ((awaits_sends && link->callbacks->has_tx_entries(&connection->peer)) ||
	    (ops->is_flushed && !ops->is_flushed(connection, now_ns)))
		return false;
	connection->drain_mark = connection->drain_mark ?: sf_link_cq_mark(link);
	return sf_link_has_polled(link, connection->drain_mark);
}

/* Release a closed connection once all its sends, including the last hello, have completed. */
static void release_when_idle(struct sf_link *link, struct sf_connection *connection,
			      uint64_t now_ns)
{
	if (connection->peer.hello_in_flight || !is_drained(link, connection, now_ns))
		return;
	if (connection->hello_pending)
		sf_handshake_send_hello(link, connection);
	else
		sf_handshake_release_peer(link, &connection->peer);
}

static bool has_ended(struct sf_connection *connection)
{
	return connection->is_gone ||
	       (connection->is_on_this_host && sf_presence_of(&connection->peer.name) == SF_ABSENT);
}

static void run_timer(struct sf_link *link, struct sf_connection *connection, uint64_t now_ns)
{
	enum sf_conn_state state = connection->local.state;
	bool is_late = now_ns >= connection->deadline_ns;

	if (state == SF_PREPARING && !is_late && !is_drained(link, connection, now_ns))
		return;
	connection->interval_ns = MIN(2 * connection->interval_ns, MAX_INTERVAL_NS);
	connection->resend_ns = now_ns + connection->interval_ns;
	if (is_late || has_ended(connection))
		link->callbacks->failed(&connection->peer,
					connection->deadline_err ?: silence_err(connection));
	else if (state == SF_PREPARING)
		sf_handshake_prepare(link, connection);
	else if (!connection->peer.hello_in_flight)
		sf_handshake_send_hello(link, connection);
}

bool sf_handshake_run_timers(struct sf_link *link, uint64_t now_ns)
{
	struct sf_list *timers = &((struct sf_handshake *)link)->timers;
	bool qp_has_failed = sf_ud_run_timers(link, now_ns);

	sf_list_for_each(struct sf_connection, connection, timers, timer_node) {
		enum sf_conn_state state = connection->local.state;

		if (now_ns < connection->resend_ns ||
		    (state == SF_DISCONNECTING && connection->hello_acked))
			continue;
		if (state == SF_CLOSED)
			release_when_idle(link, connection, now_ns);
		else
			run_timer(link, connection, now_ns);
	}
	return qp_has_failed || !sf_list_empty(timers);
}

void sf_handshake_release_peer(struct sf_link *link, struct sf_link_peer *peer)
{
	struct sf_connection *connection = (struct sf_connection *)peer;

	if (!peer->is_active)
		return;
	if (sf_handshake_ops_of(link)->release)
		sf_handshake_ops_of(link)->release(link, connection);
	sf_list_remove(&connection->timer_node);
	sf_link_put_host(link, peer);
	peer->is_active = peer->hello_in_flight = false;
}
