/* Builds connections from CM messages, which give their QPs, ports, MTU and state. */
#include <string.h>

#include "decode/flows.h"

enum {
	IDS_END = SN_MAD_HEADER_BYTES + 8,
	CM_TRANSPORT_UC = 1,
};

struct cm_context {
	struct dec_analysis *analysis;
	const struct sn_ip_udp_info *ip_udp;
	const struct dec_flow *flow; /* that of the message */
	struct sn_cm_message message;
	uint32_t bytes; /* how much of the MAD was captured */
	struct dec_connection *connection;
	int side;
};

/*
 * Make the key of the message's local or remote ID. SIDR request IDs are a separate set of numbers
 * from communication IDs, so bit 0 of src_number tells them apart.
 */
static struct dec_key id_key(const struct cm_context *ctx, bool local)
{
	const struct sn_ip_udp_info *ip_udp = ctx->ip_udp;
	bool sidr = ctx->message.kind >= SN_CM_SIDR_REQ;

	if (local)
		return (struct dec_key){
			ip_udp->src,	       ip_udp->dst, DEC_KEY_CM_ID,
			ctx->message.local_id, sidr,	    ctx->flow->key.tenant
		};
	return (struct dec_key){ ip_udp->dst,	ip_udp->src,
				 DEC_KEY_CM_ID, ctx->message.remote_id,
				 sidr,		ctx->flow->key.tenant };
}

/*
 * Find the connection of the local or remote ID. Bit 1 of src_number is the side that owns the ID.
 */
static bool find_by_id(struct cm_context *ctx, bool local)
{
	for (int owner = 0; owner < 2; owner++) {
		struct dec_key key = id_key(ctx, local);

		key.src_number |= owner << 1;
		ctx->connection = dec_index_find(ctx->analysis, &key);
		ctx->side = local ? owner : !owner;
		if (ctx->connection)
			return true;
	}
	return false;
}

static void index_id(struct cm_context *ctx, bool local)
{
	struct dec_key key = id_key(ctx, local);

	key.src_number |= (local ? ctx->side : !ctx->side) << 1;
	dec_index_set(ctx->analysis, &key, ctx->connection);
}

static bool has_remote_id(const struct sn_cm_message *message)
{
	return !sn_cm_is_request(message) && (message->remote_id || message->kind != SN_CM_REJ);
}

static bool find_connection(struct cm_context *ctx)
{
	if (has_remote_id(&ctx->message))
		return find_by_id(ctx, false);
	if (!find_by_id(ctx, true))
		return false;
	/* A host may reuse an ID after its connection has ended. */
	return ctx->message.kind == SN_CM_REJ ||
	       ctx->connection->cm_state < DEC_HANDSHAKE_DISCONNECTED;
}

static void make_connection(struct cm_context *ctx)
{
	enum sn_cm_kind kind = ctx->message.kind;
	const struct in6_addr *addrs[] = { &ctx->ip_udp->src, &ctx->ip_udp->dst };

	ctx->side = kind == SN_CM_REP || kind == SN_CM_SIDR_REP || kind == SN_CM_REJ;
	ctx->connection = dec_connection_new(ctx->analysis, addrs[ctx->side], addrs[!ctx->side]);
	if (!ctx->connection)
		return;
	ctx->connection->label = ctx->flow->label;
	if (has_remote_id(&ctx->message))
		index_id(ctx, false);
	if (kind != SN_CM_SIDR_REP)
		index_id(ctx, true);
}

/* A REQ or a REP names its sender's QP, so later packets to that QP belong to this connection. */
static void learn_qp(struct cm_context *ctx)
{
	struct dec_connection *connection = ctx->connection;
	struct dec_key key = {
		ctx->ip_udp->dst,     ctx->ip_udp->src, DEC_KEY_CONNECTED, ctx->message.qpn, 0,
		ctx->flow->key.tenant
	};

	if (!dec_cm_has(&ctx->message, ctx->bytes, qpn) || connection->sides[!ctx->side].flow)
		return;

	struct dec_flow *flow = dec_flow_new(ctx->analysis, &key);

	if (flow)
		dec_connection_attach(connection, !ctx->side, flow);
	if (flow && connection->sides[ctx->side].flow)
		connection->pairing = DEC_PAIRED_BY_CM;
}

