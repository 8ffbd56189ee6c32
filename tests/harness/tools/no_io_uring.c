/*
 * no-io-uring COMMAND [ARG]...: run a command with io_uring refused, as Docker's default seccomp
 * profile refuses it. no-io-uring --check succeeds if this system itself allows io_uring.
 */
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof(code) / sizeof(code[0]), code };

	if (argc < 2)
		errx(2, "give a command, or --check");
	if (!strcmp(argv[1], "--check"))
		return syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){ 0 }) < 0;
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		err(2, "cannot install the filter");
	execvp(argv[1], argv + 1);
	err(2, "cannot run %s", argv[1]);
}
