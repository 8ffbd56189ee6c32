/* The RC cases that use one QP in one direction. */
#include <sys/param.h>

#include "tests/harness/programs/verbs_compare/cases.h"
#include "tests/harness/programs/verbs_compare/mix.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static struct batch *start_batch_with(const struct case_params *params,
				      struct endpoint_config config)
{
	config.depth = BATCH_MAX_OPS;
	return batch_new(endpoint_open(params->side, config), params->is_initiator,
			 params->seed + config.mtu_bytes + config.first_psn);
}

static struct batch *start_batch(const struct case_params *params)
{
	return start_batch_with(params, (struct endpoint_config){ 0 });
}

/* Runs what is left, closes the QP and returns the case's result. */
static const char *finish_batch(struct batch *batch, const char *result)
{
	if (batch->count)
		batch_run(batch);
	endpoint_close(batch->endpoint);
	batch_free(batch);
	return result;
}

/* Add every padding length, and both sides of each size at which the packets' opcodes change. */
static void add_boundary_sizes(struct batch *batch, enum op_kind kind)
{
	uint32_t mtu_bytes = batch->endpoint->mtu_bytes;

	for (uint32_t len_bytes = 0; len_bytes <= 5; len_bytes++)
		batch_add(batch, mix_with_length(batch, kind, len_bytes));
	for (uint32_t edge = mtu_bytes; edge <= 4 * mtu_bytes; edge += mtu_bytes)
		for (uint32_t len_bytes = edge - 1; len_bytes <= edge + 1; len_bytes++)
			batch_add(batch, mix_with_length(batch, kind, len_bytes));
}

const char *case_sizes(const struct case_params *params)
{
	uint32_t max_bytes = params->side->options.size_bytes;
	struct batch *batch = start_batch(params);

	add_boundary_sizes(batch, params->kind);
	batch_run(batch);
	/* Odd sizes that grow fourfold and together cost less than the largest. */
	for (uint64_t len_bytes = 8ULL * params->side->mtu_bytes + 1; len_bytes < max_bytes / 2;
	     len_bytes = 4 * len_bytes - 1) {
		batch_add(batch, mix_with_length(batch, params->kind, len_bytes));
		batch_run(batch);
	}
	batch_add(batch, mix_with_length(batch, params->kind, max_bytes));
	return finish_batch(batch, NULL);
}

const char *case_atomics(const struct case_params *params)
{
	struct batch *batch;

	if (!params->side->has_atomics)
		return "a device has no atomics";
	batch = start_batch(params);
	for (enum op_kind kind = OP_DATA_KINDS; kind < OP_KINDS; kind++) {
		batch_add(batch, (struct op_spec){ .kind = kind });
		batch_run(batch);
	}
	for (int round = 0; round < 64; round++)
		for (enum op_kind kind = OP_DATA_KINDS; kind < OP_KINDS; kind++)
			batch_add(batch, (struct op_spec){ .kind = kind });
	return finish_batch(batch, NULL);
}

const char *case_sges(const struct case_params *params)
{
	uint32_t max_sge = params->side->max_sge, mtu_bytes = params->side->mtu_bytes;
	const uint32_t sizes[] = { max_sge, mtu_bytes, 3 * mtu_bytes + 7 };
	struct batch *batch = start_batch(params);

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		for (uint32_t sges = 1; sges <= max_sge; sges++) {
			for (enum op_kind kind = 0; kind < OP_DATA_KINDS; kind++) {
				struct op_spec spec = mix_with_length(batch, kind, sizes[i]);

				spec.local_sges = sges;
				spec.receive_sges = kind == OP_SEND ? max_sge + 1 - sges : sges;
				batch_add(batch, spec);
			}
		}
		batch_run(batch);
	}
	return finish_batch(batch, NULL);
}

static void add_inline(struct batch *batch, uint32_t len_bytes)
{
	for (enum op_kind kind = 0; kind < OP_PUSH_KINDS; kind++) {
		struct op_spec spec = mix_with_length(batch, kind, len_bytes);

		spec.is_inline = true;
		batch_add(batch, spec);
	}
}

const char *case_inline(const struct case_params *params)
{
	struct batch *batch =
		start_batch_with(params, (struct endpoint_config){ .wants_inline = true });
	uint32_t max_bytes = batch->endpoint->max_inline_bytes;

	if (!max_bytes)
		return finish_batch(batch, "a device takes no inline data");
	for (int queued = 0; queued < 2; queued++) {
		/* Behind a long WRITE, they cannot leave before their buffers are overwritten. */
		if (queued)
			batch_add(batch, mix_with_length(batch, OP_WRITE, 1 << 20));
		for (uint32_t len_bytes = 0; len_bytes < max_bytes; len_bytes += len_bytes / 2 + 1)
			add_inline(batch, len_bytes);
		add_inline(batch, max_bytes);
		batch_run(batch);
	}
	return finish_batch(batch, NULL);
}

