/* What a rule of fail,status= does to a work request, to its QP and to the peer's QP. */
#include "softnic/core/objects/injection.h"
#include "softnic/core/objects/mw.h"
#include "softnic/core/objects/names.h"
#include "softnic/core/objects/operation.h"
#include "softnic/netem/match.h"
#include "tests/harness/sim/expect.h"

enum {
	BYTES = 3000, /* three packets on RC and UC */
	SLOT = 4096
};

static struct sn_fault_rules rules;
static struct sn_rule_state rule_state;

static void match_work_request(struct sn_nic *nic, const struct sn_work_request *request,
			       struct sn_injection *injection)
{
	assert_ptr_equal(nic, request->qp->nic);
	if (sn_rule_includes_work_request(rules.rules, request) &&
	    sn_rule_is_within_limits(rules.rules, &rule_state, 0))
		*injection = (struct sn_injection){ rules.rules->work_request.status, "--fault" };
}

/* Make a new pair of @type, and give the node @node the rule fail,status=@status,@filters. */
static void use_rule(struct sim *sim, enum ibv_qp_type type, unsigned int node,
		     enum ibv_wc_status status, const char *filters)
{
	static struct sn_nic_ops ops;
	struct sn_nic *nic = &sim->nodes[node].nic;
	char text[100];

	snprintf(text, sizeof(text), "fail,status=%s,%s", sn_status_name(status), filters);
	require(!sn_fault_rules_parse(&rules, text), "'%s' is refused", text);
	rule_state = (struct sn_rule_state){ 0 };
	ops = *nic->ops;
	ops.match_work_request = match_work_request;
	nic->ops = &ops;
	nic->has_faults = true;
	sim->nodes[!node].nic.has_faults = false;
	nic->first_qpn = nic->next_qpn;
	sim_clear_log(sim);
	sim_use_pair(sim, .type = type);
	sim->a->qp.attr.rnr_retry = SN_RNR_RETRY_FOREVER - 1;
}

/* Post three requests to three slots, with a receive for each. The second may be unsignaled. */
static void post_three(struct sim *sim, enum ibv_wr_opcode opcode)
{
	bool is_atomic = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;

	for (uint64_t i = 0; i < 3; i++) {
		post_receive(sim->b, i * SLOT, SLOT);
		post(sim->a, opcode, .len_bytes = is_atomic ? 8 : BYTES, .local_at = i * SLOT,
		     .remote_at = i * SLOT, .compare_add = 1,
		     .unsignaled = i == 1 && !sim->a->qp.transport->signals_every_send);
	}
	sim_run_until_idle(sim);
}

static void assert_second_of_three_failed(struct sim *sim, enum ibv_wc_status status)
{
	assert_completed(sim->a, IBV_WC_SUCCESS);
	assert_int_equal(assert_completed(sim->a, status).wr_id, 2);
	assert_completed(sim->a, IBV_WC_WR_FLUSH_ERR);
	assert_logged(sim, "wr_id 2 (", sn_status_name(status), "is injected by --fault");
}

static unsigned int count_events(const struct sim_end *end)
{
	unsigned int count = 0;

	for_each_row(events, end->events)
		count += *events;
	return count;
}

static void a_status_without_a_nak_fails_rc_and_leaves_the_peer_alone(void **state)
{
	static const enum ibv_wc_status statuses[] = {
		IBV_WC_LOC_LEN_ERR,  IBV_WC_LOC_QP_OP_ERR, IBV_WC_LOC_PROT_ERR,
		IBV_WC_BAD_RESP_ERR, IBV_WC_RETRY_EXC_ERR, IBV_WC_RNR_RETRY_EXC_ERR,
		IBV_WC_FATAL_ERR,    IBV_WC_GENERAL_ERR,   IBV_WC_REM_ABORT_ERR,
		IBV_WC_WR_FLUSH_ERR,
	};
	struct sim *sim = *state;

	for_each_row(status, statuses) {
		use_rule(sim, IBV_QPT_RC, 0, *status, "after=1");
		post_three(sim, IBV_WR_SEND);
		assert_second_of_three_failed(sim, *status);
		assert_state(sim->a, IBV_QPS_ERR);
		assert_int_equal(sim->a->events[IBV_EVENT_QP_FATAL],
				 *status == IBV_WC_WR_FLUSH_ERR);
		assert_received(sim->b, IBV_WC_SUCCESS);
		assert_no_completion(sim->b);
		assert_copied(sim->b, 0, sim->a, 0, BYTES);
		assert_untouched_from(sim->b, BYTES);
		assert_state(sim->b, IBV_QPS_RTS);
	}
	assert_int_equal(sim->a->counters->injected_wr_errors, SN_ARRAY_SIZE(statuses));
}

