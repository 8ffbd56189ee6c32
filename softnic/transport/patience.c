#include "softnic/transport/patience.h"

#include "softnic/objects/qp.h"

static uint32_t peer_range(const struct sn_qp *qp)
{
	return sn_qpn_range(qp->attr.dest_qp_num);
}

void sn_patience_note_try(struct sn_qp *qp)
{
	struct sn_patience *patience = &qp->requester.patience;

	patience->knows_pulse =
		sn_nic_feel_pulse(qp->nic, &qp->route, peer_range(qp), &patience->pulse);
}

static enum sn_verdict_on_peer judge_local(struct sn_qp *qp, uint32_t pulse)
{
	struct sn_patience *patience = &qp->requester.patience;
	uint64_t since_ns = patience->absent_since_ns;

	if (!patience->knows_pulse || pulse == patience->pulse) {
		patience->knows_pulse = true;
		patience->pulse = pulse;
		patience->absent_since_ns = since_ns ? since_ns : qp->nic->now_ns;
		return SN_PEER_NEEDS_TIME;
	}
	if (!since_ns)
		return SN_PEER_IS_LOST;
	/* It may only now be reading what we sent. */
	patience->absent_since_ns = 0;
	return qp->nic->now_ns - since_ns > SN_ABSENCE_NS ? SN_PEER_IS_BACK : SN_PEER_NEEDS_TIME;
}

enum sn_verdict_on_peer sn_patience_judge(struct sn_qp *qp)
{
	struct sn_nic *nic = qp->nic;
	uint32_t pulse;

	if (sn_nic_feel_pulse(nic, &qp->route, peer_range(qp), &pulse))
		return judge_local(qp, pulse);
	if (!qp->route.local &&
	    nic->now_ns - qp->requester.patience.silent_since_ns < nic->min_timeout_ns)
		return SN_PEER_NEEDS_A_RESEND;
	return SN_PEER_IS_LOST;
}

bool sn_patience_has_peer_ended(struct sn_qp *qp)
{
	struct sn_patience *patience = &qp->requester.patience;
	bool seemed_gone = patience->seems_gone;

	patience->seems_gone = !sn_nic_is_range_held(qp->nic, peer_range(qp));
	return seemed_gone && patience->seems_gone && !sn_cm_has_id_for(qp->nic, qp->qpn);
}
