/*
 * The progress policy decides which thread moves a device's packets, and when. It makes no system
 * call, reads no clock and takes no lock: events and the time go in, and decisions come out.
 * progress.h declares the code that carries the decisions out.
 *
 * In interrupt mode, every packet wakes the background thread. That serves a program that blocks,
 * computes or spins on its own memory, at the price of a wakeup for each packet.
 *
 * In poll mode, the threads that poll a CQ receive the packets, and no packet wakes a thread. The
 * background thread wakes on a periodic tick, and returns to interrupt mode once the program has
 * stopped calling.
 *
 * The caller of every function holds the device's lock, unless the contract says otherwise.
 */
#ifndef SOFTNIC_DEVICE_POLICY_H
#define SOFTNIC_DEVICE_POLICY_H

#include "softnic/util/util.h"

/* All zeroes is the initial state, which is in interrupt mode. */
struct sn_policy {
	bool is_poll_mode;
	bool is_ending; /* The process is ending, so nothing may be held back. */
	/* Evidence that the program waits for packets without polling. It is 0 in poll mode. */
	unsigned int interrupt_score;
	uint64_t last_packet_ns;   /* sent or received, on any link */
	uint64_t last_datagram_ns; /* sent or received, by UDP */

	struct {
		bool has_several_cores;
		uint64_t last_poll_fds_ns; /* its last system call for its descriptors */
		uint64_t housekeeping_due_ns;
	} thread;

	/* What is held back, to leave together with later packets. */
	struct {
		uint64_t last_post_ns;	   /* the end of the last post that had requests to send */
		unsigned int stream_score; /* evidence that posts come as a stream */
		unsigned int batched_posts;
		uint64_t reply_due_ns; /* An ACK waits until then for the program's reply; or 0. */
		uint64_t backoff_until_ns; /* No post or reply is waited for before this time. */
	} hold;

	struct {
		uint64_t last_receive_ns;
		unsigned int polls_since_receive;
		/* A round of empty polls ends when its first CQ is polled again. */
		const void *round_first_cq;
		unsigned int round_polls;
		bool has_untimed_post; /* since the last receive */
	} poller;

	/* A poller that yields its core writes these without the lock. */
	_Atomic uint64_t last_call_ns;		  /* any verb */
	_Atomic uint64_t last_empty_poll_ns;	  /* 0 if the last poll found a completion */
	_Atomic uint64_t last_preemption_ns;	  /* A waiting poller was last off its core then. */
	_Atomic uint64_t last_long_preemption_ns; /* One was last off it for 100 us or more. */
};

/* What the background thread does between two passes over the NIC's work. */
struct sn_sleep_plan {
	bool polls_fds;	     /* It makes the system call that waits for its descriptors. */
	bool watches_socket; /* A datagram ends that wait. */
	bool yields_core;
};

/* What held when the background thread woke for a pass. */
struct sn_thread_pass {
	bool was_poll_mode;
	bool program_was_polling;
	bool reply_was_missing; /* An ACK still waited for the program's reply. */
};

enum sn_housekeeping {
	SN_HOUSEKEEPING_NOT_DUE,
	SN_HOUSEKEEPING_DUE,
	/* It is so late that a real-time thread of the program may have kept the core. */
	SN_HOUSEKEEPING_OVERDUE,
};

/* Events of any thread. */

/* Record that packets were sent or received through shared memory. */
void sn_policy_on_shm_traffic(struct sn_policy *policy, uint64_t now_ns);

/* Record that datagrams were sent or received through the UDP socket. */
void sn_policy_on_udp_traffic(struct sn_policy *policy, uint64_t now_ns);

/* Record that a verb returns to the program. */
void sn_policy_on_call(struct sn_policy *policy, uint64_t now_ns);

/*
 * Record that the program is about to sleep until an event, and go to interrupt mode. Returns true
 * if that changed the mode; the caller must then wake the background thread.
 */
bool sn_policy_expect_sleep(struct sn_policy *policy);

/* Record that the process is ending. From now on no post is batched and no ACK is held. */
void sn_policy_on_exit(struct sn_policy *policy);

/*
 * Return whether a verb that starts an earlier timer than the background thread's next wakeup must
 * wake that thread. If not, the pollers run the timers, or the thread does on a tick.
 */
bool sn_policy_thread_runs_timers(const struct sn_policy *policy);

/*
 * Return whether a poller reads the UDP socket, which costs it a system call. If not, the socket is
 * left to the background thread. @has_shm says whether the device has a shared-memory link.
 */
bool sn_policy_pollers_read_socket(const struct sn_policy *policy, bool has_shm, uint64_t now_ns);

/* Batching posts and holding ACKs. */

/*
 * Record a post whose requests go by UDP. Returns true if they wait to share a system call with
 * later posts, and false if the caller must transmit now.
 */
bool sn_policy_batch_post(struct sn_policy *policy, uint64_t now_ns);

