/*
 * exhaustion descriptors|memory|allocations|heap: give each side of a transfer in turn too little
 * of that resource, and then a step more each time, until it has enough. A call may fail, and the
 * peer must then be told.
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

static void set_limit(int resource, bool on, rlim_t value)
{
	struct rlimit limits;

	assert_int_equal(getrlimit(resource, &limits), 0);
	limits.rlim_cur = on ? value : limits.rlim_max;
	assert_int_equal(setrlimit(resource, &limits), 0);
}

static void restrict_descriptors(bool on)
{
	set_limit(RLIMIT_NOFILE, on, STDERR_FILENO + 1 + step);
}

static size_t mapped_bytes(void)
{
	FILE *file = fopen("/proc/self/statm", "re");
	char text[32] = "";

	require(file && fgets(text, sizeof(text), file), "cannot read statm");
	fclose(file);
	return strtoul(text, NULL, 10) * getpagesize();
}

static void restrict_memory(bool on)
{
	set_limit(RLIMIT_AS, on, on ? mapped_bytes() + (rlim_t)step * MEMORY_STEP_BYTES : 0);
}

/* A limit on memory seldom stops a small allocation, so fail each of softnic's in turn. */
static _Atomic int allocations_left = -1;

static void fail_one_allocation(bool on)
{
	allocations_left = on ? (int)step : -1;
}

/* If this is set, all later allocations fail too, so that trying again does not help. */
static bool keeps_failing;

static void fail_later_allocations(bool on)
{
	keeps_failing = on;
	fail_one_allocation(on);
}

static bool is_denied(const void *caller)
{
	struct dl_find_object object;

	if (allocations_left < 0 || _dl_find_object((void *)caller, &object) ||
	    !strstr(object.dlfo_link_map->l_name, "libsoftnic"))
		return false;
	if (allocations_left--)
		return false;
	if (keeps_failing)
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

/* Returns whether the transfer succeeded. Every other step finds no daemon, and must start one. */
static bool run_step(struct process_pair *pair, struct process *restricted,
		     void (*restrict_to)(bool on))
{
	const struct process *other = restricted == &pair->server ? &pair->client : &pair->server;

	if (step % 2)
		kill_daemons();
	process_pair_reset(pair, 3);
	restricted->restrict_resources = restrict_to;
	process_start(&pair->server);
	process_pair_await(pair, TRANSFER_LISTENING, &pair->server);
	if (pair->transfer.stage == TRANSFER_LISTENING)
		process_start(&pair->client);
	process_pair_finish(pair);
	if (process_pair_succeeded(pair))
		return true;
	printf("step %u: %s: %s\n", step,
	       restricted->result.call ? restricted->result.call : "no call",
	       strerror(restricted->result.err));
	require(restricted->result.outcome != TRANSFER_DONE &&
			other->result.outcome != TRANSFER_CALL_FAILED,
		"the sides ended as %d and %d", restricted->result.outcome, other->result.outcome);
	return false;
}

static void sweep(struct process_pair *pair, struct process *restricted,
		  void (*restrict_to)(bool on))
{
	unsigned int successes = 0, failures = 0;

	for (step = 0; successes < SUCCESSES_IN_A_ROW; step++) {
		require(step < MAX_STEPS, "it never had enough");
		successes = run_step(pair, restricted, restrict_to) ? successes + 1 : 0;
		failures += !successes;
	}
	printf("the %s failed at %u steps\n", restricted == &pair->server ? "server" : "client",
	       failures);
}

int main(int argc, char **argv)
{
	struct process_pair *pair = process_pair_create();

	require(argc == 2, "give descriptors, memory, allocations or heap");

	void (*restrict_to)(bool on) = !strcmp(argv[1], "descriptors") ? restrict_descriptors
				       : !strcmp(argv[1], "memory")    ? restrict_memory
				       : !strcmp(argv[1], "heap")      ? fail_later_allocations
								       : fail_one_allocation;

	sweep(pair, &pair->server, restrict_to);
	sweep(pair, &pair->client, restrict_to);
	process_pair_expect_success(pair);
	expect_nothing_left();
	return 0;
}
