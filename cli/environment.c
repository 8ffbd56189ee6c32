/* Setting up the environment in which a program gets softnic's devices. */
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/middleware.h"
#include "cli/parts.h"
#include "config.h"
#include "softnic/host/addresses.h"
#include "softnic/host/names.h"
#include "softnic/host/protocol.h"
#include "softnic/host/spawn.h"
#include "softnic/os/credentials.h"
#include "softnic/os/report.h"
#include "wire/pcap_file.h"

static void setenv_and_free(const char *variable, char *value)
{
	sn_cli_setenv(variable, value);
	free(value);
}

char *sn_cli_private_file(const char *name)
{
	static char self[PATH_MAX], beside[PATH_MAX + sizeof("/lib/softnic")];

	sn_cli_find_own_file(self);
	snprintf(beside, sizeof(beside), "%s/lib/softnic", dirname(dirname(self)));

	/* The first folder is right for the build tree, and for an installation that was moved. */
	const char *folders[] = { beside, SN_PKGLIBDIR };

	for (size_t i = 0; i < SN_ARRAY_SIZE(folders); i++) {
		char *path = sn_cli_format("%s/%s", folders[i], name);

		if (!access(path, R_OK))
			return path;
		free(path);
	}
	sn_cli_die("%s is in neither %s nor %s; run make, or make install", name, beside,
		   SN_PKGLIBDIR);
}

/* The user's items stay in front, because a sanitizer's runtime must come first. */
static void add_to_list(const char *variable, const char *separators, const char *item)
{
	const char *list = getenv(variable);
	size_t len = strlen(item);

	for (const char *at = list; at && (at = strstr(at, item)); at++)
		if ((at == list || strchr(separators, at[-1])) && strchr(separators, at[len]))
			return;
	setenv_and_free(variable, list && list[0] ? sn_cli_format("%s:%s", list, item)
						  : sn_cli_format("%s", item));
}

static void add_preload(void)
{
	char *path = sn_cli_private_file(SN_PRELOAD_FILE);

	if (strpbrk(path, ":;$"))
		sn_cli_die("the dynamic linker cannot load %s; move softnic to a path without a "
			   "colon, semicolon or dollar sign",
			   path);
	/* A space ends an item of LD_PRELOAD, but not one of LD_LIBRARY_PATH. */
	if (strchr(path, ' ')) {
		add_to_list("LD_PRELOAD", ": ", SN_PRELOAD_FILE);
		add_to_list("LD_LIBRARY_PATH", ":;", dirname(path));
	} else {
		add_to_list("LD_PRELOAD", ": ", path);
	}
	free(path);
}

/* Without a list of the user's, the preload gives libfabric our provider. A leading @ sets an
 * order. */
static void add_fabric_provider(void)
{
	const char *list = getenv("FI_PROVIDER_PATH");
	char *path = sn_cli_private_file(SN_FABRIC_FILE);

	if (list && list[0] && strcmp(list, "@") != 0)
		add_to_list("FI_PROVIDER_PATH", ":@", dirname(path));
	free(path);
}

static void record_seccomp_filters(void)
{
	unsigned int count = sn_count_seccomp_filters();
	char text[16];

	snprintf(text, sizeof(text), "%u", count);
	if (count)
		sn_cli_setenv(SN_SECCOMP_FILTERS_VARIABLE, text);
}

void sn_cli_add_libraries(void)
{
	record_seccomp_filters();
	add_preload();
	if (SN_HAS_LIBFABRIC)
		add_fabric_provider();
	/* Otherwise a program built with -fsanitize=address refuses to start behind a preload. */
	add_to_list("ASAN_OPTIONS", ":, ", "verify_asan_link_order=0");
}

/* A child may change its folder before it opens the file. */
static void make_absolute(const char *variable, const char *path)
{
	if (path[0] == '/')
		return;

	char *folder = getcwd(NULL, 0);

	if (!folder)
		sn_cli_die("cannot find the current folder: %m");
	setenv_and_free(variable, sn_cli_format("%s/%s", folder, path));
	free(folder);
}

static void start_log(const char *path)
{
	int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);

	if (fd < 0)
		sn_cli_die("--log: cannot write %s: %m", path);
	close(fd);
	make_absolute("SOFTNIC_LOG", path);
}

static void start_capture(const struct sn_settings *settings, bool is_new)
{
	const struct sn_pcap_options options = { .truncate = is_new,
						 .snap_bytes = settings->snap_bytes,
						 .limit_bytes = settings->pcap_limit_bytes };
	const char *path = settings->pcap;
	char error[SN_PCAP_ERROR_BYTES];

	if (!strcmp(path, "-"))
		sn_cli_die("--pcap needs a file, because standard output is the program's");
	/* If the user forgets the file's name, the program's name is taken for it. */
	if (sn_cli_classify_file(path) == SN_HOLDS_OTHER_DATA)
		sn_cli_die(
			"--pcap: %s exists and is not a capture; remove it, or name another file",
			path);

	struct sn_pcap_file *file = sn_pcap_open(path, &options, error);

	if (!file)
		sn_cli_die("--pcap: cannot write %s", error);
	if (sn_pcap_is_full(file) && sn_settings_verbosity(settings) != SN_QUIET)
		sn_report(settings->log,
			  "--pcap: %s has already reached --pcap-limit, so this command is not "
			  "captured",
			  path);
	sn_pcap_close(file);
	make_absolute("SOFTNIC_PCAP", path);
}

static void warn_of_middleware_on_efa(const struct sn_settings *settings)
{
	if (sn_settings_profile(settings)->has_efadv &&
	    sn_settings_verbosity(settings) != SN_QUIET &&
	    (settings->middleware == SN_MIDDLEWARE_UCX ||
	     settings->middleware == SN_MIDDLEWARE_VERBS))
		sn_report(settings->log, "--middleware ucx and verbs need RC, which an EFA profile "
					 "lacks, so MPI will fail; use --middleware softnic");
}

const struct sn_settings *sn_cli_prepare_environment(bool pcap_is_new)
{
	static struct sn_gid_table gids[SN_MAX_DEVICES];
	const struct sn_settings *settings = sn_cli_load_settings();
	struct sn_why why;

	if (!settings->pcap[0] && (settings->snap_bytes || settings->pcap_limit_bytes))
		sn_cli_die("%s is for a capture; add --pcap FILE",
			   settings->snap_bytes ? "--snaplen (SOFTNIC_SNAPLEN)"
						: "--pcap-limit (SOFTNIC_PCAP_LIMIT)");
	/* Without --netdev, the program may yet bring loopback up, or enter another namespace. */
	if (settings->netdev_count &&
	    (!sn_addresses_load(gids, settings, &why) ||
	     !sn_addresses_check_usable(gids, settings->netdev_count, &why)))
		sn_cli_die("%s", why.text);
	sn_cli_check_parts(settings);
	sn_cli_check_rule_devices(settings->faults, sn_settings_device_count(settings));
	sn_cli_add_libraries();
	sn_cli_set_middleware(settings->middleware);
	if (settings->log[0])
		start_log(settings->log);
	if (settings->pcap[0])
		start_capture(settings, pcap_is_new);
	warn_of_middleware_on_efa(settings);
	return settings;
}
