/* Random operations. Each draw is a statement of its own, so no compiler can reorder them. */
#include "tests/harness/programs/verbs_compare/mix.h"

enum {
	MAX_SPARE_BYTES = 100,
	MAX_PACKETS = 4,
};

static bool one_in(struct batch *batch, uint32_t chances)
{
	return random_next(&batch->random) % chances == 0;
}

struct op_spec mix_with_length(struct batch *batch, enum op_kind kind, uint32_t len_bytes)
{
	struct op_spec spec = { .kind = kind, .len_bytes = len_bytes };

	spec.local_sges = one_in(batch, 2) ? 1 : random_between(&batch->random, 2, SIDE_MAX_SGE);
	spec.receive_sges = one_in(batch, 2) ? 1 : random_between(&batch->random, 2, SIDE_MAX_SGE);
	spec.spare_bytes =
		one_in(batch, 2) ? 0 : random_between(&batch->random, 1, MAX_SPARE_BYTES);
	return spec;
}

struct op_spec mix_any(struct batch *batch)
{
	const struct endpoint *endpoint = batch->endpoint;
	uint32_t kinds = endpoint->side->has_atomics ? OP_KINDS : OP_DATA_KINDS;
	enum op_kind kind = random_next(&batch->random) % kinds;
	bool is_inline = kind < OP_PUSH_KINDS && endpoint->max_inline_bytes && one_in(batch, 4);
	uint32_t max_bytes =
		is_inline ? endpoint->max_inline_bytes : MAX_PACKETS * endpoint->mtu_bytes;
	struct op_spec spec =
		mix_with_length(batch, kind, random_between(&batch->random, 0, max_bytes));

	spec.is_inline = is_inline;
	spec.unsignaled = one_in(batch, 3);
	return spec;
}

void mix_add(struct batch *batch, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		batch_add(batch, mix_any(batch));
}
