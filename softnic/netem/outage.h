/* The faults that last: a port that is down, and a QP that has failed. */
#ifndef SOFTNIC_NETEM_OUTAGE_H
#define SOFTNIC_NETEM_OUTAGE_H

#include "softnic/netem/faults.h"

void sn_outages_init(struct sn_faults *faults);

/* A packet is about to leave, which may be what the port goes down at. */
void sn_outages_count_packet(struct sn_faults *faults);

/* The caller is in the middle of a packet, so the QP fails at the next run. */
void sn_outages_mark_qp(struct sn_faults *faults, struct sn_account *account);

void sn_outages_run(struct sn_faults *faults);

#endif
