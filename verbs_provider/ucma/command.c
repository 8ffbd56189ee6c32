/* From a write() on a channel to the handler of its command. */
#include "verbs_provider/ucma/command.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "softnic/os/report.h"
#include "verbs_provider/ops.h"
#include "verbs_provider/ucma/convert.h"
#include "verbs_provider/ucma/ucma.h"

/* Another thread may be just about to acknowledge, which is no mistake. */
enum {
	SILENT_WAIT_MS = 1000
};

static int read_command(struct sn_ucma_command *command, const void *bytes, size_t len_bytes)
{
	if (!bytes || len_bytes < sizeof(command->header))
		return EINVAL;
	memcpy(command, bytes, sn_min(len_bytes, offsetof(struct sn_ucma_command, channel)));
	if (sizeof(command->header) + command->header.in >
	    sn_min(len_bytes, offsetof(struct sn_ucma_command, channel)))
		return EINVAL;
	if (command->header.cmd >= SN_UCMA_COMMANDS || !sn_ucma_handlers[command->header.cmd].run)
		return ENOSYS;

	size_t handle_at = sn_ucma_handlers[command->header.cmd].handle_at;

	if (handle_at)
		command->handle = (uint32_t *)((char *)command + handle_at);
	return 0;
}

static bool has_space(uint16_t space)
{
	return space == SN_SPACE_TCP || space == SN_SPACE_UDP || space == SN_SPACE_IPOIB;
}

/* The channel that has the command's id now. */
static struct sn_ucma_channel *home_of(const struct sn_ucma_command *command)
{
	return command->header.cmd == RDMA_USER_CM_CMD_MIGRATE_ID
		       ? sn_ucma_find_channel((int)command->migrate.fd)
		       : command->channel;
}

/* The device for the addresses in a bind or a resolve. The first device explains why none fits. */
static unsigned int choose_device(const struct sn_ucma_command *command)
{
	bool binds = command->header.cmd == RDMA_USER_CM_CMD_BIND_IP;
	const struct sn_cm_id *id = &command->id->core;
	const struct sn_device_config *device = NULL;
	struct sn_cm_address src =
		id->state == SN_CM_IDLE ? sn_ucma_read_address(binds ? &command->bind.addr
								     : &command->resolve.src_addr)
					: id->src;

	if (id->on_device || id->state > SN_CM_BOUND || sn_config.device_count == 1)
		return sn_device_of_nic(id->nic)->config->index;
	if (src.family && !sn_addr_is_unspecified(&src.ip) &&
	    (binds || !sn_addr_is_loopback(&src.ip) || !sn_config.settings.netdev_count)) {
		device = sn_find_address_owner(&sn_config, &src.ip, src.scope_id);
	} else if (!binds) {
		struct sn_cm_address dst = sn_ucma_read_address(&command->resolve.dst_addr);

		device = sn_find_device_towards(&sn_config, &dst.ip, dst.scope_id);
	}
	return device ? device->index : 0;
}

/* A bit for each device that @command needs its channel to have. */
static unsigned int needed_devices(struct sn_ucma_command *command)
{
	switch (command->header.cmd) {
	case RDMA_USER_CM_CMD_BIND_IP:
	case RDMA_USER_CM_CMD_RESOLVE_IP:
		command->device_index = choose_device(command);
		return 1U << command->device_index;
	case RDMA_USER_CM_CMD_LISTEN:
		return command->id->core.state == SN_CM_IDLE ||
				       sn_addr_is_unspecified(&command->id->core.src.ip)
			       ? (1U << sn_config.device_count) - 1
			       : 0;
	default:
		return 0;
	}
}

/* Set the command's id, and give its channel the devices that it needs. Their locks are held. */
static int find_id(struct sn_ucma_command *command, uint64_t *uid)
{
	struct sn_ucma_channel *channel = command->channel, *home = home_of(command);

	if (!home || !home->devices[0] || home->devices[0] != channel->devices[0])
		return ENOENT;
	command->id = sn_ucma_id_find(home, *command->handle);
	if (!command->id)
		return ENOENT;
	*uid = command->id->uid;

	unsigned int missing = needed_devices(command) & ~sn_ucma_device_indexes(channel);

	if (!missing)
		return 0;
	/* Only a command frees an id that the program knows, and we hold the channels' lock. */
	sn_ucma_leave_devices(channel);

	int err = sn_ucma_open_devices(channel, missing);

	sn_ucma_enter_devices(channel);
	return err;
}

