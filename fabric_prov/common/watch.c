#include "fabric_prov/common/watch.h"

#include <unistd.h>

#define MAX_EVENTS 64

int sf_watch_start(struct sf_watch *watch, int epoll_fd, uint32_t events,
		   void (*on_ready)(struct sf_watch *watch))
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	if (epoll_ctl(epoll_fd, watch->epoll_fd < 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, watch->fd,
		      &event))
		return sf_warn_errno("watch a socket");
	watch->epoll_fd = epoll_fd;
	watch->on_ready = on_ready;
	return 0;
}

void sf_watch_stop(struct sf_watch *watch)
{
	if (watch->epoll_fd >= 0)
		epoll_ctl(watch->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	watch->epoll_fd = -1;
}

/* Closing alone would leave the socket in the epoll set if a forked child still has it. */
void sf_watch_close(struct sf_watch *watch)
{
	sf_watch_stop(watch);
	if (watch->fd >= 0)
		close(watch->fd);
	watch->fd = -1;
}

/* Each call takes one event, because a handler may close other watches. */
void sf_watches_serve(int epoll_fd)
{
	struct epoll_event event;

	for (int i = 0; i < MAX_EVENTS && epoll_wait(epoll_fd, &event, 1, 0) == 1; i++) {
		struct sf_watch *watch = event.data.ptr;

		if (!watch)
			return;
		watch->on_ready(watch);
	}
}
