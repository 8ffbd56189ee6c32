/*
 * The top ten bits of a QP number are its range, which names one process on a host. EFA's software
 * keeps QP numbers in 16 bits, so in a number that short the range is the top eight of those.
 */
#ifndef SOFTNIC_CORE_QPN_H
#define SOFTNIC_CORE_QPN_H

#include <stdint.h>

enum {
	SN_QPN_BLOCK_SHIFT = 14,
	SN_QPNS_PER_BLOCK = 1 << SN_QPN_BLOCK_SHIFT,
	SN_QPN_BLOCKS = 1024,
	SN_SHORT_QPNS = 1 << 16,
	SN_SHORT_QPN_BLOCK_SHIFT = 8,
	/* The lowest ranges would hold the short numbers, and the highest the multicast one. */
	SN_FIRST_QPN_BLOCK = SN_SHORT_QPNS >> SN_QPN_BLOCK_SHIFT,
	SN_LAST_QPN_BLOCK = SN_QPN_BLOCKS - 2,
	SN_LAST_SHORT_QPN_BLOCK = (SN_SHORT_QPNS >> SN_SHORT_QPN_BLOCK_SHIFT) - 1,
	SN_MULTICAST_QPN = 0xffffff,
};

static inline uint32_t sn_qpn_block(uint32_t qpn)
{
	return qpn >> (qpn < SN_SHORT_QPNS ? SN_SHORT_QPN_BLOCK_SHIFT : SN_QPN_BLOCK_SHIFT) &
	       (SN_QPN_BLOCKS - 1);
}

#endif
