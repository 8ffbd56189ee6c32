/* The fixture of a simulated test, and the assertions that it ends with. */
#ifndef TESTS_HARNESS_SIM_EXPECT_H
#define TESTS_HARNESS_SIM_EXPECT_H

#include "tests/harness/sim/end.h"

/*
 * Declare a test whose state is a struct sim with its ends a and b connected by RC. The test fails
 * if a NIC logs a line that assert_logged() does not claim, because a correct program gets no
 * output.
 */
#define SIM_TEST(function) cmocka_unit_test_setup_teardown(function, sim_setup, sim_teardown)

/* Declare a test twice: as a SIM_TEST, and as a HOLDING_TEST. */
#define TRANSPORT_TEST(function) \
	SIM_TEST(function), HOLDING_TEST(#function " (held ACKs)", function)

/* Declare a SIM_TEST called @name, whose NICs hold their ACKs back for a while. */
#define HOLDING_TEST(name, function) \
	((struct CMUnitTest){ name, function, sim_setup_holding, sim_teardown, NULL })

/* Declare a SIM_TEST whose ends a and b are SRD QPs under the profile efa. */
#define SRD_TEST(function) cmocka_unit_test_setup_teardown(function, sim_setup_srd, sim_teardown)

/* The setup of SRD_TEST: store in @state a simulator with a pair of SRD ends. */
int sim_setup_srd(void **state);

/* The setup of SIM_TEST: store in @state a simulator with a connected pair of RC ends. */
int sim_setup(void **state);

/* The setup of HOLDING_TEST: call sim_setup(), and make the NICs hold their ACKs. */
int sim_setup_holding(void **state);

/*
 * Free the simulator in @state. Fails the test if a line is unclaimed, including one that a NIC
 * holds for its program's end.
 */
int sim_teardown(void **state);

/*
 * Run @scenario in a new simulator for each of @default_count seeds, starting at 1. The variables
 * SIM_SEED and SIM_SEEDS replace the first seed and the count.
 */
void sim_for_seeds(uint64_t default_count, void (*scenario)(struct sim *sim));

/* The teardown of SEEDED_TEST: if a scenario has failed, print how to repeat it. */
int sim_name_failed_seed(void **state);

/* Declare a test that calls sim_for_seeds(). */
#define SEEDED_TEST(function) cmocka_unit_test_teardown(function, sim_name_failed_seed)

/* Poll a send completion of @end, which must have @status and come in order, and return it. */
#define assert_completed(end, status) sim_expect_wc(end, false, status, __FILE__, __LINE__)

/* Poll a receive completion of @end, which must have @status and come in order, and return it. */
#define assert_received(end, status) sim_expect_wc(end, true, status, __FILE__, __LINE__)

/*
 * Poll one completion from @end's receive CQ if @receive, or else its send CQ, and return it. Fails
 * the test, naming @file and @line, unless it has @status and a higher wr_id than the last.
 */
struct ibv_wc sim_expect_wc(struct sim_end *end, bool receive, enum ibv_wc_status status,
			    const char *file, int line);

/* Poll the completions of all sends that @end has posted, and fail unless each is a success. */
void assert_all_completed(struct sim_end *end);

/* Fail the test if either CQ of @end holds a completion. */
#define assert_no_completion(end) \
	assert_int_equal(sn_cq_count(&(end)->send_cq) + sn_cq_count(&(end)->recv_cq), 0)

/* Fail the test unless @end's QP is in @state. */
#define assert_state(end, state) assert_int_equal(sn_qp_state(&(end)->qp), state)

/*
 * Fail the test unless the unclaimed lines contain each of the given phrases, and claim them all.
 */
#define assert_logged(sim, ...) sim_expect_logged(sim, (const char *const[]){ __VA_ARGS__, NULL })

/*
 * Fail the test unless the unclaimed lines contain each of @phrases, a list that ends in NULL. Then
 * claim all the lines.
 */
void sim_expect_logged(struct sim *sim, const char *const *phrases);

/* Discard the unclaimed lines, and reset each NIC's limit on repeated lines. */
void sim_clear_log(struct sim *sim);

/* Fail the test if a NIC has logged a line that is not claimed. */
#define assert_silent(sim) require(!(sim)->log_lines, "a NIC logged: %s", (sim)->log_text)

/* Fail the test unless @to's memory at @to_at holds what @from's held at @from_at at first. */
#define assert_copied(to, to_at, from, from_at, len_bytes) \
	assert_true(memcmp((to)->memory + (to_at), (from)->original + (from_at), len_bytes) == 0)

/* Fail the test if @end's memory has changed at or after the offset @at. */
#define assert_untouched_from(end, at) assert_copied(end, at, end, at, (end)->memory_bytes - (at))

/* Fail the test if @end's memory has changed. */
#define assert_untouched(end) assert_untouched_from(end, 0)

#endif
