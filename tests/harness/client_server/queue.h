/*
 * An endpoint's CQ, whose waits spin or, under --events, sleep. Only one thread at a time may use a
 * queue.
 */
#ifndef TESTS_HARNESS_CLIENT_SERVER_QUEUE_H
#define TESTS_HARNESS_CLIENT_SERVER_QUEUE_H

#include "tests/harness/client_server/side.h"
#include "tests/harness/verbs/cq.h"

struct queue {
	struct ibv_cq *cq;
	struct ibv_comp_channel *events; /* NULL when spinning */
	struct cq_wait wait;
};

/*
 * Create a CQ of @depth entries on @side's device. Its waits fail early if the peer leaves, and
 * their failures say that they were "waiting for" @awaited.
 */
void queue_open(struct queue *queue, const struct side *side, uint32_t depth, const char *awaited);

/* Destroy the CQ and its completion channel. No QP may still use the CQ. */
void queue_close(struct queue *queue);

/*
 * Wait for the next completion, and return it. Fails unless it is a success of @qp with @wr_id and
 * @opcode.
 */
struct ibv_wc queue_expect(struct queue *queue, const struct ibv_qp *qp, uint64_t wr_id,
			   enum ibv_wc_opcode opcode);

/* Fail if @queue holds a completion. */
void queue_expect_empty(struct queue *queue);

/*
 * If @present, fail unless @wc has the immediate data @value, which is in host order. Otherwise
 * fail if @wc has immediate data or an invalidated key.
 */
void expect_immediate(const struct ibv_wc *wc, bool present, uint32_t value);

#endif
