/*
 * The protocol's packets. Each has a header, then its segments, and then data, all in the byte
 * order of the hosts. docs/libfabric-protocol.md specifies them, and shows the exchanges.
 */
#ifndef FABRIC_PROV_PROTOCOL_PACKET_H
#define FABRIC_PROV_PROTOCOL_PACKET_H

#include "fabric_prov/common/limits.h"
#include "fabric_prov/common/mr_map.h"

/* The first four types are requests, which start an operation. The code relies on this order. */
enum sf_packet_type {
	SF_MESSAGE,
	SF_WRITE,
	SF_READ,
	SF_ATOMIC,
	SF_RTS,
	SF_CTS,
	SF_DATA,
	SF_DONE,
	SF_INJECT_FLUSH,
	SF_CREDIT, /* It carries only its header's credit, and also serves as a probe. */
};

/* The flags in a header. */
enum {
	SF_TAGGED = 1,
	SF_HAS_CQ_DATA = 2,
	SF_RENDEZVOUS = 4,  /* The request comes without its data. */
	SF_WANTS_DONE = 8,  /* The sender asks for DONE even after an eager message. */
	SF_WANTS_DATA = 16, /* The request is a read, or an atomic that returns the old values. */
	/* This flag is never sent. It marks an unexpected message that INJECT_FLUSH has filled. */
	SF_USED_NO_CREDIT = 32,
	SF_WANTS_SEGMENTS = 64, /* This CTS would rather be answered with RTS than with DATA. */
};

struct sf_header {
	uint8_t type, flags;
	uint8_t rx_index;   /* A request is for this receive context. */
	uint8_t rma_count;  /* This many segments of the target's regions follow. */
	uint8_t read_count; /* This many segments for RDMA read follow those. */
	uint8_t err;	    /* DONE carries an enum sf_err here. */
	uint8_t datatype, atomic_op;
	uint32_t seq;			 /* It counts the packets to this peer. */
	uint32_t credit_bytes;		 /* The sender returns this much credit. */
	uint32_t sender_id, receiver_id; /* These identify the operation at each end. */
	uint64_t len, tag, cq_data;
};

/* The longest header of a packet with data. A packet with both kinds of segment has no data. */
#define SF_MAX_HEADER_BYTES (sizeof(struct sf_header) + SF_MAX_IOV * sizeof(struct sf_segment))

/*
 * The memory that one peer's unexpected messages may take at the receiver. A sender that has used
 * up this credit sends even small messages by rendezvous.
 */
#define SF_CREDIT_BYTES (1 << 20)

/* Return the credit that an eager message of @len bytes uses, including a fixed overhead. */
static inline size_t sf_credit_cost(size_t len)
{
	return len + 256;
}

/* Return the header->rma_count segments that an RMA or atomic request accesses at the target. */
static inline const struct sf_segment *sf_rma_segments(const struct sf_header *header)
{
	return (const struct sf_segment *)(header + 1);
}

/* Return the header->read_count segments that the receiver of a rendezvous may read by RDMA. */
static inline const struct sf_segment *sf_read_segments(const struct sf_header *header)
{
	return sf_rma_segments(header) + header->rma_count;
}

/* Return the length of @header together with its segments. */
static inline size_t sf_header_bytes(const struct sf_header *header)
{
	return sizeof(*header) +
	       (header->rma_count + header->read_count) * sizeof(struct sf_segment);
}

/* Return the packet's data, which follows the segments. Both counts must already be set. */
static inline char *sf_payload(const struct sf_header *header)
{
	return (char *)header + sf_header_bytes(header);
}

#endif
