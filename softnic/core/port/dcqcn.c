#include "softnic/core/port/dcqcn.h"

#include "softnic/util/util.h"

/*
 * The parameters are those for this line rate. At another rate, times stretch and rates shrink in
 * proportion, so that each still stands for the same number of packets.
 */
#define REFERENCE_BPS UINT64_C(40000000000)

#define CNP_INTERVAL_NS (50 * SN_US_NS)
#define TIMER_NS (55 * SN_US_NS) /* for both alpha and the rate */
/* ConnectX sends CNPs far more often than these parameters assume, so not each is a cut. */
#define MIN_CUT_INTERVAL_NS (CNP_INTERVAL_NS / 2)
#define ADDITIVE_STEP_BPS 40000000
#define HYPER_STEP_BPS 200000000
#define MIN_RATE_BPS 1000000
#define ALPHA_GAIN (1.0 / 256)

/* This is the operating system's time, so it does not scale. */
#define MAX_CATCH_UP_NS (10 * SN_MS_NS)

enum {
	BYTE_COUNTER_BYTES = 10000000,
	FAST_RECOVERY_STEPS = 5,
	/* From the lowest rate, a full packet has been paid for after this many timer periods. */
	MAX_GAP_PERIODS = 12,
	/* An idle QP saves up for one more packet, so that it loses nothing by waiting its turn. */
	IDLE_CREDIT_BYTES = 4200,
};

static uint64_t scale_time_ns(uint64_t time_ns, uint64_t line_bps)
{
	return sn_max(time_ns * REFERENCE_BPS / line_bps, 1);
}

static uint64_t scale_rate_bps(uint64_t rate_bps, uint64_t line_bps)
{
	return sn_max(line_bps / (REFERENCE_BPS / rate_bps), 1);
}

uint64_t sn_dcqcn_cnp_interval_ns(uint64_t line_bps)
{
	return scale_time_ns(CNP_INTERVAL_NS, line_bps);
}

uint64_t sn_dcqcn_max_gap_ns(uint64_t line_bps)
{
	return MAX_GAP_PERIODS * scale_time_ns(TIMER_NS, line_bps);
}

static double bytes_in(const struct sn_dcqcn *dcqcn, uint64_t time_ns)
{
	return (double)dcqcn->rate_bps * (double)time_ns / (8.0 * SN_SECOND_NS);
}

static void add_credit_until(struct sn_dcqcn *dcqcn, uint64_t until_ns)
{
	if (until_ns <= dcqcn->updated_ns)
		return;

	double limit_bytes = IDLE_CREDIT_BYTES + bytes_in(dcqcn, dcqcn->catch_up_ns);

	dcqcn->credit_bytes += bytes_in(dcqcn, until_ns - dcqcn->updated_ns);
	if (dcqcn->credit_bytes > limit_bytes)
		dcqcn->credit_bytes = limit_bytes;
	dcqcn->updated_ns = until_ns;
}

/* Take one step of fast recovery, additive increase or hyper increase. */
static void increase_rate(struct sn_dcqcn *dcqcn)
{
	uint64_t additive_bps = scale_rate_bps(ADDITIVE_STEP_BPS, dcqcn->line_bps);
	uint64_t lower_stage = sn_min(dcqcn->timer_stage, dcqcn->byte_stage);

	if (lower_stage > FAST_RECOVERY_STEPS)
		dcqcn->target_bps += (lower_stage - FAST_RECOVERY_STEPS) *
				     scale_rate_bps(HYPER_STEP_BPS, dcqcn->line_bps);
	else if (sn_max(dcqcn->timer_stage, dcqcn->byte_stage) >= FAST_RECOVERY_STEPS)
		dcqcn->target_bps += additive_bps;
	dcqcn->target_bps = sn_min(dcqcn->target_bps, dcqcn->line_bps);
	dcqcn->rate_bps = (dcqcn->rate_bps + dcqcn->target_bps + 1) / 2;
	if (dcqcn->line_bps - dcqcn->rate_bps < additive_bps)
		*dcqcn = (struct sn_dcqcn){ 0 };
}

/* Additive increase reaches line rate within about 1,000 periods, so the loop is short. */
void sn_dcqcn_update(struct sn_dcqcn *dcqcn, uint64_t now_ns, uint64_t late_ns)
{
	if (!sn_dcqcn_is_limiting(dcqcn))
		return;
	dcqcn->catch_up_ns = sn_min(dcqcn->catch_up_ns + late_ns, MAX_CATCH_UP_NS);
	while (dcqcn->timer_at_ns <= now_ns) {
		add_credit_until(dcqcn, dcqcn->timer_at_ns);
		dcqcn->timer_at_ns += scale_time_ns(TIMER_NS, dcqcn->line_bps);
		dcqcn->alpha *= 1 - ALPHA_GAIN;
		dcqcn->timer_stage++;
		increase_rate(dcqcn);
		if (!sn_dcqcn_is_limiting(dcqcn))
			return;
	}
	add_credit_until(dcqcn, now_ns);
}

void sn_dcqcn_on_cnp(struct sn_dcqcn *dcqcn, uint64_t line_bps, uint64_t now_ns)
{
	sn_dcqcn_update(dcqcn, now_ns, 0);
	if (!sn_dcqcn_is_limiting(dcqcn))
		*dcqcn = (struct sn_dcqcn){
			.rate_bps = line_bps, .line_bps = line_bps, .alpha = 1, .updated_ns = now_ns
		};
	else if (now_ns < dcqcn->cut_ns + scale_time_ns(MIN_CUT_INTERVAL_NS, line_bps))
		return;
	/*
	 * As on ConnectX by default, cuts with no increase between them keep the first one's
	 * target.
	 */
	if (!dcqcn->target_bps || dcqcn->timer_stage || dcqcn->byte_stage)
		dcqcn->target_bps = dcqcn->rate_bps;
	dcqcn->rate_bps = sn_max((uint64_t)((double)dcqcn->rate_bps * (1 - dcqcn->alpha / 2)),
				 scale_rate_bps(MIN_RATE_BPS, line_bps));
	dcqcn->alpha += ALPHA_GAIN * (1 - dcqcn->alpha);
	dcqcn->cut_ns = now_ns;
	dcqcn->timer_at_ns = now_ns + scale_time_ns(TIMER_NS, line_bps);
	dcqcn->timer_stage = dcqcn->byte_stage = 0;
	dcqcn->counted_bytes = 0;
}

void sn_dcqcn_on_send(struct sn_dcqcn *dcqcn, uint32_t wire_bytes)
{
	dcqcn->credit_bytes -= wire_bytes;
	if (dcqcn->credit_bytes < 0)
		dcqcn->catch_up_ns = 0;
	dcqcn->counted_bytes += wire_bytes;
	while (dcqcn->counted_bytes >= BYTE_COUNTER_BYTES) {
		dcqcn->counted_bytes -= BYTE_COUNTER_BYTES;
		dcqcn->byte_stage++;
		increase_rate(dcqcn);
	}
}

uint64_t sn_dcqcn_wait_until_ns(const struct sn_dcqcn *dcqcn)
{
	if (dcqcn->credit_bytes >= 0)
		return 0;

	uint64_t wait_ns = (uint64_t)(-dcqcn->credit_bytes / bytes_in(dcqcn, 1)) + 1;

	return sn_min(dcqcn->updated_ns + wait_ns, dcqcn->timer_at_ns);
}
