/*
 * The top ten bits of a QP number are its range, which names one process on a host. EFA's software
 * keeps QP numbers in 16 bits, so in a number that short the range is the top eight of those.
 */
#ifndef SOFTNIC_CORE_QPN_H
#define SOFTNIC_CORE_QPN_H

#include <stdint.h>

enum {
	SN_RANGE_SHIFT = 14,
	SN_QPNS_PER_RANGE = 1 << SN_RANGE_SHIFT,
	SN_RANGES = 1024,
	SN_SHORT_QPNS = 1 << 16,
	SN_SHORT_RANGE_SHIFT = 8,
	/* The lowest ranges would hold the short numbers, and the highest the multicast one. */
	SN_FIRST_RANGE = SN_SHORT_QPNS >> SN_RANGE_SHIFT,
	SN_LAST_RANGE = SN_RANGES - 2,
	SN_LAST_SHORT_RANGE = (SN_SHORT_QPNS >> SN_SHORT_RANGE_SHIFT) - 1,
	SN_MULTICAST_QPN = 0xffffff,
};

static inline uint32_t sn_qpn_range(uint32_t qpn)
{
	return qpn >> (qpn < SN_SHORT_QPNS ? SN_SHORT_RANGE_SHIFT : SN_RANGE_SHIFT) &
	       (SN_RANGES - 1);
}

#endif
