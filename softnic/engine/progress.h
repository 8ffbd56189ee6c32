/*
 * Who moves the packets. The background thread is in one of two modes.
 *
 * Watching, it sleeps on the socket and does all the receiving. That serves a program that blocks,
 * computes or spins on its own memory, at the price of a wake-up for each packet.
 *
 * Parked, it leaves the socket to the threads that poll, so no packet wakes anybody. It looks in
 * every millisecond, and goes back to watching once the program has stopped calling.
 */
#ifndef SOFTNIC_ENGINE_PROGRESS_H
#define SOFTNIC_ENGINE_PROGRESS_H

#include <pthread.h>

#include "softnic/objects/cq.h"

struct sn_engine;

/* Under the engine's lock, but for the atomics. */
struct sn_progress {
	pthread_t thread;
	int doorbell_fd; /* an epoll set of @kick_fd and the daemon's socket */
	int kick_fd;
	bool parked;
	bool stopping;
	bool ending;	  /* the process is on its way out, so no ACK may wait */
	uint64_t wake_ns; /* when the thread wakes by itself; 0 while it is awake or kicked */
	/* Evidence that the program waits for packets without polling. The thread parks at 0. */
	unsigned int absence;
	uint64_t last_packet_ns;
	uint64_t reply_due_ns;	/* the watching thread holds an ACK until then; or 0 */
	uint64_t next_guess_ns; /* no reply came for the last such ACK, so hold none before this */

	_Atomic uint64_t last_call_ns;	  /* any verb */
	_Atomic uint64_t last_waiting_ns; /* a poll that found nothing; 0 if the last found some */
	_Atomic uint64_t last_receive_ns; /* a look at the socket */
};

/* These two return 0, or an errno with the cause. */
int sn_progress_open(struct sn_progress *progress, int daemon_fd, struct sn_why *why);
int sn_progress_start(struct sn_engine *engine, struct sn_why *why);

/* Without the lock. */
void sn_progress_stop(struct sn_engine *engine);
void sn_progress_close(struct sn_progress *progress);

/* ibv_poll_cq(). It takes the lock itself, and only if that can be of use. */
int sn_progress_poll(struct sn_engine *engine, struct sn_cq *cq, int max, struct ibv_wc *wcs);

/* The rest are called with the lock held. */

/* The program has armed a CQ, so it is about to sleep. */
void sn_progress_expect_sleep(struct sn_engine *engine);

/* Send every ACK that waits, and hold none from now on. */
void sn_progress_end(struct sn_engine *engine);

/* Take in what has arrived, and run the timers. Returns the number of datagrams read. */
unsigned int sn_progress_receive(struct sn_engine *engine);

/* Send what is ready. With @hold_acks, a plain ACK may wait to leave with the program's reply. */
void sn_progress_transmit(struct sn_engine *engine, bool hold_acks);

/* Wake the background thread. */
void sn_progress_kick(struct sn_progress *progress);

/* Take the lock, and set the NIC's time. */
void sn_progress_lock(struct sn_engine *engine);
void sn_progress_unlock(struct sn_engine *engine);

#endif
