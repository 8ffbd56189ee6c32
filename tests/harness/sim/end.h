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

	/* @memory is random bytes in @mr, between guard bytes. @original is its first contents. */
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

/*
 * How to create an end. A member that is left 0 takes a default: node 0, RC, 128 entries in each
 * queue, and 64 KiB of memory.
 */
struct sim_end_options {
	unsigned int node;
	enum ibv_qp_type type;
	uint32_t depth;
	int cq_entries;
	size_t memory_bytes;
	bool signal_all;
	struct sn_srq *srq; /* an earlier end's */
};

/* Call sim_new_end() with options given as designated initializers. */
#define sim_add_end(sim, ...) sim_new_end(sim, (struct sim_end_options){ __VA_ARGS__ })

/* Return a new end, whose QP is in RESET. sim_free() frees it. */
struct sim_end *sim_new_end(struct sim *sim, struct sim_end_options options);

/*
 * Free @end and its objects, and fail the test if a guard byte around its memory has changed. It
 * does not remove @end from the simulator's list.
 */
void sim_free_end(struct sim_end *end);

/* Create @end->srq with @depth entries, and replace @end's QP with one that receives from it. */
void sim_use_srq(struct sim_end *end, uint32_t depth);

/* Call sim_new_pair() with options given as designated initializers. */
#define sim_use_pair(sim, ...) sim_new_pair(sim, (struct sim_end_options){ __VA_ARGS__ })

/* Make @sim->a and @sim->b a new connected pair of ends, on nodes 0 and 1. */
void sim_new_pair(struct sim *sim, struct sim_end_options options);

/*
 * Make @peer the destination in @end->attr: its QP number, GID and PSN. A datagram end also gets an
 * AH to @peer.
 */
void sim_set_peer(struct sim_end *end, struct sim_end *peer);

/* Return the attribute mask that a QP of @type needs to move up to @state. */
unsigned int sim_mask(enum ibv_qp_type type, enum ibv_qp_state state);

/*
 * Move @end's QP to RESET, and from there up to @state with @end->attr. Fails the test if a step is
 * refused.
 */
void sim_bring_to(struct sim_end *end, enum ibv_qp_state state);

/* Make @a and @b each other's peers, and bring both to RTS. */
void sim_connect(struct sim_end *a, struct sim_end *b);

/* Move @end's QP to @state with no other attribute. Fails the test if that is refused. */
void sim_set_state(struct sim_end *end, enum ibv_qp_state state);

/* Register @end's memory again with the rights @access, which gives it new keys. */
void sim_reregister(struct sim_end *end, unsigned int access);

/*
 * A send request, which is signaled unless it says otherwise. @local_at and @remote_at are offsets
 * in the memory of the end and of its peer.
 */
struct sim_work {
	enum ibv_wr_opcode opcode;
	uint32_t len_bytes;
	uint64_t local_at, remote_at;
	unsigned int flags;
	bool unsignaled;
	uint64_t compare_add, swap; /* @swap is also the operand of a flush or an atomic write */
	uint32_t rkey;		    /* or the Q_Key; 0 for the right one */
	uint32_t qkey;		    /* on EFA */
	struct ibv_sge *sges;	    /* in place of @local_at and @len_bytes */
	int sge_count;
};

/* Call sim_post() with an opcode, followed by designated initializers of struct sim_work. */
#define try_post(end, ...) sim_post(end, (struct sim_work){ .opcode = __VA_ARGS__ })

/*
 * Post a request that is given as an opcode and designated initializers of struct sim_work. Fails
 * the test if the QP refuses it.
 */
#define post(end, ...) assert_int_equal(try_post(end, __VA_ARGS__), 0)

/* Post @work to @end's send queue with the next wr_id. Returns 0 or the QP's error code. */
int sim_post(struct sim_end *end, struct sim_work work);

/* Return an SGE for the @len_bytes at the offset @at of @end's memory. */
struct ibv_sge sge_at(const struct sim_end *end, uint64_t at, uint32_t len_bytes);

/*
 * Post a receive with the @count @sges to @end's QP, or to its own SRQ if it has one. Returns 0 or
 * the error code.
 */
int try_post_receive(struct sim_end *end, struct ibv_sge *sges, int count);

/*
 * Post a receive for the @len_bytes at the offset @at of @end's memory. Fails the test if it is
 * refused.
 */
void post_receive(struct sim_end *end, uint64_t at, uint32_t len_bytes);

/*
 * Post a fetch-and-add of @add to the word at the offset @remote_at of the peer's memory. The old
 * value goes to the start of @end's memory.
 */
void post_fetch_add(struct sim_end *end, uint64_t remote_at, uint64_t add);

/* Return the word at the offset @at of @end's memory. */
static inline uint64_t *word_at(const struct sim_end *end, size_t at)
{
	return (uint64_t *)(end->memory + at);
}

/* Call sim_inject() with an opcode, followed by designated initializers of struct sn_packet. */
#define inject(to, ...) sim_inject(to, (struct sn_packet){ .opcode = __VA_ARGS__ })

/*
 * Hand @packet to @to as if its peer had sent it. A dest_qpn or P_Key of 0 becomes the right one.
 */
void sim_inject(struct sim_end *to, struct sn_packet packet);

/* Return the IP and UDP fields of a packet to @to from its peer. */
struct sn_ip_udp_info sim_ip_udp_to(const struct sim_end *to);

#endif
