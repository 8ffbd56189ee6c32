/* Work requests, completions and events. Each request uses the start of its end's buffer. */
#ifndef TESTS_HARNESS_VERBS_WORK_H
#define TESTS_HARNESS_VERBS_WORK_H

#include "tests/harness/verbs/fixture.h"

/* Post @wr, signaled, with one SGE of @len_bytes. Returns what ibv_post_send() did. */
int try_post(struct end *end, struct ibv_send_wr wr, uint32_t len_bytes);

void post_recv(struct end *end, uint32_t len_bytes);
void post_send(struct end *end, uint32_t len_bytes, unsigned int flags);
void post_datagram(struct end *end, struct ibv_ah *ah, uint32_t qpn, uint32_t len_bytes);

/* A WRITE, a READ, or a fetch-and-add of 1. */
void post_remote(struct end *end, enum ibv_wr_opcode opcode, struct address to, uint32_t len_bytes);

struct ibv_wc expect_completion(struct end *end, enum ibv_wc_status status);

/* Send random bytes over a connected pair, take both completions, and compare. */
void exchange(struct end *from, struct end *to, uint32_t len_bytes, unsigned int flags);

/* Each reads the next event, and leaves its acknowledgement to the caller. */
void expect_cq_event(struct end *end);
struct ibv_async_event expect_async_event(struct ibv_context *context, enum ibv_event_type type);

void expect_filled(const uint8_t *bytes, size_t len_bytes, uint8_t value);

#endif