static void a_remote_status_comes_by_a_nak_that_fails_the_responder(void **state)
{
	static const struct {
		enum ibv_wc_status status;
		uint8_t syndrome;
		enum ibv_event_type event;
	} rows[] = {
		{ IBV_WC_REM_ACCESS_ERR, SN_NAK_ACCESS, IBV_EVENT_QP_ACCESS_ERR },
		{ IBV_WC_REM_INV_REQ_ERR, SN_NAK_INVALID_REQUEST, IBV_EVENT_QP_REQ_ERR },
		{ IBV_WC_REM_OP_ERR, SN_NAK_OPERATIONAL, IBV_EVENT_QP_FATAL },
	};
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
						      IBV_WR_RDMA_READ,
						      IBV_WR_ATOMIC_FETCH_AND_ADD };
	struct sim *sim = *state;

	for_each_row(row, rows) {
		for_each_row(opcode, opcodes) {
			use_rule(sim, IBV_QPT_RC, 0, row->status, "nth=2");
			post_three(sim, *opcode);
			assert_non_null(
				strstr(sim->log_text, "injected by a rule of the requester"));
			assert_int_equal(sim->log_lines, 2);
			assert_second_of_three_failed(sim, row->status);
			assert_int_equal(sim_sent(sim, SN_OP_ACK, -1)->packet.syndrome,
					 row->syndrome);
			assert_untouched_from(sim->a, SLOT);
			assert_untouched_from(sim->b, SLOT);
			assert_state(sim->a, IBV_QPS_ERR);
			assert_state(sim->b, IBV_QPS_ERR);
			assert_int_equal(sim->b->events[row->event], 1);
			assert_int_equal(count_events(sim->b), 1);
		}
	}
}

static void an_access_error_fails_the_receive_of_a_short_write(void **state)
{
	struct sim *sim = *state;

	use_rule(sim, IBV_QPT_RC, 0, IBV_WC_REM_ACCESS_ERR, "nth=1");
	post_receive(sim->b, 0, 0);
	post(sim->a, IBV_WR_RDMA_WRITE_WITH_IMM, .len_bytes = 8);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_REM_ACCESS_ERR);
	assert_received(sim->b, IBV_WC_LOC_ACCESS_ERR);
	assert_int_equal(count_events(sim->b), 0);
	assert_logged(sim, "injected by a rule of the requester");
}

static void a_rule_can_name_flush_and_atomic_write(void **state)
{
	struct sim *sim = *state;
	union sn_flush_operand flush = { .len_bytes = 300, .type = SN_FLUSH_GLOBAL };

	use_rule(sim, IBV_QPT_RC, 0, IBV_WC_REM_ACCESS_ERR, "opcode=flush");
	post(sim->a, SN_IBV_WR_ATOMIC_WRITE, .swap = 1);
	post(sim->a, SN_IBV_WR_FLUSH, .swap = flush.word);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_SUCCESS);
	assert_completed(sim->a, IBV_WC_REM_ACCESS_ERR);
	assert_logged(sim, "(flush of 300 bytes)", "is injected by --fault");
	use_rule(sim, IBV_QPT_RC, 0, IBV_WC_RETRY_EXC_ERR, "opcode=flush");
	flush.level = SN_FLUSH_MR;
	post(sim->a, SN_IBV_WR_FLUSH, .swap = flush.word);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_RETRY_EXC_ERR);
	assert_logged(sim, "(flush of a whole MR)");
	use_rule(sim, IBV_QPT_RC, 0, IBV_WC_RETRY_EXC_ERR, "opcode=atomic-write");
	post(sim->a, SN_IBV_WR_ATOMIC_WRITE, .swap = 1);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_RETRY_EXC_ERR);
	assert_untouched(sim->b);
	assert_logged(sim, "(atomic write of 8 bytes)");
}