static void learn_request(struct cm_context *ctx)
{
	const struct sn_cm_message *message = &ctx->message;
	struct dec_connection *connection = ctx->connection;

	if (dec_cm_has(message, ctx->bytes, service_id) && dec_cm_has_port(message)) {
		connection->sides[!ctx->side].port = (uint16_t)message->service_id;
		if (dec_cm_has(message, ctx->bytes, src_port))
			connection->sides[ctx->side].port = message->src_port;
	}
	if (message->kind == SN_CM_SIDR_REQ) {
		connection->transport = DEC_TRANSPORT_UD;
		return;
	}
	if (dec_cm_has(message, ctx->bytes, transport) && message->transport <= CM_TRANSPORT_UC)
		connection->transport = message->transport ? DEC_TRANSPORT_UC : DEC_TRANSPORT_RC;
	if (dec_cm_has(message, ctx->bytes, mtu) && sn_is_mtu(128U << message->mtu))
		connection->mtu_bytes = 128U << message->mtu;
	learn_qp(ctx);
}

/* If the capture began after the connection did, only a DREQ links the IDs to a QP. */
static void learn_dreq(struct cm_context *ctx)
{
	struct dec_key key = {
		ctx->ip_udp->src,     ctx->ip_udp->dst, DEC_KEY_CONNECTED, ctx->message.qpn, 0,
		ctx->flow->key.tenant
	};

	if (!dec_cm_has(&ctx->message, ctx->bytes, qpn) || ctx->connection->sides[ctx->side].flow)
		return;

	struct dec_flow *flow = dec_index_find(ctx->analysis, &key);

	ctx->connection->sides[!ctx->side].qpn = ctx->message.qpn;
	if (flow && !flow->connection)
		dec_connection_attach(ctx->connection, ctx->side, flow);
	if (ctx->connection->sides[0].flow && ctx->connection->sides[1].flow)
		ctx->connection->pairing = DEC_PAIRED_BY_CM;
}

static void learn_sidr_rep(struct cm_context *ctx)
{
	struct dec_key key = {
		ctx->ip_udp->dst,     ctx->ip_udp->src, DEC_KEY_RESOLVED, ctx->message.qpn, 0,
		ctx->flow->key.tenant
	};

	ctx->connection->transport = DEC_TRANSPORT_UD;
	if (ctx->message.reason || !dec_cm_has(&ctx->message, ctx->bytes, qpn) ||
	    ctx->connection->sides[ctx->side].qpn != DEC_NONE)
		return;
	ctx->connection->sides[ctx->side].qpn = ctx->message.qpn;
	dec_index_set(ctx->analysis, &key, ctx->connection);
}

/* Update the connection from the message, and return the state that the message leads to. */
static enum dec_handshake learn_message(struct cm_context *ctx)
{
	switch (ctx->message.kind) {
	case SN_CM_REQ:
	case SN_CM_SIDR_REQ:
		learn_request(ctx);
		return DEC_HANDSHAKE_REQUESTED;
	case SN_CM_REP:
		if (ctx->connection->cm_state < DEC_HANDSHAKE_ACCEPTED)
			index_id(ctx, true);
		learn_qp(ctx);
		return DEC_HANDSHAKE_ACCEPTED;
	case SN_CM_RTU:
		return DEC_HANDSHAKE_ESTABLISHED;
	case SN_CM_REJ:
		return DEC_HANDSHAKE_REJECTED;
	case SN_CM_DREQ:
		learn_dreq(ctx);
		return DEC_HANDSHAKE_DISCONNECTED;
	case SN_CM_DREP:
		return DEC_HANDSHAKE_DISCONNECTED;
	case SN_CM_SIDR_REP:
		learn_sidr_rep(ctx);
		return ctx->message.reason ? DEC_HANDSHAKE_REJECTED : DEC_HANDSHAKE_RESOLVED;
	default:
		return DEC_HANDSHAKE_REQUESTED;
	}
}

void dec_classify_cm(struct dec_analysis *analysis, struct dec_packet *packet,
		     const struct sn_segment *segment)
{
	size_t header_bytes = sn_opcodes[packet->parsed.opcode].header_bytes;
	struct cm_context ctx = { .analysis = analysis,
				  .ip_udp = &segment->ip_udp,
				  .flow = analysis->flows[packet->record.flow] };
	struct sn_packet parsed = packet->parsed;
	struct dec_cm_record cm_record = { 0 };

	if (segment->captured_bytes < header_bytes + IDS_END)
		return;
	ctx.bytes = sn_min(segment->captured_bytes - header_bytes, SN_MAD_BYTES);
	parsed.payload = memcpy(cm_record.mad, segment->bytes + header_bytes, ctx.bytes);
	if (sn_cm_parse(&ctx.message, &parsed))
		return;
	if (!find_connection(&ctx))
		make_connection(&ctx);
	if (!ctx.connection)
		return;

	enum dec_handshake state = learn_message(&ctx);

	if (state > ctx.connection->cm_state)
		ctx.connection->cm_state = state;
	cm_record.captured_bytes = ctx.bytes;
	cm_record.connection = ctx.connection->index;
	cm_record.side = ctx.side;
	packet->record.cm_index = dec_spool_append(&analysis->cm_records, &cm_record);
}
