/* The two sides of a talk, each a child of a process that never opens the device. */
#ifndef TESTS_STRESS_PROCESS_PAIR_H
#define TESTS_STRESS_PROCESS_PAIR_H

#include "tests/harness/programs/transfer.h"
#include "tests/harness/verbs/process.h"

struct process {
	struct process_pair *pair;
	pid_t pid;
	bool is_killed;
	void (*restrict_resources)(bool on); /* around its talk; may be NULL */
	struct transfer_result result;
	unsigned int explanations;
};

/* In shared memory. */
struct process_pair {
	struct transfer transfer;
	struct process server, client;
};

/* Become the parent of every daemon that our children start. */
struct process_pair *process_pair_create(void);

void process_pair_reset(struct process_pair *pair, uint32_t rounds);
void process_start(struct process *process);

/* Until the talk has reached @stage, or @process has ended. */
void process_pair_await(struct process_pair *pair, enum transfer_stage stage,
			const struct process *process);

/* Wait for the sides that were started. Only one that was killed may die. */
void process_pair_finish(struct process_pair *pair);

bool process_pair_succeeded(const struct process_pair *pair);

/* Two new programs must talk without a word from softnic. */
void process_pair_expect_success(struct process_pair *pair);

/* Returns how many there were. It touches only our own children. */
unsigned int kill_daemons(void);

/* Wait until the daemons have left, and then no socket of softnic's may remain. */
void expect_nothing_left(void);

#endif
