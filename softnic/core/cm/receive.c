/* What each message does to the id that it is for. */
#include <errno.h>

#include "softnic/core/cm/exchange.h"

/* A message, and the way back to its sender. */
struct arrival {
	struct sn_nic *nic;
	struct sn_cm_message message;
	struct ibv_ah_attr path;
	struct sn_route route;
};

/* Answer for an id that does not exist. */
static void answer(const struct arrival *arrival, enum sn_cm_kind kind, unsigned int reason)
{
	const struct sn_cm_message *message = &arrival->message;

	sn_cm_send(arrival->nic, &arrival->route,
		   &(struct sn_cm_message){ .kind = kind,
					    .transaction = message->transaction,
					    .local_id = message->remote_id,
					    .remote_id = message->local_id,
					    .service_id = message->service_id,
					    .about = message->kind == SN_CM_REP ? SN_CM_ABOUT_REP
										: SN_CM_ABOUT_REQ,
					    .reason = reason });
}

static void refuse_request(const struct arrival *arrival, unsigned int reason)
{
	if (arrival->message.kind == SN_CM_REQ)
		answer(arrival, SN_CM_REJ, reason);
	else
		answer(arrival, SN_CM_SIDR_REP,
		       reason == SN_REJ_NO_RESOURCES ? SN_SIDR_NO_QP : SN_SIDR_NO_SERVICE);
}

/* What a REQ and a REP both say of the peer's QP. */
static void learn_qp(struct sn_cm_id *id, const struct sn_cm_message *message)
{
	id->remote_id = message->local_id;
	id->qp.dest_qp_num = message->qpn;
	id->qp.sq_psn = message->psn;
	id->qp.max_rd_atomic = message->responder_resources;
	id->qp.max_dest_rd_atomic = message->initiator_depth;
	id->qp.rnr_retry = message->rnr_retry_count;
}

static void learn_path(struct sn_cm_id *id, const struct arrival *arrival)
{
	const struct sn_cm_message *request = &arrival->message;
	sa_family_t family = request->ip_version == 4 ? AF_INET : AF_INET6;
	uint32_t scope_id = IN6_IS_ADDR_LINKLOCAL(&request->dst_ip) ? arrival->route.ifindex : 0;

	id->src = (struct sn_cm_address){ family, request->service_id, scope_id, request->dst_ip };
	id->dst = (struct sn_cm_address){ family, request->src_port, scope_id, request->src_ip };
	id->on_device = true;
	id->path = arrival->path;
	id->route = arrival->route;
	id->transaction = request->transaction;
	if (request->kind != SN_CM_REQ)
		return;
	id->path.grh.traffic_class = id->route.tos = request->traffic_class;
	id->qp.path_mtu = request->mtu;
	id->qp.timeout = request->ack_timeout;
	id->qp.retry_cnt = request->retry_count;
	id->timeout = request->local_timeout;
	id->max_retries = request->max_retries;
}

/* Whether the IP address @ip in a request fits the GID @gid that the packet had. */
static bool fits_gid(const struct in6_addr *ip, const struct in6_addr *gid)
{
	return sn_addr_equal(ip, gid) || (sn_addr_is_loopback(ip) && sn_addr_is_loopback(gid) &&
					  sn_addr_is_ipv4(ip) == sn_addr_is_ipv4(gid));
}

/* Without this check another host could reach a listener on loopback, or pass for this host. */
static bool names_its_own_path(const struct arrival *arrival)
{
	return arrival->message.ip_version == (sn_addr_is_ipv4(&arrival->route.src) ? 4 : 6) &&
	       fits_gid(&arrival->message.src_ip, &arrival->route.dst) &&
	       fits_gid(&arrival->message.dst_ip, &arrival->route.src);
}

/* Returns 0, or the reason of a REJ. */
static unsigned int find_fault(const struct sn_cm_id *listener, const struct arrival *arrival)
{
	const struct sn_cm_message *request = &arrival->message;

	if (sn_cm_is_datagram(listener) != (request->kind == SN_CM_SIDR_REQ) ||
	    !request->local_id || !names_its_own_path(arrival))
		return SN_REJ_NO_SERVICE;
	if (request->transport)
		return SN_REJ_BAD_TRANSPORT;
	if (request->kind == SN_CM_REQ &&
	    (request->mtu < IBV_MTU_256 || request->mtu > IBV_MTU_4096))
		return SN_REJ_BAD_MTU;
	return 0;
}