static void a_remote_status_of_a_send_fails_the_peers_receive(void **state)
{
	static const enum ibv_wc_status rows[][2] = {
		{ IBV_WC_REM_INV_REQ_ERR, IBV_WC_LOC_LEN_ERR },
		{ IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR },
	};
	struct sim *sim = *state;

	for_each_row(row, rows) {
		use_rule(sim, IBV_QPT_RC, 0, (*row)[0], "nth=2");
		post_three(sim, IBV_WR_SEND_WITH_IMM);
		assert_second_of_three_failed(sim, (*row)[0]);
		assert_received(sim->b, IBV_WC_SUCCESS);
		assert_received(sim->b, (*row)[1]);
		assert_received(sim->b, IBV_WC_WR_FLUSH_ERR);
		assert_untouched_from(sim->b, 2 * SLOT);
		assert_int_equal(count_events(sim->b), 0);
	}
}

static void a_request_with_an_injected_nak_is_resent_after_a_loss(void **state)
{
	struct sim *sim = *state;

	use_rule(sim, IBV_QPT_RC, 0, IBV_WC_REM_ACCESS_ERR, "nth=1");
	sim_drop_next(sim, SN_OP_WRITE_ONLY);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_REM_ACCESS_ERR);
	assert_logged(sim, "is injected by --fault");
}

static void uc_and_ud_enter_sqe_and_can_resume(void **state)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_UC, IBV_QPT_UD };
	struct sim *sim = *state;

	for_each_row(type, types) {
		use_rule(sim, *type, 0, IBV_WC_LOC_PROT_ERR, "nth=2");
		post_receive(sim->a, 0, SLOT);
		post_three(sim, IBV_WR_SEND);
		assert_second_of_three_failed(sim, IBV_WC_LOC_PROT_ERR);
		assert_no_completion(sim->a);
		assert_state(sim->a, IBV_QPS_SQE);
		assert_received(sim->b, IBV_WC_SUCCESS);
		assert_no_completion(sim->b);
		sim_set_state(sim->a, IBV_QPS_RTS);
		post(sim->a, IBV_WR_SEND, .len_bytes = 8);
		sim_run_until_idle(sim);
		assert_completed(sim->a, IBV_WC_SUCCESS);
		assert_received(sim->b, IBV_WC_SUCCESS);
	}
}

static void a_failed_receive_fails_its_qp_and_on_rc_the_send(void **state)
{
	static const struct {
		enum ibv_qp_type type;
		enum ibv_wr_opcode opcode;
		enum ibv_wc_status of_receive, of_send;
	} rows[] = {
		{ IBV_QPT_RC, IBV_WR_SEND, IBV_WC_LOC_LEN_ERR, IBV_WC_REM_INV_REQ_ERR },
		{ IBV_QPT_RC, IBV_WR_SEND, IBV_WC_LOC_PROT_ERR, IBV_WC_REM_OP_ERR },
		{ IBV_QPT_RC, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_LOC_ACCESS_ERR,
		  IBV_WC_REM_ACCESS_ERR },
		{ IBV_QPT_UC, IBV_WR_SEND, IBV_WC_LOC_QP_OP_ERR, IBV_WC_SUCCESS },
		{ IBV_QPT_UD, IBV_WR_SEND, IBV_WC_LOC_LEN_ERR, IBV_WC_SUCCESS },
	};
	struct sim *sim = *state;

	for_each_row(row, rows) {
		use_rule(sim, row->type, 1, row->of_receive, "opcode=recv,nth=2");
		post_three(sim, row->opcode);
		assert_received(sim->b, IBV_WC_SUCCESS);
		assert_received(sim->b, row->of_receive);
		assert_received(sim->b, IBV_WC_WR_FLUSH_ERR);
		assert_state(sim->b, IBV_QPS_ERR);
		assert_untouched_from(sim->b, row->opcode == IBV_WR_SEND ? SLOT : 2 * SLOT);
		assert_completed(sim->a, IBV_WC_SUCCESS);
		assert_completed(sim->a, row->of_send);
		assert_logged(sim, "receive wr_id 2 fails", "is injected by --fault");
	}
}

