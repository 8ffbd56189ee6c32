/*
 * A transfer over an rdma_cm connection on loopback, in which every byte is checked. In each round
 * the client WRITEs, READs the data back, adds to a counter and SENDs. The server checks all that,
 * and prepares an answer for the client to READ.
 *
 * A call that fails or a peer that vanishes is an outcome, which the caller judges. Wrong data, a
 * wrong completion or event, and a timeout call test_fail().
 */
#ifndef TESTS_HARNESS_PROGRAMS_TRANSFER_H
#define TESTS_HARNESS_PROGRAMS_TRANSFER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum transfer_stage {
	TRANSFER_NOT_STARTED,
	TRANSFER_SERVER_STARTING,
	TRANSFER_LISTENING,
	TRANSFER_CLIENT_STARTING,
	TRANSFER_CONNECTING,
	TRANSFER_CONNECTED
};

enum transfer_outcome {
	TRANSFER_UNFINISHED,
	TRANSFER_DONE,
	TRANSFER_CALL_FAILED,
	TRANSFER_REJECTED,
	TRANSFER_PEER_LEFT,
	TRANSFER_NO_REQUEST
};

/* The settings and progress of a transfer. Both sides may share it with an observer. */
struct transfer {
	uint16_t port;
	bool client_spins;
	void (*on_listening)(void); /* may be NULL */
	_Atomic uint32_t rounds;    /* may be lowered during the transfer */
	_Atomic uint32_t rounds_done;
	_Atomic enum transfer_stage stage;
	_Atomic bool is_cancelled; /* lets a server without a request return */
};

struct transfer_result {
	enum transfer_outcome outcome;
	const char *call; /* the call that failed with @err */
	int err;
};

/* Listen at @transfer->port, serve one client, free every object, and return the outcome. */
struct transfer_result transfer_run_server(struct transfer *transfer);

/* Connect to @transfer->port, run the rounds, free every object, and return the outcome. */
struct transfer_result transfer_run_client(struct transfer *transfer);

#endif
