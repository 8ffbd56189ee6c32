/* The memory of one RC operation, before and after. */
#include "tests/harness/programs/verbs_compare/op.h"

#include <endian.h>
#include <string.h>

#include "tests/harness/verbs/fail.h"

static const struct op_traits traits[OP_KINDS] = {
	[OP_SEND] = { "SEND", IBV_WR_SEND, IBV_WC_SEND, IBV_WC_RECV, false },
	[OP_SEND_IMM] = { "SEND_WITH_IMM", IBV_WR_SEND_WITH_IMM, IBV_WC_SEND, IBV_WC_RECV, true },
	[OP_WRITE] = { "WRITE", IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE, 0, false },
	[OP_WRITE_IMM] = { "WRITE_WITH_IMM", IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RDMA_WRITE,
			   IBV_WC_RECV_RDMA_WITH_IMM, true },
	[OP_READ] = { "READ", IBV_WR_RDMA_READ, IBV_WC_RDMA_READ, 0, false },
	[OP_SWAP_HIT] = { "CMP_SWAP (hit)", IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_COMP_SWAP, 0, false },
	[OP_SWAP_MISS] = { "CMP_SWAP (miss)", IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_COMP_SWAP, 0,
			   false },
	[OP_FETCH_ADD] = { "FETCH_ADD", IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WC_FETCH_ADD, 0, false },
};

struct atomic_values {
	uint64_t before, compare_add, swap, after;
};

const struct op_traits *op_traits(const struct op *op)
{
	return &traits[op->spec.kind];
}

bool op_is_atomic(const struct op *op)
{
	return op->spec.kind >= OP_DATA_KINDS;
}

uint32_t op_immediate(const struct op *op)
{
	return op->id >> 16;
}

static struct atomic_values atomic_values(const struct op *op)
{
	uint64_t random = op->id;
	uint64_t before = random_next(&random);
	uint64_t operand = random_next(&random);

	if (op->spec.kind == OP_FETCH_ADD)
		return (struct atomic_values){ before, operand, 0, before + operand };
	if (op->spec.kind == OP_SWAP_HIT)
		return (struct atomic_values){ before, before, operand, operand };
	/* Missing by one bit shows a comparison that ignores part of the word. */
	return (struct atomic_values){ before, before ^ (1ULL << (operand % 64)), operand, before };
}

static bool is_source(const struct op *op)
{
	return op->is_requester == (op->spec.kind < OP_PUSH_KINDS);
}

static struct shape shape_of(const struct op *op)
{
	const struct op_spec *spec = &op->spec;

	if (op->is_requester)
		return (struct shape){ spec->len_bytes, spec->local_sges, op_is_atomic(op) };
	if (op_traits(op)->receive_opcode == IBV_WC_RECV)
		return (struct shape){ spec->len_bytes + spec->spare_bytes, spec->receive_sges,
				       false };
	return (struct shape){ spec->len_bytes, 1, op_is_atomic(op) };
}

static uint32_t spare_bytes(const struct op *op)
{
	return shape_of(op).len_bytes - op->spec.len_bytes;
}

size_t op_footprint(const struct op *op)
{
	return layout_footprint(shape_of(op));
}

void op_place(struct op *op, struct buffer *buffer)
{
	struct layout *layout = &op->layout;

	layout_place(layout, buffer, shape_of(op), op->id + op->is_requester);
	if (op_is_atomic(op)) {
		uint64_t before = atomic_values(op).before;
		uint64_t word = op->is_requester ? ~before : before;

		memcpy(layout->pieces[0].data, &word, sizeof(word));
		return;
	}
	layout_fill(layout, 0, op->spec.len_bytes,
		    is_source(op) ? op->data : pattern_inverse(op->data));
	layout_fill(layout, op->spec.len_bytes, spare_bytes(op), layout->guard);
}

static unsigned int send_flags(const struct op_spec *spec)
{
	return (spec->unsignaled ? 0 : IBV_SEND_SIGNALED) |
	       (spec->is_inline ? IBV_SEND_INLINE : 0) | (spec->forwards_read ? IBV_SEND_FENCE : 0);
}

void op_build_request(const struct op *op, uint64_t remote_address, uint32_t rkey,
		      struct ibv_send_wr *wr, struct ibv_sge sges[SIDE_MAX_SGE])
{
	*wr = (struct ibv_send_wr){
		.wr_id = op->id,
		.sg_list = sges,
		.num_sge = layout_sges(&op->layout, sges),
		.opcode = op_traits(op)->opcode,
		.send_flags = send_flags(&op->spec),
		.imm_data = htobe32(op_immediate(op)),
	};
	if (op_is_atomic(op)) {
		wr->wr.atomic.remote_addr = remote_address;
		wr->wr.atomic.rkey = rkey;
		wr->wr.atomic.compare_add = atomic_values(op).compare_add;
		wr->wr.atomic.swap = atomic_values(op).swap;
	} else {
		wr->wr.rdma.remote_addr = remote_address;
		wr->wr.rdma.rkey = rkey;
	}
	/* Inline data is named by its virtual address, and its key is not checked. */
	for (int i = 0; op->spec.is_inline && i < wr->num_sge; i++) {
		sges[i].addr = (uintptr_t)op->layout.pieces[i].data;
		sges[i].lkey = 0;
	}
}

void op_reuse_inline_source(struct op *op)
{
	op->data = pattern_inverse(op->data);
	layout_fill(&op->layout, 0, op->spec.len_bytes, op->data);
}

static void check_atomic(const struct op *op)
{
	uint64_t word = 0;

	layout_read(&op->layout, &word, sizeof(word));
	if (op->is_requester)
		expect_equal("fetched value", atomic_values(op).before, word);
	else
		expect_equal("target value", atomic_values(op).after, word);
}

void op_check(struct op *op)
{
	if (op->checked)
		return;
	op->checked = true;
	if (op_is_atomic(op)) {
		check_atomic(op);
		return;
	}
	layout_check(is_source(op) ? "source" : "data", &op->layout, 0, op->spec.len_bytes,
		     op->data);
	layout_check("unused end of the receive", &op->layout, op->spec.len_bytes, spare_bytes(op),
		     op->layout.guard);
}