static int run_in_devices(struct sn_ucma_command *command, uint64_t *uid)
{
	struct sn_device *const *devices = command->channel->devices;
	bool ours_too = true;
	int err = command->handle ? find_id(command, uid) : 0;

	if (!err && command->id && command->id->has_kernel_id)
		err = sn_ucma_run_kernel_id(command, &ours_too);
	if (!err && ours_too)
		err = sn_ucma_handlers[command->header.cmd].run(command);
	if (err != EAGAIN || command->header.cmd != RDMA_USER_CM_CMD_GET_EVENT)
		return err;
	for (unsigned int i = 0; i < SN_MAX_DEVICES; i++)
		if (devices[i])
			sn_progress_expect_sleep(devices[i]);
	return err;
}

/* The channel may have no device, and so no log. */
static int refuse_in_child(void)
{
	static atomic_flag has_explained = ATOMIC_FLAG_INIT;
	const struct sn_settings *settings = &sn_config.settings;

	if (sn_settings_verbosity(settings) != SN_QUIET &&
	    !atomic_flag_test_and_set(&has_explained))
		sn_report(settings->log,
			  "rdma_cm: the channel belongs to the parent of this forked process; "
			  "make it after fork()");
	return EIO;
}

static int run(struct sn_ucma_command *command, uint64_t *uid)
{
	struct sn_ucma_channel *channel = command->channel, *home = home_of(command);
	bool gets_event = command->header.cmd == RDMA_USER_CM_CMD_GET_EVENT;
	int err = gets_event ? EAGAIN : 0;

	if (sn_ucma_is_inherited(channel))
		return refuse_in_child();
	/* librdmacm tries RDMA_PS_IB at its start, which should cost no device. */
	if (command->header.cmd == RDMA_USER_CM_CMD_CREATE_ID && !has_space(command->create.ps))
		return EINVAL;
	/* The requests that a real device gets have only the kernel's handle. */
	if (command->handle && !(*command->handle & SN_UCMA_OUR_HANDLE) && channel->kernel_fd >= 0)
		return sn_ucma_forward(command);
	/* A channel that takes an id over needs the devices of that id and of its requests. */
	if (!gets_event &&
	    (err = sn_ucma_open_devices(channel, 1 | (home ? sn_ucma_device_indexes(home) : 0))))
		return err;
	if (channel->devices[0]) {
		sn_ucma_enter_devices(channel);
		err = run_in_devices(command, uid);
		sn_ucma_leave_devices(channel);
	}
	return gets_event && err == EAGAIN && channel->kernel_fd >= 0 ? sn_ucma_forward(command)
								      : err;
}

/* librdmacm is about to wait for the acknowledgements, in silence and perhaps for ever. */
static void explain_unacknowledged(const struct sn_ucma_command *command, uint64_t uid)
{
	const struct sn_settings *settings = &sn_config.settings;
	uint32_t reported = *(const uint32_t *)(uintptr_t)command->destroy.response;
	int owed = 0;

	for (int ms = 0; ms < SILENT_WAIT_MS && (owed = sn_abi_cm_events_owed(uid, reported)) > 0;
	     ms++)
		poll(NULL, 0, 1);
	if (owed > 0 && sn_settings_verbosity(settings) != SN_QUIET)
		sn_report(settings->log,
			  "rdma_destroy_id waits for rdma_ack_cm_event: %d of the id's events that "
			  "were read still need it",
			  owed);
}

/* With the channels' lock, which it drops. */
static int run_until_done(struct sn_ucma_command *command, int fd)
{
	uint64_t uid = 0;
	int err;

	for (;;) {
		struct sn_call_guard guard = sn_call_guard_begin();

		err = run(command, &uid);
		sn_call_guard_end(guard);
		if (err != EAGAIN || command->header.cmd != RDMA_USER_CM_CMD_GET_EVENT ||
		    fcntl(fd, F_GETFL) & O_NONBLOCK)
			break;
		err = sn_ucma_wait(command->channel);
		if (err)
			break;
	}
	sn_ucma_unlock();
	if (!err && uid && command->header.cmd == RDMA_USER_CM_CMD_DESTROY_ID)
		explain_unacknowledged(command, uid);
	return err;
}

/* Not inlined, as every write() passes its caller, perhaps on a signal handler's small stack. */
__attribute__((noinline)) static ssize_t write_to_channel(struct sn_ucma_channel *channel, int fd,
							  const void *bytes, size_t len_bytes)
{
	struct sn_ucma_command command = { .channel = channel };
	int saved_errno = errno;
	int err = read_command(&command, bytes, len_bytes);

	if (err)
		sn_ucma_unlock();
	else
		err = run_until_done(&command, fd);
	errno = err ? err : saved_errno;
	return err ? -1 : (ssize_t)len_bytes;
}

bool sn_ucma_write(int fd, const void *bytes, size_t len_bytes, ssize_t *result)
{
	struct sn_ucma_channel *channel = sn_ucma_lock(fd);

	if (channel)
		*result = write_to_channel(channel, fd, bytes, len_bytes);
	return channel;
}
