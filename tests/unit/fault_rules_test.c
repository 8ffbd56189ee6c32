/* The text of --fault, as people type it. */
#include "softnic/netem/rule.h"
#include "tests/harness/test.h"

static struct sn_fault_rules rules;

static const struct sn_fault_rule *parsed(const char *text)
{
	const char *wanted = sn_fault_rules_parse(&rules, text);

	require(!wanted, "'%s' must be %s", text, wanted);
	require(rules.count == 1, "'%s' is %u rules", text, rules.count);
	return rules.rules;
}

static void a_chance_is_exact_in_every_spelling(NO_STATE)
{
	static const struct {
		const char *text;
		uint32_t ppb;
	} rows[] = {
		{ "drop", 1000000000 },
		{ "drop=100%", 1000000000 },
		{ "drop=0%", 0 },
		{ "drop=2%", 20000000 },
		{ "DROP=2%", 20000000 },
		{ " drop = 2 % , ", 20000000 },
		{ "drop=02.00%", 20000000 },
		{ "drop,chance=2%", 20000000 },
		{ "drop=2%;\r\n", 20000000 },
		{ "drop=.5%", 5000000 },
		{ "drop=0.0000001%", 1 },
		{ "none;drop=12.5%", 125000000 },
	};

	for_each_row(row, rows) {
		assert_int_equal(parsed(row->text)->action, SN_FAULT_DROP);
		assert_int_equal(parsed(row->text)->chance_ppb, row->ppb);
	}
}

static void a_time_is_exact_in_every_unit(NO_STATE)
{
	static const struct {
		const char *text;
		uint64_t ns;
	} rows[] = {
		{ "delay=7ns", 7 },
		{ "delay=1.5us", 1500 },
		{ "delay=20\u00b5s", 20000 },
		{ "delay=20\u03bcs", 20000 },
		{ "Delay=2 MS", 2000000 },
		{ "delay=0.000000001s", 1 },
		{ "delay=1.5min", 90 * SN_SECOND_NS },
	};

	for_each_row(row, rows)
		assert_int_equal(parsed(row->text)->delay_ns, row->ns);
}

static void filters_and_several_rules_are_kept_apart(NO_STATE)
{
	const struct sn_fault_rule *rule = rules.rules;

	assert_null(sn_fault_rules_parse(&rules, "drop,nth=3,dir=in; qp_error,after=100,qp=2\n"
						 "port-down,for=1s,after=2s;reorder,for=4"));
	assert_int_equal(rules.count, 4);
	assert_true(rule[0].inbound && rule[0].after.count == 2 && rule[0].span.count == 1);
	assert_true(rule[1].action == SN_FAULT_QP_ERROR && !rule[1].inbound);
	assert_true(rule[1].after.count == 100 && !rule[1].after.ns && rule[1].nth_qp == 2);
	assert_true(rule[2].after.ns == 2 * SN_SECOND_NS && rule[2].span.ns == SN_SECOND_NS);
	assert_true(rule[3].span.count == 4 && !rule[3].span.ns);
	assert_null(sn_fault_rules_parse(&rules, "none"));
	assert_int_equal(rules.count, 0);
}

static void an_opcode_names_its_packets_and_no_others(NO_STATE)
{
	const unsigned int cm_rep = SN_PACKET_CLASS_CM_REQ + SN_CM_REP - SN_CM_REQ;
	const struct {
		const char *text;
		unsigned int in, out;
	} rows[] = {
		{ "drop,opcode=ack", SN_OP_ACK, SN_PACKET_CLASS_NAK },
		{ "drop,opcode=ack", SN_OP_ACK, SN_OP_ATOMIC_ACK },
		{ "drop,opcode=nak", SN_PACKET_CLASS_NAK, SN_OP_ACK },
		{ "drop,opcode=rnr-nak", SN_PACKET_CLASS_RNR_NAK, SN_PACKET_CLASS_NAK },
		{ "drop,opcode=send", SN_UD | SN_OP_SEND_ONLY, SN_PACKET_CLASS_CM_REQ },
		{ "drop,opcode=read", SN_OP_READ_REQUEST, SN_OP_READ_RESPONSE_ONLY },
		{ "drop,opcode=read-response", SN_OP_READ_RESPONSE_MIDDLE, SN_OP_READ_REQUEST },
		{ "drop,opcode=flush", SN_OP_FLUSH, SN_OP_READ_REQUEST },
		{ "drop,opcode=atomic-write", SN_OP_ATOMIC_WRITE, SN_OP_WRITE_ONLY },
		{ "drop,opcode=atomic", SN_OP_FETCH_ADD, SN_OP_ATOMIC_ACK },
		{ "drop,opcode=write-last", SN_UC | SN_OP_WRITE_LAST, SN_OP_WRITE_LAST_IMM },
		{ "drop,opcode=RC_WRITE_LAST", SN_OP_WRITE_LAST, SN_UC | SN_OP_WRITE_LAST },
		{ "drop,opcode=request", SN_OP_WRITE_MIDDLE, SN_PACKET_CLASS_NAK },
		{ "drop,opcode=response", SN_PACKET_CLASS_RNR_NAK, cm_rep },
		{ "drop,opcode=cm", cm_rep, SN_UD | SN_OP_SEND_ONLY },
		{ "drop,opcode=cm-rep", cm_rep, SN_PACKET_CLASS_CM_REQ },
		{ "drop,opcode=send + write", SN_OP_WRITE_ONLY, SN_OP_ACK },
	};

	for_each_row(row, rows) {
		const struct sn_packet_class_set *set = &parsed(row->text)->packet_class;

		require(sn_packet_class_is_in(set, row->in) &&
				!sn_packet_class_is_in(set, row->out),
			"%s", row->text);
	}
}

