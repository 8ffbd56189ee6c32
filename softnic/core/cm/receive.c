/* Receiving CM messages: finding the id that each is for, and advancing that id's state. */
#include <errno.h>

#include "softnic/core/cm/exchange.h"

/* A received message, with the path and the route back to its sender. */
struct rx_message {
	struct sn_nic *nic;
	struct sn_cm_message message;
	struct ibv_ah_attr path;
	struct sn_route route;
	bool is_ib;	/* an InfiniBand port has sent it */
	bool needs_grh; /* that port requires a GRH */
};

/* Answer @rx with a message of @kind that is built from @rx alone, and needs no id. */
static void send_stateless_reply(const struct rx_message *rx, enum sn_cm_kind kind,
				 unsigned int reason)
{
	struct sn_cm_message reply = sn_cm_stateless_reply(&rx->message, kind, reason);

	sn_cm_send(rx->nic, &rx->route, &reply);
}

static void reject_request(const struct rx_message *rx, unsigned int reason)
{
	if (rx->message.kind == SN_CM_REQ)
		send_stateless_reply(rx, SN_CM_REJ, reason);
	else
		send_stateless_reply(rx, SN_CM_SIDR_REP,
				     reason == SN_REJ_NO_RESOURCES ? SN_SIDR_NO_QP
								   : SN_SIDR_NO_SERVICE);
}

/* Record in @id the fields about the peer's QP that a REQ and a REP share. */
static void record_peer_qp(struct sn_cm_id *id, const struct sn_cm_message *message)
{
	id->remote_id = message->local_id;
	id->qp.dest_qp_num = message->qpn;
	id->qp.sq_psn = message->psn;
	id->qp.max_rd_atomic = message->responder_resources;
	id->qp.max_dest_rd_atomic = message->initiator_depth;
	id->qp.rnr_retry = message->rnr_retry_count;
}

static void add_grh_if_needed(struct sn_cm_id *id, const struct rx_message *rx)
{
	if (!rx->needs_grh)
		return;
	id->path.is_global = 1;
	id->path.grh.hop_limit = SN_DEFAULT_TTL;
}

static void record_request_path(struct sn_cm_id *id, const struct rx_message *rx)
{
	const struct sn_cm_message *request = &rx->message;
	sa_family_t family = request->ip_version == 4 ? AF_INET : AF_INET6;
	uint32_t scope_id = IN6_IS_ADDR_LINKLOCAL(&request->dst_ip) ? rx->route.ifindex : 0;
	int pkey_index = sn_port_find_pkey(&id->nic->gids->port, request->pkey);

	id->src = (struct sn_cm_address){ family, request->service_id, scope_id, request->dst_ip };
	id->dst = (struct sn_cm_address){ family, request->src_port, scope_id, request->src_ip };
	id->on_device = true;
	id->path = rx->path;
	id->route = rx->route;
	id->transaction = request->transaction;
	id->qp.pkey_index = pkey_index < 0 ? 0 : pkey_index;
	if (request->kind != SN_CM_REQ)
		return;
	id->path.grh.traffic_class = id->route.tos = request->traffic_class;
	sn_cm_set_ib_peer(id, &request->local_gid);
	id->qp.path_mtu = request->mtu;
	id->qp.timeout = request->ack_timeout;
	id->qp.retry_cnt = request->retry_count;
	id->timeout = request->local_timeout;
	id->max_retries = request->max_retries;
}

/* Whether the address @ip in a request agrees with the GID @gid in the packet's IP header. */
static bool ip_matches_gid(const struct in6_addr *ip, const struct in6_addr *gid)
{
	return sn_addr_equal(ip, gid) || (sn_addr_is_loopback(ip) && sn_addr_is_loopback(gid) &&
					  sn_addr_is_ipv4(ip) == sn_addr_is_ipv4(gid));
}

/*
 * Whether the addresses inside the request are those that its packet travelled between. Without
 * this check, another host could reach a listener on loopback, or pose as this host.
 */
static bool addresses_match_packet(const struct rx_message *rx)
{
	return rx->message.ip_version == (sn_addr_is_ipv4(&rx->route.src) ? 4 : 6) &&
	       ip_matches_gid(&rx->message.src_ip, &rx->route.dst) &&
	       ip_matches_gid(&rx->message.dst_ip, &rx->route.src);
}

