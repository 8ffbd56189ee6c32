/*
 * The state of endpoints and contexts. A plain endpoint is its own transmit and receive context,
 * and a scalable endpoint has several of each. The domain's lock guards all of it.
 */
#ifndef FABRIC_PROV_PROTOCOL_ENDPOINT_H
#define FABRIC_PROV_PROTOCOL_ENDPOINT_H

#include <rdma/fi_endpoint.h>

#include "fabric_prov/common/av_table.h"
#include "fabric_prov/common/cntr.h"
#include "fabric_prov/common/cq_ring.h"
#include "fabric_prov/common/eq_events.h"
#include "fabric_prov/common/watch.h"
#include "fabric_prov/link/link.h"
#include "fabric_prov/protocol/match_queue.h"

/* The kinds of completion for which a counter can be bound to a context. */
enum sf_event {
	SF_ON_SEND,
	SF_ON_READ,
	SF_ON_WRITE,
	SF_ON_RECV,
	SF_ON_REMOTE_READ,
	SF_ON_REMOTE_WRITE,
	SF_EVENT_COUNT
};

/* The transmit or the receive side of a context. A size of 0 means that the context lacks it. */
struct sf_queue {
	struct sf_cq *cq;
	bool selective; /* The CQ was bound with FI_SELECTIVE_COMPLETION. */
	uint64_t op_flags;
	size_t size, used, iov_limit;
};

struct sf_ctx {
	struct fid_ep fid;
	struct sf_ep *ep;
	bool is_open, enabled;
	struct sf_queue tx, rx;
	size_t rma_iov_limit, min_multi_recv;
	struct sf_cntr *cntrs[SF_EVENT_COUNT];
	size_t unmatched_sends; /* These sends have left the transmit queue, and have not completed.
				 */
	struct sf_match_queue match_queues[2]; /* Index 0 is untagged, and index 1 is tagged. */
	struct sf_list claimed;		       /* FI_CLAIM has reserved these messages. */
};

struct sf_ep {
	struct sf_ctx self;
	struct sf_domain *domain;
	struct sf_list node;
	struct sf_av *av;
	struct sf_link *link;
	struct sf_eq *eq;
	struct sf_cm *cm; /* Only an FI_EP_MSG endpoint has this. */
	struct sf_watch lookup_socket;
	uint64_t caps;
	size_t prefix_bytes, inject_bytes, max_message_bytes;
	size_t eager_bytes; /* One packet carries at most this much data. */
	bool has_cq_data;
	bool is_draining; /* It is about to close, and sends what its peers still need. */
	bool closing;	  /* It has told its peers that it closes, and ignores their packets. */
	bool is_closed;	  /* The program has closed it, but a shared link still needs its peer. */

	/* A context that is opened without attributes gets these. */
	struct fi_tx_attr tx_attr;
	struct fi_rx_attr rx_attr;

	struct sf_ctx *tx, *rx; /* In a plain endpoint, both arrays are self. */
	size_t tx_count, rx_count;

	struct sf_list peers;
	struct sf_hash peers_by_service;     /* These peers are known by a socket address. */
	struct sf_list lookups;		     /* These peers wait for the response to a lookup. */
	size_t datagram_bytes;		     /* Unexpected datagrams take this much memory. */
	uint64_t next_check_ns, check_count; /* They schedule sf_peers_run_timers(). */
};

#endif
