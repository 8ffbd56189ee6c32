#include "softnic/os/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "softnic/os/write_signals.h"

enum {
	SENTENCE_BYTES = 1500
};

/* Returns whether the write succeeded. */
static bool write_without_signal(int fd, const char *bytes, size_t len_bytes)
{
	struct sn_write_signals signals;

	sn_write_signals_block(&signals);

	int err = write(fd, bytes, len_bytes) < 0 ? errno : 0;

	sn_write_signals_restore(&signals, err);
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
