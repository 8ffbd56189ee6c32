/*
 * Running batches. Data is compared as soon as verbs promises it, so a completion that comes before
 * its bytes fails. A responder with no receive to wait for makes no verbs calls meanwhile.
 */
#include "tests/harness/programs/verbs_compare/batch.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

#include "tests/harness/client_server/report.h"
#include "tests/harness/verbs/deadline.h"
#include "tests/harness/verbs/fail.h"

enum {
	MAX_LIST_LENGTH = 8,
	LOADS_PER_YIELD = 1 << 16,
	TAIL_STEP_BYTES = 64,
	TAIL_BYTES = 4096,
};

struct batch *batch_new(struct endpoint *endpoint, bool is_requester, uint64_t seed)
{
	struct batch *batch = must_exist("calloc", calloc(1, sizeof(*batch)));

	batch->endpoint = endpoint;
	batch->is_requester = is_requester;
	batch->random = random_next(&seed);
	return batch;
}

void batch_free(struct batch *batch)
{
	buffer_free(&batch->buffer);
	free(batch);
}

void batch_add(struct batch *batch, struct op_spec spec)
{
	const struct side *side = batch->endpoint->side;
	uint32_t max_local_sges = spec.kind == OP_READ ? side->max_read_sge : side->max_sge;
	struct op *op;

	if (batch->count == BATCH_MAX_OPS)
		test_fail("the test put more than %d operations in a batch", BATCH_MAX_OPS);
	op = &batch->ops[batch->count++];
	*op = (struct op){ .spec = spec, .is_requester = batch->is_requester };
	op->id = random_next(&batch->random);
	op->data = spec.forwards_read ? op[-1].data : pattern_from_seed(op->id);
	op->spec.len_bytes =
		op_is_atomic(op) ? sizeof(uint64_t) : MIN(spec.len_bytes, side->options.size_bytes);
	op->spec.local_sges = op_is_atomic(op) ? 1 : MIN(spec.local_sges, max_local_sges);
	op->spec.receive_sges = MIN(spec.receive_sges, side->max_sge);
}

/* Return the operation at @index, and name it in any later failure. */
static struct op *describe_step(struct batch *batch, uint32_t index)
{
	struct op *op = &batch->ops[index];

	report_set_step(
		"%s of %s%s%s%s, size %u, %u SGEs, MTU %u, operation %u of %u",
		batch->is_requester ? "requester" : "responder",
		op->spec.unsignaled ? "unsignaled " : "", op->spec.is_inline ? "inline " : "",
		op->spec.forwards_read ? "fenced " : "", op_traits(op)->name, op->spec.len_bytes,
		op->layout.count, batch->endpoint->mtu_bytes, index + 1, batch->count);
	return op;
}

static void place_ops(struct batch *batch)
{
	size_t size_bytes = 0;

	report_set_step("preparing a batch");
	batch->ops[batch->count - 1].spec.unsignaled = false;
	for (uint32_t i = 0; i < batch->count; i++)
		size_bytes += op_footprint(&batch->ops[i]);
	buffer_reset(&batch->buffer, batch->endpoint->side->pd, batch->endpoint->side->access,
		     size_bytes);
	for (uint32_t i = 0; i < batch->count; i++) {
		struct op *op = &batch->ops[i];

		if (op->spec.forwards_read && batch->is_requester)
			op->layout = op[-1].layout;
		else
			op_place(op, &batch->buffer);
	}
}

/* The addresses also tell the requester that the receives are posted. */
static void send_targets(struct batch *batch)
{
	const struct oob *oob = &batch->endpoint->side->oob;

	for (uint32_t i = 0; i < batch->count; i++) {
		const struct op *op = &batch->ops[i];
		enum ibv_wc_opcode opcode = op_traits(op)->receive_opcode;

		if (opcode)
			endpoint_post_receive(batch->endpoint, op->id,
					      opcode == IBV_WC_RECV ? &op->layout : NULL);
		batch->remote_addresses[i] =
			buffer_address(&batch->buffer, op->layout.pieces[0].data);
	}
	batch->rkey = batch->buffer.mr->rkey;
	oob_send(oob, &batch->rkey, 1);
	oob_send(oob, batch->remote_addresses, batch->count);
}

static void receive_targets(struct batch *batch)
{
	const struct oob *oob = &batch->endpoint->side->oob;

	oob_receive(oob, &batch->rkey, 1);
	oob_receive(oob, batch->remote_addresses, batch->count);
}

