/*
 * Finds incasts: three or more hosts that are congested on their way to one host at the same time.
 * marks.c supplies the episodes of marks and CNPs. A fabric that marks nothing shows congestion
 * only as setbacks, which are NAKs for lost packets, READs that are answered again, and stalls by
 * pause frames.
 */
#ifndef DECODE_INCAST_H
#define DECODE_INCAST_H

#include "decode/congestion.h"

/* Make @episode, which may be zeroed, last until @packet. @side sends the episode's data. */
void dec_episode_extend(struct dec_episode *episode, int side, const struct dec_packet *packet);

/* Sort the episodes in @list by the host that receives their data, and then by their start. */
void dec_episodes_sort(struct dec_list *list);

/* Return how many of the @count sorted @episodes share the first's target and overlap in turn. */
uint32_t dec_episodes_count_overlapping(const struct dec_episode *episodes, uint32_t count);

/* Return whether the @count overlapping @episodes have enough hosts at one time for an incast. */
bool dec_is_incast(const struct dec_episode *episodes, uint32_t count);

/*
 * Add the senders of the @count overlapping @episodes as members, and return their finding for
 * dec_finding_add(). This reorders @episodes.
 */
struct dec_finding dec_incast_begin(struct dec_congestion *congestion, struct dec_episode *episodes,
				    uint32_t count);

/*
 * Count the setback that @packet shows, if any. @senders are the two sides of its connection, and
 * @ends_stall says whether a pause has stalled its sender until now.
 */
void dec_incast_check(struct dec_analysis *analysis, struct dec_sender *senders,
		      const struct dec_packet *packet, bool ends_stall);

/* Make the findings about the incasts that only setbacks show, after dec_marks_judge(). */
void dec_incast_judge(struct dec_analysis *analysis);

#endif
