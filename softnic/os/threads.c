#include "softnic/os/threads.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A main thread that has ended stays as a zombie, and the kernel's count includes it. */
int sn_count_threads_after_main(void)
{
	char byte;

	/*
	 * This link is readable until the main thread ends. Until then open no file, because that
	 * would take the descriptor number which the program expects from its next open().
	 */
	if (readlink("/proc/self/exe", &byte, 1) >= 0)
		return -1;

	int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
	char status[4096] = "";

	if (fd < 0)
		return -1;
	(void)!read(fd, status, sizeof(status) - 1);
	close(fd);

	const char *threads = strstr(status, "\nThreads:");

	if (!threads || !strstr(status, "\nState:\tZ"))
		return -1;
	return (int)strtol(threads + strlen("\nThreads:"), NULL, 10) - 1;
}

/* The thread's syscall file has the system call's number and its arguments, or "running". */
static bool is_in_syscall(const char *thread, const char *call)
{
	char path[64], text[64] = "";

	snprintf(path, sizeof(path), "/proc/self/task/%.16s/syscall", thread);

	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return false;
	(void)!read(fd, text, sizeof(text) - 1);
	close(fd);
	return !strncmp(text, call, strlen(call));
}

bool sn_is_being_read(int fd)
{
	DIR *threads = opendir("/proc/self/task");
	bool found = false;
	char call[32];

	if (!threads)
		return false;
	snprintf(call, sizeof(call), "%d 0x%x ", SYS_read, fd);
	for (const struct dirent *thread; !found && (thread = readdir(threads));)
		found = thread->d_name[0] != '.' && is_in_syscall(thread->d_name, call);
	closedir(threads);
	return found;
}
