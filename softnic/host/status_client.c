#include "softnic/host/status_client.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "softnic/host/names.h"
#include "softnic/os/credentials.h"
#include "softnic/os/descriptors.h"

/* Under `unshare -r`, a process outside that namespace knows this user by another ID. */
static uid_t parse_uid(const char *text, char **end)
{
	uid_t uid = strtoul(text, end, 10);

	return uid != geteuid() && uid == sn_outer_uid(geteuid()) ? geteuid() : uid;
}

/*
 * Fill @found from @name, and return whether this user may ask that socket. The name is
 * SN_STATUS_PREFIX and, with dots between them: the user, the port, the QPN block, the device's
 * index, a random key, and the daemon's user.
 */
static bool parse_name(struct sn_status_socket *found, const char *name)
{
	char *end;

	found->name = sn_abstract_name(name);
	found->uid = parse_uid(name + strlen(SN_STATUS_PREFIX "."), &end);
	if (!*end ||
	    (found->uid != geteuid() && parse_uid(strrchr(name, '.') + 1, NULL) != geteuid()))
		return false;
	found->port = strtoul(end + 1, &end, 10);
	found->qpn_block = *end ? strtoul(end + 1, &end, 10) : 0;
	found->device_index = *end ? strtoul(end + 1, NULL, 10) % SN_MAX_DEVICES : 0;
	return true;
}

struct socket_list {
	struct sn_status_socket *items;
	size_t count;
};

/* Returns 0 or ENOMEM. */
static int add_if_ours(const char *name, void *arg)
{
	struct socket_list *list = arg;
	struct sn_status_socket found;

	if (!parse_name(&found, name))
		return 0;
	/* A connection that is not yet accepted is listed under its listener's name. */
	for (size_t i = 0; i < list->count; i++)
		if (!strcmp(list->items[i].name.addr.sun_path + 1, found.name.addr.sun_path + 1))
			return 0;

	struct sn_status_socket *grown = reallocarray(list->items, list->count + 1, sizeof(found));

	if (!grown)
		return ENOMEM;
	grown[list->count++] = found;
	list->items = grown;
	return 0;
}

int sn_status_find_sockets(struct sn_status_socket **sockets, size_t *count)
{
	struct socket_list list = { 0 };
	int err = sn_for_each_abstract_name(SN_STATUS_PREFIX ".", add_if_ours, &list);

	*sockets = list.items;
	*count = list.count;
	return err;
}

int sn_status_connect(int fd, const struct sn_unix_name *name, uid_t uid, pid_t *pid)
{
	struct ucred peer = { 0 };

	if (connect(fd, (const struct sockaddr *)&name->addr, name->len))
		return errno == EAGAIN ? ETIMEDOUT : ECONNRESET;
	/* Anybody may take a name that looks like ours. */
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) ||
	    peer.uid != uid)
		return ECONNRESET;
	*pid = peer.pid;
	return 0;
}

/* Returns 0, ENOMEM, or EPROTO if the snapshot in @fd is incomplete or of another version. */
static int read_snapshot(int fd, struct sn_process_status **result)
{
	struct stat file;

	if (fstat(fd, &file) || (size_t)file.st_size < sizeof(**result))
		return EPROTO;

	struct sn_process_status *status = malloc(file.st_size);

	if (!status)
		return ENOMEM;
	if (pread(fd, status, file.st_size, 0) != file.st_size ||
	    status->version != SN_SNAPSHOT_VERSION ||
	    sn_snapshot_bytes(status->qp_count, status->cm_id_count, status->mr_count) !=
		    (size_t)file.st_size) {
		free(status);
		return EPROTO;
	}
	*result = status;
	return 0;
}

int sn_status_receive(int fd, int *timeout_ms, struct sn_process_status **status)
{
	int snapshot_fd;
	char byte;

	if (poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, *timeout_ms) <= 0) {
		*timeout_ms = SN_STATUS_SHORT_TIMEOUT_MS;
		return ETIMEDOUT;
	}
	/* A device that has closed resets the connection. One that cannot answer only closes it. */
	if (sn_message_receive(fd, &byte, 1, &snapshot_fd, 1, MSG_DONTWAIT) < 0)
		return ECONNRESET;
	if (snapshot_fd < 0)
		return ETIMEDOUT;

	int err = read_snapshot(snapshot_fd, status);

	sn_close(&snapshot_fd);
	return err;
}
