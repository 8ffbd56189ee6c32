/*
 * An MPI job that runs small and large all-to-all exchanges, and verifies their data. It prints the
 * mean time of each size in microseconds.
 */
#include <mpi.h>
#include <stdio.h>

enum {
	MAX_RANKS = 16,
	SMALL_WORDS = 16,
	LARGE_WORDS = 8192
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

static double run_rounds(int rounds, int words)
{
	double start = MPI_Wtime();

	for (int round = 0; round < rounds; round++)
		exchange(round, words);
	MPI_Barrier(MPI_COMM_WORLD);
	return (MPI_Wtime() - start) / rounds;
}

static void measure(const char *name, int rounds, int words)
{
	run_rounds(rounds / 4, words);

	double seconds = run_rounds(rounds, words);

	if (!rank)
		printf("%s %.1f\n", name, seconds * 1e6);
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (ranks > MAX_RANKS)
		MPI_Abort(MPI_COMM_WORLD, 2);
	measure("small", 1000, SMALL_WORDS);
	measure("large", 300, LARGE_WORDS);
	return MPI_Finalize();
}
