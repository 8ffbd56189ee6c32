/* The values of verb= and errno= in a rule. */
#include "softnic/netem/rule.h"
#include "tests/harness/test.h"

static struct sn_fault_rules rules;

/* Parse fail,verb=@rest, and return NULL or what the rule must be. */
static const char *try_parse(const char *rest)
{
	char text[SN_RULE_TEXT_BYTES];

	snprintf(text, sizeof(text), "fail,verb=%s", rest);
	return sn_fault_rules_parse(&rules, text);
}

static const struct sn_call_failure *parsed(const char *rest)
{
	const char *wanted = try_parse(rest);

	require(!wanted, "'%s' must be %s", rest, wanted);
	return &rules.rules[0].call;
}

static unsigned int count_calls(const struct sn_call_failure *failure)
{
	unsigned int count = 0;

	for (enum sn_call call = 0; call < SN_CALLS; call++)
		count += sn_call_failure_includes(failure, call);
	return count;
}

static void expect_only(const char *name, enum sn_call call)
{
	require(sn_call_failure_includes(parsed(name), call) && count_calls(parsed(name)) == 1,
		"%s is not %s alone", name, sn_call_traits[call].name);
}

static void each_call_has_its_name_with_and_without_the_prefix(NO_STATE)
{
	for (enum sn_call call = 0; call < SN_CALLS; call++) {
		const char *name = sn_call_traits[call].name;

		expect_only(name, call);
		assert_int_equal(sn_call_of_function(name), call);
		assert_non_null(strerrorname_np(sn_call_failure_errno(parsed(name), call)));
		if (call != SN_CALL_EFADV_QUERY_DEVICE)
			expect_only(strchr(name, '_') + 1, call);
	}
}

static void a_variant_stands_for_its_call(NO_STATE)
{
	expect_only("reg_mr_iova2", SN_CALL_REG_MR);
	expect_only(" Ibv-Reg-MR ", SN_CALL_REG_MR);
	expect_only("efadv_create_qp_ex", SN_CALL_CREATE_QP);
	expect_only("rdma_create_qp", SN_CALL_CREATE_QP);
	expect_only("wr_complete", SN_CALL_POST_SEND);
	expect_only("ibv_start_poll", SN_CALL_POLL_CQ);
	expect_only("create_cq+create_cq_ex", SN_CALL_CREATE_CQ);
	assert_int_equal(sn_call_of_function("_ibv_query_gid_ex"), SN_CALL_QUERY_GID);
}

static void the_groups_divide_all_calls(NO_STATE)
{
	unsigned int sum = count_calls(parsed("setup"));

	assert_true(sn_call_failure_includes(parsed("setup"), SN_CALL_CM_CONNECT));
	assert_true(sn_call_failure_includes(parsed("data"), SN_CALL_POLL_CQ));
	assert_true(sn_call_failure_includes(parsed("teardown"), SN_CALL_DEREG_MR));
	sum += count_calls(parsed("data"));
	sum += count_calls(parsed("teardown"));
	assert_int_equal(sum, SN_CALLS);
	assert_int_equal(count_calls(parsed("setup+data+teardown")), SN_CALLS);
	assert_int_equal(count_calls(parsed("any")), SN_CALLS);
}

static void an_errno_is_a_name_or_a_number(NO_STATE)
{
	assert_int_equal(sn_call_failure_errno(parsed("reg_mr"), SN_CALL_REG_MR), ENOMEM);
	assert_int_equal(parsed("reg_mr,errno=efault")->err, EFAULT);
	assert_int_equal(parsed("reg_mr,errno=5")->err, EIO);
	assert_int_equal(parsed("reg_mr,errno=ENOTSUP")->err, EOPNOTSUPP);
	assert_int_equal(parsed("reg_mr,errno=EWOULDBLOCK")->err, EAGAIN);
	assert_int_equal(sn_call_failure_errno(parsed("any,errno=EIO"), SN_CALL_GET_DEVICE_LIST),
			 ENOSYS);
}

static void a_mistake_is_refused_with_the_valid_forms(NO_STATE)
{
	static const struct {
		const char *rest, *words;
	} rows[] = {
		{ "reg_rm", "such as ibv_reg_mr," },
		{ "ibv_connect", "such as rdma_connect," },
		{ "reg_mr+creat_qp", "such as ibv_create_qp," },
		{ "rdma_reslove_addr", "such as rdma_resolve_addr," },
		{ "", "any, setup, data or teardown" },
		{ "reg_mr+", "joined by +" },
		{ "rdma_create_event_channel_and_a_long_tail_of_more_words", "lists the calls" },
		{ "get_cq_event", "not ibv_get_cq_event, which softnic cannot make fail" },
		{ "reg_mr,errno=ENOMEN", "such as ENOMEM" },
		{ "reg_mr,errno=0", "such as ENOMEM" },
		{ "reg_mr,errno=-12", "such as ENOMEM" },
		{ "reg_mr,errno=4000", "such as ENOMEM" },
		{ "reg_mr,errno=", "such as ENOMEM" },
	};

	for_each_row(row, rows) {
		const char *wanted = try_parse(row->rest);

		require(wanted, "'%s' was accepted", row->rest);
		assert_contains(wanted, row->words);
	}
}

static void the_longest_refusal_is_not_cut_off(NO_STATE)
{
	char text[200];
	struct sn_why why;

	snprintf(text, sizeof(text), "fail,verb=rdma_create_event_channe%120s", "");
	assert_false(sn_fault_rules_load(&rules, text, &why));
	assert_contains(why.text, "rdma_create_event_channel,");
	assert_contains(why.text, "lists the calls");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		PLAIN_TEST(each_call_has_its_name_with_and_without_the_prefix),
		PLAIN_TEST(a_variant_stands_for_its_call),
		PLAIN_TEST(the_groups_divide_all_calls),
		PLAIN_TEST(an_errno_is_a_name_or_a_number),
		PLAIN_TEST(a_mistake_is_refused_with_the_valid_forms),
		PLAIN_TEST(the_longest_refusal_is_not_cut_off),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
