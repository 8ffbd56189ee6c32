/*
 * The handshake is symmetric. Each side repeats a hello with its state until the connection is
 * established, and answers every hello from a peer that is not yet established. There is no client
 * or server, so two sides that connect at once, or an endpoint that connects to itself, need no
 * special rule.
 *
 * A side whose QP fails starts a new epoch, and a side that sees a newer epoch follows. Each drains
 * its old QP, creates a new one, and goes through the same steps again.
 *
 * A side that disconnects waits for the peer's last hello, so that the peer sends nothing to a QP
 * that has been destroyed.
 */
#include "fabric_prov/link/handshake.h"

#include "fabric_prov/common/presence.h"

#define DISCONNECT_TIMEOUT_NS (100 * SF_NS_PER_MS)
/* Where a device confirms each hello, an answer that comes after the QP has gone is an error. */
#define ACKED_DISCONNECT_TIMEOUT_NS (500 * SF_NS_PER_MS)

void sf_handshake_init(struct sf_handshake *handshake, const struct sf_handshake_ops *ops)
{
	handshake->ops = ops;
	sf_list_init(&handshake->timers);
}

static bool is_passing_error(const struct sf_link *link, int error)
{
	/* EFA gives EINVAL for an address that it cannot find. */
	return error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH ||
	       error == ENETDOWN || error == EAGAIN || error == ENOMEM ||
	       (error == EINVAL && link->domain->device->has_srd);
}

bool sf_handshake_may_retry(struct sf_link *link, struct sf_connection *connection, int error)
{
	if (error == ENOMEM)
		connection->deadline_err = SF_NO_MEMORY;
	if (connection->was_established || is_passing_error(link, error))
		return true;
	link->callbacks->failed(&connection->peer, SF_DEVICE_ERROR);
	return false;
}

void sf_handshake_prepare(struct sf_link *link, struct sf_connection *connection)
{
	const struct sf_handshake_ops *ops = sf_handshake_ops_of(link);

	if (ops->release)
		ops->release(link, connection);

	int error = ops->prepare(link, connection);

	if (error) {
		sf_handshake_may_retry(link, connection, -error);
		return;
	}
	connection->local.state = SF_CONNECTING;
	connection->deadline_err = SF_OK;
	sf_handshake_send_hello(link, connection);
}

static void start_connecting(struct sf_link *link, struct sf_connection *connection, uint32_t epoch)
{
	connection->local =
		(struct sf_hello){ .nonce = sf_random() | 1,
				   .epoch = epoch,
				   .state = SF_PREPARING,
				   .rx_count = link->rx_count,
				   .read_group = ((struct sf_handshake *)link)->read_group };
	connection->deadline_ns = sf_now_ns() + sf_connect_timeout_ns();
	sf_handshake_start_timer(link, connection);
	sf_handshake_prepare(link, connection);
}

static void flush_connection(struct sf_link *link, struct sf_connection *connection)
{
	if (sf_handshake_ops_of(link)->flush)
		sf_handshake_ops_of(link)->flush(link, connection);
	connection->drain_mark = 0;
	sf_handshake_start_timer(link, connection);
}

/* The deadline stays until a packet gets through, because hellos may pass where packets do not. */
static void start_epoch(struct sf_link *link, struct sf_connection *connection, uint32_t epoch)
{
	char text[SF_NAME_TEXT_BYTES];

	connection->local.epoch = epoch;
	connection->remote.state = SF_NEW;
	if (connection->local.state == SF_PREPARING)
		return;
	if (!connection->deadline_ns) {
		sf_warn("%s: the connection is interrupted, and has %d s to come back",
			sf_name_text(&connection->peer.name, text), sf_settings.peer_timeout_s);
		connection->deadline_ns = sf_now_ns() + sf_peer_timeout_ns();
	}
	connection->local.state = SF_PREPARING;
	flush_connection(link, connection);
	link->callbacks->interrupted(&connection->peer);
}

