/*
 * Connecting over UD. Each side repeats its state until it is up, and answers a peer that is not
 * yet. Nobody is client or server, so two calls that cross, or a call to oneself, need no rule.
 */
#include "fabric_prov/link/rc.h"

#define FIRST_INTERVAL_NS (10 * SF_MS)
#define LAST_INTERVAL_NS (320 * SF_MS)
#define LEAVE_NS (100 * SF_MS)
#define INLINE_BYTES 128
#define ACK_TIMEOUT 16 /* 268 ms */
#define RNR_TIMER 8    /* 0.16 ms */
#define RETRIES 6      /* Soft-RoCE takes 7 for no limit, and never gives up on a dead peer */
#define RNR_FOREVER 7

static void hello_sent(struct sf_link *link, struct sf_work *work, const struct ibv_wc *wc)
{
	sf_link_return_work(link, work);
}

/* What cannot be sent now counts as lost. */
static void say_hello(struct sf_link *link, struct sf_rc_route *route)
{
	const struct sf_device *device = link->domain->device;
	struct sf_work *work = sf_link_take_work(link, 0);

	if (!work)
		return;
	work->completed = hello_sent;
	*(struct sf_rc_hello *)(work->buffer + sizeof(struct sf_ud_header)) = (struct sf_rc_hello){
		.qpn = route->qpn,
		.psn = route->psn,
		.index = route->index,
		.received = route->received,
		.state = route->state,
		.mtu = device->port_attr.active_mtu,
		.read_depth = MIN(device->attr.max_qp_rd_atom, UINT8_MAX),
	};
	if (sf_ud_send(link, &route->route, work, sizeof(struct sf_rc_hello)))
		sf_link_return_work(link, work);
}

static void start_timer(struct sf_rc *rc, struct sf_rc_route *route, uint64_t patience_ns)
{
	uint64_t now_ns = sf_now_ns();

	route->interval_ns = FIRST_INTERVAL_NS;
	route->repeat_ns = now_ns + route->interval_ns;
	route->give_up_ns = now_ns + patience_ns;
	sf_list_remove(&route->timer_node);
	sf_list_append(&rc->timers, &route->timer_node);
	sf_progress_wake(rc->ud.link.domain);
}

static int create_qp(struct sf_rc *rc, struct sf_rc_route *route)
{
	struct sf_link *link = &rc->ud.link;
	struct ibv_qp_init_attr attr = {
		.send_cq = link->cq,
		.recv_cq = link->cq,
		.srq = rc->srq,
		.cap = { .max_send_wr = SF_LINK_WINDOW,
			 .max_send_sge = 1,
			 .max_inline_data = INLINE_BYTES },
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT,
				    .qp_access_flags = IBV_ACCESS_REMOTE_READ,
				    .port_num = link->domain->device->port };

	route->qp = ibv_create_qp(link->domain->pd, &attr);
	/* No query tells a device's inline size. */
	if (!route->qp) {
		attr.cap.max_inline_data = 0;
		route->qp = ibv_create_qp(link->domain->pd, &attr);
	}
	if (!route->qp)
		return sf_link_refused("create an RC QP");
	route->qpn = route->qp->qp_num;
	route->psn = sf_random() & 0xffffff;
	route->inline_bytes = attr.cap.max_inline_data;
	errno = ibv_modify_qp(route->qp, &init,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	return errno ? sf_link_refused("initialize an RC QP") : 0;
}

static bool begin(struct sf_rc *rc, struct sf_rc_route *route)
{
	struct sf_rc_route **routes =
		reallocarray(rc->routes, rc->route_count + 1, sizeof(struct sf_rc_route *));

	sf_list_init(&route->timer_node);
	route->state = SF_RC_CALLING;
	if (routes)
		rc->routes = routes;
	if (!routes || create_qp(rc, route)) {
		sf_peer_fail(route->route.peer, routes ? SF_DEVICE_ERROR : SF_NO_MEMORY);
		return false;
	}
	route->index = rc->route_count++;
	routes[route->index] = route;
	start_timer(rc, route, sf_settings.connect_timeout_s * 1000 * SF_MS);
	return true;
}

static int join(struct sf_link *link, struct sf_rc_route *route, const struct sf_rc_hello *hello)
{
	const struct sf_device *device = link->domain->device;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = MIN(hello->mtu, device->port_attr.active_mtu),
		.rq_psn = hello->psn,
		.sq_psn = route->psn,
		.dest_qp_num = hello->qpn,
		.ah_attr = sf_link_path(link, &route->route.name),
		.max_rd_atomic = MIN(hello->read_depth, device->attr.max_qp_init_rd_atom),
		.max_dest_rd_atomic = MIN(device->attr.max_qp_rd_atom, UINT8_MAX),
		.min_rnr_timer = RNR_TIMER,
		.timeout = ACK_TIMEOUT,
		.retry_cnt = RETRIES,
		.rnr_retry = RNR_FOREVER,
	};

	errno = ibv_modify_qp(route->qp, &attr,
			      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				      IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				      IBV_QP_MIN_RNR_TIMER);
	attr.qp_state = IBV_QPS_RTS;
	if (!errno)
		errno = ibv_modify_qp(route->qp, &attr,
				      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
					      IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					      IBV_QP_MAX_QP_RD_ATOMIC);
	if (errno)
		return sf_link_refused("connect an RC QP");
	route->remote_index = hello->index;
	route->state = SF_RC_JOINED;
	return 0;
}

