/*
 * libc-calls [device]: make calls that do not concern RDMA through every kind of hook, and print
 * each result with its errno. tests/e2e/preload_test.sh compares that with and without the preload.
 * With the argument, the program first uses the device, so that every hook has something to look
 * for.
 */
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/netlink.h>
#include <pthread.h>
#include <rdma/rdma_netlink.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tests/harness/verbs/cm.h"

enum {
	FREE_FD = 200,
	COMMAND_BYTES = 128, /* more than any command of libibverbs that we serve */
	HOOK_STACK_BYTES = 1024
};

/* Descriptor numbers and pointers differ between runs, so such results are shown as comparisons. */
#define SHOW(call)                                                    \
	do {                                                          \
		errno = EXDEV;                                        \
		long result = (long)(call);                           \
		printf("%s = %ld, errno %d\n", #call, result, errno); \
	} while (0)

/* The compiler must not know these values. */
static void *volatile unreadable;
static void *volatile null;

static void use_the_device(void)
{
	static struct fixture fixture;

	fixture_open(&fixture);
	fixture_connect_pair(
		&fixture, NULL,
		&(struct end_options){ .channel = ibv_create_comp_channel(fixture.context) });
	exchange(&fixture.a, &fixture.b, 64, 0);
	listen_at(new_channel(), "127.0.0.1", 0);
	require(opendir("/sys/class/infiniband"), "opendir: %s", strerror(errno));
}

static bool opens(int fd)
{
	return fd >= 0 && !close(fd);
}

static bool opens_stream(FILE *stream)
{
	return stream && !fclose(stream);
}

static bool opens_folder(DIR *dir)
{
	return dir && !closedir(dir);
}

/* glibc hands the path of each of these to the kernel unread. */
static void call_with_path(const char *name, int dir_fd, const char *path)
{
	struct statx extended;
	struct stat status;
	char text[64];

	printf("path: %s\n", name);
	SHOW(opens(open(path, O_RDONLY)));
	SHOW(opens(open64(path, O_RDONLY | O_DIRECTORY)));
	SHOW(opens(open(path, O_RDONLY | O_TMPFILE, 0)));
	SHOW(opens(openat(dir_fd, path, O_PATH | O_NOFOLLOW)));
	SHOW(opens_stream(fopen(path, "r")));
	SHOW(opens_stream(fopen(path, "?")));
	SHOW(stat(path, &status));
	SHOW(stat(path, unreadable));
	SHOW(lstat(path, &status));
	SHOW(fstatat(dir_fd, path, &status, 0));
	SHOW(fstatat(dir_fd, path, &status, AT_EMPTY_PATH));
	SHOW(fstatat(dir_fd, path, &status, -1));
	SHOW(statx(dir_fd, path, 0, STATX_BASIC_STATS, &extended));
	SHOW(statx(dir_fd, path, 0, ~0U, &extended));
	SHOW(access(path, R_OK));
	SHOW(access(path, -1));
	SHOW(eaccess(path, R_OK));
	SHOW(faccessat(dir_fd, path, R_OK, AT_EACCESS));
	SHOW(readlink(path, text, sizeof(text)));
	SHOW(readlink(path, text, 0));
	SHOW(readlinkat(dir_fd, path, text, sizeof(text)));
	SHOW(getxattr(path, "user.none", text, sizeof(text)));
	SHOW(lgetxattr(path, "", text, sizeof(text)));
	SHOW(listxattr(path, NULL, 0) >= 0);
	SHOW(llistxattr(path, NULL, 0) >= 0);
}

/* glibc reads the path of each of these itself. */
static void call_with_readable_path(const char *name, int dir_fd, const char *path)
{
	char resolved[PATH_MAX];
	struct dirent **entries;

	call_with_path(name, dir_fd, path);
	SHOW(opens_folder(opendir(path)));
	SHOW(!realpath(path, resolved));
	SHOW(!realpath(path, NULL));
	SHOW(!canonicalize_file_name(path));
	SHOW(scandir(path, &entries, NULL, alphasort));
}

static void call_with_paths(void)
{
	static char long_path[2 * PATH_MAX];
	static const char prefix[] = { '/', 's', 'y', 's' };
	char *unterminated = (char *)unreadable - sizeof(prefix);
	char link[64] = "folder/to-sysfs";

	must(mkdir("folder", 0700));
	must(symlink("/sys/class/infiniband/none", link));
	must(mknod("folder/file", S_IFREG | 0600, 0));

	int folder_fd = open("folder", O_RDONLY);

	call_with_path("NULL", folder_fd, null);
	call_with_path("unreadable", folder_fd, unreadable);
	call_with_path("unterminated", folder_fd, memcpy(unterminated, prefix, sizeof(prefix)));
	SHOW(opens_folder(opendir(unterminated)));
	call_with_readable_path("empty", folder_fd, "");
	call_with_readable_path("a folder", AT_FDCWD, "folder");
	call_with_readable_path("a file", AT_FDCWD, "folder/file");
	call_with_readable_path("through a file", AT_FDCWD, "folder/file/x");
	call_with_readable_path("from a folder", folder_fd, "file");
	call_with_readable_path("from a closed descriptor", FREE_FD, "file");
	call_with_readable_path("absolute, from a closed descriptor", FREE_FD, "/dev/null");
	call_with_readable_path("too long", AT_FDCWD,
				memset(long_path, '/', sizeof(long_path) - 1));
	memcpy(long_path + PATH_MAX - sizeof("dev/null"), "dev/null", sizeof("dev/null"));
	call_with_readable_path("the longest", AT_FDCWD, long_path);

	const char *volatile same_buffer = link;
	glob_t found;

	SHOW(glob("folder/*", 0, NULL, &found) ? -1 : found.gl_flags);
	SHOW(glob(null, 0, NULL, &found));
	SHOW(readlink(same_buffer, link, sizeof(link)));
	must(unlink("folder/to-sysfs") || unlink("folder/file") || rmdir("folder"));
}

/* The preload marks the files of its sysfs with such a time. */
static void stat_a_deleted_file(void)
{
	const struct timespec times[] = { { 0x534e, 1 }, { 0x534e, 1 } };
	int fd = open("deleted", O_RDWR | O_CREAT, 0600);
	struct stat status;

	must(unlink("deleted") || futimens(fd, times));
	SHOW(fstat(fd, &status) ? -1 : (int)status.st_mode);
	SHOW(fstat(fd, unreadable));
	SHOW(fstat(FREE_FD, &status));
	SHOW(fchdir(fd));
	SHOW(!fdopendir(fd));
	SHOW(!fdopendir(FREE_FD));
	SHOW(closedir(null));
}

static void send_on(const char *name, int fd)
{
	const struct nlmsghdr request = {
		.nlmsg_len = sizeof(request),
		.nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET),
		.nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP,
	};
	struct iovec part = { unreadable, sizeof(request) };

	printf("descriptor: %s\n", name);
	for (size_t len_bytes = 0; len_bytes <= COMMAND_BYTES; len_bytes += sizeof(uint32_t))
		SHOW(write(fd, unreadable, len_bytes));
	SHOW(send(fd, &request, sizeof(request), 0));
	SHOW(send(fd, unreadable, sizeof(request), 0));
	SHOW(sendto(fd, unreadable, sizeof(request), 0, NULL, 0));
	SHOW(sendto(fd, &request, sizeof(request), 0, (struct sockaddr *)unreadable, 16));
	SHOW(sendmsg(fd, null, 0));
	SHOW(sendmsg(fd, unreadable, 0));
	SHOW(sendmsg(fd, &(struct msghdr){ .msg_iov = unreadable, .msg_iovlen = 1 }, 0));
	SHOW(sendmsg(fd, &(struct msghdr){ .msg_iov = &part, .msg_iovlen = 1 }, 0));
}

