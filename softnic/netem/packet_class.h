/*
 * What a rule's opcode= can tell apart. A packet's species is its BTH opcode, but NAKs and each of
 * the CM's messages have their own.
 */
#ifndef SOFTNIC_NETEM_PACKET_CLASS_H
#define SOFTNIC_NETEM_PACKET_CLASS_H

#include "wire/cm.h"

enum {
	SN_SPECIES_NAK = 256,
	SN_SPECIES_RNR_NAK,
	SN_SPECIES_CM_OTHER,
	SN_SPECIES_CM_REQ, /* and on, in the order of enum sn_cm_kind */
	SN_SPECIES_COUNT = SN_SPECIES_CM_REQ + SN_CM_SIDR_REP - SN_CM_REQ + 1
};

/* Zeroed, it is empty. */
struct sn_species_set {
	uint8_t bits[(SN_SPECIES_COUNT + 7) / 8];
};

/* @packet must have its payload. */
unsigned int sn_species_of(const struct sn_packet *packet);
const char *sn_species_name(unsigned int species);

/* Add all that @word names, which is in capitals, as in SEND or CM_REQ. False if it names none. */
bool sn_species_add(struct sn_species_set *set, const char *word);

static inline bool sn_species_is_in(const struct sn_species_set *set, unsigned int species)
{
	return set->bits[species / 8] >> species % 8 & 1;
}

#endif