static void hear_call(struct sf_rc *rc, struct sf_rc_route *route, const struct sf_rc_hello *hello)
{
	struct sf_link *link = &rc->ud.link;

	if (route->state == SF_RC_NEW)
		begin(rc, route);
	if (route->state == SF_RC_CALLING && join(link, route, hello))
		sf_peer_fail(route->route.peer, SF_DEVICE_ERROR);

	bool comes_up = route->state == SF_RC_JOINED && hello->state >= SF_RC_JOINED;

	if (comes_up) {
		route->state = SF_RC_UP;
		sf_list_remove(&route->timer_node);
	}
	if (hello->state != SF_RC_UP)
		say_hello(link, route);
	if (comes_up)
		sf_peer_up(route->route.peer);
}

void sf_rc_hear(struct sf_ud *ud, const struct sf_name *sender, const void *bytes, size_t len)
{
	const struct sf_rc_hello *hello = bytes;

	if (len != sizeof(*hello) || hello->state == SF_RC_NEW || hello->state > SF_RC_CLOSED)
		return;

	struct sf_rc_route *route = (struct sf_rc_route *)sf_peer_route(
		ud->link.ep, sender, hello->state == SF_RC_CALLING);

	if (!route)
		return;
	if (hello->state == SF_RC_CLOSED) {
		sf_peer_fail(route->route.peer, SF_PEER_LOST);
	} else if (hello->state == SF_RC_LEAVING) {
		sf_peer_left(route->route.peer, hello->received);
		say_hello(&ud->link, route);
	} else {
		hear_call((struct sf_rc *)ud, route, hello);
	}
}

static void destroy_qp(struct sf_rc_route *route)
{
	if (route->qp)
		ibv_destroy_qp(route->qp);
	route->qp = NULL;
	sf_list_remove(&route->timer_node);
}

bool sf_rc_tick(struct sf_link *link, uint64_t now_ns)
{
	struct sf_rc *rc = (struct sf_rc *)link;

	sf_list_for_each(struct sf_rc_route, route, &rc->timers, timer_node) {
		if (now_ns < route->repeat_ns)
			continue;
		route->interval_ns = MIN(2 * route->interval_ns, LAST_INTERVAL_NS);
		route->repeat_ns = now_ns + route->interval_ns;
		if (route->state == SF_RC_CLOSED) {
			if (!sf_peer_has_works(route->route.peer))
				destroy_qp(route);
		} else if (now_ns >= route->give_up_ns) {
			sf_peer_fail(route->route.peer, SF_NO_ANSWER);
		} else {
			say_hello(link, route);
		}
	}
	return !sf_list_empty(&rc->timers);
}

void sf_rc_connect(struct sf_link *link, struct sf_route *base)
{
	struct sf_rc_route *route = (struct sf_rc_route *)base;

	if (route->state == SF_RC_NEW && begin((struct sf_rc *)link, route))
		say_hello(link, route);
}

/* The QP goes later: a device may drop the completions of a destroyed one, and SRQ buffers too. */
void sf_rc_abort(struct sf_link *link, struct sf_route *base)
{
	struct sf_rc_route *route = (struct sf_rc_route *)base;

	if (route->state == SF_RC_NEW)
		sf_list_init(&route->timer_node);
	route->state = SF_RC_CLOSED;
	if (!route->qp)
		return;
	ibv_modify_qp(route->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
	start_timer((struct sf_rc *)link, route, 0);
}

void sf_rc_leave(struct sf_link *link, struct sf_route *base, uint32_t received)
{
	struct sf_rc_route *route = (struct sf_rc_route *)base;

	if (route->state == SF_RC_NEW) {
		sf_peer_fail(base->peer, SF_CANCELED);
		return;
	}
	route->state = SF_RC_LEAVING;
	route->received = received;
	start_timer((struct sf_rc *)link, route, LEAVE_NS);
	say_hello(link, route);
}

void sf_rc_forget(struct sf_link *link, struct sf_route *base)
{
	struct sf_rc_route *route = (struct sf_rc_route *)base;

	if (route->state != SF_RC_NEW)
		destroy_qp(route);
	sf_ud_forget(link, base);
}
