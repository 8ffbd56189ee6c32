#include "tests/harness/verbs/explanations.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define PREFIX "softnic: "

static char unclaimed[256 * KIB];
static off_t read_bytes;
static bool is_capturing;

void capture_stderr(void)
{
	static FILE *real;
	int fd = memfd_create("stderr", 0);

	if (!real) {
		real = fdopen(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0), "w");
		require(real, "cannot keep standard error: %s", strerror(errno));
		setvbuf(real, NULL, _IONBF, 0);
		stderr = real;
	}
	require(fd >= 0 && !fcntl(fd, F_SETFL, O_APPEND) && dup2(fd, STDERR_FILENO) >= 0,
		"cannot capture standard error: %s", strerror(errno));
	close(fd);
	unclaimed[0] = '\0';
	read_bytes = 0;
	is_capturing = true;
}

/* Append what was written since the last call to @unclaimed. Returns false if the read fails. */
static bool read_capture(void)
{
	size_t len = strlen(unclaimed);
	ssize_t got =
		pread(STDERR_FILENO, unclaimed + len, sizeof(unclaimed) - len - 1, read_bytes);

	if (got < 0)
		return false;
	unclaimed[len + got] = '\0';
	read_bytes += got;
	return true;
}

static void catch_up(void)
{
	require(read_capture(), "cannot read the capture: %s", strerror(errno));
}

const char *unclaimed_stderr(void)
{
	if (is_capturing)
		read_capture();
	return unclaimed;
}

const char *claim_explanation(const char *words)
{
	static char line[2 * KIB];

	catch_up();
	for (char *at = unclaimed, *end; (end = strchr(at, '\n')); at = end + 1) {
		snprintf(line, sizeof(line), "%.*s", (int)(end - at), at);
		if (!strncmp(line, PREFIX, strlen(PREFIX)) && strstr(line, words)) {
			memmove(at, end + 1, strlen(end + 1) + 1);
			return line;
		}
	}
	return NULL;
}

unsigned int claim_all_explanations(const char *words)
{
	unsigned int count = 0;

	while (claim_explanation(words))
		count++;
	return count;
}

const char *expect_explanation(const char *words)
{
	const char *line;

	await((line = claim_explanation(words)), "no explanation contains \"%s\"", words);
	return line;
}

void expect_silence(void)
{
	catch_up();
	require(!unclaimed[0], "this was not expected:\n%s", unclaimed);
}
