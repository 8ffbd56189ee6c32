/*
 * Thread priorities. Unlike a hardware NIC, softnic needs a core. A real-time thread that spins
 * keeps every thread of the same or a lower priority off its core, so a device's background thread
 * must then have a higher priority or another core.
 */
#ifndef SOFTNIC_OS_SCHEDULING_H
#define SOFTNIC_OS_SCHEDULING_H

#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <unistd.h>

/* Return whether @policy, with or without SCHED_RESET_ON_FORK, is SCHED_FIFO or SCHED_RR. */
static inline bool sn_is_realtime_policy(int policy)
{
	policy &= ~SCHED_RESET_ON_FORK;
	return policy == SCHED_FIFO || policy == SCHED_RR;
}

/* Return whether @tid is a thread of this process, or 0 for the caller. It may change errno. */
static inline bool sn_is_own_thread(pid_t tid)
{
	return !tid || !tgkill(getpid(), tid, 0);
}

/*
 * Return the real-time priority of the thread @tid, or of the caller if @tid is 0. Returns 0 if the
 * thread has none or does not exist.
 */
int sn_thread_priority(pid_t tid);

/*
 * Return the highest real-time priority among the other threads of this process, or 0 if none has
 * one. The caller must not be the main thread. If the process has more than two threads, this opens
 * a descriptor for a moment.
 */
int sn_highest_other_priority(void);

/*
 * Give the thread @tid, or the caller if @tid is 0, SCHED_FIFO and the highest priority that the
 * process's privilege allows. Returns whether the thread has a real-time priority afterwards.
 */
bool sn_thread_raise_priority(pid_t tid);

/* Let the thread @tid, or the caller if @tid is 0, run on every core of its cpuset. */
void sn_thread_unpin(pid_t tid);

/*
 * Ask for short time slices for the calling thread, unless its policy is not SCHED_OTHER.
 *
 * Since Linux 6.12 a thread that asks for short slices takes the core at once when it wakes.
 * Without that, a packet waits milliseconds behind a program that spins. Older kernels ignore it.
 */
void sn_thread_ask_for_short_slices(void);

#endif
