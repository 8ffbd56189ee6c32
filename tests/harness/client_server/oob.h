/*
 * The TCP side channel, which carries 64-bit words between server and client.
 * One thread at a time may use a channel; channel_open_another() makes one for each thread.
 */
#ifndef TESTS_HARNESS_CLIENT_SERVER_OOB_H
#define TESTS_HARNESS_CLIENT_SERVER_OOB_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct channel {
	int fd;
	int listener_fd;  /* -1 except in the server's first channel */
	const char *host; /* NULL on the server */
	uint16_t port;
};

/* Accepts a client if host is NULL. Otherwise connects, retrying until the server listens. */
struct channel channel_open(const char *host, uint16_t port);
struct channel channel_open_another(const struct channel *first);
void channel_close(struct channel *channel);

void channel_send(const struct channel *channel, const uint64_t *words, size_t count);
void channel_receive(const struct channel *channel, uint64_t *words, size_t count);

/* Both sides must call these at the same point. Each returns once the peer has got there. */
uint64_t channel_swap(const struct channel *channel, uint64_t ours);
uint64_t channel_min(const struct channel *channel, uint64_t ours);
void channel_agree(const struct channel *channel, const char *what, uint64_t ours);
void channel_barrier(const struct channel *channel);

/* Does not block. */
bool channel_peer_left(const struct channel *channel);
/* Sleeps until the peer closes the channel or exits. */
void channel_await_peer_leaving(const struct channel *channel);

#endif