static void send_on_each_kind(bool has_device)
{
	int pipe_fds[2], pair[2];

	must(pipe(pipe_fds) || socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
	send_on("closed", FREE_FD);
	send_on("a pipe", pipe_fds[1]);
	send_on("a Unix socket", pair[0]);
	send_on("the program's own netlink", socket(AF_NETLINK, SOCK_RAW, NETLINK_USERSOCK));

	struct ibv_context *context = has_device ? open_softnic() : NULL;
	int number = context ? context->cmd_fd : FREE_FD + 1;

	must(context && ibv_close_device(context));
	send_on("at the number of a closed device", dup2(pipe_fds[1], number));
}

static void close_and_replace(void)
{
	SHOW(close(-1));
	SHOW(close(FREE_FD));
	SHOW(close(INT_MAX));
	SHOW(dup2(STDIN_FILENO, -1));
	SHOW(dup2(STDIN_FILENO, INT_MAX));
	SHOW(dup2(STDIN_FILENO, FREE_FD));
	SHOW(dup2(FREE_FD, FREE_FD));
	SHOW(dup3(FREE_FD, FREE_FD, 0));
	SHOW(close_range(FREE_FD + 1, FREE_FD, 0));
	SHOW(close_range(FREE_FD, ~0U, -1));
	SHOW(close_range(FREE_FD, ~0U, CLOSE_RANGE_CLOEXEC));
	SHOW(fcntl(FREE_FD, F_GETFD));
	SHOW(close_range(FREE_FD, ~0U, 0));
	SHOW(fcntl(FREE_FD, F_GETFD));
	for (int fd = STDERR_FILENO + 1; fd < FREE_FD; fd++)
		SHOW(dup2(STDIN_FILENO, fd) != fd || close(fd));
	/* The NIC's descriptors are among these. */
	for (int fd = FREE_FD; fd < 1024; fd++) {
		SHOW(close(fd));
		SHOW(dup2(FREE_FD, fd));
		SHOW(dup3(STDIN_FILENO, fd, -1));
	}
}

static void change_memory_and_policy(void)
{
	size_t len_bytes = getpagesize();
	char *page = map_shared(len_bytes);

	SHOW(munmap(page + 1, len_bytes));
	SHOW(munmap(page, 0));
	SHOW(munmap(page, SIZE_MAX));
	SHOW(mprotect(page + 1, len_bytes, PROT_READ));
	SHOW(mprotect(page, len_bytes, PROT_READ));
	SHOW(madvise(page, len_bytes, -1));
	SHOW(madvise(page, len_bytes, MADV_DONTNEED));
	SHOW(mremap(page, len_bytes, 0, 0));
	SHOW(mmap(page, 0, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	SHOW(syscall(SYS_munmap, page + 1, len_bytes));
	SHOW(syscall(SYS_munmap, page, len_bytes));
	SHOW(madvise(page, len_bytes, MADV_DONTNEED));
	SHOW(syscall(-1));
	SHOW(sched_setscheduler(0, SCHED_FIFO, unreadable));
	SHOW(sched_setscheduler(-1, SCHED_FIFO, &(struct sched_param){ 1 }));
	SHOW(sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 }));
	SHOW(syscall(SYS_sched_setscheduler, 0, SCHED_OTHER, &(struct sched_param){ 0 }));
	SHOW(syscall(SYS_sched_setattr, 0, unreadable, 0));
	SHOW(pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){ 0 }));
}

