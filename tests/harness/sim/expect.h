/* The fixture of a simulated test, and the assertions that it ends with. */
#ifndef TESTS_HARNESS_SIM_EXPECT_H
#define TESTS_HARNESS_SIM_EXPECT_H

#include "tests/harness/sim/end.h"

/*
 * The test's state is a struct sim whose ends a and b are connected by RC. The test fails if a NIC
 * said anything that assert_said() did not claim: a correct program gets no output.
 */
#define SIM_TEST(function) cmocka_unit_test_setup_teardown(function, sim_setup, sim_teardown)

/* The same twice, the second time with NICs that hold their ACKs. */
#define TRANSPORT_TEST(function) \
	SIM_TEST(function), HOLDING_TEST(#function " (held ACKs)", function)
#define HOLDING_TEST(name, function) \
	((struct CMUnitTest){ name, function, sim_setup_holding, sim_teardown, NULL })

/* The same, but a and b are SRD QPs under the profile efa. */
#define SRD_TEST(function) cmocka_unit_test_setup_teardown(function, sim_setup_srd, sim_teardown)

int sim_setup_srd(void **state);
int sim_setup(void **state);
int sim_setup_holding(void **state);
int sim_teardown(void **state);

/* Run @scenario in a fresh simulator for each of a range of seeds, and name the one that fails. */
void sim_for_seeds(uint64_t default_count, void (*scenario)(struct sim *sim));
int sim_name_failed_seed(void **state);
#define SEEDED_TEST(function) cmocka_unit_test_teardown(function, sim_name_failed_seed)

/* Poll one send or receive completion, which must have @status and come in order. */
#define assert_completed(end, status) sim_expect_wc(end, false, status, __FILE__, __LINE__)
#define assert_received(end, status) sim_expect_wc(end, true, status, __FILE__, __LINE__)
struct ibv_wc sim_expect_wc(struct sim_end *end, bool receive, enum ibv_wc_status status,
			    const char *file, int line);

/* Every send that was posted and not yet polled succeeded. */
void assert_all_completed(struct sim_end *end);

#define assert_no_completion(end) \
	assert_int_equal(sn_cq_count(&(end)->send_cq) + sn_cq_count(&(end)->recv_cq), 0)
#define assert_state(end, state) assert_int_equal(sn_qp_state(&(end)->qp), state)

/* The sentences so far hold each of these phrases. They are then forgotten. */
#define assert_said(sim, ...) sim_expect_said(sim, (const char *const[]){ __VA_ARGS__, NULL })
void sim_expect_said(struct sim *sim, const char *const *phrases);
void sim_forget_said(struct sim *sim);
#define assert_silent(sim) require(!(sim)->said_count, "a NIC said: %s", (sim)->said)

/* @to now holds what @from held at first. */
#define assert_copied(to, to_at, from, from_at, len_bytes) \
	assert_true(memcmp((to)->memory + (to_at), (from)->original + (from_at), len_bytes) == 0)
#define assert_untouched_from(end, at) assert_copied(end, at, end, at, (end)->memory_bytes - (at))
#define assert_untouched(end) assert_untouched_from(end, 0)

#endif
