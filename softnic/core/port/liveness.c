#include "softnic/core/port/liveness.h"

#include "softnic/core/nic.h"

#define LOCK_CHECK_NS SN_SECOND_NS

/*
 * The daemon frees a range after it has sent what the process owed. It may be missing, or a bare
 * clone() may keep the connection to it open. So a range also counts as free if its lock, which
 * costs a system call to test, is free at two checks in a row.
 */
static bool has_process_ended(struct sn_nic *nic, struct sn_liveness *inquiry, uint32_t qpn_block)
{
	if (!nic->ops->read_heartbeat(nic, qpn_block).is_leased)
		return true;
	if (!inquiry->checked_ns)
		inquiry->checked_ns = nic->now_ns;
	if (nic->now_ns - inquiry->checked_ns < LOCK_CHECK_NS)
		return false;

	bool was_unlocked = inquiry->was_unlocked;

	inquiry->checked_ns = nic->now_ns;
	inquiry->was_unlocked = !sn_nic_is_block_held(nic, qpn_block);
	return was_unlocked && inquiry->was_unlocked;
}

static void ask_for_heartbeat(struct sn_nic *nic, struct sn_liveness *inquiry, uint32_t qpn_block,
			      enum sn_liveness_phase phase)
{
	inquiry->ticket = nic->ops->request_heartbeat(nic, qpn_block);
	inquiry->phase = phase;
}

static bool has_heartbeat(struct sn_nic *nic, const struct sn_liveness *inquiry, uint32_t qpn_block)
{
	return nic->ops->read_heartbeat(nic, qpn_block).ticket >= inquiry->ticket;
}

void sn_liveness_step(struct sn_nic *nic, struct sn_liveness *inquiry, uint32_t peer_qpn)
{
	uint32_t qpn_block = sn_qpn_block(peer_qpn);

	if (!inquiry->has_ended && has_process_ended(nic, inquiry, qpn_block)) {
		inquiry->has_ended = true;
		ask_for_heartbeat(nic, inquiry, nic->qpn_block, SN_LIVENESS_ASKED_SELF);
	} else if (inquiry->phase == SN_LIVENESS_UNASKED) {
		ask_for_heartbeat(nic, inquiry, qpn_block, SN_LIVENESS_ASKED_PEER);
	} else if (inquiry->phase == SN_LIVENESS_ASKED_PEER) {
		if (has_heartbeat(nic, inquiry, qpn_block))
			ask_for_heartbeat(nic, inquiry, nic->qpn_block, SN_LIVENESS_ASKED_SELF);
	} else if (has_heartbeat(nic, inquiry, nic->qpn_block)) {
		inquiry->phase = SN_LIVENESS_SILENT;
	}
}

bool sn_liveness_take_overload(struct sn_nic *nic, uint32_t qpn, uint32_t peer_qpn, uint32_t *seen)
{
	uint32_t before = *seen;

	*seen = nic->ops->count_overloads(nic, qpn, sn_qpn_block(peer_qpn));
	return *seen != before;
}
