#include "cli/lab/variables.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/lab/files.h"
#include "softnic/os/environment.h"

#define PROGRAM_LINK SN_LAB_FOLDER "/softnic"

/* Each setting has a name in each launcher. If the user has set one of them, the lab sets none. */
static const struct launcher_setting {
	const char *value;
	const char *names[4];
} launcher_settings[] = {
	{ SN_LAB_REMOTE_SHELL, { "OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent" } },
	{ SN_LAB_REMOTE_SHELL, { "HYDRA_LAUNCHER_EXEC" } },
	/* Labs side by side have the same host names, so their session folders in /tmp would
	   collide. */
	{ "/dev/shm", { "OMPI_MCA_orte_tmpdir_base", "PRTE_MCA_prte_tmpdir_base" } },
	/* The hosts share their cores. Each would bind its first rank to core 0, and let it spin.
	 */
	{ "none",
	  { "OMPI_MCA_hwloc_base_binding_policy", "PRTE_MCA_hwloc_default_binding_policy" } },
	{ "1", { "OMPI_MCA_mpi_yield_when_idle" } },
};

static void apply_launcher_setting(const struct launcher_setting *setting)
{
	for (const char *const *name = setting->names; *name; name++)
		if (getenv(*name))
			return;
	for (const char *const *name = setting->names; *name; name++)
		sn_cli_setenv(*name, setting->value);
}

/* A launcher takes one word for its remote shell, and the path of softnic may have spaces. */
static void create_remote_shell(void)
{
	char self[PATH_MAX];

	if (!realpath("/proc/self/exe", self))
		sn_cli_die("cannot find this program's own file: %m");
	sn_lab_create_link(PROGRAM_LINK, self);
	sn_lab_create_file(SN_LAB_REMOTE_SHELL, 0755,
			   "#!/bin/sh\nexec " PROGRAM_LINK " on \"$@\"\n");
}

void sn_lab_set_variables(const struct sn_lab *lab)
{
	char netdevs[SN_MAX_DEVICES * IF_NAMESIZE] = "";

	for (unsigned int rail = 0; rail < lab->device_count; rail++)
		snprintf(netdevs + strlen(netdevs), sizeof(netdevs) - strlen(netdevs), "%s%s",
			 rail ? "," : "", sn_lab_rail_name(rail).text);
	sn_cli_setenv("SOFTNIC_NETDEV", netdevs);
	unsetenv("SOFTNIC_DEVICES");
	create_remote_shell();
	for (size_t i = 0; i < SN_ARRAY_SIZE(launcher_settings); i++)
		apply_launcher_setting(&launcher_settings[i]);
}

static void save_variable(FILE *file, const char *name)
{
	const char *value = getenv(name);

	if (value)
		fprintf(file, "%s=%s%c", name, value, '\0');
}

void sn_lab_save_variables(void)
{
	static const char *const login_names[] = { "PATH", "HOME", "USER", "LOGNAME", "SHELL" };
	FILE *file = sn_lab_begin_file(SN_LAB_ENVIRONMENT_FILE, 0400);

	for (char **entry = environ; *entry; entry++)
		if (!strncmp(*entry, SN_VARIABLE_PREFIX, strlen(SN_VARIABLE_PREFIX)))
			fprintf(file, "%s%c", *entry, '\0');
	for (size_t i = 0; i < SN_ARRAY_SIZE(login_names); i++)
		save_variable(file, login_names[i]);
	for (size_t i = 0; i < SN_ARRAY_SIZE(launcher_settings); i++)
		for (const char *const *name = launcher_settings[i].names; *name; name++)
			save_variable(file, *name);
	sn_lab_end_file(file, SN_LAB_ENVIRONMENT_FILE);
}

void sn_lab_restore_variables(void)
{
	FILE *file = fopen(SN_LAB_ENVIRONMENT_FILE, "re");
	char *entry = NULL;
	size_t size = 0;

	if (!file)
		sn_cli_die("cannot read the lab's variables in " SN_LAB_ENVIRONMENT_FILE ": %m");
	while (getdelim(&entry, &size, '\0', file) > 0) {
		char *value = entry;
		const char *name = strsep(&value, "=");

		if (value && !getenv(name))
			sn_cli_setenv(name, value);
	}
	free(entry);
	fclose(file);
}
