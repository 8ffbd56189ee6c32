/*
 * The set-up that first_exchange.c and qp_states.c spell out, for the lessons that follow them.
 *
 * Those lessons play both ends in one process, so that they read from top to bottom. The ends share
 * no verbs object, and all that passes between their QPs goes through the NIC as packets.
 */
#ifndef EXAMPLES_COMMON_H
#define EXAMPLES_COMMON_H

#include <infiniband/verbs.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum {
	PORT = 1,
	QUEUE_DEPTH = 4,
	MAX_SGES = 3,
	BUFFER_BYTES = 8192,
	TIMEOUT_MS = 30000,
};

struct options {
	const char *device; /* NULL for the first */
	uint8_t gid_index;
	unsigned int device_offset; /* how far after that device the one to open is listed */
	int queue_depth;       /* of the send queue, the receive queue and each half of the CQ */
	uint32_t inline_bytes; /* the most that a request may carry with IBV_SEND_INLINE */
};

/* One end of a connection. */
struct side {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq; /* for both queues */
	struct ibv_qp *qp;
	struct ibv_mr *mr;  /* covers the buffer, and gives a peer no access */
	uint32_t first_psn; /* of the packets that it sends */
	union ibv_gid gid;
	uint8_t gid_index;
	uint8_t rnr_retry; /* 7, unless the lesson changes it before the QP goes to RTS */
	_Alignas(8) char buffer[BUFFER_BYTES];
};

/* Prints @message on stderr, and exits with a failure. */
_Noreturn void give_up(const char *message);

/* Exits with @message unless @condition is true. */
static inline void require(bool condition, const char *message)
{
	if (!condition)
		give_up(message);
}

/* Parses the command line, [-d DEVICE] [-g GID_INDEX], and exits if it is wrong. */
struct options start_lesson(int argc, char **argv);

/* Returns the time in milliseconds, for measuring how long something takes. */
double now_ms(void);

/* Opens the device that @options names, or else the first one. Exits on failure. */
struct ibv_context *open_device(struct options options);

/* Returns the IP address that the chosen GID holds, with port 0. Exits on failure. */
struct sockaddr_storage address_of_device(struct options options);

/* Opens the device and creates the side's PD and MR, for a lesson that makes its own CQ and QP. */
void open_side_without_queues(struct side *side, struct options options);

/* Destroys the side's MR and PD, and closes its device. The lesson has destroyed its queues. */
void close_side_without_queues(struct side *side);

/* Opens the device and creates the side's objects. Its QP is in RESET, and its buffer is zeroed. */
void open_side(struct side *side, struct options options, enum ibv_qp_type type);

/* Destroys the side's objects, and closes its device. */
void close_side(struct side *side);

/* Takes an RC QP from RESET to RTR, with a path MTU of 1024. */
void make_ready_to_receive(struct side *side, const struct side *peer);

/* Takes an RC QP from RTR to RTS. */
void make_ready_to_send(struct side *side);

/* Takes the RC QPs of two sides from RESET to RTS. */
void connect_sides(struct side *a, struct side *b);

/* Opens two sides, and takes their RC QPs to RTS. */
void open_connection(struct side *a, struct side *b, struct options options);

/* Returns the state that ibv_query_qp() reports for @qp. */
enum ibv_qp_state state_of(struct ibv_qp *qp);

/* Posts a SEND of @sge, with IBV_SEND_SIGNALED and @flags. send_recv.c explains the request. */
void post_signaled_send(struct ibv_qp *qp, struct ibv_sge sge, unsigned int flags);

/* Waits for the next completion on @cq, and returns it. Exits unless it has @status. */
struct ibv_wc await_completion(struct ibv_cq *cq, enum ibv_wc_status status);

/* Waits at most @timeout_ms for @fd to have something to read, and returns whether it has. */
bool is_readable(int fd, int timeout_ms);

/* Returns the address of element @index, for a lesson whose buffer is an array of numbers. */
uint64_t *number_at(struct side *side, uint64_t index);

/* Posts a receive for element @index of that array, with @index as its wr_id. */
void post_number_receive(struct side *side, uint64_t index);

/* Sends @number from the array's last element, with @flags, and waits for the completion. */
void send_number(struct side *side, uint64_t number, unsigned int flags);

#endif
