#include "softnic/core/port/schedule.h"

#include "softnic/core/objects/qp.h"
#include "softnic/core/port/ecn.h"
#include "softnic/core/port/port.h"

#define MAX_LINK_RETRY_NS (16 * SN_MS_NS)

/* An ending process may send this many packets of requests ahead of its port's rate. */
enum {
	URGENT_PACKETS = 64
};

/* Return the QP of @peer whose turn it is, or NULL if none waits or cwnd has no room. */
static struct sn_qp *next_sender(const struct sn_peer *peer)
{
	if (!sn_peer_has_room(peer) || sn_list_is_empty(&peer->sending))
		return NULL;
	return sn_container_of(peer->sending.next, struct sn_qp, sending_node);
}

static void transmit_to_peer(struct sn_peer *peer)
{
	for (struct sn_qp *qp; (qp = next_sender(peer));) {
		sn_list_remove(&qp->sending_node);
		qp->transport->send_requests(qp);
	}
	sn_list_remove(&peer->ready_node);
}

static void fail_overrun_qps(struct sn_nic *nic)
{
	while (!sn_list_is_empty(&nic->overrun)) {
		struct sn_qp *qp = sn_container_of(nic->overrun.next, struct sn_qp, overrun_node);

		sn_list_remove(&qp->overrun_node);
		sn_qp_raise(qp, IBV_EVENT_QP_FATAL);
		sn_qp_enter_error(qp);
	}
}

static void transmit_once(struct sn_nic *nic, bool hold_acks)
{
	uint64_t sent_before = nic->counters.sent_packets;

	while (!sn_list_is_empty(&nic->ready_peers))
		transmit_to_peer(
			sn_container_of(nic->ready_peers.next, struct sn_peer, ready_node));

	/* Responses come last, so that an ACK can end the batch that the requests began. */
	sn_list_for_each(node, &nic->responding) {
		struct sn_qp *qp = sn_container_of(node, struct sn_qp, responding_node);
		bool may_hold_ack = hold_acks && nic->counters.sent_packets == sent_before;

		qp->transport->send_responses(qp, may_hold_ack);
	}
	fail_overrun_qps(nic);
}

/* Give the first QP with a response its turn. Returns false if it has had one in this round. */
static bool serve_next_responder(struct sn_nic *nic)
{
	if (sn_list_is_empty(&nic->responding))
		return false;

	struct sn_qp *qp = sn_container_of(nic->responding.next, struct sn_qp, responding_node);

	if (qp->response_round == nic->round)
		return false;
	qp->response_round = nic->round;
	qp->transport->send_responses(qp, false);
	return true;
}

/*
 * Give the first QP of the first peer its turn. Returns false if it has had one in this round. A
 * peer stays first until each of its QPs has had a turn, so that all QPs get equal shares.
 */
static bool serve_next_requester(struct sn_nic *nic)
{
	if (sn_list_is_empty(&nic->ready_peers))
		return false;

	struct sn_peer *peer = sn_container_of(nic->ready_peers.next, struct sn_peer, ready_node);
	struct sn_qp *qp = next_sender(peer);

	if (qp && qp->request_round == nic->round)
		return false;
	if (qp) {
		qp->request_round = nic->round;
		sn_list_remove(&qp->sending_node);
		qp->transport->send_requests(qp);
		qp = next_sender(peer);
	}
	if (!qp || qp->request_round == nic->round) {
		sn_list_remove(&peer->ready_node);
		sn_peer_wake(peer);
	}
	return true;
}

static bool has_packets(const struct sn_nic *nic)
{
	return !sn_list_is_empty(&nic->ready_peers) || !sn_list_is_empty(&nic->responding);
}

/* Transmit on a port that has a rate. In each round, a QP may send one request and one response. */
static SN_COLD void transmit_at_rate(struct sn_nic *nic)
{
	if (nic->is_urgent)
		sn_list_for_each(node, &nic->responding) {
			struct sn_qp *qp = sn_container_of(node, struct sn_qp, responding_node);

			qp->transport->send_responses(qp, false);
		}

	uint64_t urgent_until = nic->counters.sent_packets + (nic->is_urgent ? URGENT_PACKETS : 0);

	fail_overrun_qps(nic);
	while (has_packets(nic) &&
	       (nic->counters.sent_packets < urgent_until || !sn_port_is_busy(nic))) {
		if (!serve_next_responder(nic) && !serve_next_requester(nic))
			nic->round++;
		fail_overrun_qps(nic);
	}
	if (has_packets(nic))
		nic->port_wait_ns = sn_max(sn_link_ready_at_ns(nic->link), nic->now_ns + 1);
}

void sn_nic_transmit(struct sn_nic *nic, bool hold_acks)
{
	nic->has_local_posts = nic->has_remote_posts = false;
	nic->port_wait_ns = 0;
	if (sn_port_has_rate(nic)) {
		transmit_at_rate(nic);
		return;
	}
	/*
	 * A QP that fails late in a round makes room in cwnd for other QPs. Those have no timer
	 * running, so they must be served now.
	 */
	do
		transmit_once(nic, hold_acks);
	while (!sn_list_is_empty(&nic->ready_peers));
}

void sn_nic_flush_delayed(struct sn_nic *nic)
{
	for (uint32_t i = 0; i < nic->qps.capacity; i++) {
		struct sn_qp *qp = nic->qps.slots[i].value;

		if (qp && qp->transport->flush_delayed)
			qp->transport->flush_delayed(qp);
		if (qp && qp->transport->retry_full_link && qp->link_full_since_ns)
			qp->transport->retry_full_link(qp);
	}
	for (int id = 0; id < SN_TRANSPORT_COUNT; id++)
		if (sn_transports[id]->repeat_acks)
			sn_transports[id]->repeat_acks(nic);
}

void sn_schedule_link_retry(struct sn_qp *qp)
{
	uint64_t now_ns = qp->nic->now_ns;

	if (!qp->link_full_since_ns)
		qp->link_full_since_ns = now_ns;

	uint64_t wait_ns = sn_min((now_ns - qp->link_full_since_ns) / 4, MAX_LINK_RETRY_NS);
	uint64_t due_ns = now_ns + sn_max(wait_ns, SN_LINK_RETRY_NS);

	/* Long waits end at round times, so that one wakeup serves all the QPs that wait. */
	if (wait_ns >= SN_MS_NS)
		due_ns -= due_ns % (sn_round_up_pow2(wait_ns) / 2);
	sn_timer_fire_by(&qp->nic->timers, &qp->timer, due_ns);
}

void sn_nic_run_timers(struct sn_nic *nic)
{
	uint64_t deadline_ns = sn_nic_deadline_ns(nic);
	struct sn_timer *timer;

	if (deadline_ns < nic->now_ns)
		nic->late_ns += nic->now_ns - deadline_ns;
	/*
	 * A QP has one timer for all its waits, and its transport finds out which of them are over.
	 * No transport sets a timer in the past, so this loop ends.
	 */
	while ((timer = sn_timers_take_due(&nic->timers, nic->now_ns))) {
		struct sn_qp *qp = sn_container_of(timer, struct sn_qp, timer);

		if (qp->ecn.owes_cnp)
			sn_ecn_send_owed_cnp(qp);
		qp->transport->on_timer(qp);
	}
	sn_cm_run_timers(nic);
}
