#include "cli/lab/variables.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/lab/files.h"
#include "cli/middleware.h"
#include "softnic/os/environment.h"

#define PROGRAM_LINK SN_LAB_FOLDER "/softnic"

/* Each setting has a name in each launcher. If the user has set one of them, the lab sets none. */
static const struct launcher_setting {
	const char *value;
	const char *names[4];
} launcher_settings[] = {
	{ SN_LAB_REMOTE_SHELL, { "OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent" } },
	{ SN_LAB_REMOTE_SHELL, { "HYDRA_LAUNCHER_EXEC" } },
	{ SN_LAB_REMOTE_SHELL, { "I_MPI_HYDRA_BOOTSTRAP_EXEC" } },
	/* Labs side by side have the same host names, so their session folders in /tmp would
	   collide. */
	{ "/dev/shm", { "OMPI_MCA_orte_tmpdir_base", "PRTE_MCA_prte_tmpdir_base" } },
	/* The hosts share their cores. Each would bind its first rank to core 0, and let it spin.
	 */
	{ "none",
	  { "OMPI_MCA_hwloc_base_binding_policy", "PRTE_MCA_hwloc_default_binding_policy" } },
	{ "1", { "OMPI_MCA_mpi_yield_when_idle" } },
	/* If a thread starts the ranks, Open MPI 5 may miss the end of a short one, and hang. */
	{ "0", { "PRTE_MCA_odls_base_max_threads" } },
};

/*
 * By these variables Open MPI and Hydra detect Slurm, PBS, Cobalt, LSF, Grid Engine and
 * LoadLeveler. They would then take the job's nodes for the hosts, and launch through the batch
 * system.
 */
static const char *const batch_job_names[] = {
	"SLURM_JOBID",	   "SLURM_JOB_ID",	  "SLURM_NODELIST",	  "SLURM_JOB_NODELIST",
	"SLURM_NNODES",	   "SLURM_JOB_NUM_NODES", "SLURM_TASKS_PER_NODE", "SLURM_STEP_ID",
	"PBS_ENVIRONMENT", "PBS_JOBID",		  "PBS_NODEFILE",	  "COBALT_JOBID",
	"COBALT_NODEFILE", "LSB_JOBID",		  "LSB_MCPU_HOSTS",	  "LSF_BINDIR",
	"SGE_ROOT",	   "PE_HOSTFILE",	  "LOADL_STEP_ID",	  "LOADL_HOSTFILE",
};

/* Slurm sets a launcher's variables itself, which then are no choice of the user's. */
static void hide_batch_job(void)
{
	static const char *const hydra_names[] = { "HYDRA_BOOTSTRAP", "HYDRA_LAUNCHER_EXTRA_ARGS" };

	for (size_t i = 0; getenv("SLURM_JOB_ID") && i < SN_ARRAY_SIZE(hydra_names); i++)
		unsetenv(hydra_names[i]);
	for (size_t i = 0; i < SN_ARRAY_SIZE(batch_job_names); i++)
		unsetenv(batch_job_names[i]);
}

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

	sn_cli_find_own_file(self);
	sn_lab_create_link(PROGRAM_LINK, self);
	sn_lab_create_file(SN_LAB_REMOTE_SHELL, 0755,
			   "#!/bin/sh\nexec " PROGRAM_LINK " on \"$@\"\n");
}

struct rail_list {
	char text[SN_MAX_DEVICES * IF_NAMESIZE];
};

/* Return the value of SOFTNIC_NETDEV that gives the first @count rails. */
static struct rail_list list_rails(unsigned int count)
{
	struct rail_list list = { "" };

	for (unsigned int rail = 0; rail < count; rail++)
		snprintf(list.text + strlen(list.text), sizeof(list.text) - strlen(list.text),
			 "%s%s", rail ? "," : "", sn_lab_rail_name(rail).text);
	return list;
}

/* Any other list of interfaces is the user's own choice. */
static bool has_first_rails(const struct sn_lab *lab)
{
	const char *netdevs = getenv("SOFTNIC_NETDEV");

	for (unsigned int count = 1; netdevs && count <= lab->device_count; count++)
		if (!strcmp(netdevs, list_rails(count).text))
			return true;
	return false;
}

void sn_lab_choose_rails(void)
{
	const char *devices = getenv("SOFTNIC_DEVICES");
	unsigned long count = devices ? strtoul(devices, NULL, 10) : 0;
	struct sn_lab lab;

	if (!count || count > SN_MAX_DEVICES || !sn_lab_find(&lab) || !has_first_rails(&lab))
		return;
	if (count > lab.device_count)
		sn_cli_die("--devices is %lu, but each host of this lab has only %u; start the lab "
			   "with --devices %lu",
			   count, lab.device_count, count);
	sn_cli_setenv("SOFTNIC_NETDEV", list_rails(count).text);
}

void sn_lab_set_variables(const struct sn_lab *lab)
{
	sn_cli_setenv("SOFTNIC_NETDEV", list_rails(lab->device_count).text);
	/* The preload of an enclosing run would put a variable back that is only removed. */
	sn_cli_setenv("SOFTNIC_DEVICES", "");
	create_remote_shell();
	hide_batch_job();
	/* The lab's settings must outlast a --middleware that sets the same variables. */
	sn_cli_set_middleware(SN_MIDDLEWARE_NONE);
	for (size_t i = 0; i < SN_ARRAY_SIZE(launcher_settings); i++)
		apply_launcher_setting(&launcher_settings[i]);
	sn_cli_set_middleware(sn_cli_load_settings()->middleware);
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
