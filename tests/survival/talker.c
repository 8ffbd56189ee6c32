/* talker server|client ROUNDS: one side of talk.h, on port 7471. It prints how that ended. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/survival/talk.h"

static void say_so(void)
{
	puts("listening");
	fflush(stdout);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "give server or client, and the number of rounds");

	struct talk talk = { .port = 7471,
			     .on_listening = say_so,
			     .rounds = strtoul(argv[2], NULL, 10) };
	struct talk_result result =
		strcmp(argv[1], "server") ? talk_call(&talk) : talk_serve(&talk);

	if (result.end == TALK_CALL_FAILED)
		errx(1, "%s: %s", result.call, strerror(result.err));
	if (result.end != TALK_DONE)
		errx(1, "the talk broke off, as talk_end %d", result.end);
	puts("the talk went well");
	return 0;
}
