#include "softnic/core/cm/exchange.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "softnic/core/port/port.h"
#include "softnic/core/qpn.h"

static void start_cm_timer(struct sn_cm_id *id, uint64_t delay_ns)
{
	struct sn_timers *timers = &id->nic->cm.timers;

	sn_timer_stop(timers, &id->timer);
	id->timeout_at_ns = id->nic->now_ns + delay_ns;
	sn_timer_fire_by(timers, &id->timer, id->timeout_at_ns);
	if (id->warn_at_ns)
		sn_timer_fire_by(timers, &id->timer, id->warn_at_ns);
}

void sn_cm_send(struct sn_nic *nic, const struct sn_route *route,
		const struct sn_cm_message *message)
{
	/* No receiver checks QP1's PSN, so ours tells a capture which device sent the message. */
	struct sn_packet packet = sn_cm_packet(nic->qpn_block << SN_QPN_BLOCK_SHIFT |
					       nic->cm.next_psn++ % SN_QPNS_PER_BLOCK);
	struct sn_route sent_route = *route;
	struct sn_outgoing out;

	sent_route.tos = sn_tos_for_sending(route->tos);
	if (!sn_port_begin(nic, &sent_route, &packet, &out))
		return;
	sn_cm_encode(out.payload, message);
	sn_port_finish(nic, &out);
}

void sn_cm_set_header(const struct sn_cm_id *id, struct sn_cm_message *message,
		      enum sn_cm_kind kind)
{
	message->kind = kind;
	message->transaction = id->transaction;
	message->local_id = id->local_id;
	message->remote_id = id->remote_id;
	message->service_id = sn_cm_service_id(id->space, id->src.port);
}

struct sn_cm_message sn_cm_new_message(const struct sn_cm_id *id, enum sn_cm_kind kind)
{
	struct sn_cm_message message = { 0 };

	sn_cm_set_header(id, &message, kind);
	return message;
}

static struct sn_cm_message new_rejection(const struct sn_cm_id *id)
{
	struct sn_cm_message message =
		sn_cm_new_message(id, sn_cm_is_datagram(id) ? SN_CM_SIDR_REP : SN_CM_REJ);

	message.reason = sn_cm_is_datagram(id) ? SN_SIDR_REJECTED : SN_REJ_CONSUMER;
	if (id->state != SN_CM_REQ_RECEIVED)
		message.about =
			id->state == SN_CM_REP_RECEIVED ? SN_CM_ABOUT_REP : SN_CM_ABOUT_OTHER;
	/* The peer's ID is not known yet, so the peer finds the connection by our GUID and ID. */
	if (id->state == SN_CM_REQ_SENT) {
		message.reason = SN_REJ_TIMEOUT;
		message.guid = id->nic->cm.guid;
		message.info_bytes = sizeof(message.guid);
	}
	return message;
}

bool sn_cm_teardown_message(const struct sn_cm_id *id, struct sn_cm_message *message)
{
	if (id->state < SN_CM_REQ_SENT || id->state == SN_CM_DREQ_SENT ||
	    id->state >= SN_CM_TIMEWAIT || (id->state == SN_CM_REQ_SENT && sn_cm_is_datagram(id)))
		return false;
	if (id->state < SN_CM_ESTABLISHED) {
		*message = new_rejection(id);
	} else if (id->state == SN_CM_ESTABLISHED) {
		*message = sn_cm_new_message(id, SN_CM_DREQ);
		message->transaction = (uint64_t)SN_CM_DREQ << 32 | id->local_id;
		message->qpn = id->qp.dest_qp_num;
	} else {
		*message = sn_cm_new_message(id, SN_CM_DREP);
	}
	return true;
}

static void add_teardown_mad(struct sn_teardown_mads *teardown_mads,
			     const struct sn_cm_message *message)
{
	uint8_t mad[SN_MAD_BYTES];

	sn_cm_encode(mad, message);
	memcpy(teardown_mads->messages[teardown_mads->count++], mad, SN_TEARDOWN_MAD_BYTES);
}

/*
 * If the process dies before @unsent has left, the peer is one state behind, and would ignore
 * @teardown. Add the MAD that such a peer needs first.
 */
static void add_preceding_mad(struct sn_teardown_mads *teardown_mads,
			      const struct sn_cm_message *unsent, struct sn_cm_message teardown)
{
	if (unsent->kind == SN_CM_RTU) {
		add_teardown_mad(teardown_mads, unsent);
	} else if (unsent->kind == SN_CM_REP) {
		/* Linux accepts a REJ about the REQ only before the REP, and others only after. */
		teardown.about = SN_CM_ABOUT_REQ;
		add_teardown_mad(teardown_mads, &teardown);
	}
}

/*
 * Store in the registry the MADs that the daemon sends if the process dies in the id's present
 * state. @unsent is the message that is about to be sent, or NULL, and the MADs must be right
 * whether or not it has left. If @unsent itself ends the connection, the previous MADs stay.
 */
