#include "decode/survey.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum {
	MIN_MTU_BYTES = 256,
	/* So many wrong ICRCs in a flow, and no right one, are not chance. */
	SYSTEMATIC_PACKETS = 8,
};

struct filing {
	struct dec_key key;
	void *value;
};

static int compare_keys(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct dec_key));
}

void *dec_survey_find(struct dec_story *story, const struct dec_key *key)
{
	struct filing **found = tfind(key, &story->index, compare_keys);

	return found ? (*found)->value : NULL;
}

void dec_survey_file(struct dec_story *story, const struct dec_key *key, void *value)
{
	struct filing *filing = dec_alloc(1, sizeof(*filing));

	filing->key = *key;

	struct filing **found = dec_check_alloc(tsearch(filing, &story->index, compare_keys));

	(*found)->value = value;
	if (*found != filing)
		free(filing);
}

void dec_survey_end(struct dec_story *story)
{
	tdestroy(story->index, free);
	story->index = NULL;
}

struct dec_flow *dec_flow_new(struct dec_story *story, const struct dec_key *key)
{
	if (story->flow_count == DEC_MAX_FLOWS)
		return NULL;

	struct dec_flow *flow = dec_alloc(1, sizeof(*flow));

	flow->key = *key;
	flow->index = story->flow_count;
	flow->first_packet = story->records.count;
	story->flows[story->flow_count++] = flow;
	dec_survey_file(story, key, flow);
	return flow;
}

struct dec_connection *dec_connection_new(struct dec_story *story, const struct in6_addr *first,
					  const struct in6_addr *second)
{
	if (story->connection_count == DEC_MAX_FLOWS)
		return NULL;

	struct dec_connection *connection = dec_alloc(1, sizeof(*connection));

	connection->index = story->connection_count;
	connection->first_packet = story->records.count;
	for (int side = 0; side < 2; side++)
		connection->sides[side] = (struct dec_side){ .addr = side ? *second : *first,
							     .qpn = DEC_NONE,
							     .port = DEC_NONE };
	story->connections[story->connection_count++] = connection;
	return connection;
}

void dec_connection_attach(struct dec_connection *connection, int side, struct dec_flow *flow)
{
	flow->connection = connection;
	flow->side = side;
	connection->sides[side].flow = flow;
	connection->sides[!side].qpn = flow->key.number;
	if (flow->key.space == DEC_KEY_DATAGRAM)
		connection->sides[side].qpn = flow->key.src_number;
	connection->first_packet = sn_min(connection->first_packet, flow->first_packet);
}

