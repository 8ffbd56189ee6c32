#include "softnic/device/status.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "softnic/device/rules.h"

void sn_status_listen(struct sn_device *device)
{
	char text[80];

	/*
	 * The random part keeps others from taking the name beforehand. The name ends with the
	 * daemon's user, who may ask too, and who is not ours if the program has changed its user.
	 */
	device->status_uid = sn_peer_uid(device->lease.daemon_fd);
	snprintf(text, sizeof(text), SN_STATUS_PREFIX ".%u.%u.%u.%u.%08x.%u", geteuid(),
		 device->lease.port, device->lease.qpn_block, device->config->index,
		 device->nic.ops->random(&device->nic), device->status_uid);

	struct sn_unix_name name = sn_abstract_name(text);

	device->status_fd =
		sn_fd_keep(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
	if (device->status_fd >= 0 &&
	    !bind(device->status_fd, (struct sockaddr *)&name.addr, name.len) &&
	    !listen(device->status_fd, SOMAXCONN))
		return;
	sn_log_verbose(&device->nic, "softnic status will not list this process: %m");
	sn_close(&device->status_fd);
}

static void describe_device(struct sn_process_status *status, const struct sn_device *device)
{
	sn_snapshot_take(status, &device->nic, device->describe_channel);
	snprintf(status->name, sizeof(status->name), "%s", program_invocation_short_name);
	snprintf(status->io, sizeof(status->io), "%s", device->udp.io->name);
	sn_list_for_each(node, &device->clients)
		status->context_count++;
	status->named_port = device->lease.named_port;
	status->shares_memory = device->shm.key;
	status->is_port_down = device->nic.is_port_down;
	status->device_count = device->config->process->device_count;
	sn_process_rules_describe_own(&status->own_rules);
	if (device->switch_link)
		sn_device_network_describe(device, &status->network);
	status->blocked_destroys = device->blocked_destroys;
	status->last_call_ns = device->progress.policy.last_call_ns;
	status->last_empty_poll_ns = device->progress.policy.last_empty_poll_ns;
}

static void send_snapshot(const struct sn_device *device, int reader_fd)
{
	size_t len_bytes = sn_snapshot_bytes(device->nic.qps.count, device->nic.cm.ids.count,
					     device->nic.mr_count);
	int fd = sn_shared_file_create("softnic-status", len_bytes);
	void *status = fd < 0 ? MAP_FAILED : mmap(NULL, len_bytes, PROT_WRITE, MAP_SHARED, fd, 0);

	if (status != MAP_FAILED) {
		describe_device(status, device);
		munmap(status, len_bytes);
		sn_message_send(reader_fd, "", 1, &fd, 1);
	}
	sn_close(&fd);
}

/* A reader that connected while this process was stopped has usually given up by now. */
static bool has_reader_closed(int reader_fd)
{
	char byte;

	return !recv(reader_fd, &byte, 1, MSG_DONTWAIT);
}

void sn_status_send_snapshots(struct sn_device *device)
{
	unsigned int reserved_fds = sn_stdio_fds_reserve();
	int fd;

	for (int i = 0;
	     i <= SOMAXCONN && (fd = accept4(device->status_fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;
	     i++) {
		uid_t uid = sn_peer_uid(fd);

		if ((uid == geteuid() || uid == device->status_uid) && !has_reader_closed(fd)) {
			/*
			 * `softnic link` and `softnic fault` take the answer to mean that the port
			 * has followed their change, which may be later than the previous answer.
			 */
			if (sn_device_port_is_outdated(&device->port))
				sn_device_follow_controls(device);
			sn_device_follow_interfaces(device);
			send_snapshot(device, fd);
		}
		close(fd);
	}
	sn_stdio_fds_release(reserved_fds);
}
