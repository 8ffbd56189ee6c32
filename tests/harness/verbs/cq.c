#include "tests/harness/verbs/cq.h"

#include <sched.h>

#include "tests/harness/verbs/deadline.h"

enum {
	POLLS_PER_YIELD = 256
};

bool cq_poll_one(struct ibv_cq *cq, struct ibv_wc *wc)
{
	int count = ibv_poll_cq(cq, 1, wc);

	if (count < 0 || count > 1)
		test_fail("ibv_poll_cq returned %d", count);
	return count;
}

void cq_read_event(struct ibv_cq *cq)
{
	struct ibv_cq *event_cq;
	void *context;

	must_succeed("ibv_get_cq_event", ibv_get_cq_event(cq->channel, &event_cq, &context));
	expect_equal("the event's CQ", (uintptr_t)cq, (uintptr_t)event_cq);
	expect_equal("the event's context", (uintptr_t)cq->cq_context, (uintptr_t)context);
}

static bool poll_then_yield(struct ibv_cq *cq, struct ibv_wc *wc)
{
	for (int i = 0; i < POLLS_PER_YIELD; i++)
		if (cq_poll_one(cq, wc))
			return true;
	sched_yield();
	return false;
}

/* After a timeout it does not poll again, because that would hide a lost event. */
static bool sleep_until_event(struct ibv_cq *cq, struct ibv_wc *wc, const int *peer_fd,
			      int timeout_ms)
{
	struct pollfd fds[] = {
		{ .fd = cq->channel->fd, .events = POLLIN },
		{ .fd = peer_fd ? *peer_fd : -1, .events = POLLRDHUP },
	};

	must_succeed("ibv_req_notify_cq", ibv_req_notify_cq(cq, 0));
	/* A completion that came before the CQ was armed raises no event. */
	if (cq_poll_one(cq, wc))
		return true;
	if (poll(fds, 2, timeout_ms) <= 0 || !fds[0].revents)
		return false;
	cq_read_event(cq);
	ibv_ack_cq_events(cq, 1);
	return cq_poll_one(cq, wc);
}

static bool wait_once(struct ibv_cq *cq, struct ibv_wc *wc, const struct cq_wait *wait, int left_ms)
{
	if (wait->mode == CQ_EVENTS)
		return sleep_until_event(cq, wc, wait->peer_fd, left_ms);
	if (wait->mode == CQ_YIELD)
		return poll_then_yield(cq, wc);
	if (wait->mode == CQ_SLEEP)
		sleep_ms(wait->sleep_ms);
	return cq_poll_one(cq, wc);
}

static bool has_hung_up(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLRDHUP }, 1, 0) > 0;
}

struct ibv_wc cq_await(struct ibv_cq *cq, struct cq_wait wait)
{
	struct ibv_wc wc;

	if (cq_poll_one(cq, &wc))
		return wc;

	struct deadline deadline = deadline_start();

	while (!wait_once(cq, &wc, &wait, deadline_left_ms(deadline, wait.awaited)))
		if (wait.peer_fd && has_hung_up(*wait.peer_fd))
			test_fail("the peer left while this side waited for %s", wait.awaited);
	return wc;
}
