/* The back end for systems that refuse io_uring. It uses sendmmsg(), ppoll() and direct reads. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "softnic/link/udp/io.h"
#include "softnic/os/clock.h"
#include "softnic/os/descriptors.h"

enum {
	WAKEUP,
	SOCKET
};

struct sockets {
	struct sn_io io;
	struct pollfd polled[2];
	nfds_t polled_count;
};

static struct sockets *sockets_of(struct sn_io *io)
{
	return sn_container_of(io, struct sockets, io);
}

int sn_io_send_directly(int udp_fd, struct mmsghdr *messages, unsigned int count)
{
	int sent = sendmmsg(udp_fd, messages, count, MSG_DONTWAIT);

	return sent < 0 ? -errno : sent;
}

static int sockets_send(struct sn_io *io, struct mmsghdr *messages, unsigned int count)
{
	return sn_io_send_directly(sockets_of(io)->polled[SOCKET].fd, messages, count);
}

static void sockets_arm(struct sn_io *io, bool socket_too)
{
	sockets_of(io)->polled_count = 1 + socket_too;
}

static bool sockets_sleep(struct sn_io *io, uint64_t timeout_ns)
{
	struct sockets *sockets = sockets_of(io);
	struct timespec timeout = sn_timespec(timeout_ns);

	ppoll(sockets->polled, sockets->polled_count, &timeout, NULL);
	return !((sockets->polled[WAKEUP].revents | sockets->polled[SOCKET].revents) & POLLNVAL);
}

static struct sn_io_events sockets_collect(struct sn_io *io, struct sn_io_sink *sink)
{
	struct pollfd *polled = sockets_of(io)->polled;
	struct sn_io_events events = { .wakeup = polled[WAKEUP].revents,
				       .readable = polled[SOCKET].revents };

	(void)sink;
	polled[WAKEUP].revents = polled[SOCKET].revents = 0;
	return events;
}

static void sockets_renumber(struct sn_io *io, struct sn_fd_move *move)
{
	sn_fd_renumber(move, &sockets_of(io)->polled[WAKEUP].fd);
	sn_fd_renumber(move, &sockets_of(io)->polled[SOCKET].fd);
}

static void sockets_close(struct sn_io *io)
{
	free(sockets_of(io));
}

struct sn_io *sn_io_sockets_open(int udp_fd, int wakeup_fd)
{
	struct sockets *sockets = malloc(sizeof(*sockets));

	if (!sockets)
		return NULL;
	*sockets = (struct sockets){
		.io = { .name = "sockets",
			.send = sockets_send,
			.arm = sockets_arm,
			.sleep = sockets_sleep,
			.collect = sockets_collect,
			.renumber = sockets_renumber,
			.close = sockets_close },
		.polled = { [WAKEUP] = { wakeup_fd, POLLIN, 0 }, [SOCKET] = { udp_fd, POLLIN, 0 } },
	};
	return &sockets->io;
}
