#include "decode/incast.h"

#include <stdlib.h>
#include <string.h>

enum {
	INCAST_HOSTS = 3,
	/* A sender with fewer NAKs and stalls than this is part of no verdict. */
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
		finding.marks.stalls += each->stalls;
		finding.marks.hosts += each == episodes || by_source(each - 1, each);
		dec_member_add(congestion, &each->sender);
	}
	return finding;
}

static void end_setbacks(struct dec_congestion *congestion, struct dec_episode *episode)
{
	if (episode->naks + episode->stalls >= MIN_SETBACKS)
		dec_list_append(congestion, &congestion->setbacks, episode, sizeof(*episode));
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

void dec_incast_check(struct dec_congestion *congestion, struct dec_sender *senders,
		      const struct dec_packet *packet, bool ends_stall)
{
	int side = packet->side;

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
		setbacks += episodes[i].naks + episodes[i].stalls;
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

void dec_incast_judge(struct dec_analysis *analysis)
{
	struct dec_congestion *congestion = analysis->congestion;
	struct dec_list *list = &congestion->setbacks;

	for (uint32_t i = 0; i < 2 * analysis->connection_count; i++)
		end_setbacks(congestion, &congestion->senders[i].setbacks);
	dec_episodes_sort(list);
	for (uint32_t first = 0, count; first < list->count; first += count) {
		struct dec_episode *episodes = (struct dec_episode *)list->items + first;

		if (2 * count_setbacks_at_target(episodes, list->count - first, &count) >
		    congestion->setback_count)
			judge_target(analysis, episodes, count);
	}
	free(list->items);
}
