/*
 * The limits and completion codes of softnic's SRD. packet.h declares the chunk header, and
 * docs/profiles.md describes the wire format.
 */
#ifndef WIRE_SRD_H
#define WIRE_SRD_H

#include <stdint.h>

enum {
	SN_SRD_SLOTS = 32,
	SN_SRD_MAX_FRAGMENTS = 64,
};

/* EFA's codes for how a request ends. They appear in an ACK's syndrome and in wc.vendor_err. */
enum sn_srd_outcome {
	SN_SRD_OK = 0,
	SN_SRD_FLUSHED = 1,
	SN_SRD_INTERNAL_ERROR = 2,
	SN_SRD_BAD_AH = 4,
	SN_SRD_BAD_LKEY = 5,
	SN_SRD_TOO_LONG = 6,
	SN_SRD_BAD_RKEY = 7,
	SN_SRD_ABORTED = 8,
	SN_SRD_BAD_QPN = 9,
	SN_SRD_RNR = 10,
	SN_SRD_RECEIVE_TOO_SHORT = 11,
	SN_SRD_BAD_STATUS = 12,
	SN_SRD_UNRESPONSIVE = 13,
	SN_SRD_UNKNOWN_PEER = 14,
	SN_SRD_UNREACHABLE = 15,
};

/* Return a mask with one bit for each of @count fragments. @count must be from 1 to 64. */
static inline uint64_t sn_srd_all_fragments(unsigned int count)
{
	return UINT64_MAX >> (SN_SRD_MAX_FRAGMENTS - count);
}

/* Return how many fragments of @fragment_bytes a chunk of @len_bytes takes, which is at least 1. */
static inline uint32_t sn_srd_fragments(uint32_t len_bytes, uint32_t fragment_bytes)
{
	return len_bytes ? (len_bytes - 1) / fragment_bytes + 1 : 1;
}

#endif