/* Whether the sender of a request has this port's link layer, and shares a partition with it. */
static bool is_from_same_fabric(const struct rx_message *rx)
{
	const struct sn_gid_table *gids = rx->nic->gids;
	struct sn_why why;

	if (rx->is_ib != sn_gids_are_ib(gids))
		sn_why_set(&why, "only one end has the profile connectx5-ib");
	else if (rx->is_ib && sn_port_find_pkey(&gids->port, rx->message.pkey) < 0)
		sn_why_set(
			&why,
			"its P_Key is %#06x, and this port has no key of that partition, or both "
			"are limited members; see --pkeys",
			(unsigned int)rx->message.pkey);
	else
		return true;
	sn_log_warn(rx->nic, "rdma_cm: a request from %s is rejected: %s",
		    sn_addr_text(&rx->route.dst).text, why.text);
	return false;
}

/* Return 0 if @listener can take the request, or else the reason for the REJ. */
static unsigned int validate_request(const struct sn_cm_id *listener, const struct rx_message *rx)
{
	const struct sn_cm_message *request = &rx->message;

	if (sn_cm_is_datagram(listener) != (request->kind == SN_CM_SIDR_REQ) ||
	    !request->local_id || !addresses_match_packet(rx) || !is_from_same_fabric(rx))
		return SN_REJ_NO_SERVICE;
	if (request->transport)
		return SN_REJ_BAD_TRANSPORT;
	if (request->kind == SN_CM_REQ &&
	    (request->mtu < IBV_MTU_256 || request->mtu > IBV_MTU_4096))
		return SN_REJ_BAD_MTU;
	return 0;
}

static void handle_new_request(struct sn_cm_id *listener, const struct rx_message *rx)
{
	const struct sn_cm_message *request = &rx->message;
	unsigned int reason = validate_request(listener, rx);
	struct sn_cm_id *id = NULL;

	if (!reason && listener->ops->create_request_id(listener, &id) == ENOMEM) {
		sn_log_warn(listener->nic,
			    "rdma_cm: a request to port %u is rejected, for lack of memory or ids",
			    listener->src.port);
		reason = SN_REJ_NO_RESOURCES;
	}
	if (reason)
		reject_request(rx, reason);
	if (!id)
		return;
	record_peer_qp(id, request);
	record_request_path(id, rx);
	add_grh_if_needed(id, rx);
	sn_cm_set_state(id, SN_CM_REQ_RECEIVED);
	id->ops->event(id, SN_CM_EVENT_CONNECT_REQUEST, 0, request);
}

/* The peer has resent a message that the program has yet to answer, so ask it to wait longer. */
static void send_mra(struct sn_cm_id *id, unsigned int about)
{
	struct sn_cm_message mra = sn_cm_new_message(id, SN_CM_MRA);

	mra.about = about;
	mra.local_timeout = SN_CM_MRA_TIMEOUT;
	sn_cm_send(id->nic, &id->route, &mra);
}

static void handle_duplicate_request(struct sn_cm_id *id, const struct rx_message *rx)
{
	enum sn_cm_kind last_sent = id->sent.kind;

	if (id->state == SN_CM_REQ_RECEIVED && !sn_cm_is_datagram(id))
		send_mra(id, SN_CM_ABOUT_REQ);
	else if (id->state == SN_CM_REP_SENT || last_sent == SN_CM_REJ ||
		 last_sent == SN_CM_SIDR_REP)
		sn_cm_send(id->nic, &id->route, &id->sent);
	else if (id->state >= SN_CM_TIMEWAIT)
		reject_request(rx, SN_REJ_STALE);
}

/*
 * Reject a REP for a request that this side has withdrawn. The first REJ was lost, or reached the
 * daemon before the listener had seen the request. Without another, the passive side would wait for
 * over a minute.
 */
static void reject_late_rep(const struct rx_message *rx)
{
	send_stateless_reply(rx, SN_CM_REJ, SN_REJ_CONSUMER);
}

static uint32_t peer_key(const struct sn_cm_id *id)
{
	return sn_addr_hash(&id->dst.ip, sn_cm_service_id(id->space, id->dst.port));
}

/*
 * The peer of @id has answered, so drop the held line that says that nobody listens there. Drop
 * also the line for the same port in the other address family, which a client may have tried first.
 */
