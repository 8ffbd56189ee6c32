/* Seccomp filters, with which tests and tools make system calls fail. */
#ifndef TESTS_HARNESS_SECCOMP_H
#define TESTS_HARNESS_SECCOMP_H

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * Install the filter of @count instructions at @code. It applies to the calling thread and to what
 * that thread starts later, or with SECCOMP_FILTER_FLAG_TSYNC in @flags to all threads. Returns 0
 * on success, and otherwise what prctl() or seccomp() returned.
 */
static inline long seccomp_install(struct sock_filter *code, size_t count, unsigned long flags)
{
	if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L))
		return -1;
	return syscall(SYS_seccomp, (long)SECCOMP_SET_MODE_FILTER, flags,
		       &(struct sock_fprog){ count, code });
}

/*
 * Make each later system call @number end in @action, such as SECCOMP_RET_ERRNO | EPERM. That
 * applies to the calling thread and to what it starts later, or with SECCOMP_FILTER_FLAG_TSYNC in
 * @flags to all threads. Returns 0 on success.
 */
static inline long seccomp_filter_call(uint32_t number, uint32_t action, unsigned long flags)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	return seccomp_install(code, sizeof(code) / sizeof(code[0]), flags);
}

#endif
