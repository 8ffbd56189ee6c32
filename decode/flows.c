#include "decode/flows.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "decode/native.h"
#include "decode/tenants.h"
#include "wire/bytes.h"

enum {
	/* This many wrong ICRCs in a flow, with no right one, are not caused by chance. */
	SYSTEMATIC_PACKETS = 8,
};

struct index_entry {
	struct dec_key key;
	void *value;
};

static int compare_keys(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct dec_key));
}

void *dec_index_find(struct dec_analysis *analysis, const struct dec_key *key)
{
	struct index_entry **found = tfind(key, &analysis->index, compare_keys);

	return found ? (*found)->value : NULL;
}

void dec_index_set(struct dec_analysis *analysis, const struct dec_key *key, void *value)
{
	struct index_entry *entry = dec_alloc(1, sizeof(*entry));

	entry->key = *key;

	struct index_entry **found =
		dec_check_alloc(tsearch(entry, &analysis->index, compare_keys));

	(*found)->value = value;
	if (*found != entry)
		free(entry);
}

void dec_index_free(struct dec_analysis *analysis)
{
	tdestroy(analysis->index, free);
	analysis->index = NULL;
}

struct dec_flow *dec_flow_new(struct dec_analysis *analysis, const struct dec_key *key)
{
	if (analysis->flow_count == DEC_MAX_FLOWS)
		return NULL;

	struct dec_flow *flow = dec_alloc(1, sizeof(*flow));

	flow->key = *key;
	flow->index = analysis->flow_count;
	flow->first_packet = analysis->records.count;
	analysis->flows[analysis->flow_count++] = flow;
	dec_index_set(analysis, key, flow);
	return flow;
}

struct dec_connection *dec_connection_new(struct dec_analysis *analysis,
					  const struct in6_addr *first,
					  const struct in6_addr *second)
{
	if (analysis->connection_count == DEC_MAX_FLOWS)
		return NULL;

	struct dec_connection *connection = dec_alloc(1, sizeof(*connection));

	connection->index = analysis->connection_count;
	connection->first_packet = analysis->records.count;
	for (int side = 0; side < 2; side++)
		connection->sides[side] = (struct dec_side){ .addr = side ? *second : *first,
							     .qpn = DEC_NONE,
							     .port = DEC_NONE };
	analysis->connections[analysis->connection_count++] = connection;
	return connection;
}

void dec_connection_attach(struct dec_connection *connection, int side, struct dec_flow *flow)
{
	flow->connection = connection;
	flow->side = side;
	connection->sides[side].flow = flow;
	if (!connection->label)
		connection->label = flow->label;
	connection->sides[!side].qpn = flow->key.number;
	if (flow->key.space == DEC_KEY_DATAGRAM)
		connection->sides[side].qpn = flow->key.src_number;
	connection->first_packet = sn_min(connection->first_packet, flow->first_packet);
}

bool dec_flow_has_no_right_icrc(const struct dec_analysis *analysis, const struct dec_flow *flow)
{
	return !flow->intact_packets &&
	       (flow->packets >= SYSTEMATIC_PACKETS || !analysis->counts.intact_packets);
}

void dec_psn_range_add(struct dec_psn_range *range, uint32_t psn)
{
	int64_t seq = range->high + sn_psn_diff(psn, (uint32_t)range->high);

	if (!range->any)
		*range = (struct dec_psn_range){ true, psn, psn };
	else if (seq > range->high)
		range->high = seq;
	else if (seq < range->low)
		range->low = seq;
}

static enum dec_transport transport_of(const struct dec_packet *packet)
{
	switch (packet->parsed.opcode & SN_SERVICE_MASK) {
	case SN_RC:
		return DEC_TRANSPORT_RC;
	case SN_UC:
		return DEC_TRANSPORT_UC;
	case SN_UD:
	case SN_EFA_UD:
		return DEC_TRANSPORT_UD;
	case SN_SRD:
		return DEC_TRANSPORT_SRD;
	default:
		return DEC_TRANSPORT_UNKNOWN;
	}
}

/*
 * Return whether @packet belongs to a new connection that reuses the flow's QP number. The signs
 * are another transport, or a message that starts at a distant PSN.
 */
static bool starts_new_flow(const struct dec_flow *flow, const struct dec_packet *packet)
{
	bool responds = packet->flags & SN_IS_RESPONSE;
	const struct dec_psn_range *range = responds ? &flow->responses : &flow->requests;
	int32_t step = sn_psn_diff(packet->parsed.psn, (uint32_t)range->high);

	if (flow->key.space != DEC_KEY_CONNECTED || !flow->intact_packets ||
	    !transport_of(packet) || !flow->transport)
		return false;
	if (flow->transport != transport_of(packet))
		return true;
	if (!range->any || !(packet->flags & SN_IS_FIRST) || flow->connection)
		return false;
	return step < -DEC_FAR_PSNS ||
	       step > DEC_FAR_PSNS + (responds ? 0 : (int64_t)flow->read_psns);
}

