/*
 * The out-of-band TCP connection, which carries 64-bit words between the server and the client.
 * Only one thread at a time may use a connection. Every call fails if its wait times out, and every
 * transfer fails if the peer has left.
 */
#ifndef TESTS_HARNESS_CLIENT_SERVER_OOB_H
#define TESTS_HARNESS_CLIENT_SERVER_OOB_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct oob {
	int fd;
	int listener_fd;  /* -1 except in the server's first connection */
	const char *host; /* NULL on the server */
	uint16_t port;
};

/*
 * If @host is NULL, listen on @port and accept a client. Otherwise connect to @host, and retry for
 * up to a minute until the server listens.
 */
struct oob oob_open(const char *host, uint16_t port);

/*
 * Open one more connection to the peer of @first, for another thread. Both sides must call this at
 * the same point.
 */
struct oob oob_open_another(const struct oob *first);

/* Close the connection, and its listening socket if it has one. */
void oob_close(struct oob *oob);

/* Send the @count @words to the peer. */
void oob_send(const struct oob *oob, const uint64_t *words, size_t count);

/* Wait for @count words from the peer, and store them in @words. */
void oob_receive(const struct oob *oob, uint64_t *words, size_t count);

/* Send @ours, and return the peer's value. Both sides must call this at the same point. */
uint64_t oob_swap(const struct oob *oob, uint64_t ours);

/* Return the smaller of @ours and the peer's value. Both sides must call this at the same point. */
uint64_t oob_min(const struct oob *oob, uint64_t ours);

/*
 * Fail, naming @what, unless the peer's value equals @ours. Both sides must call this at the same
 * point.
 */
void oob_agree(const struct oob *oob, const char *what, uint64_t ours);

/* Return once the peer has called oob_barrier() too. */
void oob_barrier(const struct oob *oob);

/* Sleep until the peer closes the connection or exits. */
void oob_await_peer_leaving(const struct oob *oob);

#endif
