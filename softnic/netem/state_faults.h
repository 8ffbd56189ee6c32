/* The faults that last: a port that is down, and a QP that has failed. */
#ifndef SOFTNIC_NETEM_STATE_FAULTS_H
#define SOFTNIC_NETEM_STATE_FAULTS_H

#include "softnic/netem/faults.h"

void sn_state_faults_init(struct sn_faults *faults);

/* A packet is about to leave, which may be what the port goes down at. */
void sn_state_faults_count_packet(struct sn_faults *faults);

/* The caller is in the middle of a packet, so the QP fails at the next run. */
void sn_state_faults_mark_qp(struct sn_faults *faults, struct sn_flow *flow);

void sn_state_faults_run(struct sn_faults *faults);

#endif
