/*
 * Holds a QP to the rate that DCQCN gives it. Its requests and its READ responses share that rate.
 * A QP at line rate costs one test here, and needs no timer.
 */
#ifndef SOFTNIC_CORE_PORT_PACING_H
#define SOFTNIC_CORE_PORT_PACING_H

#include "softnic/core/objects/qp.h"

enum sn_paced_side {
	SN_PACED_REQUESTS,
	SN_PACED_RESPONSES
};

/* What a packet takes on Ethernet beyond its payload, from the preamble to the gap after it. */
enum {
	SN_WIRE_OVERHEAD_BYTES = 82
};

/* Do what sn_pacing_admits() does, for a QP that is below line rate. */
bool sn_pacing_admits_limited(struct sn_qp *qp, enum sn_paced_side side, uint32_t *allowed_bytes);

/*
 * Return whether @side of @qp may send now, and lower *@allowed_bytes to what its rate allows. One
 * packet may leave even if that is 0. After false, the QP's timer fires when it should ask again.
 */
static inline bool sn_pacing_admits(struct sn_qp *qp, enum sn_paced_side side,
				    uint32_t *allowed_bytes)
{
	return !sn_dcqcn_is_limiting(&qp->ecn.dcqcn) ||
	       sn_pacing_admits_limited(qp, side, allowed_bytes);
}

/* Charge @qp for the @packets that it has just sent, which had @payload_bytes in all. */
static inline void sn_pacing_charge(struct sn_qp *qp, uint32_t packets, uint32_t payload_bytes)
{
	if (sn_dcqcn_is_limiting(&qp->ecn.dcqcn))
		sn_dcqcn_on_send(&qp->ecn.dcqcn, payload_bytes + packets * SN_WIRE_OVERHEAD_BYTES);
}

/* Cut the rate of @qp, because a CNP has arrived for it. */
void sn_pacing_on_cnp(struct sn_qp *qp);

/* Return the rate to which @qp is limited now, or 0 if it is at line rate. */
uint64_t sn_pacing_rate_bps(const struct sn_qp *qp);

/*
 * Return how much longer than on an empty network the connected @qp may have to wait for its next
 * response, because of queues, the peer's port and the peer's pacing. @awaits_read says whether
 * that may be a READ response. Returns 0 without --network.
 */
uint64_t sn_pacing_response_slack_ns(const struct sn_qp *qp, bool awaits_read);

#endif
