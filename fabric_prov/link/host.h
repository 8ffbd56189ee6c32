/*
 * The hosts that a link's peers run on. The peers of a host share one address handle, because EFA
 * allows only 1,024. The caller of each function holds the domain's lock.
 */
#ifndef FABRIC_PROV_LINK_HOST_H
#define FABRIC_PROV_LINK_HOST_H

#include "fabric_prov/common/worker.h"
#include "fabric_prov/link/link.h"

/* A host's share of the tx_entries of one size. */
struct sf_host_share {
	unsigned held_entries;
	struct sf_list stalled; /* These peers wait for an entry. */
	struct sf_list node;	/* It is in the pool's list of stalled hosts. */
};

struct sf_host {
	struct sf_hash_node hash_node;
	struct sf_link *link;
	unsigned refcount;
	struct sf_name port;	 /* This is a peer's name without what differs within a host. */
	struct ibv_ah_attr path; /* RC QPs use it as well. */
	struct ibv_ah *ah;
	struct sf_host_share shares[SF_TX_SIZE_COUNT];

	/* A worker thread creates the address handle. */
	struct sf_job job;
	bool is_resolving;
	struct ibv_ah *new_ah;
	struct sf_list unresolved; /* These peers wait for the job. */
};

/*
 * Give @peer a reference to its host, and see that the host has an address handle. Returns 0 if it
 * has one. Returns -FI_EINPROGRESS, and the link's host_resolved follows; or another negative
 * errno.
 */
int sf_link_resolve_host(struct sf_link *link, struct sf_link_peer *peer);

/* Drop the host of @peer, if it has one. The last reference destroys the address handle. */
void sf_link_put_host(struct sf_link *link, struct sf_link_peer *peer);

#endif
