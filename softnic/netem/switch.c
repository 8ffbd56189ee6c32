#include "softnic/netem/switch.h"

#include "softnic/util/random.h"

#define MILLION UINT64_C(1000000)

/* Atomically set *@maximum to the greater of itself and @value. Returns its earlier value. */
static uint64_t raise_to(_Atomic uint64_t *maximum, uint64_t value)
{
	uint64_t seen = *maximum;

	while (seen < value && !atomic_compare_exchange_weak(maximum, &seen, value))
		continue;
	return seen;
}

static uint64_t bytes_between(const struct sn_network_spec *spec, uint64_t from_ns, uint64_t to_ns)
{
	return to_ns > from_ns ? sn_network_bytes(spec, to_ns - from_ns) : 0;
}

uint64_t sn_switch_queue_bytes(const struct sn_network_spec *spec,
			       const struct sn_switch_port *port, uint64_t now_ns)
{
	return bytes_between(spec, now_ns, port->busy_until_ns);
}

/* Take the sender's link for @duration_ns, not before @earliest_ns. Returns when that begins. */
static uint64_t book_link(struct sn_switch_sender *sender, uint64_t earliest_ns,
			  uint64_t duration_ns)
{
	struct sn_switch_port *port = sender->port;
	uint64_t busy_ns = port->link_busy_until_ns, start_ns;

	earliest_ns = sn_max(earliest_ns, sn_switch_ready_at_ns(sender));
	do
		start_ns = sn_max(busy_ns, earliest_ns);
	while (!atomic_compare_exchange_weak(&port->link_busy_until_ns, &busy_ns,
					     start_ns + duration_ns));
	sender->sending_until_ns = start_ns + duration_ns;
	return start_ns;
}

/* This is RED on the queue's present length, as DCQCN's switches have it. */
static bool should_mark(const struct sn_network_spec *spec, struct sn_switch_sender *sender,
			uint64_t queue_bytes)
{
	if (!spec->has_ecn || queue_bytes <= spec->ecn_min_bytes)
		return false;
	if (queue_bytes > spec->ecn_max_bytes)
		return true;

	/* A sender's chances add up to its next mark, so that luck gives none a larger share. */
	uint64_t chance_ppm = spec->ecn_max_ppm * (queue_bytes - spec->ecn_min_bytes) /
			      (spec->ecn_max_bytes - spec->ecn_min_bytes);

	sender->chances_ppm = sender->chances_ppm % MILLION + chance_ppm;
	return sender->chances_ppm >= MILLION;
}

/*
 * Pause the link of @from if the queue of @to, which ends at @end_ns, is between an XOFF and its
 * XON. All its senders resume together, so that none gets a head start. Returns whether a pause
 * begins.
 */
static bool apply_pfc(const struct sn_network_spec *spec, struct sn_switch_port *from,
		      struct sn_switch_port *to, uint64_t end_ns, uint64_t now_ns)
{
	if (to->xon_ns <= now_ns && bytes_between(spec, now_ns, end_ns) > spec->xoff_bytes)
		raise_to(&to->xon_ns, end_ns - sn_network_time_ns(spec, spec->xon_bytes));

	uint64_t until_ns = to->xon_ns;

	if (until_ns <= now_ns)
		return false;

	uint64_t before_ns = raise_to(&from->paused_until_ns, until_ns);

	from->link_paused_ns += until_ns - sn_min(sn_max(before_ns, now_ns), until_ns);
	if (before_ns > now_ns)
		return false;
	from->link_pauses++;
	to->pauses++;
	return true;
}

/*
 * The switch cuts through, so a packet that finds no queue takes the time of one link only.
 *
 * A late packet may use the time for which the port has been idle since it was due, and the queue
 * is measured at the present, so lateness neither costs throughput nor looks like a queue. A packet
 * that still waits for its link is entered now, because a later entry would leave a gap that the
 * other senders could not use.
 */
struct sn_switch_verdict sn_switch_send(const struct sn_network_spec *spec,
					struct sn_switch_sender *sender, struct sn_switch_port *to,
					const struct sn_switch_packet *packet, uint64_t now_ns)
{
	uint64_t len_bytes = packet->frame_bytes + SN_ETHERNET_OVERHEAD_BYTES;
	uint64_t duration_ns = sn_network_time_ns(spec, len_bytes);
	struct sn_switch_verdict verdict = { .arrival_ns = now_ns + duration_ns + spec->delay_ns };

	if (packet->is_cnp)
		return verdict;

	uint64_t sent_ns = book_link(sender, now_ns - sn_min(packet->late_ns, now_ns), duration_ns);
	uint64_t busy_ns = to->busy_until_ns, end_ns;

	sender->port->link_bytes += len_bytes;
	do {
		/* The sender may have lost its core since it read the clock. */
		now_ns = sn_max(now_ns, raise_to(&to->latest_ns, now_ns));
		verdict.queue_bytes = bytes_between(spec, sn_max(now_ns, sent_ns), busy_ns);
		verdict.is_dropped =
			!spec->has_pfc && verdict.queue_bytes + len_bytes > spec->buffer_bytes;
		if (verdict.is_dropped) {
			to->drops++;
			return verdict;
		}
		end_ns = sn_max(busy_ns, sn_min(sent_ns, now_ns)) + duration_ns;
	} while (!atomic_compare_exchange_weak(&to->busy_until_ns, &busy_ns, end_ns));

	to->packets++;
	to->bytes += len_bytes;
	raise_to(&to->max_queue_bytes, verdict.queue_bytes + len_bytes);
	verdict.arrival_ns = sn_max(end_ns, sent_ns + duration_ns) + spec->delay_ns;
	verdict.is_marked = packet->is_ect && should_mark(spec, sender, verdict.queue_bytes);
	if (verdict.is_marked)
		to->marks++;
	verdict.starts_pause = spec->has_pfc && apply_pfc(spec, sender->port, to, end_ns, now_ns);
	return verdict;
}