static void take_request(struct sn_cm_id *listener, const struct arrival *arrival)
{
	const struct sn_cm_message *request = &arrival->message;
	unsigned int reason = find_fault(listener, arrival);
	struct sn_cm_id *id = NULL;

	if (!reason && listener->owner->spawn(listener, &id) == ENOMEM) {
		sn_log_warn(listener->nic,
			    "rdma_cm: a request to port %u is rejected, for lack of memory or ids",
			    listener->src.port);
		reason = SN_REJ_NO_RESOURCES;
	}
	if (reason)
		refuse_request(arrival, reason);
	if (!id)
		return;
	learn_qp(id, request);
	learn_path(id, arrival);
	sn_cm_enter(id, SN_CM_REQ_RECEIVED);
	id->owner->event(id, SN_CM_EVENT_CONNECT_REQUEST, 0, request);
}

/* The program is slow to answer. */
static void ask_for_time(struct sn_cm_id *id, unsigned int about)
{
	struct sn_cm_message request = sn_cm_message_of(id, SN_CM_MRA);

	request.about = about;
	request.local_timeout = SN_CM_MRA_TIMEOUT;
	sn_cm_send(id->nic, &id->route, &request);
}

static void take_repeated_request(struct sn_cm_id *id, const struct arrival *arrival)
{
	enum sn_cm_kind said = id->sent.kind;

	if (id->state == SN_CM_REQ_RECEIVED && !sn_cm_is_datagram(id))
		ask_for_time(id, SN_CM_ABOUT_REQ);
	else if (id->state == SN_CM_REP_SENT || said == SN_CM_REJ || said == SN_CM_SIDR_REP)
		sn_cm_send(id->nic, &id->route, &id->sent);
	else if (id->state >= SN_CM_TIMEWAIT)
		refuse_request(arrival, SN_REJ_STALE);
}

/*
 * The REJ that took the request back was lost, or reached the daemon before the listener had seen
 * that request. Without another, the accepting side would wait for over a minute.
 */
static void refuse_late_reply(const struct arrival *arrival)
{
	answer(arrival, SN_CM_REJ, SN_REJ_CONSUMER);
}

static uint32_t peer_key(const struct sn_cm_id *id)
{
	return sn_addr_hash(&id->dst.ip, sn_cm_service_id(id->space, id->dst.port));
}

/* The peer listens after all. A client may also have tried its name in the other family first. */
static void drop_absence(struct sn_cm_id *id)
{
	struct sn_log *log = id->nic->subject.log;
	struct sn_cm *cm = &id->nic->cm;

	sn_log_drop_held(log, SN_TOPIC_CM_CONNECT, peer_key(id));
	if (cm->last_refused.port == id->dst.port && cm->last_refused.family != id->dst.family)
		sn_log_drop_held(log, SN_TOPIC_CM_CONNECT, cm->last_refused.key);
	cm->refused_since_ns = 0;
}

static void take_reply(struct sn_cm_id *id, const struct arrival *arrival)
{
	const struct sn_cm_message *reply = &arrival->message;

	if (id->state == SN_CM_REQ_SENT) {
		learn_qp(id, reply);
		sn_cm_enter(id, SN_CM_REP_RECEIVED);
		drop_absence(id);
		id->owner->event(id, SN_CM_EVENT_CONNECT_RESPONSE, 0, reply);
	} else if (id->state == SN_CM_REP_RECEIVED) {
		ask_for_time(id, SN_CM_ABOUT_REP);
	} else if (id->sent.kind == SN_CM_RTU || id->sent.kind == SN_CM_REJ) {
		sn_cm_send(id->nic, &id->route, &id->sent);
	} else if (id->sent.kind == SN_CM_REQ) {
		refuse_late_reply(arrival);
	}
}

/* A client may try until its server is up, so this waits for its exit, or for its patience to look
 * endless. */
static void explain_absence(struct sn_cm_id *id, const char *peer)
{
	struct sn_nic *nic = id->nic;
	struct sn_cm *cm = &nic->cm;

	if (!cm->refused_since_ns)
		cm->refused_since_ns = nic->now_ns;
	cm->last_refused.key = peer_key(id);
	cm->last_refused.port = id->dst.port;
	cm->last_refused.family = id->dst.family;
	sn_log_hold(nic->subject.log, SN_TOPIC_CM_CONNECT, peer_key(id),
		    "rdma_connect was refused: no rdma_cm id of that port space listens at %s "
		    "(every peer needs the same --port)%s",
		    peer, id->route.is_on_host ? sn_nic_other_user_hint(nic).text : "");
	if (nic->now_ns - cm->refused_since_ns >= SN_CM_WARNING_NS) {
		sn_log_release_one(nic->subject.log, SN_TOPIC_CM_CONNECT, peer_key(id));
		cm->refused_since_ns = 0;
	}
}

