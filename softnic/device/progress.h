/*
 * Who moves the packets. The background thread is in one of two modes.
 *
 * Watching, it sleeps on the socket, and asks those who write to our rings for a knock. That serves
 * a program that blocks, computes or spins on its own memory, at the price of a wake-up for each
 * packet.
 *
 * Parked, it leaves the rings to the threads that poll, so no packet wakes anybody; and the socket
 * too while that is busy, as reading it costs a poller a system call. It looks in every
 * millisecond, and goes back to watching once the program has stopped calling.
 */
#ifndef SOFTNIC_DEVICE_PROGRESS_H
#define SOFTNIC_DEVICE_PROGRESS_H

#include <pthread.h>

#include "softnic/core/objects/cq.h"

/* Whoever spins, and has seen no packet for this long, offers its core to those with work. */
#define SN_QUIET_NS (25 * SN_US_NS)

/* After packets were held back in vain, none are for this long. */
#define SN_WRONG_GUESS_NS (20 * SN_MS_NS)

struct sn_device;
struct sn_fd_move;

/* Under the device's lock, but for the atomics. */
struct sn_progress {
	pthread_t thread;
	int wakeup_fd; /* an epoll set of @kick_fd, and the Unix sockets */
	int kick_fd;
	bool parked;
	bool stopping;
	bool must_pause;    /* a descriptor is about to get another number */
	bool is_paused;	    /* the thread uses no descriptor until that is over, or has ended */
	bool awaits_daemon; /* the last one died, and only another process may start the next */
	bool ending;	    /* the process is on its way out, so no ACK may wait */
	uint64_t wake_ns;   /* when the thread wakes by itself; 0 while it is awake or kicked */
	/* Evidence that the program waits for packets without polling. The thread parks at 0. */
	unsigned int absence;
	uint64_t last_backlog;			 /* for sn_backlog_expire() */
	uint64_t late_peers[SN_QPN_BLOCKS / 64]; /* a bit for each range that owes a heartbeat */
	uint64_t last_packet_ns;
	uint64_t last_datagram_ns; /* sent or received */
	uint64_t last_glance_ns;   /* the thread's last system call for its descriptors */
	uint64_t last_post_ns;	   /* the end of the last post that had requests to send */
	unsigned int streak;	   /* evidence that such posts come as a stream */
	unsigned int held_posts;
	bool has_waited;       /* a poll has found nothing since then */
	uint64_t last_look_ns; /* a poller's, for packets */
	unsigned int polls_since_look;
	/* A round of empty polls, which ends when its first CQ comes again. */
	const struct sn_cq *first_idle_cq;
	unsigned int idle_polls;
	uint64_t reply_due_ns;	/* the watching thread holds an ACK until then; or 0 */
	uint64_t next_guess_ns; /* holding packets back was in vain, so do not before this */

	_Atomic uint64_t last_call_ns;	  /* any verb */
	_Atomic uint64_t last_waiting_ns; /* a poll that found nothing; 0 if the last found some */
	_Atomic unsigned int yielders;	  /* pollers that have lent out their core */
	_Atomic uint64_t crowded_ns;	  /* when a waiting poller was last off its core */
	_Atomic uint64_t
		long_wait_ns; /* when one was last off it for longer than we ever take it */
};

/* These two return 0, or an errno with the cause. */
int sn_wakeup_open(struct sn_device *device, struct sn_why *why);
int sn_progress_start(struct sn_device *device, struct sn_why *why);

/* Without the lock. */
void sn_progress_stop(struct sn_device *device);
void sn_wakeup_close(struct sn_progress *progress);

/*
 * A thread of the program is about to get a real-time policy, so give the background thread the
 * highest priority that is allowed, and every core. Any thread may call this, with or without the
 * lock. It does nothing if no device is open.
 */
void sn_progress_before_realtime(void);

/*
 * The same, for the background thread to call, if a thread already has a real-time priority that is
 * not below its own. It looks only at the main thread unless @of_all_threads, which is slower.
 */
void sn_progress_update_priority(bool of_all_threads);

/* ibv_poll_cq(). It takes the lock itself, and only if that can be of use. */
int sn_progress_poll(struct sn_device *device, struct sn_cq *cq, int max, struct ibv_wc *wcs);

/* The rest are called with the lock held. */

/* The program has armed a CQ, so it is about to sleep. */
void sn_progress_expect_sleep(struct sn_device *device);

/* Send every request and ACK that is held back. */
void sn_progress_flush(struct sn_device *device);

/* Send every ACK that waits, and hold none from now on. */
void sn_progress_end(struct sn_device *device);

/* Take in what has arrived, and run the timers. Returns whether anything had. */
bool sn_progress_receive(struct sn_device *device, bool from_socket);

/* When the next timer is due, the faults' included. */
uint64_t sn_progress_deadline_ns(const struct sn_device *device);

bool sn_progress_is_socket_busy(const struct sn_device *device);

/* The background thread's work, until it is stopped. */
void sn_progress_serve(struct sn_device *device);
void sn_wakeup_answer(struct sn_device *device);

/* Update the numbers of the epoll set, and of the descriptors in it. */
void sn_wakeup_renumber(struct sn_device *device, struct sn_fd_move *move);

/* Give a heartbeat, which reads the daemon's connection too, and replace a daemon that has died. */
void sn_progress_catch_up(struct sn_device *device);

/* Join or start a daemon in place of a dead one. It lets go of the lock meanwhile. */
void sn_progress_replace_daemon(struct sn_device *device);

/* Send what is ready. With @hold_acks, a plain ACK may wait to leave with the program's reply. */
void sn_progress_transmit(struct sn_device *device, bool hold_acks);

/* Wake the background thread. */
void sn_progress_kick(struct sn_progress *progress);

/* Take the lock, and set the NIC's time. */
void sn_progress_lock(struct sn_device *device);
void sn_progress_lock_untimed(struct sn_device *device);
void sn_progress_unlock(struct sn_device *device);

/* Unlock at the end of a call of the program's. */
void sn_progress_return(struct sn_device *device);

static inline void sn_publish(_Atomic uint64_t *when_ns, uint64_t value)
{
	atomic_store_explicit(when_ns, value, memory_order_relaxed);
}

static inline bool sn_was_within(uint64_t when_ns, uint64_t span_ns, uint64_t now_ns)
{
	return when_ns + span_ns > now_ns;
}

#endif
