/*
 * A preload that makes a program forbid itself new processes before its main(), as QEMU's
 * -sandbox on,spawn=deny does. Threads stay allowed, and any other clone or an exec kills it.
 */
#include <err.h>
#include <errno.h>
#include <linux/sched.h>
#include <sys/syscall.h>

#include "tests/harness/seccomp.h"

__attribute__((constructor)) static void forbid_processes(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		/* A filter cannot read the flags of clone3, so make glibc use clone. */
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_execve, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_THREAD, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	if (seccomp_install(code, sizeof(code) / sizeof(code[0]), 0))
		err(2, "cannot install the filter");
}
