/* Reaching the right host daemon, for a lease or for a single request. */
#ifndef SOFTNIC_HOST_CONNECT_H
#define SOFTNIC_HOST_CONNECT_H

#include "softnic/host/protocol.h"

struct sn_daemon_address {
	uint32_t uid; /* outside the user namespace */
	uint16_t port;
	const char *program; /* the daemon's file, if it may be started; or NULL */
};

/*
 * Connect *@fd to the daemon at @address. Returns 0, or an errno with the cause. That is
 * ECONNREFUSED if none runs and none may be started, and EAGAIN for what another try may cure.
 */
int sn_daemon_connect(const struct sn_daemon_address *address, int *fd, struct sn_why *why);

/* One message each way. */
struct sn_daemon_request {
	struct sn_hello hello;
	int sent_fd; /* or -1 */
	void *answer;
	size_t answer_bytes;
	int received_fd; /* set to a descriptor that came with the answer, or to -1 */
};

/*
 * Make @request of the daemon at @address. Returns 0 or an errno, which is ECONNREFUSED if no
 * daemon runs or it hung up without an answer, and ETIMEDOUT after two seconds.
 */
int sn_daemon_request(const struct sn_daemon_address *address, struct sn_daemon_request *request);

/* Whether @key is of a run that another user began, whose daemon must then be tried first. */
bool sn_has_changed_user(const struct sn_run_key *key);

#endif
