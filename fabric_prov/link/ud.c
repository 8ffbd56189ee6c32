/* Setting up a datagram QP, receiving on it, sending by UD, and recovering from an error. */
#include "fabric_prov/link/ud.h"

#define GRH_BYTES sizeof(struct ibv_grh)
#define VERSION_MASK 0xffU
#define FLUSH_TIMEOUT_NS (5000 * SF_NS_PER_MS)

static int set_qp_state(struct sf_ud *ud, enum ibv_qp_state state)
{
	return sf_warn_if(
		ibv_modify_qp(ud->qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE),
		"recover the QP for datagrams");
}

/*
 * Note that the QP has failed, so that sf_ud_run_timers() resets it. After an error in a send, the
 * QP is only in SQE, and its receives would never be flushed.
 */
static void fail_qp(struct sf_ud *ud)
{
	if (ud->failed_ns || !ud->qp)
		return;
	ud->failed_ns = sf_now_ns();
	set_qp_state(ud, IBV_QPS_ERR);
	sf_domain_wake_thread(ud->link.domain);
}

/* EFA gives no event for a QP in the error state. It refuses posts, and may have none to flush. */
static void check_qp_state(struct sf_ud *ud)
{
	struct ibv_qp_attr attr;

	if (ibv_query_qp(ud->qp, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){ 0 }) ||
	    attr.qp_state != IBV_QPS_RTS)
		fail_qp(ud);
}

static int post_receive(struct sf_link *link, struct sf_wr *receive)
{
	struct sf_ud *ud = (struct sf_ud *)link;
	struct ibv_sge sge = sf_pool_sge(&ud->receives, receive->buffer, ud->receives.buffer_bytes);
	struct ibv_recv_wr wr = { .wr_id = (uintptr_t)receive, .sg_list = &sge, .num_sge = 1 },
			   *bad;

	if (ud->failed_ns)
		return -FI_EAGAIN;
	errno = ibv_post_recv(ud->qp, &wr, &bad);
	if (!errno) {
		ud->posted_count++;
		return 0;
	}

	int error = sf_warn_errno("post a receive for datagrams");

	check_qp_state(ud);
	return error;
}

/* A receive that is directed at such a sender then fails, and the log names the cause. */
static void refuse_other_version(struct sf_link *link, const struct sf_ud_header *header)
{
	struct sf_link_peer *peer = sf_link_accept_peer(link, &header->sender);

	if (peer)
		link->callbacks->failed(peer, SF_BAD_VERSION);
}

static void receive_completed(struct sf_link *link, struct sf_wr *receive, const struct ibv_wc *wc)
{
	struct sf_ud *ud = (struct sf_ud *)link;
	const struct sf_ud_header *header = (void *)(receive->buffer + ud->grh_bytes);
	size_t overhead = ud->grh_bytes + sizeof(*header);

	ud->posted_count--;
	if (wc->status) {
		if (!ud->failed_ns)
			sf_warn("the receive of a datagram failed: %s",
				ibv_wc_status_str(wc->status));
		fail_qp(ud);
	} else if (wc->byte_len >= overhead && header->sender.qpn == wc->src_qp) {
		if (header->magic == ud->magic)
			ud->deliver(ud, header, wc->byte_len - overhead);
		else if (!((header->magic ^ ud->magic) & ~VERSION_MASK))
			refuse_other_version(link, header);
	}
	sf_link_repost_receive(link, receive, post_receive);
}

static int move_qp_to_rts(struct sf_ud *ud)
{
	const struct sf_device *device = ud->link.domain->device;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .qkey = ud->link.name.qkey,
				    .pkey_index = device->pkey_index,
				    .port_num = device->port,
				    .rnr_retry = ud->rnr_retry };

	errno = ibv_modify_qp(ud->qp, &attr,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	attr.qp_state = IBV_QPS_RTR;
	if (!errno)
		errno = ibv_modify_qp(ud->qp, &attr, IBV_QP_STATE);
	attr.qp_state = IBV_QPS_RTS;
	if (!errno)
		errno = ibv_modify_qp(ud->qp, &attr,
				      IBV_QP_STATE | IBV_QP_SQ_PSN |
					      (ud->rnr_retry ? IBV_QP_RNR_RETRY : 0));
	return errno ? sf_warn_errno("start the QP for datagrams") : 0;
}

