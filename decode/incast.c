#include "decode/incast.h"

#include <stdlib.h>
#include <string.h>

enum {
	INCAST_HOSTS = 3,
	/* A host with fewer setbacks than this, over all its QPs to one target, is part of no
	 * verdict. */
	MIN_SETBACKS = 4,
};

/* Compare the hosts that send the data of two episodes, or if @target is set, that receive it. */
static int compare_hosts(const struct dec_episode *first, const struct dec_episode *second,
			 bool target)
{
	const struct dec_connection *one = first->sender.connection,
				    *other = second->sender.connection;

	/* Two tenants may use one address for different hosts. */
	if (one->label != other->label)
		return dec_compare(one->label, other->label);
	return memcmp(&one->sides[first->sender.side ^ target].addr,
		      &other->sides[second->sender.side ^ target].addr, sizeof(struct in6_addr));
}

static int by_target_and_start(const void *a, const void *b)
{
	const struct dec_episode *first = a, *second = b;
	int order = compare_hosts(first, second, true);

	if (!order)
		order = dec_compare(first->start_ns, second->start_ns);
	return order ? order : dec_compare(first->sender.packet, second->sender.packet);
}

static int by_source(const void *a, const void *b)
{
	return compare_hosts(a, b, false);
}

void dec_episodes_sort(struct dec_list *list)
{
	dec_list_sort(list, sizeof(struct dec_episode), by_target_and_start);
}

uint32_t dec_episodes_count_overlapping(const struct dec_episode *episodes, uint32_t count)
{
	int64_t end_ns = episodes->end_ns;

	for (uint32_t i = 1; i < count; i++) {
		if (compare_hosts(episodes, &episodes[i], true) || episodes[i].start_ns > end_ns)
			return i;
		end_ns = dec_max_ns(end_ns, episodes[i].end_ns);
	}
	return count;
}

bool dec_is_incast(const struct dec_episode *episodes, uint32_t count)
{
	const struct dec_episode *ongoing[INCAST_HOSTS - 1] = { 0 };

	for (const struct dec_episode *next = episodes; next < episodes + count; next++) {
		const struct dec_episode **slot = NULL;

		for (size_t i = 0; i < SN_ARRAY_SIZE(ongoing); i++) {
			if (ongoing[i] && !compare_hosts(ongoing[i], next, false)) {
				slot = &ongoing[i];
				break;
			}
			if (!ongoing[i] || ongoing[i]->end_ns < next->start_ns)
				slot = &ongoing[i];
		}
		if (!slot)
			return true;
		if (!*slot || (*slot)->end_ns < next->end_ns)
			*slot = next;
	}
	return false;
}

struct dec_finding dec_incast_begin(struct dec_congestion *congestion, struct dec_episode *episodes,
				    uint32_t count)
{
	struct dec_finding finding = { DEC_PROBLEM_INCAST, episodes->start_ns, episodes->end_ns,
				       .marks = { 0 } };

	qsort(episodes, count, sizeof(*episodes), by_source);
	for (const struct dec_episode *each = episodes; each < episodes + count; each++) {
		finding.end_ns = dec_max_ns(finding.end_ns, each->end_ns);
		finding.marks.marks += each->marks;
		finding.marks.cnps += each->cnps;
		finding.marks.naks += each->naks;
		finding.marks.rereads += each->rereads;
		finding.marks.stalls += each->stalls;
		finding.marks.hosts += each == episodes || by_source(each - 1, each);
		dec_member_add(congestion, &each->sender);
	}
	return finding;
}

static uint32_t count_setbacks(const struct dec_episode *episode)
{
	return episode->naks + episode->rereads + episode->stalls;
}

static void end_setbacks(struct dec_congestion *congestion, struct dec_episode *episode)
{
	if (count_setbacks(episode))
		dec_list_append(&congestion->setbacks, episode, sizeof(*episode),
				&congestion->overflowed);
	*episode = (struct dec_episode){ 0 };
}

