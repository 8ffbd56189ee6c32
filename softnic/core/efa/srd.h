/*
 * EFA's two services: SRD, which is reliable, at most once and unordered, and its UD, whose
 * datagrams are longer than our packets. docs/profiles.md has the wire format, which is our own.
 *
 * A message travels in chunks, and a chunk in fragments of one packet each. Between two QPs there
 * are a few lanes, each with one chunk at a time. The responder remembers the newest chunk of each
 * lane, and so executes none twice. It answers a whole chunk, and the requester resends a whole
 * one.
 */
#ifndef SOFTNIC_CORE_EFA_SRD_H
#define SOFTNIC_CORE_EFA_SRD_H

#include "softnic/core/objects/qp.h"
#include "wire/srd.h"

enum {
	SN_SRD_RDMA_FRAGMENTS = 8,
	SN_SRD_UNKNOWN_AHN = 0xffff,
};

/* A requester gives up on a chunk after the first. The responder remembers for at least the second.
 */
#define SN_SRD_TIMEOUT_NS (10 * SN_SECOND_NS)
#define SN_SRD_MEMORY_NS (60 * SN_SECOND_NS)

/* Give a new QP, which has its send queue, @qp->srd. Returns 0 or ENOMEM. */
int sn_srd_init(struct sn_qp *qp);
void sn_srd_free(struct sn_qp *qp);

/* Forget every request, with no completion. */
void sn_srd_reset(struct sn_qp *qp);

/* Requests end in any order, so a WQE lies in any free slot of the send queue. */
struct sn_send_wqe *sn_srd_free_wqe(struct sn_qp *qp);

/* That WQE has been filled and counted as posted. */
void sn_srd_enqueue(struct sn_qp *qp, const struct sn_posting *posting);

void sn_srd_flush(struct sn_qp *qp);

/* Whether a request has begun and not ended. */
bool sn_srd_is_busy(const struct sn_qp *qp);

/* Ask for a turn, in which all is sent that may be. */
void sn_srd_wake(struct sn_qp *qp);
void sn_srd_take_turn(struct sn_qp *qp);

/*
 * Send what only lags. On hardware that would have left long before a QP is destroyed or a process
 * ends, and AWS's own software counts on it.
 */
void sn_srd_flush_delayed(struct sn_qp *qp);

void sn_srd_on_timer(struct sn_qp *qp);

/* @qp is that of the packet's dest_qpn, or NULL. */
void sn_srd_take_request(struct sn_nic *nic, struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
			 const struct sn_packet *packet);
void sn_srd_take_response(struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
			  const struct sn_packet *packet);

/*
 * The process is ending: repeat each recent ACK that a wire or a fault rule may have lost.
 * EFA outlives a process and answers the resend, so programs exit right after their last receive.
 */
void sn_srd_repeat_acks(struct sn_nic *nic);

/* Free what the responder remembers. */
void sn_srd_forget_flows(struct sn_nic *nic);

#endif
