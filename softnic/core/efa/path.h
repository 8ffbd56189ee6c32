/*
 * The state of EFA's requester. requests.c queues and completes requests, requester.c sends their
 * chunks, completer.c processes the responses, and retry.c handles the timer.
 */
#ifndef SOFTNIC_CORE_EFA_PATH_H
#define SOFTNIC_CORE_EFA_PATH_H

#include "softnic/core/efa/srd.h"
#include "softnic/core/port/congestion.h"
#include "softnic/core/port/liveness.h"

/* The state of one WQE. Requests end in any order, so a new one takes any free WQE. */
struct sn_srd_request {
	struct sn_list node; /* in a list of its QP or of its path, or in no list */
	struct sn_send_wqe *wqe;
	struct sn_srd_path *path; /* NULL while the request is free, or in @failing */
	uint64_t rand;		  /* derived from the NIC's seed; it chooses how to reorder */
	uint32_t qkey;
	uint32_t begun_bytes; /* how much of the message has been put in chunks */
	uint32_t open_chunks;
	bool has_begun;
	bool is_all_begun;
	bool needs_delay; /* it has yet to be delayed, so that a later request can overtake it */
	uint8_t rnr_count;
	enum sn_srd_outcome outcome; /* its first failure */
};

/* A chunk is open from its first sending until its response, and occupies a slot meanwhile. */
struct sn_srd_chunk {
	struct sn_srd_request *request; /* NULL while the slot is free */
	uint64_t seq;			/* its remainder by SN_SRD_SLOTS is the slot */
	uint32_t offset_bytes;
	uint32_t len_bytes;
	uint8_t fragments;
	uint8_t first_fragment; /* the fragments leave in rotation, starting with this one */
	uint8_t unsent;		/* how many fragments have yet to leave in this try */
	uint8_t tries;
	bool began_when_idle;	 /* no other chunk of its path was open */
	uint64_t read_fragments; /* a bit for each fragment of a READ response that has arrived */
	uint64_t begun_ns;
	uint64_t resend_at_ns;
};

/*
 * The requests from one QP to one remote QP. Each path has its own cwnd, so a silent peer holds up
 * no other.
 */
struct sn_srd_path {
	struct sn_addr_entry entry;
	struct sn_list node;	   /* in the QP's @busy_paths or @idle_paths */
	struct sn_list ready_node; /* in @ready_paths if it may have something to send */
	struct sn_route route;
	uint32_t qpn;
	uint32_t request_count;

	struct sn_list waiting;	    /* requests whose next chunk can begin */
	struct sn_list delayed;	    /* requests that wait to be overtaken */
	struct sn_list rnr_waiting; /* requests that wait after an RNR NAK */
	uint64_t delayed_until_ns;
	uint64_t rnr_until_ns;
	uint64_t rnr_delay_ns; /* the current wait after an RNR NAK; 0 after a success */

	struct sn_congestion congestion;
	struct sn_liveness_monitor liveness;
	bool ever_answered;

	uint32_t open_slots;	/* a bit for each slot that has a chunk */
	uint32_t sending_slots; /* a bit for each slot whose chunk has fragments to send */
	struct sn_srd_chunk slots[SN_SRD_SLOTS];
};

/* The @transport_state of the QP. */
struct sn_srd {
	struct sn_addr_map paths;  /* by GID and QP number */
	struct sn_list busy_paths; /* those that have requests */
	struct sn_list idle_paths; /* the others, the longest idle first */
	struct sn_list ready_paths;
	struct sn_list free_requests;
	/*
	 * The first of these requests has an injected local error in its @outcome, and waits until
	 * the earlier ones have completed. The others were posted after it, and will be flushed.
	 */
	struct sn_list failing;
	const char *failing_source; /* what has injected that error */
	uint32_t begun_count;	    /* requests that have begun and have not completed */
	bool is_flushing_delayed;   /* no request is delayed while this is set */
	uint64_t chunk_count;	    /* the source of the chunks' sequence numbers */
	uint64_t random;
	struct sn_srd_request requests[];
};

enum {
	SN_SRD_MIN_CWND = 32 << 10,
	SN_SRD_MAX_CWND = 128 << 10,
};

/* Return the state of @qp, whose transport must be SRD or EFA's UD. */
static inline struct sn_srd *sn_srd_of(const struct sn_qp *qp)
{
	return qp->transport_state;
}

/* Return the request that contains the list node @node. */
static inline struct sn_srd_request *sn_srd_request_at(struct sn_list *node)
{
	return sn_container_of(node, struct sn_srd_request, node);
}

/* Return the payload size of a full fragment of @qp. */
static inline uint32_t sn_srd_fragment_bytes(const struct sn_qp *qp)
{
	return qp->mtu_bytes - SN_SRD_EXTRA_BYTES;
}

/* Return how many bytes of cwnd @chunk takes while it is open. */
static inline uint32_t sn_srd_chunk_cost(const struct sn_srd_chunk *chunk)
{
	return chunk->len_bytes + chunk->fragments * SN_PACKET_COST_BYTES;
}

/* Return the completion status that EFA's library reports for @outcome. */
enum ibv_wc_status sn_srd_wc_status(enum sn_srd_outcome outcome);

/* Schedule @path, a path of @qp, for the next transmit. */
void sn_srd_wake_path(struct sn_qp *qp, struct sn_srd_path *path);

/* Move the requests of @list to the front of the @waiting list of @path, in their order. */
void sn_srd_requeue(struct sn_srd_path *path, struct sn_list *list);

/*
 * Free the slot of @chunk, which has ended with @outcome. Its request completes once no chunk of it
 * is open, if one has failed or the last has been sent.
 */
void sn_srd_close_chunk(struct sn_qp *qp, struct sn_srd_chunk *chunk, enum sn_srd_outcome outcome);

/* Complete every request of @path with @outcome. The QP keeps its state. */
void sn_srd_fail_path(struct sn_qp *qp, struct sn_srd_path *path, enum sn_srd_outcome outcome);

/*
 * Complete @request with @outcome, because of a fault in the request itself, and print @cause. As
 * on UD, the QP enters SQE and every other send is flushed.
 */
void sn_srd_fail_locally(struct sn_qp *qp, struct sn_srd_request *request,
			 enum sn_srd_outcome outcome, const char *cause);

#endif
