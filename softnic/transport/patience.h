/*
 * How long an RC requester bears a silent peer, beyond its retries. Hardware answers for a process
 * that is stopped or starved, and our NIC is stopped with it. A local process shows a pulse while
 * it runs, so its silence counts only then. Of a remote one we know nothing, so it gets a fixed
 * time.
 */
#ifndef SOFTNIC_TRANSPORT_PATIENCE_H
#define SOFTNIC_TRANSPORT_PATIENCE_H

#include "softnic/util/util.h"

struct sn_qp;

/* A running process has a pulse every second, even if it is idle. */
#define SN_ABSENCE_NS (2 * SN_SECOND_NS)

/* Zeroed whenever the peer answers. */
struct sn_patience {
	uint64_t silent_since_ns;
	uint64_t absent_since_ns;
	uint32_t pulse; /* at the last try */
	uint32_t timeouts;
	bool knows_pulse;
	bool is_waiting; /* with no retry left */
	bool seems_gone;
};

enum sn_verdict_on_peer {
	SN_PEER_IS_LOST,
	SN_PEER_NEEDS_TIME,	/* wait another timeout */
	SN_PEER_NEEDS_A_RESEND, /* at no cost */
	SN_PEER_IS_BACK,	/* it gets all its retries anew */
};

/* The requester is about to send again. */
void sn_patience_note_try(struct sn_qp *qp);

/* The retries are used up. */
enum sn_verdict_on_peer sn_patience_judge(struct sn_qp *qp);

/*
 * Its last answers may have been on their way at one look, so a process has ended at the second.
 * Never for a QP of rdma_cm, whose program must hear of the disconnect first, as on hardware.
 */
bool sn_patience_has_peer_ended(struct sn_qp *qp);

#endif
