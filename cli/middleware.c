#include "cli/middleware.h"

#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

/* It holds "NAME=VALUE " for each variable that softnic has set, to tell those from the user's. */
#define RECORD_VARIABLE "SOFTNIC_MIDDLEWARE_VARIABLES"
#define ALWAYS(value)               \
	{                           \
		value, value, value \
	}

/* docs/middleware.md gives the reason for each row. */
static const struct variable {
	const char *name;
	const char *values[3]; /* For ucx, verbs and softnic. NULL leaves the variable unset. */
	const char *synonym;   /* If the user has set this variable, the choice is made already. */
} variables[] = {
	{ "UCX_TLS", ALWAYS("^sm,tcp"), NULL },
	{ "UCX_FENCE_MODE", ALWAYS("weak"), NULL },
	{ "UCX_RC_TX_CQ_MODERATION", { "0", NULL, NULL }, NULL },
	{ "UCX_WARN_UNUSED_ENV_VARS", ALWAYS("n"), NULL },
	{ "FI_PROVIDER", { "verbs", "verbs", "softnic" }, "I_MPI_OFI_PROVIDER" },

	{ "OMPI_MCA_pml", { "ucx", "cm", "^ucx" }, NULL },
	{ "OMPI_MCA_mtl", { NULL, "ofi", "ofi" }, NULL },
	{ "OMPI_MCA_btl", { "self", "self", "self,ofi" }, "OMPI_MCA_pml" },
	{ "OMPI_MCA_osc", { "ucx,sm", "^rdma", "rdma,sm" }, NULL },
	{ "OMPI_MCA_osc_ucx_priority", { "101", "101", NULL }, NULL },
	{ "OMPI_MCA_osc_rdma_priority", { NULL, NULL, "101" }, NULL },
	{ "OMPI_MCA_pml_ucx_tls", { "any", "any", NULL }, "OMPI_MCA_opal_common_ucx_tls" },
	{ "OMPI_MCA_pml_ucx_devices", { "any", "any", NULL }, "OMPI_MCA_opal_common_ucx_devices" },
	{ "OMPI_MCA_rmaps_base_oversubscribe", ALWAYS("1"),
	  "OMPI_MCA_rmaps_base_no_oversubscribe" },
	{ "PRTE_MCA_rmaps_default_mapping_policy", ALWAYS("slot:oversubscribe"),
	  "OMPI_MCA_rmaps_default_mapping_policy" },
	{ "OMPI_MCA_hwloc_base_binding_policy", ALWAYS("none"),
	  "PRTE_MCA_hwloc_default_binding_policy" },
	{ "PRTE_MCA_hwloc_default_binding_policy", ALWAYS("none"),
	  "OMPI_MCA_hwloc_base_binding_policy" },
	{ "OMPI_MCA_mpi_yield_when_idle", ALWAYS("1"), NULL },

	{ "MPIR_CVAR_CH4_NETMOD", { "ucx", "ofi", "ofi" }, "MPICH_CH4_NETMOD" },
	{ "MPIR_CVAR_NOLOCAL", ALWAYS("1"), "MPIR_CVAR_NO_LOCAL" },
	{ "MPIR_CVAR_CH4_PROGRESS_THROTTLE", ALWAYS("1"), "MPICH_CH4_PROGRESS_THROTTLE" },

	{ "I_MPI_FABRICS", ALWAYS("ofi"), NULL },
	{ "I_MPI_PIN", ALWAYS("0"), NULL },
	{ "I_MPI_THREAD_YIELD", ALWAYS("2"), NULL },
};

enum {
	VARIABLE_COUNT = SN_ARRAY_SIZE(variables)
};

static bool was_changed[VARIABLE_COUNT], was_record_changed;

/* Return whether @name has the value that @record, which may be NULL, gives for it. */
static bool is_recorded(const char *record, const char *name)
{
	const char *value = getenv(name);

	if (!record || !value)
		return false;

	char *entry = sn_cli_format("%s=%s ", name, value);
	bool is_found = strstr(record, entry);

	free(entry);
	return is_found;
}

static void remove_recorded_variables(void)
{
	const char *record = getenv(RECORD_VARIABLE);

	for (int i = 0; i < VARIABLE_COUNT; i++)
		if (is_recorded(record, variables[i].name)) {
			unsetenv(variables[i].name);
			was_changed[i] = true;
		}
	was_record_changed |= record != NULL;
	unsetenv(RECORD_VARIABLE);
}

static void set_and_record(const char *name, const char *value)
{
	const char *record = getenv(RECORD_VARIABLE);
	char *longer = sn_cli_format("%s%s=%s ", record ? record : "", name, value);

	sn_cli_setenv(name, value);
	sn_cli_setenv(RECORD_VARIABLE, longer);
	was_record_changed = true;
	free(longer);
}

static bool is_chosen_by_user(const struct variable *variable)
{
	return getenv(variable->name) || (variable->synonym && getenv(variable->synonym) &&
					  !is_recorded(getenv(RECORD_VARIABLE), variable->synonym));
}

void sn_cli_set_middleware(enum sn_middleware choice)
{
	remove_recorded_variables();
	if (choice == SN_MIDDLEWARE_NONE)
		return;
	for (int i = 0; i < VARIABLE_COUNT; i++) {
		const char *value = variables[i].values[choice - SN_MIDDLEWARE_UCX];

		if (value && !is_chosen_by_user(&variables[i])) {
			set_and_record(variables[i].name, value);
			was_changed[i] = true;
		}
	}
}

static void remove_if_recorded(const char *name)
{
	if (is_recorded(getenv(RECORD_VARIABLE), name))
		unsetenv(name);
}

void sn_cli_yield_to_mpirun_flags(char *const *command)
{
	for (char *const *word = command; *word; word++) {
		if (strcasestr(*word, "nooversubscribe"))
			remove_if_recorded("OMPI_MCA_rmaps_base_oversubscribe");
		if (strstr(*word, "mca pml ") ||
		    (strstr(*word, "mca") && word[1] && !strcmp(word[1], "pml")))
			remove_if_recorded("OMPI_MCA_btl");
	}
}

void sn_cli_visit_middleware_variables(void (*visit)(const char *name))
{
	for (int i = 0; i < VARIABLE_COUNT; i++)
		if (was_changed[i])
			visit(variables[i].name);
	if (was_record_changed)
		visit(RECORD_VARIABLE);
}
