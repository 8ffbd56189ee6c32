/*
 * A domain's memory regions, by key. fi_mr_reg() does not register a region with the device: the
 * provider checks each remote access itself, and the MR cache registers the bytes of a transfer
 * that needs it. The caller of each function holds the domain's lock.
 */
#ifndef FABRIC_PROV_COMMON_MR_MAP_H
#define FABRIC_PROV_COMMON_MR_MAP_H

#include "fabric_prov/common/cntr.h"

struct sf_mr {
	struct fid_mr fid;
	struct sf_domain *domain;
	unsigned refcount; /* It counts the segments of remote accesses in progress. */
	char *memory;
	uint64_t start; /* Peers name the first byte by this address. */
	uint64_t len_bytes, access;
	struct sf_cntr *write_cntr;
	struct sf_registration *registration; /* The MR cache keeps this for the whole region. */
	bool cannot_be_pinned;
};

/* A range of remote memory. Packets carry this structure as it is. */
struct sf_segment {
	uint64_t addr, len, key;
};

/*
 * Add @mr to its domain's map, and count it among the domain's open objects.
 *
 * The region gets its descriptor. It gets a random key if the provider chooses the domain's keys,
 * or if it allows no remote access and its key is in use. Returns 0, -FI_ENOKEY if the key is in
 * use, or -FI_ENOMEM.
 */
int sf_mr_map_insert(struct sf_mr *mr);

/* Remove @mr, which must be in the map, and stop counting it among the domain's open objects. */
void sf_mr_map_remove(struct sf_mr *mr);

/*
 * Return the open region of @domain whose descriptor is @desc, or NULL if there is none. A
 * descriptor is no pointer, so any value is safe.
 */
struct sf_mr *sf_mr_of_descriptor(struct sf_domain *domain, const void *desc);

/*
 * Check that a peer may access @segment with the FI_REMOTE_* flags @access. On success, store the
 * region in @out and the local bytes in @iov, without taking a reference. Returns SF_OK,
 * SF_BAD_KEY, SF_BAD_ACCESS or SF_BAD_RANGE.
 */
enum sf_err sf_mr_resolve(struct sf_domain *domain, const struct sf_segment *segment,
			  uint64_t access, struct sf_mr **out, struct iovec *iov);

#endif
