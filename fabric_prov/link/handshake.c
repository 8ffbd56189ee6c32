/*
 * The handshake is symmetric. Each side repeats a hello with its state until the connection is
 * established, and answers every hello from a peer that is not yet established. There is no client
 * or server, so two sides that connect at once, or an endpoint that connects to itself, need no
 * special rule.
 *
 * A side that disconnects waits for the peer's last hello, so that the peer sends nothing to a QP
 * that has been destroyed.
 */
#include "fabric_prov/link/handshake.h"

#define FIRST_INTERVAL_NS (10 * SF_NS_PER_MS)
#define MAX_INTERVAL_NS (320 * SF_NS_PER_MS)
#define DISCONNECT_TIMEOUT_NS (100 * SF_NS_PER_MS)

static const struct sf_handshake_ops *ops_of(const struct sf_link *link)
{
	return ((const struct sf_handshake *)link)->ops;
}

void sf_handshake_init(struct sf_handshake *handshake, const struct sf_handshake_ops *ops)
{
	handshake->ops = ops;
	sf_list_init(&handshake->timers);
}

/* Start or restart the timer of @connection, and mark its peer as active. */
static void start_timer(struct sf_link *link, struct sf_connection *connection, uint64_t timeout_ns)
{
	uint64_t now_ns = sf_now_ns();

	connection->interval_ns = FIRST_INTERVAL_NS;
	connection->resend_ns = now_ns + connection->interval_ns;
	connection->deadline_ns = now_ns + timeout_ns;
	if (connection->peer.is_active)
		sf_list_remove(&connection->timer_node);
	connection->peer.is_active = true;
	sf_list_append(&((struct sf_handshake *)link)->timers, &connection->timer_node);
	sf_domain_wake_thread(link->domain);
}

static void hello_completed(struct sf_link *link, struct sf_wr *wr, const struct ibv_wc *wc)
{
	struct sf_tx_entry *entry = sf_tx_entry_of(wr);
	struct sf_connection *connection = (struct sf_connection *)entry->peer;

	connection->peer.hello_in_flight = false;
	connection->hello_acked = !wc->status && ops_of(link)->acks_hellos;
	sf_link_free_tx_entry(link, entry);
	if (wc->status == SF_WC_NO_SUCH_QP)
		link->callbacks->failed(&connection->peer, connection->local.state < SF_ESTABLISHED
								   ? SF_NO_ANSWER
								   : SF_PEER_LOST);
	else if (connection->hello_pending)
		sf_handshake_send_hello(link, connection);
}

void sf_handshake_send_hello(struct sf_link *link, struct sf_connection *connection)
{
	struct sf_ud *ud = (struct sf_ud *)link;
	struct sf_link_peer *peer = &connection->peer;
	/*
	 * Only one hello may be in flight, because SRD holds its tx_entry for as long as the peer
	 * is silent. The hello of a closed connection must not overtake any packet.
	 */
	bool must_wait = peer->hello_in_flight || (connection->local.state == SF_CLOSED &&
						   link->callbacks->has_tx_entries(peer));
	struct sf_tx_entry *entry = must_wait ? NULL : sf_link_alloc_tx_entry(link, 0);

	connection->hello_pending = must_wait;
	connection->hello_acked = false;
	if (!entry)
		return;
	if (!peer->is_active)
		start_timer(link, connection, 0);
	entry->wr.completed = hello_completed;
	*(struct sf_hello *)(entry->wr.buffer + sizeof(struct sf_ud_header)) = connection->local;
	peer->hello_in_flight =
		!sf_ud_prepare_send(ud, peer, entry, sizeof(struct sf_hello), true) &&
		!ud->post(ud, entry);
	if (!peer->hello_in_flight)
		sf_link_free_tx_entry(link, entry);
}

/* Create the local resources of a new connection. Returns false after it has reported a failure. */
static bool start_connecting(struct sf_link *link, struct sf_connection *connection)
{
	connection->local = (struct sf_hello){ .nonce = sf_random(),
					       .state = SF_CONNECTING,
					       .rx_count = link->rx_count };
	start_timer(link, connection, sf_connect_timeout_ns());

	int error = ops_of(link)->prepare(link, connection);

	if (error)
		link->callbacks->failed(&connection->peer,
					error == -FI_ENOMEM ? SF_NO_MEMORY : SF_DEVICE_ERROR);
	return !error;
}

static void accept_hello(struct sf_link *link, struct sf_connection *connection,
			 const struct sf_hello *remote)
{
	if (ops_of(link)->accept && ops_of(link)->accept(link, connection, remote)) {
		link->callbacks->failed(&connection->peer, SF_DEVICE_ERROR);
		return;
	}
	connection->remote_nonce = remote->nonce;
	connection->local.state = SF_ACCEPTED;
}

