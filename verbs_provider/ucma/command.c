/* The path from a write() on a channel to the handler of its command. */
#include "verbs_provider/ucma/command.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "softnic/device/loss.h"
#include "softnic/os/report.h"
#include "verbs_provider/call_check.h"
#include "verbs_provider/ops.h"
#include "verbs_provider/ucma/af_ib.h"
#include "verbs_provider/ucma/private_id.h"
#include "verbs_provider/ucma/ucma.h"

/* Another thread may be about to acknowledge an event, so the explanation waits this long. */
enum {
	ACK_WAIT_MS = 1000
};

static int parse_command(struct sn_ucma_command *command, const void *bytes, size_t len_bytes)
{
	if (!bytes || len_bytes < sizeof(command->header))
		return EINVAL;
	memcpy(command, bytes, sn_min(len_bytes, offsetof(struct sn_ucma_command, channel)));
	if (sizeof(command->header) + command->header.in >
	    sn_min(len_bytes, offsetof(struct sn_ucma_command, channel)))
		return EINVAL;

	int err = sn_profile_is_ib(sn_settings_profile(&sn_config.settings))
			  ? sn_ucma_convert_to_ip_command(command)
			  : 0;

	if (err)
		return err;
	if (command->header.cmd >= SN_UCMA_COMMANDS || !sn_ucma_handlers[command->header.cmd].run)
		return ENOSYS;

	size_t handle_offset = sn_ucma_handlers[command->header.cmd].handle_offset;

	if (handle_offset)
		command->handle = (uint32_t *)((char *)command + handle_offset);
	return 0;
}

static bool is_supported_port_space(uint16_t space)
{
	return space == SN_SPACE_TCP || space == SN_SPACE_UDP || space == SN_SPACE_IPOIB;
}

/* Return the channel that has the command's id now. For a migrate that is the old one, or NULL. */
static struct sn_ucma_channel *channel_of_id(const struct sn_ucma_command *command)
{
	return command->header.cmd == RDMA_USER_CM_CMD_MIGRATE_ID
		       ? sn_ucma_find_channel((int)command->migrate.fd)
		       : command->channel;
}

/* A rule's time may have come before the background threads have woken. */
static void follow_outages(const struct sn_ucma_channel *channel)
{
	for (unsigned int i = 0; i < SN_MAX_DEVICES; i++)
		if (channel->devices[i] && channel->devices[i]->faults)
			sn_device_follow_outage(channel->devices[i]);
}

/*
 * Set the command's id and *@uid, and give the channel the devices that the command needs. The
 * caller holds the locks of the channel's devices. Returns 0 or an errno.
 */
static int find_id_and_devices(struct sn_ucma_command *command, uint64_t *uid)
{
	struct sn_ucma_channel *channel = command->channel, *id_channel = channel_of_id(command);

	if (!id_channel || !id_channel->devices[0] || id_channel->devices[0] != channel->devices[0])
		return ENOENT;
	command->id = sn_ucma_id_find(id_channel, *command->handle);
	if (!command->id)
		return ENOENT;
	*uid = command->id->uid;
	follow_outages(channel);
	if (command->id->core.is_removed && command->header.cmd != RDMA_USER_CM_CMD_DESTROY_ID)
		return sn_refuse(command->id->core.nic, ENXIO,
				 "rdma_cm: a call fails with ENXIO: the id's device has been "
				 "removed, which was injected by %s. The id can only be destroyed",
				 command->id->core.nic->loss_source);
	return sn_ucma_prepare_devices(command);
}

static int run_with_devices_locked(struct sn_ucma_command *command, uint64_t *uid)
{
	struct sn_device *const *devices = command->channel->devices;
	bool is_also_ours = true, has_failed_by_event = false;
	int err = command->handle ? find_id_and_devices(command, uid) : 0;

	if (!err)
		err = sn_ucma_check_command(command, &has_failed_by_event);
	if (has_failed_by_event)
		return err;
	if (!err && command->id && command->id->has_kernel_id)
		err = sn_ucma_run_on_kernel_id(command, &is_also_ours);
	if (!err && is_also_ours)
		err = sn_ucma_handlers[command->header.cmd].run(command);
	if (err != EAGAIN || command->header.cmd != RDMA_USER_CM_CMD_GET_EVENT)
		return err;
	for (unsigned int i = 0; i < SN_MAX_DEVICES; i++)
		if (devices[i])
			sn_progress_expect_sleep(devices[i]);
	return err;
}

