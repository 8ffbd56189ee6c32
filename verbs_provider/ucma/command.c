/* From a write() on a channel to the handler of its command. */
#include "verbs_provider/ucma/command.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "softnic/os/report.h"
#include "verbs_provider/ops.h"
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

static int run_in_device(struct sn_ucma_command *command, uint64_t *uid)
{
	struct sn_device *device = command->channel->device;
	struct sn_ucma_channel *home = home_of(command);
	bool ours_too = true;

	if (command->handle) {
		command->id = home && home->device == device
				      ? sn_ucma_id_find(home, *command->handle)
				      : NULL;
		if (!command->id)
			return ENOENT;
		*uid = command->id->uid;
	}

	int err = command->id && command->id->has_kernel_id
			  ? sn_ucma_run_kernel_id(command, &ours_too)
			  : 0;

	if (!err && ours_too)
		err = sn_ucma_handlers[command->header.cmd].run(command);
	if (err == EAGAIN && command->header.cmd == RDMA_USER_CM_CMD_GET_EVENT)
		sn_progress_expect_sleep(device);
	return err;
}

/* The channel may have no device, and so no log. */
static int refuse_in_child(void)
{
	static atomic_flag has_explained = ATOMIC_FLAG_INIT;
	const struct sn_settings *settings = &sn_verbs_device.host.settings;

	if (sn_settings_verbosity(settings) != SN_QUIET &&
	    !atomic_flag_test_and_set(&has_explained))
		sn_report(settings->log,
			  "rdma_cm: the channel belongs to the parent of this forked process; "
			  "make it after fork()");
	return EIO;
}

static int run(struct sn_ucma_command *command, uint64_t *uid)
{
	struct sn_ucma_channel *channel = command->channel;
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
	if (!gets_event && (err = sn_ucma_need_device(channel)))
		return err;
	if (channel->device) {
		sn_device_enter(channel->device);
		err = run_in_device(command, uid);
		sn_device_leave(channel->device);
	}
	return gets_event && err == EAGAIN && channel->kernel_fd >= 0 ? sn_ucma_forward(command)
								      : err;
}

/* librdmacm is about to wait for the acknowledgements, in silence and perhaps for ever. */
static void explain_unacknowledged(const struct sn_ucma_command *command, uint64_t uid)
{
	const struct sn_settings *settings = &sn_verbs_device.host.settings;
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
