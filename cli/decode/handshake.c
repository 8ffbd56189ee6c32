/* The connections that CM messages name: their QPs, ports and MTU, and how far each got. */
#include <string.h>

#include "cli/decode/survey.h"

enum {
	IDS_END = SN_MAD_HEADER_BYTES + 8,
	CM_TRANSPORT_UC = 1,
};

struct context {
	struct sn_story *story;
	const struct sn_ip_udp_info *ip_udp;
	struct sn_cm_message message;
	uint32_t bytes; /* captured */
	struct sn_connection *connection;
	int side;
};

/* The SIDR's request IDs are numbers of their own. */
static struct sn_key id_key(const struct context *at, bool local)
{
	const struct sn_ip_udp_info *ip_udp = at->ip_udp;
	bool sidr = at->message.kind >= SN_CM_SIDR_REQ;

	if (local)
		return (struct sn_key){ ip_udp->src, ip_udp->dst, SN_KEY_CM_ID,
					at->message.local_id, sidr };
	return (struct sn_key){ ip_udp->dst, ip_udp->src, SN_KEY_CM_ID, at->message.remote_id,
				sidr };
}

/* An ID's key leads to its connection, and the key's last number says which side has it. */
static bool find_by_id(struct context *at, bool local)
{
	for (int owner = 0; owner < 2; owner++) {
		struct sn_key key = id_key(at, local);

		key.src_number |= owner << 1;
		at->connection = sn_survey_find(at->story, &key);
		at->side = local ? owner : !owner;
		if (at->connection)
			return true;
	}
	return false;
}

static void file_id(struct context *at, bool local)
{
	struct sn_key key = id_key(at, local);

	key.src_number |= (local ? at->side : !at->side) << 1;
	sn_survey_file(at->story, &key, at->connection);
}

static bool has_remote_id(const struct sn_cm_message *message)
{
	return !sn_cm_is_request(message) && (message->remote_id || message->kind != SN_CM_REJ);
}

static bool find_connection(struct context *at)
{
	if (has_remote_id(&at->message))
		return find_by_id(at, false);
	if (!find_by_id(at, true))
		return false;
	/* An ID is used again, once its connection has ended. */
	return at->message.kind == SN_CM_REJ ||
	       at->connection->cm_state < SN_HANDSHAKE_DISCONNECTED;
}

static void make_connection(struct context *at)
{
	enum sn_cm_kind kind = at->message.kind;
	const struct in6_addr *addrs[] = { &at->ip_udp->src, &at->ip_udp->dst };

	at->side = kind == SN_CM_REP || kind == SN_CM_SIDR_REP || kind == SN_CM_REJ;
	at->connection = sn_connection_new(at->story, addrs[at->side], addrs[!at->side]);
	if (!at->connection)
		return;
	if (has_remote_id(&at->message))
		file_id(at, false);
	if (kind != SN_CM_SIDR_REP)
		file_id(at, true);
}

/* The sender names its QP, so what its peer sends there from now on is of this connection. */
static void take_qp(struct context *at)
{
	struct sn_connection *connection = at->connection;
	struct sn_key key = { at->ip_udp->dst, at->ip_udp->src, SN_KEY_CONNECTED, at->message.qpn,
			      0 };

	if (!sn_cm_has(&at->message, at->bytes, qpn) || connection->sides[!at->side].flow)
		return;

	struct sn_flow *flow = sn_flow_new(at->story, &key);

	if (flow)
		sn_connection_attach(connection, !at->side, flow);
	if (flow && connection->sides[at->side].flow)
		connection->pairing = SN_PAIRED_BY_CM;
}

