/* Setting up a datagram QP, receiving on it, and sending by UD. */
#include "fabric_prov/link/ud.h"

#define GRH_BYTES sizeof(struct ibv_grh)
/* A receive has room for the largest MTU, because a longer datagram would put the QP in error. */
#define RECEIVE_BYTES (GRH_BYTES + 4096)

static int post_receive(struct sf_link *link, struct sf_wr *receive)
{
	struct sf_ud *ud = (struct sf_ud *)link;
	struct ibv_sge sge = sf_pool_sge(&ud->receives, receive->buffer, ud->receives.buffer_bytes);
	struct ibv_recv_wr wr = { .wr_id = (uintptr_t)receive, .sg_list = &sge, .num_sge = 1 },
			   *bad;

	errno = ibv_post_recv(ud->qp, &wr, &bad);
	return errno ? sf_warn_errno("post a receive for datagrams") : 0;
}

static void receive_completed(struct sf_link *link, struct sf_wr *receive, const struct ibv_wc *wc)
{
	struct sf_ud *ud = (struct sf_ud *)link;
	const struct sf_ud_header *header = (void *)(receive->buffer + ud->grh_bytes);
	size_t overhead = ud->grh_bytes + sizeof(*header);

	if (wc->status) {
		sf_warn("the receive of a datagram failed: %s", ibv_wc_status_str(wc->status));
		return;
	}
	if (wc->byte_len >= overhead && header->magic == ud->magic &&
	    header->sender.qpn == wc->src_qp)
		ud->deliver(ud, header, wc->byte_len - overhead);
	sf_link_repost_receive(link, receive, post_receive);
}

static int move_qp_to_rts(struct sf_ud *ud, uint8_t rnr_retry)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .qkey = ud->link.name.qkey,
				    .port_num = ud->link.domain->device->port,
				    .rnr_retry = rnr_retry };

	errno = ibv_modify_qp(ud->qp, &attr,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	attr.qp_state = IBV_QPS_RTR;
	if (!errno)
		errno = ibv_modify_qp(ud->qp, &attr, IBV_QP_STATE);
	attr.qp_state = IBV_QPS_RTS;
	if (!errno)
		errno = ibv_modify_qp(ud->qp, &attr,
				      IBV_QP_STATE | IBV_QP_SQ_PSN |
					      (rnr_retry ? IBV_QP_RNR_RETRY : 0));
	return errno ? sf_warn_errno("start the QP for datagrams") : 0;
}

int sf_ud_start(struct sf_ud *ud, size_t receive_count, size_t receive_bytes, uint8_t rnr_retry)
{
	struct sf_link *link = &ud->link;
	const struct sf_device *device = link->domain->device;

	/* The top bit of the Q_Key stays clear, because only privileged users may set it. */
	link->name = (struct sf_name){ .qpn = ud->qp->qp_num,
				       .qkey = sf_random() >> 1,
				       .lid = device->port_attr.lid };
	memcpy(link->name.gid, device->gid.raw, sizeof(link->name.gid));

	int error = move_qp_to_rts(ud, rnr_retry);

	if (!error)
		error = sf_pool_open(&ud->receives, link->domain->pd, receive_count, receive_bytes);
	for (size_t i = 0; !error && i < receive_count; i++) {
		ud->receive_wrs[i] =
			(struct sf_wr){ receive_completed, sf_pool_buffer(&ud->receives, i) };
		error = post_receive(link, &ud->receive_wrs[i]);
	}
	return error;
}

static int ud_post_send(struct sf_ud *ud, struct sf_tx_entry *entry)
{
	const struct sf_link_peer *peer = entry->peer;
	struct ibv_sge sge = sf_pool_sge(&ud->link.sends, entry->wr.buffer, entry->len);
	struct ibv_send_wr *bad, wr = {
		.wr_id = (uintptr_t)&entry->wr,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.ud = { peer->ah->verbs, peer->name.qpn, peer->name.qkey },
	};

	return ibv_post_send(ud->qp, &wr, &bad);
}

int sf_ud_open(struct sf_ud *ud)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = ud->link.cq,
		.recv_cq = ud->link.cq,
		.cap = { SF_LINK_TX_ENTRIES, SF_LINK_RECEIVES, 1, 1, 0 },
		.qp_type = IBV_QPT_UD,
	};

	ud->grh_bytes = GRH_BYTES;
	ud->post = ud_post_send;
	ud->qp = ibv_create_qp(ud->link.domain->pd, &attr);
	return ud->qp ? sf_ud_start(ud, SF_LINK_RECEIVES, RECEIVE_BYTES, 0)
		      : sf_warn_errno("create a UD QP");
}

void sf_ud_stop(struct sf_link *link)
{
	struct sf_ud *ud = (struct sf_ud *)link;

	if (ud->qp)
		sf_warn_if(ibv_destroy_qp(ud->qp), "destroy the QP for datagrams");
	ud->qp = NULL;
}

void sf_ud_close(struct sf_link *link)
{
	sf_ud_stop(link);
	sf_pool_close(&((struct sf_ud *)link)->receives);
}

int sf_ud_prepare_send(struct sf_ud *ud, struct sf_link_peer *peer, struct sf_tx_entry *entry,
		       size_t len, bool is_hello)
{
	*(struct sf_ud_header *)entry->wr.buffer =
		(struct sf_ud_header){ ud->magic, is_hello, ud->link.name };
	entry->peer = peer;
	entry->len = sizeof(struct sf_ud_header) + len;
	return -sf_link_get_ah(&ud->link, peer);
}
