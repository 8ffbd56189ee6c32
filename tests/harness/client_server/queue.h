/* A completion queue with bounded waits, which spin or, under --events, sleep. One thread each. */
#ifndef TESTS_HARNESS_CLIENT_SERVER_QUEUE_H
#define TESTS_HARNESS_CLIENT_SERVER_QUEUE_H

#include "tests/harness/client_server/side.h"

struct queue {
	struct ibv_cq *cq;
	struct ibv_comp_channel *events; /* NULL when spinning */
	/* A wait fails early if the peer closes this channel. NULL lets the peer leave. */
	const struct channel *watched;
	const char *awaited;
};

/* The phrase in awaited completes "timed out waiting for". */
void queue_open(struct queue *queue, const struct link *link, uint32_t depth, const char *awaited);
void queue_close(struct queue *queue);

/* Returns the next completion, and fails unless it is a success with this wr_id and opcode. */
struct ibv_wc queue_expect(struct queue *queue, const struct ibv_qp *qp, uint64_t wr_id,
			   enum ibv_wc_opcode opcode);
void queue_expect_empty(struct queue *queue);

/* Checks a receive completion's immediate data, given in host order, or that it has none. */
void expect_immediate(const struct ibv_wc *wc, bool present, uint32_t value);

#endif