static void explain_refusal(struct sn_cm_id *id, const struct sn_cm_message *refusal)
{
	bool datagram = refusal->kind == SN_CM_SIDR_REP;
	struct sn_cm_address_text peer = sn_cm_address_text(&id->dst);

	if (refusal->reason == (datagram ? SN_SIDR_NO_SERVICE : SN_REJ_NO_SERVICE))
		explain_absence(id, peer.text);
	else if (refusal->reason == (datagram ? SN_SIDR_NO_QP : SN_REJ_NO_RESOURCES))
		sn_log_warn(id->nic, "rdma_cm: %s rejected the connection, for lack of resources",
			    peer.text);
	else if (!datagram && refusal->reason == SN_REJ_BAD_GID)
		sn_log_warn(
			id->nic,
			"rdma_cm: the connection to %s was rejected, as no device of the peer owns "
			"that address; check the peer's --netdev or --devices",
			peer.text);
	else if (datagram || refusal->reason == SN_REJ_CONSUMER ||
		 refusal->reason == SN_REJ_TIMEOUT)
		sn_log_verbose(id->nic,
			       "rdma_cm: the program at %s rejected the connection, or gave it up",
			       peer.text);
	else
		sn_log_warn(id->nic, "rdma_cm: %s rejected the connection, with the CM's reason %u",
			    peer.text, (unsigned int)refusal->reason);
}

static void take_sidr_reply(struct sn_cm_id *id, const struct sn_cm_message *reply)
{
	if (id->state != SN_CM_REQ_SENT)
		return;
	sn_cm_enter(id, SN_CM_CLOSED);
	if (reply->reason) {
		explain_refusal(id, reply);
		id->owner->event(id, SN_CM_EVENT_UNREACHABLE, (int)reply->reason, reply);
	} else if (reply->qkey != id->qp.qkey) {
		sn_log_warn(id->nic, "rdma_cm: %s has the Q_Key %#x, and this id has %#x",
			    sn_cm_address_text(&id->dst).text, (unsigned int)reply->qkey,
			    id->qp.qkey);
		sn_cm_raise(id, SN_CM_EVENT_ADDR_ERROR, -EINVAL);
	} else {
		drop_absence(id);
		id->owner->event(id, SN_CM_EVENT_ESTABLISHED, 0, reply);
	}
}

static void take_rejection(struct sn_cm_id *id, const struct sn_cm_message *rejection)
{
	if (id->state >= SN_CM_DREQ_RECEIVED)
		return;
	explain_refusal(id, rejection);
	sn_cm_enter(id, SN_CM_CLOSED);
	id->owner->event(id, SN_CM_EVENT_REJECTED, (int)rejection->reason, rejection);
}

static void take_disconnect(struct sn_cm_id *id, const struct arrival *arrival)
{
	if (arrival->message.qpn != id->local_qpn)
		return;
	/* When both sides leave at once, neither program will call again to have the DREP sent. */
	if (id->state >= SN_CM_TIMEWAIT || id->state == SN_CM_DREQ_SENT)
		answer(arrival, SN_CM_DREP, 0);
	if (id->state != SN_CM_REP_SENT && id->state != SN_CM_ESTABLISHED &&
	    id->state != SN_CM_DREQ_SENT)
		return;
	id->transaction = arrival->message.transaction;
	sn_cm_enter(id, id->state == SN_CM_DREQ_SENT ? SN_CM_TIMEWAIT : SN_CM_DREQ_RECEIVED);
	sn_cm_report_disconnect(id, 0);
}

