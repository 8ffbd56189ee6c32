/* The two sides of a talk, each a child of a process that never opens the device. */
#ifndef TESTS_SURVIVAL_MATCH_H
#define TESTS_SURVIVAL_MATCH_H

#include "tests/survival/talk.h"
#include "tests/verbs/fixture/process.h"

struct side {
	struct match *match;
	pid_t pid;
	bool is_killed;
	void (*handicap)(bool on); /* around its talk; may be NULL */
	struct talk_result result;
	unsigned int explanations;
};

/* In shared memory. */
struct match {
	struct talk talk;
	struct side server, client;
};

/* Become the parent of every daemon that our children start. */
struct match *match_create(void);

void match_reset(struct match *match, uint32_t rounds);
void side_start(struct side *side);

/* Until the talk has reached @stage, or @side has ended. */
void match_await(struct match *match, enum talk_stage stage, const struct side *side);

/* Wait for the sides that were started. Only one that was killed may die. */
void match_finish(struct match *match);

bool match_went_well(const struct match *match);

/* Two new programs must talk without a word from softnic. */
void match_expect_normal(struct match *match);

/* Returns how many there were. It touches only our own children. */
unsigned int kill_daemons(void);

/* Wait until the daemons have left, and then no socket of softnic's may remain. */
void expect_nothing_left(void);

#endif
