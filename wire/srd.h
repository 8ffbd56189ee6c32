/* Our SRD's limits and codes. packet.h has its chunk header, and docs/profiles.md its format. */
#ifndef WIRE_SRD_H
#define WIRE_SRD_H

#include <stdint.h>

enum {
	SN_SRD_SLOTS = 32,
	SN_SRD_MAX_FRAGMENTS = 64,
};

/* EFA's own codes for how a request ends, in an ACK's syndrome and in wc.vendor_err. */
enum sn_srd_outcome {
	SN_SRD_OK = 0,
	SN_SRD_FLUSHED = 1,
	SN_SRD_INTERNAL_ERROR = 2,
	SN_SRD_BAD_LKEY = 5,
	SN_SRD_TOO_LONG = 6,
	SN_SRD_BAD_RKEY = 7,
	SN_SRD_BAD_QPN = 9,
	SN_SRD_RNR = 10,
	SN_SRD_RECEIVE_TOO_SHORT = 11,
	SN_SRD_BAD_STATUS = 12,
	SN_SRD_UNRESPONSIVE = 13,
	SN_SRD_UNKNOWN_PEER = 14,
	SN_SRD_UNREACHABLE = 15,
};

static inline uint64_t sn_srd_all_fragments(unsigned int count)
{
	return UINT64_MAX >> (SN_SRD_MAX_FRAGMENTS - count);
}

static inline uint32_t sn_srd_fragments(uint32_t len_bytes, uint32_t fragment_bytes)
{
	return len_bytes ? (len_bytes - 1) / fragment_bytes + 1 : 1;
}

#endif