static void post_list(struct batch *batch, uint32_t first, uint32_t length)
{
	struct ibv_sge sges[MAX_LIST_LENGTH][SIDE_MAX_SGE];
	struct ibv_send_wr wrs[MAX_LIST_LENGTH];
	struct op *ops = describe_step(batch, first);

	for (uint32_t i = 0; i < length; i++) {
		op_build_request(&ops[i], batch->remote_addresses[first + i], batch->rkey, &wrs[i],
				 sges[i]);
		wrs[i].next = i + 1 < length ? &wrs[i + 1] : NULL;
	}
	endpoint_post_send(batch->endpoint, wrs);
	for (uint32_t i = 0; i < length; i++)
		if (ops[i].spec.is_inline)
			op_reuse_inline_source(&ops[i]);
}

static void post_requests(struct batch *batch)
{
	for (uint32_t first = 0, length; first < batch->count; first += length) {
		length = MIN(1 + batch->ops[first].id % MAX_LIST_LENGTH, batch->count - first);
		post_list(batch, first, length);
	}
}

/* A completion also proves that the unsignaled requests before it are done. */
static void await_requests(struct batch *batch)
{
	struct endpoint *endpoint = batch->endpoint;
	uint32_t checked = 0;

	for (uint32_t i = 0; i < batch->count; i++) {
		const struct op *op = describe_step(batch, i);
		struct ibv_wc wc;

		if (op->spec.unsignaled)
			continue;
		wc = queue_expect(&endpoint->sends, endpoint->qp, op->id,
				  op_traits(op)->send_opcode);
		/* The sender's byte_len is defined only for READs and atomics. */
		if (op->spec.kind >= OP_PUSH_KINDS)
			expect_equal("byte_len", op->spec.len_bytes, wc.byte_len);
		for (; checked <= i; checked++)
			op_check(describe_step(batch, checked));
	}
}

static void await_receive(struct endpoint *endpoint, const struct op *op)
{
	struct ibv_wc wc = queue_expect(&endpoint->receives, endpoint->qp, op->id,
					op_traits(op)->receive_opcode);

	expect_equal("byte_len", op->spec.len_bytes, wc.byte_len);
	expect_immediate(&wc, op_traits(op)->has_immediate, op_immediate(op));
}

static void await_last_byte(const struct op *op)
{
	const uint8_t *data = op->layout.pieces[0].data;
	uint32_t last = op->spec.len_bytes - 1;
	uint8_t expected = pattern_byte(op->data, last);
	struct deadline deadline = deadline_start();

	for (uint32_t loads = 1; __atomic_load_n(&data[last], __ATOMIC_ACQUIRE) != expected;
	     loads++) {
		if (loads % LOADS_PER_YIELD == 0) {
			deadline_left_ms(deadline, "the last byte");
			sched_yield();
		}
	}
	/*
	 * Check the newest bytes first, because starting at the front would give late ones time to
	 * arrive.
	 */
	for (uint32_t back = TAIL_STEP_BYTES; back <= MIN(last, TAIL_BYTES);
	     back += TAIL_STEP_BYTES)
		pattern_check("data", op->data, last - back, data + last - back, TAIL_STEP_BYTES);
}

/* A receive completion also proves that the WRITEs before it have arrived. */
static void await_arrivals(struct batch *batch)
{
	uint32_t checked = 0;

	for (uint32_t i = 0; i < batch->count; i++) {
		struct op *op = describe_step(batch, i);

		if (op->spec.watched) {
			await_last_byte(op);
			op_check(op);
		}
		if (!op_traits(op)->receive_opcode)
			continue;
		await_receive(batch->endpoint, op);
		for (; checked <= i; checked++)
			if (batch->ops[checked].spec.kind < OP_PUSH_KINDS)
				op_check(describe_step(batch, checked));
	}
}

static void check_the_rest(struct batch *batch)
{
	for (uint32_t i = 0; i < batch->count; i++) {
		struct op *op = describe_step(batch, i);

		op_check(op);
		layout_check_guards(&op->layout);
	}
	endpoint_expect_idle(batch->endpoint);
	batch->count = 0;
}

void batch_run_together(struct batch *const *batches, size_t count)
{
	const struct oob *oob = &batches[0]->endpoint->side->oob;

	for (size_t i = 0; i < count; i++)
		place_ops(batches[i]);
	for (size_t i = 0; i < count; i++)
		(batches[i]->is_requester ? receive_targets : send_targets)(batches[i]);
	for (size_t i = 0; i < count; i++)
		if (batches[i]->is_requester)
			post_requests(batches[i]);
	for (size_t i = 0; i < count; i++)
		(batches[i]->is_requester ? await_requests : await_arrivals)(batches[i]);
	oob_barrier(oob);
	for (size_t i = 0; i < count; i++)
		check_the_rest(batches[i]);
}

void batch_run(struct batch *batch)
{
	batch_run_together(&batch, 1);
}
