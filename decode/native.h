/* What is particular to native InfiniBand and RoCEv1: their headers, LIDs and MADs. */
#ifndef DECODE_NATIVE_H
#define DECODE_NATIVE_H

#include "decode/describe.h"

/* Return the network of the packets in @frame, which must have some. */
enum dec_network dec_network_of(const struct sn_frame *frame);

/* Return "RoCEv2", "RoCEv1" or "InfiniBand" if all packets are of that network, or else "RDMA". */
const char *dec_network_name(const struct dec_analysis *analysis);

/* Complete @record, which has the transport headers of @segment, a packet that is not in UDP. */
void dec_native_fill(struct dec_analysis *analysis, struct dec_record *record,
		     const struct sn_segment *segment);

/* Return whether @record is of a datagram to QP 0 or QP 1 of native InfiniBand. */
bool dec_record_is_mad(const struct dec_record *record);

/* If @packet is a MAD of InfiniBand but no CM message, append its class, method and attribute. */
void dec_describe_mad(struct dec_strbuf *buf, const struct dec_packet *packet);

/* Format an IP address or a GID, or, as "LID 5", the result of sn_lid_as_addr(). */
struct sn_addr_text dec_addr_text(const struct in6_addr *addr);

#endif
