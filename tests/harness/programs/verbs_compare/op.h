/*
 * One RC operation: what it is, the memory it uses on this side, and what that memory must hold
 * afterwards. Both sides describe it alike, so only the target's address crosses the side channel.
 */
#ifndef TESTS_HARNESS_PROGRAMS_VERBS_COMPARE_OP_H
#define TESTS_HARNESS_PROGRAMS_VERBS_COMPARE_OP_H

#include "tests/harness/client_server/layout.h"

enum op_kind {
	OP_SEND,
	OP_SEND_IMM,
	OP_WRITE,
	OP_WRITE_IMM,
	OP_READ,
	OP_SWAP_HIT,
	OP_SWAP_MISS,
	OP_FETCH_ADD,
	OP_KINDS,
	OP_PUSH_KINDS = OP_READ,     /* the kinds before this carry data to the responder */
	OP_DATA_KINDS = OP_SWAP_HIT, /* the kinds before this are not atomics */
};

struct op_traits {
	const char *name;
	enum ibv_wr_opcode opcode;
	enum ibv_wc_opcode send_opcode;
	enum ibv_wc_opcode receive_opcode; /* 0 if it consumes no receive */
	bool has_immediate;
};

struct op_spec {
	enum op_kind kind;
	uint32_t len_bytes;
	uint32_t local_sges, receive_sges; /* 0 counts as 1 */
	uint32_t spare_bytes; /* by which a SEND's receive is longer than the message */
	bool unsignaled;
	bool is_inline;
	bool forwards_read; /* sends, behind a fence, what the READ just before it fetches */
	bool watched;	    /* the responder spins on the last byte of this WRITE */
};

struct op {
	struct op_spec spec;
	uint64_t id; /* its wr_id on both sides, and the seed of its values */
	struct pattern data;
	bool is_requester;
	bool checked;
	struct layout layout;
};

const struct op_traits *op_traits(const struct op *op);
bool op_is_atomic(const struct op *op);
uint32_t op_immediate(const struct op *op);

/* The most that op_place() takes from a buffer. */
size_t op_footprint(const struct op *op);
/* Takes this side's memory and gives it its starting contents. */
void op_place(struct op *op, struct buffer *buffer);

/* Fills in all of the request but its link to the next. It will point to sges. */
void op_build_request(const struct op *op, uint64_t remote_address, uint32_t rkey,
		      struct ibv_send_wr *wr, struct ibv_sge sges[LINK_MAX_SGE]);
/* Overwrites an inline operation's source, as a program may once the post has returned. */
void op_reuse_inline_source(struct op *op);

/* Compares every byte on this side with what the finished operation leaves. Repeats do nothing. */
void op_check(struct op *op);

#endif
