/*
 * The packets, in the byte order of the hosts: a header, its segments, and then data.
 *
 *   small message   MESSAGE with data             > and DONE if asked
 *   small write     WRITE with data               > DONE
 *   large ones      MESSAGE or WRITE, deferred    > the fetch
 *   small read      READ, or ATOMIC with operands > DATA, or DONE if nothing is fetched
 *   large read      READ                          > OFFER > the fetch
 *   closing         PARTING, for a deferred inject > DONE
 *
 * In the fetch, the side that wants the bytes reads the offered segments by RDMA. If there are
 * none, or it cannot, it sends PULL and gets DATA. It ends with DONE.
 */
#ifndef FABRIC_PROV_PROTOCOL_PACKET_H
#define FABRIC_PROV_PROTOCOL_PACKET_H

#include "fabric_prov/domain.h"
#include "fabric_prov/info.h"

#define SF_PROTOCOL_VERSION 2

enum sf_packet_type {
	SF_MESSAGE,
	SF_WRITE,
	SF_READ,
	SF_ATOMIC,
	SF_OFFER,
	SF_PULL,
	SF_DATA,
	SF_DONE,
	SF_PARTING,
	SF_CREDIT, /* says nothing but its header's credit, and so serves as a probe too */
};

enum {
	SF_TAGGED = 1,
	SF_HAS_CQ_DATA = 2,
	SF_DEFERRED = 4,
	SF_WANTS_DONE = 8,
	SF_FETCHES = 16,
	SF_TOOK_NO_CREDIT = 32, /* never sent: marks a kept message that PARTING has filled */
};

struct sf_header {
	uint8_t type, flags;
	uint8_t rx_index;
	uint8_t targets, offers; /* the numbers of segments that follow, in this order */
	uint8_t fault;		 /* of DONE */
	uint8_t datatype, atomic_op;
	uint32_t seq;
	uint32_t credit_bytes;		 /* handed back */
	uint32_t sender_id, receiver_id; /* of the operation at each end */
	uint64_t len, tag, cq_data;
};

/* A request with targets and offers both has no data. */
#define SF_MAX_HEADER_BYTES (sizeof(struct sf_header) + SF_MAX_IOV * sizeof(struct sf_segment))

/* What one peer's unmatched messages may hold at another. Beyond it, even small ones are deferred.
 */
#define SF_CREDIT_BYTES (1 << 20)

static inline size_t sf_credit_cost(size_t len)
{
	return len + 128;
}

static inline const struct sf_segment *sf_targets(const struct sf_header *header)
{
	return (const struct sf_segment *)(header + 1);
}

static inline const struct sf_segment *sf_offers(const struct sf_header *header)
{
	return sf_targets(header) + header->targets;
}

static inline size_t sf_header_bytes(const struct sf_header *header)
{
	return sizeof(*header) + (header->targets + header->offers) * sizeof(struct sf_segment);
}

static inline char *sf_payload(const struct sf_header *header)
{
	return (char *)header + sf_header_bytes(header);
}

#endif