/* Return the episode of @sender, which is @side, that a setback at @packet belongs to. */
static struct dec_episode *extend_setbacks(struct dec_congestion *congestion,
					   struct dec_sender *sender, int side,
					   const struct dec_packet *packet)
{
	struct dec_episode *episode = &sender->setbacks;

	if (packet->record.time_ns - episode->end_ns >= DEC_EPISODE_GAP_NS)
		end_setbacks(congestion, episode);
	dec_episode_extend(episode, side, packet);
	congestion->setback_count++;
	return episode;
}

void dec_episode_extend(struct dec_episode *episode, int side, const struct dec_packet *packet)
{
	int64_t time_ns = packet->record.time_ns;

	if (!episode->sender.connection) {
		episode->sender = (struct dec_member){ packet->connection, packet->index, side };
		episode->start_ns = episode->end_ns = time_ns;
	}
	episode->end_ns = dec_max_ns(episode->end_ns, time_ns);
}

/* Notice if the READ request in @packet asks for data that @responder has already sent. */
static void check_read_request(struct dec_sender *responder, const struct dec_packet *packet)
{
	if (!responder->has_responded ||
	    sn_psn_diff(packet->parsed.psn, responder->highest_response_psn) > 0)
		return;
	responder->is_reread = true;
	responder->reread_psn = responder->highest_response_psn;
}

/*
 * Return whether the READ response in @packet proves that a READ went back. No NAK reports a lost
 * response, and disorder in the capture can put a request behind its responses. The proof is
 * therefore that @responder sends one PSN twice, and that the second is no mere copy.
 */
static bool confirms_reread(struct dec_analysis *analysis, struct dec_sender *responder,
			    const struct dec_packet *packet)
{
	uint32_t psn = packet->parsed.psn, original = packet->record.original;

	if (!responder->has_responded || sn_psn_diff(psn, responder->highest_response_psn) > 0)
		responder->highest_response_psn = psn;
	responder->has_responded = true;
	if (!responder->is_reread || psn != responder->reread_psn)
		return false;
	if (original != DEC_NONE &&
	    packet->record.time_ns - dec_packet_time_ns(analysis, original) < DEC_DUPLICATE_NS)
		return false;
	responder->is_reread = false;
	return true;
}

void dec_incast_check(struct dec_analysis *analysis, struct dec_sender *senders,
		      const struct dec_packet *packet, bool ends_stall)
{
	struct dec_congestion *congestion = analysis->congestion;
	bool is_rc = packet->connection->transport == DEC_TRANSPORT_RC;
	bool is_response = packet->flags & SN_IS_RESPONSE;
	int side = packet->side;

	if (is_rc && !is_response && packet->flags & SN_IS_READ)
		check_read_request(&senders[!side], packet);
	if (is_rc && is_response && dec_packet_is_data(packet) &&
	    confirms_reread(analysis, &senders[side], packet))
		extend_setbacks(congestion, &senders[side], side, packet)->rereads++;
	if (packet->parsed.opcode == SN_OP_ACK && packet->parsed.syndrome == SN_NAK_SEQUENCE)
		extend_setbacks(congestion, &senders[!side], !side, packet)->naks++;
	else if (ends_stall && dec_packet_is_data(packet))
		extend_setbacks(congestion, &senders[side], side, packet)->stalls++;
}

/* Return whether marks have already shown an incast at the target and the time of @episodes. */
static bool is_named_by_marks(const struct dec_analysis *analysis,
			      const struct dec_episode *episodes, uint32_t count,
			      uint32_t finding_count)
{
	const struct dec_finding *findings = analysis->congestion->findings.items;
	int64_t end_ns = episodes->end_ns;

	for (uint32_t i = 1; i < count; i++)
		end_ns = dec_max_ns(end_ns, episodes[i].end_ns);
	for (const struct dec_finding *each = findings; each < findings + finding_count; each++)
		if (each->kind == DEC_PROBLEM_INCAST && each->start_ns <= end_ns &&
		    each->end_ns >= episodes->start_ns &&
		    !compare_hosts(
			    &(struct dec_episode){ .sender = *dec_members_of(analysis, each) },
			    episodes, true))
			return true;
	return false;
}

