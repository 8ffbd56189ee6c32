#include "softnic/device/status.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

void sn_status_listen(struct sn_engine *engine)
{
	char text[80];

	/*
	 * The key keeps others from taking the name beforehand. The name ends with the daemon's
	 * user, who may ask too, and who differs from ours if the program has changed its user.
	 */
	engine->status_uid = sn_peer_uid(engine->lease.daemon_fd);
	snprintf(text, sizeof(text), SN_STATUS_PREFIX ".%u.%u.%u.%08x.%u", geteuid(),
		 engine->lease.port, engine->lease.range, engine->nic.ops->random(&engine->nic),
		 engine->status_uid);

	struct sn_unix_name name = sn_abstract_name(text);

	engine->status_fd =
		sn_fd_keep(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
	if (engine->status_fd >= 0 &&
	    !bind(engine->status_fd, (struct sockaddr *)&name.addr, name.len) &&
	    !listen(engine->status_fd, SOMAXCONN))
		return;
	sn_note(&engine->nic, "softnic status will not list this process: %m");
	sn_close(&engine->status_fd);
}

static void describe_engine(struct sn_process_status *status, const struct sn_engine *engine)
{
	sn_snapshot_take(status, &engine->nic, engine->describe_channel);
	snprintf(status->name, sizeof(status->name), "%s", program_invocation_short_name);
	snprintf(status->io, sizeof(status->io), "%s", engine->udp.io->name);
	status->named_port = engine->lease.named_port;
	status->shares_memory = engine->shm.key;
	status->is_port_down = sn_engine_is_port_down(engine);
	status->fault_rules = engine->host->fault_rules.count;
	status->blocked_destroys = engine->blocked_destroys;
	status->last_call_ns = engine->progress.last_call_ns;
	status->last_empty_poll_ns = engine->progress.last_waiting_ns;
}

static void send_snapshot(const struct sn_engine *engine, int reader_fd)
{
	size_t len_bytes = sn_snapshot_bytes(engine->nic.qps.count, engine->nic.cm.ids.count);
	int fd = sn_shared_file_create("softnic-status", len_bytes);
	void *status = fd < 0 ? MAP_FAILED : mmap(NULL, len_bytes, PROT_WRITE, MAP_SHARED, fd, 0);

	if (status != MAP_FAILED) {
		describe_engine(status, engine);
		munmap(status, len_bytes);
		sn_message_send(reader_fd, "", 1, &fd, 1);
	}
	sn_close(&fd);
}

/* As those have that came while the process was stopped. */
static bool has_left(int reader_fd)
{
	char byte;

	return !recv(reader_fd, &byte, 1, MSG_DONTWAIT);
}

void sn_status_answer(struct sn_engine *engine)
{
	unsigned int plugged = sn_stdio_plug();
	int fd;

	for (int i = 0;
	     i <= SOMAXCONN && (fd = accept4(engine->status_fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;
	     i++) {
		uid_t uid = sn_peer_uid(fd);

		if ((uid == geteuid() || uid == engine->status_uid) && !has_left(fd))
			send_snapshot(engine, fd);
		close(fd);
	}
	sn_stdio_unplug(plugged);
}
