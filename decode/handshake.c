/* The connections that CM messages name: their QPs, ports and MTU, and how far each got. */
#include <string.h>

#include "decode/survey.h"

enum {
	IDS_END = SN_MAD_HEADER_BYTES + 8,
	CM_TRANSPORT_UC = 1,
};

struct context {
	struct dec_story *story;
	const struct sn_ip_udp_info *ip_udp;
	struct sn_cm_message message;
	uint32_t bytes; /* captured */
	struct dec_connection *connection;
	int side;
};

/* The SIDR's request IDs are numbers of their own. */
static struct dec_key id_key(const struct context *at, bool local)
{
	const struct sn_ip_udp_info *ip_udp = at->ip_udp;
	bool sidr = at->message.kind >= SN_CM_SIDR_REQ;

	if (local)
		return (struct dec_key){ ip_udp->src, ip_udp->dst, DEC_KEY_CM_ID,
					 at->message.local_id, sidr };
	return (struct dec_key){ ip_udp->dst, ip_udp->src, DEC_KEY_CM_ID, at->message.remote_id,
				 sidr };
}

/* An ID's key leads to its connection, and the key's last number says which side has it. */
static bool find_by_id(struct context *at, bool local)
{
	for (int owner = 0; owner < 2; owner++) {
		struct dec_key key = id_key(at, local);

		key.src_number |= owner << 1;
		at->connection = dec_survey_find(at->story, &key);
		at->side = local ? owner : !owner;
		if (at->connection)
			return true;
	}
	return false;
}

static void file_id(struct context *at, bool local)
{
	struct dec_key key = id_key(at, local);

	key.src_number |= (local ? at->side : !at->side) << 1;
	dec_survey_file(at->story, &key, at->connection);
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
	       at->connection->cm_state < DEC_HANDSHAKE_DISCONNECTED;
}

static void make_connection(struct context *at)
{
	enum sn_cm_kind kind = at->message.kind;
	const struct in6_addr *addrs[] = { &at->ip_udp->src, &at->ip_udp->dst };

	at->side = kind == SN_CM_REP || kind == SN_CM_SIDR_REP || kind == SN_CM_REJ;
	at->connection = dec_connection_new(at->story, addrs[at->side], addrs[!at->side]);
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
	struct dec_connection *connection = at->connection;
	struct dec_key key = { at->ip_udp->dst, at->ip_udp->src, DEC_KEY_CONNECTED, at->message.qpn,
			       0 };

	if (!dec_cm_has(&at->message, at->bytes, qpn) || connection->sides[!at->side].flow)
		return;

	struct dec_flow *flow = dec_flow_new(at->story, &key);

	if (flow)
		dec_connection_attach(connection, !at->side, flow);
	if (flow && connection->sides[at->side].flow)
		connection->pairing = DEC_PAIRED_BY_CM;
}

static void take_request(struct context *at)
{
	const struct sn_cm_message *message = &at->message;
	struct dec_connection *connection = at->connection;

	if (dec_cm_has(message, at->bytes, service_id) && dec_cm_has_port(message)) {
		connection->sides[!at->side].port = (uint16_t)message->service_id;
		if (dec_cm_has(message, at->bytes, src_port))
			connection->sides[at->side].port = message->src_port;
	}
	if (message->kind == SN_CM_SIDR_REQ) {
		connection->transport = DEC_TRANSPORT_UD;
		return;
	}
	if (dec_cm_has(message, at->bytes, transport) && message->transport <= CM_TRANSPORT_UC)
		connection->transport = message->transport ? DEC_TRANSPORT_UC : DEC_TRANSPORT_RC;
	if (dec_cm_has(message, at->bytes, mtu) && sn_is_mtu(128U << message->mtu))
		connection->mtu_bytes = 128U << message->mtu;
	take_qp(at);
}

/* In a capture that began later than the connection, only a DREQ says whose the IDs are. */
static void take_farewell(struct context *at)
{
	struct dec_key key = { at->ip_udp->src, at->ip_udp->dst, DEC_KEY_CONNECTED, at->message.qpn,
			       0 };

	if (!dec_cm_has(&at->message, at->bytes, qpn) || at->connection->sides[at->side].flow)
		return;

	struct dec_flow *flow = dec_survey_find(at->story, &key);

	at->connection->sides[!at->side].qpn = at->message.qpn;
	if (flow && !flow->connection)
		dec_connection_attach(at->connection, at->side, flow);
	if (at->connection->sides[0].flow && at->connection->sides[1].flow)
		at->connection->pairing = DEC_PAIRED_BY_CM;
}

static void take_resolution(struct context *at)
{
	struct dec_key key = { at->ip_udp->dst, at->ip_udp->src, DEC_KEY_RESOLVED, at->message.qpn,
			       0 };

	at->connection->transport = DEC_TRANSPORT_UD;
	if (at->message.reason || !dec_cm_has(&at->message, at->bytes, qpn) ||
	    at->connection->sides[at->side].qpn != DEC_NONE)
		return;
	at->connection->sides[at->side].qpn = at->message.qpn;
	dec_survey_file(at->story, &key, at->connection);
}

/* Returns the state that the message leads to. */
static enum dec_handshake take_message(struct context *at)
{
	switch (at->message.kind) {
	case SN_CM_REQ:
	case SN_CM_SIDR_REQ:
		take_request(at);
		return DEC_HANDSHAKE_REQUESTED;
	case SN_CM_REP:
		if (at->connection->cm_state < DEC_HANDSHAKE_ACCEPTED)
			file_id(at, true);
		take_qp(at);
		return DEC_HANDSHAKE_ACCEPTED;
	case SN_CM_RTU:
		return DEC_HANDSHAKE_ESTABLISHED;
	case SN_CM_REJ:
		return DEC_HANDSHAKE_REJECTED;
	case SN_CM_DREQ:
		take_farewell(at);
		return DEC_HANDSHAKE_DISCONNECTED;
	case SN_CM_DREP:
		return DEC_HANDSHAKE_DISCONNECTED;
	case SN_CM_SIDR_REP:
		take_resolution(at);
		return at->message.reason ? DEC_HANDSHAKE_REJECTED : DEC_HANDSHAKE_RESOLVED;
	default:
		return DEC_HANDSHAKE_REQUESTED;
	}
}

void dec_survey_talk(struct dec_story *story, struct dec_seen *seen,
		     const struct sn_segment *segment)
{
	size_t header_bytes = sn_opcodes[seen->packet.opcode].header_bytes;
	struct context at = { .story = story, .ip_udp = &segment->ip_udp };
	struct sn_packet packet = seen->packet;
	struct dec_talk talk = { 0 };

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

	enum dec_handshake state = take_message(&at);

	if (state > at.connection->cm_state)
		at.connection->cm_state = state;
	talk.captured_bytes = at.bytes;
	talk.connection = at.connection->index;
	talk.side = at.side;
	seen->record.talk = dec_spool_append(&story->talks, &talk);
}