void sf_handshake_interrupt(struct sf_link *link, struct sf_link_peer *peer, bool is_gone)
{
	struct sf_connection *connection = (struct sf_connection *)peer;
	enum sf_conn_state state = connection->local.state;

	connection->is_gone |= is_gone;
	if (state == SF_NEW && is_gone)
		link->callbacks->failed(peer, SF_PEER_LOST);
	else if (state > SF_PREPARING && state < SF_DISCONNECTING)
		start_epoch(link, connection, connection->local.epoch + 1);
}

/* These statuses blame the request itself, which would fail in the same way again. */
static bool is_lasting_status(enum ibv_wc_status status)
{
	return status == IBV_WC_LOC_LEN_ERR || status == IBV_WC_LOC_QP_OP_ERR ||
	       status == IBV_WC_LOC_PROT_ERR || status == IBV_WC_REM_ACCESS_ERR ||
	       status == IBV_WC_REM_INV_REQ_ERR;
}

void sf_handshake_tx_completed(struct sf_link *link, struct sf_wr *wr, const struct ibv_wc *wc)
{
	struct sf_tx_entry *entry = sf_tx_entry_of(wr);
	struct sf_connection *connection = (struct sf_connection *)entry->peer;
	enum sf_err err = !wc->status			  ? SF_OK
			  : is_lasting_status(wc->status) ? SF_DEVICE_ERROR
							  : SF_INTERRUPTED;

	if (err && wc->status != IBV_WC_WR_FLUSH_ERR && connection->local.state < SF_DISCONNECTING)
		sf_warn("QP 0x%x: %s", wc->qp_num, ibv_wc_status_str(wc->status));
	if (err == SF_INTERRUPTED)
		sf_handshake_interrupt(link, entry->peer, false);
	else if (!err && connection->local.state == SF_ESTABLISHED)
		connection->deadline_ns = 0;
	link->callbacks->tx_completed(entry, err);
}

/* Answer the peer's last hello, and tell the user if that hello has completed the handshake. */
static void answer_hello(struct sf_link *link, struct sf_connection *connection)
{
	const struct sf_hello *remote = &connection->remote;
	struct sf_hello *local = &connection->local;
	bool completes = local->state == SF_ACCEPTED && remote->state >= SF_ACCEPTED;

	if (completes) {
		local->state = SF_ESTABLISHED;
		sf_list_remove(&connection->timer_node);
	}
	if (completes && !connection->was_established) {
		connection->was_established = true;
		connection->deadline_ns = 0;
		connection->is_on_this_host = sf_presence_of(&connection->peer.name) == SF_PRESENT;
	}
	if (remote->state != SF_ESTABLISHED)
		sf_handshake_send_hello(link, connection);
	if (completes && local->state == SF_ESTABLISHED)
		link->callbacks->connected(&connection->peer, remote->rx_count);
}

void sf_handshake_accepted(struct sf_link *link, struct sf_connection *connection, int error)
{
	if (connection->local.state != SF_CONNECTING)
		return;
	if (!error) {
		connection->local.state = SF_ACCEPTED;
		answer_hello(link, connection);
	} else if (sf_handshake_may_retry(link, connection, error)) {
		sf_handshake_interrupt(link, &connection->peer, false);
	}
}

static void start_accepting(struct sf_link *link, struct sf_connection *connection)
{
	const struct sf_handshake_ops *ops = sf_handshake_ops_of(link);
	int error = ops->accept ? ops->accept(link, connection) : 0;

	if (error || !ops->accept)
		sf_handshake_accepted(link, connection, -error);
}

/* Other nonces mean that one side has freed the connection that the other still has. */
static bool is_same_connection(const struct sf_hello *local, const struct sf_hello *remote)
{
	return (!remote->peer_nonce || remote->peer_nonce == local->nonce) &&
	       (!local->peer_nonce || local->peer_nonce == remote->nonce);
}

