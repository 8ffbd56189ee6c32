/* Random operations. Both sides draw the same ones from the batch's generator. */
#ifndef TESTS_HARNESS_PROGRAMS_VERBS_COMPARE_MIX_H
#define TESTS_HARNESS_PROGRAMS_VERBS_COMPARE_MIX_H

#include "tests/harness/programs/verbs_compare/batch.h"

/* An operation of this kind and length, with random SGE counts and spare room in its receive. */
struct op_spec mix_cut(struct batch *batch, enum op_kind kind, uint32_t len_bytes);

/* Any kind that both devices have, up to four packets long; some inline, some unsignaled. */
struct op_spec mix_any(struct batch *batch);

void mix_add(struct batch *batch, uint32_t count);

#endif
