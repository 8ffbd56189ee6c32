#include "softnic/os/scheduling.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softnic/util/util.h"

#define THREADS_PATH "/proc/self/task"

int sn_thread_priority(pid_t tid)
{
	struct sched_param param;

	return sched_getparam(tid, &param) ? 0 : param.sched_priority;
}

int sn_highest_other_priority(void)
{
	const nlink_t links_with_two_threads = 4;
	int highest = sn_thread_priority(getpid());
	struct stat status;

	if (stat(THREADS_PATH, &status) || status.st_nlink <= links_with_two_threads)
		return highest;

	DIR *threads = opendir(THREADS_PATH);

	if (!threads)
		return highest;
	for (const struct dirent *thread; (thread = readdir(threads));) {
		pid_t tid = (pid_t)strtol(thread->d_name, NULL, 10);

		if (tid && tid != gettid())
			highest = sn_max(highest, sn_thread_priority(tid));
	}
	closedir(threads);
	return highest;
}

/*
 * The preload's hook of sched_setscheduler() would call back into this function. Its hook of
 * syscall() does so only after the call, when the priority is already high enough.
 */
static bool raise_priority_to(pid_t tid, int priority)
{
	return sn_thread_priority(tid) >= priority ||
	       !syscall(SYS_sched_setscheduler, tid, SCHED_FIFO, &(struct sched_param){ priority });
}

bool sn_thread_raise_priority(pid_t tid)
{
	int highest = sched_get_priority_max(SCHED_FIFO);
	struct rlimit limit;

	if (!raise_priority_to(tid, highest) && !getrlimit(RLIMIT_RTPRIO, &limit))
		raise_priority_to(tid, (int)sn_min(limit.rlim_cur, (rlim_t)highest));
	return sn_thread_priority(tid);
}

void sn_thread_unpin(pid_t tid)
{
	cpu_set_t all;

	memset(&all, 0xff, sizeof(all));
	sched_setaffinity(tid, sizeof(all), &all);
}

void sn_thread_ask_for_short_slices(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime_ns, deadline_ns, period_ns;
	} attr = { 0 };

	if (syscall(SYS_sched_getattr, 0, &attr, sizeof(attr), 0) || attr.policy != SCHED_OTHER)
		return;
	attr.runtime_ns = 100 * SN_US_NS;
	syscall(SYS_sched_setattr, 0, &attr, 0);
}
