#include "softnic/os/report.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
	SENTENCE_BYTES = 1500
};

/*
 * Write without raising the SIGPIPE of a pipe that nobody reads, or the SIGXFSZ of a file at its
 * limit. Either would end the program. Returns whether the write succeeded.
 */
static bool write_without_signal(int fd, const char *bytes, size_t len_bytes)
{
	sigset_t signals, mask_before, pending_before;

	sigemptyset(&signals);
	sigaddset(&signals, SIGPIPE);
	sigaddset(&signals, SIGXFSZ);
	pthread_sigmask(SIG_BLOCK, &signals, &mask_before);
	sigpending(&pending_before);

	int err = write(fd, bytes, len_bytes) < 0 ? errno : 0;
	int raised = err == EPIPE ? SIGPIPE : SIGXFSZ;

	if ((err == EPIPE || err == EFBIG) && !sigismember(&pending_before, raised)) {
		sigemptyset(&signals);
		sigaddset(&signals, raised);
		sigtimedwait(&signals, NULL, &(struct timespec){ 0 });
	}
	pthread_sigmask(SIG_SETMASK, &mask_before, NULL);
	return !err;
}

void sn_report(const char *log_path, const char *format, ...)
{
	char sentence[SENTENCE_BYTES], line[SENTENCE_BYTES + 100], who[64] = "";
	int saved_errno = errno;
	va_list args;

	va_start(args, format);
	vsnprintf(sentence, sizeof(sentence), format, args);
	va_end(args);

	/* The file is opened for each line, so that it occupies no descriptor in between. */
	int log_fd =
		log_path[0] ? open(log_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666) : -1;

	if (log_fd >= 0)
		snprintf(who, sizeof(who), "%.32s[%d]: ", program_invocation_short_name, getpid());

	int len_bytes = snprintf(line, sizeof(line), "softnic: %s%s\n", who, sentence);

	/* Names and paths come from the user, and must not break the line or drive a terminal. */
	for (int i = 0; i < len_bytes - 1; i++)
		if ((unsigned char)line[i] < ' ' || line[i] == '\x7f')
			line[i] = '?';

	/*
	 * The line is written by one call, so that lines of several threads or processes do not
	 * mix.
	 */
	if (log_fd < 0 || !write_without_signal(log_fd, line, len_bytes))
		write_without_signal(STDERR_FILENO, line, len_bytes);
	if (log_fd >= 0)
		close(log_fd);
	errno = saved_errno;
}

int sn_report_finding(const char *path)
{
	if (!path[0])
		return 0;

	int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	int err = fd < 0 || write(fd, "!", 1) != 1 ? errno : 0;

	if (fd >= 0)
		close(fd);
	return err;
}
