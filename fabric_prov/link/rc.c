/* The RC link's SRQ and data path. rc_qp.c creates and connects the QPs. */
#include "fabric_prov/link/rc.h"

#include "fabric_prov/common/presence.h"

#define MAGIC (0x53465200 | SF_PROTOCOL_VERSION)
#define PAYLOAD_BYTES 16384
#define HELLO_RECEIVES (SF_LINK_RECEIVES - SF_RC_RECEIVES)
/* This leaves room for the hellos of other versions, which must be recognized. */
#define MAX_HELLO_BYTES 176
/* Registering and deregistering pin each page, and take two commands to the device. */
#define MIN_PIN_BYTES (256 << 10)

static size_t packet_bytes(const struct sf_device *device, size_t max_header_bytes)
{
	return PAYLOAD_BYTES + max_header_bytes;
}

static int post_receive(struct sf_link *link, struct sf_wr *receive)
{
	struct sf_rc *rc = (struct sf_rc *)link;
	struct ibv_sge sge = sf_pool_sge(&rc->receives, receive->buffer, rc->receives.buffer_bytes);
	struct ibv_recv_wr wr = { .wr_id = (uintptr_t)receive, .sg_list = &sge, .num_sge = 1 },
			   *bad;

	errno = ibv_post_srq_recv(rc->srq, &wr, &bad);
	return errno ? sf_warn_errno("post a receive") : 0;
}

/*
 * The immediate data gives the sender's index in rc->peers. A failed receive is ignored here: it
 * puts its QP in the error state, which an async event reports.
 */
static void receive_completed(struct sf_link *link, struct sf_wr *receive, const struct ibv_wc *wc)
{
	struct sf_rc *rc = (struct sf_rc *)link;

	if (!wc->status && wc->wc_flags & IBV_WC_WITH_IMM) {
		uint32_t index = be32toh(wc->imm_data);
		struct sf_rc_peer *peer = index < rc->peer_count ? rc->peers[index] : NULL;

		if (peer && peer->connection.local.qpn == wc->qp_num)
			link->callbacks->received(&peer->connection.peer, receive->buffer,
						  wc->byte_len);
	}
	sf_link_repost_receive(link, receive, post_receive);
}

static int rc_open(struct sf_link *link)
{
	struct sf_rc *rc = (struct sf_rc *)link;
	const struct sf_device *device = link->domain->device;
	struct ibv_srq_init_attr attr = {
		.srq_context = link,
		.attr = { .max_wr = MIN(SF_RC_RECEIVES, device->attr.max_srq_wr), .max_sge = 1 }
	};
	size_t count = attr.attr.max_wr;

	sf_handshake_init(&rc->handshake, &sf_rc_handshake);
	rc->handshake.ud.magic = MAGIC;
	rc->handshake.ud.deliver = sf_handshake_receive;
	if (sf_settings.rdma && device->attr.max_qp_init_rd_atom)
		link->max_read_bytes = MIN(device->port_attr.max_msg_sz, 1U << 30);
	rc->handshake.read_group = !!link->max_read_bytes;
	rc->srq = ibv_create_srq(link->domain->pd, &attr);
	if (!rc->srq)
		return sf_warn_errno("create an SRQ");

	int error = sf_pool_open(&rc->receives, link->domain->pd, count, link->packet_bytes);

	for (size_t i = 0; !error && i < count; i++) {
		rc->receive_wrs[i] =
			(struct sf_wr){ receive_completed, sf_pool_buffer(&rc->receives, i) };
		error = post_receive(link, &rc->receive_wrs[i]);
	}
	if (!error)
		error = sf_ud_open(&rc->handshake.ud, HELLO_RECEIVES, MAX_HELLO_BYTES);
	if (!error)
		link->presence_fd = sf_presence_announce(&link->name);
	return error;
}

static void rc_close(struct sf_link *link)
{
	struct sf_rc *rc = (struct sf_rc *)link;

	sf_ud_close(link);
	if (rc->srq)
		sf_warn_if(ibv_destroy_srq(rc->srq), "destroy an SRQ");
	sf_pool_close(&rc->receives);
	free(rc->peers);
}

static int rc_send(struct sf_link *link, struct sf_link_peer *base, struct sf_tx_entry *entry,
		   size_t len)
{
	struct sf_rc_peer *peer = (struct sf_rc_peer *)base;
	struct ibv_sge sge = sf_tx_entry_sge(link, entry, len);
	struct ibv_send_wr *bad, wr = {
		.wr_id = (uintptr_t)&entry->wr,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND_WITH_IMM,
		.send_flags = IBV_SEND_SIGNALED | (len <= peer->inline_bytes ? IBV_SEND_INLINE : 0),
		.imm_data = htobe32(peer->remote_index),
	};

	entry->wr.completed = sf_handshake_tx_completed;
	return ibv_post_send(peer->qp, &wr, &bad);
}

static int rc_read(struct sf_link *link, struct sf_link_peer *base, struct sf_tx_entry *entry,
		   struct ibv_sge *local, uint64_t addr, uint32_t rkey)
{
	struct ibv_send_wr *bad, wr = {
		.wr_id = (uintptr_t)&entry->wr,
		.sg_list = local,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_READ,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { addr, rkey },
	};

	entry->wr.completed = sf_handshake_tx_completed;
	return ibv_post_send(((struct sf_rc_peer *)base)->qp, &wr, &bad);
}

const struct sf_link_ops sf_rc_link = {
	.link_bytes = sizeof(struct sf_rc),
	.peer_bytes = sizeof(struct sf_rc_peer),
	.min_pin_bytes = MIN_PIN_BYTES,
	.packet_bytes = packet_bytes,
	.qp_event = sf_rc_handle_event,
	.open = rc_open,
	.close = rc_close,
	.run_timers = sf_handshake_run_timers,
	.send = rc_send,
	.read = rc_read,
	SF_HANDSHAKE_LINK_OPS,
};
