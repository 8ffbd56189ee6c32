/* One end of a connection as a program holds it: a QP with its own PD, CQs and memory. */
#ifndef TESTS_HARNESS_SIM_END_H
#define TESTS_HARNESS_SIM_END_H

#include "tests/harness/sim/sim.h"

enum {
	SIM_FIRST_PSN = 0x100,
	SIM_QKEY = 0x11111111,
	SIM_IMM = 0x1badcafe,
	SIM_REMOTE = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC,
	SIM_ALL_ACCESS = IBV_ACCESS_LOCAL_WRITE | SIM_REMOTE,
};

struct sim_end {
	struct sim_node *node;
	struct sn_counters *counters;
	struct sim_end *peer;
	struct sn_pd pd;
	struct sn_cq send_cq, recv_cq;
	struct sn_qp qp;
	struct sn_srq srq;	 /* if it has one, its receives are posted there */
	struct sn_ah ah;	 /* for UD, to @peer */
	struct ibv_qp_attr attr; /* what the next sim_connect() will set */

	/* Random bytes between guard bytes, all in @mr; and what they were at first. */
	uint8_t *memory;
	uint8_t *original;
	size_t memory_bytes;
	struct sn_mr mr;

	struct sn_event_ops event_ops;
	unsigned int events[IBV_EVENT_WQ_FATAL + 1];
	unsigned int completion_events;

	/* Each queue's wr_ids count from 1. */
	uint64_t sends_posted, receives_posted;
	uint64_t last_send_polled, last_receive_polled;
};

/* What is left 0 gets a roomy default. */
struct sim_end_options {
	unsigned int node;
	enum ibv_qp_type type;
	uint32_t depth;
	int cq_entries;
	size_t memory_bytes;
	bool signal_all;
	struct sn_srq *srq; /* an earlier end's */
};

/* The new QP is in RESET. The simulator frees the end, and then checks its guard bytes. */
#define sim_add_end(sim, ...) sim_new_end(sim, (struct sim_end_options){ __VA_ARGS__ })
struct sim_end *sim_new_end(struct sim *sim, struct sim_end_options options);
void sim_free_end(struct sim_end *end);

/* Give @end a new QP that takes its receives from @end->srq, which is made here, in its PD. */
void sim_use_srq(struct sim_end *end, uint32_t depth);

/* Make @sim->a and @sim->b a new connected pair, on nodes 0 and 1. */
#define sim_use_pair(sim, ...) sim_new_pair(sim, (struct sim_end_options){ __VA_ARGS__ })
void sim_new_pair(struct sim *sim, struct sim_end_options options);

/* Set the QP number, GID and PSN in @end->attr to those of @peer. */
void sim_aim(struct sim_end *end, struct sim_end *peer);

/* The mask that the way up to @state needs. */
unsigned int sim_mask(enum ibv_qp_type type, enum ibv_qp_state state);

/* Go to RESET, and from there with @end->attr up to @state. */
void sim_bring_to(struct sim_end *end, enum ibv_qp_state state);
void sim_connect(struct sim_end *a, struct sim_end *b);
void sim_set_state(struct sim_end *end, enum ibv_qp_state state);

/* Register the end's memory anew, with new keys. */
void sim_reregister(struct sim_end *end, unsigned int access);

/* A send request, signaled unless it says otherwise. Places are offsets in the ends' memory. */
struct sim_work {
	enum ibv_wr_opcode opcode;
	uint32_t len_bytes;
	uint64_t local_at, remote_at;
	unsigned int flags;
	bool unsignaled;
	uint64_t compare_add, swap;
	uint32_t rkey;	      /* or the Q_Key; 0 for the right one */
	uint32_t qkey;	      /* on EFA */
	struct ibv_sge *sges; /* in place of @local_at and @len_bytes */
	int sge_count;
};

#define try_post(end, ...) sim_post(end, (struct sim_work){ .opcode = __VA_ARGS__ })
#define post(end, ...) assert_int_equal(try_post(end, __VA_ARGS__), 0)
int sim_post(struct sim_end *end, struct sim_work work);

struct ibv_sge sge_at(const struct sim_end *end, uint64_t at, uint32_t len_bytes);
int try_post_receive(struct sim_end *end, struct ibv_sge *sges, int count);
void post_receive(struct sim_end *end, uint64_t at, uint32_t len_bytes);
void post_fetch_add(struct sim_end *end, uint64_t remote_at, uint64_t add);

static inline uint64_t *word_at(const struct sim_end *end, size_t at)
{
	return (uint64_t *)(end->memory + at);
}

/* Hand @to a packet as if its peer had sent it. A dest_qpn or P_Key of 0 becomes the right one. */
#define inject(to, ...) sim_inject(to, (struct sn_packet){ .opcode = __VA_ARGS__ })
void sim_inject(struct sim_end *to, struct sn_packet packet);
struct sn_ip_udp_info sim_envelope_to(const struct sim_end *to);

#endif