static void drop_no_listener_line(struct sn_cm_id *id)
{
	struct sn_log *log = id->nic->subject.log;
	struct sn_cm *cm = &id->nic->cm;

	sn_log_drop_held(log, SN_TOPIC_CM_CONNECT, peer_key(id));
	if (cm->last_refused.port == id->dst.port && cm->last_refused.family != id->dst.family)
		sn_log_drop_held(log, SN_TOPIC_CM_CONNECT, cm->last_refused.key);
	cm->refused_since_ns = 0;
}

static void handle_rep(struct sn_cm_id *id, const struct rx_message *rx)
{
	const struct sn_cm_message *reply = &rx->message;

	if (id->state == SN_CM_REQ_SENT) {
		struct in6_addr port_gid = sn_gid_of_guid(reply->guid);

		sn_cm_set_ib_peer(id, &port_gid);
		add_grh_if_needed(id, rx);
		record_peer_qp(id, reply);
		sn_cm_set_state(id, SN_CM_REP_RECEIVED);
		drop_no_listener_line(id);
		id->ops->event(id, SN_CM_EVENT_CONNECT_RESPONSE, 0, reply);
	} else if (id->state == SN_CM_REP_RECEIVED) {
		send_mra(id, SN_CM_ABOUT_REP);
	} else if (id->sent.kind == SN_CM_RTU || id->sent.kind == SN_CM_REJ) {
		sn_cm_send(id->nic, &id->route, &id->sent);
	} else if (id->sent.kind == SN_CM_REQ) {
		reject_late_rep(rx);
	}
}

/* A listener on another link layer or in another partition gives the same answer as none. */
static struct sn_why other_causes_of_refusal(const struct sn_cm_id *id, const struct rx_message *rx)
{
	struct sn_why others = { "" };

	if (sn_gids_are_ib(id->nic->gids))
		sn_why_set(
			&others,
			", or the listener lacks the profile connectx5-ib, or none of its --pkeys "
			"can talk to our P_Key, %#06x%s",
			sn_cm_pkey(id),
			sn_cm_pkey(id) & SN_PKEY_FULL_MEMBER ? "" : ", a limited member");
	else if (rx->is_ib)
		sn_why_set(&others, ", or the listener has the profile connectx5-ib, which cannot "
				    "talk to another link layer");
	return others;
}

/*
 * Hold back a line that says that nobody listens at @peer. A correct client may retry until its
 * server is up, so the line is printed only when the device ends, or once requests have been
 * refused for SN_CM_WARNING_NS.
 */
static void explain_no_listener(struct sn_cm_id *id, const struct rx_message *rx, const char *peer)
{
	struct sn_nic *nic = id->nic;
	struct sn_cm *cm = &nic->cm;
	struct sn_why others = other_causes_of_refusal(id, rx);

	if (!cm->refused_since_ns)
		cm->refused_since_ns = nic->now_ns;
	cm->last_refused.key = peer_key(id);
	cm->last_refused.port = id->dst.port;
	cm->last_refused.family = id->dst.family;
	sn_log_hold(nic->subject.log, SN_TOPIC_CM_CONNECT, peer_key(id),
		    "rdma_connect was refused: %sno rdma_cm id of that port space listens at %s "
		    "(start the server first, and with the same softnic options)%s%s",
		    others.text[0] ? "either " : "", peer, others.text,
		    id->route.is_on_host ? sn_nic_other_user_hint(nic).text : "");
	if (nic->now_ns - cm->refused_since_ns >= SN_CM_WARNING_NS) {
		sn_log_release_one(nic->subject.log, SN_TOPIC_CM_CONNECT, peer_key(id));
		cm->refused_since_ns = 0;
	}
}

static void explain_rejection(struct sn_cm_id *id, const struct rx_message *rx)
{
	const struct sn_cm_message *rejection = &rx->message;
	bool datagram = rejection->kind == SN_CM_SIDR_REP;
	struct sn_cm_address_text peer = sn_cm_address_text(&id->dst);

	if (rejection->reason == (datagram ? SN_SIDR_NO_SERVICE : SN_REJ_NO_SERVICE))
		explain_no_listener(id, rx, peer.text);
	else if (rejection->reason == (datagram ? SN_SIDR_NO_QP : SN_REJ_NO_RESOURCES))
		sn_log_warn(id->nic, "rdma_cm: %s rejected the connection, for lack of resources",
			    peer.text);
	else if (!datagram && rejection->reason == SN_REJ_BAD_GID)
		sn_log_warn(
			id->nic,
			"rdma_cm: the connection to %s was rejected, as no device of the peer owns "
			"that address; check the peer's --netdev or --devices",
			peer.text);
	else if (datagram || rejection->reason == SN_REJ_CONSUMER ||
		 rejection->reason == SN_REJ_TIMEOUT)
		sn_log_verbose(id->nic,
			       "rdma_cm: the program at %s rejected the connection, or gave it up",
			       peer.text);
	else
		sn_log_warn(id->nic, "rdma_cm: %s rejected the connection, with the CM's reason %u",
			    peer.text, (unsigned int)rejection->reason);
}