static void update_flow(struct dec_flow *flow, const struct dec_packet *packet)
{
	const struct sn_packet *parsed = &packet->parsed;

	if (!transport_of(packet))
		return;
	flow->transport = transport_of(packet);
	flow->src_port = packet->record.src_port;
	if (!flow->mtu_bytes && !(packet->flags & (SN_IS_LAST | SN_HAS_CHUNK)) &&
	    sn_is_mtu(parsed->payload_bytes))
		flow->mtu_bytes = parsed->payload_bytes;
	if (packet->flags & SN_IS_RESPONSE) {
		dec_psn_range_add(&flow->responses, parsed->psn);
		return;
	}
	dec_psn_range_add(&flow->requests, parsed->psn);
	flow->has_rd_atomic |= !!(packet->flags & SN_IS_RD_ATOMIC);
	if (packet->flags & SN_IS_READ)
		flow->read_psns = sn_max(flow->read_psns, parsed->dma_bytes / SN_MIN_MTU_BYTES);
}

/* Give a flow of datagrams its connection. A datagram names both QPs, so no search is needed. */
static void connect_datagrams(struct dec_analysis *analysis, struct dec_flow *flow)
{
	const struct dec_key *key = &flow->key;
	struct dec_key back = { key->dst,	 key->src,    DEC_KEY_DATAGRAM,
				key->src_number, key->number, key->tenant };
	struct dec_key resolved = { key->src,	 key->dst, DEC_KEY_RESOLVED,
				    key->number, 0,	   key->tenant };
	struct dec_flow *peer = dec_index_find(analysis, &back);
	struct dec_connection *connection = dec_index_find(analysis, &resolved);

	if (peer && peer->connection) {
		dec_connection_attach(peer->connection, !peer->side, flow);
		return;
	}
	if (!connection || connection->sides[0].flow)
		connection = dec_connection_new(analysis, &key->src, &key->dst);
	if (connection) {
		connection->pairing = DEC_PAIRED_BY_HEADER;
		dec_connection_attach(connection, 0, flow);
	}
}

static struct dec_key key_of(const struct dec_packet *packet, const struct sn_ip_udp_info *ip_udp)
{
	struct dec_key key = {
		ip_udp->src, ip_udp->dst, DEC_KEY_CONNECTED, packet->parsed.dest_qpn, 0, 0
	};

	if (packet->record.len_bytes < SN_BTH_BYTES + SN_ICRC_BYTES ||
	    packet->parsed.dest_qpn == SN_CM_QPN || dec_record_is_mad(&packet->record) ||
	    (packet->flags & SN_HAS_DETH && !packet->has_headers)) {
		key.space = DEC_KEY_NO_CONNECTION;
		key.number = 0;
	} else if (packet->flags & SN_HAS_DETH) {
		key.space = DEC_KEY_DATAGRAM;
		key.src_number = packet->parsed.src_qpn;
	}
	return key;
}

static void note_link_header(struct dec_flow *flow, const struct sn_frame *frame)
{
	if (frame->has_src_mac)
		memcpy(flow->src_mac, frame->src_mac, SN_MAC_BYTES);
	if (frame->has_dst_mac)
		memcpy(flow->dst_mac, frame->dst_mac, SN_MAC_BYTES);
	if (frame->lrh) {
		flow->dlid = sn_get16(frame->lrh + 2);
		flow->slid = sn_get16(frame->lrh + 6);
	}
	flow->has_vlan = frame->vlan != SN_NO_VLAN;
	flow->vlan_priority = frame->vlan_priority;
}

bool dec_classify_packet(struct dec_analysis *analysis, struct dec_packet *packet,
			 const struct sn_segment *segment)
{
	bool intact = packet->record.icrc_verdict != SN_ICRC_WRONG;
	struct dec_key key = key_of(packet, &segment->ip_udp);
	struct dec_flow *flow = dec_tenant_find_flow(analysis, &key, packet, segment->frame);

	if (!flow || (intact && !packet->parse_error && starts_new_flow(flow, packet)))
		flow = dec_flow_new(analysis, &key);
	if (!flow)
		return false;
	packet->record.flow = flow->index;
	if (!flow->packets++) {
		note_link_header(flow, segment->frame);
		dec_tenant_begin_flow(analysis, flow, segment->frame);
	}
	analysis->may_restart |= dec_may_restart(flow, packet);
	flow->last_packet = analysis->records.count;
	flow->last_ns = packet->record.time_ns;
	analysis->counts.intact_packets += intact;
	if (packet->parse_error || (!intact && flow->intact_packets))
		return true;
	/* At the first intact packet, forget what the flow has learnt from damaged ones. */
	if (intact && !flow->intact_packets++) {
		flow->requests = flow->responses = (struct dec_psn_range){ 0 };
		flow->mtu_bytes = 0;
	}
	if (key.space != DEC_KEY_NO_CONNECTION)
		update_flow(flow, packet);
	if (!intact && analysis->counts.intact_packets && flow->packets < SYSTEMATIC_PACKETS)
		return true;
	if (key.space == DEC_KEY_NO_CONNECTION)
		dec_classify_cm(analysis, packet, segment);
	else if (key.space == DEC_KEY_DATAGRAM && !flow->connection)
		connect_datagrams(analysis, flow);
	return true;
}
