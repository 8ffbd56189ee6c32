/* The requester's state, which requests.c, send.c and answers.c share. */
#ifndef SOFTNIC_CORE_EFA_PATH_H
#define SOFTNIC_CORE_EFA_PATH_H

#include "softnic/core/efa/srd.h"

/* There is one for each slot of the send queue. */
struct sn_srd_request {
	struct sn_list node; /* among the free ones, or in a list of its path, or in none */
	struct sn_send_wqe *wqe;
	struct sn_srd_path *path; /* NULL while it is free */
	uint64_t rand;		  /* from the seed */
	uint32_t qkey;
	uint32_t begun_bytes;
	uint32_t open_chunks;
	bool has_begun;
	bool is_all_begun;
	bool lags; /* it has yet to let a later request pass */
	uint8_t rnr_count;
	enum sn_srd_outcome outcome;
};

struct sn_srd_chunk {
	struct sn_srd_request *request;
	uint64_t seq;
	uint32_t offset_bytes;
	uint32_t len_bytes;
	uint8_t fragments;
	uint8_t first_fragment; /* they leave in turn from this one */
	uint8_t unsent;
	uint8_t tries;
	uint64_t fetched; /* a bit for each fragment of a READ's response */
	uint64_t begun_ns;
	uint64_t resend_at_ns;
};

/* From one QP to another. Each has its own window, so a silent peer holds up no other. */
struct sn_srd_path {
	struct sn_addr_entry entry;
	struct sn_list node;	   /* among the QP's busy or idle paths */
	struct sn_list ready_node; /* it may have something to send */
	struct sn_route route;
	uint32_t qpn;
	uint32_t request_count;

	struct sn_list waiting; /* with a chunk to begin */
	struct sn_list lagging;
	struct sn_list refused; /* for lack of a receive */
	uint64_t delayed_until_ns;
	uint64_t refused_until_ns;
	uint64_t rnr_delay_ns;

	uint32_t in_flight; /* counted as in struct sn_peer */
	uint32_t window;
	uint64_t rtt_ns;
	uint64_t next_cut_ns;
	struct sn_liveness inquiry; /* about a local peer, since its last answer */
	uint64_t caught_up_ns; /* when it last answered, or was found to have read everything */
	uint64_t checked_ns;   /* by the timer, which fires at least at each resend */
	bool ever_answered;

	/* A bit for each lane. */
	uint32_t open_lanes;
	uint32_t sending_lanes;
	struct sn_srd_chunk lanes[SN_SRD_SLOTS];
};

struct sn_srd {
	struct sn_addr_map paths;
	struct sn_list busy_paths;
	struct sn_list idle_paths; /* the longest idle first */
	struct sn_list ready_paths;
	struct sn_list free_requests;
	uint32_t begun_count;
	bool hurries;
	uint64_t chunk_count;
	uint64_t random;
	struct sn_srd_request requests[];
};

enum {
	SN_SRD_MIN_WINDOW = 32 << 10,
	SN_SRD_MAX_WINDOW = 128 << 10,
};

static inline struct sn_srd_request *sn_srd_request_at(struct sn_list *node)
{
	return sn_container_of(node, struct sn_srd_request, node);
}

static inline uint32_t sn_srd_fragment_bytes(const struct sn_qp *qp)
{
	return qp->mtu_bytes - SN_SRD_EXTRA_BYTES;
}

static inline uint32_t sn_srd_chunk_cost(const struct sn_srd_chunk *chunk)
{
	return chunk->len_bytes + chunk->fragments * SN_PACKET_COST_BYTES;
}

void sn_srd_wake_path(struct sn_qp *qp, struct sn_srd_path *path);

/* Put the requests of @list first in line. */
void sn_srd_release(struct sn_srd_path *path, struct sn_list *list);

/*
 * Free the lane of @chunk. Its request ends if that was its last, or with an @outcome that is not
 * OK once no other is open.
 */
void sn_srd_close_chunk(struct sn_qp *qp, struct sn_srd_chunk *chunk, enum sn_srd_outcome outcome);

/* End every request to the peer. */
void sn_srd_fail_path(struct sn_qp *qp, struct sn_srd_path *path, enum sn_srd_outcome outcome);

/* The request is at fault itself. As with UD, that stops the send queue and flushes the rest. */
void sn_srd_fail_locally(struct sn_qp *qp, struct sn_srd_request *request,
			 enum sn_srd_outcome outcome, const char *cause);

/* "wr_id 1 (SEND of 8 bytes) fails with IBV_WC_..." */
struct sn_why sn_srd_failure_text(const struct sn_srd_request *request,
				  enum sn_srd_outcome outcome);

#endif
