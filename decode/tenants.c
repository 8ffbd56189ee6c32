#include "decode/tenants.h"

#include <stdlib.h>
#include <string.h>

#include "decode/flows.h"
#include "wire/bytes.h"

enum {
	/* A packet that one capture point missed is this close to the others, in PSN and in IP ID.
	 */
	NEAR_PSNS = 4096,
	NEAR_IP_IDS = 1024,
	/* No requester sends a packet again this soon. */
	MIN_RESEND_NS = 100 * 1000,
};

/* In a key of the space DEC_KEY_TENANT, the number is a label that is apart, or one of these. */
enum {
	FIRST_FLOW,
	ANY_APART
};

uint32_t dec_label_of(const struct sn_frame *frame)
{
	if (frame->vni != SN_NO_VNI)
		return DEC_LABEL_VNI | frame->vni;
	/* A tag with VLAN 0 carries only a priority. */
	return frame->vlan && frame->vlan != SN_NO_VLAN ? DEC_LABEL_VLAN | frame->vlan
							: DEC_LABEL_UNTAGGED;
}

static bool is_vni(uint32_t label)
{
	return (label & DEC_LABEL_KIND_MASK) == DEC_LABEL_VNI;
}

/* Return a key for two hosts that is the same in both directions. */
static struct dec_key hosts_key(const struct in6_addr *a, const struct in6_addr *b, uint32_t number)
{
	bool swap = memcmp(a, b, sizeof(*a)) > 0;

	return (struct dec_key){ .src = swap ? *b : *a,
				 .dst = swap ? *a : *b,
				 .space = DEC_KEY_TENANT,
				 .number = number };
}

static struct dec_flow *find_for_hosts(struct dec_analysis *analysis, const struct dec_key *key,
				       uint32_t number)
{
	struct dec_key hosts = hosts_key(&key->src, &key->dst, number);

	return dec_index_find(analysis, &hosts);
}

static void set_for_hosts(struct dec_analysis *analysis, struct dec_flow *flow, uint32_t number)
{
	struct dec_key hosts = hosts_key(&flow->key.src, &flow->key.dst, number);

	dec_index_set(analysis, &hosts, flow);
}

static bool is_apart(struct dec_analysis *analysis, const struct dec_key *key, uint32_t label)
{
	return analysis->has_tenants && find_for_hosts(analysis, key, label);
}

bool dec_labels_are_apart(struct dec_analysis *analysis, const struct in6_addr *src,
			  const struct in6_addr *dst, uint32_t a, uint32_t b)
{
	if (a == b)
		return false;

	struct dec_key key = { .src = *src, .dst = *dst };

	return (is_vni(a) && is_vni(b)) || is_apart(analysis, &key, a) ||
	       is_apart(analysis, &key, b);
}

static struct dec_record record_at(struct dec_analysis *analysis, uint32_t index)
{
	return *(const struct dec_record *)dec_spool_read(&analysis->records, index);
}

/* Return whether @record, which has the PSN of @first, is neither a copy nor a resending of it. */
static bool is_other_packet(const struct dec_record *record, const struct dec_record *first)
{
	size_t end = sn_min(sn_opcodes[first->headers[0]].header_bytes,
			    sn_min(record->captured_bytes, first->captured_bytes));

	if (record->headers[0] != first->headers[0] ||
	    (end > SN_BTH_BYTES && memcmp(record->headers + SN_BTH_BYTES,
					  first->headers + SN_BTH_BYTES, end - SN_BTH_BYTES) != 0))
		return true;
	if (record->ip_id != first->ip_id)
		return llabs(record->time_ns - first->time_ns) < MIN_RESEND_NS;
	return record->icrc_verdict == SN_ICRC_RIGHT && first->icrc_verdict == SN_ICRC_RIGHT &&
	       record->headers[8] == first->headers[8] && record->icrc != first->icrc;
}

/* Return whether @packet, which has another label than @flow, has another sender too. */
static bool is_other_traffic(struct dec_analysis *analysis, const struct dec_flow *flow,
			     const struct dec_packet *packet, const struct sn_frame *frame)
{
	static const uint8_t unknown_mac[SN_MAC_BYTES];
	const struct dec_psn_range *range =
		packet->flags & SN_IS_RESPONSE ? &flow->responses : &flow->requests;
	const struct dec_record *record = &packet->record;
	struct dec_record first = record_at(analysis, flow->first_own_packet);
	struct dec_record last = record_at(analysis, flow->last_packet);
	int32_t step = range->any ? sn_psn_diff(packet->parsed.psn, (uint32_t)range->high) : 0;

	if (flow->key.space == DEC_KEY_CONNECTED && range->any &&
	    (step > NEAR_PSNS + (int64_t)flow->read_psns ||
	     range->high + step < range->low - NEAR_PSNS ||
	     (record->src_port != first.src_port && step <= 0)))
		return true;
	/* A router changes the label and the MAC addresses, but the TTL too. */
	if (record->ttl != first.ttl)
		return false;
	if (frame->has_src_mac && memcmp(flow->src_mac, unknown_mac, SN_MAC_BYTES) != 0 &&
	    memcmp(flow->src_mac, frame->src_mac, SN_MAC_BYTES) != 0)
		return true;
	if (step <= 0 && abs((int16_t)(record->ip_id - last.ip_id)) > NEAR_IP_IDS)
		return true;
	return !(packet->flags & SN_IS_RESPONSE) &&
	       packet->parsed.psn == sn_get24(first.headers + 9) && is_other_packet(record, &first);
}

