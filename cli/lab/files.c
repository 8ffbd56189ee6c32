#include "cli/lab/files.h"

#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"

/* The modes are set apart from the creation, because the user's umask is left as it is. */
void sn_lab_create_folder(const char *path)
{
	if (mkdir(path, 0755) || chmod(path, 0755))
		sn_cli_die("cannot make the lab's folder %s: %m", path);
}

void sn_lab_create_link(const char *path, const char *target)
{
	if (symlink(target, path))
		sn_cli_die("cannot make the lab's link %s: %m", path);
}

FILE *sn_lab_begin_file(const char *path, mode_t mode)
{
	FILE *file = fopen(path, "wxe");

	if (!file || fchmod(fileno(file), mode))
		sn_cli_die("cannot make the lab's file %s: %m", path);
	return file;
}

void sn_lab_end_file(FILE *file, const char *path)
{
	if (ferror(file) || fclose(file))
		sn_cli_die("cannot write the lab's file %s: %m", path);
}

void sn_lab_create_file(const char *path, mode_t mode, const char *format, ...)
{
	FILE *file = sn_lab_begin_file(path, mode);
	va_list args;

	va_start(args, format);
	vfprintf(file, format, args);
	va_end(args);
	sn_lab_end_file(file, path);
}

struct sn_lab_text sn_lab_read_value(const char *path)
{
	struct sn_lab_text value = { "" };
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd >= 0) {
		(void)!read(fd, value.text, sizeof(value.text) - 1);
		close(fd);
	}
	return value;
}

bool sn_lab_write_value(const char *path, const char *value)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	bool is_written = fd >= 0 && write(fd, value, strlen(value)) >= 0;

	if (fd >= 0)
		close(fd);
	return is_written;
}
