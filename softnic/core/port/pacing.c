#include "softnic/core/port/pacing.h"

static void update_dcqcn(struct sn_qp *qp)
{
	const struct sn_nic *nic = qp->nic;

	sn_dcqcn_update(&qp->ecn.dcqcn, nic->now_ns, nic->late_ns - qp->ecn.seen_late_ns);
	qp->ecn.seen_late_ns = nic->late_ns;
}

bool sn_pacing_admits_limited(struct sn_qp *qp, enum sn_paced_side side, uint32_t *allowed_bytes)
{
	struct sn_ecn_state *ecn = &qp->ecn;

	update_dcqcn(qp);
	if (!sn_dcqcn_is_limiting(&ecn->dcqcn))
		return true;

	uint64_t until_ns = sn_dcqcn_wait_until_ns(&ecn->dcqcn);

	/* While both sides wait for credit they take turns, whichever the scheduler asks first. */
	if (!until_ns && ecn->is_waiting[!side] && ecn->last_side == side) {
		ecn->is_waiting[!side] = false;
		until_ns = qp->nic->now_ns + 1;
	}
	ecn->is_waiting[side] = until_ns;
	if (until_ns) {
		sn_timer_fire_by(&qp->nic->timers, &qp->timer, until_ns);
		return false;
	}
	ecn->last_side = side;
	*allowed_bytes = sn_min(*allowed_bytes, (uint64_t)ecn->dcqcn.credit_bytes);
	return true;
}

void sn_pacing_on_cnp(struct sn_qp *qp)
{
	update_dcqcn(qp);
	sn_dcqcn_on_cnp(&qp->ecn.dcqcn, sn_nic_line_bps(qp->nic), qp->nic->now_ns);
}

uint64_t sn_pacing_rate_bps(const struct sn_qp *qp)
{
	struct sn_dcqcn dcqcn = qp->ecn.dcqcn;

	sn_dcqcn_update(&dcqcn, qp->nic->now_ns, 0);
	return dcqcn.rate_bps;
}

uint64_t sn_pacing_response_slack_ns(const struct sn_qp *qp, bool awaits_read)
{
	const struct sn_network_traits *network = &qp->nic->network;

	if (!network->rate_bps)
		return network->max_rtt_ns;

	/* The peer's port may first send a request and a response for each of the other QPs. */
	uint64_t round_bits =
		UINT64_C(16) * (qp->peer->qp_count - 1) * (qp->mtu_bytes + SN_WIRE_OVERHEAD_BYTES);
	bool may_be_paced = awaits_read && network->wants_ect && sn_cc_has_dcqcn(network->cc);

	return network->max_rtt_ns + round_bits * SN_SECOND_NS / network->rate_bps +
	       (may_be_paced ? sn_dcqcn_max_gap_ns(network->rate_bps) : 0);
}
