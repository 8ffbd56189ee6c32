/*
 * The messages of the connection manager (CM). Each is a management datagram (MAD) of 256 bytes, in
 * a UD packet to QP1. The private data of a REQ and of a SIDR_REQ begins with rdma_cm's header,
 * which holds the IP addresses and the source port.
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
	SN_CM_IP_HEADER_BYTES = 36,
};

/* The kind of a message, which is the attribute ID of its MAD. */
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

/* The message that an MRA or a REJ refers to. */
enum {
	SN_CM_ABOUT_REQ,
	SN_CM_ABOUT_REP,
	SN_CM_ABOUT_OTHER
};

/* The reasons in a REJ, and the statuses in a SIDR_REP. */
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

/*
 * A CM message in host byte order. "Local" means the sender's side. A field that the message's kind
 * does not have is 0.
 */
struct sn_cm_message {
	enum sn_cm_kind kind;
	uint64_t transaction;
	uint64_t local_id;   /* In a SIDR_REQ, this is the request ID. */
	uint64_t remote_id;  /* In a SIDR_REP, this is the request ID. */
	uint64_t service_id; /* the port space, followed by 16 bits of port */
	uint64_t guid;	     /* In a REJ, this is the additional information. */
	uint64_t qpn;	     /* the sender's QP, but in a DREQ the receiver's */
	uint64_t qkey;
	uint64_t psn;
	uint64_t pkey;

	uint64_t responder_resources;
	uint64_t initiator_depth;
	uint64_t flow_control;
	uint64_t retry_count;
	uint64_t rnr_retry_count;
	uint64_t srq;
	uint64_t transport; /* 0 is RC, and 1 is UC. */
	uint64_t mtu;
	uint64_t ack_timeout; /* In a REP, this is the sender's ACK delay. */

	/* A timeout is an exponent: the time is 4.096 us times 2 to that power. */
	uint64_t remote_timeout;
	uint64_t local_timeout; /* In an MRA, this is how much longer the sender needs. */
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

	/*
	 * The private data that an AF_IB id has in the place of rdma_cm's header. A REQ carries it
	 * in its unused alternate path, because softnic needs the header to find the listener.
	 */
	uint8_t ib_private_data[SN_CM_IP_HEADER_BYTES];

	/* The MAD has no length field, so a parsed message has the most that its kind can hold. */
	uint32_t private_bytes;
	uint8_t private_data[SN_CM_MAX_PRIVATE_BYTES];
};

/* Return the name of @kind, such as "REQ". @kind must be a member of its enum. */
const char *sn_cm_kind_name(enum sn_cm_kind kind);

/* Return how many bytes of private data a program may put in a message of @kind. */
uint32_t sn_cm_private_limit(enum sn_cm_kind kind);

/*
 * Return how many bytes from the start of a MAD of @kind are needed to include a field.
 *
 * @member is the offset of an integer field in struct sn_cm_message. Returns 0 if that kind of
 * message has no such field.
 */
uint32_t sn_cm_field_end(enum sn_cm_kind kind, size_t member);

/*
 * Parse the payload of @packet, which was sent to QP1, into @message.
 *
 * Returns NULL on success. If the packet is not a supported CM message, returns a static text that
 * says why, and leaves @message unchanged.
 */
const char *sn_cm_parse(struct sn_cm_message *message, const struct sn_packet *packet);

/*
 * Write @message as a whole MAD. Its private data must not be longer than sn_cm_private_limit()
 * allows for its kind.
 */
void sn_cm_encode(uint8_t mad[SN_MAD_BYTES], const struct sn_cm_message *message);

/* Return the headers of a UD packet with @psn that carries a MAD from QP1 to QP1. */
struct sn_packet sn_cm_packet(uint32_t psn);

/* Return the service ID that rdma_cm uses for @port in the port space @space. */
static inline uint64_t sn_cm_service_id(uint16_t space, uint16_t port)
{
	return (uint64_t)space << 16 | port;
}

/* Return whether @message is a REQ or a SIDR_REQ. */
static inline bool sn_cm_is_request(const struct sn_cm_message *message)
{
	return message->kind == SN_CM_REQ || message->kind == SN_CM_SIDR_REQ;
}

/* Return an answer of @kind, with @reason, that is built from @message alone and needs no id. */
struct sn_cm_message sn_cm_stateless_reply(const struct sn_cm_message *message,
					   enum sn_cm_kind kind, unsigned int reason);

#endif
