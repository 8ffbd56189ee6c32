/*
 * no-io-uring COMMAND [ARG]...: run a command with io_uring refused, as Docker's default seccomp
 * profile refuses it. no-io-uring --check succeeds if the build has io_uring, and this system
 * allows it.
 */
#include <err.h>
#include <errno.h>
#include <linux/io_uring.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "config.h"
#include "tests/harness/seccomp.h"

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "give a command, or --check");
	if (!strcmp(argv[1], "--check"))
		return !SN_HAS_LIBURING ||
		       syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){ 0 }) < 0;
	if (seccomp_filter_call(SYS_io_uring_setup, SECCOMP_RET_ERRNO | EPERM, 0))
		err(2, "cannot install the filter");
	execvp(argv[1], argv + 1);
	err(2, "cannot run %s", argv[1]);
}