/* An inherited channel may have no device, and so this cannot use a device's log. */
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

/* Every id starts on the first device. A migrating id also needs its old channel's devices. */
static int open_devices_for_id(const struct sn_ucma_command *command)
{
	const struct sn_ucma_channel *id_channel = channel_of_id(command);

	return sn_ucma_open_devices(command->channel,
				    1 | (id_channel ? sn_ucma_device_mask(id_channel) : 0));
}

static int run_command(struct sn_ucma_command *command, uint64_t *uid)
{
	struct sn_ucma_channel *channel = command->channel;
	bool gets_event = command->header.cmd == RDMA_USER_CM_CMD_GET_EVENT;
	int err = gets_event ? EAGAIN : 0;

	if (sn_ucma_is_inherited(channel))
		return refuse_in_child();
	/* librdmacm tries RDMA_PS_IB when it starts, and on RoCE that must not start a device. */
	if (command->header.cmd == RDMA_USER_CM_CMD_CREATE_ID &&
	    !is_supported_port_space(command->create.ps))
		return EINVAL;
	/* A request that a real device has received has only the kernel's handle. */
	if (command->handle && !(*command->handle & SN_UCMA_OUR_HANDLE) && channel->kernel_fd >= 0)
		return sn_ucma_forward_to_kernel(command);
	if (!gets_event && (err = open_devices_for_id(command)))
		return err;
	if (channel->devices[0]) {
		sn_ucma_enter_devices(channel);
		err = run_with_devices_locked(command, uid);
		sn_ucma_leave_devices(channel);
	}
	return gets_event && err == EAGAIN && channel->kernel_fd >= 0
		       ? sn_ucma_forward_to_kernel(command)
		       : err;
}

/* rdma_destroy_id() is about to wait, perhaps for ever, for events to be acknowledged. Say so. */
static void explain_unacknowledged(const struct sn_ucma_command *command, uint64_t uid)
{
	const struct sn_settings *settings = &sn_config.settings;
	uint32_t reported = *(const uint32_t *)(uintptr_t)command->destroy.response;
	int unacked = 0;

	for (int ms = 0; ms < ACK_WAIT_MS && (unacked = sn_ucma_unacked_events(uid, reported)) > 0;
	     ms++)
		poll(NULL, 0, 1);
	if (unacked > 0 && sn_settings_verbosity(settings) != SN_QUIET)
		sn_report(settings->log,
			  "rdma_destroy_id waits for rdma_ack_cm_event: %d of the id's events that "
			  "were read still %s it",
			  unacked, sn_plural(unacked, "needs", "need"));
}

/* Run @command, and wait for an event if it must. This releases the channels' lock. */
static int run_blocking_command(struct sn_ucma_command *command, int fd)
{
	uint64_t uid = 0;
	int err;

	for (;;) {
		struct sn_call_guard guard = sn_call_guard_begin();

		err = run_command(command, &uid);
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

/* Every write() runs the caller, perhaps on a small signal stack, so this is not inlined. */
__attribute__((noinline)) static ssize_t write_to_channel(struct sn_ucma_channel *channel, int fd,
							  const void *bytes, size_t len_bytes,
							  const struct sn_caller *caller)
{
	struct sn_ucma_command command = { .channel = channel, .caller = *caller };
	int saved_errno = errno;
	int err = parse_command(&command, bytes, len_bytes);

	/* This is checked here, because it counts once however often its wait is woken. */
	if (!err && command.header.cmd == RDMA_USER_CM_CMD_GET_EVENT)
		err = sn_call_check_without_device(SN_CALL_CM_GET_EVENT, caller);
	if (err)
		sn_ucma_unlock();
	else
		err = run_blocking_command(&command, fd);
	errno = err ? err : saved_errno;
	return err ? -1 : (ssize_t)len_bytes;
}

bool sn_ucma_write(int fd, const void *bytes, size_t len_bytes, ssize_t *result)
{
	struct sn_ucma_channel *channel = sn_ucma_lock(fd);
	struct sn_caller caller = { 0 };

	if (channel && sn_ucma_has_call_rules(channel)) {
		sn_ucma_unlock();
		caller = sn_caller_find();
		channel = sn_ucma_lock(fd);
	}
	if (channel)
		*result = write_to_channel(channel, fd, bytes, len_bytes, &caller);
	return channel;
}
