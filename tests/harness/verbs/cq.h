/* Polling a CQ, and waiting for a completion. */
#ifndef TESTS_HARNESS_VERBS_CQ_H
#define TESTS_HARNESS_VERBS_CQ_H

#include <infiniband/verbs.h>
#include <stdbool.h>

enum cq_wait_mode {
	CQ_SPIN,   /* Poll without a pause, and make no system call. */
	CQ_YIELD,  /* Yield the core now and then, because the peer may need it. */
	CQ_SLEEP,  /* Sleep between two polls. */
	CQ_EVENTS, /* Arm the CQ, and sleep on its completion channel. */
};

struct cq_wait {
	enum cq_wait_mode mode;
	int sleep_ms;	     /* for CQ_SLEEP */
	const char *awaited; /* This phrase follows "waiting for" in a failure's message. */
	const int
		*peer_fd; /* Unless this is NULL, the wait fails when the peer closes the socket. */
};

/* Poll @cq once. Returns whether it stored a completion in @wc, and fails if the poll does. */
bool cq_poll_one(struct ibv_cq *cq, struct ibv_wc *wc);

/*
 * Wait as @wait says, and return the next completion of @cq, whatever its status. Fails if none
 * comes within the default span of deadline.h.
 */
struct ibv_wc cq_await(struct ibv_cq *cq, struct cq_wait wait);

/*
 * Read the next event of @cq's completion channel, blocking if there is none. Fails unless the
 * event carries @cq and its context. The caller must acknowledge the event.
 */
void cq_read_event(struct ibv_cq *cq);

#endif
