/*
 * The faults that change a state instead of a packet: port-down and qp-error. The caller of every
 * function here holds the device's lock.
 */
#ifndef SOFTNIC_NETEM_STATE_FAULTS_H
#define SOFTNIC_NETEM_STATE_FAULTS_H

#include "softnic/netem/faults.h"

/*
 * Schedule the new rules of @faults that start at a time, and give the port the state that they
 * specify for now.
 */
void sn_state_faults_restart(struct sn_faults *faults);

/*
 * Count a packet that is about to be sent, and take the port down if a rule's after=N is reached.
 */
void sn_state_faults_count_packet(struct sn_faults *faults);

/*
 * Make the QP of @flow fail at the next sn_state_faults_run(). It cannot fail at once, because the
 * caller is still processing one of its packets.
 */
void sn_state_faults_mark_qp(struct sn_faults *faults, struct sn_flow *flow);

/* Apply each change of the port's state that is due, and move the QPs that must fail to ERR. */
void sn_state_faults_run(struct sn_faults *faults);

#endif
