/*
 * verbs-compare: two processes run every RC and UD operation, each side in each role, and compare
 * every byte and every defined completion field. It uses public verbs only, so it runs on any
 * device.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/harness/client_server/report.h"
#include "tests/harness/programs/verbs_compare/cases.h"
#include "tests/harness/verbs/deadline.h"
#include "tests/harness/verbs/fail.h"

static const struct test_case {
	const char *name;
	const char *summary;
	case_function *run;
	enum op_kind kind;
	bool needs_one_host; /* unless it is named */
} cases[] = {
	{ "send", "SEND, from 0 bytes to the largest size", case_sizes, .kind = OP_SEND },
	{ "send-imm", "the same with immediate data", case_sizes, .kind = OP_SEND_IMM },
	{ "write", "RDMA WRITE, from 0 bytes to the largest size", case_sizes, .kind = OP_WRITE },
	{ "write-imm", "the same with immediate data", case_sizes, .kind = OP_WRITE_IMM },
	{ "read", "RDMA READ, from 0 bytes to the largest size", case_sizes, .kind = OP_READ },
	{ "atomics", "compare-and-swap, hit and miss, and fetch-and-add", .run = case_atomics },
	{ "sges", "1 to 30 SGEs, cut differently on either side", .run = case_sges },
	{ "inline", "inline data, overwritten right after the post", .run = case_inline },
	{ "unsignaled", "runs of requests with no completion", .run = case_unsignaled },
	{ "fence", "a READ, then a fenced WRITE or SEND of what it read", .run = case_fence },
	{ "pipeline", "250 mixed operations at once", .run = case_pipeline },
	{ "reads", "64 READs at once", .run = case_reads },
	{ "mtus", "every path MTU, or only that of -m", .run = case_mtus },
	{ "psn-wrap", "PSNs that pass 2^24", .run = case_psn_wrap },
	{ "iova", "regions registered at a chosen address", .run = case_iova },
	{ "last-byte", "a target that spins on a WRITE's last byte", .run = case_last_byte },
	{ "duplex", "both directions of one QP at once", .run = case_duplex },
	{ "many-qps", "64 QPs at once", .run = case_many_qps },
	{ "threads", "4 threads with a QP each, in one context", .run = case_threads },
	{ "ud", "datagrams, their GRH, and replies to its source", .run = case_ud },
	{ "ud-burst", "2000 datagrams with no loss; only if named or if the GIDs are equal",
	  case_ud_burst, .needs_one_host = true },
};

#define CASE_COUNT (sizeof(cases) / sizeof(cases[0]))

static void print_help(void)
{
	puts("  -s MAX_BYTES     largest message, up to 1G (4M)\n"
	     "  --only CASE,...  run just these cases, and fail if the devices cannot\n\n"
	     "Cases:");
	for (size_t i = 0; i < CASE_COUNT; i++)
		printf("  %-11s %s\n", cases[i].name, cases[i].summary);
}

static size_t find_case(const char *name, size_t len)
{
	for (size_t i = 0; i < CASE_COUNT; i++)
		if (strlen(cases[i].name) == len && !strncmp(cases[i].name, name, len))
			return i;
	options_fail("no case is named '%.*s'", (int)len, name);
}

/* Returns one bit for each case in the list. */
static uint64_t parse_cases(const char *list)
{
	uint64_t named = 0;

	while (list) {
		const char *end = strchrnul(list, ',');

		named |= 1ULL << find_case(list, end - list);
		list = *end ? end + 1 : NULL;
	}
	return named;
}

/* Returns NULL if the case ran with at least one side as the initiator, or else why it did not. */
static const char *run_in_both_roles(const struct side *side, size_t index)
{
	const char *skip_reasons[2];

	for (int server_initiates = 0; server_initiates < 2; server_initiates++) {
		/*
		 * A case's data does not depend on which others run, so --only repeats a failure.
		 */
		uint64_t random = (side->options.seed * CASE_COUNT + index) * 2 + server_initiates;
		struct case_params params = {
			.side = side,
			.is_initiator = side_is_client(side) != server_initiates,
			.seed = random_next(&random),
			.kind = cases[index].kind,
		};

		skip_reasons[server_initiates] = cases[index].run(&params);
	}
	/* Neither side reports success until the other has checked its bytes. */
	oob_barrier(&side->oob);
	return skip_reasons[0] ? skip_reasons[1] : NULL;
}

static void run_case(const struct side *side, size_t index, bool named)
{
	bool one_host = !memcmp(side->gid.raw, side->peer_gid.raw, sizeof(side->gid.raw));
	const char *skip_reason = "the two sides have different GIDs";
	int64_t start_ms = now_ms();

	report_set_case(cases[index].name);
	if (named || one_host || !cases[index].needs_one_host)
		skip_reason = run_in_both_roles(side, index);
	if (skip_reason && named) {
		report_set_step("cannot run");
		test_fail("%s", skip_reason);
	}
	if (skip_reason)
		printf("%-11s skipped: %s\n", cases[index].name, skip_reason);
	else
		printf("%-11s ok (%" PRId64 " ms)\n", cases[index].name, now_ms() - start_ms);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	static const struct program program = { "only", 4 << 20, print_help };
	struct options options = options_parse(&program, argc, argv);
	uint64_t named = parse_cases(options.own_value);
	struct side side = side_open(&options);

	oob_agree(&side.oob, "--only", named);
	for (size_t i = 0; i < CASE_COUNT; i++)
		if (!named || (named >> i & 1))
			run_case(&side, i, named != 0);
	report_set_case("clean-up");
	side_close(&side);
	return EXIT_SUCCESS;
}
