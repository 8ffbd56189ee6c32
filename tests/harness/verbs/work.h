/*
 * Work requests, completions and events for the ends of fixture.h. Each request uses the start of
 * its end's buffer, and each send request is signaled.
 */
#ifndef TESTS_HARNESS_VERBS_WORK_H
#define TESTS_HARNESS_VERBS_WORK_H

#include "tests/harness/verbs/cq.h"
#include "tests/harness/verbs/fixture.h"
#include "tests/harness/verbs/pattern.h"

/* Post @wr with one SGE of @len_bytes. Returns the result of ibv_post_send(). */
int try_post(struct end *end, struct ibv_send_wr wr, uint32_t len_bytes);

/*
 * Post a receive of @len_bytes to @end's QP, or to its SRQ if it has one. Fails if the post does.
 */
void post_recv(struct end *end, uint32_t len_bytes);

/* Post a SEND of @len_bytes with the send flags @flags. Fails if the post does. */
void post_send(struct end *end, uint32_t len_bytes, unsigned int flags);

/* Post a SEND of @len_bytes to the QP @qpn at @ah, with QKEY. Fails if the post does. */
void post_datagram(struct end *end, struct ibv_ah *ah, uint32_t qpn, uint32_t len_bytes);

/*
 * Post a request of @len_bytes on the memory at @to. @opcode is a WRITE, a READ or a fetch-and-add,
 * which adds 1. Fails if the post does.
 */
void post_remote(struct end *end, enum ibv_wr_opcode opcode, struct address to, uint32_t len_bytes);

/*
 * Spin until @end's CQ has a completion, and return it. Fails unless one comes in time, belongs to
 * @end's QP and has @status.
 */
struct ibv_wc expect_completion(struct end *end, enum ibv_wc_status status);

/*
 * Send @len_bytes of new data with the send flags @flags between the connected ends @from and @to.
 * It polls both completions, and fails unless every byte arrived.
 */
void exchange(struct end *from, struct end *to, uint32_t len_bytes, unsigned int flags);

/*
 * Wait for the next event on @end's completion channel, and fail unless it is for @end's CQ. The
 * caller must acknowledge the event.
 */
void expect_cq_event(struct end *end);

/*
 * Wait for @context's next asynchronous event, and return it. Fails unless it has @type. The caller
 * must acknowledge the event.
 */
struct ibv_async_event expect_async_event(struct ibv_context *context, enum ibv_event_type type);

#endif