static void a_failed_bind_leaves_its_window_unbound(void **state)
{
	struct sim *sim = *state;
	struct sn_mw mw;

	use_rule(sim, IBV_QPT_RC, 0, IBV_WC_MW_BIND_ERR, "nth=1");
	sim_reregister(sim->a, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	assert_int_equal(sn_mw_init(&mw, &sim->a->pd, IBV_MW_TYPE_2), 0);

	uint32_t key = mw.view.rkey;
	struct ibv_send_wr bind = {
		.wr_id = 2,
		.opcode = IBV_WR_BIND_MW,
		.bind_mw = { &(struct ibv_mw){ .rkey = key },
			     ibv_inc_rkey(key),
			     { &(struct ibv_mr){ .lkey = sim->a->mr.lkey }, sim->a->mr.iova, 8,
			       IBV_ACCESS_REMOTE_READ } },
	};

	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8);
	assert_int_equal(sn_qp_post_send(&sim->a->qp, &bind, NULL), 0);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_SUCCESS);
	assert_completed(sim->a, IBV_WC_MW_BIND_ERR);
	assert_int_equal(mw.view.rkey, key);
	assert_logged(sim, "is injected by --fault");
	sn_mw_free(&mw);
}

static void a_rule_hits_only_what_its_filters_and_its_status_allow(void **state)
{
	static const struct {
		enum ibv_qp_type type;
		enum ibv_wr_opcode opcode;
		enum ibv_wc_status status;
		const char *filters;
	} rows[] = {
		{ IBV_QPT_RC, IBV_WR_SEND, IBV_WC_REM_ACCESS_ERR, "" },
		{ IBV_QPT_RC, IBV_WR_RDMA_WRITE, IBV_WC_RNR_RETRY_EXC_ERR, "" },
		{ IBV_QPT_RC, IBV_WR_SEND, IBV_WC_MW_BIND_ERR, "" },
		{ IBV_QPT_RC, IBV_WR_SEND, IBV_WC_RESP_TIMEOUT_ERR, "" },
		{ IBV_QPT_UC, IBV_WR_RDMA_WRITE, IBV_WC_REM_ACCESS_ERR, "" },
		{ IBV_QPT_UD, IBV_WR_SEND, IBV_WC_RETRY_EXC_ERR, "" },
		{ IBV_QPT_RC, IBV_WR_SEND, IBV_WC_LOC_LEN_ERR, "opcode=write+read+recv" },
		{ IBV_QPT_RC, IBV_WR_RDMA_WRITE, IBV_WC_LOC_LEN_ERR, "opcode=write-imm" },
		{ IBV_QPT_RC, IBV_WR_SEND, IBV_WC_LOC_LEN_ERR, "qp=2" },
		{ IBV_QPT_UD, IBV_WR_SEND, IBV_WC_LOC_LEN_ERR, "peer=203.0.113.9" },
	};
	struct sim *sim = *state;

	for_each_row(row, rows) {
		use_rule(sim, row->type, 0, row->status, row->filters);
		post_three(sim, row->opcode);
		assert_completed(sim->a, IBV_WC_SUCCESS);
		assert_completed(sim->a, IBV_WC_SUCCESS);
		assert_silent(sim);
	}
	/* Without opcode=, a rule at the receiver counts no receive. */
	use_rule(sim, IBV_QPT_RC, 1, IBV_WC_LOC_LEN_ERR, "");
	post_three(sim, IBV_WR_SEND);
	assert_state(sim->b, IBV_QPS_RTS);
}

