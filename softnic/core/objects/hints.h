/*
 * Hints about mistakes that show only in the values of a request or a QP. A program may also mean
 * such a value, so a hint is added only to a line about a failure.
 */
#ifndef SOFTNIC_CORE_OBJECTS_HINTS_H
#define SOFTNIC_CORE_OBJECTS_HINTS_H

#include <byteswap.h>
#include <stdbool.h>

#include "wire/packet.h"

#define SN_UNSET_OPCODE_HINT                                                                 \
	"An opcode that is left at 0 means IBV_WR_RDMA_WRITE; to send a message, set it to " \
	"IBV_WR_SEND"

/* This format follows the name of a field. It takes a QP number and its byte-swapped value. */
#define SN_SWAPPED_QPN                                                                          \
	"is %#x, but a QP number has 24 bits; it looks like %#08x in the wrong byte order, so " \
	"check htonl and ntohl"

/* Return whether @qpn is too large for a QP number, and would fit with its bytes swapped. */
static inline bool sn_is_swapped_qpn(uint32_t qpn)
{
	return qpn > SN_24_BITS && bswap_32(qpn) <= SN_24_BITS;
}

#endif
