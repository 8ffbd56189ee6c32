/*
 * The requester turns WQEs into packets. completer.h takes their responses, and retry.h decides
 * when to go back.
 *
 * Packets are numbered by a 64-bit sequence whose low 24 bits are the PSN, so nothing here wraps.
 * A READ takes one number for each packet of its response.
 */
#ifndef SOFTNIC_CORE_RC_REQUESTER_H
#define SOFTNIC_CORE_RC_REQUESTER_H

#include "softnic/core/objects/wq.h"
#include "softnic/core/port/liveness.h"

struct sn_qp;

struct sn_requester {
	/* acked_seq <= next_seq <= sent_seq <= posted_seq; each is the first that is not yet so */
	uint64_t acked_seq;
	uint64_t next_seq; /* behind sent_seq after going back */
	uint64_t sent_seq;
	uint64_t posted_seq;
	uint32_t next_index; /* of the WQE that next_seq is in */
	uint32_t fetches;    /* READ and atomic requests from acked_seq to next_seq */
	uint32_t charge;     /* this QP's part of its peer's in_flight */

	uint8_t retries_left;
	uint8_t rnr_retries_left;
	uint8_t long_stalls; /* messages that met the longest RNR timer */
	bool gap_reported;   /* we went back for a gap at acked_seq, so ignore more word of it */
	bool timed_out;	     /* since the last progress */
	bool stalled;	     /* silent for long, so it gave up its charge and sends nothing new */
	bool ever_answered;
	bool other_psn_seen; /* in a response to nothing that we sent */
	uint32_t other_psn;
	bool unasked;	    /* the last packet sent did not ask for an ACK */
	uint32_t overloads; /* for sn_liveness_take_overload() */

	/* Zeroed whenever the peer answers. */
	struct sn_silence {
		uint64_t since_ns;
		uint32_t timeouts;
		bool is_overdue; /* the timeout has passed, but a local peer is behind */
		struct sn_liveness inquiry;
	} silence;

	/* Each 0 while it does not apply. */
	uint64_t timeout_at_ns;
	uint64_t probe_at_ns;
	uint64_t probe_delay_ns;
	uint64_t stall_at_ns;
	uint64_t look_at_ns; /* the next step of the inquiry about a local peer */
	uint64_t rnr_until_ns;
	uint64_t rnr_since_ns;
	uint64_t timed_since_ns; /* a round trip is being timed, until timed_seq is acknowledged */
	uint64_t timed_seq;
};

void sn_requester_start(struct sn_qp *qp, uint64_t first_seq);
void sn_requester_stop(struct sn_qp *qp);

/* Number the WQE that was just posted, and ask for a turn. */
void sn_requester_enqueue(struct sn_qp *qp, struct sn_send_wqe *wqe);

/* Ask for a turn, if there is anything to send. */
void sn_requester_wake(struct sn_qp *qp);
void sn_requester_take_turn(struct sn_qp *qp);

/*
 * If a full link cut a turn short, send one packet that asks for an ACK. It needs no room in the
 * window, which nothing else might ever reopen.
 */
void sn_requester_end_cut_turn(struct sn_qp *qp);

/* Send again from the oldest packet that is not acknowledged. */
void sn_requester_go_back(struct sn_qp *qp);

/* Give the peer's window back what this QP holds of it. */
void sn_requester_release(struct sn_qp *qp);

/* The end of the READ or atomic request that packet @nth of @wqe belongs to. */
uint32_t sn_requester_rd_atomic_end(const struct sn_qp *qp, const struct sn_send_wqe *wqe,
				    uint32_t nth);

#endif
