/*
 * EFA's two transports. SRD is reliable and unordered, and executes each request at most once.
 * EFA's UD is unreliable, and its datagrams may be longer than one packet. docs/profiles.md has the
 * wire format, which is our own.
 *
 * A message travels in chunks, and a chunk in fragments of one packet each. Between two QPs there
 * are SN_SRD_SLOTS slots, each of which carries one chunk at a time. The responder remembers the
 * newest chunk of each slot, so it executes no chunk twice. It acknowledges a whole chunk, and the
 * requester resends a whole chunk.
 */
#ifndef SOFTNIC_CORE_EFA_SRD_H
#define SOFTNIC_CORE_EFA_SRD_H

#include "softnic/core/objects/qp.h"
#include "wire/srd.h"

/* The most fragments in one chunk of a READ or a WRITE. A SEND is always one chunk. */
enum {
	SN_SRD_RDMA_FRAGMENTS = 8
};

/* The requester gives up on a chunk that has had no response for this long. */
#define SN_SRD_TIMEOUT_NS (10 * SN_SECOND_NS)

/* The responder remembers an idle requester for at least this long. */
#define SN_SRD_MEMORY_NS (60 * SN_SECOND_NS)

/* Allocate the transport state of a new QP that has its send queue. Returns 0 or ENOMEM. */
int sn_srd_init(struct sn_qp *qp);

/* Free the transport state of @qp, which must have no pending request. */
void sn_srd_free(struct sn_qp *qp);

/* Forget every request of @qp without a completion. */
void sn_srd_reset(struct sn_qp *qp);

/*
 * Put @posting, which has passed sn_qp_validate_send(), in a free WQE of @qp, and schedule the QP.
 * In SQE the request is flushed at once. One that is too long fails at once, and moves the QP to
 * SQE.
 */
void sn_srd_post(struct sn_qp *qp, const struct sn_posting *posting);

/* Complete every pending request of @qp with IBV_WC_WR_FLUSH_ERR. */
void sn_srd_flush(struct sn_qp *qp);

/* Return whether a request of @qp has begun and has not completed. */
bool sn_srd_is_busy(const struct sn_qp *qp);

/* Schedule every path of @qp that has requests for the next transmit. */
void sn_srd_wake(struct sn_qp *qp);

/*
 * Send on each scheduled path of @qp all that its slots, its cwnd and the link allow. If the port
 * has a rate, send one packet, and schedule @qp again.
 */
void sn_srd_transmit(struct sn_qp *qp);

/*
 * Send now the requests of @qp that were delayed only to be reordered. On hardware they would have
 * left long before a QP is destroyed or a process ends, and AWS's own software relies on that.
 */
void sn_srd_flush_delayed(struct sn_qp *qp);

/*
 * Resend the chunks of @qp that are due, fail the paths that have timed out, and end the waits that
 * are over. It does nothing unless the QP is in RTS or SQD.
 */
void sn_srd_on_timer(struct sn_qp *qp);

/*
 * Process one fragment of a request, and respond once its chunk is whole or has failed. @qp is the
 * QP that @packet names, in any state, or NULL if there is none.
 */
void sn_srd_receive_request(struct sn_nic *nic, struct sn_qp *qp,
			    const struct sn_ip_udp_info *ip_udp, const struct sn_packet *packet);

/* Process an ACK, a NAK or a READ response for @qp. One for no open chunk is only counted. */
void sn_srd_receive_response(struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
			     const struct sn_packet *packet);

/*
 * Repeat each recent ACK that a network or a fault rule may have lost, because the process is
 * ending. A real EFA outlives the process and answers a resend, so programs exit right after their
 * last receive.
 */
void sn_srd_repeat_acks(struct sn_nic *nic);

/* Free all that the responder of @nic remembers about requesters. */
void sn_srd_free_flows(struct sn_nic *nic);

#endif
