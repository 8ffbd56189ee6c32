/* Random operations. Both sides draw the same ones from the batch's generator. */
#ifndef TESTS_HARNESS_PROGRAMS_VERBS_COMPARE_MIX_H
#define TESTS_HARNESS_PROGRAMS_VERBS_COMPARE_MIX_H

#include "tests/harness/programs/verbs_compare/batch.h"

/*
 * Return an operation of @kind and @len_bytes, with random SGE counts and random spare room in its
 * receive.
 */
struct op_spec mix_with_length(struct batch *batch, enum op_kind kind, uint32_t len_bytes);

/*
 * Return an operation of any kind that both devices have, up to four packets long. Some are inline,
 * and some are unsignaled.
 */
struct op_spec mix_any(struct batch *batch);

/* Add @count operations of mix_any() to @batch. */
void mix_add(struct batch *batch, uint32_t count);

#endif