bool dec_flow_has_no_right_icrc(const struct dec_story *story, const struct dec_flow *flow)
{
	return !flow->sound_packets &&
	       (flow->packets >= SYSTEMATIC_PACKETS || !story->census.sound_packets);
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

static enum dec_transport transport_of(const struct dec_seen *seen)
{
	switch (seen->packet.opcode & SN_SERVICE_MASK) {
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

/* A NIC gives a QP number out again, and the next connection starts at a PSN of its own. */
static bool starts_anew(const struct dec_flow *flow, const struct dec_seen *seen)
{
	bool responds = seen->flags & SN_IS_RESPONSE;
	const struct dec_psn_range *range = responds ? &flow->responses : &flow->requests;
	int32_t step = sn_psn_diff(seen->packet.psn, (uint32_t)range->high);

	if (flow->key.space != DEC_KEY_CONNECTED || !flow->sound_packets || !transport_of(seen) ||
	    !flow->transport)
		return false;
	if (flow->transport != transport_of(seen))
		return true;
	if (!range->any || !(seen->flags & SN_IS_FIRST) || flow->connection)
		return false;
	return step < -DEC_FAR_PSNS ||
	       step > DEC_FAR_PSNS + (responds ? 0 : (int64_t)flow->read_psns);
}

static void learn(struct dec_flow *flow, const struct dec_seen *seen)
{
	const struct sn_packet *packet = &seen->packet;

	if (!transport_of(seen))
		return;
	flow->transport = transport_of(seen);
	flow->src_port = seen->record.src_port;
	if (!flow->mtu_bytes && !(seen->flags & (SN_IS_LAST | SN_HAS_CHUNK)) &&
	    sn_is_mtu(packet->payload_bytes))
		flow->mtu_bytes = packet->payload_bytes;
	if (seen->flags & SN_IS_RESPONSE) {
		dec_psn_range_add(&flow->responses, packet->psn);
		return;
	}
	dec_psn_range_add(&flow->requests, packet->psn);
	flow->fetches |= !!(seen->flags & (SN_IS_READ | SN_IS_ATOMIC));
	if (seen->flags & SN_IS_READ)
		flow->read_psns = sn_max(flow->read_psns, packet->dma_bytes / MIN_MTU_BYTES);
}

/* A datagram names both of its QPs. */
static void connect_datagrams(struct dec_story *story, struct dec_flow *flow)
{
	const struct dec_key *key = &flow->key;
	struct dec_key back = { key->dst, key->src, DEC_KEY_DATAGRAM, key->src_number,
				key->number };
	struct dec_key resolved = { key->src, key->dst, DEC_KEY_RESOLVED, key->number, 0 };
	struct dec_flow *peer = dec_survey_find(story, &back);
	struct dec_connection *connection = dec_survey_find(story, &resolved);

	if (peer && peer->connection) {
		dec_connection_attach(peer->connection, !peer->side, flow);
		return;
	}
	if (!connection || connection->sides[0].flow)
		connection = dec_connection_new(story, &key->src, &key->dst);
	if (connection) {
		connection->pairing = DEC_PAIRED_BY_HEADER;
		dec_connection_attach(connection, 0, flow);
	}
}

static struct dec_key key_of(const struct dec_seen *seen, const struct sn_ip_udp_info *ip_udp)
{
	struct dec_key key = { ip_udp->src, ip_udp->dst, DEC_KEY_CONNECTED, seen->packet.dest_qpn,
			       0 };

	if (seen->record.len_bytes < SN_BTH_BYTES + SN_ICRC_BYTES ||
	    seen->packet.dest_qpn == SN_CM_QPN ||
	    (seen->flags & SN_HAS_DETH && !seen->has_headers)) {
		key.space = DEC_KEY_STRAY;
		key.number = 0;
	} else if (seen->flags & SN_HAS_DETH) {
		key.space = DEC_KEY_DATAGRAM;
		key.src_number = seen->packet.src_qpn;
	}
	return key;
}

bool dec_survey_packet(struct dec_story *story, struct dec_seen *seen,
		       const struct sn_segment *segment)
{
	bool sound = seen->record.verdict != SN_ICRC_WRONG;
	struct dec_key key = key_of(seen, &segment->ip_udp);
	struct dec_flow *flow = dec_survey_find(story, &key);

	if (!flow || (sound && !seen->flaw && starts_anew(flow, seen)))
		flow = dec_flow_new(story, &key);
	if (!flow)
		return false;
	seen->record.flow = flow->index;
	flow->packets++;
	story->census.sound_packets += sound;
	if (seen->flaw || (!sound && flow->sound_packets))
		return true;
	/* Until now the flow knew only what damaged packets said. */
	if (sound && !flow->sound_packets++) {
		flow->requests = flow->responses = (struct dec_psn_range){ 0 };
		flow->mtu_bytes = 0;
	}
	if (key.space != DEC_KEY_STRAY)
		learn(flow, seen);
	if (!sound && story->census.sound_packets && flow->packets < SYSTEMATIC_PACKETS)
		return true;
	if (key.space == DEC_KEY_STRAY)
		dec_survey_talk(story, seen, segment);
	else if (key.space == DEC_KEY_DATAGRAM && !flow->connection)
		connect_datagrams(story, flow);
	return true;
}
