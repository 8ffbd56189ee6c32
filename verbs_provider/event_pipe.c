#include "verbs_provider/event_pipe.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "softnic/os/descriptors.h"
#include "verbs_provider/event_fds.h"

enum {
	/* This is more than a socket of the default size holds. */
	RESERVED_EVENTS = 512,
	/*
	 * Withdrawing one event drains the whole socket. A slow refill keeps that cheap when many
	 * objects are destroyed, and still adds events faster than the program reads them.
	 */
	EVENTS_PER_REFILL = 2
};

struct sn_waiting_event {
	struct sn_list node;	    /* on the pipe's list */
	struct sn_list object_node; /* on its object's list */
	struct sn_event event;
};

static struct sn_waiting_event *waiting_at(struct sn_list *node)
{
	return sn_container_of(node, struct sn_waiting_event, node);
}

int sn_event_pipe_init(struct sn_event_pipe *pipe, struct sn_subject subject, size_t event_bytes,
		       sn_event_list_finder *find_list)
{
	struct sn_waiting_event *reserve = malloc(RESERVED_EVENTS * sizeof(*reserve));
	int pair[2];

	if (!reserve || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair)) {
		int err = errno;

		free(reserve);
		return err;
	}
	*pipe = (struct sn_event_pipe){ .subject = subject,
					.read_fd = pair[0],
					.read_identity = sn_socket_inode(pair[0]),
					.write_fd = sn_fd_keep(pair[1]),
					.event_bytes = event_bytes,
					.find_list = find_list,
					.reserve = reserve };
	sn_list_init(&pipe->waiting);
	sn_list_init(&pipe->reserve_free);
	sn_event_fds_add(pipe->read_fd);
	return 0;
}

static struct sn_waiting_event *allocate_event(struct sn_event_pipe *pipe)
{
	if (!sn_list_is_empty(&pipe->reserve_free)) {
		struct sn_waiting_event *waiting = waiting_at(pipe->reserve_free.next);

		sn_list_remove(&waiting->node);
		return waiting;
	}
	if (pipe->reserve_touched < RESERVED_EVENTS)
		return &pipe->reserve[pipe->reserve_touched++];
	return malloc(sizeof(struct sn_waiting_event));
}

static void free_event(struct sn_event_pipe *pipe, struct sn_waiting_event *waiting)
{
	sn_list_remove(&waiting->node);
	sn_list_remove(&waiting->object_node);
	if ((uintptr_t)waiting - (uintptr_t)pipe->reserve < RESERVED_EVENTS * sizeof(*waiting))
		sn_list_append(&pipe->reserve_free, &waiting->node);
	else
		free(waiting);
}

void sn_event_pipe_free(struct sn_event_pipe *pipe)
{
	sn_close(&pipe->write_fd);
	sn_list_for_each(node, &pipe->waiting)
		free_event(pipe, waiting_at(node));
	free(pipe->reserve);
}

/*
 * Insert @event before @successor, which is a waiting event or the list's head. Returns false for
 * lack of memory.
 */
static bool add_waiting(struct sn_event_pipe *pipe, const struct sn_event *event,
			struct sn_list *successor)
{
	struct sn_waiting_event *waiting = allocate_event(pipe);
	struct sn_list *object_list = pipe->find_list(event);

	if (!waiting) {
		sn_log_warn(pipe, "an event is lost, as there is no memory for more unread ones");
		return false;
	}
	waiting->event = *event;
	sn_list_init(&waiting->node);
	sn_list_init(&waiting->object_node);
	sn_list_append(successor, &waiting->node);
	if (object_list)
		sn_list_append(object_list, &waiting->object_node);
	return true;
}

static bool send_event(const struct sn_event_pipe *pipe, const struct sn_event *event)
{
	return !sn_fd_is_lost(pipe->write_fd) &&
	       send(pipe->write_fd, event, pipe->event_bytes, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

void sn_event_pipe_refill(struct sn_event_pipe *pipe)
{
	int sent = 0;

	sn_list_for_each(node, &pipe->waiting) {
		if (sent++ == EVENTS_PER_REFILL || !send_event(pipe, &waiting_at(node)->event))
			return;
		free_event(pipe, waiting_at(node));
	}
	/*
	 * The preload turns the end of the file into EIO. It comes only after the last event has
	 * been read, because withdrawing an event sends the others again.
	 */
	if (pipe->is_ending && !sn_fd_is_lost(pipe->write_fd) && !sn_event_pipe_has_unread(pipe))
		shutdown(pipe->write_fd, SHUT_RDWR);
}

void sn_event_pipe_end(struct sn_event_pipe *pipe)
{
	pipe->is_ending = true;
	sn_event_pipe_refill(pipe);
}

bool sn_event_pipe_push(struct sn_event_pipe *pipe, const void *element, uint32_t type)
{
	struct sn_event event = { .element = (uintptr_t)element, .type = type };

	sn_event_pipe_refill(pipe);
	return (sn_list_is_empty(&pipe->waiting) && send_event(pipe, &event)) ||
	       add_waiting(pipe, &event, &pipe->waiting);
}

void sn_event_pipe_drain(struct sn_event_pipe *pipe)
{
	struct sn_list *oldest_waiting = pipe->waiting.next;
	struct sn_event event = { 0 };

	while (recv(pipe->read_fd, &event, pipe->event_bytes, MSG_DONTWAIT) > 0)
		add_waiting(pipe, &event, oldest_waiting);
}

uint32_t sn_event_pipe_forget(struct sn_event_pipe *pipe, struct sn_list *list)
{
	uint32_t count = 0;

	sn_list_for_each(node, list) {
		free_event(pipe, sn_container_of(node, struct sn_waiting_event, object_node));
		count++;
	}
	return count;
}

bool sn_event_pipe_has_reader(const struct sn_event_pipe *pipe)
{
	return sn_socket_inode(pipe->read_fd) == pipe->read_identity;
}

bool sn_event_pipe_has_unread(const struct sn_event_pipe *pipe)
{
	int queued_bytes = 0;

	return !ioctl(pipe->write_fd, SIOCOUTQ, &queued_bytes) && queued_bytes;
}
