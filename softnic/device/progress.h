/*
 * The code that moves a device's packets, in the program's threads and in the background thread.
 * It reads the clock, takes the lock and makes the system calls; policy.h makes the decisions.
 */
#ifndef SOFTNIC_DEVICE_PROGRESS_H
#define SOFTNIC_DEVICE_PROGRESS_H

#include <pthread.h>

#include "softnic/core/objects/cq.h"
#include "softnic/device/policy.h"

struct sn_device;
struct sn_fd_move;

/* The device's lock guards all of it, except for the policy's atomics. */
struct sn_progress {
	pthread_t thread;
	int wakeup_fd; /* an epoll set of @event_fd and the Unix sockets */
	int event_fd;  /* Other threads of the process write to it to wake the background thread. */
	_Atomic bool thread_wants_lock; /* The background thread holds the lock, or waits for it. */
	bool stopping;
	bool must_pause;    /* A descriptor is about to get another number. */
	bool is_paused;	    /* The thread uses no descriptor, as it has paused or ended. */
	bool awaits_daemon; /* The daemon died, and only another process may start the next. */
	uint64_t wake_ns;   /* when the thread's sleep times out; 0 if it is awake or being woken */
	uint64_t last_backlog; /* for sn_backlog_expire() */
	/* A bit for each QPN block whose process owes a heartbeat. */
	uint64_t late_peers[SN_QPN_BLOCKS / 64];
	struct sn_policy policy;
};

/* lock.c: taking the device's lock. device.h declares how a verb enters and leaves. */

/* Take the device's lock, and set the NIC's time from the clock. */
void sn_progress_lock(struct sn_device *device);

/* Take the device's lock without reading the clock, so the NIC's time may be old. */
void sn_progress_lock_untimed(struct sn_device *device);

/* Release the device's lock, and restore the caller's errno and cancellation state. */
void sn_progress_unlock(struct sn_device *device);

/*
 * Release the device's lock at the end of a verb. This wakes the background thread if the verb has
 * started a timer that the thread would sleep past.
 */
void sn_progress_end_verb(struct sn_device *device);

/*
 * Go to interrupt mode, because the program is about to sleep until an event. The caller holds the
 * device's lock.
 */
void sn_progress_expect_sleep(struct sn_device *device);

/* txrx.c: transmitting and receiving. */

/*
 * Send all that is ready, batched posts included. With @hold_acks, a plain ACK may wait to leave
 * with the program's reply if the policy allows that. The caller holds the device's lock.
 */
void sn_progress_transmit(struct sn_device *device, bool hold_acks);

/*
 * Receive from shared memory, and with @from_socket from the UDP socket too, and run the timers
 * that are due. The caller holds the device's lock. Returns whether any packet had arrived.
 */
bool sn_progress_receive(struct sn_device *device, bool from_socket);

/*
 * Return when the next timer of the NIC, of its injected faults or of the switch is due, or
 * SN_NEVER. The caller holds the device's lock.
 */
uint64_t sn_progress_deadline_ns(const struct sn_device *device);

/* Send every request and ACK that is held back. The caller holds the device's lock. */
void sn_progress_flush(struct sn_device *device);

/*
 * Send everything that is held back, and hold nothing from now on, because the process or the
 * device is ending. The caller holds the device's lock.
 */
void sn_progress_end(struct sn_device *device);

/* poll.c: polling a CQ. */

/*
 * Do the work of ibv_poll_cq(): move packets, and copy up to @max completions of @cq to @wcs. The
 * caller must not hold the device's lock, and may lose its core if the CQ is empty. Returns the
 * number of completions, or a negative value if the CQ has overrun or the caller is a forked child.
 */
int sn_progress_poll(struct sn_device *device, struct sn_cq *cq, int max, struct ibv_wc *wcs);

/* thread.c, start.c and priority.c: the background thread. */

/*
 * Start the background thread, and wait until it has opened its I/O back end. The caller must not
 * hold the device's lock. Returns 0, or an errno with the cause in @why.
 */
int sn_progress_start(struct sn_device *device, struct sn_why *why);

/* Stop the background thread and join it. The caller must not hold the device's lock. */
void sn_progress_stop(struct sn_device *device);

/*
 * Run the background thread's loop. The caller holds the device's lock, which is released during
 * each sleep. Returns when the thread is stopped, has lost its descriptors, or is the last thread
 * of the process.
 */
void sn_progress_thread_loop(struct sn_device *device);

/*
 * A thread of the program is about to get a real-time policy, so give the background thread the
 * highest priority that is allowed, and every core. Any thread may call this, with or without the
 * lock. It does nothing if no device is open.
 */
void sn_progress_before_realtime(void);

/* Whether all the program's threads have ended, and only the background threads are left. */
bool sn_progress_has_program_ended(void);

/*
 * Give the calling background thread the highest priority that is allowed, and every core, if a
 * thread of the program has a real-time priority that is not below its own. It checks only the main
 * thread unless @of_all_threads is set, which is slower.
 */
void sn_progress_update_priority(bool of_all_threads);

/* wakeup.c: what wakes the background thread, other than the UDP socket and its timeout. */

/*
 * Create the epoll set and the eventfd, before the background thread starts. Returns 0, or an errno
 * with the cause in @why; the caller must call sn_wakeup_close() in either case.
 */
int sn_wakeup_open(struct sn_device *device, struct sn_why *why);

/* Close the epoll set and the eventfd. The background thread must not be running. */
void sn_wakeup_close(struct sn_progress *progress);

/* Wake the background thread if it sleeps. The caller holds the device's lock. */
void sn_progress_wake_thread(struct sn_progress *progress);

/*
 * Handle each descriptor of the epoll set that is ready. Only the background thread may call this,
 * with the device's lock held. The lock is released for a while if the daemon has died.
 */
void sn_wakeup_dispatch(struct sn_device *device);

/* Apply @move to the epoll set and to the descriptors in it. The device must be paused. */
void sn_wakeup_renumber(struct sn_device *device, struct sn_fd_move *move);

/*
 * Give a heartbeat, which also reads the daemon's connection, and replace the daemon if it has
 * died. Only the background thread may call this, with the device's lock held.
 */
void sn_progress_catch_up(struct sn_device *device);

/*
 * Join or start a daemon in place of one that has died. Only the background thread may call this,
 * with the device's lock held. The lock is released meanwhile.
 */
void sn_progress_replace_daemon(struct sn_device *device);

#endif
