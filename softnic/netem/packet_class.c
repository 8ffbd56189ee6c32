#include "softnic/netem/packet_class.h"

#include <string.h>

#include "softnic/util/util.h"
#include "wire/bytes.h"
#include "wire/srd.h"

enum {
	OPERATION = SN_IS_SEND | SN_IS_WRITE | SN_IS_RD_ATOMIC | SN_IS_RESPONSE
};

/* A family is a name for the opcodes whose flags, masked with @mask, equal @flags. */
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

static unsigned int class_of_mad(const struct sn_packet *packet)
{
	unsigned int kind = packet->payload_bytes == SN_MAD_BYTES
				    ? sn_get16(packet->payload + SN_MAD_KIND_AT)
				    : 0;

	if (kind < SN_CM_REQ || kind > SN_CM_SIDR_REP)
		return SN_PACKET_CLASS_CM_OTHER;
	return SN_PACKET_CLASS_CM_REQ + kind - SN_CM_REQ;
}

unsigned int sn_packet_class_of(const struct sn_packet *packet)
{
	unsigned int kind = packet->syndrome & SN_AETH_KIND_MASK;

	if (packet->dest_qpn == SN_CM_QPN)
		return class_of_mad(packet);
	if (packet->opcode == (SN_SRD | SN_OP_ACK) && packet->syndrome)
		return packet->syndrome == SN_SRD_RNR ? SN_PACKET_CLASS_RNR_NAK
						      : SN_PACKET_CLASS_NAK;
	if (packet->opcode == SN_OP_ACK && kind != SN_AETH_ACK)
		return kind == SN_AETH_RNR ? SN_PACKET_CLASS_RNR_NAK : SN_PACKET_CLASS_NAK;
	return packet->opcode;
}

const char *sn_packet_class_name(unsigned int packet_class)
{
	static const char *const names[SN_PACKET_CLASS_COUNT - SN_PACKET_CLASS_NAK] = {
		"NAK",	  "RNR_NAK", "MAD",	"CM_REQ",  "CM_MRA",	  "CM_REJ",
		"CM_REP", "CM_RTU",  "CM_DREQ", "CM_DREP", "CM_SIDR_REQ", "CM_SIDR_REP",
	};

	return packet_class < SN_PACKET_CLASS_NAK ? sn_opcodes[packet_class].name
						  : names[packet_class - SN_PACKET_CLASS_NAK];
}

static bool class_has_name(unsigned int packet_class, const char *wanted_name)
{
	const char *name = sn_packet_class_name(packet_class);

	if (!name || !strcmp(wanted_name, name))
		return name;
	if (packet_class >= SN_PACKET_CLASS_CM_OTHER)
		return !strcmp(wanted_name, "CM");

	const char *after_service = strchr(name, '_');
	unsigned int flags = packet_class < SN_PACKET_CLASS_NAK ? sn_opcodes[packet_class].flags
								: SN_IS_RESPONSE;

	for (size_t i = 0; i < SN_ARRAY_SIZE(families); i++)
		if (!strcmp(wanted_name, families[i].name))
			return (flags & families[i].mask) == families[i].flags;
	return after_service && !strcmp(wanted_name, after_service + 1);
}

bool sn_packet_class_add(struct sn_packet_class_set *set, const char *wanted_name)
{
	bool any = false;

	for (unsigned int packet_class = 0; packet_class < SN_PACKET_CLASS_COUNT; packet_class++) {
		if (class_has_name(packet_class, wanted_name)) {
			set->bits[packet_class / 8] |= 1 << packet_class % 8;
			any = true;
		}
	}
	return any;
}
