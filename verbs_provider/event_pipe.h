/*
 * A descriptor from which libibverbs reads events, as it would from the kernel. It is a socket
 * pair, because softnic must be able to withdraw unread events without blocking. Events that do not
 * fit in the socket wait in memory.
 *
 * The device's lock protects a pipe, and the caller of every function here holds it.
 */
#ifndef VERBS_PROVIDER_EVENT_PIPE_H
#define VERBS_PROVIDER_EVENT_PIPE_H

#include <sys/types.h>

#include "softnic/util/list.h"
#include "softnic/util/log.h"

/* An async event in the kernel's format. A completion event consists of the first field only. */
struct sn_event {
	uint64_t element;
	uint32_t type;
	uint32_t reserved;
};

/* Returns the list of waiting events of the object of @event, or NULL for an event of the port. */
typedef struct sn_list *sn_event_list_finder(const struct sn_event *event);

struct sn_event_pipe {
	struct sn_subject subject;
	int read_fd;	     /* the program's end, which libibverbs closes */
	ino_t read_identity; /* its inode, as the program may close it and reuse the number */
	int write_fd;
	bool is_ending; /* reads fail once the program has read every event */
	size_t event_bytes;
	sn_event_list_finder *find_list;
	struct sn_list waiting; /* oldest first, and all newer than those in the socket */
	/* Storage for waiting events. It is allocated in advance, as memory may run out later. */
	struct sn_waiting_event *reserve;
	size_t reserve_touched;
	struct sn_list reserve_free;
};

/*
 * Create the socket pair of @pipe. Each event is the first @event_bytes of a struct sn_event, and
 * warnings are about @subject. Returns 0 or an errno.
 */
int sn_event_pipe_init(struct sn_event_pipe *pipe, struct sn_subject subject, size_t event_bytes,
		       sn_event_list_finder *find_list);

/* Close softnic's end of @pipe, and free the waiting events. The program's end stays open. */
void sn_event_pipe_free(struct sn_event_pipe *pipe);

/*
 * Queue an event of @type for the verbs object @element. Returns false, and logs a warning, if the
 * event is lost for lack of memory.
 */
bool sn_event_pipe_push(struct sn_event_pipe *pipe, const void *element, uint32_t type);

/*
 * Move a few waiting events into the socket. Call it after the program has read an event, and after
 * sn_event_pipe_drain().
 */
void sn_event_pipe_refill(struct sn_event_pipe *pipe);

/*
 * Make every read fail with EIO, even one that is waiting, once the program has read the events
 * that
 * @pipe has now. No event may be pushed after this.
 */
void sn_event_pipe_end(struct sn_event_pipe *pipe);

/* Whether read_fd still refers to @pipe, which means that the program has not closed it. */
bool sn_event_pipe_has_reader(const struct sn_event_pipe *pipe);

/*
 * Move the events in the socket back into memory, so that they can be withdrawn.
 * sn_event_pipe_has_reader() must be true.
 */
void sn_event_pipe_drain(struct sn_event_pipe *pipe);

/* Discard the waiting events on an object's @list. Returns how many there were. */
uint32_t sn_event_pipe_forget(struct sn_event_pipe *pipe, struct sn_list *list);

/* Whether the socket holds an event that the program has not read. */
bool sn_event_pipe_has_unread(const struct sn_event_pipe *pipe);

#endif
