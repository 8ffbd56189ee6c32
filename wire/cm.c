#include "wire/cm.h"

#include <string.h>

#include "wire/bytes.h"

/* A CM MAD begins with base version 1, the CM's class, class version 2 and the method Send. */
#define MAD_FIRST_WORD 0x01070203U

enum {
	TRANSACTION_AT = 8,
	GIDS_AT = 56,
	ALTERNATE_GIDS_AT = 100,
	IPV4_PAD_BYTES = 12,
};

struct field {
	uint16_t member;    /* an offset in struct sn_cm_message, or 0 to end a list */
	uint16_t first_bit; /* counted from the end of the MAD's header, top bit first */
	uint16_t bits;
};

// clang-format off
#define AT(name, byte, bit, bits) { offsetof(struct sn_cm_message, name), 8 * (byte) + (bit), bits }
#define IDS AT(local_id, 0, 0, 32), AT(remote_id, 4, 0, 32)
#define IP_HEADER(byte) AT(ip_version, (byte) + 1, 0, 4), AT(src_port, (byte) + 2, 0, 16)
#define FIELDS(...) (const struct field[]){ __VA_ARGS__, { 0 } }

static const struct layout {
	const char *name;
	uint8_t private_at; /* The private data runs from here to the end of the MAD. */
	const struct field *fields;
} layouts[] = {
	[SN_CM_REQ] = { "REQ", 140 + SN_CM_IP_HEADER_BYTES, FIELDS(
		AT(local_id, 0, 0, 32), AT(service_id, 8, 0, 64), AT(guid, 16, 0, 64),
		AT(qkey, 28, 0, 32), AT(qpn, 32, 0, 24), AT(responder_resources, 35, 0, 8),
		AT(initiator_depth, 39, 0, 8), AT(remote_timeout, 43, 0, 5),
		AT(transport, 43, 5, 2), AT(flow_control, 43, 7, 1), AT(psn, 44, 0, 24),
		AT(local_timeout, 47, 0, 5), AT(retry_count, 47, 5, 3), AT(pkey, 48, 0, 16),
		AT(mtu, 50, 0, 4), AT(rnr_retry_count, 50, 5, 3), AT(max_retries, 51, 0, 4),
		AT(srq, 51, 4, 1), AT(lids, 52, 0, 32), AT(flow_label, 88, 0, 20),
		AT(rate, 91, 2, 6), AT(traffic_class, 92, 0, 8), AT(hop_limit, 93, 0, 8),
		AT(ack_timeout, 95, 0, 5), IP_HEADER(140)) },
	[SN_CM_MRA] = { "MRA", 10, FIELDS(IDS, AT(about, 8, 0, 2), AT(local_timeout, 9, 0, 5)) },
	[SN_CM_REJ] = { "REJ", 84, FIELDS(
		IDS, AT(about, 8, 0, 2), AT(info_bytes, 9, 0, 7), AT(reason, 10, 0, 16),
		AT(guid, 12, 0, 64)) },
	[SN_CM_REP] = { "REP", 36, FIELDS(
		IDS, AT(qkey, 8, 0, 32), AT(qpn, 12, 0, 24), AT(psn, 20, 0, 24),
		AT(responder_resources, 24, 0, 8), AT(initiator_depth, 25, 0, 8),
		AT(ack_timeout, 26, 0, 5), AT(flow_control, 26, 7, 1),
		AT(rnr_retry_count, 27, 0, 3), AT(srq, 27, 3, 1), AT(guid, 28, 0, 64)) },
	[SN_CM_RTU] = { "RTU", 8, FIELDS(IDS) },
	[SN_CM_DREQ] = { "DREQ", 12, FIELDS(IDS, AT(qpn, 8, 0, 24)) },
	[SN_CM_DREP] = { "DREP", 8, FIELDS(IDS) },
	[SN_CM_SIDR_REQ] = { "SIDR_REQ", 16 + SN_CM_IP_HEADER_BYTES, FIELDS(
		AT(local_id, 0, 0, 32), AT(pkey, 4, 0, 16), AT(service_id, 8, 0, 64),
		IP_HEADER(16)) },
	[SN_CM_SIDR_REP] = { "SIDR_REP", 96, FIELDS(
		AT(remote_id, 0, 0, 32), AT(reason, 4, 0, 8), AT(qpn, 8, 0, 24),
		AT(service_id, 12, 0, 64), AT(qkey, 20, 0, 32)) },
};
// clang-format on

const char *sn_cm_kind_name(enum sn_cm_kind kind)
{
	return layouts[kind].name;
}

uint32_t sn_cm_private_limit(enum sn_cm_kind kind)
{
	return SN_MAD_BYTES - SN_MAD_HEADER_BYTES - layouts[kind].private_at;
}

uint32_t sn_cm_field_end(enum sn_cm_kind kind, size_t member)
{
	for (const struct field *field = layouts[kind].fields; field->member; field++)
		if (field->member == member)
			return SN_MAD_HEADER_BYTES + (field->first_bit + field->bits + 7) / 8;
	return 0;
}

static uint64_t get_bits(const uint8_t *body, const struct field *field)
{
	uint64_t value = 0;

	for (unsigned int bit = field->first_bit; bit < field->first_bit + field->bits; bit++)
		value = value << 1 | (body[bit / 8] >> (7 - bit % 8) & 1);
	return value;
}