const char *case_unsignaled(const struct case_params *params)
{
	static const uint32_t periods[] = { 2, 16, BATCH_MAX_OPS };
	struct batch *batch = start_batch(params);

	for (size_t i = 0; i < COUNT_OF(periods); i++) {
		while (batch->count < MIN(4 * periods[i], BATCH_MAX_OPS)) {
			struct op_spec spec = mix_any(batch);

			spec.unsignaled = (batch->count + 1) % periods[i] != 0;
			batch_add(batch, spec);
		}
		batch_run(batch);
	}
	return finish_batch(batch, NULL);
}

const char *case_fence(const struct case_params *params)
{
	uint32_t mtu_bytes = params->side->mtu_bytes;
	const uint32_t sizes[] = { 1, mtu_bytes, mtu_bytes + 1, 40 * mtu_bytes + 3 };
	struct batch *batch = start_batch(params);

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		for (enum op_kind kind = 0; kind < OP_PUSH_KINDS; kind++) {
			struct op_spec forward = mix_with_length(batch, kind, sizes[i]);

			forward.forwards_read = true;
			batch_add(batch, mix_with_length(batch, OP_READ, sizes[i]));
			batch_add(batch, forward);
		}
		batch_run(batch);
	}
	return finish_batch(batch, NULL);
}

const char *case_pipeline(const struct case_params *params)
{
	struct batch *batch =
		start_batch_with(params, (struct endpoint_config){ .wants_inline = true });

	for (int round = 0; round < 4; round++) {
		mix_add(batch, BATCH_MAX_OPS);
		batch_run(batch);
	}
	return finish_batch(batch, NULL);
}

/* There are more READs than the agreed depth, so the requester has to hold some back. */
const char *case_reads(const struct case_params *params)
{
	const uint32_t sizes[] = { 8, 5 * params->side->mtu_bytes + 1 };
	struct batch *batch = start_batch(params);

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		while (batch->count < 64)
			batch_add(batch, mix_with_length(batch, OP_READ, sizes[i]));
		batch_run(batch);
	}
	return finish_batch(batch, NULL);
}

const char *case_mtus(const struct case_params *params)
{
	const struct side *side = params->side;

	for (uint32_t mtu_bytes = side->options.mtu_bytes ? side->mtu_bytes : 256;
	     mtu_bytes <= side->mtu_bytes; mtu_bytes *= 2) {
		struct batch *batch = start_batch_with(
			params, (struct endpoint_config){ .mtu_bytes = mtu_bytes });

		for (enum op_kind kind = 0; kind < OP_DATA_KINDS; kind++) {
			add_boundary_sizes(batch, kind);
			batch_add(batch, mix_with_length(batch, kind, 70 * mtu_bytes + 2));
		}
		finish_batch(batch, NULL);
	}
	return NULL;
}

/* The PSN wraps inside each kind of message, and just after each kind of atomic. */
const char *case_psn_wrap(const struct case_params *params)
{
	enum op_kind kinds = params->side->has_atomics ? OP_KINDS : OP_DATA_KINDS;

	for (enum op_kind kind = 0; kind < kinds; kind++) {
		uint32_t first_psn = kind < OP_DATA_KINDS ? PSN_MASK - 1 - kind : PSN_MASK;
		struct batch *batch = start_batch_with(
			params, (struct endpoint_config){ .first_psn = first_psn });

		batch_add(batch, mix_with_length(batch, kind, 8 * params->side->mtu_bytes));
		mix_add(batch, 8);
		finish_batch(batch, NULL);
	}
	return NULL;
}

const char *case_iova(const struct case_params *params)
{
	/* The second region spans a carry into the upper half of the address. */
	static const uint64_t iovas[] = { 0, 0xffff0000, 0x7654321000000000 };
	struct batch *batch = start_batch(params);

	for (size_t i = 0; i < COUNT_OF(iovas); i++) {
		buffer_free(&batch->buffer);
		batch->buffer = (struct buffer){ .has_iova = true, .iova = iovas[i] };
		mix_add(batch, 64);
		batch_run(batch);
	}
	return finish_batch(batch, NULL);
}

const char *case_last_byte(const struct case_params *params)
{
	struct batch *batch = start_batch(params);
	bool ours = ibv_query_qp_data_in_order(batch->endpoint->qp, IBV_WR_RDMA_WRITE, 0) == 1;
	bool theirs = oob_swap(&params->side->oob, ours);

	if (!(params->is_initiator ? theirs : ours))
		return finish_batch(batch, "the target does not promise to write bytes in order");
	for (int round = 0; round < 100; round++) {
		uint32_t len_bytes = random_between(&batch->random, 1, round % 2 ? 65536 : 4096);
		struct op_spec spec = mix_with_length(batch, OP_WRITE, len_bytes);

		spec.watched = true;
		batch_add(batch, spec);
		batch_run(batch);
	}
	return finish_batch(batch, NULL);
}
