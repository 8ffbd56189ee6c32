#include "softnic/host/protocol.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DAEMON_PREFIX "softnic.v"

struct sn_unix_name sn_daemon_name(uint32_t uid, uint16_t port, const char *suffix)
{
	char text[64];

	snprintf(text, sizeof(text), DAEMON_PREFIX "%d.%u.%u%s", SN_PROTOCOL_VERSION, uid, port,
		 suffix);
	return sn_abstract_name(text);
}

struct daemon_search {
	uint32_t own_uid;
	uint32_t found_uid;
	bool is_found;
	char suffix[32];
};

static int match_other_daemon(const char *name, void *arg)
{
	struct daemon_search *search = arg;
	char *at = strchr(name + strlen(DAEMON_PREFIX), '.');

	if (!at)
		return 0;
	search->found_uid = strtoul(at + 1, &at, 10);
	search->is_found = search->found_uid != search->own_uid && !strcmp(at, search->suffix);
	return search->is_found;
}

/* A daemon's fd store exists exactly as long as its UDP sockets do, so look for that name. */
bool sn_find_other_daemon(uint32_t uid, uint16_t port, uint32_t *other_uid)
{
	struct daemon_search search = { .own_uid = uid };

	snprintf(search.suffix, sizeof(search.suffix), ".%u" SN_FD_STORE_SUFFIX, port);
	sn_for_each_abstract_name(DAEMON_PREFIX, match_other_daemon, &search);
	*other_uid = search.found_uid;
	return search.is_found;
}

int sn_relay_receive(int fd, struct sn_relay *relay)
{
	ssize_t len = recv(fd, relay, sizeof(*relay), MSG_DONTWAIT);

	/*
	 * A peer that closes with messages unread resets the connection, but the messages that it
	 * has sent can still be read.
	 */
	if (len < 0 && errno == ECONNRESET)
		len = recv(fd, relay, sizeof(*relay), MSG_DONTWAIT);
	if (len < 0 && errno == EAGAIN)
		return EAGAIN;
	return len > (ssize_t)offsetof(struct sn_relay, packet) &&
			       (size_t)len == sn_relay_bytes(relay)
		       ? 0
		       : EPIPE;
}
