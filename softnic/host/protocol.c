#include "softnic/host/protocol.h"
#include "softnic/core/cm/registry.h"
#include "wire/icrc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

union fd_space {
	struct cmsghdr align;
	char bytes[CMSG_SPACE(SN_LEASE_FDS * sizeof(int))];
};

struct sn_unix_name sn_abstract_name(const char *text)
{
	struct sn_unix_name name = { .addr.sun_family = AF_UNIX };
	size_t len = strnlen(text, sizeof(name.addr.sun_path) - 2);

	memcpy(name.addr.sun_path + 1, text, len);
	name.len = offsetof(struct sockaddr_un, sun_path) + 1 + len;
	return name;
}

uint32_t sn_outer_uid(uid_t uid)
{
	int fd = open("/proc/self/uid_map", O_RDONLY | O_CLOEXEC);
	char map[1024] = "", *at = map;

	if (fd >= 0)
		(void)!read(fd, map, sizeof(map) - 1);
	sn_close(&fd);
	for (;;) {
		unsigned long inner = strtoul(at, &at, 10);
		unsigned long outer = strtoul(at, &at, 10);
		unsigned long count = strtoul(at, &at, 10);

		if (!count)
			return uid;
		if (uid - inner < count)
			return uid - inner + outer;
	}
}

struct sn_unix_name sn_daemon_name(uint32_t uid, uint16_t port, const char *suffix)
{
	char text[64];

	snprintf(text, sizeof(text), "softnic.v%d.%u.%u%s", SN_PROTOCOL_VERSION, uid, port, suffix);
	return sn_abstract_name(text);
}

uid_t sn_peer_uid(int fd)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) ? (uid_t)-1 : peer.uid;
}

/* A daemon's fd store exists exactly as long as its UDP sockets do, so look for that name. */
bool sn_find_other_daemon(uint32_t uid, uint16_t port, uint32_t *other_uid)
{
	FILE *table = fopen("/proc/net/unix", "re");
	char line[256], suffix[32];
	bool found = false;

	snprintf(suffix, sizeof(suffix), ".%u" SN_FD_STORE_SUFFIX "\n", port);
	while (table && !found && fgets(line, sizeof(line), table)) {
		char *at = strstr(line, " @softnic.v");

		at = at ? strchr(at + strlen(" @softnic.v"), '.') : NULL;
		if (!at)
			continue;
		*other_uid = strtoul(at + 1, &at, 10);
		found = *other_uid != uid && !strcmp(at, suffix);
	}
	if (table)
		fclose(table);
	return found;
}

uint32_t sn_count_seccomp_filters(void)
{
	static const char label[] = "Seccomp_filters:";
	FILE *status = fopen("/proc/thread-self/status", "re");
	uint32_t count = 0;
	char line[128];

	while (status && fgets(line, sizeof(line), status))
		if (!strncmp(line, label, strlen(label)))
			count = strtoul(line + strlen(label), NULL, 10);
	if (status)
		fclose(status);
	return count;
}

void sn_relay_build(uint16_t port, const struct sn_route *route, const struct sn_packet *packet,
		    const uint8_t *payload, struct sn_relay *out)
{
	*out = (struct sn_relay){ .ip_udp = { .src = route->src,
					      .dst = route->dst,
					      .src_port = port,
					      .dst_port = port,
					      .tos = sn_tos_for_sending(route->tos),
					      .ttl = sn_route_ttl(route) },
				  .ifindex = SN_LOOPBACK_IFINDEX,
				  .len_bytes = sn_packet_bytes(packet),
				  .is_from_daemon = true };

	uint8_t *at = sn_packet_encode(out->packet, packet);

	if (payload)
		memcpy(at, payload, SN_TEARDOWN_MAD_BYTES);
	sn_icrc_seal(&out->ip_udp, out->packet, out->len_bytes);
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

int sn_message_send(int fd, const void *message, size_t len_bytes, const int *fds, int fd_count)
{
	union fd_space space = { .bytes = { 0 } };
	struct iovec data = { (void *)message, len_bytes };
	struct msghdr header = { .msg_iov = &data, .msg_iovlen = 1 };

	if (fd_count) {
		header.msg_control = &space;
		header.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
		space.align.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
		space.align.cmsg_level = SOL_SOCKET;
		space.align.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&space.align), fds, fd_count * sizeof(int));
	}
	return sendmsg(fd, &header, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? errno : 0;
}

ssize_t sn_message_receive(int fd, void *message, size_t len_bytes, int *fds, int fd_count,
			   int flags)
{
	union fd_space space;
	struct iovec data = { message, len_bytes };
	struct msghdr header = { .msg_iov = &data,
				 .msg_iovlen = 1,
				 .msg_control = &space,
				 .msg_controllen = sizeof(space) };
	ssize_t received = recvmsg(fd, &header, flags | MSG_CMSG_CLOEXEC);
	struct cmsghdr *rights = received < 0 ? NULL : CMSG_FIRSTHDR(&header);
	int received_count = rights && rights->cmsg_type == SCM_RIGHTS
				     ? (int)((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int))
				     : 0;

	for (int i = 0; i < received_count || i < fd_count; i++) {
		int received_fd = -1;

		if (i < received_count)
			memcpy(&received_fd, CMSG_DATA(rights) + i * sizeof(int), sizeof(int));
		if (i < fd_count)
			fds[i] = received_fd;
		else
			close(received_fd);
	}
	return received;
}
