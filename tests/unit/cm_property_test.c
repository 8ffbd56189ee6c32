/* Random calls over a link that loses, repeats and reorders. */
#include "tests/harness/sim/cm.h"

enum {
	CLIENTS = 6,
	CALLS = 120,
	EVENT_TYPES = SN_CM_EVENT_TIMEWAIT_EXIT + 1
};

#define EVENT(name) (1U << SN_CM_EVENT_##name)
#define FAILURES (EVENT(REJECTED) | EVENT(UNREACHABLE))

/* A DREQ or a REJ may overtake the RTU, so ESTABLISHED may be missing. */
static const unsigned int may_follow[EVENT_TYPES] = {
	[SN_CM_EVENT_ADDR_RESOLVED] = EVENT(ROUTE_RESOLVED),
	[SN_CM_EVENT_ROUTE_RESOLVED] = EVENT(CONNECT_RESPONSE) | EVENT(ESTABLISHED) | FAILURES,
	[SN_CM_EVENT_CONNECT_REQUEST] = EVENT(ESTABLISHED) | EVENT(DISCONNECTED) | FAILURES,
	[SN_CM_EVENT_CONNECT_RESPONSE] = EVENT(DISCONNECTED) | EVENT(REJECTED),
	[SN_CM_EVENT_ESTABLISHED] = EVENT(DISCONNECTED) | EVENT(REJECTED),
	[SN_CM_EVENT_DISCONNECTED] = EVENT(TIMEWAIT_EXIT),
};

static unsigned int seen[EVENT_TYPES];

static void check_order(const struct cm_id *id)
{
	for (unsigned int i = 1; i < id->event_count; i++) {
		enum sn_cm_event_type before = id->events[i - 1].type, type = id->events[i].type;

		require(may_follow[before] >> type & 1, "event %d follows %d", type, before);
		seen[type]++;
	}
}

/* Make the call that a correct program would make next. */
static void make_next_call(struct cm_id *id)
{
	struct sn_cm_id *core = &id->core;
	struct sn_cm_message conn_param = { .qpn = core->local_id & SN_24_BITS };

	if (core->state == SN_CM_ROUTE_RESOLVED)
		assert_int_equal(sn_cm_connect(core, &conn_param), 0);
	else if (core->state == SN_CM_REQ_RECEIVED)
		assert_int_equal(sn_cm_accept(core, &conn_param), 0);
	else if (core->state == SN_CM_REP_RECEIVED)
		assert_int_equal(sn_cm_establish(core), 0);
	else
		assert_int_equal(sn_cm_disconnect(core), 0);
}

static void call_at_random(struct cm_id *id, uint64_t *seed)
{
	struct sn_cm_message conn_param = { 0 };

	switch (random_below(seed, 32)) {
	case 0:
		cm_destroy(id);
		break;
	case 1:
		sn_cm_reject(&id->core, &conn_param);
		break;
	case 2:
		sn_cm_accept(&id->core, &conn_param);
		break;
	case 3:
		sn_cm_establish(&id->core);
		break;
	case 4:
		sn_cm_notify_established(&id->core);
		break;
	case 5:
		sn_cm_disconnect(&id->core);
		break;
	default:
		make_next_call(id);
	}
}

static bool is_open(const struct cm_id *id)
{
	return !id->destroyed && id->core.state != SN_CM_LISTENING &&
	       id->core.state != SN_CM_CLOSED;
}

/* Every id that is not closed must have something for its program to do, or a timer. */
static void close_all_ids(struct cm_fabric *fabric)
{
	bool any_open = true;

	for (int round = 0; any_open; round++) {
		require(round < 200, "an id hangs");
		any_open = false;
		for (unsigned int i = 0; i < fabric->id_count; i++) {
			if (is_open(fabric->ids[i])) {
				any_open = true;
				make_next_call(fabric->ids[i]);
			}
		}
		sim_run_for(fabric->sim, 10 * SN_SECOND_NS);
	}
}

static void scenario(struct sim *sim)
{
	static const uint64_t pauses_ns[] = { 0, 5 * SN_US_NS, SN_MS_NS, 5 * SN_SECOND_NS };
	static const uint32_t percents[] = { 0, 10, 50 };
	struct cm_fabric *fabric = cm_fabric_new(sim);
	enum sn_port_space space = random_percent(&sim->seed, 80) ? SN_SPACE_TCP : SN_SPACE_UDP;

	sim->faults.drop = random_pick(&sim->seed, percents);
	sim->faults.duplicate = random_pick(&sim->seed, percents);
	sim->faults.reorder = random_pick(&sim->seed, percents);
	cm_prepare(fabric, space);
	for (int i = 1; i < CLIENTS; i++)
		cm_resolve(cm_id_new(fabric, i % 2, space), "192.0.2.2", CM_PORT);
	for (int i = 0; i < CALLS; i++) {
		struct cm_id *id = fabric->ids[random_below(&sim->seed, fabric->id_count)];

		if (!id->destroyed && id != fabric->listener)
			call_at_random(id, &sim->seed);
		sim_run_for(sim, random_pick(&sim->seed, pauses_ns));
		sim_clear_log(sim);
	}
	close_all_ids(fabric);
	for (unsigned int i = 0; i < fabric->id_count; i++)
		check_order(fabric->ids[i]);
	cm_fabric_free(fabric);
}

static void events_keep_their_order_and_no_id_hangs(NO_STATE)
{
	sim_for_seeds(400, scenario);
	/*
	 * Together the seeds must reach every outcome under test. A single replayed seed need not.
	 */
	if (!getenv("SIM_SEEDS"))
		assert_true(seen[SN_CM_EVENT_ESTABLISHED] && seen[SN_CM_EVENT_REJECTED] &&
			    seen[SN_CM_EVENT_UNREACHABLE] && seen[SN_CM_EVENT_TIMEWAIT_EXIT]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SEEDED_TEST(events_keep_their_order_and_no_id_hangs),
	};

	return cmocka_run_group_tests_name("cm_property", tests, NULL, NULL);
}
