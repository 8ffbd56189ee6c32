#include "fabric_prov/protocol/cm.h"

#include "fabric_prov/common/sockets.h"
#include "fabric_prov/protocol/progress.h"

#define FLUSH_MS 500

static struct fid *fid_of(const struct sf_cm *cm)
{
	return &cm->ep->self.fid.fid;
}

static struct sf_name own_name(const struct sf_cm *cm)
{
	struct sf_name name = cm->ep->link->name;

	name.id = cm->id;
	return name;
}

/* The peer must see the end even if a forked child still has the socket. */
void sf_cm_close_socket(struct sf_cm *cm)
{
	if (cm->socket.fd >= 0)
		shutdown(cm->socket.fd, SHUT_RDWR);
	sf_watch_close(&cm->socket);
}

/* The socket stays until the endpoint closes, because fi_getname() reads its address. */
static void end_connection(struct sf_cm *cm)
{
	cm->state = SF_CM_ENDED;
	sf_watch_stop(&cm->socket);
	shutdown(cm->socket.fd, SHUT_RDWR);
	sf_match_drop_receives(&cm->ep->self, SF_CANCELED);
}

/* Report why connecting has failed. @error is the errno of a socket call, or 0. */
static void fail_to_connect(struct sf_cm *cm, enum sf_err err, int error, const void *data,
			    size_t len)
{
	char text[SF_NAME_TEXT_BYTES];

	sf_warn("cannot connect to %s: %s", sf_name_text(&cm->remote, text),
		error ? strerror(error) : sf_err_text(err));
	if (cm->peer)
		sf_peer_fail(cm->peer, err);
	end_connection(cm);
	sf_eq_add_error(cm->ep->eq, fid_of(cm), err, error, data, len);
}

static void fail_for_socket_error(struct sf_cm *cm, int error)
{
	fail_to_connect(cm, error == ECONNREFUSED ? SF_REFUSED : SF_SOCKET_ERROR, error, NULL, 0);
}

/* Nothing follows the answer, so whatever makes the socket readable means that the peer has ended.
 */
static void handle_socket_end(struct sf_watch *watch)
{
	struct sf_cm *cm = SF_CONTAINER_OF(watch, struct sf_cm, socket);

	sf_watch_stop(watch);
	cm->ep->link->ops->interrupt(cm->ep->link, cm->peer->link_peer, true);
}

/* Create the peer for the message that has arrived. Returns 0 or a negative errno. */
static int create_peer(struct sf_cm *cm)
{
	struct sf_ep *ep = cm->ep;
	const struct sf_name *name = &cm->reader.message.sender;

	if (sf_link_find_peer(ep->link, name))
		return sf_warn_error(FI_EISCONN, "the peer is connected to another endpoint");
	cm->peer = sf_peer_new(ep, name);
	if (!cm->peer)
		return -FI_ENOMEM;
	cm->peer->link_peer->local_id = cm->id;
	cm->state = SF_CM_ACCEPTED;
	cm->deadline_ns = sf_now_ns() + sf_connect_timeout_ns();
	return sf_progress_watch(ep->domain, &cm->socket, EPOLLIN, handle_socket_end);
}

static void read_answer(struct sf_watch *watch)
{
	struct sf_cm *cm = SF_CONTAINER_OF(watch, struct sf_cm, socket);
	const struct sf_cm_message *answer = &cm->reader.message;
	enum sf_err err;

	if (!sf_cm_message_read(watch->fd, &cm->reader, &err))
		return;
	if (err || answer->kind != SF_CM_ACCEPT) {
		fail_to_connect(cm, err ?: SF_REFUSED, 0, answer->data,
				err ? 0 : answer->data_bytes);
		return;
	}

	int error = create_peer(cm);

	if (error)
		fail_for_socket_error(cm, -error);
	else
		sf_peer_connect(cm->peer);
}

/* If the socket has failed to connect, the send gives that error. */
static void send_request(struct sf_watch *watch)
{
	struct sf_cm *cm = SF_CONTAINER_OF(watch, struct sf_cm, socket);
	int error = sf_cm_message_send(watch->fd, &cm->request);

	if (!error)
		error = sf_progress_watch(cm->ep->domain, watch, EPOLLIN, read_answer);
	if (error)
		fail_for_socket_error(cm, -error);
}

int sf_cm_connect(struct sf_cm *cm, const struct sf_name *service_addr, const void *data,
		  size_t len)
{
	struct sf_name name = own_name(cm);
	int error = sf_cm_message_init(&cm->request, SF_CM_REQUEST, &name, data, len);

	if (error)
		return error;
	cm->state = SF_CM_REQUESTING;
	cm->remote = *service_addr;
	cm->deadline_ns = sf_now_ns() + sf_connect_timeout_ns();
	error = sf_socket_connect(cm->socket.fd, service_addr)
			?: sf_progress_watch(cm->ep->domain, &cm->socket, EPOLLOUT, send_request);
	if (error)
		fail_for_socket_error(cm, -error);
	return 0;
}

/* The other side starts the link's handshake, because only it knows when both have their peers. */
int sf_cm_accept(struct sf_cm *cm, const void *data, size_t len)
{
	struct sf_name name = own_name(cm);
	struct sf_cm_message answer;
	int error = sf_cm_message_init(&answer, SF_CM_ACCEPT, &name, data, len);

	if (error)
		return error;
	/* The program has had the request's data with FI_CONNREQ. */
	cm->reader.message.data_bytes = 0;
	error = create_peer(cm) ?: sf_cm_message_send(cm->socket.fd, &answer);
	if (error)
		fail_for_socket_error(cm, -error);
	return 0;
}

void sf_cm_report_connected(struct sf_cm *cm)
{
	if (cm->state != SF_CM_ACCEPTED)
		return;
	cm->state = SF_CM_CONNECTED;
	sf_eq_add_cm(cm->ep->eq, FI_CONNECTED, fid_of(cm), NULL, cm->reader.message.data,
		     cm->reader.message.data_bytes);
}

static void report_shutdown(struct sf_cm *cm)
{
	end_connection(cm);
	sf_eq_add_cm(cm->ep->eq, FI_SHUTDOWN, fid_of(cm), NULL, NULL, 0);
}

static bool has_nothing_in_flight(void *arg)
{
	const struct sf_cm *cm = arg;

	return !cm->peer || !cm->peer->inflight_count;
}

/* fi_cm(3) wants the completions of the canceled operations to be written before the call returns.
 */
void sf_cm_shut_down(struct sf_cm *cm)
{
	sf_peers_disconnect(cm->ep);
	sf_progress_until(cm->ep->domain, has_nothing_in_flight, cm, FLUSH_MS);
	if (cm->state != SF_CM_ENDED)
		report_shutdown(cm);
}

void sf_cm_run_timers(struct sf_cm *cm, uint64_t now_ns)
{
	enum sf_err err = cm->ep->link->has_stopped ? SF_DEVICE_ERROR
			  : cm->peer		    ? cm->peer->err
						    : SF_OK;

	/* fi_shutdown() reports the end itself, and fi_close() reports nothing. */
	if (cm->ep->is_draining)
		return;
	/* The peer's goodbye may have overtaken the last hello of its handshake. */
	if (err == SF_PEER_CLOSED)
		sf_cm_report_connected(cm);
	if (cm->state == SF_CM_CONNECTED && err)
		report_shutdown(cm);
	else if ((cm->state == SF_CM_REQUESTING || cm->state == SF_CM_ACCEPTED) &&
		 (err || now_ns >= cm->deadline_ns))
		fail_to_connect(cm, err ?: SF_NO_ANSWER, 0, NULL, 0);
}