static void put_bits(uint8_t *body, const struct field *field, uint64_t value)
{
	for (unsigned int bit = field->first_bit + field->bits; bit-- > field->first_bit;
	     value >>= 1)
		body[bit / 8] |= (value & 1) << (7 - bit % 8);
}

/* In rdma_cm's header, an IPv4 address is padded with zeros instead of being IPv4-mapped. */
static struct in6_addr get_ip(const uint8_t *at, uint64_t version)
{
	struct in6_addr ip;

	memcpy(&ip, at, sizeof(ip));
	return version == 4 ? sn_addr_from_ipv4(at + IPV4_PAD_BYTES) : ip;
}

static void put_ip(uint8_t *at, const struct in6_addr *ip, uint64_t version)
{
	memcpy(at, ip, sizeof(*ip));
	if (version == 4)
		memset(at, 0, IPV4_PAD_BYTES);
}

static const char *check_header(const struct sn_packet *packet)
{
	if (packet->opcode != (SN_UD | SN_OP_SEND_ONLY) || packet->qkey != SN_CM_QKEY ||
	    packet->payload_bytes != SN_MAD_BYTES)
		return "it is not a MAD";
	if (sn_get32(packet->payload) != MAD_FIRST_WORD)
		return "its MAD is not the connection manager's";
	return NULL;
}

const char *sn_cm_parse(struct sn_cm_message *message, const struct sn_packet *packet)
{
	const char *error = check_header(packet);

	if (error)
		return error;

	/*
	 * Read the kind only once, because the packet may be in memory that its sender can change.
	 */
	uint16_t kind = sn_get16(packet->payload + SN_MAD_KIND_AT);

	if (kind < SN_CM_REQ || kind > SN_CM_SIDR_REP)
		return "its kind of CM message is not supported";
	*message =
		(struct sn_cm_message){ .kind = kind,
					.transaction = sn_get64(packet->payload + TRANSACTION_AT) };

	const struct layout *layout = &layouts[message->kind];
	const uint8_t *body = packet->payload + SN_MAD_HEADER_BYTES;
	const uint8_t *private_data = body + layout->private_at;

	for (const struct field *field = layout->fields; field->member; field++)
		*(uint64_t *)((char *)message + field->member) = get_bits(body, field);
	if (message->kind == SN_CM_REQ) {
		message->local_gid = get_ip(body + GIDS_AT, 6);
		message->remote_gid = get_ip(body + GIDS_AT + sizeof(struct in6_addr), 6);
		memcpy(message->ib_private_data, body + ALTERNATE_GIDS_AT, SN_CM_IP_HEADER_BYTES);
	}
	if (sn_cm_is_request(message)) {
		message->src_ip =
			get_ip(private_data - 2 * sizeof(struct in6_addr), message->ip_version);
		message->dst_ip =
			get_ip(private_data - sizeof(struct in6_addr), message->ip_version);
	}
	message->private_bytes = sn_cm_private_limit(message->kind);
	memcpy(message->private_data, private_data, message->private_bytes);
	return NULL;
}

void sn_cm_encode(uint8_t mad[SN_MAD_BYTES], const struct sn_cm_message *message)
{
	const struct layout *layout = &layouts[message->kind];
	uint8_t *body = mad + SN_MAD_HEADER_BYTES;
	uint8_t *private_data = body + layout->private_at;

	memset(mad, 0, SN_MAD_BYTES);
	sn_put32(mad, MAD_FIRST_WORD);
	sn_put64(mad + TRANSACTION_AT, message->transaction);
	sn_put16(mad + SN_MAD_KIND_AT, message->kind);
	for (const struct field *field = layout->fields; field->member; field++)
		put_bits(body, field, *(const uint64_t *)((const char *)message + field->member));
	if (message->kind == SN_CM_REQ) {
		put_ip(body + GIDS_AT, &message->local_gid, 6);
		put_ip(body + GIDS_AT + sizeof(struct in6_addr), &message->remote_gid, 6);
		memcpy(body + ALTERNATE_GIDS_AT, message->ib_private_data, SN_CM_IP_HEADER_BYTES);
	}
	if (sn_cm_is_request(message)) {
		put_ip(private_data - 2 * sizeof(struct in6_addr), &message->src_ip,
		       message->ip_version);
		put_ip(private_data - sizeof(struct in6_addr), &message->dst_ip,
		       message->ip_version);
	}
	memcpy(private_data, message->private_data, message->private_bytes);
}

struct sn_packet sn_cm_packet(uint32_t psn)
{
	return (struct sn_packet){ .opcode = SN_UD | SN_OP_SEND_ONLY,
				   .pkey = SN_DEFAULT_PKEY,
				   .dest_qpn = SN_CM_QPN,
				   .src_qpn = SN_CM_QPN,
				   .psn = psn,
				   .qkey = SN_CM_QKEY,
				   .payload_bytes = SN_MAD_BYTES };
}

struct sn_cm_message sn_cm_stateless_reply(const struct sn_cm_message *message,
					   enum sn_cm_kind kind, unsigned int reason)
{
	return (struct sn_cm_message){ .kind = kind,
				       .transaction = message->transaction,
				       .local_id = message->remote_id,
				       .remote_id = message->local_id,
				       .service_id = message->service_id,
				       .about = message->kind == SN_CM_REP ? SN_CM_ABOUT_REP
									   : SN_CM_ABOUT_REQ,
				       .reason = reason };
}
