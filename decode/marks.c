/*
 * Judges ECN marks and CNPs. The thresholds are counts and ratios, and no times, so that they hold
 * at any link rate and with any DCQCN timers.
 */
#include <netinet/ip.h>
#include <stdlib.h>

#include "decode/incast.h"

enum {
	/* A sender with fewer marks and CNPs than this is part of no verdict. */
	MIN_SIGNALS = 4,
	MIN_MARKS = 8,
	MIN_CNPS = 8,
	/* A rate is measured over this many packets, and over a quarter as many at least. */
	WINDOW_PACKETS = 64,
	/* The rate before the first CNP must have lasted for this many intervals between CNPs. */
	QUIET_INTERVALS = 4,
};

/* A rate that stays above this share of the earlier rate has not fallen. */
#define HELD_SHARE 0.9

static void add_to_rate(struct dec_rate *rate, const struct dec_packet *packet)
{
	if (rate->packets++)
		rate->bytes += packet->record.len_bytes;
	else
		rate->since_ns = packet->record.time_ns;
	rate->until_ns = packet->record.time_ns;
}

/* Return the rate in Gb/s, or 0 if it rests on too few packets. */
static double gbps(const struct dec_rate *rate)
{
	if (rate->packets < WINDOW_PACKETS / 4 || rate->until_ns <= rate->since_ns)
		return 0;
	return 8 * (double)rate->bytes / (double)(rate->until_ns - rate->since_ns);
}

static void follow_rate(struct dec_sender *sender, const struct dec_packet *packet)
{
	if (packet->record.time_ns - sender->overall.until_ns >= DEC_EPISODE_GAP_NS)
		sender->overall = sender->window = sender->last_window = (struct dec_rate){ 0 };
	if (sender->window.packets == WINDOW_PACKETS) {
		sender->last_window = sender->window;
		sender->window = (struct dec_rate){ 0 };
	}
	add_to_rate(&sender->overall, packet);
	add_to_rate(&sender->window, packet);
	add_to_rate(&sender->since_cnp, packet);
}

static void count_as_note(struct dec_congestion *congestion, const struct dec_episode *episode)
{
	congestion->other_marks += episode->marks;
	congestion->other_cnps += episode->cnps;
}

static void end_episode(struct dec_congestion *congestion, struct dec_episode *episode)
{
	if (episode->marks + episode->cnps < MIN_SIGNALS ||
	    !dec_list_append(&congestion->episodes, episode, sizeof(*episode),
			     &congestion->overflowed))
		count_as_note(congestion, episode);
	*episode = (struct dec_episode){ 0 };
}

/* Return the episode of @sender, which is @side, that the mark or the CNP in @packet belongs to. */
static struct dec_episode *extend_episode(struct dec_congestion *congestion,
					  struct dec_sender *sender, int side,
					  const struct dec_packet *packet)
{
	struct dec_episode *episode = &sender->episode;

	if (packet->record.time_ns - episode->end_ns >= DEC_EPISODE_GAP_NS)
		end_episode(congestion, episode);
	dec_episode_extend(episode, side, packet);
	return episode;
}

static void count_cnp(struct dec_congestion *congestion, struct dec_sender *sender,
		      const struct dec_packet *packet)
{
	struct dec_episode *episode = extend_episode(congestion, sender, !packet->side, packet);

	packet->connection->sides[packet->side].cnps++;
	if (!episode->cnps++) {
		episode->first_cnp = packet->index;
		episode->overall = sender->overall;
		episode->recent = gbps(&sender->window) > gbps(&sender->last_window)
					  ? sender->window
					  : sender->last_window;
		sender->since_cnp = (struct dec_rate){ 0 };
	}
	episode->during = sender->since_cnp;
}

void dec_marks_check(struct dec_congestion *congestion, struct dec_sender *senders,
		     const struct dec_packet *packet)
{
	struct dec_sender *own = &senders[packet->side], *peer = &senders[!packet->side];
	bool is_marked = IPTOS_ECN(packet->record.tos) == IPTOS_ECN_CE || packet->parsed.fecn;

	packet->connection->sides[packet->side].marked += is_marked;
	/* On InfiniBand, the BECN bit of an ACK does the job of a CNP. */
	if (packet->parsed.opcode == SN_OP_CNP || packet->parsed.becn)
		count_cnp(congestion, peer, packet);
	peer->episode.marks_then_answer += peer->episode.has_new_mark;
	peer->episode.has_new_mark = false;
	if (!dec_packet_is_data(packet)) {
		congestion->other_marks += is_marked;
		return;
	}
	follow_rate(own, packet);
	if (is_marked) {
		extend_episode(congestion, own, packet->side, packet)->marks++;
		own->episode.has_new_mark = true;
	}
}

