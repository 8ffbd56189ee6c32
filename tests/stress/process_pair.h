/* The server and the client of a transfer, as children of a process that never opens the device. */
#ifndef TESTS_STRESS_PROCESS_PAIR_H
#define TESTS_STRESS_PROCESS_PAIR_H

#include "tests/harness/programs/transfer.h"
#include "tests/harness/verbs/process.h"

struct process {
	struct process_pair *pair;
	pid_t pid;
	bool is_killed;
	void (*restrict_resources)(bool on); /* called around the transfer; may be NULL */
	struct transfer_result result;
	unsigned int explanations;
};

/* It lies in shared memory, so the parent sees the progress and the results of both children. */
struct process_pair {
	struct transfer transfer;
	struct process server, client;
};

/*
 * Return a new pair. From now on a failure aborts, and this process adopts every daemon that its
 * children start.
 */
struct process_pair *process_pair_create(void);

/* Prepare @pair for a new transfer of @rounds rounds. Neither of its processes may be running. */
void process_pair_reset(struct process_pair *pair, uint32_t rounds);

/* Fork the child that runs @process, which is the server or the client of a pair. */
void process_start(struct process *process);

/* Wait until the transfer has reached @stage, or @process has ended. */
void process_pair_await(struct process_pair *pair, enum transfer_stage stage,
			const struct process *process);

/*
 * Wait for the processes that were started. Fails unless each exits with status 0, or was marked
 * ->is_killed and died of SIGKILL.
 */
void process_pair_finish(struct process_pair *pair);

/* Return whether both processes finished their transfer. */
bool process_pair_succeeded(const struct process_pair *pair);

/* Run a new transfer in @pair, and fail unless it succeeds with no explanation from softnic. */
void process_pair_expect_success(struct process_pair *pair);

/* Kill and reap the daemons that this process has adopted, and return their number. */
unsigned int kill_daemons(void);

/*
 * Wait until this process has no child left and its network namespace has no Unix or UDP socket.
 * Fails if that takes too long.
 */
void expect_nothing_left(void);

#endif
