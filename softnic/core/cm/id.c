/* Creating and freeing an id, and the calls that make and end its connection. */
#include "softnic/core/cm/id.h"

#include <errno.h>
#include <string.h>

#include "softnic/core/cm/exchange.h"

enum {
	MAX_RETRY_COUNT = 7,
	MAX_ID_TRIES = 32
};

/*
 * Return an unused communication ID in the QPN block of @nic, or 0 if none is found. The ID is
 * random, because nothing else protects a connection from a forged DREQ.
 */
static uint32_t choose_local_id(struct sn_nic *nic)
{
	for (int i = 0; i < MAX_ID_TRIES; i++) {
		uint32_t candidate = nic->qpn_block << SN_CM_ID_BLOCK_SHIFT |
				     nic->ops->random(nic) % (1U << SN_CM_ID_BLOCK_SHIFT);

		if (!sn_map_get(&nic->cm.ids, candidate))
			return candidate;
	}
	return 0;
}

int sn_cm_id_init(struct sn_cm_id *id, struct sn_nic *nic, enum sn_port_space space,
		  const struct sn_cm_id_ops *ops)
{
	struct sn_cm *cm = &nic->cm;

	*id = (struct sn_cm_id){
		.nic = nic,
		.ops = ops,
		.space = space,
		.local_id = choose_local_id(nic),
		.qp = { .path_mtu = sn_mtu_from_bytes(nic->gids->active_mtu_bytes),
			.rq_psn = nic->ops->random(nic) & SN_24_BITS,
			.qkey = SN_CM_DEFAULT_QKEY,
			.pkey_index = sn_port_full_pkey_index(&nic->gids->port),
			.port_num = 1,
			.timeout = SN_CM_PACKET_LIFETIME + 1 },
		.timeout = SN_CM_RESPONSE_TIMEOUT,
		.max_retries = SN_CM_MAX_RETRIES,
	};
	id->record = id->local_id ? sn_registry_claim(cm->registry, id->local_id) : NULL;
	if (!id->record)
		return sn_refuse(nic, ENOMEM, "this host has %d rdma_cm ids, which is the limit",
				 SN_REGISTRY_RECORDS);
	if (sn_timers_reserve(&cm->timers, cm->ids.count + 1) ||
	    sn_map_put(&cm->ids, id->local_id, id)) {
		sn_registry_release(cm->registry, id->record);
		return sn_refuse(nic, ENOMEM, "rdma_cm: no memory for another id");
	}
	return 0;
}

int sn_cm_id_move(struct sn_cm_id *id, struct sn_nic *nic)
{
	uint32_t local_id = choose_local_id(nic);

	if (!local_id || sn_timers_reserve(&nic->cm.timers, nic->cm.ids.count + 1) ||
	    sn_map_put(&nic->cm.ids, local_id, id))
		return sn_refuse(nic, ENOMEM, "rdma_cm: no memory for another id");
	sn_map_remove(&id->nic->cm.ids, id->local_id);
	id->nic = nic;
	id->record->local_id = id->local_id = local_id;
	id->qp.path_mtu = sn_mtu_from_bytes(nic->gids->active_mtu_bytes);
	return 0;
}

static void count_id_of_qp(struct sn_nic *nic, uint32_t qpn, int change)
{
	if (qpn >> SN_QPN_BLOCK_SHIFT == nic->qpn_block)
		nic->cm.ids_of_qp[qpn % SN_QPNS_PER_BLOCK] += change;
}

static void set_local_qpn(struct sn_cm_id *id, uint32_t qpn)
{
	count_id_of_qp(id->nic, id->local_qpn, -1);
	count_id_of_qp(id->nic, qpn, 1);
	id->local_qpn = qpn;
}

bool sn_cm_has_id_for(const struct sn_nic *nic, uint32_t qpn)
{
	return nic->cm.ids_of_qp[qpn % SN_QPNS_PER_BLOCK];
}

void sn_cm_id_free(struct sn_cm_id *id)
{
	struct sn_cm_message teardown;

	if (sn_cm_teardown_message(id, &teardown))
		sn_cm_send_and_flush(id, &teardown);
	sn_timer_stop(&id->nic->cm.timers, &id->timer);
	sn_map_remove(&id->nic->cm.ids, id->local_id);
	set_local_qpn(id, 0);
	sn_registry_release(id->nic->cm.registry, id->record);
}

