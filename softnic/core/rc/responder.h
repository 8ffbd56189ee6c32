/*
 * The responder of a connected QP. For RC it executes requests in order and once each, and
 * replies.h sends its answers. For UC it answers nothing, and drops a message that it cannot
 * finish.
 */
#ifndef SOFTNIC_CORE_RC_RESPONDER_H
#define SOFTNIC_CORE_RC_RESPONDER_H

#include "softnic/core/profile.h"
#include "wire/packet.h"

struct sn_qp;

/* A READ or an atomic, kept after its answer so that a duplicate gets the same one. */
struct sn_resp_resource {
	uint32_t first_psn;
	uint32_t packets;
	uint32_t msn;
	bool atomic;
	bool answered; /* in full, at least once */
	/* What is still to send. */
	bool owed;
	bool begun;
	uint32_t psn;
	uint32_t rkey;
	uint32_t left_bytes;
	union {
		uint64_t va;
		uint64_t original;
	};
};

struct sn_responder {
	uint32_t expected_psn;
	uint32_t msn;
	bool established;
	bool nak_sent; /* for expected_psn; later packets are dropped in silence */

	/* The message that has begun: SN_IS_SEND or SN_IS_WRITE, or 0 between messages. */
	unsigned int message;
	uint32_t received_bytes;
	uint64_t write_va;
	uint32_t write_rkey;
	uint32_t write_bytes;

	/* One ACK or NAK stands for all that came before it, and follows the owed fetches. */
	bool ack_owed;
	uint8_t ack_syndrome;
	uint32_t ack_psn;
	struct sn_owed_ack *ack_record; /* owed_acks.h; NULL if it has none */

	uint32_t owed_responses;
	uint64_t resource_count; /* ever; the newest is at (resource_count - 1) % SN_MAX_READ_DEPTH
				  */
	struct sn_resp_resource fetches[SN_MAX_READ_DEPTH];
};

void sn_responder_receive(struct sn_qp *qp, const struct sn_packet *packet);

#endif
