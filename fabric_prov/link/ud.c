#include "fabric_prov/link/ud.h"

#include "fabric_prov/protocol/packet.h"

#define GRH_BYTES sizeof(struct ibv_grh)
/* Room for the largest MTU: a datagram longer than its buffer would break the QP. */
#define RECEIVE_BYTES (GRH_BYTES + 4096)
#define MAGIC (0x53464400 | SF_PROTOCOL_VERSION)

static int post_receive(struct sf_ud *ud, struct sf_work *work)
{
	struct ibv_sge sge = sf_pool_sge(&ud->receives, work, ud->receives.buffer_bytes);
	struct ibv_recv_wr wr = { .wr_id = (uintptr_t)work, .sg_list = &sge, .num_sge = 1 }, *bad;

	errno = ibv_post_recv(ud->qp, &wr, &bad);
	return errno ? sf_link_refused("post a UD receive") : 0;
}

static void received(struct sf_link *link, struct sf_work *work, const struct ibv_wc *wc)
{
	struct sf_ud *ud = (struct sf_ud *)link;
	const struct sf_ud_header *header = (void *)(work->buffer + GRH_BYTES);
	size_t overhead = GRH_BYTES + sizeof(*header);

	if (wc->status) {
		sf_warn("a UD receive failed: %s", ibv_wc_status_str(wc->status));
		return;
	}
	if (wc->byte_len >= overhead && header->magic == ud->magic &&
	    header->sender.qpn == wc->src_qp)
		ud->deliver(ud, &header->sender, header + 1, wc->byte_len - overhead);
	post_receive(ud, work);
}

static int make_ready(struct sf_ud *ud)
{
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT,
				    .qkey = ud->link.name.qkey,
				    .port_num = ud->link.domain->device->port };
	struct ibv_qp_attr rtr = { .qp_state = IBV_QPS_RTR }, rts = { .qp_state = IBV_QPS_RTS };

	errno = ibv_modify_qp(ud->qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY) ?: ibv_modify_qp(ud->qp, &rtr, IBV_QP_STATE) ?: ibv_modify_qp(ud->qp, &rts, IBV_QP_STATE | IBV_QP_SQ_PSN);
	return errno ? sf_link_refused("start the UD QP") : 0;
}

int sf_ud_open(struct sf_ud *ud)
{
	struct sf_link *link = &ud->link;
	const struct sf_device *device = link->domain->device;
	struct ibv_qp_init_attr attr = {
		.send_cq = link->cq,
		.recv_cq = link->cq,
		.cap = { SF_LINK_WORKS, SF_LINK_RECEIVES, 1, 1, 0 },
		.qp_type = IBV_QPT_UD,
	};

	ud->qp = ibv_create_qp(link->domain->pd, &attr);
	if (!ud->qp)
		return sf_link_refused("create a UD QP");
	/* A Q_Key with its top bit set is privileged. */
	link->name = (struct sf_name){ .qpn = ud->qp->qp_num,
				       .qkey = sf_random() >> 1,
				       .lid = device->port_attr.lid };
	memcpy(link->name.gid, device->gid.raw, sizeof(link->name.gid));

	int error = make_ready(ud)
			    ?: sf_pool_open(&ud->receives, link->domain->pd, SF_LINK_RECEIVES,
					    RECEIVE_BYTES);

	for (size_t i = 0; !error && i < SF_LINK_RECEIVES; i++) {
		ud->receives.works[i].completed = received;
		error = post_receive(ud, &ud->receives.works[i]);
	}
	return error;
}

void sf_ud_close(struct sf_link *link)
{
	struct sf_ud *ud = (struct sf_ud *)link;

	if (ud->qp)
		ibv_destroy_qp(ud->qp);
	sf_pool_close(&ud->receives);
}

int sf_ud_send(struct sf_link *link, struct sf_route *route, struct sf_work *work, size_t len)
{
	struct sf_ud *ud = (struct sf_ud *)link;

	if (!route->ah) {
		struct ibv_ah_attr path = sf_link_path(link, &route->name);

		route->ah = ibv_create_ah(link->domain->pd, &path);
		if (!route->ah)
			return -sf_link_refused("create an address handle");
	}

	struct ibv_sge sge = sf_pool_sge(&link->sends, work, sizeof(struct sf_ud_header) + len);
	struct ibv_send_wr *bad, wr = {
		.wr_id = (uintptr_t)work,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.ud = { route->ah, route->name.qpn, route->name.qkey },
	};

	*(struct sf_ud_header *)work->buffer =
		(struct sf_ud_header){ .magic = ud->magic, .sender = link->name };
	return ibv_post_send(ud->qp, &wr, &bad);
}

void sf_ud_forget(struct sf_link *link, struct sf_route *route)
{
	if (route->ah)
		ibv_destroy_ah(route->ah);
	route->ah = NULL;
}

static size_t packet_bytes(const struct sf_device *device)
{
	return sf_device_mtu_bytes(device) - sizeof(struct sf_ud_header);
}

static void deliver(struct sf_ud *ud, const struct sf_name *sender, const void *bytes, size_t len)
{
	struct sf_route *route = sf_peer_route(ud->link.ep, sender, true);

	if (route)
		sf_peer_receive(route->peer, bytes, len);
}

static int open_link(struct sf_link *link)
{
	struct sf_ud *ud = (struct sf_ud *)link;

	ud->magic = MAGIC;
	ud->deliver = deliver;
	return sf_ud_open(ud);
}

static bool tick(struct sf_link *link, uint64_t now_ns)
{
	return false;
}

static void connect_route(struct sf_link *link, struct sf_route *route)
{
	sf_peer_up(route->peer);
}

/* A datagram's completion waits for no peer. */
static void abort_route(struct sf_link *link, struct sf_route *route)
{
}

static void leave(struct sf_link *link, struct sf_route *route, uint32_t received_count)
{
	sf_peer_fail(route->peer, SF_CANCELED);
}

const struct sf_link_ops sf_ud_link = {
	.link_bytes = sizeof(struct sf_ud),
	.route_bytes = sizeof(struct sf_route),
	.headroom_bytes = sizeof(struct sf_ud_header),
	.packet_bytes = packet_bytes,
	.open = open_link,
	.close = sf_ud_close,
	.tick = tick,
	.connect = connect_route,
	.abort = abort_route,
	.leave = leave,
	.forget = sf_ud_forget,
	.send = sf_ud_send,
};
