/*
 * A descriptor from which libibverbs reads events, as it would from the kernel. It is a socket
 * pair, since events must be taken back without blocking; what that cannot hold waits in memory.
 */
#ifndef VERBS_PROVIDER_EVENT_PIPE_H
#define VERBS_PROVIDER_EVENT_PIPE_H

#include <sys/types.h>

#include "softnic/explain.h"

/* An async event as the kernel gives it. A completion event is only the first field. */
struct sn_event {
	uint64_t element;
	uint32_t type;
	uint32_t reserved;
};

/* Under the engine's lock. */
struct sn_event_pipe {
	struct sn_subject subject;
	int read_fd;	     /* the program's, and libibverbs closes it */
	ino_t read_identity; /* as the program may close it early, and reuse the number */
	int write_fd;
	size_t event_bytes;
	struct sn_event *waiting;
	size_t waiting_head;
	size_t waiting_tail;
	size_t capacity;
};

/* Returns 0 or an errno. */
int sn_event_pipe_init(struct sn_event_pipe *pipe, struct sn_subject subject, size_t event_bytes);
void sn_event_pipe_free(struct sn_event_pipe *pipe);

/* Returns false, with an explanation, if the event is lost for lack of memory. */
bool sn_event_pipe_push(struct sn_event_pipe *pipe, const void *element, uint32_t type);

/* The program has read an event, so there may be room for those that wait. */
void sn_event_pipe_refill(struct sn_event_pipe *pipe);

/* Whether @read_fd is still this pipe. */
bool sn_event_pipe_has_reader(const struct sn_event_pipe *pipe);

/* If it is, take back the unread events of @element. Returns how many there were. */
uint32_t sn_event_pipe_withdraw(struct sn_event_pipe *pipe, const void *element);

bool sn_event_pipe_has_unread(const struct sn_event_pipe *pipe);
bool sn_event_pipe_is_closed(const struct sn_event_pipe *pipe);

#endif