/* A request that cannot end with @status, because the check behind that is not made for it. */
struct spared_request {
	enum ibv_wc_status status;
	enum ibv_wr_opcode opcode;
	uint32_t len_bytes;
	unsigned int flags;
	bool is_receive;
};

static void assert_spared(struct sim *sim, enum ibv_qp_type type, const struct spared_request *row)
{
	use_rule(sim, type, row->is_receive, row->status, row->is_receive ? "opcode=recv" : "");
	if (row->status == IBV_WC_RNR_RETRY_EXC_ERR)
		sim->a->qp.attr.rnr_retry = SN_RNR_RETRY_FOREVER;
	post_receive(sim->b, 0, SLOT);
	post(sim->a, row->opcode, .len_bytes = row->len_bytes, .flags = row->flags);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_SUCCESS);
	assert_state(sim->b, IBV_QPS_RTS);
	assert_silent(sim);
}

static const struct spared_request spared_on_rc_and_srd[] = {
	{ IBV_WC_REM_ACCESS_ERR, .opcode = IBV_WR_RDMA_WRITE },
	{ IBV_WC_REM_ACCESS_ERR, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM },
	{ IBV_WC_REM_ACCESS_ERR, .opcode = IBV_WR_RDMA_READ },
	{ IBV_WC_LOC_PROT_ERR, .opcode = IBV_WR_SEND },
	{ IBV_WC_LOC_PROT_ERR, .opcode = IBV_WR_RDMA_READ },
	{ IBV_WC_LOC_PROT_ERR, IBV_WR_SEND, 8, .flags = IBV_SEND_INLINE },
	{ IBV_WC_LOC_LEN_ERR, .opcode = IBV_WR_SEND },
	{ IBV_WC_LOC_LEN_ERR, IBV_WR_SEND, 8, .flags = IBV_SEND_INLINE },
	{ IBV_WC_REM_INV_REQ_ERR, .opcode = IBV_WR_SEND },
	{ IBV_WC_RNR_RETRY_EXC_ERR, IBV_WR_SEND, .len_bytes = 8 },
	{ IBV_WC_LOC_PROT_ERR, IBV_WR_SEND, .is_receive = true },
	{ IBV_WC_LOC_LEN_ERR, IBV_WR_SEND, .is_receive = true },
	{ IBV_WC_LOC_ACCESS_ERR, IBV_WR_RDMA_WRITE_WITH_IMM, .is_receive = true },
};

static void a_status_spares_a_request_that_skips_its_check(void **state)
{
	for_each_row(row, spared_on_rc_and_srd)
		assert_spared(*state, IBV_QPT_RC, row);
}

static void on_srd_a_status_spares_a_request_that_skips_its_check(void **state)
{
	static const struct spared_request rows[] = {
		{ IBV_WC_REM_INV_REQ_ERR, IBV_WR_RDMA_WRITE, .len_bytes = 8 },
		{ IBV_WC_REM_OP_ERR, IBV_WR_SEND, .len_bytes = 8 },
	};

	for_each_row(row, spared_on_rc_and_srd)
		assert_spared(*state, IBV_QPT_DRIVER, row);
	for_each_row(row, rows)
		assert_spared(*state, IBV_QPT_DRIVER, row);
}

static void an_empty_datagram_can_fail_its_receive_because_of_the_grh(void **state)
{
	static const enum ibv_wc_status statuses[] = { IBV_WC_LOC_LEN_ERR, IBV_WC_LOC_PROT_ERR };
	struct sim *sim = *state;

	for_each_row(status, statuses) {
		use_rule(sim, IBV_QPT_UD, 1, *status, "opcode=recv");
		post_receive(sim->b, 0, SLOT);
		post(sim->a, IBV_WR_SEND, .len_bytes = 0);
		sim_run_until_idle(sim);
		assert_received(sim->b, *status);
		assert_logged(sim, "is injected by --fault");
	}
}

