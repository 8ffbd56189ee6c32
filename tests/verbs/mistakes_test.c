/* The mistakes that only the responder can see. A requester on the same host is told them too. */
#include <byteswap.h>
#include <unistd.h>

#include "tests/verbs/fixture/work.h"

/* The line about @end's failed request. */
static void expect_told(struct end *end, enum ibv_wc_status status, const char *words)
{
	char outcome[64];

	expect_completion(end, status);
	snprintf(outcome, sizeof(outcome), "QP %#08x: wr_id 0 (", end->qp->qp_num);
	assert_contains(expect_said(outcome), words);
}

static void a_range_past_the_mr_gets_the_mrs_bounds(void **state)
{
	struct rig *rig = *state;

	rig_pair(rig, NULL, NULL);

	struct address to = end_address(&rig->b);

	to.va += BUFFER_BYTES - 1;
	post_remote(&rig->a, IBV_WR_RDMA_READ, to, 2);
	expect_told(&rig->a, IBV_WC_REM_ACCESS_ERR, "which is the 65536 bytes at");
	expect_said("refused RC_READ_REQUEST");
}

static void the_packets_after_a_refused_one_leave_its_reason(void **state)
{
	struct rig *rig = *state;

	rig_pair(rig, NULL, NULL);

	struct address to = end_address(&rig->b);

	to.va += BUFFER_BYTES - 1;
	post_remote(&rig->a, IBV_WR_RDMA_WRITE, to, BUFFER_BYTES / 2);
	expect_told(&rig->a, IBV_WC_REM_ACCESS_ERR, "which is the 65536 bytes at");
	expect_said("refused RC_WRITE_FIRST");
}

static void a_small_receive_gets_both_lengths(void **state)
{
	struct rig *rig = *state;

	rig_pair(rig, NULL, NULL);
	post_recv(&rig->b, 10);
	post_send(&rig->a, 11, 0);
	expect_told(&rig->a, IBV_WC_REM_INV_REQ_ERR, "it holds 10 bytes, and the SEND has 11");
	expect_said("fails with IBV_WC_LOC_LEN_ERR");
}

static void a_receive_outside_its_mr_gets_the_sge(void **state)
{
	struct rig *rig = *state;

	rig_pair(rig, NULL, NULL);
	rig->b.buffer += BUFFER_BYTES;
	post_recv(&rig->b, 10);
	rig->b.buffer -= BUFFER_BYTES;
	post_send(&rig->a, 10, 0);
	expect_told(&rig->a, IBV_WC_REM_OP_ERR, "in SGE 0, of 10 bytes, the 10 bytes at");
	expect_said("fails with IBV_WC_LOC_PROT_ERR");
}

static void missing_qp_access_gets_the_flag(void **state)
{
	struct rig *rig = *state;
	struct ibv_qp_attr none = { 0 };

	rig_pair(rig, NULL, NULL);
	assert_int_equal(ibv_modify_qp(rig->b.qp, &none, IBV_QP_ACCESS_FLAGS), 0);
	post_remote(&rig->a, IBV_WR_RDMA_WRITE, end_address(&rig->b), 8);
	expect_told(&rig->a, IBV_WC_REM_INV_REQ_ERR,
		    "invalid: qp_access_flags lacks IBV_ACCESS_REMOTE_WRITE. ");
	expect_said("refused RC_WRITE_ONLY");
}

/* Few and short tries, for a request that is meant to run out of them. */
static void write_in_vain(struct rig *rig, struct address to, const char *words)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTS, .sq_psn = FIRST_PSN, .timeout = 15, .retry_cnt = 3
	};

	end_listen(&rig->a, to);
	assert_int_equal(ibv_modify_qp(rig->a.qp, &attr,
				       IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
					       IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					       IBV_QP_MAX_QP_RD_ATOMIC),
			 0);
	post_remote(&rig->a, IBV_WR_RDMA_WRITE, to, 8);
	expect_told(&rig->a, IBV_WC_RETRY_EXC_ERR, words);
}

static void silence_gets_the_state_of_the_peer(void **state)
{
	struct rig *rig = *state;

	end_open(&rig->a, rig->pd, NULL);
	end_open(&rig->b, rig->pd, NULL);
	write_in_vain(rig, end_address(&rig->b), "Its process says: the QP is in INIT");
}

static void silence_gets_where_the_answers_went(void **state)
{
	struct rig *rig = *state;

	end_open(&rig->a, rig->pd, NULL);
	end_open(&rig->b, rig->pd, NULL);
	end_connect(&rig->b, end_address(&rig->b));
	write_in_vain(rig, end_address(&rig->b), "answers to its dest_qp_num");
}

struct meeting {
	struct address of_parent, of_child;
	_Atomic bool is_ready;
};

static void give_away_a_swapped_key(void *arg)
{
	struct meeting *meeting = arg;
	struct rig rig;

	rig_open(&rig);
	end_open(&rig.b, rig.pd, NULL);
	end_connect(&rig.b, meeting->of_parent);
	meeting->of_child = end_address(&rig.b);
	/* One key in 65,536 reads the same both ways. */
	while (rig.b.mr->rkey == bswap_32(rig.b.mr->rkey))
		rig.b.mr = ibv_reg_mr(rig.pd, rig.b.buffer, BUFFER_BYTES, FULL_ACCESS);
	meeting->of_child.rkey = bswap_32(rig.b.mr->rkey);
	meeting->is_ready = true;
	expect_said("refused RC_WRITE_ONLY");
	rig_close(&rig);
}

static void the_reason_crosses_between_processes(void **state)
{
	struct rig *rig = *state;
	struct meeting *meeting = map_shared(sizeof(*meeting));
	int64_t end_ms = now_ms() + TIMEOUT_MS;

	end_open(&rig->a, rig->pd, NULL);
	meeting->of_parent = end_address(&rig->a);

	pid_t child = child_start(give_away_a_swapped_key, meeting);

	for (; !meeting->is_ready; sleep_ms(1))
		require(now_ms() < end_ms, "the child never got ready");
	end_connect(&rig->a, meeting->of_child);
	post_remote(&rig->a, IBV_WR_RDMA_WRITE, meeting->of_child, 8);
	expect_told(&rig->a, IBV_WC_REM_ACCESS_ERR, "is in the wrong byte order: the MR has rkey");
	assert_int_equal(child_wait(child), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_range_past_the_mr_gets_the_mrs_bounds),
		RIG_TEST(the_packets_after_a_refused_one_leave_its_reason),
		RIG_TEST(a_small_receive_gets_both_lengths),
		RIG_TEST(a_receive_outside_its_mr_gets_the_sge),
		RIG_TEST(missing_qp_access_gets_the_flag),
		RIG_TEST(silence_gets_the_state_of_the_peer),
		RIG_TEST(silence_gets_where_the_answers_went),
		RIG_TEST(the_reason_crosses_between_processes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