static void ignore_signal(int number)
{
	(void)number;
}

static void show_action(int number)
{
	struct sigaction action = { 0 };

	SHOW(sigaction(number, NULL, &action));
	printf("handler %d, flags %#x, masks itself %d, masks SIGKILL %d\n",
	       action.sa_handler == ignore_signal, action.sa_flags,
	       sigismember(&action.sa_mask, number), sigismember(&action.sa_mask, SIGKILL));
}

static _Alignas(16) uint8_t signal_stack[256 * KIB];
static volatile bool ran_on_signal_stack;

static void note_stack(int number)
{
	(void)number;
	ran_on_signal_stack = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)signal_stack <
			      sizeof(signal_stack);
}

static void set_handlers(int number)
{
	struct sigaction action = { .sa_handler = ignore_signal, .sa_flags = SA_RESTART };

	printf("signal: %d\n", number);
	sigfillset(&action.sa_mask);
	SHOW(sigaction(number, &action, NULL));
	show_action(number);
	SHOW(signal(number, SIG_ERR) == SIG_ERR);
	SHOW(signal(number, ignore_signal) == ignore_signal);
	show_action(number);
	SHOW(ssignal(number, ignore_signal) == ignore_signal);
	SHOW(sysv_signal(number, ignore_signal) == ignore_signal);
	show_action(number);
	for (int flags = 0; flags <= SA_ONSTACK; flags += SA_ONSTACK) {
		action = (struct sigaction){ .sa_handler = note_stack, .sa_flags = flags };
		SHOW(!sigaction(number, &action, NULL) && !raise(number) && ran_on_signal_stack);
	}
	SHOW(signal(number, SIG_DFL) == note_stack);
}

