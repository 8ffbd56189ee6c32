/* What must hold of a NIC whenever it has just transmitted. */
#include "softnic/core/objects/completion.h"
#include "softnic/core/rc/requester.h"
#include "tests/harness/sim/sim.h"

static void check_queue(const struct sn_wq *wq)
{
	assert_true(wq->completed - wq->freed <= wq->posted - wq->freed);
	assert_true(wq->posted - wq->freed <= wq->depth);
}

static void check_requester(const struct sn_qp *qp)
{
	const struct sn_requester *req = sn_requester_of(qp);

	assert_true(req->acked_seq <= req->next_seq);
	assert_true(req->next_seq <= req->sent_seq);
	assert_true(req->sent_seq <= req->posted_seq);
	assert_true(req->next_index - qp->sq.completed <= sn_wq_pending(&qp->sq));
	assert_true(req->rd_atomics <= sn_max(qp->attr.max_rd_atomic, 1));
	if (req->acked_seq == req->next_seq)
		assert_int_equal(req->inflight_bytes + req->rd_atomics, 0);
	if (!sn_wq_pending(&qp->sq) || sn_requester_holds_back(qp, sn_oldest_send(qp)))
		return;
	/* A request that sends nothing is due when all before it are acknowledged. */
	assert_true(req->acked_seq - sn_oldest_send(qp)->first_seq <
		    sn_max(sn_oldest_send(qp)->packets, 1));
	/*
	 * A QP that has work must have a timer running, be scheduled to send, or wait for an
	 * answer.
	 */
	assert_true(qp->timer.index || !sn_list_is_empty(&qp->sending_node) ||
		    (!qp->attr.timeout && req->acked_seq < req->next_seq));
}

static void check_responder(const struct sn_qp *qp)
{
	const struct sn_responder *resp = sn_responder_of(qp);
	uint32_t pending = 0;

	for_each_row(resource, resp->resources)
		pending += resource->is_pending;
	assert_int_equal(pending, resp->pending_resources);
	if (pending || resp->ack_pending)
		assert_true(qp->timer.index || !sn_list_is_empty(&qp->responding_node));
}

static void check_efa_qp(const struct sn_qp *qp)
{
	if (sn_qp_is_sending(qp))
		assert_true(qp->timer.index || !sn_wq_pending(&qp->sq) ||
			    sn_qp_state(qp) == IBV_QPS_SQD ||
			    (qp->nic->port_wait_ns && !sn_list_is_empty(&qp->sending_node)));
}

static void check_roce_qp(const struct sn_qp *qp)
{
	if (sn_qp_is_sending(qp))
		check_requester(qp);
	else
		assert_int_equal(sn_requester_of(qp)->inflight_bytes, 0);
	if (sn_qp_state(qp) != IBV_QPS_ERR)
		check_responder(qp);
}

static void check_qp(const struct sn_qp *qp)
{
	check_queue(&qp->sq);
	check_queue(&qp->rq);
	if (!sn_qp_is_sending(qp))
		assert_int_equal(sn_wq_pending(&qp->sq), 0);
	if (sn_qp_state(qp) == IBV_QPS_ERR)
		assert_int_equal(sn_wq_pending(&qp->rq), 0);
	if (qp->transport->has_chunk_header)
		check_efa_qp(qp);
	else
		check_roce_qp(qp);
}

static void check_peer(const struct sn_peer *peer)
{
	const struct sn_map *qps = &peer->nic->qps;
	uint64_t inflight_bytes = 0;
	uint32_t users = 0;

	for (uint32_t i = 0; i < qps->capacity; i++) {
		const struct sn_qp *qp = qps->slots[i].value;

		if (qp && qp->peer == peer) {
			inflight_bytes += sn_requester_of(qp)->inflight_bytes;
			users++;
		}
	}
	assert_int_equal(peer->congestion.inflight_bytes, inflight_bytes);
	assert_int_equal(peer->qp_count, users);
	assert_in_range(peer->congestion.cwnd, 1, peer->congestion.max_cwnd);
	/* No QP may wait to send while its peer has room, unless it is scheduled for a busy port.
	 */
	assert_true(sn_list_is_empty(&peer->sending) || !sn_peer_has_room(peer) ||
		    (peer->nic->port_wait_ns && !sn_list_is_empty(&peer->ready_node)));
}

void sim_check_invariants(const struct sim_node *node)
{
	const struct sn_nic *nic = &node->nic;

	for (uint32_t i = 0; i < nic->qps.capacity; i++)
		if (nic->qps.slots[i].value)
			check_qp(nic->qps.slots[i].value);
	for (uint32_t i = 0; i < nic->peers.capacity; i++)
		if (nic->peers.slots[i].value)
			check_peer(nic->peers.slots[i].value);
	assert_true(sn_list_is_empty(&nic->overrun));
	if (nic->port_wait_ns)
		assert_int_equal(nic->port_wait_ns, sn_link_ready_at_ns(nic->link));
}
