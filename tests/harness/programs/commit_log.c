/*
 * Each side in turn appends records to a log at the other: a WRITE, a flush, and an atomic write of
 * the number of records. It runs on any device that has those, with rdma-core 45 or later.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "softnic/core/newer_verbs.h"
#include "tests/harness/client_server/endpoint.h"
#include "tests/harness/client_server/report.h"
#include "tests/harness/verbs/buffer.h"
#include "tests/harness/verbs/cq.h"
#include "tests/harness/verbs/pattern.h"
#include "wire/packet.h"

enum {
	RECORDS = 50
};

/* The members that follow wr_abort, which the headers of this build may lack. */
struct newer_wr_calls {
	void (*wr_abort)(struct ibv_qp_ex *qp);
	void (*wr_atomic_write)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t va,
				const void *bytes);
	void (*wr_flush)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t va, size_t len_bytes,
			 uint8_t type, uint8_t level);
};

/* A log begins with the number of its records. */
struct log {
	struct ibv_mr *mr;
	uint64_t peer_va;
	uint32_t peer_rkey;
	uint32_t record_bytes;
};

static struct newer_wr_calls newer_calls_of(const struct ibv_qp_ex *qp)
{
	struct newer_wr_calls calls;

	memcpy(&calls, (const char *)qp + offsetof(struct ibv_qp_ex, wr_abort), sizeof(calls));
	return calls;
}

static void expect_completion(struct endpoint *endpoint, enum ibv_wc_status status,
			      enum ibv_wc_opcode opcode)
{
	struct ibv_wc wc =
		cq_await(endpoint->sends.cq,
			 (struct cq_wait){ .mode = CQ_YIELD, .awaited = "a send completion" });

	if (wc.status != status || (!status && wc.opcode != opcode))
		test_fail("a completion has status %d and opcode %d, not %d and %d", wc.status,
			  wc.opcode, status, opcode);
}

static void append_records(struct endpoint *endpoint, const struct log *log)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(endpoint->qp);
	struct newer_wr_calls calls = newer_calls_of(qp);

	report_set_step("appending");
	qp->wr_flags = IBV_SEND_SIGNALED;
	for (uint64_t count = 1; count <= RECORDS; count++) {
		uint64_t at = sizeof(count) + (count - 1) * log->record_bytes;

		ibv_wr_start(qp);
		ibv_wr_rdma_write(qp, log->peer_rkey, log->peer_va + at);
		ibv_wr_set_sge(qp, log->mr->lkey, (uintptr_t)log->mr->addr + at, log->record_bytes);
		calls.wr_flush(qp, log->peer_rkey, log->peer_va + at, log->record_bytes,
			       SN_FLUSH_GLOBAL, count % 2 ? SN_FLUSH_RANGE : SN_FLUSH_MR);
		calls.wr_atomic_write(qp, log->peer_rkey, log->peer_va, &count);
		must_succeed("ibv_wr_complete", ibv_wr_complete(qp));
		expect_completion(endpoint, IBV_WC_SUCCESS, IBV_WC_RDMA_WRITE);
		expect_completion(endpoint, IBV_WC_SUCCESS, SN_IBV_WC_FLUSH);
		expect_completion(endpoint, IBV_WC_SUCCESS, SN_IBV_WC_ATOMIC_WRITE);
	}
	report_set_step("asking for a flush that the MR does not allow");
	ibv_wr_start(qp);
	calls.wr_flush(qp, log->peer_rkey, log->peer_va, 8, SN_FLUSH_PERSISTENT, SN_FLUSH_RANGE);
	must_succeed("ibv_wr_complete", ibv_wr_complete(qp));
	expect_completion(endpoint, IBV_WC_REM_ACCESS_ERR, SN_IBV_WC_FLUSH);
}

static void run_one_way(const struct side *side, bool appends)
{
	struct endpoint *endpoint = endpoint_open(
		side, (struct endpoint_config){ .depth = 8,
						.send_ops = IBV_QP_EX_WITH_RDMA_WRITE |
							    SN_IBV_QP_EX_WITH_FLUSH |
							    SN_IBV_QP_EX_WITH_ATOMIC_WRITE,
						.more_access = SN_IBV_ACCESS_FLUSH });
	struct pattern pattern = pattern_from_seed(side->options.seed);
	struct log log = { .record_bytes = side->options.size_bytes };
	size_t records_bytes = (size_t)RECORDS * log.record_bytes,
	       len_bytes = sizeof(uint64_t) + records_bytes;
	uint64_t *words = (uint64_t *)map_pages(NULL, len_bytes, ANONYMOUS, -1);

	log.mr = register_memory(side->pd, words, len_bytes,
				 side->access | (int)SN_IBV_ACCESS_FLUSH_GLOBAL);
	log.peer_va = oob_swap(&side->oob, (uintptr_t)words);
	log.peer_rkey = oob_swap(&side->oob, log.mr->rkey);
	if (appends) {
		pattern_fill(pattern, 0, (uint8_t *)(words + 1), records_bytes);
		append_records(endpoint, &log);
	}
	oob_barrier(&side->oob);
	if (!appends && words[0] != RECORDS)
		test_fail("the log counts %" PRIu64 " records, not %d", words[0], RECORDS);
	pattern_check("the log", pattern, 0, (uint8_t *)(words + 1), records_bytes);
	endpoint_close(endpoint);
	must_succeed("ibv_dereg_mr", ibv_dereg_mr(log.mr));
	munmap(words, len_bytes);
	printf("passed as the %s\n", appends ? "requester" : "responder");
}

static void print_help(void)
{
	puts("  -s SIZE  the size of a record (3000)");
}

int main(int argc, char **argv)
{
	static const struct program program = { NULL, 3000, print_help };
	struct options options = options_parse(&program, argc, argv);
	struct side side = side_open(&options);

	run_one_way(&side, side_is_client(&side));
	run_one_way(&side, !side_is_client(&side));
	oob_barrier(&side.oob);
	side_close(&side);
	return EXIT_SUCCESS;
}