static void handle_sidr_rep(struct sn_cm_id *id, const struct rx_message *rx)
{
	const struct sn_cm_message *reply = &rx->message;

	if (id->state != SN_CM_REQ_SENT)
		return;
	sn_cm_set_state(id, SN_CM_CLOSED);
	if (reply->reason) {
		explain_rejection(id, rx);
		id->ops->event(id, SN_CM_EVENT_UNREACHABLE, (int)reply->reason, reply);
	} else if (reply->qkey != id->qp.qkey) {
		sn_log_warn(id->nic, "rdma_cm: %s has the Q_Key %#x, and this id has %#x",
			    sn_cm_address_text(&id->dst).text, (unsigned int)reply->qkey,
			    id->qp.qkey);
		sn_cm_raise_event(id, SN_CM_EVENT_ADDR_ERROR, -EINVAL);
	} else {
		add_grh_if_needed(id, rx);
		drop_no_listener_line(id);
		id->ops->event(id, SN_CM_EVENT_ESTABLISHED, 0, reply);
	}
}

static void handle_rej(struct sn_cm_id *id, const struct rx_message *rx)
{
	const struct sn_cm_message *rejection = &rx->message;

	if (id->state >= SN_CM_DREQ_RECEIVED)
		return;
	explain_rejection(id, rx);
	sn_cm_set_state(id, SN_CM_CLOSED);
	id->ops->event(id, SN_CM_EVENT_REJECTED, (int)rejection->reason, rejection);
}

static void handle_dreq(struct sn_cm_id *id, const struct rx_message *rx)
{
	if (rx->message.qpn != id->local_qpn)
		return;
	/*
	 * If both sides disconnect at once, neither program makes the call that would send the
	 * DREP.
	 */
	if (id->state >= SN_CM_TIMEWAIT || id->state == SN_CM_DREQ_SENT)
		send_stateless_reply(rx, SN_CM_DREP, 0);
	if (id->state != SN_CM_REP_SENT && id->state != SN_CM_ESTABLISHED &&
	    id->state != SN_CM_DREQ_SENT)
		return;
	id->transaction = rx->message.transaction;
	sn_cm_set_state(id, id->state == SN_CM_DREQ_SENT ? SN_CM_TIMEWAIT : SN_CM_DREQ_RECEIVED);
	sn_cm_report_disconnect(id, 0);
}

static void handle_peer_message(struct sn_cm_id *id, const struct rx_message *rx)
{
	const struct sn_cm_message *message = &rx->message;

	if (sn_cm_is_request(message)) {
		handle_duplicate_request(id, rx);
	} else if (message->kind == SN_CM_SIDR_REP) {
		handle_sidr_rep(id, rx);
	} else if (message->kind == SN_CM_REP) {
		handle_rep(id, rx);
	} else if (message->kind == SN_CM_REJ) {
		handle_rej(id, rx);
	} else if (message->kind == SN_CM_DREQ) {
		handle_dreq(id, rx);
	} else if (message->kind == SN_CM_RTU) {
		sn_cm_notify_established(id);
	} else if (message->kind == SN_CM_DREP && id->state == SN_CM_DREQ_SENT) {
		sn_cm_set_state(id, SN_CM_TIMEWAIT);
		sn_cm_report_disconnect(id, 0);
	} else if (message->kind == SN_CM_MRA &&
		   id->state == (message->about ? SN_CM_REP_SENT : SN_CM_REQ_SENT)) {
		sn_cm_extend_timeout(id, message->local_timeout);
	}
}

static bool is_from_peer(const struct sn_cm_id *id, const struct rx_message *rx)
{
	const struct sn_cm_message *message = &rx->message;

	return id->state >= SN_CM_REQ_SENT && sn_addr_equal(&id->route.dst, &rx->route.dst) &&
	       sn_cm_is_datagram(id) == (message->kind >= SN_CM_SIDR_REQ) &&
	       (!id->remote_id || id->remote_id == message->local_id);
}

