/* Making sure that a device's background thread gets a core beside real-time threads. */
#include <unistd.h>

#include "softnic/device/device.h"
#include "softnic/device/table.h"
#include "softnic/os/scheduling.h"

void sn_progress_update_priority(bool of_all_threads)
{
	int highest = of_all_threads ? sn_highest_other_priority() : sn_thread_priority(getpid());

	if (!highest || highest < sn_thread_priority(0))
		return;
	/* The privilege may allow no higher priority, and then only another core helps. */
	sn_thread_raise_priority(0);
	sn_thread_unpin(0);
}

void sn_progress_before_realtime(void)
{
	sn_device_table_begin_read();

	struct sn_open_devices open = sn_device_table_list();

	for (unsigned int i = 0; i < open.count; i++) {
		pid_t tid = open.items[i]->background_tid;

		/* Without the privilege, the program's own call is about to fail too. */
		if (tid && sn_is_own_thread(tid) && sn_thread_raise_priority(tid))
			sn_thread_unpin(tid);
	}
	sn_device_table_end_read();
}
