/*
 * A fabric of NICs in one thread, in virtual time. A seed decides all that is random, so every run
 * repeats exactly. The simulator calls a NIC only when its owner would, and checks the transport's
 * invariants after each call.
 */
#ifndef TESTS_HARNESS_SIM_SIM_H
#define TESTS_HARNESS_SIM_SIM_H

#include "softnic/core/objects/mr.h"
#include "softnic/core/objects/qp.h"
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
	struct sim_flight *reserved;
	uint16_t ip_id;
	unsigned int memberships;
	int join_error; /* what the host answers to a join */
	bool registry_is_locked;
	bool has_ended;

	/* The link takes this many packets in each call into the NIC; SN_NEVER is any number. */
	uint64_t link_room;
	uint64_t link_taken;

	struct sn_list rx_buffers; /* by time of arrival */
	uint64_t inbox_bytes;	   /* what exceeds link.buffer_bytes is dropped */
	uint64_t busy_until_ns;	   /* it reads no packet before then */
	uint64_t flush_at_ns;	   /* when held ACKs go */
};

/* A packet that a NIC sent. Its payload is not kept. */
struct sim_record {
	struct sn_packet packet;
	const struct sim_node *from;
	uint64_t at_ns;
};

/* The chance for each packet, in percent. */
struct sim_faults {
	uint32_t drop, duplicate, reorder, no_room;
};

/* Sees each packet to QP1, and says how many copies of it go on their way. */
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
	struct sim_faults faults;
	struct {
		int opcode, psn;
		uint64_t count;
	} drops[4];
	unsigned int drop_count;
	struct sim_cm_filter *cm_filter;

	struct sim_record *records;
	size_t record_count;
	uint64_t overflows;
	char said[16 * KIB]; /* the sentences, a line each, that no test has yet claimed */
	unsigned int said_count;
};

struct sim *sim_new(uint64_t seed);

/* Also checks that every object's count returns to 0. */
void sim_free(struct sim *sim);

/* Give every node that profile. No end may exist yet. */
void sim_use_profile(struct sim *sim, const char *name);

/* The size of every node's receive buffer. Set it before QPs connect. */
void sim_set_buffers(struct sim *sim, uint32_t buffer_bytes);

/* Lose the next @count packets that match. */
void sim_drop(struct sim *sim, int opcode, int psn, uint64_t count);

static inline void sim_drop_next(struct sim *sim, int opcode)
{
	sim_drop(sim, opcode, SIM_ANY, 1);
}

/* What the owner of @node does after its program's calls. */
void sim_transmit(struct sim_node *node);

/* Do the next thing that is due by @until_ns. Returns false if nothing is. */
bool sim_step(struct sim *sim, uint64_t until_ns);

/* These first transmit what was posted. The second returns the time to its last packet. */
void sim_run_for(struct sim *sim, uint64_t duration_ns);
uint64_t sim_run_until_idle(struct sim *sim);

/* Build @packet, with a valid ICRC. Without a payload of its own it gets bytes of 0xee. */
size_t sim_forge(uint8_t *out, const struct sn_ip_udp_info *ip_udp, const struct sn_packet *packet);

/* Hand bytes to a NIC at once. It transmits at the next run. */
void sim_inject_bytes(struct sim_node *to, struct sn_ip_udp_info ip_udp, const uint8_t *bytes,
		      size_t len_bytes);

/* How many packets with @opcode were sent, lost ones too; and the @nth of them, or -1 the last. */
size_t sim_count(const struct sim *sim, int opcode);
const struct sim_record *sim_sent(const struct sim *sim, int opcode, int nth);

void sim_check_invariants(const struct sim_node *node);

#endif
