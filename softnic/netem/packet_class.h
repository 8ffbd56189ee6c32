/*
 * The classes of packets that a rule's opcode= can select. A packet's class is its BTH opcode,
 * except that NAKs, RNR NAKs and each kind of CM message have classes of their own.
 */
#ifndef SOFTNIC_NETEM_PACKET_CLASS_H
#define SOFTNIC_NETEM_PACKET_CLASS_H

#include "wire/cm.h"

enum {
	SN_PACKET_CLASS_NAK = 256,
	SN_PACKET_CLASS_RNR_NAK,
	SN_PACKET_CLASS_CM_OTHER,
	SN_PACKET_CLASS_CM_REQ, /* the other CM messages follow, in the order of enum sn_cm_kind */
	SN_PACKET_CLASS_COUNT = SN_PACKET_CLASS_CM_REQ + SN_CM_SIDR_REP - SN_CM_REQ + 1
};

/* A set of packet classes. A zeroed set is empty. */
struct sn_packet_class_set {
	uint8_t bits[(SN_PACKET_CLASS_COUNT + 7) / 8];
};

/* Return the class of @packet, whose payload pointer must be valid. */
unsigned int sn_packet_class_of(const struct sn_packet *packet);

/* Return the name of @packet_class in capitals, or NULL if it is an opcode that does not exist. */
const char *sn_packet_class_name(unsigned int packet_class);

/*
 * Add to @set every class that @wanted_name selects. The name is in capitals, as in SEND or CM_REQ.
 * Returns false if it selects no class.
 */
bool sn_packet_class_add(struct sn_packet_class_set *set, const char *wanted_name);

/* Whether @set contains @packet_class. */
static inline bool sn_packet_class_is_in(const struct sn_packet_class_set *set,
					 unsigned int packet_class)
{
	return set->bits[packet_class / 8] >> packet_class % 8 & 1;
}

#endif