/* Record the end of a post that had requests to send, whether or not they were batched. */
void sn_policy_end_post(struct sn_policy *policy, uint64_t now_ns);

/* Record a post that has not read the exact time, so that the next poll sees no gap before it. */
void sn_policy_on_untimed_post(struct sn_policy *policy);

/* Return whether any batched post waits to be sent. */
bool sn_policy_has_batch(const struct sn_policy *policy);

/* Record that the NIC transmits, which sends every batched post. */
void sn_policy_on_transmit(struct sn_policy *policy);

/*
 * Return whether an ACK may wait to leave with the program's reply. It may only if the background
 * thread is sure to wake soon, and to send the ACK if the program has not.
 */
bool sn_policy_may_hold_acks(const struct sn_policy *policy);

/* Polling a CQ, in the order of the calls. */

/* Record the start of a poll. Returns true if the poller must receive packets first. */
bool sn_policy_begin_poll(struct sn_policy *policy, bool cq_is_empty);

/* Record that a poller is about to receive packets. */
void sn_policy_on_poller_receive(struct sn_policy *policy, uint64_t now_ns);

/*
 * Return whether a poller that has found neither a packet nor a completion watches the
 * shared-memory rings for a moment before it returns. It does if all its other CQs were empty too.
 */
bool sn_policy_poller_spins(const struct sn_policy *policy, const void *cq, bool has_shm,
			    uint64_t now_ns);

/*
 * Record the result of a poll. @cq only tells one CQ from another, and is never read. Returns true
 * if the poller should yield its core.
 */
bool sn_policy_end_poll(struct sn_policy *policy, const void *cq, bool got_completions,
			bool got_packets, uint64_t now_ns);

/* Record that a poller that yielded at @start_ns has its core again. Needs no lock. */
void sn_policy_on_yield(struct sn_policy *policy, uint64_t start_ns, uint64_t now_ns);

/* The background thread's loop, in the order of the calls. */

/* Record that the background thread starts, and whether it may run on more than one core. */
void sn_policy_start_thread(struct sn_policy *policy, bool has_several_cores, uint64_t now_ns);

/*
 * Return how long the background thread sleeps, which is at most a second, and 0 if it spins.
 * @timer_ns is when the NIC's next timer is due, or SN_NEVER. @owes_heartbeat says whether a peer
 * waits for a heartbeat.
 */
uint64_t sn_policy_sleep_timeout_ns(const struct sn_policy *policy, uint64_t timer_ns,
				    bool owes_heartbeat, uint64_t now_ns);

/* Return whether a sender by shared memory must end a sleep of @timeout_ns. */
bool sn_policy_wants_shm_wakeup(const struct sn_policy *policy, uint64_t timeout_ns);

/*
 * Record that the background thread is about to sleep for @timeout_ns, which may be 0, and return
 * how it does so. @has_shm says whether the device has a shared-memory link.
 */
struct sn_sleep_plan sn_policy_begin_sleep(struct sn_policy *policy, uint64_t timeout_ns,
					   bool has_shm, uint64_t now_ns);

/*
 * Return the state that the decisions of one pass need. The background thread calls this as soon
 * as it has woken, because its work takes time and keeps the program from calling. @holds_acks says
 * whether the NIC has an ACK that waits.
 */
struct sn_thread_pass sn_policy_begin_pass(const struct sn_policy *policy, bool holds_acks,
					   uint64_t now_ns);

/* Leave poll mode if the program has stopped calling. This precedes the transmit of @pass. */
void sn_policy_review_poll_mode(struct sn_policy *policy, const struct sn_thread_pass *pass,
				uint64_t now_ns);

/* Return whether the background thread receives and runs the timers, or leaves that to a poller. */
bool sn_policy_thread_receives(const struct sn_policy *policy, uint64_t now_ns);

/*
 * Decide whether the background thread holds its ACKs for a reply of the program's, now that @pass
 * has received @one_sided_packets. Returns false if the thread must send every ACK.
 */
bool sn_policy_hold_for_reply(struct sn_policy *policy, const struct sn_thread_pass *pass,
			      uint64_t one_sided_packets, uint64_t now_ns);

/*
 * Record the end of @pass, which received @one_sided_packets, and enter poll mode if the program
 * polls. @holds_acks says whether an ACK still waits after the transmit.
 */
void sn_policy_end_pass(struct sn_policy *policy, const struct sn_thread_pass *pass,
			uint64_t one_sided_packets, bool holds_acks);

/*
 * Return how long the background thread stays away from the rings after a pass that received
 * @one_sided_packets, and that received and sent @moved_bytes in all.
 */
uint64_t sn_policy_linger_ns(const struct sn_policy *policy, uint64_t one_sided_packets,
			     uint64_t moved_bytes, uint64_t now_ns);

/* Return whether the housekeeping is due. If it is, the next one is due a second from now. */
enum sn_housekeeping sn_policy_begin_housekeeping(struct sn_policy *policy, uint64_t now_ns);

#endif
