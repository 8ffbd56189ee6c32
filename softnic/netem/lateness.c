#include "softnic/netem/lateness.h"

#define PERIOD_NS (500 * SN_MS_NS)
/* One stop, as in a debugger, must not be enough for a verdict about the machine. */
#define MAX_SINGLE_LOSS_NS (50 * SN_MS_NS)

enum {
	MAX_LOST_PERCENT = 25
};

static void count_loss(struct sn_lateness *lateness, uint64_t from_ns, uint64_t until_ns)
{
	if (until_ns > from_ns)
		lateness->lost_ns += sn_min(until_ns - from_ns, MAX_SINGLE_LOSS_NS);
}

uint64_t sn_lateness_of_packet(struct sn_lateness *lateness, uint64_t ready_ns, uint64_t idle_ns,
			       uint64_t now_ns)
{
	if (ready_ns > now_ns)
		return 0;
	lateness->is_catching_up |= lateness->is_waiting;
	lateness->is_waiting = false;
	if (!lateness->is_catching_up)
		return 0;
	count_loss(lateness, idle_ns + SN_MAX_LATE_NS, now_ns);
	return sn_min(now_ns - ready_ns, SN_MAX_LATE_NS);
}

unsigned int sn_lateness_end_transmit(struct sn_lateness *lateness, uint64_t ready_ns,
				      uint64_t idle_ns, bool has_due_timer, uint64_t now_ns)
{
	uint64_t period_ns = now_ns - sn_min(lateness->period_start_ns, now_ns);

	/* The NIC has run out of packets or of window before it had made up for all of the time. */
	if (lateness->is_catching_up && !lateness->is_waiting)
		count_loss(lateness, idle_ns, now_ns);
	lateness->is_catching_up = false;
	if (ready_ns <= now_ns && !has_due_timer)
		lateness->is_waiting = false;
	if (period_ns < PERIOD_NS)
		return 0;

	unsigned int lost_percent = sn_min(100 * lateness->lost_ns / period_ns, 100);

	lateness->period_start_ns = now_ns;
	lateness->lost_ns = 0;
	return lost_percent > MAX_LOST_PERCENT ? lost_percent : 0;
}
