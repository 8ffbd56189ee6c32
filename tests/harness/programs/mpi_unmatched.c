/*
 * usage: mpi-unmatched COUNT [--synchronous]
 *
 * Rank 0 starts COUNT sends and enters a barrier. Rank 1 receives them only after the barrier, the
 * last first, and checks each.
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static void start_sends(int count, int *values, MPI_Request *requests, bool is_synchronous)
{
	for (int i = 0; i < count; i++) {
		values[i] = ~i;
		(is_synchronous ? MPI_Issend : MPI_Isend)(&values[i], 1, MPI_INT, 1, i,
							  MPI_COMM_WORLD, &requests[i]);
	}
}

static void receive_in_reverse(int count, int *values)
{
	for (int i = count; i--;) {
		MPI_Recv(&values[i], 1, MPI_INT, 0, i, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		if (values[i] != ~i) {
			fprintf(stderr, "message %d holds %d\n", i, values[i]);
			MPI_Abort(MPI_COMM_WORLD, 1);
		}
	}
	printf("%d messages: ok\n", count);
}

int main(int argc, char **argv)
{
	int count = argc >= 2 ? (int)strtol(argv[1], NULL, 10) : 0, rank;

	if (count <= 0) {
		fprintf(stderr, "usage: mpi-unmatched COUNT [--synchronous]\n");
		return 2;
	}

	int *values = calloc(count, sizeof(*values));
	MPI_Request *requests = calloc(count, sizeof(MPI_Request));

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (rank == 0)
		start_sends(count, values, requests, argc > 2);
	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == 0)
		MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
	if (rank == 1)
		receive_in_reverse(count, values);
	free(values);
	free(requests);
	return MPI_Finalize();
}
