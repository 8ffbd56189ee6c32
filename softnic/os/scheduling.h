/*
 * Hardware needs no core, and we do. A real-time thread that spins keeps every thread of its own or
 * a lower priority off its core, so ours must then have a higher priority or another core.
 */
#ifndef SOFTNIC_OS_SCHEDULING_H
#define SOFTNIC_OS_SCHEDULING_H

#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <unistd.h>

/* Whether @policy, with or without SCHED_RESET_ON_FORK, is SCHED_FIFO or SCHED_RR. */
static inline bool sn_is_realtime_policy(int policy)
{
	policy &= ~SCHED_RESET_ON_FORK;
	return policy == SCHED_FIFO || policy == SCHED_RR;
}

/* Whether @tid is 0, which stands for the caller, or a thread of this process. May set errno. */
static inline bool sn_is_own_thread(pid_t tid)
{
	return !tid || !tgkill(getpid(), tid, 0);
}

/* The real-time priority of the thread @tid, or of the caller for 0. It is 0 if there is none. */
int sn_thread_priority(pid_t tid);

/*
 * The highest real-time priority among the other threads of this process, or 0. If there are more
 * of those than the main thread, this opens a descriptor for a moment.
 */
int sn_highest_other_priority(void);

/*
 * Give the thread @tid, or the caller for 0, SCHED_FIFO and the highest priority that the process's
 * privilege allows. Returns whether the thread has a real-time priority afterwards.
 */
bool sn_thread_raise_priority(pid_t tid);

/* Let the thread @tid, or the caller for 0, run on every core of its cpuset. */
void sn_thread_unpin(pid_t tid);

#endif