int sn_cm_refuse_state(const struct sn_cm_id *id, const char *call)
{
	static const char *const states[] = {
		[SN_CM_IDLE] = "has no address yet",
		[SN_CM_BOUND] = "is bound, and has no destination",
		[SN_CM_LISTENING] = "listens; each request has an id of its own, event->id",
		[SN_CM_ADDR_QUERY] = "waits for the event of rdma_resolve_addr",
		[SN_CM_ADDR_RESOLVED] = "has its address resolved, and rdma_resolve_route is next",
		[SN_CM_ROUTE_RESOLVED] = "has its route resolved, and rdma_connect is next",
		[SN_CM_REQ_SENT] = "waits for the answer to rdma_connect",
		[SN_CM_REQ_RECEIVED] = "is a request, and rdma_accept or rdma_reject is next",
		[SN_CM_REP_SENT] = "was accepted, and is not yet established",
		[SN_CM_REP_RECEIVED] = "has its response, and rdma_establish is next",
		[SN_CM_ESTABLISHED] = "is connected",
		[SN_CM_DREQ_SENT... SN_CM_TIMEWAIT] = "was disconnected, and connects only once",
		[SN_CM_CLOSED] = "was rejected, given up or disconnected, and connects only once",
	};

	return sn_refuse(id->nic, EINVAL, "%s: the id %s", call, states[id->state]);
}

/*
 * Return EINVAL for a @call that has no request to answer. The peer may withdraw its request at any
 * moment, which is no error of this program, so only --verbose shows that case.
 */
static int refuse_accept_or_reject(const struct sn_cm_id *id, const char *call)
{
	if (id->state != SN_CM_CLOSED || id->sent.kind)
		return sn_cm_refuse_state(id, call);
	sn_log_verbose(id->nic, "%s: %s has withdrawn its request", call,
		       sn_cm_address_text(&id->dst).text);
	return EINVAL;
}

/* Make @conn_param a message of @kind from @id. Returns EINVAL if its private data is too long. */
static int fill_message_header(const struct sn_cm_id *id, struct sn_cm_message *conn_param,
			       enum sn_cm_kind kind, const char *call)
{
	if (conn_param->private_bytes > sn_cm_private_limit(kind))
		return sn_refuse(id->nic, EINVAL, "%s: private_data_len is %u; a %s holds %u", call,
				 conn_param->private_bytes, sn_cm_kind_name(kind),
				 sn_cm_private_limit(kind));
	sn_cm_set_header(id, conn_param, kind);
	return 0;
}

/* Fill in the fields about the local QP that a REQ and a REP share, and record them in @id. */
static void fill_qp_fields(struct sn_cm_id *id, struct sn_cm_message *conn_param)
{
	conn_param->guid = id->nic->cm.guid;
	conn_param->psn = id->qp.rq_psn;
	conn_param->qkey = 0;
	conn_param->rnr_retry_count = sn_min(conn_param->rnr_retry_count, MAX_RETRY_COUNT);
	set_local_qpn(id, conn_param->qpn);
	if (!conn_param->qpn && !sn_cm_is_datagram(id))
		sn_log_warn(id->nic,
			    "rdma_cm: the peer is given the QP number 0, so its requests will "
			    "fail; call rdma_create_qp first, or set conn_param.qp_num");
	id->qp.max_dest_rd_atomic = conn_param->responder_resources;
	id->qp.max_rd_atomic = conn_param->initiator_depth;
}

struct in6_addr sn_cm_sgid(const struct sn_cm_id *id)
{
	if (sn_gids_are_ib(id->nic->gids))
		return sn_gids_entry(id->nic->gids, 0).addr;
	return id->state >= SN_CM_ADDR_RESOLVED ? id->route.src : id->src.ip;
}

struct in6_addr sn_cm_dgid(const struct sn_cm_id *id)
{
	struct in6_addr dgid;

	if (!sn_gids_are_ib(id->nic->gids))
		return id->state >= SN_CM_ADDR_RESOLVED ? id->route.dst : id->dst.ip;
	memcpy(&dgid, id->path.grh.dgid.raw, sizeof(dgid));
	return dgid;
}

static void fill_path_fields(const struct sn_cm_id *id, struct sn_cm_message *request)
{
	request->service_id = sn_cm_service_id(id->space, id->dst.port);
	request->pkey = sn_cm_pkey(id);
	request->mtu = id->qp.path_mtu;
	request->ack_timeout = id->qp.timeout;
	request->remote_timeout = request->local_timeout = id->timeout;
	request->max_retries = id->max_retries;
	/* On RoCE, both are the permissive LID. */
	request->lids = sn_gids_are_ib(id->nic->gids)
				? (uint32_t)sn_gids_lid(id->nic->gids) << 16 | id->path.dlid
				: UINT32_MAX;
	request->traffic_class = id->route.tos;
	request->hop_limit = id->path.grh.hop_limit;
	request->local_gid = sn_cm_sgid(id);
	request->remote_gid = sn_cm_dgid(id);
	request->ip_version = sn_addr_is_ipv4(&id->dst.ip) ? 4 : 6;
	request->src_port = id->src.port;
	request->src_ip = id->src.ip;
	request->dst_ip = id->dst.ip;
}

