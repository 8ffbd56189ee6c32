/* Sockets that an epoll descriptor watches, each with a handler. The owner's lock guards them. */
#ifndef FABRIC_PROV_COMMON_WATCH_H
#define FABRIC_PROV_COMMON_WATCH_H

#include <sys/epoll.h>

#include "fabric_prov/common/base.h"

struct sf_watch {
	int fd;	      /* It is -1 without a socket. */
	int epoll_fd; /* It is -1 while the socket is not watched. */
	void (*on_ready)(struct sf_watch *watch);
};

/* A watch that has no socket. */
#define SF_NO_WATCH ((struct sf_watch){ .fd = -1, .epoll_fd = -1 })

/*
 * Have @epoll_fd watch watch->fd for @events, in place of any earlier ones, and call @on_ready for
 * them. Returns 0 or a negative errno.
 */
int sf_watch_start(struct sf_watch *watch, int epoll_fd, uint32_t events,
		   void (*on_ready)(struct sf_watch *watch));

/* Stop watching the socket of @watch, which stays open. */
void sf_watch_stop(struct sf_watch *watch);

/* Close the socket of @watch, if it has one. */
void sf_watch_close(struct sf_watch *watch);

/* Call the handlers of up to 64 sockets of @epoll_fd that are ready, without waiting. */
void sf_watches_serve(int epoll_fd);

#endif
