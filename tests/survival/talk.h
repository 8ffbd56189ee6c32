/*
 * A conversation over rdma_cm, in which every byte is checked. In each round the client WRITEs,
 * READs back, adds to a counter and SENDs; the server checks all that, and lays out an answer for
 * the client to READ. Calls may fail and the peer may vanish. Wrong data, a wrong completion or
 * event, and a hang abort. It needs only the public libraries, and frees all that it made.
 */
#ifndef TESTS_SURVIVAL_TALK_H
#define TESTS_SURVIVAL_TALK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum talk_stage {
	TALK_UNBORN,
	TALK_SERVER_STARTS,
	TALK_LISTENS,
	TALK_CLIENT_STARTS,
	TALK_DIALS,
	TALK_CONNECTED
};

enum talk_end {
	TALK_UNFINISHED,
	TALK_DONE,
	TALK_CALL_FAILED,
	TALK_REFUSED,
	TALK_PEER_LEFT,
	TALK_NOT_CALLED
};

/* It may lie in memory that both sides share with an observer. */
struct talk {
	uint16_t port;
	bool client_spins;
	void (*on_listening)(void); /* may be NULL */
	_Atomic uint32_t rounds;    /* may be lowered meanwhile */
	_Atomic uint32_t rounds_done;
	_Atomic enum talk_stage stage;
	_Atomic bool called_off; /* a server that has had no request may leave */
};

struct talk_result {
	enum talk_end end;
	const char *call; /* that failed, with @err */
	int err;
};

struct talk_result talk_serve(struct talk *talk);
struct talk_result talk_call(struct talk *talk);

#endif
