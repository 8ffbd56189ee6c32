/*
 * Whole words, and the order of stores. A child accesses an MR one instruction at a time, and this
 * process plays the other thread after each of them, so no race has to be won.
 */
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "softnic/core/objects/memory.h"
#include "softnic/util/dma_copy.h"
#include "tests/harness/sim/expect.h"

enum {
	ROOM_BYTES = 256,
	MAX_STEPS = 1000000
};

static struct shared {
	_Alignas(64) uint8_t registered[ROOM_BYTES];
	uint8_t packet[ROOM_BYTES];
} * shared;

struct placement {
	uint32_t at, len_bytes;
};

static const struct placement placements[] = { { 0, 2 },  { 2, 2 },   { 4, 4 },	  { 8, 8 },
					       { 1, 7 },  { 2, 12 },  { 3, 28 },  { 0, 15 },
					       { 6, 70 }, { 5, 170 }, { 0, 192 }, { 3, 250 } };

/* Each aligned word within the placement must be of one value in @bytes, which starts at it. */
static void expect_whole_words(const uint8_t *bytes, struct placement placement)
{
	for (uint32_t width = 2; width <= 8; width *= 2)
		for (uint32_t i = -placement.at % width; i + width <= placement.len_bytes;
		     i += width)
			require(!memcmp(bytes + i, bytes + i + 1, width - 1),
				"the word of %u bytes at %u is split, in %u bytes at %u", width,
				placement.at + i, placement.len_bytes, placement.at);
}

static void access_stepwise(struct sim_end *end, enum sn_memory_op op, struct placement placement,
			    void (*after_step)(struct placement placement, unsigned int step))
{
	struct sn_mr mr = { &end->pd, shared->registered, ROOM_BYTES, (uintptr_t)shared,
			    .access = SIM_ALL_ACCESS };
	struct sn_why why;
	int status;

	assert_int_equal(sn_mr_init(&mr), 0);

	struct sn_access access = { op,
				    .key = mr.lkey,
				    .va = mr.iova + placement.at,
				    .len_bytes = placement.len_bytes,
				    .out = shared->packet + 3,
				    .in = shared->packet + 3 };
	pid_t child = fork();

	if (!child) {
		/* The first calls resolve the symbols, which would take thousands of steps. */
		sn_memory_access(&end->pd,
				 &(struct sn_access){ SN_MEMORY_LOAD, .key = mr.lkey, .va = mr.iova,
						      .len_bytes = 1, .out = &status },
				 &why);
		if (ptrace(PTRACE_TRACEME, 0, NULL, NULL))
			_exit(1);
		kill(getpid(), SIGSTOP);
		sn_memory_access(&end->pd, &access, &why);
		kill(getpid(), SIGKILL);
	}
	for (unsigned int step = 0; waitpid(child, &status, 0) == child && WIFSTOPPED(status);
	     step++) {
		after_step(placement, step);
		assert_int_equal(ptrace(step < MAX_STEPS ? PTRACE_SINGLESTEP : PTRACE_KILL, child,
					NULL, NULL),
				 0);
	}
	sn_mr_free(&mr);
	require(WIFSIGNALED(status), "this system refuses ptrace");
}

static void watch_memory(struct placement placement, unsigned int step)
{
	const uint8_t *bytes = shared->registered + placement.at;

	(void)step;
	expect_whole_words(bytes, placement);
	for (uint32_t i = 1; i < placement.len_bytes; i++)
		require(bytes[i] <= bytes[i - 1], "byte %u was stored before the one below it", i);
}

static void a_store_shows_only_whole_words_and_in_order(void **state)
{
	struct sim *sim = *state;

	for_each_row(placement, placements) {
		memset(shared->registered, 0, ROOM_BYTES);
		memset(shared->packet, 1, ROOM_BYTES);
		access_stepwise(sim->a, SN_MEMORY_STORE, *placement, watch_memory);
		assert_memory_equal(shared->registered + placement->at, shared->packet,
				    placement->len_bytes);
	}
}

static void change_memory(struct placement placement, unsigned int step)
{
	(void)placement;
	memset(shared->registered, 1 + step % 255, ROOM_BYTES);
}

static void a_load_takes_each_word_at_one_instant(void **state)
{
	struct sim *sim = *state;

	for_each_row(placement, placements) {
		memset(shared->packet, 0, ROOM_BYTES);
		access_stepwise(sim->a, SN_MEMORY_LOAD, *placement, change_memory);
		assert_null(memchr(shared->packet + 3, 0, placement->len_bytes));
		expect_whole_words(shared->packet + 3, *placement);
	}
}

static void both_copies_move_exactly_their_bytes(NO_STATE)
{
	static void (*const copies[])(void *, const void *, size_t) = { sn_dma_copy_from,
									sn_dma_copy_to };
	_Alignas(64) uint8_t from[ROOM_BYTES], to[ROOM_BYTES], wanted[ROOM_BYTES];
	uint64_t seed = 1;

	random_fill(&seed, from, sizeof(from));
	for (int i = 0; i < 100000; i++) {
		uint32_t from_at = random_below(&seed, 40), to_at = random_below(&seed, 40);
		uint32_t len_bytes = random_below(&seed, ROOM_BYTES - 40);

		memset(to, 0, sizeof(to));
		memset(wanted, 0, sizeof(wanted));
		memcpy(wanted + to_at, from + from_at, len_bytes);
		copies[i % 2](to + to_at, from + from_at, len_bytes);
		assert_true(memcmp(to, wanted, sizeof(to)) == 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SIM_TEST(a_store_shows_only_whole_words_and_in_order),
		SIM_TEST(a_load_takes_each_word_at_one_instant),
		PLAIN_TEST(both_copies_move_exactly_their_bytes),
	};

	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	return cmocka_run_group_tests_name("dma_copy", tests, NULL, NULL);
}
