/* Finds the flows whose DSCP changes, and the packets that were captured with two DSCPs. */
#include <netinet/ip.h>

#include "decode/congestion.h"

static uint32_t *remarked_count(struct dec_congestion *congestion, uint8_t one, uint8_t other)
{
	return &congestion->remarked[sn_min(one, other)][sn_max(one, other)];
}

void dec_dscp_compare_copy(struct dec_congestion *congestion, const struct dec_record *first,
			   const struct dec_record *copy)
{
	if (first->tos >> 2 != copy->tos >> 2)
		++*remarked_count(congestion, first->tos >> 2, copy->tos >> 2);
}

/*
 * A NIC may give ACKs and READ responses a class of their own. A datagram takes its class from its
 * address handle, so the datagrams of one QP may differ.
 */
void dec_dscp_check(struct dec_sender *sender, const struct dec_packet *packet)
{
	struct dec_dscp_state *state = &sender->dscps[!!(packet->flags & SN_IS_RESPONSE)];
	uint8_t tos = packet->record.tos, dscp = tos >> 2;

	if (!dec_packet_is_data(packet) || packet->flags & SN_HAS_DETH)
		return;
	if (!state->packets++) {
		state->first_tos = tos;
		state->last_dscp = dscp;
	}
	if (dscp != state->last_dscp && !state->changes++) {
		state->first_change = packet->index;
		state->changed_tos = tos;
	}
	if (dscp != state->first_tos >> 2) {
		state->changed_packets++;
		state->last_changed_ns = packet->record.time_ns;
	}
	state->last_dscp = dscp;
}

/*
 * If packets are remarked between two capture points, the DSCP seems to change wherever one point
 * missed a packet. Many packets then show with both DSCPs.
 */
static void judge_flow(struct dec_analysis *analysis, const struct dec_dscp_state *state,
		       struct dec_connection *connection, int side)
{
	struct dec_congestion *congestion = analysis->congestion;
	uint8_t before = state->first_tos >> 2, after = state->changed_tos >> 2;
	uint32_t rarer = sn_min(state->changed_packets, state->packets - state->changed_packets);
	uint32_t seen_with_both = *remarked_count(congestion, before, after);

	if (2 * (uint64_t)seen_with_both >= rarer)
		return;

	struct dec_finding finding = {
		DEC_PROBLEM_DSCP, dec_packet_time_ns(analysis, state->first_change),
		state->last_changed_ns,
		.dscp = { before, after,
			  IPTOS_ECN(state->first_tos) && !IPTOS_ECN(state->changed_tos),
			  state->changes, state->changed_packets }
	};

	congestion->changed[sn_min(before, after)] |= UINT64_C(1) << sn_max(before, after);
	dec_member_add(congestion, &(struct dec_member){ connection, state->first_change, side });
	dec_finding_add(congestion, &finding);
}

void dec_dscp_judge(struct dec_analysis *analysis)
{
	for (uint32_t i = 0; i < 2 * analysis->connection_count; i++) {
		const struct dec_dscp_state *states = analysis->congestion->senders[i].dscps;
		const struct dec_dscp_state *state = states[0].changes ? &states[0] : &states[1];

		if (state->changes)
			judge_flow(analysis, state, analysis->connections[i / 2], (int)(i % 2));
	}
}
