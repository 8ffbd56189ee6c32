/*
 * A conversation over rdma_cm, in which every byte is checked. In each round the client WRITEs,
 * READs back, adds to a counter and SENDs; the server checks all that, and lays out an answer for
 * the client to READ. Calls may fail and the peer may vanish. Wrong data, a wrong completion or
 * event, and a hang abort. It needs only the public libraries, and frees all that it made.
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

/* It may lie in memory that both sides share with an observer. */
struct transfer {
	uint16_t port;
	bool client_spins;
	void (*on_listening)(void); /* may be NULL */
	_Atomic uint32_t rounds;    /* may be lowered meanwhile */
	_Atomic uint32_t rounds_done;
	_Atomic enum transfer_stage stage;
	_Atomic bool is_cancelled; /* a server that has had no request may leave */
};

struct transfer_result {
	enum transfer_outcome end;
	const char *call; /* that failed, with @err */
	int err;
};

struct transfer_result transfer_run_server(struct transfer *transfer);
struct transfer_result transfer_run_client(struct transfer *transfer);

#endif
