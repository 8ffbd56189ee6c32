/*
 * shortage descriptors|memory|allocations|heap: give each side of a talk in turn too little of
 * that, and then a step more, until it has enough. A call may fail, and its peer must then be told.
 */
#include <dlfcn.h>
#include <link.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/stress/process_pair.h"

enum {
	MAX_STEPS = 400,
	MEMORY_STEP_BYTES = 192 * KIB,
	/* A sweep goes on past its first success, which may have been by a fallback. */
	SUCCESSES_IN_A_ROW = 8
};

static unsigned int step;

static void limit(int resource, bool on, rlim_t value)
{
	struct rlimit limits;

	assert_int_equal(getrlimit(resource, &limits), 0);
	limits.rlim_cur = on ? value : limits.rlim_max;
	assert_int_equal(setrlimit(resource, &limits), 0);
}

static void lack_descriptors(bool on)
{
	limit(RLIMIT_NOFILE, on, STDERR_FILENO + 1 + step);
}

static size_t mapped_bytes(void)
{
	FILE *file = fopen("/proc/self/statm", "re");
	char text[32] = "";

	require(file && fgets(text, sizeof(text), file), "cannot read statm");
	fclose(file);
	return strtoul(text, NULL, 10) * getpagesize();
}

static void lack_memory(bool on)
{
	limit(RLIMIT_AS, on, on ? mapped_bytes() + (rlim_t)step * MEMORY_STEP_BYTES : 0);
}

/* A limit on memory seldom stops a small allocation, so fail each of softnic's in turn. */
static _Atomic int allocations_left = -1;

static void lack_allocations(bool on)
{
	allocations_left = on ? (int)step : -1;
}

/* The same, but all later ones fail too, so that trying again does not help. */
static bool stays_short;

static void lack_heap(bool on)
{
	stays_short = on;
	lack_allocations(on);
}

static bool is_denied(const void *caller)
{
	struct dl_find_object object;

	if (allocations_left < 0 || _dl_find_object((void *)caller, &object) ||
	    !strstr(object.dlfo_link_map->l_name, "libsoftnic"))
		return false;
	if (allocations_left--)
		return false;
	if (stays_short)
		allocations_left = 0;
	errno = ENOMEM;
	return true;
}

void *__libc_malloc(size_t len_bytes);
void *__libc_calloc(size_t count, size_t len_bytes);
void *__libc_realloc(void *memory, size_t len_bytes);

SN_EXPORT void *malloc(size_t len_bytes)
{
	return is_denied(__builtin_return_address(0)) ? NULL : __libc_malloc(len_bytes);
}

SN_EXPORT void *calloc(size_t count, size_t len_bytes)
{
	return is_denied(__builtin_return_address(0)) ? NULL : __libc_calloc(count, len_bytes);
}

SN_EXPORT void *reallocarray(void *memory, size_t count, size_t len_bytes)
{
	return is_denied(__builtin_return_address(0)) ? NULL
						      : __libc_realloc(memory, count * len_bytes);
}

/* Returns whether it had enough. Every other step finds no daemon, and must start one. */
static bool play_step(struct process_pair *pair, struct process *poor, void (*lack)(bool on))
{
	const struct process *other = poor == &pair->server ? &pair->client : &pair->server;

	if (step % 2)
		kill_daemons();
	process_pair_reset(pair, 3);
	poor->restrict_resources = lack;
	process_start(&pair->server);
	process_pair_await(pair, TRANSFER_LISTENING, &pair->server);
	if (pair->transfer.stage == TRANSFER_LISTENING)
		process_start(&pair->client);
	process_pair_finish(pair);
	if (process_pair_succeeded(pair))
		return true;
	printf("step %u: %s: %s\n", step, poor->result.call ? poor->result.call : "no call",
	       strerror(poor->result.err));
	require(poor->result.end != TRANSFER_DONE && other->result.end != TRANSFER_CALL_FAILED,
		"the sides ended as %d and %d", poor->result.end, other->result.end);
	return false;
}

static void sweep(struct process_pair *pair, struct process *poor, void (*lack)(bool on))
{
	unsigned int successes = 0, failures = 0;

	for (step = 0; successes < SUCCESSES_IN_A_ROW; step++) {
		require(step < MAX_STEPS, "it never had enough");
		successes = play_step(pair, poor, lack) ? successes + 1 : 0;
		failures += !successes;
	}
	printf("the %s failed at %u steps\n", poor == &pair->server ? "server" : "client",
	       failures);
}

int main(int argc, char **argv)
{
	struct process_pair *pair = process_pair_create();

	require(argc == 2, "give descriptors, memory, allocations or heap");

	void (*lack)(bool on) = !strcmp(argv[1], "descriptors") ? lack_descriptors
				: !strcmp(argv[1], "memory")	? lack_memory
				: !strcmp(argv[1], "heap")	? lack_heap
								: lack_allocations;

	sweep(pair, &pair->server, lack);
	sweep(pair, &pair->client, lack);
	process_pair_expect_success(pair);
	expect_nothing_left();
	return 0;
}
