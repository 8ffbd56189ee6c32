/*
 * usage: all-to-all BYTES EXCHANGES
 * An MPI job in which each rank sends BYTES to every rank. It prints the mean time of an exchange
 * in microseconds. The data is filled in and verified outside the timed part.
 */
#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int *sent, *received;
static int rank, ranks, words;

/* Return the mean seconds of @count exchanges, whose data depends on @seed. */
static double time_exchanges(int count, int seed)
{
	for (int i = 0; i < ranks * words; i++)
		sent[i] = seed + rank * ranks * words + i;
	MPI_Barrier(MPI_COMM_WORLD);

	double start_s = MPI_Wtime();

	for (int i = 0; i < count; i++)
		MPI_Alltoall(sent, words, MPI_INT, received, words, MPI_INT, MPI_COMM_WORLD);
	MPI_Barrier(MPI_COMM_WORLD);

	double took_s = MPI_Wtime() - start_s;

	for (int from = 0; from < ranks; from++)
		for (int i = 0; i < words; i++)
			if (received[from * words + i] != seed + (from * ranks + rank) * words + i)
				errx(1, "rank %d received wrong data from rank %d", rank, from);
	return took_s / count;
}

int main(int argc, char **argv)
{
	int exchanges = argc == 3 ? strtol(argv[2], NULL, 10) : 0;

	words = argc == 3 ? strtol(argv[1], NULL, 10) / (long)sizeof(int) : 0;
	if (words < 1 || exchanges < 1)
		errx(2, "usage: all-to-all BYTES EXCHANGES");
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	sent = calloc(ranks, words * sizeof(int));
	received = calloc(ranks, words * sizeof(int));
	if (!sent || !received)
		err(1, "calloc");

	/* The first exchanges set up the connections. */
	time_exchanges(exchanges / 4 + 1, 1);

	double mean_s = time_exchanges(exchanges, 2);

	if (!rank)
		printf("%.1f us\n", mean_s * 1e6);
	return MPI_Finalize();
}
