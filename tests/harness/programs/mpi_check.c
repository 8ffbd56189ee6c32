/*
 * An MPI job that checks every word it receives. Rank 0 prints a line for each kind of traffic.
 * --all-windows adds locks, and the windows that MPI allocates. --repeat-until FILE repeats the
 * transfers until that file exists. --all-to-all makes only that exchange, so that all connections
 * are set up at the same moment.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The largest message is far above any eager limit. */
enum {
	MAX_WORDS = 1 << 18,
	MAX_RANKS = 32,
	SHARE_WORDS = MAX_WORDS / 16,
	INCREMENTS = 10
};

static int rank, rank_count, left, right;
static unsigned int sent[MAX_WORDS], received[MAX_WORDS];

static unsigned int word_of(int sender, int at)
{
	return (sender + 1) * 0x9e3779b9U + at * 0x01000193U;
}

static void expect(const char *what, int at, unsigned int actual, unsigned int wanted)
{
	if (actual == wanted)
		return;
	fprintf(stderr, "rank %d: %s: word %d is %#x, not %#x\n", rank, what, at, actual, wanted);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

/* It wipes the words, so that they cannot pass a later check too. */
static void expect_from(const char *what, unsigned int *words, int sender, int first, int count)
{
	for (int i = 0; i < count; i++) {
		expect(what, i, words[i], word_of(sender, first + i));
		words[i] = 0;
	}
}

static void point_to_point(void)
{
	for (int count = 1; count <= MAX_WORDS; count *= 4) {
		MPI_Sendrecv(sent, count, MPI_UNSIGNED, right, 0, received, count, MPI_UNSIGNED,
			     left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		expect_from("send", received, left, 0, count);
	}
}

static void all_to_all(void)
{
	int words = rank_count * SHARE_WORDS > MAX_WORDS ? MAX_WORDS / rank_count : SHARE_WORDS;

	MPI_Alltoall(sent, words, MPI_UNSIGNED, received, words, MPI_UNSIGNED, MPI_COMM_WORLD);
	for (int from = 0; from < rank_count; from++)
		expect_from("all-to-all", &received[(size_t)from * words], from, rank * words,
			    words);
}

static void collectives(void)
{
	MPI_Bcast(rank ? received : sent, MAX_WORDS, MPI_UNSIGNED, 0, MPI_COMM_WORLD);
	if (rank)
		expect_from("broadcast", received, 0, 0, MAX_WORDS);

	all_to_all();
	MPI_Allreduce(sent, received, SHARE_WORDS, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD);
	for (int at = 0; at < SHARE_WORDS; at++) {
		unsigned int sum = 0;

		for (int from = 0; from < rank_count; from++)
			sum += word_of(from, at);
		expect("reduction", at, received[at], sum);
	}
}

static MPI_Win expose(unsigned int *words, int count)
{
	MPI_Win window;

	MPI_Win_create(words, count * (MPI_Aint)sizeof(*words), sizeof(*words), MPI_INFO_NULL,
		       MPI_COMM_WORLD, &window);
	MPI_Win_fence(0, window);
	return window;
}

static void one_sided(void)
{
	static unsigned int exposed[MAX_WORDS];
	MPI_Win window = expose(exposed, MAX_WORDS);

	MPI_Put(sent, MAX_WORDS, MPI_UNSIGNED, right, 0, MAX_WORDS, MPI_UNSIGNED, window);
	MPI_Win_fence(0, window);
	MPI_Get(received, MAX_WORDS, MPI_UNSIGNED, right, 0, MAX_WORDS, MPI_UNSIGNED, window);
	MPI_Win_fence(0, window);
	expect_from("put", exposed, left, 0, MAX_WORDS);
	expect_from("get", received, rank, 0, MAX_WORDS);
	MPI_Win_free(&window);
}

static void atomics(void)
{
	static unsigned int total;
	const unsigned int one = 1;
	unsigned int before[INCREMENTS];
	MPI_Win window = expose(&total, 1);

	for (int i = 0; i < INCREMENTS; i++)
		MPI_Fetch_and_op(&one, &before[i], MPI_UNSIGNED, 0, 0, MPI_SUM, window);
	MPI_Win_fence(0, window);
	expect("fetch-and-add", 0, total, rank ? 0 : rank_count * INCREMENTS);
	MPI_Win_free(&window);
}

/* The target takes no part, and MPI owns the memory, so it could use shared memory for it. */
static void locks(void)
{
	const unsigned int one = 1;
	unsigned int *total, before;
	MPI_Win window;

	MPI_Win_allocate(sizeof(*total), sizeof(*total), MPI_INFO_NULL, MPI_COMM_WORLD, &total,
			 &window);
	*total = 0;
	MPI_Barrier(MPI_COMM_WORLD);
	for (int i = 0; i < INCREMENTS; i++) {
		MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
		MPI_Fetch_and_op(&one, &before, MPI_UNSIGNED, 0, 0, MPI_SUM, window);
		MPI_Win_unlock(0, window);
	}
	MPI_Barrier(MPI_COMM_WORLD);
	expect("locked fetch-and-add", 0, *total, rank ? 0 : rank_count * INCREMENTS);
	MPI_Win_free(&window);
}

static void shared_window(void)
{
	unsigned int *own, *first;
	int first_rank = rank, unit_bytes;
	MPI_Aint len_bytes;
	MPI_Comm host;
	MPI_Win window;

	MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
	MPI_Win_allocate_shared(sizeof(*own), sizeof(*own), MPI_INFO_NULL, host, &own, &window);
	*own = sent[0];
	MPI_Bcast(&first_rank, 1, MPI_INT, 0, host);
	MPI_Win_shared_query(window, 0, &len_bytes, &unit_bytes, &first);
	expect("shared window", 0, *first, word_of(first_rank, 0));
	MPI_Win_free(&window);
	MPI_Comm_free(&host);
}

static const char *stop_path;

static void repeats(void)
{
	for (int stops = 0; !stops; MPI_Bcast(&stops, 1, MPI_INT, 0, MPI_COMM_WORLD)) {
		stops = !access(stop_path, F_OK);
		point_to_point();
		collectives();
		one_sided();
	}
}

static void check(const char *name, void (*traffic)(void))
{
	traffic();
	MPI_Barrier(MPI_COMM_WORLD);
	if (!rank)
		printf("%s: ok on %d ranks\n", name, rank_count);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
	if (rank_count > MAX_RANKS) {
		fprintf(stderr, "use at most %d ranks\n", MAX_RANKS);
		MPI_Abort(MPI_COMM_WORLD, 2);
	}
	left = (rank + rank_count - 1) % rank_count;
	right = (rank + 1) % rank_count;
	for (int at = 0; at < MAX_WORDS; at++)
		sent[at] = word_of(rank, at);

	if (argc > 1 && !strcmp(argv[1], "--all-to-all")) {
		check("all-to-all", all_to_all);
		return MPI_Finalize();
	}
	check("point-to-point", point_to_point);
	check("collectives", collectives);
	check("one-sided", one_sided);
	check("atomics", atomics);
	if (argc > 1 && !strcmp(argv[1], "--all-windows")) {
		check("locks", locks);
		check("shared-window", shared_window);
	}
	if (argc > 2 && !strcmp(argv[1], "--repeat-until")) {
		stop_path = argv[2];
		check("repeats", repeats);
	}
	return MPI_Finalize();
}