static void handle_unmatched_message(const struct rx_message *rx)
{
	if (sn_cm_is_request(&rx->message))
		reject_request(rx, SN_REJ_NO_SERVICE);
	else if (rx->message.kind == SN_CM_DREQ)
		send_stateless_reply(rx, SN_CM_DREP, 0);
	else if (rx->message.kind == SN_CM_REP)
		reject_late_rep(rx);
	else
		rx->nic->counters.stray++;
}

static void dispatch_cm_message(const struct rx_message *rx)
{
	const struct sn_cm_message *message = &rx->message;
	struct sn_nic *nic = rx->nic;
	uint32_t local_id =
		sn_registry_find_addressee(nic->cm.registry, message, &rx->route.dst,
					   rx->route.is_on_host ? 0 : rx->route.ifindex);
	struct sn_cm_id *id = sn_map_get(&nic->cm.ids, local_id);
	uint32_t qpn_block = sn_cm_id_block(local_id);

	if (id && id->state == SN_CM_LISTENING && sn_cm_is_request(message))
		handle_new_request(id, rx);
	else if (id && is_from_peer(id, rx))
		handle_peer_message(id, rx);
	else if (qpn_block && qpn_block != nic->qpn_block && sn_nic_is_block_held(nic, qpn_block))
		nic->counters.stray++; /* It is for another device, and the peer will resend it. */
	else
		handle_unmatched_message(rx);
}

/*
 * Handle a message to an address of this host that the device does not own. The daemon passes a
 * message that is for no listener or id to any device, which answers in place of the owner.
 */
static void handle_unowned_address(struct rx_message *rx, const struct sn_ip_udp_info *ip_udp)
{
	struct sn_nic *nic = rx->nic;
	uint32_t local_id =
		sn_registry_find_addressee(nic->cm.registry, &rx->message, &ip_udp->src, 0);

	rx->route = sn_route_back(nic->gids, ip_udp);
	if (!sn_cm_is_request(&rx->message)) {
		handle_unmatched_message(rx);
		return;
	}

	/*
	 * A client that resolved our GID before we listened may have sent to 127.0.0.1 instead. It
	 * gets the answer for a missing listener, and its next attempt finds us.
	 */
	bool is_misaddressed = sn_cm_id_block(local_id) == nic->qpn_block &&
			       !sn_gids_find(nic->gids, &rx->message.dst_ip);

	reject_request(rx, is_misaddressed ? SN_REJ_BAD_GID : SN_REJ_NO_SERVICE);
	if (is_misaddressed)
		sn_log_warn(
			nic,
			"rdma_cm: a request from %s is rejected, as it was sent to %s, which no "
			"device of this listener owns; see --netdev and --devices",
			sn_addr_text(&ip_udp->src).text, sn_addr_text(&ip_udp->dst).text);
}

void sn_cm_receive(struct sn_nic *nic, const struct sn_ip_udp_info *ip_udp,
		   const struct sn_packet *packet)
{
	struct rx_message rx = { .nic = nic,
				 .is_ib = sn_encap_is_ib(packet->encap),
				 .needs_grh = sn_encap_kind(packet->encap) == SN_ENCAP_IB_GRH };
	const char *parse_error = sn_cm_parse(&rx.message, packet);
	struct sn_why why;

	if (parse_error) {
		nic->counters.malformed++;
		sn_log_verbose(nic, "dropped a packet from %s to QP1: %s",
			       sn_addr_text(&ip_udp->src).text, parse_error);
	} else if (!sn_gids_find(nic->gids, &ip_udp->dst) &&
		   sn_is_host_address(nic->gids, &ip_udp->dst)) {
		handle_unowned_address(&rx, ip_udp);
	} else if (sn_cm_find_path(nic->gids, &ip_udp->dst, &ip_udp->src, 0, &rx.path, &rx.route,
				   &why)) {
		nic->counters.stray++;
		sn_log_warn(nic, "dropped a %s from %s, as no answer could reach it: %s",
			    sn_cm_kind_name(rx.message.kind), sn_addr_text(&ip_udp->src).text,
			    why.text);
	} else {
		dispatch_cm_message(&rx);
	}
}