static void call_safe_functions(int number)
{
	struct stat status;
	char byte;

	(void)number;
	close(dup2(open("/dev/null", O_RDONLY), FREE_FD));
	stat("/dev/null", &status);
	fstat(STDIN_FILENO, &status);
	fstatat(FREE_FD, "none", &status, 0);
	(void)!access("/dev/null", R_OK);
	(void)!readlink("/dev/null", &byte, 1);
	(void)!write(FREE_FD, &status, sizeof(status));
	send(FREE_FD, &status, sizeof(status), 0);
	sendmsg(FREE_FD, &(struct msghdr){ 0 }, 0);
	sigaction(SIGSEGV, NULL, NULL);
}

static size_t stack_bytes_of(void (*handler)(int number))
{
	const uint8_t paint = 0xa5;
	size_t unused_bytes = 0;

	memset(signal_stack, paint, sizeof(signal_stack));
	must(sigaction(SIGUSR1,
		       &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK }, NULL));
	must(raise(SIGUSR1));
	while (signal_stack[unused_bytes] == paint)
		unused_bytes++;
	return sizeof(signal_stack) - unused_bytes;
}

/* None of these is a cancellation point, so the child ends with status 7. */
static void exit_with_cancellation_pending(bool has_device)
{
	struct stat status;

	fflush(stdout);

	pid_t pid = fork();

	if (pid) {
		SHOW(child_wait(pid));
		return;
	}
	/* Under --verbose the counters are printed at the exit, by a write() that could be
	 * cancelled. */
	if (has_device)
		open_softnic();
	pthread_cancel(pthread_self());
	stat("/dev/null", &status);
	(void)!access("/dev/null", R_OK);
	dup2(STDIN_FILENO, FREE_FD);
	close_range(FREE_FD, ~0U, 0);
	signal(SIGSEGV, SIG_DFL);
	_exit(7);
}

int main(int argc, char **argv)
{
	printf("errno at the start: %d\n", errno);

	static const int signal_numbers[] = { SIGSEGV, SIGBUS, SIGUSR1, SIGKILL, -1 };
	size_t page_bytes = getpagesize();
	bool has_device = argc > 1 && !strcmp(argv[1], "device");

	abort_on_failure();
	unreadable = (char *)map_shared(2 * page_bytes) + page_bytes;
	must(mprotect(unreadable, page_bytes, PROT_NONE));
	must(sigaltstack(&(stack_t){ .ss_sp = signal_stack, .ss_size = sizeof(signal_stack) },
			 NULL));
	if (has_device)
		use_the_device();
	/* This comes first, while the dynamic linker may still have symbols to bind. */
	SHOW(stack_bytes_of(call_safe_functions) <
	     stack_bytes_of(ignore_signal) + HOOK_STACK_BYTES + sizeof(struct stat));
	call_with_paths();
	stat_a_deleted_file();
	send_on_each_kind(has_device);
	change_memory_and_policy();
	close_and_replace();
	for_each_row(number, signal_numbers)
		set_handlers(*number);
	exit_with_cancellation_pending(has_device);
	puts("end");
	return 0;
}
