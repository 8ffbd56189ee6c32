/*
 * The state of a QP of type RC, UC or UD.
 *
 * A SEND on RC passes four steps. requester.c cuts the WQE into packets. At the peer, responder.c
 * stores them and completes a receive, and responses.c sends the ACK. Back at the sender,
 * completer.c completes the WQE. retry.c resends what is not acknowledged. UC and UD use the same
 * requester, which completes a WQE as soon as its last packet has left.
 */
#ifndef SOFTNIC_CORE_RC_STATE_H
#define SOFTNIC_CORE_RC_STATE_H

#include "softnic/core/objects/injection.h"
#include "softnic/core/objects/qp.h"
#include "softnic/core/port/liveness.h"

/* The most packets that the requester asks for in one READ request. */
enum {
	SN_MAX_READ_PIECE_PACKETS = 1024
};

/*
 * The requester numbers its packets with a 64-bit sequence whose low 24 bits are the PSN, so no
 * comparison has to allow for wrapping. A READ takes one number for each packet of its response.
 */
struct sn_requester {
	/* These keep the order acked_seq <= next_seq <= sent_seq <= posted_seq. */
	uint64_t acked_seq;  /* the first packet that is not acknowledged */
	uint64_t next_seq;   /* the next packet to send; it is behind @sent_seq during a resend */
	uint64_t sent_seq;   /* the first packet that has never been sent */
	uint64_t posted_seq; /* the first packet of the next WQE to be posted */
	uint64_t requested_seq;	 /* the packet after the last one that requested an ACK */
	uint32_t next_index;	 /* the send queue's index of the WQE that holds @next_seq */
	uint32_t rd_atomics;	 /* the READ and atomic requests from @acked_seq to @next_seq */
	uint32_t copy_slot;	 /* on UD, the last slot that sn_payload_copy_early() was given */
	uint32_t inflight_bytes; /* this QP's part of what is in flight to its peer */

	uint8_t retries_left;
	uint8_t rnr_retries_left;
	uint8_t long_rnr_count; /* how many messages have had to wait for the longest RNR timer */
	bool gap_reported; /* a gap at @acked_seq has caused a resend; more reports are ignored */
	bool timed_out;	   /* a timeout has passed since @acked_seq last moved */
	bool stalled;	   /* the QP has given up its share of cwnd, and sends nothing new */
	bool ever_answered;
	bool other_psn_seen;  /* a response has come for a PSN that was not outstanding */
	uint32_t other_psn;   /* the PSN that the sender of that response expects */
	bool ack_unrequested; /* the last packet holds part of cwnd, and requested no ACK */
	bool timed_when_idle; /* little else was in flight at @timed_since_ns */
	uint32_t overloads;   /* kept for sn_liveness_take_overload() */

	/* Which ICRC the peer wants in a FLUSH; see wire/rxe_flush.h. */
	bool flushes_for_rxe;
	bool flush_icrc_changed;  /* the oldest flush has left with both */
	bool flush_icrc_is_known; /* a flush that left with only one has been answered */

	/* The pending WQE that a rule has hit, or NULL. The later ones will be flushed. */
	const struct sn_send_wqe *injected_wqe;
	struct sn_injection injection; /* what the rule asks for */

	/* This is zeroed whenever the peer acknowledges something new or sends an RNR NAK. */
	struct sn_silence {
		uint64_t since_ns;
		uint32_t timeouts;
		uint64_t retry_spent_ns; /* when a retry was last spent, or 0 */
		uint64_t switch_drops;	 /* sn_link_switch_drops() at the last resend */
		bool is_overdue; /* the timeout has passed, but a peer on this host is behind */
		struct sn_liveness liveness;
	} silence;

	/* Each of these times is 0 while it does not apply. */
	uint64_t timeout_at_ns;	 /* when the local ACK timeout expires */
	uint64_t probe_at_ns;	 /* when a loss probe is sent */
	uint64_t probe_delay_ns; /* the wait before a probe, which doubles with each */
	uint64_t stall_at_ns;	 /* when @stalled is set */
	uint64_t liveness_at_ns; /* when the liveness check takes its next step */
	uint64_t rnr_until_ns;	 /* when the wait after an RNR NAK ends */
	uint64_t rnr_since_ns; /* when endless RNR retries began; SN_NEVER once that is explained */
	uint64_t timed_since_ns; /* when the round trip that is being measured began */
	uint64_t timed_seq;	 /* that round trip ends when @acked_seq reaches this */

	/*
	 * A ring of the sequence numbers at which the unanswered READ and atomic requests end. A
	 * resend must keep them, because a responder accepts it only within a request that it has
	 * seen.
	 */
	uint32_t oldest_rd_atomic;
	uint64_t rd_atomic_ends[SN_MAX_READ_DEPTH];
};

/*
 * A responder resource holds one READ, atomic, flush or atomic write. It is kept after the response
 * has left, so that a duplicate of the request is not executed again.
 */
struct sn_resp_resource {
	uint32_t first_psn;
	uint32_t packets;
	uint32_t msn;
	uint8_t opcode; /* of the request */
	bool answered;	/* the whole response has been sent at least once */
	/* The other fields describe the part of the response that has yet to be sent. */
	bool is_pending;
	bool begun;
	uint32_t psn;
	uint32_t rkey;
	uint32_t left_bytes;
	union {
		uint64_t va;	   /* for a READ */
		uint64_t original; /* the value that an atomic found */
	};
};

struct sn_responder {
	uint32_t expected_psn;
	uint32_t msn;	  /* the message sequence number, which counts completed requests */
	bool established; /* a request has arrived in sequence */
	bool nak_sent;	  /* @expected_psn has had a NAK, so later packets are dropped silently */

	/* The kind of message that has begun: SN_IS_SEND or SN_IS_WRITE, or 0 between messages. */
	unsigned int message;
	uint32_t received_bytes;
	uint64_t write_va;
	uint32_t write_rkey;
	uint32_t write_bytes;

	/* One ACK or NAK covers every earlier request. It leaves after the pending responses. */
	bool ack_pending;
	uint8_t ack_syndrome;
	uint32_t ack_psn;

	uint32_t pending_resources; /* how many of @resources are pending */
	uint64_t resource_count;    /* how many have ever been used; @resources is a ring */
	struct sn_resp_resource resources[SN_MAX_READ_DEPTH];
};

/* The @transport_state of the QP. */
struct sn_rc_state {
	struct sn_requester requester;
	struct sn_responder responder;
};

/* Return the requester of @qp, whose transport must be RC, UC or UD. */
static inline struct sn_requester *sn_requester_of(const struct sn_qp *qp)
{
	return &((struct sn_rc_state *)qp->transport_state)->requester;
}

/* Return the responder of @qp, whose transport must be RC, UC or UD. */
static inline struct sn_responder *sn_responder_of(const struct sn_qp *qp)
{
	return &((struct sn_rc_state *)qp->transport_state)->responder;
}

/* Give up the message that has begun at @resp. The next message reuses its receive. */
static inline void sn_responder_abandon_message(struct sn_responder *resp)
{
	resp->message = 0;
	resp->received_bytes = 0;
}

#endif
