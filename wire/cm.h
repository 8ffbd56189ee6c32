/*
 * The connection manager's messages. Each is a MAD of 256 bytes, in a UD packet to QP1. A REQ and a
 * SIDR_REQ begin their private data with the IP addresses and the source port, as rdma_cm has it.
 */
#ifndef WIRE_CM_H
#define WIRE_CM_H

#include "wire/ip.h"
#include "wire/packet.h"

#define SN_CM_QKEY 0x80010000U

enum {
	SN_CM_QPN = 1,
	SN_MAD_BYTES = 256,
	SN_MAD_KIND_AT = 16,
	SN_MAD_HEADER_BYTES = 24,
	SN_CM_PACKET_BYTES = SN_BTH_BYTES + SN_DETH_BYTES + SN_MAD_BYTES + SN_ICRC_BYTES,
	SN_CM_MAX_PRIVATE_BYTES = 224,
};

/* The MAD's attribute ID. */
enum sn_cm_kind {
	SN_CM_REQ = 0x10,
	SN_CM_MRA,
	SN_CM_REJ,
	SN_CM_REP,
	SN_CM_RTU,
	SN_CM_DREQ,
	SN_CM_DREP,
	SN_CM_SIDR_REQ,
	SN_CM_SIDR_REP,
};

/* What an MRA or a REJ is about. */
enum {
	SN_CM_ABOUT_REQ,
	SN_CM_ABOUT_REP,
	SN_CM_ABOUT_OTHER
};

/* A REJ's reason, and a SIDR_REP's status. */
enum {
	SN_REJ_NO_RESOURCES = 3,
	SN_REJ_TIMEOUT = 4,
	SN_REJ_NO_SERVICE = 8,
	SN_REJ_BAD_TRANSPORT = 9,
	SN_REJ_STALE = 10,
	SN_REJ_BAD_GID = 12,
	SN_REJ_BAD_MTU = 26,
	SN_REJ_CONSUMER = 28,
	SN_REJ_VENDOR_OPTION = 35,
	SN_SIDR_NO_SERVICE = 1,
	SN_SIDR_REJECTED = 2,
	SN_SIDR_NO_QP = 3,
};

/* In host order. "Local" is the sender's side. A field that the kind lacks is 0. */
struct sn_cm_message {
	enum sn_cm_kind kind;
	uint64_t transaction;
	uint64_t local_id;   /* a SIDR_REQ's request ID is its local one, */
	uint64_t remote_id;  /* and comes back as the SIDR_REP's remote one */
	uint64_t service_id; /* the port space, then 16 bits of port */
	uint64_t guid;	     /* in a REJ, its additional information */
	uint64_t qpn;	     /* in a DREQ, the receiver's */
	uint64_t qkey;
	uint64_t psn;
	uint64_t pkey;

	uint64_t responder_resources;
	uint64_t initiator_depth;
	uint64_t flow_control;
	uint64_t retry_count;
	uint64_t rnr_retry_count;
	uint64_t srq;
	uint64_t transport; /* 0 is RC */
	uint64_t mtu;
	uint64_t ack_timeout; /* in a REP, the sender's ACK delay */

	/* Times are exponents: 4.096 us times 2 to that power. */
	uint64_t remote_timeout;
	uint64_t local_timeout; /* in an MRA, how much longer the sender needs */
	uint64_t max_retries;

	uint64_t about;
	uint64_t reason;
	uint64_t info_bytes;

	uint64_t lids;
	uint64_t flow_label;
	uint64_t rate;
	uint64_t traffic_class;
	uint64_t hop_limit;
	struct in6_addr local_gid;
	struct in6_addr remote_gid;

	uint64_t ip_version;
	uint64_t src_port;
	struct in6_addr src_ip;
	struct in6_addr dst_ip;

	/* The wire has no length, so a parsed message has all that its kind can hold. */
	uint32_t private_bytes;
	uint8_t private_data[SN_CM_MAX_PRIVATE_BYTES];
};

const char *sn_cm_kind_name(enum sn_cm_kind kind);

/* How much private data a program may put in a message of @kind. */
uint32_t sn_cm_private_limit(enum sn_cm_kind kind);

/*
 * How much of a MAD of @kind it takes to hold the number at @member, an offset in struct
 * sn_cm_message. Returns 0 if the kind has no such field.
 */
uint32_t sn_cm_field_end(enum sn_cm_kind kind, size_t member);

/* Read a packet that was sent to QP1. Returns NULL, or why it is no CM message of ours. */
const char *sn_cm_parse(struct sn_cm_message *message, const struct sn_packet *packet);

void sn_cm_encode(uint8_t mad[SN_MAD_BYTES], const struct sn_cm_message *message);

/* The headers of the packet that carries a MAD. */
struct sn_packet sn_cm_packet(uint32_t psn);

static inline uint64_t sn_cm_service_id(uint16_t space, uint16_t port)
{
	return (uint64_t)space << 16 | port;
}

static inline bool sn_cm_is_request(const struct sn_cm_message *message)
{
	return message->kind == SN_CM_REQ || message->kind == SN_CM_SIDR_REQ;
}

#endif
