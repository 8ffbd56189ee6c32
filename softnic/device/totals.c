#include "softnic/device/totals.h"

#include <unistd.h>

#include "softnic/host/totals_file.h"

void sn_device_join_totals(struct sn_device *device, struct sn_process_state *shared)
{
	const char *paths = device->config->process->settings.totals;
	bool is_new_process = shared->counted_pid != getpid();
	struct sn_why why;

	shared->counted_pid = getpid();
	/* A forked child has its parent's mappings. */
	if (is_new_process && !shared->totals.count && !sn_totals_map(&shared->totals, paths, &why))
		sn_log_warn(
			&device->nic,
			"--summary and --require-rdma miss this process, which %s; either their "
			"command has ended, or this process cannot reach that command's TMPDIR",
			why.text);
	if (!shared->totals.count)
		return;
	device->nic.totals = &shared->totals;
	if (is_new_process)
		sn_totals_count(&device->nic, SN_TOTAL_PROCESSES);
}