static void an_empty_send_fails_the_peers_receive_without_blaming_its_lkey(void **state)
{
	struct sim *sim = *state;

	use_rule(sim, IBV_QPT_RC, 0, IBV_WC_REM_OP_ERR, "");
	post_receive(sim->b, 0, SLOT);
	post(sim->a, IBV_WR_SEND, .len_bytes = 0);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_REM_OP_ERR);
	assert_received(sim->b, IBV_WC_LOC_QP_OP_ERR);
	assert_logged(sim, "(SEND of 0 bytes) fails with IBV_WC_REM_OP_ERR");
}

static void a_status_that_is_not_delivered_is_not_explained(void **state)
{
	static const struct {
		enum ibv_wc_status status;
		const char *filters;
	} rows[] = {
		{ IBV_WC_REM_OP_ERR, "nth=1" },
		{ IBV_WC_REM_OP_ERR, "nth=2" },
		{ IBV_WC_LOC_PROT_ERR, "nth=2" },
	};
	struct sim *sim = *state;

	for_each_row(row, rows) {
		use_rule(sim, IBV_QPT_RC, 0, row->status, row->filters);
		post(sim->a, IBV_WR_SEND, .len_bytes = 8);
		post(sim->a, IBV_WR_SEND, .len_bytes = 8);
		sim_run_until_idle(sim);
		assert_completed(sim->a, IBV_WC_RNR_RETRY_EXC_ERR);
		assert_completed(sim->a, IBV_WC_WR_FLUSH_ERR);
		assert_int_equal(sim->log_lines, 1);
		assert_logged(sim, "wr_id 1 (SEND of 8 bytes) fails with IBV_WC_RNR_RETRY_EXC_ERR");
	}
}

static void qp_and_peer_select_a_request(void **state)
{
	struct sim *sim = *state;
	char filters[80];

	snprintf(filters, sizeof(filters), "qp=1,nth=2,peer=%s",
		 sn_addr_text(&sim->a->qp.route.dst).text);
	use_rule(sim, IBV_QPT_RC, 0, IBV_WC_RETRY_EXC_ERR, filters);
	post_three(sim, IBV_WR_RDMA_READ);
	assert_second_of_three_failed(sim, IBV_WC_RETRY_EXC_ERR);
}

static void on_srd_a_local_error_waits_for_earlier_requests_and_enters_sqe(void **state)
{
	struct sim *sim = *state;

	use_rule(sim, IBV_QPT_DRIVER, 0, IBV_WC_LOC_PROT_ERR, "nth=2");
	post_three(sim, IBV_WR_SEND);
	assert_second_of_three_failed(sim, IBV_WC_LOC_PROT_ERR);
	assert_state(sim->a, IBV_QPS_SQE);
	assert_received(sim->b, IBV_WC_SUCCESS);
	assert_no_completion(sim->b);
}

static void on_srd_a_remote_error_fails_one_request_and_no_qp(void **state)
{
	static const struct {
		enum ibv_wc_status status;
		uint32_t vendor_err;
	} rows[] = {
		{ IBV_WC_REM_ACCESS_ERR, 7 },	  { IBV_WC_REM_ABORT_ERR, 8 },
		{ IBV_WC_REM_INV_RD_REQ_ERR, 9 }, { IBV_WC_RNR_RETRY_EXC_ERR, 10 },
		{ IBV_WC_REM_INV_REQ_ERR, 11 },	  { IBV_WC_BAD_RESP_ERR, 12 },
		{ IBV_WC_RESP_TIMEOUT_ERR, 13 },  { IBV_WC_REM_OP_ERR, 14 },
	};
	struct sim *sim = *state;

	for_each_row(row, rows) {
		use_rule(sim, IBV_QPT_DRIVER, 0, row->status, "nth=1");
		post_receive(sim->b, 0, 0);
		post(sim->a,
		     row->status == IBV_WC_REM_INV_REQ_ERR ? IBV_WR_SEND
							   : IBV_WR_RDMA_WRITE_WITH_IMM,
		     .len_bytes = 8, .remote_at = 8);
		post(sim->a, IBV_WR_RDMA_WRITE_WITH_IMM, .len_bytes = 8);
		sim_run_until_idle(sim);
		assert_int_equal(assert_completed(sim->a, row->status).vendor_err, row->vendor_err);
		assert_completed(sim->a, IBV_WC_SUCCESS);
		assert_untouched_from(sim->b, 8);
		assert_state(sim->a, IBV_QPS_RTS);
		assert_logged(sim, "is injected by --fault");
	}
}

