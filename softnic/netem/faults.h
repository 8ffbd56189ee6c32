/*
 * --fault: a bad wire between the NIC's port and its link. It is itself a link, so a NIC without
 * rules never meets it. Like the transport, it does no I/O and reads no clock.
 */
#ifndef SOFTNIC_NETEM_FAULTS_H
#define SOFTNIC_NETEM_FAULTS_H

#include "softnic/netem/flow.h"
#include "softnic/netem/held.h"

struct sn_faults_ops {
	/* Sees each packet that leaves, as the faults have left it. */
	void (*tap)(struct sn_nic *nic, const struct sn_tap_record *tap_record);
	/* IBV_EVENT_PORT_ERR or IBV_EVENT_PORT_ACTIVE. */
	void (*port_event)(struct sn_nic *nic, enum ibv_event_type type);
};

/* A packet as it passes, before any copy is made. */
struct sn_fault_packet {
	struct sn_route route; /* only on the way out */
	struct sn_ip_udp_info ip_udp;
	struct sn_packet packet;
	const uint8_t *bytes;
};

/* Under the NIC's lock. */
struct sn_faults {
	struct sn_link link;
	struct sn_link *inner;
	struct sn_nic *nic;
	const struct sn_faults_ops *ops;
	const struct sn_fault_rules *rules;
	uint64_t opened_ns;
	struct sn_flow_table flows;

	struct sn_fault_packet
		reserved; /* between reserve() and commit(), in the inner link's buffer */
	struct sn_held_queue held[SN_DIRECTIONS];
	uint64_t link_full_until_ns;
	bool holds_nothing;

	/* outage.c */
	uint64_t sent_packets;
	uint64_t starts_ns[SN_MAX_FAULT_RULES]; /* of each rule's outage, or SN_NEVER */
	uint64_t next_state_fault_ns;		/* when one begins or ends */
	uint64_t port_set_ns;
	bool is_port_down;
};

/* Step in front of @nic's link. The NIC has its time, and no QP yet. @rules must outlive @faults.
 */
void sn_faults_init(struct sn_faults *faults, struct sn_nic *nic,
		    const struct sn_fault_rules *rules, const struct sn_faults_ops *ops);
void sn_faults_free(struct sn_faults *faults);

/* The owner calls the second once the first has come, and then sn_nic_transmit(). */
SN_COLD uint64_t sn_faults_deadline_ns(const struct sn_faults *faults);
SN_COLD void sn_faults_run(struct sn_faults *faults);

/* The process may be about to vanish. What is on a wire would still arrive, so it leaves now. */
void sn_faults_flush(struct sn_faults *faults);

/* The same, and no packet is held from now on. */
void sn_faults_stop_holding(struct sn_faults *faults);

#endif