static bool belongs_to(struct dec_analysis *analysis, struct dec_flow *flow,
		       const struct dec_packet *packet, const struct sn_frame *frame)
{
	uint32_t label = dec_label_of(frame);

	if (is_apart(analysis, &flow->key, flow->label))
		return false;
	if (label == flow->other_label)
		return true;
	if (is_vni(label) && (is_vni(flow->label) || is_vni(flow->other_label)))
		return false;
	if (packet->parse_error)
		return true;
	if (is_other_traffic(analysis, flow, packet, frame))
		return false;
	flow->other_label = label;
	return true;
}

/* Move @flow, which began before its label was found to be apart, to that label's keys. */
static void move_to_own_label(struct dec_analysis *analysis, struct dec_flow *flow)
{
	dec_index_set(analysis, &flow->key, NULL);
	flow->key.tenant = flow->label;
	dec_index_set(analysis, &flow->key, flow);
}

struct dec_flow *dec_tenant_find_flow(struct dec_analysis *analysis, struct dec_key *key,
				      const struct dec_packet *packet, const struct sn_frame *frame)
{
	struct dec_flow *shared = dec_index_find(analysis, key);
	uint32_t label = dec_label_of(frame);

	if (is_apart(analysis, key, label)) {
		if (shared && shared->label == label)
			move_to_own_label(analysis, shared);
		key->tenant = label;
		return dec_index_find(analysis, key);
	}
	if (!shared || !shared->packets || shared->label == label ||
	    belongs_to(analysis, shared, packet, frame))
		return shared;
	if (analysis->flow_count == DEC_MAX_FLOWS)
		return NULL;
	analysis->has_tenants = true;
	set_for_hosts(analysis, shared, ANY_APART);
	/* The label that the two hosts showed first keeps the shared keys. */
	if (is_apart(analysis, key, shared->label) ||
	    find_for_hosts(analysis, key, FIRST_FLOW)->label == label) {
		set_for_hosts(analysis, shared, shared->label);
		move_to_own_label(analysis, shared);
	} else {
		set_for_hosts(analysis, shared, label);
		key->tenant = label;
	}
	return NULL;
}

void dec_tenant_begin_flow(struct dec_analysis *analysis, struct dec_flow *flow,
			   const struct sn_frame *frame)
{
	flow->label = dec_label_of(frame);
	flow->first_own_packet = analysis->records.count;
	if (!find_for_hosts(analysis, &flow->key, FIRST_FLOW))
		set_for_hosts(analysis, flow, FIRST_FLOW);
}

static bool has_several_vnis(const struct dec_analysis *analysis)
{
	uint32_t first = 0;

	for (uint32_t i = 0; i < analysis->flow_count; i++) {
		uint32_t label = analysis->flows[i]->label;

		if (is_vni(label) && first && label != first)
			return true;
		if (is_vni(label))
			first = label;
	}
	return false;
}

void dec_tenants_end(struct dec_analysis *analysis)
{
	bool names_vnis = has_several_vnis(analysis);

	for (uint32_t i = 0; i < analysis->flow_count; i++) {
		struct dec_flow *flow = analysis->flows[i];

		if (!(names_vnis && is_vni(flow->label)) &&
		    !is_apart(analysis, &flow->key, ANY_APART))
			flow->label = 0;
	}
	for (uint32_t i = 0; i < analysis->connection_count; i++) {
		struct dec_connection *connection = analysis->connections[i];
		struct dec_key key = { .src = connection->sides[0].addr,
				       .dst = connection->sides[1].addr };

		if (!(names_vnis && is_vni(connection->label)) &&
		    !is_apart(analysis, &key, ANY_APART))
			connection->label = 0;
	}
	analysis->has_tenants |= names_vnis;
}

struct dec_str dec_label_name(uint32_t label)
{
	struct dec_str str = { "untagged" };

	if (label != DEC_LABEL_UNTAGGED)
		snprintf(str.text, sizeof(str.text), "%s %u", is_vni(label) ? "VNI" : "VLAN",
			 label & SN_24_BITS);
	return str;
}
