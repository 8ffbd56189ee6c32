#include "fabric_prov/link/ud.h"

#define GRH_BYTES sizeof(struct ibv_grh)
/* Room for the largest MTU: a datagram longer than its buffer would break the QP. */
#define RECEIVE_BYTES (GRH_BYTES + 4096)

static int post_receive(struct sf_ud *ud, struct sf_work *work)
{
	struct ibv_sge sge = sf_pool_sge(&ud->receives, work, ud->receives.buffer_bytes);
	struct ibv_recv_wr wr = { .wr_id = (uintptr_t)work, .sg_list = &sge, .num_sge = 1 }, *bad;

	errno = ibv_post_recv(ud->qp, &wr, &bad);
	return errno ? sf_link_refused("post a receive for datagrams") : 0;
}

static void received(struct sf_link *link, struct sf_work *work, const struct ibv_wc *wc)
{
	struct sf_ud *ud = (struct sf_ud *)link;
	const struct sf_ud_header *header = (void *)(work->buffer + ud->grh_bytes);
	size_t overhead = ud->grh_bytes + sizeof(*header);

	if (wc->status) {
		sf_warn("the receive of a datagram failed: %s", ibv_wc_status_str(wc->status));
		return;
	}
	if (wc->byte_len >= overhead && header->magic == ud->magic &&
	    header->sender.qpn == wc->src_qp)
		ud->deliver(ud, header, wc->byte_len - overhead);
	post_receive(ud, work);
}

static int make_ready(struct sf_ud *ud, uint8_t rnr_retry)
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
	return errno ? sf_link_refused("start the QP for datagrams") : 0;
}

int sf_ud_start(struct sf_ud *ud, size_t receive_count, size_t receive_bytes, uint8_t rnr_retry)
{
	struct sf_link *link = &ud->link;
	const struct sf_device *device = link->domain->device;

	/* A Q_Key with its top bit set is privileged. */
	link->name = (struct sf_name){ .qpn = ud->qp->qp_num,
				       .qkey = sf_random() >> 1,
				       .lid = device->port_attr.lid };
	memcpy(link->name.gid, device->gid.raw, sizeof(link->name.gid));

	int error = make_ready(ud, rnr_retry);

	if (!error)
		error = sf_pool_open(&ud->receives, link->domain->pd, receive_count, receive_bytes);
	for (size_t i = 0; !error && i < receive_count; i++) {
		ud->receives.works[i].completed = received;
		error = post_receive(ud, &ud->receives.works[i]);
	}
	return error;
}

static int post(struct sf_ud *ud, struct sf_work *work)
{
	const struct sf_route *route = work->route;
	struct ibv_sge sge = sf_pool_sge(&ud->link.sends, work, work->len);
	struct ibv_send_wr *bad, wr = {
		.wr_id = (uintptr_t)work,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.ud = { route->ah->verbs, route->name.qpn, route->name.qkey },
	};

	return ibv_post_send(ud->qp, &wr, &bad);
}

int sf_ud_open(struct sf_ud *ud)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = ud->link.cq,
		.recv_cq = ud->link.cq,
		.cap = { SF_LINK_WORKS, SF_LINK_RECEIVES, 1, 1, 0 },
		.qp_type = IBV_QPT_UD,
	};

	ud->grh_bytes = GRH_BYTES;
	ud->post = post;
	ud->qp = ibv_create_qp(ud->link.domain->pd, &attr);
	return ud->qp ? sf_ud_start(ud, SF_LINK_RECEIVES, RECEIVE_BYTES, 0)
		      : sf_link_refused("create a UD QP");
}

void sf_ud_stop(struct sf_link *link)
{
	struct sf_ud *ud = (struct sf_ud *)link;

	if (ud->qp)
		ibv_destroy_qp(ud->qp);
	ud->qp = NULL;
}

void sf_ud_close(struct sf_link *link)
{
	sf_ud_stop(link);
	sf_pool_close(&((struct sf_ud *)link)->receives);
}

int sf_ud_address(struct sf_ud *ud, struct sf_route *route, struct sf_work *work, size_t len,
		  bool is_hello)
{
	*(struct sf_ud_header *)work->buffer =
		(struct sf_ud_header){ ud->magic, is_hello, ud->link.name };
	work->route = route;
	work->len = sizeof(struct sf_ud_header) + len;
	return -sf_route_take_ah(&ud->link, route);
}
