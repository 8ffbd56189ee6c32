/* Flush and atomic write. */
#include "softnic/core/objects/operation.h"
#include "tests/harness/sim/expect.h"

#define FLUSH SN_IBV_WR_FLUSH
#define ATOMIC_WRITE SN_IBV_WR_ATOMIC_WRITE
#define VALUE UINT64_C(0x0123456789abcdef)

enum {
	BOTH = SN_FLUSH_GLOBAL | SN_FLUSH_PERSISTENT
};

static uint64_t flush_of(uint32_t len_bytes, uint8_t type, uint8_t level)
{
	return (union sn_flush_operand){ .len_bytes = len_bytes, .type = type, .level = level }
		.word;
}

static void grant(struct sim *sim, unsigned int qp_flags, unsigned int mr_flags)
{
	sim_reregister(sim->b, mr_flags);
	sim->b->attr.qp_access_flags = qp_flags;
	sim_connect(sim->a, sim->b);
}

static void grant_all(struct sim *sim)
{
	grant(sim, SIM_REMOTE | SN_IBV_ACCESS_FLUSH, SIM_ALL_ACCESS | SN_IBV_ACCESS_FLUSH);
}

static void each_is_answered_by_an_empty_read_response(void **state)
{
	struct sim *sim = *state;

	grant_all(sim);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 5000, .remote_at = 8);
	post(sim->a, FLUSH, .remote_at = 8, .swap = flush_of(5000, BOTH, SN_FLUSH_RANGE));
	post(sim->a, ATOMIC_WRITE, .swap = VALUE);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_SUCCESS);
	assert_int_equal(assert_completed(sim->a, IBV_WC_SUCCESS).opcode, SN_IBV_WC_FLUSH);
	assert_int_equal(assert_completed(sim->a, IBV_WC_SUCCESS).opcode, SN_IBV_WC_ATOMIC_WRITE);
	assert_int_equal(*word_at(sim->b, 0), VALUE);
	assert_untouched_from(sim->b, 5008);
	assert_untouched(sim->a);
	assert_no_completion(sim->b);

	const struct sn_packet *flush = &sim_sent(sim, SN_OP_FLUSH, 0)->packet;

	assert_int_equal(flush->dma_bytes, 5000);
	assert_int_equal(flush->flush_type, BOTH);
	assert_int_equal(sim_count(sim, SN_OP_READ_RESPONSE_ONLY), 2);
	assert_int_equal(sim_sent(sim, SN_OP_READ_RESPONSE_ONLY, -1)->packet.payload_bytes, 0);
}

static void the_feth_precedes_the_reth(NO_STATE)
{
	uint8_t bytes[SN_BTH_BYTES + SN_FETH_BYTES + SN_RETH_BYTES + SN_ICRC_BYTES];
	struct sn_packet flush = { .opcode = SN_OP_FLUSH,
				   .flush_type = SN_FLUSH_PERSISTENT,
				   .flush_level = SN_FLUSH_MR,
				   .va = 0x1122334455667788 };

	assert_int_equal(sn_packet_bytes(&flush), sizeof(bytes));
	sn_packet_encode(bytes, &flush);
	assert_int_equal(bytes[0], 0x1c);
	assert_memory_equal(bytes + SN_BTH_BYTES, ((uint8_t[]){ 0, 0, 0, 0x12, 0x11, 0x22 }), 6);
}

static void a_flush_of_the_whole_mr_ignores_its_range(void **state)
{
	struct sim *sim = *state;

	grant_all(sim);
	post(sim->a, FLUSH, .remote_at = MIB,
	     .swap = flush_of(UINT32_MAX, SN_FLUSH_GLOBAL, SN_FLUSH_MR));
	sim_run_until_idle(sim);
	assert_all_completed(sim->a);
}

static void a_duplicate_atomic_write_stores_nothing(void **state)
{
	struct sim *sim = *state;

	sim_drop_next(sim, SN_OP_READ_RESPONSE_ONLY);
	post(sim->a, ATOMIC_WRITE, .swap = VALUE);
	sim_run_for(sim, SN_SECOND_NS / 1000);
	assert_int_equal(*word_at(sim->b, 0), VALUE);
	assert_no_completion(sim->a);
	*word_at(sim->b, 0) = 0;
	sim_run_until_idle(sim);
	assert_all_completed(sim->a);
	assert_int_equal(sim_count(sim, SN_OP_ATOMIC_WRITE), 2);
	assert_int_equal(*word_at(sim->b, 0), 0);
}

static void commit_records_under_faults(struct sim *sim)
{
	static struct sn_totals totals;
	static const struct sn_totals_list list = { 1, { &totals } };
	const uint64_t records = 30, record_bytes = 2000;
	uint64_t sums[SN_TOTAL_COUNT] = { 0 };

	memset(totals.rows, 0, sizeof(totals.rows));
	sim->nodes[0].nic.totals = sim->nodes[1].nic.totals = &list;
	sim_use_pair(sim, .type = IBV_QPT_RC);
	grant_all(sim);
	sim->faults = (struct sim_faults){ .drop = 3, .duplicate = 10, .reorder = 10 };
	for (uint64_t i = 1; i <= records; i++) {
		uint64_t at = i * record_bytes;

		post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = record_bytes, .local_at = at,
		     .remote_at = at);
		post(sim->a, FLUSH, .remote_at = at,
		     .swap = flush_of(record_bytes, BOTH, SN_FLUSH_RANGE));
		post(sim->a, ATOMIC_WRITE, .swap = i);
	}
	sim_run_until_idle(sim);
	assert_all_completed(sim->a);
	assert_int_equal(*word_at(sim->b, 0), records);
	assert_copied(sim->b, record_bytes, sim->a, record_bytes, records * record_bytes);
	for_each_row(row, totals.rows)
		for (int i = 0; i < SN_TOTAL_COUNT; i++)
			sums[i] += row->values[i];
	assert_int_equal(sums[SN_TOTAL_OPERATIONS + SN_TOTAL_FLUSH], records);
	assert_int_equal(sums[SN_TOTAL_BYTES + SN_TOTAL_FLUSH], 0);
	assert_int_equal(sums[SN_TOTAL_BYTES + SN_TOTAL_ATOMIC_WRITE], records * SN_ATOMIC_BYTES);
}