/* Handle a hello from a peer that is in SF_CONNECTING, SF_ACCEPTED or SF_ESTABLISHED. */
static void handle_connect(struct sf_link *link, struct sf_connection *connection,
			   const struct sf_hello *remote)
{
	struct sf_hello *local = &connection->local;

	if (local->state == SF_NEW)
		start_connecting(link, connection);
	if (local->state == SF_CONNECTING)
		accept_hello(link, connection, remote);
	/* A different nonce means that the peer has freed this connection and started a new one. */
	if (remote->nonce != connection->remote_nonce)
		link->callbacks->failed(&connection->peer, SF_PEER_LOST);

	bool completes = local->state == SF_ACCEPTED && remote->state >= SF_ACCEPTED;

	if (completes) {
		local->state = SF_ESTABLISHED;
		sf_list_remove(&connection->timer_node);
	}
	if (remote->state != SF_ESTABLISHED)
		sf_handshake_send_hello(link, connection);
	if (completes)
		link->callbacks->connected(&connection->peer, remote->rx_count);
}

/* If this side is disconnecting too, the hello that it has already sent serves as the answer. */
static void handle_disconnect(struct sf_link *link, struct sf_connection *connection,
			      const struct sf_hello *remote)
{
	bool both_disconnect = connection->local.state == SF_DISCONNECTING;

	link->callbacks->disconnected(&connection->peer, remote->received);
	if (!both_disconnect)
		sf_handshake_send_hello(link, connection);
}

void sf_handshake_receive(struct sf_ud *ud, const struct sf_ud_header *header, size_t len)
{
	struct sf_link *link = &ud->link;
	const struct sf_hello *remote = (const struct sf_hello *)(header + 1);

	if (len != sizeof(*remote) || remote->state == SF_NEW || remote->state > SF_CLOSED)
		return;

	struct sf_link_peer *peer = remote->state == SF_CONNECTING
					    ? sf_link_accept_peer(link, &header->sender)
					    : sf_link_find_peer(link, &header->sender);
	struct sf_connection *connection = (struct sf_connection *)peer;

	if (!connection)
		return;
	if (remote->state == SF_CLOSED)
		link->callbacks->failed(&connection->peer, SF_PEER_LOST);
	else if (remote->state == SF_DISCONNECTING)
		handle_disconnect(link, connection, remote);
	else
		handle_connect(link, connection, remote);
}

/* Release a closed connection once all its sends, including the last hello, have completed. */
static void release_when_idle(struct sf_link *link, struct sf_connection *connection)
{
	if (connection->peer.hello_in_flight || link->callbacks->has_tx_entries(&connection->peer))
		return;
	if (connection->hello_pending)
		sf_handshake_send_hello(link, connection);
	else
		sf_handshake_release_peer(link, &connection->peer);
}

bool sf_handshake_run_timers(struct sf_link *link, uint64_t now_ns)
{
	struct sf_list *timers = &((struct sf_handshake *)link)->timers;

	sf_list_for_each(struct sf_connection, connection, timers, timer_node) {
		enum sf_conn_state state = connection->local.state;

		if (now_ns < connection->resend_ns ||
		    (state == SF_DISCONNECTING && connection->hello_acked))
			continue;
		connection->interval_ns = MIN(2 * connection->interval_ns, MAX_INTERVAL_NS);
		connection->resend_ns = now_ns + connection->interval_ns;
		if (state == SF_CLOSED)
			release_when_idle(link, connection);
		else if (now_ns >= connection->deadline_ns)
			link->callbacks->failed(&connection->peer, SF_NO_ANSWER);
		else if (!connection->peer.hello_in_flight)
			sf_handshake_send_hello(link, connection);
	}
	return !sf_list_empty(timers);
}

void sf_handshake_connect(struct sf_link *link, struct sf_link_peer *peer)
{
	struct sf_connection *connection = (struct sf_connection *)peer;

	if (connection->local.state == SF_NEW && start_connecting(link, connection))
		sf_handshake_send_hello(link, connection);
}

/*
 * The QP is destroyed only later, because a device may drop the completions of a destroyed QP, and
 * with them the SRQ buffers that the QP had taken.
 */
void sf_handshake_abort(struct sf_link *link, struct sf_link_peer *peer, bool notifies_peer)
{
	struct sf_connection *connection = (struct sf_connection *)peer;

	connection->local.state = SF_CLOSED;
	if (!peer->is_active)
		return;
	if (ops_of(link)->flush)
		ops_of(link)->flush(link, connection);
	start_timer(link, connection, 0);
	if (notifies_peer)
		sf_handshake_send_hello(link, connection);
}

void sf_handshake_disconnect(struct sf_link *link, struct sf_link_peer *peer, uint32_t received)
{
	struct sf_connection *connection = (struct sf_connection *)peer;

	if (connection->local.state == SF_NEW) {
		link->callbacks->failed(peer, SF_CANCELED);
		return;
	}
	connection->local.state = SF_DISCONNECTING;
	connection->local.received = received;
	start_timer(link, connection, DISCONNECT_TIMEOUT_NS);
	sf_handshake_send_hello(link, connection);
}

void sf_handshake_release_peer(struct sf_link *link, struct sf_link_peer *peer)
{
	struct sf_connection *connection = (struct sf_connection *)peer;

	if (!peer->is_active)
		return;
	if (ops_of(link)->release)
		ops_of(link)->release(link, connection);
	sf_list_remove(&connection->timer_node);
	sf_link_put_ah(link, peer);
	peer->is_active = peer->hello_in_flight = false;
}
