/* Connecting to the host daemon, for a lease or for a single request. */
#ifndef SOFTNIC_HOST_CONNECT_H
#define SOFTNIC_HOST_CONNECT_H

#include "softnic/host/protocol.h"

/* Which daemon to connect to. Each user has one for each UDP port. */
struct sn_daemon_address {
	uint32_t uid; /* The daemon's user, as seen from outside the user namespace. */
	uint16_t port;
	const char *program; /* The daemon's executable, or NULL if it must not be started. */
};

/*
 * Connect to the daemon at @address, and store the non-blocking socket in *@fd. If no daemon runs
 * and @address names a program, start that program first.
 *
 * Returns 0, or an errno with *@fd set to -1. EAGAIN means that another attempt may succeed. Any
 * other errno has its cause in @why, and ECONNREFUSED means that no daemon runs and none may be
 * started.
 */
int sn_daemon_connect(const struct sn_daemon_address *address, int *fd, struct sn_why *why);

/* A request that consists of one message to the daemon and one answer. */
struct sn_daemon_request {
	struct sn_hello hello;
	const void *body; /* It follows @hello in the message, and has at most SN_MAX_BODY_BYTES. */
	size_t body_bytes;
	int sent_fd;  /* A descriptor to send with @hello, or -1. */
	void *answer; /* The answer is stored here, and must have exactly @answer_bytes. */
	size_t answer_bytes;
	int received_fd; /* Set to the descriptor that came with the answer, or to -1. */
};

/*
 * Send @request to the daemon at @address on a connection of its own, and wait for the answer. The
 * caller closes @request->received_fd.
 *
 * Returns 0 or an errno: ECONNREFUSED if no daemon runs or it hung up without answering, ETIMEDOUT
 * after two seconds, EPROTO if the answer has the wrong length, or an error of sn_daemon_connect().
 */
int sn_daemon_request(const struct sn_daemon_address *address, struct sn_daemon_request *request);

/*
 * Call sn_daemon_request() for the daemon of @port that a device would use, without starting one.
 * If @key belongs to another user's run, that user's daemon is asked first.
 */
int sn_daemon_request_in_run(uint16_t port, const struct sn_run_key *key,
			     struct sn_daemon_request *request);

/*
 * Return whether @key belongs to a `softnic run` that another user began. The caller should then
 * try that user's daemon before its own.
 */
bool sn_has_changed_user(const struct sn_run_key *key);

#endif
