/* An MPI job: rounds of a small and a large all-to-all, checked. It prints their milliseconds. */
#include <mpi.h>
#include <stdio.h>

enum {
	MAX_RANKS = 16,
	SMALL_WORDS = 16,
	LARGE_WORDS = 8192,
	WARM_UP_ROUNDS = 20,
	ROUNDS = 300
};

static int sent[MAX_RANKS * LARGE_WORDS], received[MAX_RANKS * LARGE_WORDS];
static int rank, ranks;

static void exchange(int round, int words)
{
	for (int i = 0; i < ranks * words; i++)
		sent[i] = round + rank * ranks * words + i;
	MPI_Alltoall(sent, words, MPI_INT, received, words, MPI_INT, MPI_COMM_WORLD);
	for (int from = 0; from < ranks; from++)
		for (int i = 0; i < words; i++)
			if (received[from * words + i] != round + (from * ranks + rank) * words + i)
				MPI_Abort(MPI_COMM_WORLD, 1);
}

static double run_rounds(int rounds)
{
	double start = MPI_Wtime();

	for (int round = 0; round < rounds; round++) {
		exchange(round, SMALL_WORDS);
		exchange(round, LARGE_WORDS);
	}
	MPI_Barrier(MPI_COMM_WORLD);
	return MPI_Wtime() - start;
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (ranks > MAX_RANKS)
		MPI_Abort(MPI_COMM_WORLD, 2);
	run_rounds(WARM_UP_ROUNDS);

	double seconds = run_rounds(ROUNDS);

	if (!rank)
		printf("milliseconds %.0f\n", seconds * 1e3);
	return MPI_Finalize();
}