/* Losses or pauses that are spread over the whole fabric say nothing about one host's port. */
static uint64_t count_setbacks_at_target(const struct dec_episode *episodes, uint32_t count,
					 uint32_t *same_target)
{
	uint64_t setbacks = 0;
	uint32_t i = 0;

	for (; i < count && !compare_hosts(episodes, &episodes[i], true); i++)
		setbacks += count_setbacks(&episodes[i]);
	*same_target = i;
	return setbacks;
}

static void judge_target(struct dec_analysis *analysis, struct dec_episode *episodes,
			 uint32_t total)
{
	struct dec_congestion *congestion = analysis->congestion;
	uint32_t earlier_findings = congestion->findings.count;

	for (uint32_t first = 0, count; first < total; first += count) {
		count = dec_episodes_count_overlapping(episodes + first, total - first);
		if (!dec_is_incast(episodes + first, count) ||
		    is_named_by_marks(analysis, episodes + first, count, earlier_findings))
			continue;

		struct dec_finding finding = dec_incast_begin(congestion, episodes + first, count);

		dec_finding_add(congestion, &finding);
	}
}

static int by_hosts_and_start(const void *a, const void *b)
{
	int order = compare_hosts(a, b, true);

	if (!order)
		order = by_source(a, b);
	return order ? order : by_target_and_start(a, b);
}

/*
 * Return how many of the @count sorted @episodes join the first one: they have its two hosts, and
 * leave no long gap. Sets *@end_ns to the end of them all.
 */
static uint32_t count_host_episodes(const struct dec_episode *episodes, uint32_t count,
				    int64_t *end_ns)
{
	*end_ns = episodes->end_ns;
	for (uint32_t i = 1; i < count; i++) {
		if (compare_hosts(episodes, &episodes[i], true) ||
		    by_source(episodes, &episodes[i]) ||
		    episodes[i].start_ns - *end_ns >= DEC_EPISODE_GAP_NS)
			return i;
		*end_ns = dec_max_ns(*end_ns, episodes[i].end_ns);
	}
	return count;
}

/*
 * A host with many QPs has few setbacks on each. Keep the episodes in @list whose host has enough
 * setbacks over all its QPs, and make each last as long as the setbacks of its host do.
 */
static void keep_congested_hosts(struct dec_list *list)
{
	struct dec_episode *episodes = list->items;
	uint32_t kept = 0;

	dec_list_sort(list, sizeof(*episodes), by_hosts_and_start);
	for (uint32_t first = 0, count; first < list->count; first += count) {
		int64_t start_ns = episodes[first].start_ns, end_ns;
		uint64_t setbacks = 0;

		count = count_host_episodes(episodes + first, list->count - first, &end_ns);
		for (uint32_t i = first; i < first + count; i++) {
			setbacks += count_setbacks(&episodes[i]);
			episodes[i].start_ns = start_ns;
			episodes[i].end_ns = end_ns;
		}
		if (setbacks < MIN_SETBACKS)
			continue;
		memmove(episodes + kept, episodes + first, count * sizeof(*episodes));
		kept += count;
	}
	list->count = kept;
}

void dec_incast_judge(struct dec_analysis *analysis)
{
	struct dec_congestion *congestion = analysis->congestion;
	struct dec_list *list = &congestion->setbacks;

	for (uint32_t i = 0; i < 2 * analysis->connection_count; i++)
		end_setbacks(congestion, &congestion->senders[i].setbacks);
	keep_congested_hosts(list);
	dec_episodes_sort(list);
	for (uint32_t first = 0, count; first < list->count; first += count) {
		struct dec_episode *episodes = (struct dec_episode *)list->items + first;

		if (2 * count_setbacks_at_target(episodes, list->count - first, &count) >
		    congestion->setback_count)
			judge_target(analysis, episodes, count);
	}
	free(list->items);
}
