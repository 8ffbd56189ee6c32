/*
 * no-namespaces docker|apparmor COMMAND... runs COMMAND where user namespaces are of no use.
 * Docker's default seccomp profile refuses to create one. Ubuntu's AppArmor profile lets it be
 * created, and refuses what needs a capability in it, such as a mount.
 */
#include <err.h>
#include <errno.h>
#include <linux/sched.h>
#include <string.h>

#include "tests/harness/seccomp.h"

static long refuse_new_user_namespaces(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_unshare, 1, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_NEWUSER, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	return seccomp_filter_call(SYS_clone3, SECCOMP_RET_ERRNO | ENOSYS, 0) ||
	       seccomp_install(code, sizeof(code) / sizeof(code[0]), 0);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: no-namespaces docker|apparmor COMMAND...");
	if (!strcmp(argv[1], "docker")
		    ? refuse_new_user_namespaces()
		    : seccomp_filter_call(SYS_mount, SECCOMP_RET_ERRNO | EACCES, 0))
		err(2, "cannot install the filter");
	execvp(argv[2], argv + 2);
	err(2, "cannot run %s", argv[2]);
}
