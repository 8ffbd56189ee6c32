/* What the subcommands share. */
#include <errno.h>
#include <pcap/pcap.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"
#include "softnic/netem/network_spec.h"
#include "softnic/netem/rule.h"
#include "softnic/os/report.h"

void sn_cli_die(const char *format, ...)
{
	char sentence[SN_LINE_BYTES];
	va_list args;

	va_start(args, format);
	vsnprintf(sentence, sizeof(sentence), format, args);
	va_end(args);
	sn_report("", "%s", sentence);
	exit(SN_EXIT_OURS);
}

static bool is_executable(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK);
}

bool sn_cli_find_program(const char *name, char path[PATH_MAX])
{
	const char *folders = getenv("PATH");

	if (strchr(name, '/'))
		return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX && is_executable(name);
	for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
		int len = (int)strcspn(at, ":");

		if (snprintf(path, PATH_MAX, "%.*s%s%s", len, at, len ? "/" : "./", name) <
			    PATH_MAX &&
		    is_executable(path))
			return true;
		at += len;
		if (!*at)
			return false;
	}
}

int sn_cli_exec(char **command)
{
	execvp(command[0], command);

	int status = errno == ENOENT ? SN_EXIT_NOT_FOUND : SN_EXIT_CANNOT_RUN;

	sn_report("", "cannot run %s: %m", command[0]);
	return status;
}

pid_t sn_cli_fork(const char *purpose)
{
	pid_t pid = fork();

	if (pid < 0)
		sn_cli_die("cannot start a process for %s: %m", purpose);
	return pid;
}

void *sn_cli_check_alloc(void *memory)
{
	if (!memory)
		sn_cli_die("out of memory");
	return memory;
}

char *sn_cli_format(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);

	int len = vasprintf(&text, format, args);

	va_end(args);
	return sn_cli_check_alloc(len < 0 ? NULL : text);
}

void sn_cli_find_own_file(char path[PATH_MAX])
{
	if (!realpath("/proc/self/exe", path))
		sn_cli_die("cannot find this program's own file: %m");
}

void sn_cli_setenv(const char *variable, const char *value)
{
	if (setenv(variable, value, true))
		sn_cli_die("cannot set %s: %m", variable);
}

const struct sn_settings *sn_cli_load_settings(void)
{
	static struct sn_settings settings;
	struct sn_network_spec network;
	struct sn_fault_rules rules;
	struct sn_why why;

	if (!sn_settings_load(&settings, SN_FOR_COMMAND, &why) ||
	    !sn_fault_rules_load(&rules, settings.faults, &why) ||
	    !sn_network_spec_load(&network, settings.network, &why))
		sn_cli_die("%s", why.text);
	return &settings;
}

void sn_cli_refuse_device(unsigned int index, unsigned int device_count)
{
	if (device_count == 1)
		sn_cli_die("there is no " SN_DEVICE_PREFIX
			   "%u; the only device is " SN_FIRST_DEVICE_NAME
			   ", and --devices N gives more",
			   index);
	sn_cli_die("there is no " SN_DEVICE_PREFIX "%u; the devices are " SN_FIRST_DEVICE_NAME
		   " to " SN_DEVICE_PREFIX "%u",
		   index, device_count - 1);
}

void sn_cli_check_rule_devices(const char *text, unsigned int device_count)
{
	static struct sn_fault_rules rules;

	sn_fault_rules_parse(&rules, text ? text : "");
	for (unsigned int i = 0; i < rules.count; i++)
		for (unsigned int index = device_count; index < SN_MAX_DEVICES; index++)
			if (rules.rules[i].device_mask >> index & 1)
				sn_cli_refuse_device(index, device_count);
}

enum sn_file_contents sn_cli_classify_file(const char *path)
{
	char error[PCAP_ERRBUF_SIZE];
	struct stat status;

	if (stat(path, &status) || !S_ISREG(status.st_mode) || !status.st_size)
		return SN_HOLDS_NOTHING;

	pcap_t *capture = pcap_open_offline(path, error);

	if (!capture)
		return SN_HOLDS_OTHER_DATA;
	pcap_close(capture);
	return SN_HOLDS_CAPTURE;
}