/* Handle a hello from a peer that is in SF_CONNECTING, SF_ACCEPTED or SF_ESTABLISHED. */
static void handle_connect(struct sf_link *link, struct sf_connection *connection,
			   const struct sf_hello *remote)
{
	struct sf_hello *local = &connection->local;

	if (!is_same_connection(local, remote))
		link->callbacks->failed(&connection->peer, SF_PEER_LOST);
	if (local->state == SF_NEW)
		start_connecting(link, connection, remote->epoch);
	if (local->state >= SF_DISCONNECTING) {
		sf_handshake_send_hello(link, connection);
		return;
	}
	local->peer_nonce = remote->nonce;
	if ((int32_t)(remote->epoch - local->epoch) > 0)
		start_epoch(link, connection, remote->epoch);
	if (local->state == SF_PREPARING || remote->epoch != local->epoch)
		return;

	bool is_first = connection->remote.state == SF_NEW;

	connection->remote = *remote;
	/* The peer's first packet may overtake its last hello, so this cannot wait for it. */
	connection->peer.can_read = local->read_group && local->read_group == remote->read_group;
	if (is_first)
		start_accepting(link, connection);
	else if (local->state != SF_CONNECTING)
		answer_hello(link, connection);
}

static void handle_disconnect(struct sf_link *link, struct sf_connection *connection,
			      const struct sf_hello *remote)
{
	bool repeats_answer = connection->local.state == SF_CLOSED;

	link->callbacks->disconnected(&connection->peer, remote->counts);
	if (repeats_answer)
		sf_handshake_send_hello(link, connection);
}

void sf_handshake_receive(struct sf_ud *ud, const struct sf_ud_header *header, size_t len)
{
	struct sf_link *link = &ud->link;
	const struct sf_hello *remote = (const struct sf_hello *)(header + 1);

	if (len != sizeof(*remote) || remote->state < SF_CONNECTING || remote->state > SF_CLOSED)
		return;

	struct sf_link_peer *peer = remote->state == SF_CONNECTING
					    ? sf_link_accept_peer(link, &header->sender)
					    : sf_link_find_peer(link, &header->sender);
	struct sf_connection *connection = (struct sf_connection *)peer;

	if (!connection)
		return;
	connection->missing_ns = 0;
	if (remote->state == SF_CLOSED)
		link->callbacks->failed(&connection->peer, SF_PEER_LOST);
	else if (remote->state == SF_DISCONNECTING)
		handle_disconnect(link, connection, remote);
	else
		handle_connect(link, connection, remote);
}

void sf_handshake_connect(struct sf_link *link, struct sf_link_peer *peer)
{
	struct sf_connection *connection = (struct sf_connection *)peer;

	if (connection->local.state == SF_NEW)
		start_connecting(link, connection, 0);
}

void sf_handshake_abort(struct sf_link *link, struct sf_link_peer *peer, bool notifies_peer)
{
	struct sf_connection *connection = (struct sf_connection *)peer;

	connection->local.state = SF_CLOSED;
	if (!peer->is_active)
		return;
	flush_connection(link, connection);
	if (notifies_peer)
		sf_handshake_send_hello(link, connection);
}

void sf_handshake_disconnect(struct sf_link *link, struct sf_link_peer *peer,
			     struct sf_final_counts counts)
{
	struct sf_connection *connection = (struct sf_connection *)peer;

	if (connection->local.state == SF_NEW) {
		link->callbacks->failed(peer, SF_CANCELED);
		return;
	}
	connection->local.state = SF_DISCONNECTING;
	connection->local.counts = counts;
	connection->deadline_ns =
		sf_now_ns() + (sf_handshake_ops_of(link)->acks_hellos ? ACKED_DISCONNECT_TIMEOUT_NS
								      : DISCONNECT_TIMEOUT_NS);
	sf_handshake_start_timer(link, connection);
	sf_handshake_send_hello(link, connection);
}