static void on_srd_a_failed_receive_fails_the_send_too(void **state)
{
	struct sim *sim = *state;

	use_rule(sim, IBV_QPT_DRIVER, 1, IBV_WC_LOC_LEN_ERR, "opcode=recv");
	post_receive(sim->b, 0, SLOT);
	post(sim->a, IBV_WR_SEND, .len_bytes = 8);
	sim_run_until_idle(sim);
	assert_received(sim->b, IBV_WC_LOC_LEN_ERR);
	assert_completed(sim->a, IBV_WC_REM_INV_REQ_ERR);
	assert_untouched(sim->b);
	assert_logged(sim, "is injected by --fault");
}

static void a_wrong_status_or_opcode_is_refused_with_the_valid_forms(NO_STATE)
{
	static const char *const rows[][2] = {
		{ "fail,status=REM_ACCESS", "REM_{ACCESS," },
		{ "fail,status=SUCCESS", "RETRY_EXC_ERR" },
		{ "fail,status=IBV_WC_", "RETRY_EXC_ERR" },
		{ "fail,status=INV_EECN_ERR", "RETRY_EXC_ERR" },
		{ "fail,status=loc_len_err,opcode=ack", "atomic, bind-mw, local-inv or recv" },
		{ "fail,opcode=send,status=rem-access-err", "write, write-imm, read or atomic" },
		{ "fail,status=RETRY_EXC_ERR,opcode=send+recv", "can end with its status" },
	};

	for_each_row(row, rows) {
		const char *wanted = sn_fault_rules_parse(&rules, (*row)[0]);

		require(wanted && strstr(wanted, (*row)[1]), "'%s' must be %s", (*row)[0],
			wanted ? wanted : "refused");
	}
	assert_null(sn_fault_rules_parse(&rules, "fail,status=rem_op_err,opcode=send+read"));
	assert_int_equal(rules.rules->work_request.status, IBV_WC_REM_OP_ERR);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TRANSPORT_TEST(a_status_without_a_nak_fails_rc_and_leaves_the_peer_alone),
		TRANSPORT_TEST(a_remote_status_comes_by_a_nak_that_fails_the_responder),
		TRANSPORT_TEST(an_access_error_fails_the_receive_of_a_short_write),
		TRANSPORT_TEST(a_rule_can_name_flush_and_atomic_write),
		TRANSPORT_TEST(a_remote_status_of_a_send_fails_the_peers_receive),
		SIM_TEST(a_request_with_an_injected_nak_is_resent_after_a_loss),
		SIM_TEST(uc_and_ud_enter_sqe_and_can_resume),
		SIM_TEST(a_failed_receive_fails_its_qp_and_on_rc_the_send),
		SIM_TEST(a_failed_bind_leaves_its_window_unbound),
		SIM_TEST(a_rule_hits_only_what_its_filters_and_its_status_allow),
		SIM_TEST(a_status_spares_a_request_that_skips_its_check),
		SRD_TEST(on_srd_a_status_spares_a_request_that_skips_its_check),
		SIM_TEST(an_empty_datagram_can_fail_its_receive_because_of_the_grh),
		SIM_TEST(an_empty_send_fails_the_peers_receive_without_blaming_its_lkey),
		SIM_TEST(a_status_that_is_not_delivered_is_not_explained),
		SIM_TEST(qp_and_peer_select_a_request),
		SRD_TEST(on_srd_a_local_error_waits_for_earlier_requests_and_enters_sqe),
		SRD_TEST(on_srd_a_remote_error_fails_one_request_and_no_qp),
		SRD_TEST(on_srd_a_failed_receive_fails_the_send_too),
		cmocka_unit_test(a_wrong_status_or_opcode_is_refused_with_the_valid_forms),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
