/* The top ten bits of a QP number are its range, which names one process on a host. */
#ifndef SOFTNIC_QPN_H
#define SOFTNIC_QPN_H

#include <stdint.h>

enum {
	SN_RANGE_SHIFT = 14,
	SN_QPNS_PER_RANGE = 1 << SN_RANGE_SHIFT,
	SN_RANGES = 1024,
	/* The lowest range holds QP0 and QP1, and the highest the multicast QP number. */
	SN_FIRST_RANGE = 1,
	SN_LAST_RANGE = SN_RANGES - 2,
	SN_MULTICAST_QPN = 0xffffff,
};

static inline uint32_t sn_qpn_range(uint32_t qpn)
{
	return qpn >> SN_RANGE_SHIFT & (SN_RANGES - 1);
}

#endif
