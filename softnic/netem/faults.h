/*
 * Fault injection. It is a link that sits between the NIC's port and the real link, so a NIC that
 * has no rules and whose link is up pays nothing for it. Like the core, it does no I/O and reads no
 * clock.
 *
 * Each device has its own struct sn_faults, and the caller of every function here holds that
 * device's lock.
 */
#ifndef SOFTNIC_NETEM_FAULTS_H
#define SOFTNIC_NETEM_FAULTS_H

#include "softnic/netem/flow.h"
#include "softnic/netem/held.h"

struct sn_faults_ops {
	/* Called for each packet that is sent, after the faults have been applied to it. */
	void (*tap)(struct sn_nic *nic, const struct sn_tap_record *tap_record);
	/* Raises @type, which is IBV_EVENT_PORT_ERR or IBV_EVENT_PORT_ACTIVE. */
	void (*port_event)(struct sn_nic *nic, enum ibv_event_type type);
	/* Counts one hit of @rule. */
	void (*count_hit)(struct sn_nic *nic, const struct sn_fault_rule *rule);
	/* Called when the time or the packet of sn_faults_watch_outage() has come. */
	void (*follow_outage)(struct sn_nic *nic);
};

/* The state of a port's link, whatever the rules say. */
enum sn_link_state {
	SN_LINK_UP,
	SN_LINK_NO_CARRIER, /* the device's interface is down, or has no carrier */
	SN_LINK_PULLED	    /* by `softnic link` */
};

/* A packet that is passing through, in the buffer of the link that carries it. */
struct sn_fault_packet {
	struct sn_route route; /* set only for an outbound packet */
	struct sn_ip_udp_info ip_udp;
	struct sn_packet packet;
	const uint8_t *bytes;
};

/* The state of fault injection for one NIC. */
struct sn_faults {
	struct sn_link link;
	struct sn_link *inner;
	struct sn_nic *nic;
	const struct sn_faults_ops *ops;
	struct sn_fault_rules rules; /* only those that include this device */
	uint64_t opened_ns;
	struct sn_flow_table flows;

	struct sn_fault_packet reserved; /* the packet between reserve() and commit() */
	struct sn_held_queue held[SN_DIRECTIONS];
	uint64_t link_full_until_ns;
	bool holds_nothing; /* every held packet counts as due */

	/* Under --network, a delayed packet takes its time at the port before it is delayed. */
	bool was_last_delayed;
	uint64_t sending_until_ns;

	/* A bit for each rule that has met a work request that can, or cannot, have its status. */
	uint32_t fit_rules, unfit_rules;

	/* The arguments of sn_faults_watch_outage(). */
	uint64_t outage_change_ns;
	uint64_t packet_limit;

	/* These belong to state_faults.c. */
	uint64_t sent_packets;
	uint64_t starts_ns[SN_MAX_FAULT_RULES]; /* when each rule starts, or SN_NEVER */
	uint64_t next_state_fault_ns;		/* when the next one starts or ends */
	uint64_t port_set_ns;
	enum sn_link_state link_state;
};

/*
 * Insert @faults, without rules and with the link up, in front of the link of @nic. @opened_ns is
 * when the device was opened. @ops must outlive @faults.
 */
void sn_faults_init(struct sn_faults *faults, struct sn_nic *nic, const struct sn_faults_ops *ops,
		    uint64_t opened_ns);

/*
 * Replace the rules of @faults with those of @rules that include the device @device_index. Every
 * count starts again, and the packets that are held stay so. The NIC's now_ns must be set.
 */
void sn_faults_set_rules(struct sn_faults *faults, const struct sn_fault_rules *rules,
			 unsigned int device_index);

/* Give the link the state @state. Unless it is SN_LINK_UP, the port is down. */
void sn_faults_set_link(struct sn_faults *faults, enum sn_link_state state);

/*
 * Have sn_faults_run() call follow_outage() at @at_ns, or once the NIC has tried to send more than
 * @packet_limit packets under its rules. No packet passes between that and the call. Either value
 * may be SN_NEVER.
 */
static inline void sn_faults_watch_outage(struct sn_faults *faults, uint64_t at_ns,
					  uint64_t packet_limit)
{
	faults->outage_change_ns = at_ns;
	faults->packet_limit = packet_limit;
}

/* Return whether the NIC has passed the packet limit of sn_faults_watch_outage(). */
static inline bool sn_faults_are_past_packet_limit(const struct sn_faults *faults)
{
	return faults->sent_packets > faults->packet_limit;
}

/* Return whether @faults now passes on every packet unchanged, so that it may be freed. */
bool sn_faults_are_idle(const struct sn_faults *faults);

/* Give the NIC its real link back, and discard all held packets. */
void sn_faults_free(struct sn_faults *faults);

/* Return the time at which sn_faults_run() next has work to do, or SN_NEVER. */
SN_COLD uint64_t sn_faults_deadline_ns(const struct sn_faults *faults);

/*
 * Apply the port and QP faults that are due, and pass on the held packets that are due. The caller
 * then calls sn_nic_transmit().
 */
SN_COLD void sn_faults_run(struct sn_faults *faults);

/*
 * Send the held outbound packets now, whether they are due or not, as far as the link has room.
 * Call it when the process may be about to end, because a packet on a real wire would still arrive.
 */
void sn_faults_flush(struct sn_faults *faults);

/*
 * Discard the held inbound packets, and delay no packet from now on, because the device is closing.
 * This sends nothing, so the caller then calls sn_faults_flush().
 */
void sn_faults_stop_holding(struct sn_faults *faults);

#endif
