/*
 * Keeps apart the tenants of a network, who may use the same addresses and QP numbers.
 *
 * A packet's label is its VNI, or else its VLAN. One connection can have several labels, because a
 * packet is tagged, routed and tunnelled on its way. So all labels between two hosts share their
 * flows, until one flow meets two VNIs, or two labels with different traffic. From then on the
 * other label has its own flows, with the label in their keys.
 */
#ifndef DECODE_TENANTS_H
#define DECODE_TENANTS_H

#include "decode/describe.h"

/* A label is one of these values, plus the number of the VNI or the VLAN. It is never 0. */
enum {
	DEC_LABEL_VNI = 1 << 24,
	DEC_LABEL_VLAN = 2 << 24,
	DEC_LABEL_UNTAGGED = 3 << 24,
	DEC_LABEL_KIND_MASK = 3 << 24,
};

/* Return the label of the packets in @frame. */
uint32_t dec_label_of(const struct sn_frame *frame);

/*
 * Return whether the labels @a and @b are known to be of different tenants between @src and @dst,
 * so that a packet with one is never a copy of a packet with the other.
 */
bool dec_labels_are_apart(struct dec_analysis *analysis, const struct in6_addr *src,
			  const struct in6_addr *dst, uint32_t a, uint32_t b);

/* Set @key->tenant for @packet, which came in @frame. Return the flow of that key, or NULL. */
struct dec_flow *dec_tenant_find_flow(struct dec_analysis *analysis, struct dec_key *key,
				      const struct dec_packet *packet,
				      const struct sn_frame *frame);

/* Give @flow the label of @frame, which holds its first packet. */
void dec_tenant_begin_flow(struct dec_analysis *analysis, struct dec_flow *flow,
			   const struct sn_frame *frame);

/*
 * Clear the labels of the flows and connections that need none to be told apart. Call this when
 * the capture has been read, before the index is freed.
 */
void dec_tenants_end(struct dec_analysis *analysis);

/* Return the name of @label, such as "VNI 100", "VLAN 5" or "untagged". */
struct dec_str dec_label_name(uint32_t label);

#endif
