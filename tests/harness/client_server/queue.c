/* Waiting for completions and checking the fields that all of them have. */
#include "tests/harness/client_server/queue.h"

#include <endian.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>

#include "tests/harness/verbs/deadline.h"
#include "tests/harness/verbs/fail.h"

enum {
	POLLS_PER_YIELD = 256,
};

void queue_open(struct queue *queue, const struct link *link, uint32_t depth, const char *awaited)
{
	*queue = (struct queue){ .watched = &link->channel, .awaited = awaited };
	if (link->options.events)
		queue->events = must_exist("ibv_create_comp_channel",
					   ibv_create_comp_channel(link->context));
	queue->cq = must_exist("ibv_create_cq",
			       ibv_create_cq(link->context, depth, queue, queue->events, 0));
}

void queue_close(struct queue *queue)
{
	must_succeed("ibv_destroy_cq", ibv_destroy_cq(queue->cq));
	if (queue->events)
		must_succeed("ibv_destroy_comp_channel", ibv_destroy_comp_channel(queue->events));
}

static bool poll_once(struct queue *queue, struct ibv_wc *wc)
{
	int count = ibv_poll_cq(queue->cq, 1, wc);

	if (count < 0)
		fail("ibv_poll_cq returned %d", count);
	return count > 0;
}

static bool spin_briefly(struct queue *queue, struct ibv_wc *wc)
{
	for (int i = 0; i < POLLS_PER_YIELD; i++)
		if (poll_once(queue, wc))
			return true;
	/* The peer may need this core. */
	sched_yield();
	return false;
}

static void consume_event(struct queue *queue)
{
	struct ibv_cq *cq;
	void *context;

	must_succeed("ibv_get_cq_event", ibv_get_cq_event(queue->events, &cq, &context));
	expect_equal("the event's CQ", (uintptr_t)queue->cq, (uintptr_t)cq);
	expect_equal("the event's context", (uintptr_t)queue, (uintptr_t)context);
	ibv_ack_cq_events(cq, 1);
}

/* Does not poll again after a timeout, which would hide a lost event. */
static bool sleep_until_event(struct queue *queue, struct ibv_wc *wc, int timeout_ms)
{
	struct pollfd fds[] = {
		{ .fd = queue->events->fd, .events = POLLIN },
		{ .fd = queue->watched ? queue->watched->fd : -1, .events = POLLRDHUP },
	};

	must_succeed("ibv_req_notify_cq", ibv_req_notify_cq(queue->cq, 0));
	/* A completion that came before the CQ was armed raises no event. */
	if (poll_once(queue, wc))
		return true;
	if (poll(fds, 2, timeout_ms) <= 0 || !fds[0].revents)
		return false;
	consume_event(queue);
	return poll_once(queue, wc);
}

static void await(struct queue *queue, struct ibv_wc *wc)
{
	struct deadline deadline = deadline_start();

	for (;;) {
		int left_ms = deadline_left_ms(deadline, queue->awaited);

		if (queue->events ? sleep_until_event(queue, wc, left_ms) : spin_briefly(queue, wc))
			return;
		if (queue->watched && channel_peer_left(queue->watched))
			fail("the peer left while this side waited for %s", queue->awaited);
	}
}

struct ibv_wc queue_expect(struct queue *queue, const struct ibv_qp *qp, uint64_t wr_id,
			   enum ibv_wc_opcode opcode)
{
	struct ibv_wc wc;

	if (!poll_once(queue, &wc))
		await(queue, &wc);
	if (wc.status != IBV_WC_SUCCESS)
		fail("status of wr_id %#" PRIx64 ": expected success, found %s (%d)", wc.wr_id,
		     ibv_wc_status_str(wc.status), wc.status);
	expect_equal("wr_id", wr_id, wc.wr_id);
	expect_equal("opcode", opcode, wc.opcode);
	expect_equal("qp_num", qp->qp_num, wc.qp_num);
	return wc;
}

void queue_expect_empty(struct queue *queue)
{
	struct ibv_wc wc;

	if (poll_once(queue, &wc))
		fail("a completion too many: wr_id %#" PRIx64 ", status %s", wc.wr_id,
		     ibv_wc_status_str(wc.status));
}

void expect_immediate(const struct ibv_wc *wc, bool present, uint32_t value)
{
	expect_equal("WITH_IMM and WITH_INV in wc_flags", present ? IBV_WC_WITH_IMM : 0,
		     wc->wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV));
	if (present)
		expect_equal("imm_data", value, be32toh(wc->imm_data));
}
