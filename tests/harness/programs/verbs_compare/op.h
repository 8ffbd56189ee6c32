/*
 * One RC operation: what it is, the memory that it uses on this side, and what that memory must
 * hold afterwards. Both sides describe it alike, so only the target's address is sent out of band.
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

/* Return the name and the opcodes of @op's kind. */
const struct op_traits *op_traits(const struct op *op);

/* Return whether @op is a compare-and-swap or a fetch-and-add. */
bool op_is_atomic(const struct op *op);

/* Return @op's immediate data, in host order. */
uint32_t op_immediate(const struct op *op);

/* Return the most bytes that op_place() takes from a buffer for @op. */
size_t op_footprint(const struct op *op);

/* Take this side's memory for @op from @buffer, and give it its initial contents. */
void op_place(struct op *op, struct buffer *buffer);

/*
 * Build @op's request in @wr, with its SGEs in @sges and no next request. op_place() must have been
 * called.
 */
void op_build_request(const struct op *op, uint64_t remote_address, uint32_t rkey,
		      struct ibv_send_wr *wr, struct ibv_sge sges[SIDE_MAX_SGE]);

/* Overwrite the source of the inline operation @op, as a program may once the post has returned. */
void op_reuse_inline_source(struct op *op);

/*
 * Fail unless every byte on this side is what the finished @op must leave. A second call does
 * nothing.
 */
void op_check(struct op *op);

#endif
