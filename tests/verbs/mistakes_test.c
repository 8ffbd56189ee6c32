/* The mistakes that only the responder can see. A requester on the same host is told them too. */
#include <byteswap.h>
#include <unistd.h>

#include "tests/harness/verbs/work.h"

/* Expect the explanation of @end's failed request. */
static void expect_failure_explained(struct end *end, enum ibv_wc_status status, const char *words)
{
	char outcome[64];

	expect_completion(end, status);
	snprintf(outcome, sizeof(outcome), "QP %#08x: wr_id 0 (", end->qp->qp_num);
	assert_contains(expect_explanation(outcome), words);
}

static void a_range_past_the_mr_gets_the_mrs_bounds(void **state)
{
	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, NULL, NULL);

	struct address to = end_address(&fixture->b);

	to.va += BUFFER_BYTES - 1;
	post_remote(&fixture->a, IBV_WR_RDMA_READ, to, 2);
	expect_failure_explained(&fixture->a, IBV_WC_REM_ACCESS_ERR, "which is the 65536 bytes at");
	expect_explanation("refused RC_READ_REQUEST");
}

static void the_packets_after_a_refused_one_leave_its_reason(void **state)
{
	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, NULL, NULL);

	struct address to = end_address(&fixture->b);

	to.va += BUFFER_BYTES - 1;
	post_remote(&fixture->a, IBV_WR_RDMA_WRITE, to, BUFFER_BYTES / 2);
	expect_failure_explained(&fixture->a, IBV_WC_REM_ACCESS_ERR, "which is the 65536 bytes at");
	expect_explanation("refused RC_WRITE_FIRST");
}

static void a_small_receive_gets_both_lengths(void **state)
{
	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, NULL, NULL);
	post_recv(&fixture->b, 10);
	post_send(&fixture->a, 11, 0);
	expect_failure_explained(&fixture->a, IBV_WC_REM_INV_REQ_ERR,
				 "it holds 10 bytes, and the SEND has 11");
	expect_explanation("fails with IBV_WC_LOC_LEN_ERR");
}

static void a_receive_outside_its_mr_gets_the_sge(void **state)
{
	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, NULL, NULL);
	fixture->b.buffer += BUFFER_BYTES;
	post_recv(&fixture->b, 10);
	fixture->b.buffer -= BUFFER_BYTES;
	post_send(&fixture->a, 10, 0);
	expect_failure_explained(&fixture->a, IBV_WC_REM_OP_ERR,
				 "in SGE 0, of 10 bytes, the 10 bytes at");
	expect_explanation("fails with IBV_WC_LOC_PROT_ERR");
}

static void missing_qp_access_gets_the_flag(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_qp_attr none = { 0 };

	fixture_connect_pair(fixture, NULL, NULL);
	assert_int_equal(ibv_modify_qp(fixture->b.qp, &none, IBV_QP_ACCESS_FLAGS), 0);
	post_remote(&fixture->a, IBV_WR_RDMA_WRITE, end_address(&fixture->b), 8);
	expect_failure_explained(&fixture->a, IBV_WC_REM_INV_REQ_ERR,
				 "invalid: qp_access_flags lacks IBV_ACCESS_REMOTE_WRITE. ");
	expect_explanation("refused RC_WRITE_ONLY");
}

/* Use few and short tries, for a request that is meant to run out of them. */
static void write_until_retries_end(struct fixture *fixture, struct address to, const char *words)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTS, .sq_psn = FIRST_PSN, .timeout = 15, .retry_cnt = 3
	};

	end_to_rtr(&fixture->a, to);
	assert_int_equal(ibv_modify_qp(fixture->a.qp, &attr,
				       IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
					       IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					       IBV_QP_MAX_QP_RD_ATOMIC),
			 0);
	post_remote(&fixture->a, IBV_WR_RDMA_WRITE, to, 8);
	expect_failure_explained(&fixture->a, IBV_WC_RETRY_EXC_ERR, words);
}

static void silence_gets_the_state_of_the_peer(void **state)
{
	struct fixture *fixture = *state;

	end_open(&fixture->a, fixture->pd, NULL);
	end_open(&fixture->b, fixture->pd, NULL);
	write_until_retries_end(fixture, end_address(&fixture->b),
				"Its process says: the QP is in INIT");
}

static void silence_gets_where_the_answers_went(void **state)
{
	struct fixture *fixture = *state;

	end_open(&fixture->a, fixture->pd, NULL);
	end_open(&fixture->b, fixture->pd, NULL);
	end_connect(&fixture->b, end_address(&fixture->b));
	write_until_retries_end(fixture, end_address(&fixture->b), "answers to its dest_qp_num");
}

struct shared_state {
	struct address of_parent, of_child;
	_Atomic bool is_ready;
};

static void give_away_a_swapped_key(void *arg)
{
	struct shared_state *shared_state = arg;
	struct fixture fixture;

	fixture_open(&fixture);
	end_open(&fixture.b, fixture.pd, NULL);
	end_connect(&fixture.b, shared_state->of_parent);
	shared_state->of_child = end_address(&fixture.b);
	/* One key in 65,536 is the same with its bytes swapped. */
	while (fixture.b.mr->rkey == bswap_32(fixture.b.mr->rkey))
		fixture.b.mr = ibv_reg_mr(fixture.pd, fixture.b.buffer, BUFFER_BYTES, FULL_ACCESS);
	shared_state->of_child.rkey = bswap_32(fixture.b.mr->rkey);
	shared_state->is_ready = true;
	expect_explanation("refused RC_WRITE_ONLY");
	fixture_close(&fixture);
}

static void the_reason_crosses_between_processes(void **state)
{
	struct fixture *fixture = *state;
	struct shared_state *shared_state = map_shared(sizeof(*shared_state));
	int64_t end_ms = now_ms() + TIMEOUT_MS;

	end_open(&fixture->a, fixture->pd, NULL);
	shared_state->of_parent = end_address(&fixture->a);

	pid_t child = child_start(give_away_a_swapped_key, shared_state);

	for (; !shared_state->is_ready; sleep_ms(1))
		require(now_ms() < end_ms, "the child never got ready");
	end_connect(&fixture->a, shared_state->of_child);
	post_remote(&fixture->a, IBV_WR_RDMA_WRITE, shared_state->of_child, 8);
	expect_failure_explained(&fixture->a, IBV_WC_REM_ACCESS_ERR,
				 "is in the wrong byte order: the MR has rkey");
	assert_int_equal(child_wait(child), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DEVICE_TEST(a_range_past_the_mr_gets_the_mrs_bounds),
		DEVICE_TEST(the_packets_after_a_refused_one_leave_its_reason),
		DEVICE_TEST(a_small_receive_gets_both_lengths),
		DEVICE_TEST(a_receive_outside_its_mr_gets_the_sge),
		DEVICE_TEST(missing_qp_access_gets_the_flag),
		DEVICE_TEST(silence_gets_the_state_of_the_peer),
		DEVICE_TEST(silence_gets_where_the_answers_went),
		DEVICE_TEST(the_reason_crosses_between_processes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