static void both_survive_faults_and_count_once(NO_STATE)
{
	sim_for_seeds(20, commit_records_under_faults);
}

static void assert_refused(struct sim *sim, enum ibv_wc_status status, const char *cause)
{
	sim_run_until_idle(sim);
	assert_completed(sim->a, status);
	assert_state(sim->b, IBV_QPS_ERR);
	assert_untouched(sim->b);
	assert_logged(sim, cause);
}

static void the_responder_checks_rights_keys_and_ranges(void **state)
{
	struct sim *sim = *state;
	const unsigned int global = SN_IBV_ACCESS_FLUSH_GLOBAL;

	grant(sim, global, SN_IBV_ACCESS_FLUSH);
	post(sim->a, FLUSH, .swap = flush_of(8, BOTH, SN_FLUSH_RANGE));
	assert_refused(sim, IBV_WC_REM_INV_REQ_ERR,
		       "qp_access_flags lacks IBV_ACCESS_FLUSH_PERSISTENT");
	grant(sim, SN_IBV_ACCESS_FLUSH, global);
	post(sim->a, FLUSH, .swap = flush_of(0, BOTH, SN_FLUSH_MR));
	assert_refused(sim, IBV_WC_REM_ACCESS_ERR,
		       "registered without IBV_ACCESS_FLUSH_PERSISTENT");
	grant_all(sim);
	post(sim->a, FLUSH, .swap = flush_of(MIB, BOTH, SN_FLUSH_RANGE));
	assert_refused(sim, IBV_WC_REM_ACCESS_ERR, "are not within the MR");
	grant_all(sim);
	post(sim->a, FLUSH, .rkey = sim->b->mr.rkey ^ 1, .swap = flush_of(0, BOTH, SN_FLUSH_RANGE));
	assert_refused(sim, IBV_WC_REM_ACCESS_ERR, "is wrong or was deregistered");
	grant_all(sim);
	post(sim->a, ATOMIC_WRITE, .remote_at = 4);
	assert_refused(sim, IBV_WC_REM_INV_REQ_ERR, "not 8-byte aligned");
	grant(sim, IBV_ACCESS_REMOTE_ATOMIC, SIM_ALL_ACCESS);
	post(sim->a, ATOMIC_WRITE);
	assert_refused(sim, IBV_WC_REM_INV_REQ_ERR, "lacks IBV_ACCESS_REMOTE_WRITE");
	grant(sim, SIM_REMOTE, SIM_ALL_ACCESS & ~IBV_ACCESS_REMOTE_WRITE);
	post(sim->a, ATOMIC_WRITE);
	assert_refused(sim, IBV_WC_REM_ACCESS_ERR, "registered without IBV_ACCESS_REMOTE_WRITE");
}

static void malformed_requests_are_refused(void **state)
{
	struct sim *sim = *state;

	assert_int_equal(try_post(sim->a, FLUSH, .swap = flush_of(8, 0, SN_FLUSH_RANGE)), EINVAL);
	assert_int_equal(try_post(sim->a, FLUSH, .swap = flush_of(8, BOTH, 2)), EINVAL);
	assert_int_equal(
		sn_qp_post_send(&sim->a->qp, &(struct ibv_send_wr){ .opcode = ATOMIC_WRITE }, NULL),
		EINVAL);
	assert_logged(sim, "the type 0 and", "the level 2", "only the ibv_wr calls");
	inject(sim->b, SN_OP_ATOMIC_WRITE, .psn = sim->b->attr.rq_psn, .va = sim->b->mr.iova,
	       .rkey = sim->b->mr.rkey, .dma_bytes = 8, .payload_bytes = 4);
	assert_state(sim->b, IBV_QPS_ERR);
	assert_untouched(sim->b);
	assert_logged(sim, "both must be 8");
}

static void connectx5_has_neither(void **state)
{
	struct sim *sim = *state;
	struct sn_mr flushable = sim->b->mr;

	sim->nodes[1].profile = *sn_profile_find("connectx5");
	flushable.access |= SN_IBV_ACCESS_FLUSH_GLOBAL;
	assert_int_equal(sn_mr_init(&flushable), EOPNOTSUPP);
	assert_int_equal(try_post(sim->b, ATOMIC_WRITE), EINVAL);
	assert_logged(sim, "lacks IBV_ACCESS_FLUSH_GLOBAL", "the device has no atomic write");
	post(sim->a, ATOMIC_WRITE);
	assert_refused(sim, IBV_WC_REM_INV_REQ_ERR, "has no flush and no atomic write");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TRANSPORT_TEST(each_is_answered_by_an_empty_read_response),
		cmocka_unit_test(the_feth_precedes_the_reth),
		SIM_TEST(a_flush_of_the_whole_mr_ignores_its_range),
		SIM_TEST(a_duplicate_atomic_write_stores_nothing),
		SEEDED_TEST(both_survive_faults_and_count_once),
		SIM_TEST(the_responder_checks_rights_keys_and_ranges),
		SIM_TEST(malformed_requests_are_refused),
		SIM_TEST(connectx5_has_neither),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
