#include "cli/summary.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "cli/cli.h"
#include "softnic/host/totals_file.h"
#include "softnic/os/report.h"

static const char *const verb_names[SN_TOTAL_VERBS] = { "SEND",	  "RDMA WRITE",	  "RDMA READ",
							"atomic", "atomic write", "flush" };

static _Noreturn void refuse_to_begin(struct sn_summary *summary, const char *option,
				      const char *cause)
{
	sn_run_file_remove(&summary->file);
	sn_cli_die("%s: %s", option, cause);
}

void sn_summary_begin(struct sn_summary *summary, const struct sn_settings *settings,
		      const char *folder)
{
	const char *option = settings->summary ? "--summary" : "--require-rdma";
	struct sn_run_file *file = &summary->file;
	struct sn_totals_list own = { 0 }, enclosing = { 0 };
	char paths[PATH_MAX];
	struct sn_why why;

	summary->is_printed = settings->summary;
	summary->required_bytes = settings->required_bytes;
	/* A colon would end the path in the list of files. */
	sn_run_file_create(file, folder && strchr(folder, ':') ? NULL : folder, 0666,
			   SN_TOTALS_VARIABLE, option);

	/* A hole in the file would give a program SIGBUS once the disk is full. */
	int err = posix_fallocate(file->fd, 0, sizeof(struct sn_totals));

	if (err)
		sn_why_set(&why, "cannot write %.200s: %s; set TMPDIR", file->path, strerror(err));
	if (err || !sn_totals_map(&own, file->path, &why))
		refuse_to_begin(summary, option, why.text);
	/* An enclosing run may have ended, and then has no file. */
	sn_totals_map(&enclosing, file->enclosing_path, &why);
	if (enclosing.count == SN_MAX_NESTED_TOTALS)
		refuse_to_begin(summary, option,
				"at most 8 runs with --summary or --require-rdma can be nested");
	if (snprintf(paths, sizeof(paths), "%s%s%s", file->path, file->enclosing_path[0] ? ":" : "",
		     file->enclosing_path) >= (int)sizeof(paths))
		refuse_to_begin(summary, option,
				"the paths of the nested runs' files are too long; set TMPDIR");
	sn_cli_setenv(SN_TOTALS_VARIABLE, paths);
	summary->totals = own.items[0];
	sn_cli_setenv("SOFTNIC_SUMMARY", "");
	sn_cli_setenv("SOFTNIC_REQUIRE_RDMA", "");
}

struct sums {
	uint64_t values[SN_TOTAL_COUNT];
	uint64_t moved_bytes;
};

static struct sums add_up(const struct sn_totals *totals)
{
	struct sums sums = { 0 };

	for (int row = 0; row < SN_TOTALS_ROWS; row++)
		for (int i = 0; i < SN_TOTAL_COUNT; i++)
			sums.values[i] += totals->rows[row].values[i];
	for (int verb = 0; verb < SN_TOTAL_VERBS; verb++)
		sums.moved_bytes += sums.values[SN_TOTAL_BYTES + verb];
	return sums;
}

struct count_text {
	char text[64];
};

/* Return @count and @noun, with @plural_ending unless @count is 1. */
static struct count_text count_text(uint64_t count, const char *noun, const char *plural_ending)
{
	struct count_text result;

	snprintf(result.text, sizeof(result.text), "%" PRIu64 " %s%s", count, noun,
		 sn_plural(count, "", plural_ending));
	return result;
}

static void print_summary(const struct sums *sums)
{
	const uint64_t *values = sums->values;

	sn_report("", "summary: %s, %s, %s moved, %s, %s",
		  count_text(values[SN_TOTAL_PROCESSES], "process", "es").text,
		  count_text((values[SN_TOTAL_CONNECTION_HALVES] + 1) / 2, "connection", "s").text,
		  count_text(sums->moved_bytes, "byte", "s").text,
		  count_text(values[SN_TOTAL_RESENT_PACKETS], "resent packet", "s").text,
		  count_text(values[SN_TOTAL_FAILED_COMPLETIONS], "failed completion", "s").text);
	for (int verb = 0; verb < SN_TOTAL_VERBS; verb++) {
		uint64_t operations = values[SN_TOTAL_OPERATIONS + verb];

		if (operations)
			sn_report("", "summary: %s: %s, %s", verb_names[verb],
				  count_text(operations, "operation", "s").text,
				  count_text(values[SN_TOTAL_BYTES + verb], "byte", "s").text);
	}
}

static void explain_shortfall(const struct sums *sums, uint64_t required_bytes)
{
	uint64_t processes = sums->values[SN_TOTAL_PROCESSES];

	sn_report("",
		  "--require-rdma: the command succeeded, but moved %s by RDMA, and %" PRIu64
		  " %s required; %s opened a device. MPI and libfabric may prefer shared memory or "
		  "TCP; see --middleware",
		  count_text(sums->moved_bytes, "byte", "s").text, required_bytes,
		  sn_plural(required_bytes, "is", "are"),
		  processes ? count_text(processes, "process", "es").text : "no process");
}

bool sn_summary_end(struct sn_summary *summary, bool has_succeeded)
{
	struct sums sums = add_up(summary->totals);
	bool falls_short = has_succeeded && sums.moved_bytes < summary->required_bytes;

	sn_run_file_remove(&summary->file);
	if (summary->is_printed)
		print_summary(&sums);
	if (falls_short)
		explain_shortfall(&sums, summary->required_bytes);
	return !falls_short;
}