static void a_mistake_is_refused_with_the_right_form(NO_STATE)
{
	static const char *const rows[][2] = {
		{ "", "none, or one of drop" },
		{ " ; ", "none, or one of drop" },
		{ "loss=2%", "one of drop[=P%], duplicate" },
		{ "opcode=ack,drop", "one of drop" },
		{ "drop=2", "percent sign" },
		{ "drop=0.02", "percent sign" },
		{ "drop=0,5%", "drop=0.5%" },
		{ "drop=", "percent sign" },
		{ "drop=-1%", "from 0% to 100%" },
		{ "drop=100.1%", "from 0% to 100%" },
		{ "drop=1e1%", "from 0% to 100%" },
		{ "drop=0.00000001%", "from 0% to 100%" },
		{ "drop=18446744073709551618%", "from 0% to 100%" },
		{ "drop=2% delay=1ms", "percent sign" },
		{ "drop=2%,delay=1ms", "give --fault again" },
		{ "drop=2%,chance=1%", "one chance" },
		{ "drop,nth=1,nth=2", "each filter once" },
		{ "drop,ntth=1", "The filters are opcode=NAME" },
		{ "drop,nth", "The filters are" },
		{ "drop,nth=0", "from 1" },
		{ "drop,nth=1.000", "whole number" },
		{ "drop,nth=2,after=1s", "does not combine nth= with after= or for=" },
		{ "drop,after=1,000", "The filters are" },
		{ "drop,after=2m", "ns, us, ms, s or min" },
		{ "drop,for=0s", "above 0" },
		{ "drop,opcode=akc", "send, write, read" },
		{ "drop,opcode=ack+", "joined by +" },
		{ "drop,qp=0x4849c8", "QP numbers differ" },
		{ "drop,dir=both", "out or in" },
		{ "drop,peer=example.org", "IPv4 or IPv6 address" },
		{ "drop,peer=192.0.2.1+", "joined by +" },
		{ "drop,device=softnic8", "softnic0 to softnic7" },
		{ "drop,device=softnic10", "softnic0 to softnic7" },
		{ "drop,errno=EIO", "belong to the action fail" },
		{ "fail", "fail,verb=reg_mr,nth=3" },
		{ "fail,verb=reg_mr,dir=in", "fail with verb=NAME and no filters but" },
		{ "fail,verb=reg_mr,status=REM_ACCESS_ERR",
		  "fail with status=NAME and no filters but" },
		{ "port-down,peer=192.0.2.1", "device=NAME" },
		{ "device-fatal,nth=2", "device-fatal with no filters but" },
		{ "delay", "delay=2ms" },
		{ "delay=2", "delay=2ms" },
		{ "delay=5%", "chance=5%" },
		{ "delay=1441min", "up to a day" },
		{ "qp-error,for=1s", "without for" },
		{ "port-down=1%", "port-down,after=2s,for=1s" },
		{ "port-down,for=10", "for=TIME" },
		{ "drop;drop;drop;drop;drop;drop;drop;drop;drop;drop;drop;drop;drop;drop;drop;drop;"
		  "drop",
		  "at most 16" },
	};
	char long_text[4096] = "";

	for_each_row(row, rows) {
		const char *wanted = sn_fault_rules_parse(&rules, (*row)[0]);

		require(wanted, "'%s' is accepted", (*row)[0]);
		assert_contains(wanted, (*row)[1]);
		assert_int_equal(rules.count, 0);
	}
	memset(long_text, ' ', sizeof(long_text) - 1);
	assert_string_equal(sn_fault_rules_parse(&rules, long_text), "shorter than 2048 bytes");
}

static void any_text_is_refused_or_gives_sound_rules(NO_STATE)
{
	static const char *const pieces[] = { "drop", "delay", "port-down", ",",   ",",	 "=",	"=",
					      "nth",  "for",   "after",	    "1",   "99", ".",	"%",
					      "ms",   ";",     " ",	    "ack", "qp", "\xff" };
	unsigned int accepted = 0;
	uint64_t seed = 1;

	for (int i = 0; i < 100000; i++) {
		char text[128] = "", *at = text;

		for (uint32_t left = 1 + random_below(&seed, 8); left; left--)
			at = stpcpy(at, random_pick(&seed, pieces));
		accepted += !sn_fault_rules_parse(&rules, text);
		for (const struct sn_fault_rule *r = rules.rules; r < rules.rules + rules.count;
		     r++)
			require(r->action < SN_FAULT_ACTIONS && r->chance_ppb <= SN_CERTAIN_PPB &&
					!(r->after.ns && r->after.count),
				"'%s'", text);
	}
	assert_true(accepted > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		PLAIN_TEST(a_chance_is_exact_in_every_spelling),
		PLAIN_TEST(a_time_is_exact_in_every_unit),
		PLAIN_TEST(filters_and_several_rules_are_kept_apart),
		PLAIN_TEST(an_opcode_names_its_packets_and_no_others),
		PLAIN_TEST(a_mistake_is_refused_with_the_right_form),
		PLAIN_TEST(any_text_is_refused_or_gives_sound_rules),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
