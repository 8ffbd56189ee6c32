/*
 * Decodes the input as a capture file in each output format. The build renames the command's own
 * main(), and redirects sn_cli_die() to this file so that an error does not end the process.
 */
#include <fcntl.h>
#include <setjmp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/cli.h"
#include "tests/fuzz/input.h"

enum {
	CAPTURE_FD = 100,
	LEAKED_FDS = 16
};

static jmp_buf refused;

/* NOLINTNEXTLINE(bugprone-reserved-identifier): --wrap requires this name. */
_Noreturn void __wrap_sn_cli_die(const char *format, ...);

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
_Noreturn void __wrap_sn_cli_die(const char *format, ...)
{
	(void)format;
	longjmp(refused, 1);
}

static void decode(char *option, char *other_option)
{
	char *argv[] = { "decode", option, other_option, "/proc/self/fd/100", NULL };
	int first_free_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);

	close(first_free_fd);
	optind = 0;
	if (setjmp(refused))
		close_range(first_free_fd, first_free_fd + LEAKED_FDS, 0);
	else
		sn_cli_decode(SN_ARRAY_SIZE(argv) - 1, argv);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len_bytes)
{
	int fd = memfd_create("capture", MFD_CLOEXEC);

	if (write(fd, bytes, len_bytes) != (ssize_t)len_bytes || dup2(fd, CAPTURE_FD) < 0)
		abort();
	close(fd);
	decode("--all", len_bytes % 2 ? "--packets" : "--all");
	decode("--json", "--packets");
	decode("--html", "/dev/null");
	return 0;
}
