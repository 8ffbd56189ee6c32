/*
 * A fabric of NICs in one thread, in virtual time. A seed decides everything that is random, so
 * every run repeats exactly. The simulator calls a NIC only when its process would, and checks the
 * transport's invariants after each call.
 */
#ifndef TESTS_HARNESS_SIM_SIM_H
#define TESTS_HARNESS_SIM_SIM_H

#include "softnic/core/objects/mr.h"
#include "softnic/core/objects/qp.h"
#include "softnic/netem/switch.h"
#include "tests/harness/test.h"

enum {
	SIM_NODES = 6,
	SIM_MAX_ENDS = 512,
	SIM_ANY = -1, /* an opcode or a PSN */
	/* Each node's GID indexes. */
	SIM_IPV4 = 0,
	SIM_IPV6 = 1,
	SIM_LOOPBACK = 2,
};

struct sim_end;

/* One process, on a host of its own. */
struct sim_node {
	struct sim *sim;
	struct sn_nic nic;
	struct sn_profile profile;
	struct sn_gid_table gids;
	struct sn_log log;
	struct sn_link link;
	struct sim_packet *reserved;
	uint16_t ip_id;
	unsigned int memberships;
	int join_error; /* what the host answers to a join */
	bool registry_is_locked;
	bool has_ended;
	struct sn_switch_sender sender; /* used after sim_use_network() */

	/* The link takes this many packets in each call into the NIC; SN_NEVER is any number. */
	uint64_t link_room;
	uint64_t link_taken;

	struct sn_list rx_buffers; /* by time of arrival */
	uint64_t rx_queued_bytes;  /* what exceeds link.buffer_bytes is dropped */
	uint64_t busy_until_ns;	   /* it reads no packet before then */
	uint64_t flush_at_ns;	   /* when held ACKs go */
};

/* A packet that a NIC sent. Its payload is not kept. */
struct sim_record {
	struct sn_packet packet;
	const struct sim_node *from;
	uint64_t at_ns;
	uint8_t tos;
};

/* The chance of each fault for each packet, in percent. */
struct sim_faults {
	uint32_t drop, duplicate, reorder, no_room;
};

/* A filter sees each packet to QP1, and returns how many copies of it are delivered. */
struct sim_cm_filter {
	unsigned int (*count_copies)(struct sim_cm_filter *filter, const struct sn_packet *packet);
};

struct sim {
	uint64_t seed;
	uint64_t now_ns;
	struct sim_node nodes[SIM_NODES];
	struct sim_end *ends[SIM_MAX_ENDS];
	unsigned int end_count;
	struct sim_end *a, *b; /* on nodes 0 and 1 */

	bool is_one_host; /* the nodes see each other's heartbeats */
	bool hold_acks;
	uint64_t latency_ns;
	uint64_t service_ns;	/* what a receiver spends on a packet */
	uint32_t batch_packets; /* how many it reads before it transmits */
	size_t max_packet_bytes;
	uint32_t burst_bytes; /* the longest payload of a burst that a link takes, or 0 for none */
	bool delivers_bursts; /* a burst arrives, or is lost, as a whole, and not as its packets */
	uint64_t sent_bursts;
	struct sim_faults faults;
	uint32_t mark_percent; /* the chance that a packet with ECT arrives with CE */
	struct {
		int opcode, psn;
		uint64_t count;
	} drops[4];
	unsigned int drop_count;
	struct sim_cm_filter *cm_filter;

	struct sn_network_spec network;
	struct sn_switch_port *ports; /* one for each node, or NULL without a switch */

	struct sim_record *records;
	size_t record_count;
	uint64_t overflows;
	char log_text[16 * KIB]; /* the lines that no test has claimed yet */
	unsigned int log_lines;
};

/* Return a simulator with SIM_NODES nodes, no end and no fault. Free it with sim_free(). */
struct sim *sim_new(uint64_t seed);

/* Free @sim and its ends, and fail the test if a NIC has any object left. */
void sim_free(struct sim *sim);

/* Give every node the profile called @name. No end may exist yet. */
void sim_use_profile(struct sim *sim, const char *name);

/*
 * Connect the nodes by the switch that @text describes, as --network does. Its delay replaces
 * @sim->latency_ns, and receivers take no time. Call this before any QP connects.
 */
void sim_use_network(struct sim *sim, const char *text);

/* Set the size of every node's receive buffer. Call this before any QP connects. */
void sim_set_buffers(struct sim *sim, uint32_t buffer_bytes);

/* Drop the next @count packets that have @opcode and @psn. Either may be SIM_ANY. */
void sim_drop(struct sim *sim, int opcode, int psn, uint64_t count);

/* Drop the next packet that has @opcode. */
static inline void sim_drop_next(struct sim *sim, int opcode)
{
	sim_drop(sim, opcode, SIM_ANY, 1);
}

/*
 * Let @node send what it has to send, as a process does after its program's calls, and check the
 * invariants.
 */
void sim_transmit(struct sim_node *node);

/*
 * Advance the time to the next packet or timer of any node, and let that node handle it. Returns
 * false, and does nothing, if none is due by @until_ns.
 */
bool sim_step(struct sim *sim, uint64_t until_ns);

/* Transmit what was posted, and run the fabric for @duration_ns. */
void sim_run_for(struct sim *sim, uint64_t duration_ns);

/*
 * Transmit what was posted, and run the fabric until no packet or timer is left. Returns the time
 * from the call to the last packet sent, or 0 if none was sent.
 */
uint64_t sim_run_until_idle(struct sim *sim);

/*
 * Encode @packet into @out with a valid ICRC, and return its length. If its payload is NULL, each
 * payload byte is 0xee.
 */
size_t sim_forge(uint8_t *out, const struct sn_ip_udp_info *ip_udp, const struct sn_packet *packet);

/*
 * Hand the @len_bytes at @bytes to the NIC of @to at once, as a received packet. The NIC transmits
 * its answer at the next run.
 */
void sim_inject_bytes(struct sim_node *to, struct sn_ip_udp_info ip_udp, const uint8_t *bytes,
		      size_t len_bytes);

/* Return how many packets with @opcode were sent, including those that were dropped. */
size_t sim_count(const struct sim *sim, int opcode);

/*
 * Return the @nth packet that was sent with @opcode, counted from 0, or from -1 for the last. Fails
 * the test if there is none.
 */
const struct sim_record *sim_sent(const struct sim *sim, int opcode, int nth);

/*
 * Fail the test unless the transport's invariants hold in @node, which must just have transmitted.
 */
void sim_check_invariants(const struct sim_node *node);

#endif
