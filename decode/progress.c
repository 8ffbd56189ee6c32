#include "decode/progress.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "decode/describe.h"

#define INTERVAL_NS (200 * SN_MS_NS)

static uint64_t due_ns;
static bool shown;

void dec_progress(const char *doing, uint64_t count, int percent)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);

	uint64_t now_ns = now.tv_sec * SN_SECOND_NS + now.tv_nsec;

	if (!due_ns)
		due_ns = isatty(STDERR_FILENO) ? now_ns + INTERVAL_NS : SN_NEVER;
	if (now_ns < due_ns)
		return;
	due_ns = now_ns + INTERVAL_NS;
	shown = true;
	fprintf(stderr, "\r%s %s", doing, dec_number(count).text);
	if (percent >= 0)
		fprintf(stderr, ", %d%%", percent);
	fputs("\033[K", stderr);
}

void dec_progress_end(void)
{
	if (shown)
		fputs("\r\033[K", stderr);
	shown = false;
}
