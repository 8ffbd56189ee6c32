/* Feeds mutated copies of real CM messages to a connection at each of its stages. */
#include "tests/harness/sim/cm.h"
#include "tests/fuzz/input.h"

enum {
	MAX_STEPS = 32
};

static void forge(struct cm_fabric *fabric, struct input *input)
{
	uint8_t choice = take_byte(input);
	unsigned int from = choice & 1;
	struct sn_cm_message message = fabric->last[SN_CM_REQ + (choice >> 1 & 3)];
	struct sn_packet packet = sn_cm_packet(0);
	uint8_t mad[SN_MAD_BYTES];

	message.kind = SN_CM_REQ + (choice >> 3) % (SN_CM_SIDR_REP - SN_CM_REQ + 1);
	message.private_bytes = 0;
	sn_cm_encode(mad, &message);
	take_changes(input, mad, sizeof(mad));
	packet.payload = mad;
	cm_inject_packet(fabric, from, !from, &packet);
}

static void forget_events(struct cm_fabric *fabric)
{
	for (unsigned int i = 0; i < fabric->id_count; i++)
		fabric->ids[i]->event_count = fabric->ids[i]->events_read = 0;
	sim_clear_log(fabric->sim);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len_bytes)
{
	static const enum sn_cm_state states[] = { SN_CM_REQ_SENT, SN_CM_REP_RECEIVED,
						   SN_CM_ESTABLISHED };
	struct input input = { bytes, len_bytes };
	struct sim *sim = sim_new(1);
	struct cm_fabric *fabric = cm_fabric_new(sim);

	cm_bring_to(fabric, states[take_byte(&input) % SN_ARRAY_SIZE(states)]);
	for (int step = 0; input.left_bytes && step < MAX_STEPS; step++) {
		forge(fabric, &input);
		forget_events(fabric);
		if (take_byte(&input) % 8 == 1)
			sim_run_for(sim, 30 * SN_SECOND_NS);
		forget_events(fabric);
	}
	cm_fabric_free(fabric);
	sim_free(sim);
	return 0;
}
