#include "fabric_prov/link/rc.h"

#include "fabric_prov/protocol/packet.h"

#define MAGIC (0x53465200 | SF_PROTOCOL_VERSION)
#define PAYLOAD_BYTES 16384

static size_t packet_bytes(const struct sf_device *device)
{
	return PAYLOAD_BYTES + SF_MAX_HEADER_BYTES;
}

static int post_receive(struct sf_rc *rc, struct sf_work *work)
{
	struct ibv_sge sge = sf_pool_sge(&rc->receives, work, rc->receives.buffer_bytes);
	struct ibv_recv_wr wr = { .wr_id = (uintptr_t)work, .sg_list = &sge, .num_sge = 1 }, *bad;

	errno = ibv_post_srq_recv(rc->srq, &wr, &bad);
	return errno ? sf_link_refused("post a receive") : 0;
}

/* A failed receive breaks its QP, which the next send or probe finds out. */
static void received(struct sf_link *link, struct sf_work *work, const struct ibv_wc *wc)
{
	struct sf_rc *rc = (struct sf_rc *)link;

	if (!wc->status && wc->wc_flags & IBV_WC_WITH_IMM) {
		uint32_t index = be32toh(wc->imm_data);
		struct sf_rc_route *route = index < rc->route_count ? rc->routes[index] : NULL;

		if (route && route->connection.ours.qpn == wc->qp_num)
			sf_peer_receive(route->connection.route.peer, work->buffer, wc->byte_len);
	}
	post_receive(rc, work);
}

static int open_link(struct sf_link *link)
{
	struct sf_rc *rc = (struct sf_rc *)link;
	const struct sf_device *device = link->domain->device;
	struct ibv_srq_init_attr attr = {
		.attr = { .max_wr = MIN(SF_LINK_RECEIVES, device->attr.max_srq_wr), .max_sge = 1 }
	};
	size_t count = attr.attr.max_wr;

	sf_handshake_init(&rc->handshake, &sf_rc_handshake);
	rc->handshake.ud.magic = MAGIC;
	rc->handshake.ud.deliver = sf_handshake_hear;
	if (sf_settings.rdma && device->attr.max_qp_init_rd_atom)
		link->read_bytes = MIN(device->port_attr.max_msg_sz, 1U << 30);
	rc->srq = ibv_create_srq(link->domain->pd, &attr);
	if (!rc->srq)
		return sf_link_refused("create an SRQ");

	int error = sf_pool_open(&rc->receives, link->domain->pd, count, link->packet_bytes);

	for (size_t i = 0; !error && i < count; i++) {
		rc->receives.works[i].completed = received;
		error = post_receive(rc, &rc->receives.works[i]);
	}
	return error ?: sf_ud_open(&rc->handshake.ud);
}

static void close_link(struct sf_link *link)
{
	struct sf_rc *rc = (struct sf_rc *)link;

	sf_ud_close(link);
	if (rc->srq)
		ibv_destroy_srq(rc->srq);
	sf_pool_close(&rc->receives);
	free(rc->routes);
}

static int send_packet(struct sf_link *link, struct sf_route *base, struct sf_work *work,
		       size_t len)
{
	struct sf_rc_route *route = (struct sf_rc_route *)base;
	struct ibv_sge sge = sf_pool_sge(&link->sends, work, len);
	struct ibv_send_wr *bad, wr = {
		.wr_id = (uintptr_t)work,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND_WITH_IMM,
		.send_flags =
			IBV_SEND_SIGNALED | (len <= route->inline_bytes ? IBV_SEND_INLINE : 0),
		.imm_data = htobe32(route->remote_index),
	};

	return ibv_post_send(route->qp, &wr, &bad);
}

static int read_remote(struct sf_link *link, struct sf_route *base, struct sf_work *work,
		       struct ibv_sge *local, uint64_t addr, uint32_t rkey)
{
	struct ibv_send_wr *bad, wr = {
		.wr_id = (uintptr_t)work,
		.sg_list = local,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_READ,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { addr, rkey },
	};

	return ibv_post_send(((struct sf_rc_route *)base)->qp, &wr, &bad);
}

const struct sf_link_ops sf_rc_link = {
	.link_bytes = sizeof(struct sf_rc),
	.route_bytes = sizeof(struct sf_rc_route),
	.packet_bytes = packet_bytes,
	.open = open_link,
	.close = close_link,
	.tick = sf_handshake_tick,
	.send = send_packet,
	.read = read_remote,
	SF_HANDSHAKE_LINK_OPS,
};
