/* --summary and --require-rdma, as the supervisor of a command carries them out. */
#ifndef CLI_SUMMARY_H
#define CLI_SUMMARY_H

#include "cli/run_file.h"
#include "softnic/core/objects/totals.h"
#include "softnic/host/settings.h"

struct sn_summary {
	struct sn_run_file file;
	const struct sn_totals *totals;
	bool is_printed;
	uint64_t required_bytes;
};

/*
 * Start the totals that @settings asks for, in a file under @folder as for sn_run_file_create().
 * The command's processes add to them, and a run among those does not inherit the two options. A
 * failure ends the command.
 */
void sn_summary_begin(struct sn_summary *summary, const struct sn_settings *settings,
		      const char *folder);

/*
 * Remove the file of @summary, and print the totals if --summary was given. Returns false, and says
 * why, if the command @has_succeeded but moved less than --require-rdma asks for.
 */
bool sn_summary_end(struct sn_summary *summary, bool has_succeeded);

#endif
