/*
 * DCQCN's reaction point: the rate of one QP, and the token bucket that enforces it. The algorithm
 * is that of Zhu et al., "Congestion Control for Large-Scale RDMA Deployments", SIGCOMM 2015, and
 * docs/congestion.md lists the parameters.
 *
 * DCQCN's timers are evaluated from the time that the caller passes in, so none has to run. These
 * functions depend on nothing but their arguments.
 */
#ifndef SOFTNIC_CORE_PORT_DCQCN_H
#define SOFTNIC_CORE_PORT_DCQCN_H

#include <stdbool.h>
#include <stdint.h>

/* A zeroed state is that of a QP at line rate. */
struct sn_dcqcn {
	uint64_t rate_bps;   /* the paper's current rate, or 0 at line rate */
	uint64_t target_bps; /* the rate that fast recovery approaches */
	uint64_t line_bps;
	double alpha;	      /* the estimate of congestion, from 0 to 1 */
	uint64_t cut_ns;      /* when the rate was last cut */
	uint64_t timer_at_ns; /* when alpha next decays and the rate next rises */
	uint32_t timer_stage; /* how often the timer has expired since the last cut */
	uint32_t byte_stage;  /* and how often the byte counter has */
	uint64_t counted_bytes;

	uint64_t updated_ns;
	double credit_bytes;  /* the QP may send while this is not negative */
	uint64_t catch_up_ns; /* the lateness that the QP may make up for */
};

/* Return the shortest time between two CNPs for one QP at the line rate @line_bps. */
uint64_t sn_dcqcn_cnp_interval_ns(uint64_t line_bps);

/* Return the longest time that DCQCN leaves between two packets at the line rate @line_bps. */
uint64_t sn_dcqcn_max_gap_ns(uint64_t line_bps);

/* Return whether @dcqcn was below line rate at its last update. */
static inline bool sn_dcqcn_is_limiting(const struct sn_dcqcn *dcqcn)
{
	return dcqcn->rate_bps;
}

/* Cut the rate, because a CNP has arrived at @now_ns on a port whose rate is @line_bps. */
void sn_dcqcn_on_cnp(struct sn_dcqcn *dcqcn, uint64_t line_bps, uint64_t now_ns);

/*
 * Run the timer and add credit up to @now_ns. The process has run @late_ns behind its deadlines
 * since the last update, and the QP may make up for that. @dcqcn is zeroed once it has reached line
 * rate.
 */
void sn_dcqcn_update(struct sn_dcqcn *dcqcn, uint64_t now_ns, uint64_t late_ns);

/* Charge @wire_bytes that were just sent, and run the byte counter. @dcqcn must be limiting. */
void sn_dcqcn_on_send(struct sn_dcqcn *dcqcn, uint32_t wire_bytes);

/*
 * Return 0 if a packet may leave at the time of the last update. Otherwise return a later time at
 * which to update @dcqcn and ask again.
 */
uint64_t sn_dcqcn_wait_until_ns(const struct sn_dcqcn *dcqcn);

#endif