int sf_ud_start(struct sf_ud *ud, size_t receive_count, size_t receive_bytes)
{
	struct sf_link *link = &ud->link;
	const struct sf_device *device = link->domain->device;

	/* The top bit of the Q_Key stays clear, because only privileged users may set it. */
	link->name =
		(struct sf_name){ .qpn = ud->qp->qp_num,
				  .version = SF_PROTOCOL_VERSION,
				  .needs_grh = !!(device->port_attr.flags & IBV_QPF_GRH_REQUIRED),
				  .qkey = sf_random() >> 1,
				  .lid = device->port_attr.lid };
	memcpy(link->name.gid, device->gid.raw, sizeof(link->name.gid));

	int error = move_qp_to_rts(ud);

	if (!error)
		error = sf_pool_open(&ud->receives, link->domain->pd, receive_count, receive_bytes);
	for (size_t i = 0; !error && i < receive_count; i++) {
		ud->receive_wrs[i] =
			(struct sf_wr){ receive_completed, sf_pool_buffer(&ud->receives, i) };
		error = post_receive(link, &ud->receive_wrs[i]);
	}
	return error;
}

/* The QP keeps its number, and so the endpoint keeps its name. */
bool sf_ud_run_timers(struct sf_link *link, uint64_t now_ns)
{
	struct sf_ud *ud = (struct sf_ud *)link;

	if (!ud->failed_ns)
		return false;
	if (ud->posted_count && now_ns < ud->failed_ns + FLUSH_TIMEOUT_NS)
		return true;
	if (ud->posted_count || set_qp_state(ud, IBV_QPS_RESET) || move_qp_to_rts(ud)) {
		sf_warn("the QP for datagrams does not recover, so the endpoint can no longer be "
			"used");
		link->is_broken = true;
	} else {
		ud->failed_ns = 0;
	}
	return false;
}

/* The event may be older than the QP's last reset. */
void sf_ud_handle_event(struct sf_link *link, struct ibv_qp *qp, enum ibv_event_type type)
{
	check_qp_state((struct sf_ud *)link);
}

static int ud_post_send(struct sf_ud *ud, struct sf_tx_entry *entry)
{
	const struct sf_link_peer *peer = entry->peer;
	struct ibv_sge sge = sf_tx_entry_sge(&ud->link, entry, entry->len);
	struct ibv_send_wr *bad, wr = {
		.wr_id = (uintptr_t)&entry->wr,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.ud = { peer->host->ah, peer->name.qpn, peer->name.qkey },
	};

	return ibv_post_send(ud->qp, &wr, &bad);
}

int sf_ud_open(struct sf_ud *ud, size_t receive_count, size_t payload_bytes)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = ud->link.cq,
		.recv_cq = ud->link.cq,
		.cap = { SF_LINK_TX_ENTRIES, receive_count, 1, 1, 0 },
		.qp_type = IBV_QPT_UD,
	};

	ud->grh_bytes = GRH_BYTES;
	ud->post = ud_post_send;
	ud->qp = ibv_create_qp(ud->link.domain->pd, &attr);
	return ud->qp ? sf_ud_start(ud, receive_count,
				    GRH_BYTES + sizeof(struct sf_ud_header) + payload_bytes)
		      : sf_warn_errno("create a UD QP");
}

void sf_ud_stop(struct sf_link *link)
{
	struct sf_ud *ud = (struct sf_ud *)link;

	if (ud->qp)
		sf_warn_if(ibv_destroy_qp(ud->qp), "destroy the QP for datagrams");
	ud->qp = NULL;
	link->has_stopped = true;
}

void sf_ud_close(struct sf_link *link)
{
	sf_ud_stop(link);
	sf_pool_close(&((struct sf_ud *)link)->receives);
}

void sf_ud_prepare_send(struct sf_ud *ud, struct sf_tx_entry *entry, size_t len, bool is_hello)
{
	struct sf_ud_header *header = (struct sf_ud_header *)entry->wr.buffer;

	*header = (struct sf_ud_header){ ud->magic, is_hello, ud->link.name };
	header->sender.id = entry->peer->local_id ?: header->sender.id;
	entry->len = sizeof(*header) + len;
}

int sf_ud_post(struct sf_ud *ud, struct sf_tx_entry *entry)
{
	int error = ud->failed_ns || !ud->qp ? ENETDOWN : ud->post(ud, entry);

	ud->posted_count += !error;
	return error;
}

void sf_ud_tx_completed(struct sf_ud *ud, const struct ibv_wc *wc)
{
	ud->posted_count--;
	if (wc->status == IBV_WC_WR_FLUSH_ERR || wc->status == IBV_WC_LOC_LEN_ERR ||
	    wc->status == IBV_WC_LOC_QP_OP_ERR || wc->status == IBV_WC_LOC_PROT_ERR ||
	    wc->status == IBV_WC_FATAL_ERR)
		fail_qp(ud);
}
