/* A local receiver that is stopped costs its senders no packet and no retry. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "tests/harness/verbs/explanations.h"
#include "tests/harness/verbs/fixture.h"
#include "tests/harness/verbs/process.h"
#include "tests/harness/verbs/work.h"

enum {
	MESSAGES = 1500, /* of each kind. Together they exceed any ring or socket buffer. */
	MESSAGE_BYTES = 4 * KIB,
	GRH_BYTES = 40
};

enum {
	UD,
	UC,
	RC,
	KINDS
};

static struct shared_state {
	struct address parent[KINDS], child[KINDS];
	atomic_bool is_ready;
} * shared_state;

static struct end ends[KINDS];

static void open_ends(struct ibv_pd *pd, struct address *addresses)
{
	static const enum ibv_qp_type types[] = {
		[UD] = IBV_QPT_UD, [UC] = IBV_QPT_UC, [RC] = IBV_QPT_RC
	};

	for (int kind = 0; kind < KINDS; kind++) {
		end_open(&ends[kind], pd,
			 &(struct end_options){ .type = types[kind], .depth = 2 * MESSAGES });
		ends[kind].has_no_retry = true;
		addresses[kind] = end_address(&ends[kind]);
	}
}

static void receive_all_in_order(void *arg)
{
	struct fixture fixture;

	(void)arg;
	fixture_open(&fixture);
	open_ends(fixture.pd, shared_state->child);
	for (int kind = 0; kind < KINDS; kind++) {
		end_connect(&ends[kind], shared_state->parent[kind]);
		for (int i = 0; i < 2 * MESSAGES; i++)
			post_recv(&ends[kind], GRH_BYTES + MESSAGE_BYTES);
	}
	shared_state->is_ready = true;
	for (int kind = 0; kind < KINDS; kind++)
		for (uint32_t i = 0; i < 2 * MESSAGES; i++)
			assert_int_equal(expect_completion(&ends[kind], IBV_WC_SUCCESS).imm_data,
					 i);
}

static void post_numbered(struct ibv_ah *ah, uint32_t first)
{
	for (uint32_t number = first; number < first + MESSAGES; number++) {
		struct ibv_send_wr wr = { .opcode = IBV_WR_SEND_WITH_IMM,
					  .imm_data = number,
					  .wr.ud = { ah, shared_state->child[UD].qpn, QKEY } };

		for (int kind = 0; kind < KINDS; kind++)
			assert_int_equal(try_post(&ends[kind], wr, MESSAGE_BYTES), 0);
	}
}

static void expect_sent(int kind, int count)
{
	while (count--)
		expect_completion(&ends[kind], IBV_WC_SUCCESS);
}

static void every_message_arrives_in_order_and_datagrams_complete_meanwhile(void **state)
{
	struct fixture *fixture = *state;

	shared_state = map_shared(sizeof(*shared_state));
	open_ends(fixture->pd, shared_state->parent);

	pid_t child = child_start(receive_all_in_order, NULL);

	await(shared_state->is_ready, "the child did not connect");
	for (int kind = 0; kind < KINDS; kind++)
		end_connect(&ends[kind], shared_state->child[kind]);

	struct ibv_ah_attr route = end_route(&ends[UD], shared_state->child[UD].gid);
	struct ibv_ah *ah = ibv_create_ah(fixture->pd, &route);

	kill(child, SIGSTOP);
	assert_true(WIFSTOPPED(child_wait(child)));
	post_numbered(ah, 0);
	expect_sent(UD, MESSAGES);
	expect_sent(UC, MESSAGES);

	/* These must not overtake the packets that the daemon still holds. */
	kill(child, SIGCONT);
	post_numbered(ah, MESSAGES);
	expect_sent(UD, MESSAGES);
	expect_sent(UC, MESSAGES);
	expect_sent(RC, 2 * MESSAGES);
	assert_int_equal(child_wait(child), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DEVICE_TEST(every_message_arrives_in_order_and_datagrams_complete_meanwhile),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
