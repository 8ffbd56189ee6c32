#include "verbs_provider/event_pipe.h"

#include <errno.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "softnic/daemon/descriptors.h"
#include "verbs_provider/event_fds.h"

/* More than a socket of the usual size holds, and taken at once, as memory may run out later. */
enum {
	FIRST_CAPACITY = 512
};

int sn_event_pipe_init(struct sn_event_pipe *pipe, struct sn_subject subject, size_t event_bytes)
{
	struct sn_event *waiting = calloc(FIRST_CAPACITY, sizeof(*waiting));
	int pair[2];

	if (!waiting || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair)) {
		int err = errno;

		free(waiting);
		return err;
	}
	*pipe = (struct sn_event_pipe){ .subject = subject,
					.read_fd = pair[0],
					.read_identity = sn_socket_inode(pair[0]),
					.write_fd = sn_fd_keep(pair[1]),
					.event_bytes = event_bytes,
					.waiting = waiting,
					.capacity = FIRST_CAPACITY };
	sn_event_fds_add(pipe->read_fd);
	return 0;
}

void sn_event_pipe_free(struct sn_event_pipe *pipe)
{
	sn_close(&pipe->write_fd);
	free(pipe->waiting);
}

static bool insert(struct sn_event_pipe *pipe, size_t at, struct sn_event event)
{
	if (pipe->waiting_tail == pipe->capacity) {
		size_t capacity = 2 * pipe->capacity;
		struct sn_event *grown = reallocarray(pipe->waiting, capacity, sizeof(*grown));

		if (!grown) {
			sn_explain(pipe,
				   "an event is lost, as there is no memory for more unread ones");
			return false;
		}
		pipe->waiting = grown;
		pipe->capacity = capacity;
	}
	memmove(pipe->waiting + at + 1, pipe->waiting + at,
		(pipe->waiting_tail++ - at) * sizeof(event));
	pipe->waiting[at] = event;
	return true;
}

void sn_event_pipe_refill(struct sn_event_pipe *pipe)
{
	while (pipe->waiting_head < pipe->waiting_tail && !sn_fd_is_lost(pipe->write_fd) &&
	       send(pipe->write_fd, &pipe->waiting[pipe->waiting_head], pipe->event_bytes,
		    MSG_DONTWAIT | MSG_NOSIGNAL) > 0)
		pipe->waiting_head++;
	/* Move the rest to the front once that costs no more than sending them did. */
	if (pipe->waiting_head >= pipe->waiting_tail - pipe->waiting_head) {
		for (size_t i = pipe->waiting_head; i < pipe->waiting_tail; i++)
			pipe->waiting[i - pipe->waiting_head] = pipe->waiting[i];
		pipe->waiting_tail -= pipe->waiting_head;
		pipe->waiting_head = 0;
	}
}

bool sn_event_pipe_push(struct sn_event_pipe *pipe, const void *element, uint32_t type)
{
	bool kept = insert(pipe, pipe->waiting_tail,
			   (struct sn_event){ .element = (uintptr_t)element, .type = type });

	sn_event_pipe_refill(pipe);
	return kept;
}

uint32_t sn_event_pipe_withdraw(struct sn_event_pipe *pipe, const void *element)
{
	struct sn_event event = { 0 };
	size_t kept = pipe->waiting_head;

	for (size_t i = pipe->waiting_head; i < pipe->waiting_tail; i++)
		if (pipe->waiting[i].element != (uintptr_t)element)
			pipe->waiting[kept++] = pipe->waiting[i];

	uint32_t withdrawn = pipe->waiting_tail - kept;
	size_t at = pipe->waiting_head;

	pipe->waiting_tail = kept;
	/* Those in the socket are older than those that wait. */
	while (recv(pipe->read_fd, &event, pipe->event_bytes, MSG_DONTWAIT) > 0) {
		if (event.element == (uintptr_t)element)
			withdrawn++;
		else
			at += insert(pipe, at, event);
	}
	sn_event_pipe_refill(pipe);
	return withdrawn;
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

bool sn_event_pipe_is_closed(const struct sn_event_pipe *pipe)
{
	struct pollfd end = { .fd = pipe->write_fd };

	return poll(&end, 1, 0) > 0;
}