static void publish_teardown(struct sn_cm_id *id, const struct sn_cm_message *unsent)
{
	struct sn_teardown_mads teardown_mads = { 0 };
	struct sn_cm_message teardown;

	if (!id->nic->loss && sn_cm_teardown_message(id, &teardown)) {
		if (unsent)
			add_preceding_mad(&teardown_mads, unsent, teardown);
		add_teardown_mad(&teardown_mads, &teardown);
		sn_registry_set_peer(id->nic->cm.registry, id->record, id->remote_id, &id->route);
	}
	if (teardown_mads.count || !unsent)
		sn_record_set_teardown(id->record, &teardown_mads);
}

static void set_state_and_timer(struct sn_cm_id *id, enum sn_cm_state state)
{
	id->state = state;
	id->warn_at_ns = state == SN_CM_REQ_SENT ? id->nic->now_ns + SN_CM_WARNING_NS : 0;
	sn_timer_stop(&id->nic->cm.timers, &id->timer);
	if (state == SN_CM_TIMEWAIT)
		start_cm_timer(id, sn_timeout_ns(id->qp.timeout));
}

void sn_cm_set_state(struct sn_cm_id *id, enum sn_cm_state state)
{
	set_state_and_timer(id, state);
	publish_teardown(id, NULL);
}

void sn_cm_send_and_flush(struct sn_cm_id *id, const struct sn_cm_message *message)
{
	sn_cm_send(id->nic, &id->route, message);
	if (id->nic->ops->flush)
		id->nic->ops->flush(id->nic);
}

void sn_cm_send_and_set_state(struct sn_cm_id *id, const struct sn_cm_message *message,
			      enum sn_cm_state state)
{
	id->sent = *message;
	set_state_and_timer(id, state);
	publish_teardown(id, message);
	sn_cm_send_and_flush(id, message);
	publish_teardown(id, NULL);
	if (state == SN_CM_REQ_SENT || state == SN_CM_REP_SENT || state == SN_CM_DREQ_SENT) {
		id->retries_left = id->max_retries;
		start_cm_timer(id, sn_timeout_ns(id->timeout));
	}
}

void sn_cm_extend_timeout(struct sn_cm_id *id, unsigned int timeout)
{
	start_cm_timer(id, sn_timeout_ns(timeout) + sn_timeout_ns(id->qp.timeout));
}

void sn_cm_report_disconnect(struct sn_cm_id *id, int status)
{
	if (!id->disconnected)
		sn_cm_raise_event(id, SN_CM_EVENT_DISCONNECTED, status);
	id->disconnected = true;
}

static void fail_after_last_retry(struct sn_cm_id *id)
{
	bool was_disconnecting = id->state == SN_CM_DREQ_SENT;

	/* A peer that has ended cannot answer a DREQ, so only --verbose shows that case. */
	sn_log_at(&id->nic->subject, was_disconnecting ? SN_VERBOSE : SN_NORMAL,
		  "rdma_cm: %s did not answer our %s in %u %s of %" PRIu64
		  " ms. Its host must run RoCE, or softnic with --netdev, on the same UDP port, "
		  "and its program must accept or reject%s",
		  sn_cm_address_text(&id->dst).text, sn_cm_kind_name(id->sent.kind),
		  id->max_retries + 1, sn_plural(id->max_retries + 1, "try", "tries"),
		  sn_timeout_ns(id->timeout) / SN_MS_NS,
		  sn_nic_fault_hint(id->nic, &id->route).text);
	sn_cm_set_state(id, was_disconnecting ? SN_CM_TIMEWAIT : SN_CM_CLOSED);
	if (was_disconnecting)
		sn_cm_report_disconnect(id, -ETIMEDOUT);
	else
		sn_cm_raise_event(id, SN_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
}

static void warn_of_slow_peer(struct sn_cm_id *id)
{
	sn_log_warn(id->nic,
		    "rdma_connect has waited %" PRIu64
		    " s for %s: its program has not accepted or rejected, or its host runs no "
		    "softnic with --netdev%s",
		    SN_CM_WARNING_NS / SN_SECOND_NS, sn_cm_address_text(&id->dst).text,
		    sn_nic_fault_hint(id->nic, &id->route).text);
	id->warn_at_ns = 0;
	sn_timer_fire_by(&id->nic->cm.timers, &id->timer, id->timeout_at_ns);
}

static void handle_cm_timer(struct sn_cm_id *id)
{
	if (id->warn_at_ns && id->warn_at_ns <= id->nic->now_ns) {
		warn_of_slow_peer(id);
	} else if (id->state == SN_CM_ADDR_QUERY) {
		sn_cm_continue_address_query(id);
	} else if (id->state == SN_CM_TIMEWAIT) {
		sn_cm_set_state(id, SN_CM_CLOSED);
		if (id->disconnected)
			sn_cm_raise_event(id, SN_CM_EVENT_TIMEWAIT_EXIT, 0);
	} else if (id->retries_left) {
		id->retries_left--;
		id->nic->counters.cm_resent++;
		sn_cm_send(id->nic, &id->route, &id->sent);
		start_cm_timer(id, sn_timeout_ns(id->timeout));
	} else {
		fail_after_last_retry(id);
	}
}

void sn_cm_run_timers(struct sn_nic *nic)
{
	struct sn_timer *timer;

	while ((timer = sn_timers_take_due(&nic->cm.timers, nic->now_ns)))
		handle_cm_timer(sn_container_of(timer, struct sn_cm_id, timer));
}
