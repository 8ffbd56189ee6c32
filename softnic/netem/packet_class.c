#include "softnic/netem/packet_class.h"

#include <string.h>

#include "softnic/util/util.h"
#include "wire/bytes.h"
#include "wire/srd.h"

enum {
	OPERATION = SN_IS_SEND | SN_IS_WRITE | SN_IS_READ | SN_IS_ATOMIC | SN_IS_RESPONSE
};

/* A family has the packets whose flags, within @mask, are @flags. */
static const struct family {
	const char *name;
	unsigned int mask, flags;
} families[] = {
	{ "SEND", OPERATION, SN_IS_SEND },
	{ "WRITE", OPERATION, SN_IS_WRITE },
	{ "READ", OPERATION, SN_IS_READ },
	{ "READ_RESPONSE", OPERATION, SN_IS_READ | SN_IS_RESPONSE },
	{ "ATOMIC", OPERATION, SN_IS_ATOMIC },
	{ "REQUEST", SN_IS_RESPONSE, 0 },
	{ "RESPONSE", SN_IS_RESPONSE, SN_IS_RESPONSE },
};

static unsigned int species_of_mad(const struct sn_packet *packet)
{
	unsigned int kind = packet->payload_bytes == SN_MAD_BYTES
				    ? sn_get16(packet->payload + SN_MAD_KIND_AT)
				    : 0;

	if (kind < SN_CM_REQ || kind > SN_CM_SIDR_REP)
		return SN_SPECIES_CM_OTHER;
	return SN_SPECIES_CM_REQ + kind - SN_CM_REQ;
}

unsigned int sn_species_of(const struct sn_packet *packet)
{
	unsigned int kind = packet->syndrome & SN_AETH_KIND_MASK;

	if (packet->dest_qpn == SN_CM_QPN)
		return species_of_mad(packet);
	if (packet->opcode == (SN_SRD | SN_OP_ACK) && packet->syndrome)
		return packet->syndrome == SN_SRD_RNR ? SN_SPECIES_RNR_NAK : SN_SPECIES_NAK;
	if (packet->opcode == SN_OP_ACK && kind != SN_AETH_ACK)
		return kind == SN_AETH_RNR ? SN_SPECIES_RNR_NAK : SN_SPECIES_NAK;
	return packet->opcode;
}

const char *sn_species_name(unsigned int species)
{
	static const char *const names[SN_SPECIES_COUNT - SN_SPECIES_NAK] = {
		"NAK",	  "RNR_NAK", "MAD",	"CM_REQ",  "CM_MRA",	  "CM_REJ",
		"CM_REP", "CM_RTU",  "CM_DREQ", "CM_DREP", "CM_SIDR_REQ", "CM_SIDR_REP",
	};

	return species < SN_SPECIES_NAK ? sn_opcodes[species].name
					: names[species - SN_SPECIES_NAK];
}

static bool answers_to(unsigned int species, const char *word)
{
	const char *name = sn_species_name(species);

	if (!name || !strcmp(word, name))
		return name;
	if (species >= SN_SPECIES_CM_OTHER)
		return !strcmp(word, "CM");

	const char *after_service = strchr(name, '_');
	unsigned int flags = species < SN_SPECIES_NAK ? sn_opcodes[species].flags : SN_IS_RESPONSE;

	for (size_t i = 0; i < SN_ARRAY_SIZE(families); i++)
		if (!strcmp(word, families[i].name))
			return (flags & families[i].mask) == families[i].flags;
	return after_service && !strcmp(word, after_service + 1);
}

bool sn_species_add(struct sn_species_set *set, const char *word)
{
	bool any = false;

	for (unsigned int species = 0; species < SN_SPECIES_COUNT; species++) {
		if (answers_to(species, word)) {
			set->bits[species / 8] |= 1 << species % 8;
			any = true;
		}
	}
	return any;
}