static void take_request(struct context *at)
{
	const struct sn_cm_message *message = &at->message;
	struct sn_connection *connection = at->connection;

	if (sn_cm_has(message, at->bytes, service_id) && sn_cm_has_port(message)) {
		connection->sides[!at->side].port = (uint16_t)message->service_id;
		if (sn_cm_has(message, at->bytes, src_port))
			connection->sides[at->side].port = message->src_port;
	}
	if (message->kind == SN_CM_SIDR_REQ) {
		connection->transport = SN_TRANSPORT_UD;
		return;
	}
	if (sn_cm_has(message, at->bytes, transport) && message->transport <= CM_TRANSPORT_UC)
		connection->transport = message->transport ? SN_TRANSPORT_UC : SN_TRANSPORT_RC;
	if (sn_cm_has(message, at->bytes, mtu) && sn_is_mtu(128U << message->mtu))
		connection->mtu_bytes = 128U << message->mtu;
	take_qp(at);
}

/* In a capture that began later than the connection, only a DREQ says whose the IDs are. */
static void take_farewell(struct context *at)
{
	struct sn_key key = { at->ip_udp->src, at->ip_udp->dst, SN_KEY_CONNECTED, at->message.qpn,
			      0 };

	if (!sn_cm_has(&at->message, at->bytes, qpn) || at->connection->sides[at->side].flow)
		return;

	struct sn_flow *flow = sn_survey_find(at->story, &key);

	at->connection->sides[!at->side].qpn = at->message.qpn;
	if (flow && !flow->connection)
		sn_connection_attach(at->connection, at->side, flow);
	if (at->connection->sides[0].flow && at->connection->sides[1].flow)
		at->connection->pairing = SN_PAIRED_BY_CM;
}

static void take_resolution(struct context *at)
{
	struct sn_key key = { at->ip_udp->dst, at->ip_udp->src, SN_KEY_RESOLVED, at->message.qpn,
			      0 };

	at->connection->transport = SN_TRANSPORT_UD;
	if (at->message.reason || !sn_cm_has(&at->message, at->bytes, qpn) ||
	    at->connection->sides[at->side].qpn != SN_NONE)
		return;
	at->connection->sides[at->side].qpn = at->message.qpn;
	sn_survey_file(at->story, &key, at->connection);
}

/* Returns the state that the message leads to. */
static enum sn_handshake take_message(struct context *at)
{
	switch (at->message.kind) {
	case SN_CM_REQ:
	case SN_CM_SIDR_REQ:
		take_request(at);
		return SN_HANDSHAKE_REQUESTED;
	case SN_CM_REP:
		if (at->connection->cm_state < SN_HANDSHAKE_ACCEPTED)
			file_id(at, true);
		take_qp(at);
		return SN_HANDSHAKE_ACCEPTED;
	case SN_CM_RTU:
		return SN_HANDSHAKE_ESTABLISHED;
	case SN_CM_REJ:
		return SN_HANDSHAKE_REJECTED;
	case SN_CM_DREQ:
		take_farewell(at);
		return SN_HANDSHAKE_DISCONNECTED;
	case SN_CM_DREP:
		return SN_HANDSHAKE_DISCONNECTED;
	case SN_CM_SIDR_REP:
		take_resolution(at);
		return at->message.reason ? SN_HANDSHAKE_REJECTED : SN_HANDSHAKE_RESOLVED;
	default:
		return SN_HANDSHAKE_REQUESTED;
	}
}

void sn_survey_talk(struct sn_story *story, struct sn_seen *seen, const struct sn_segment *segment)
{
	size_t header_bytes = sn_opcodes[seen->packet.opcode].header_bytes;
	struct context at = { .story = story, .ip_udp = &segment->ip_udp };
	struct sn_packet packet = seen->packet;
	struct sn_talk talk = { 0 };

	if (segment->captured_bytes < header_bytes + IDS_END)
		return;
	at.bytes = sn_min(segment->captured_bytes - header_bytes, SN_MAD_BYTES);
	packet.payload = memcpy(talk.mad, segment->bytes + header_bytes, at.bytes);
	if (sn_cm_parse(&at.message, &packet))
		return;
	if (!find_connection(&at))
		make_connection(&at);
	if (!at.connection)
		return;

	enum sn_handshake state = take_message(&at);

	if (state > at.connection->cm_state)
		at.connection->cm_state = state;
	talk.captured_bytes = at.bytes;
	talk.connection = at.connection->index;
	talk.side = at.side;
	seen->record.talk = sn_spool_append(&story->talks, &talk);
}
