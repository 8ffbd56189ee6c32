/*
 * What the drivers share. A driver is the main program of an exercise. It plays the peer, calls the
 * student's functions with seeded data, and verifies what they did.
 *
 * Both ends are in one thread, so a driver finds the same mistake at the same place in every run.
 */
#ifndef EXERCISES_DRIVER_H
#define EXERCISES_DRIVER_H

#include "common.h"

/* What the student's code has done on the sides that were given to driver_watch(). */
struct driver_counts {
	unsigned int sends, signaled_sends; /* posted since driver_begin_call() */
	unsigned int receives;		    /* posted and not yet polled */
};

extern struct driver_counts driver_counts;

/* If this is set, it sees each send request of a watched side before the device does. */
extern void (*driver_before_send)(const struct ibv_send_wr *wr);

/*
 * Parses the command line as start_lesson() does, and takes the seed from SOFTNIC_SEED. From now
 * on, an exit or a fatal signal inside a call of the student's code prints which call that was.
 */
struct options driver_start(int argc, char **argv);

/* Counts the posts and the polls on @side in driver_counts. */
void driver_watch(struct side *side);

/* Announces a call of the student's code. @format describes the call, as for printf(). */
void driver_begin_call(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Exits with a hint if the call has returned without polling the completions of its sends. */
void driver_end_call(void);

/* Exits with a hint, which is given as for printf(). */
_Noreturn void driver_reject(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define DRIVER_EXPECT(condition, ...) ((condition) ? (void)0 : driver_reject(__VA_ARGS__))

/* Returns a seeded number from @low to @high. */
uint32_t driver_random(uint32_t low, uint32_t high);

/* Fills @len_bytes at @to with seeded bytes. */
void driver_fill(void *to, size_t len_bytes);

/*
 * Returns the address by which a peer reaches @memory. It is no valid pointer, so the student's
 * code cannot take a short cut through the process's memory.
 */
uint64_t driver_remote_addr(const void *memory);

/*
 * Registers memory in the PD of @side, with local write access and the remote @access. If @access
 * is not 0, the MR has the addresses of driver_remote_addr(). Exits on failure.
 */
struct ibv_mr *driver_register(struct side *side, void *memory, size_t len_bytes, int access);

/* Deregisters @mr. Exits on failure. */
void driver_deregister(struct ibv_mr *mr);

/* Posts a receive for the @len_bytes at @offset in the buffer of @side. */
void driver_post_receive(struct side *side, size_t offset, uint32_t len_bytes);

/* Posts @wr, signaled, with the first @len_bytes of the buffer of @side as its one SGE. */
void driver_post_send(struct side *side, struct ibv_send_wr wr, uint32_t len_bytes);

/* Waits for a send and a receive of @side to complete, and returns the receive's completion. */
struct ibv_wc driver_await_reply(struct side *side);

#endif
