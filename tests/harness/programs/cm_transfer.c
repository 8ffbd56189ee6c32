/*
 * cm-transfer server|client ROUNDS: run one side of transfer.h on port 7471, and print its outcome.
 */
#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/harness/programs/transfer.h"
#include "tests/harness/verbs/fail.h"

/* It aborts, because status 1 stands for a transfer that ended early in an orderly way. */
void test_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vwarnx(format, args);
	va_end(args);
	abort();
}

static void print_listening(void)
{
	puts("listening");
	fflush(stdout);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "give server or client, and the number of rounds");

	struct transfer transfer = { .port = 7471,
				     .on_listening = print_listening,
				     .rounds = strtoul(argv[2], NULL, 10) };
	struct transfer_result result = strcmp(argv[1], "server") ? transfer_run_client(&transfer)
								  : transfer_run_server(&transfer);

	if (result.outcome == TRANSFER_CALL_FAILED)
		errx(1, "%s: %s", result.call, strerror(result.err));
	if (result.outcome != TRANSFER_DONE)
		errx(1, "the transfer ended early, with the outcome %d", result.outcome);
	puts("the transfer succeeded");
	return 0;
}