/* The capture would have shown a CNP only if it shows other packets of the marks' receiver. */
static bool is_unanswered(const struct dec_episode *episode)
{
	const struct dec_connection *connection = episode->sender.connection;

	return !episode->cnps && episode->marks >= MIN_MARKS &&
	       episode->marks_then_answer >= MIN_SIGNALS &&
	       connection->transport == DEC_TRANSPORT_RC &&
	       connection->pairing != DEC_PAIRED_BY_GUESS;
}

/*
 * A capture that begins during congestion has no rate to compare with, so the rate must have lasted
 * for a while without CNPs. A sender that sends in bursts has two rates, and both must agree.
 */
static enum dec_rate_trend rate_trend(const struct dec_episode *episode)
{
	double overall = gbps(&episode->overall), recent = gbps(&episode->recent);
	double during = gbps(&episode->during);
	int64_t quiet_ns = episode->overall.until_ns - episode->overall.since_ns;
	int64_t during_ns = episode->during.until_ns - episode->during.since_ns;

	if (!overall || !recent || !during)
		return DEC_RATE_UNKNOWN;
	if (during < HELD_SHARE * overall && during < HELD_SHARE * recent)
		return DEC_RATE_FELL;
	if (during < HELD_SHARE * overall || during < HELD_SHARE * recent ||
	    episode->cnps < MIN_CNPS || episode->during.packets < WINDOW_PACKETS ||
	    quiet_ns / QUIET_INTERVALS < during_ns / episode->cnps)
		return DEC_RATE_UNKNOWN;
	return DEC_RATE_HELD;
}

/*
 * Marks show that the capture is from behind the congested port. There a sender that obeys may also
 * arrive at a steady rate, which is the port's, but then few of its packets are marked.
 */
static bool ignores_cnps(const struct dec_episode *episode)
{
	return rate_trend(episode) == DEC_RATE_HELD &&
	       (!episode->marks || episode->marks >= episode->during.packets / 4) &&
	       episode->sender.connection->pairing != DEC_PAIRED_BY_GUESS;
}

static void judge_sender(struct dec_congestion *congestion, const struct dec_episode *episode)
{
	struct dec_member member = episode->sender;
	struct dec_finding finding = { DEC_PROBLEM_ECN, episode->start_ns, episode->end_ns,
				       .marks = { .marks = episode->marks,
						  .cnps = episode->cnps,
						  .before_gbps = gbps(&episode->overall),
						  .during_gbps = gbps(&episode->during) } };

	if (ignores_cnps(episode)) {
		finding.kind = DEC_PROBLEM_CNP;
		member.packet = episode->first_cnp;
	} else if (!is_unanswered(episode)) {
		count_as_note(congestion, episode);
		congestion->slowed_senders += rate_trend(episode) == DEC_RATE_FELL;
		return;
	}
	dec_member_add(congestion, &member);
	dec_finding_add(congestion, &finding);
}

static void add_incast(struct dec_congestion *congestion, struct dec_episode *episodes,
		       uint32_t count)
{
	struct dec_finding finding = dec_incast_begin(congestion, episodes, count);

	for (const struct dec_episode *each = episodes; each < episodes + count; each++) {
		finding.marks.fell += rate_trend(each) == DEC_RATE_FELL;
		finding.marks.held += rate_trend(each) == DEC_RATE_HELD;
		finding.marks.unanswered += is_unanswered(each);
	}
	dec_finding_add(congestion, &finding);
}

void dec_marks_judge(struct dec_analysis *analysis)
{
	struct dec_congestion *congestion = analysis->congestion;
	struct dec_list *list = &congestion->episodes;

	for (uint32_t i = 0; i < 2 * analysis->connection_count; i++)
		if (congestion->senders[i].episode.sender.connection)
			end_episode(congestion, &congestion->senders[i].episode);
	dec_episodes_sort(list);
	for (uint32_t first = 0, count; first < list->count; first += count) {
		struct dec_episode *episodes = (struct dec_episode *)list->items + first;

		count = dec_episodes_count_overlapping(episodes, list->count - first);
		if (dec_is_incast(episodes, count)) {
			add_incast(congestion, episodes, count);
			continue;
		}
		for (uint32_t i = 0; i < count; i++)
			judge_sender(congestion, &episodes[i]);
	}
	free(list->items);
}