int sn_cm_connect(struct sn_cm_id *id, struct sn_cm_message *conn_param)
{
	enum sn_cm_kind kind = sn_cm_is_datagram(id) ? SN_CM_SIDR_REQ : SN_CM_REQ;

	if (id->state != SN_CM_ROUTE_RESOLVED)
		return sn_cm_refuse_state(id, "rdma_connect");
	if (sn_addr_is_multicast(&id->dst.ip))
		return sn_refuse(id->nic, EINVAL,
				 "rdma_connect: %s is a multicast group; use rdma_join_multicast",
				 sn_addr_text(&id->dst.ip).text);
	id->transaction = (uint64_t)kind << 32 | id->local_id;

	int err = fill_message_header(id, conn_param, kind, "rdma_connect");

	if (err)
		return err;
	id->qp.retry_cnt = conn_param->retry_count =
		sn_min(conn_param->retry_count, MAX_RETRY_COUNT);
	fill_qp_fields(id, conn_param);
	fill_path_fields(id, conn_param);
	sn_cm_send_and_set_state(id, conn_param, SN_CM_REQ_SENT);
	return 0;
}

int sn_cm_accept(struct sn_cm_id *id, struct sn_cm_message *conn_param)
{
	bool datagram = sn_cm_is_datagram(id);

	if (id->state != SN_CM_REQ_RECEIVED)
		return refuse_accept_or_reject(id, "rdma_accept");

	int err = fill_message_header(id, conn_param, datagram ? SN_CM_SIDR_REP : SN_CM_REP,
				      "rdma_accept");

	if (err) {
		sn_cm_reject(id, &(struct sn_cm_message){ 0 });
		return err;
	}
	if (datagram)
		conn_param->qkey = id->qp.qkey;
	else
		fill_qp_fields(id, conn_param);
	conn_param->ack_timeout = id->nic->profile->min_ack_timeout;
	sn_cm_send_and_set_state(id, conn_param, datagram ? SN_CM_CLOSED : SN_CM_REP_SENT);
	return 0;
}

int sn_cm_reject(struct sn_cm_id *id, struct sn_cm_message *conn_param)
{
	struct sn_cm_message rejection;

	if (id->state >= SN_CM_ESTABLISHED || !sn_cm_teardown_message(id, &rejection))
		return refuse_accept_or_reject(id, "rdma_reject");

	int err = fill_message_header(id, conn_param, rejection.kind, "rdma_reject");

	if (err)
		return err;
	if (!conn_param->reason || rejection.reason != SN_REJ_CONSUMER)
		conn_param->reason = rejection.reason;
	conn_param->about = rejection.about;
	conn_param->guid = rejection.guid;
	conn_param->info_bytes = rejection.info_bytes;
	sn_cm_send_and_set_state(id, conn_param, SN_CM_CLOSED);
	return 0;
}

/* librdmacm makes this call for the program, so a peer that has just left gets no log line. */
int sn_cm_establish(struct sn_cm_id *id)
{
	struct sn_cm_message rtu = sn_cm_new_message(id, SN_CM_RTU);

	if (id->state != SN_CM_REP_RECEIVED)
		return id->state > SN_CM_ESTABLISHED ? EINVAL
						     : sn_cm_refuse_state(id, "rdma_establish");
	sn_cm_send_and_set_state(id, &rtu, SN_CM_ESTABLISHED);
	return 0;
}

/* The RTU may arrive just before the program calls rdma_notify(), so no failure is logged. */
int sn_cm_notify_established(struct sn_cm_id *id)
{
	if (id->state != SN_CM_REP_SENT)
		return id->state == SN_CM_ESTABLISHED ? EISCONN : EINVAL;
	sn_cm_set_state(id, SN_CM_ESTABLISHED);
	sn_cm_raise_event(id, SN_CM_EVENT_ESTABLISHED, 0);
	return 0;
}

int sn_cm_disconnect(struct sn_cm_id *id)
{
	struct sn_cm_message teardown;

	/* Programs call this while they clean up, whatever the id's state is. */
	if (id->state < SN_CM_REQ_SENT && id->state != SN_CM_LISTENING) {
		sn_log_verbose(id->nic, "rdma_disconnect: the id never had a peer");
		return EINVAL;
	}
	if (id->state >= SN_CM_ESTABLISHED && sn_cm_teardown_message(id, &teardown))
		sn_cm_send_and_set_state(id, &teardown,
					 teardown.kind == SN_CM_DREQ ? SN_CM_DREQ_SENT
								     : SN_CM_TIMEWAIT);
	return 0;
}
