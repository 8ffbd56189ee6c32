/* talker server|client ROUNDS: one side of talk.h, on port 7471. It prints how that ended. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/harness/programs/transfer.h"

static void say_so(void)
{
	puts("listening");
	fflush(stdout);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "give server or client, and the number of rounds");

	struct transfer transfer = { .port = 7471,
				     .on_listening = say_so,
				     .rounds = strtoul(argv[2], NULL, 10) };
	struct transfer_result result = strcmp(argv[1], "server") ? transfer_run_client(&transfer)
								  : transfer_run_server(&transfer);

	if (result.end == TRANSFER_CALL_FAILED)
		errx(1, "%s: %s", result.call, strerror(result.err));
	if (result.end != TRANSFER_DONE)
		errx(1, "the transfer ended early, with the outcome %d", result.end);
	puts("the transfer succeeded");
	return 0;
}
