/*
 * What a rule's opcode= can tell apart. A packet's species is its BTH opcode, but NAKs and each of
 * the CM's messages have their own.
 */
#ifndef SOFTNIC_NETEM_PACKET_CLASS_H
#define SOFTNIC_NETEM_PACKET_CLASS_H

#include "wire/cm.h"

enum {
	SN_PACKET_CLASS_NAK = 256,
	SN_PACKET_CLASS_RNR_NAK,
	SN_PACKET_CLASS_CM_OTHER,
	SN_PACKET_CLASS_CM_REQ, /* and on, in the order of enum sn_cm_kind */
	SN_PACKET_CLASS_COUNT = SN_PACKET_CLASS_CM_REQ + SN_CM_SIDR_REP - SN_CM_REQ + 1
};

/* Zeroed, it is empty. */
struct sn_packet_class_set {
	uint8_t bits[(SN_PACKET_CLASS_COUNT + 7) / 8];
};

/* @packet must have its payload. */
unsigned int sn_packet_class_of(const struct sn_packet *packet);
const char *sn_packet_class_name(unsigned int packet_class);

/* Add all that @wanted_name names, which is in capitals, as in SEND or CM_REQ. False if it names
 * none. */
bool sn_packet_class_add(struct sn_packet_class_set *set, const char *wanted_name);

static inline bool sn_packet_class_is_in(const struct sn_packet_class_set *set,
					 unsigned int packet_class)
{
	return set->bits[packet_class / 8] >> packet_class % 8 & 1;
}

#endif
