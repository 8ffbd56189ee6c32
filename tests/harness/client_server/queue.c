/* Waiting for completions and checking the fields that all of them have. */
#include "tests/harness/client_server/queue.h"

#include <endian.h>
#include <inttypes.h>

#include "tests/harness/verbs/fail.h"

void queue_open(struct queue *queue, const struct side *side, uint32_t depth, const char *awaited)
{
	*queue = (struct queue){ .wait = { .mode = side->options.events ? CQ_EVENTS : CQ_YIELD,
					   .awaited = awaited,
					   .peer_fd = &side->oob.fd } };
	if (side->options.events)
		queue->events = must_exist("ibv_create_comp_channel",
					   ibv_create_comp_channel(side->context));
	queue->cq = must_exist("ibv_create_cq",
			       ibv_create_cq(side->context, depth, queue, queue->events, 0));
	expect_equal("the CQ's context", (uintptr_t)queue, (uintptr_t)queue->cq->cq_context);
}

void queue_close(struct queue *queue)
{
	must_succeed("ibv_destroy_cq", ibv_destroy_cq(queue->cq));
	if (queue->events)
		must_succeed("ibv_destroy_comp_channel", ibv_destroy_comp_channel(queue->events));
}

struct ibv_wc queue_expect(struct queue *queue, const struct ibv_qp *qp, uint64_t wr_id,
			   enum ibv_wc_opcode opcode)
{
	struct ibv_wc wc = cq_await(queue->cq, queue->wait);

	if (wc.status != IBV_WC_SUCCESS)
		test_fail("status of wr_id %#" PRIx64 ": expected success, found %s (%d)", wc.wr_id,
			  ibv_wc_status_str(wc.status), wc.status);
	expect_equal("wr_id", wr_id, wc.wr_id);
	expect_equal("opcode", opcode, wc.opcode);
	expect_equal("qp_num", qp->qp_num, wc.qp_num);
	return wc;
}

void queue_expect_empty(struct queue *queue)
{
	struct ibv_wc wc;

	if (cq_poll_one(queue->cq, &wc))
		test_fail("a completion too many: wr_id %#" PRIx64 ", status %s", wc.wr_id,
			  ibv_wc_status_str(wc.status));
}

void expect_immediate(const struct ibv_wc *wc, bool present, uint32_t value)
{
	expect_equal("WITH_IMM and WITH_INV in wc_flags", present ? IBV_WC_WITH_IMM : 0,
		     wc->wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV));
	if (present)
		expect_equal("imm_data", value, be32toh(wc->imm_data));
}
