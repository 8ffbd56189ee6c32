/*
 * A descriptor from which libibverbs reads events, as it would from the kernel. It is a socket
 * pair, since events must be taken back without blocking; what that cannot hold waits in memory.
 */
#ifndef VERBS_PROVIDER_EVENT_PIPE_H
#define VERBS_PROVIDER_EVENT_PIPE_H

#include <sys/types.h>

#include "softnic/util/list.h"
#include "softnic/util/log.h"

/* An async event as the kernel gives it. A completion event is only the first field. */
struct sn_event {
	uint64_t element;
	uint32_t type;
	uint32_t reserved;
};

/* The list on which the object of @event has its waiting events, or NULL if it has none. */
typedef struct sn_list *sn_event_list_finder(const struct sn_event *event);

/* Under the device's lock. */
struct sn_event_pipe {
	struct sn_subject subject;
	int read_fd;	     /* the program's, and libibverbs closes it */
	ino_t read_identity; /* as the program may close it early, and reuse the number */
	int write_fd;
	size_t event_bytes;
	sn_event_list_finder *find_list;
	struct sn_list waiting; /* oldest first, and all newer than those in the socket */
	/* Room for waiting events that is taken at the start, as memory may run out later. */
	struct sn_waiting_event *reserve;
	size_t reserve_touched;
	struct sn_list reserve_free;
};

/* Each event takes @event_bytes of a struct sn_event. Returns 0 or an errno. */
int sn_event_pipe_init(struct sn_event_pipe *pipe, struct sn_subject subject, size_t event_bytes,
		       sn_event_list_finder *find_list);
void sn_event_pipe_free(struct sn_event_pipe *pipe);

/* Returns false, with an explanation, if the event is lost for lack of memory. */
bool sn_event_pipe_push(struct sn_event_pipe *pipe, const void *element, uint32_t type);

/* Send some of the waiting events. Call it after each read, and after the socket was drained. */
void sn_event_pipe_refill(struct sn_event_pipe *pipe);

/* Whether @read_fd is still this pipe. */
bool sn_event_pipe_has_reader(const struct sn_event_pipe *pipe);

/* Move the socket's events into memory, so that they can be taken back. It needs its reader. */
void sn_event_pipe_drain(struct sn_event_pipe *pipe);

/* Forget the waiting events on an object's @list. Returns how many there were. */
uint32_t sn_event_pipe_forget(struct sn_event_pipe *pipe, struct sn_list *list);

bool sn_event_pipe_has_unread(const struct sn_event_pipe *pipe);

#endif
