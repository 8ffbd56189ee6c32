/*
 * The top ten bits of a QP number are its QPN block. Each open device on a host holds one block, so
 * a QP number says which device gets a packet. EFA's software keeps QP numbers in 16 bits. In a
 * number that short, the block is the top eight of those bits.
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
	/* Lower blocks would overlap the short numbers, and the top one has the multicast QPN. */
	SN_FIRST_QPN_BLOCK = SN_SHORT_QPNS >> SN_QPN_BLOCK_SHIFT,
	SN_LAST_QPN_BLOCK = SN_QPN_BLOCKS - 2,
	SN_LAST_SHORT_QPN_BLOCK = (SN_SHORT_QPNS >> SN_SHORT_QPN_BLOCK_SHIFT) - 1,
	SN_MULTICAST_QPN = 0xffffff,
};

/* Return the QPN block of @qpn, which may be a short or a full QP number. */
static inline uint32_t sn_qpn_block(uint32_t qpn)
{
	return qpn >> (qpn < SN_SHORT_QPNS ? SN_SHORT_QPN_BLOCK_SHIFT : SN_QPN_BLOCK_SHIFT) &
	       (SN_QPN_BLOCKS - 1);
}

#endif