static void take_for_connection(struct sn_cm_id *id, const struct arrival *arrival)
{
	const struct sn_cm_message *message = &arrival->message;

	if (sn_cm_is_request(message)) {
		take_repeated_request(id, arrival);
	} else if (message->kind == SN_CM_SIDR_REP) {
		take_sidr_reply(id, message);
	} else if (message->kind == SN_CM_REP) {
		take_reply(id, arrival);
	} else if (message->kind == SN_CM_REJ) {
		take_rejection(id, message);
	} else if (message->kind == SN_CM_DREQ) {
		take_disconnect(id, arrival);
	} else if (message->kind == SN_CM_RTU) {
		sn_cm_notify_established(id);
	} else if (message->kind == SN_CM_DREP && id->state == SN_CM_DREQ_SENT) {
		sn_cm_enter(id, SN_CM_TIMEWAIT);
		sn_cm_report_disconnect(id, 0);
	} else if (message->kind == SN_CM_MRA &&
		   id->state == (message->about ? SN_CM_REP_SENT : SN_CM_REQ_SENT)) {
		sn_cm_wait_longer(id, message->local_timeout);
	}
}

static bool is_from_peer(const struct sn_cm_id *id, const struct arrival *arrival)
{
	const struct sn_cm_message *message = &arrival->message;

	return id->state >= SN_CM_REQ_SENT && sn_addr_equal(&id->route.dst, &arrival->route.dst) &&
	       sn_cm_is_datagram(id) == (message->kind >= SN_CM_SIDR_REQ) &&
	       (!id->remote_id || id->remote_id == message->local_id);
}

static void take_for_nobody(const struct arrival *arrival)
{
	if (sn_cm_is_request(&arrival->message))
		refuse_request(arrival, SN_REJ_NO_SERVICE);
	else if (arrival->message.kind == SN_CM_DREQ)
		answer(arrival, SN_CM_DREP, 0);
	else if (arrival->message.kind == SN_CM_REP)
		refuse_late_reply(arrival);
	else
		arrival->nic->counters.stray++;
}

static void dispatch(const struct arrival *arrival)
{
	const struct sn_cm_message *message = &arrival->message;
	struct sn_nic *nic = arrival->nic;
	uint32_t local_id =
		sn_registry_find_addressee(nic->cm.registry, message, &arrival->route.dst);
	struct sn_cm_id *id = sn_map_get(&nic->cm.ids, local_id);
	uint32_t qpn_block = sn_cm_id_block(local_id);

	if (id && id->state == SN_CM_LISTENING && sn_cm_is_request(message))
		take_request(id, arrival);
	else if (id && is_from_peer(id, arrival))
		take_for_connection(id, arrival);
	else if (qpn_block && qpn_block != nic->qpn_block && sn_nic_is_block_held(nic, qpn_block))
		nic->counters.stray++; /* another process's, whose peer will send it again */
	else
		take_for_nobody(arrival);
}

/* Reject a request to an address of this host that the device does not own. */
static void reject_unowned(struct arrival *arrival, const struct sn_ip_udp_info *ip_udp)
{
	struct sn_nic *nic = arrival->nic;
	uint32_t local_id =
		sn_registry_find_addressee(nic->cm.registry, &arrival->message, &ip_udp->src);

	arrival->route = sn_route_back(nic->gids, ip_udp);
	/* The daemon gives a request that has no listener to any device, for that to reject it. */
	refuse_request(arrival, local_id ? SN_REJ_BAD_GID : SN_REJ_NO_SERVICE);
	if (local_id)
		sn_log_warn(
			nic,
			"rdma_cm: a request from %s is rejected, as it was sent to %s, which no "
			"device of this listener owns; see --netdev and --devices",
			sn_addr_text(&ip_udp->src).text, sn_addr_text(&ip_udp->dst).text);
}

void sn_cm_receive(struct sn_nic *nic, const struct sn_ip_udp_info *ip_udp,
		   const struct sn_packet *packet)
{
	struct arrival arrival = { .nic = nic };
	const char *flaw = sn_cm_parse(&arrival.message, packet);
	struct sn_why why;

	if (flaw) {
		nic->counters.malformed++;
		sn_log_verbose(nic, "dropped a packet from %s to QP1: %s",
			       sn_addr_text(&ip_udp->src).text, flaw);
	} else if (sn_cm_is_request(&arrival.message) && !sn_gids_find(nic->gids, &ip_udp->dst) &&
		   sn_is_host_address(nic->gids, &ip_udp->dst)) {
		reject_unowned(&arrival, ip_udp);
	} else if (sn_cm_find_path(nic->gids, &ip_udp->dst, &ip_udp->src, 0, &arrival.path,
				   &arrival.route, &why)) {
		nic->counters.stray++;
		sn_log_warn(nic, "dropped a %s from %s, as there is no way back: %s",
			    sn_cm_kind_name(arrival.message.kind), sn_addr_text(&ip_udp->src).text,
			    why.text);
	} else {
		dispatch(&arrival);
	}
}
