/* The descriptor of an event channel: opening it, finding its channel, waiting and closing. */
#include "verbs_provider/ucma/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "softnic/os/at_fork.h"
#include "softnic/os/clock.h"
#include "softnic/os/owner.h"
#include "verbs_provider/ops.h"
#include "verbs_provider/ucma/ucma.h"

static struct sn_map channels; /* by descriptor, under SN_LOCK_CM_CHANNELS */

/* The channels that have ended but may still have waiters. The same lock guards the list. */
static struct sn_ucma_channel *ended_channels;

/*
 * Every write() and close() of the program checks this, even in a signal handler, so a descriptor
 * that is no channel must be recognised without a lock.
 */
static _Atomic uint8_t may_be_channel[SN_MAX_FD];
static _Atomic unsigned int channel_fd_limit;

/* In a forked child, may_be_channel has this value for each channel of the parent. */
enum {
	INHERITED = 2
};

void sn_ucma_unlock(void)
{
	sn_process_unlock(SN_LOCK_CM_CHANNELS);
}

static void after_fork_in_child(void)
{
	for (unsigned int fd = 0; fd < channel_fd_limit; fd++)
		if (may_be_channel[fd])
			may_be_channel[fd] = INHERITED;
	ended_channels = NULL; /* their waiters are threads of the parent */
}

__attribute__((constructor)) static void register_fork_handler(void)
{
	static struct sn_fork_handlers handlers = { .in_child = after_fork_in_child };

	sn_at_fork(&handlers);
}

static int epoll_ctl_readable(const struct sn_ucma_channel *channel, int operation, int fd)
{
	return epoll_ctl(channel->fd, operation, fd, &(struct epoll_event){ .events = EPOLLIN });
}

static void free_ended_channels_without_waiters(void)
{
	for (struct sn_ucma_channel **link = &ended_channels; *link;) {
		struct sn_ucma_channel *channel = *link;

		if (channel->waiters) {
			link = &channel->next_ended;
		} else {
			*link = channel->next_ended;
			free(channel);
		}
	}
}

static void free_ids(struct sn_ucma_channel *channel)
{
	sn_ucma_enter_devices(channel);
	while (!sn_list_is_empty(&channel->ids))
		sn_ucma_id_free(sn_container_of(channel->ids.next, struct sn_ucma_id, node));
	sn_ucma_leave_devices(channel);
	for (unsigned int i = 0; i < SN_MAX_DEVICES; i++)
		if (channel->devices[i])
			sn_device_put(channel->devices[i]);
}

static void end_channel(struct sn_ucma_channel *channel)
{
	may_be_channel[channel->fd] = false;
	sn_map_remove(&channels, channel->fd);
	/* In a forked child, the ids of an inherited channel still belong to the parent. */
	if (channel->devices[0] && !channel->devices[0]->inherited)
		free_ids(channel);
	sn_close(&channel->ready_fd);
	sn_close(&channel->kernel_fd);
	/* As on the kernel's device, a thread that waits here stays blocked. */
	channel->has_ended = true;
	channel->next_ended = ended_channels;
	ended_channels = channel;
	free_ended_channels_without_waiters();
}

struct sn_ucma_channel *sn_ucma_find_channel(int fd)
{
	return sn_map_get(&channels, fd);
}

struct sn_ucma_channel *sn_ucma_lock(int fd)
{
	/* The thread that holds the lock may close a file that has a stale channel's number. */
	if (fd < 0 || fd >= SN_MAX_FD || !may_be_channel[fd] ||
	    sn_process_lock_is_entered(SN_LOCK_CM_CHANNELS) || !sn_is_owner())
		return NULL;
	sn_process_lock(SN_LOCK_CM_CHANNELS);

	struct sn_ucma_channel *channel = sn_ucma_find_channel(fd);
	int saved_errno = errno;

	/*
	 * A bare system call may have closed the channel unseen, and another file may have its
	 * number now. Only the channel's own epoll set already contains @ready_fd.
	 */
	if (channel && epoll_ctl_readable(channel, EPOLL_CTL_ADD, channel->ready_fd) &&
	    errno == EEXIST) {
		errno = saved_errno;
		return channel;
	}
	if (channel)
		epoll_ctl(fd, EPOLL_CTL_DEL, channel->ready_fd, NULL);
	errno = saved_errno;
	may_be_channel[fd] = false;
	sn_ucma_unlock();
	return NULL;
}

bool sn_ucma_is_channel(int fd)
{
	bool is_channel = sn_ucma_lock(fd);

	if (is_channel)
		sn_ucma_unlock();
	return is_channel;
}

static bool add_fds_to_epoll(const struct sn_ucma_channel *channel)
{
	if (channel->fd < 0 || channel->ready_fd < 0 ||
	    epoll_ctl_readable(channel, EPOLL_CTL_ADD, channel->ready_fd))
		return false;
	return channel->kernel_fd < 0 ||
	       (!fcntl(channel->kernel_fd, F_SETFL, O_NONBLOCK) &&
		!epoll_ctl_readable(channel, EPOLL_CTL_ADD, channel->kernel_fd));
}

static int register_channel(struct sn_ucma_channel *channel)
{
	if (channel->fd >= SN_MAX_FD)
		return EMFILE;
	sn_list_init(&channel->ids);
	sn_list_init(&channel->events);
	pthread_mutex_init(&channel->event_lock, NULL);
	sem_init(&channel->wakeups, 0, 0);

	sn_process_lock(SN_LOCK_CM_CHANNELS);

	struct sn_ucma_channel *stale = sn_ucma_find_channel(channel->fd);

	if (stale)
		end_channel(stale);

	int err = sn_map_put(&channels, channel->fd, channel);

	may_be_channel[channel->fd] = !err;
	if (channel_fd_limit <= (unsigned int)channel->fd)
		channel_fd_limit = channel->fd + 1;
	sn_ucma_unlock();
	return err;
}

int sn_ucma_open(int kernel_fd)
{
	struct sn_ucma_channel *channel = malloc(sizeof(*channel));

	if (!channel) {
		sn_close(&kernel_fd);
		return -1;
	}
	sn_become_owner();
	*channel = (struct sn_ucma_channel){ .fd = epoll_create1(EPOLL_CLOEXEC),
					     .ready_fd = sn_fd_keep(
						     eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
					     .kernel_fd = sn_fd_keep(kernel_fd) };

	bool has_epoll_set = add_fds_to_epoll(channel);
	int err = has_epoll_set ? register_channel(channel) : errno;

	if (has_epoll_set && !err)
		return channel->fd;
	sn_close(&channel->fd);
	sn_close(&channel->ready_fd);
	sn_close(&channel->kernel_fd);
	free(channel);
	errno = err;
	return -1;
}

bool sn_ucma_is_inherited(const struct sn_ucma_channel *channel)
{
	return may_be_channel[channel->fd] == INHERITED;
}

static void close_channel(int fd)
{
	/* A child that is about to exec closes descriptors, and may lack pages of the heap. */
	if (may_be_channel[fd] == INHERITED && sn_is_owner())
		may_be_channel[fd] = false;

	struct sn_ucma_channel *channel = sn_ucma_lock(fd);

	if (!channel)
		return;

	struct sn_call_guard guard = sn_call_guard_begin();

	end_channel(channel);
	sn_ucma_unlock();
	sn_call_guard_end(guard);
}

void sn_ucma_close(unsigned int first, unsigned int last)
{
	for (unsigned int fd = first; fd <= last && fd < channel_fd_limit; fd++)
		close_channel((int)fd);
}

void sn_ucma_renumber(struct sn_fd_move *move)
{
	for (size_t i = 0; i < channels.capacity; i++) {
		struct sn_ucma_channel *channel = channels.slots[i].value;

		if (!channel)
			continue;
		sn_fd_renumber(move, &channel->kernel_fd);
		/*
		 * sn_ucma_lock() recognises the epoll set by the number of @ready_fd, so add the
		 * new number. The old entry stays, because a parent may share the set. Modifying
		 * the old entry fails if the program's descriptor is no longer this channel.
		 */
		if (sn_fd_renumber(move, &channel->ready_fd) &&
		    !epoll_ctl_readable(channel, EPOLL_CTL_MOD, move->from))
			epoll_ctl_readable(channel, EPOLL_CTL_ADD, move->to);
	}
}

/*
 * A background thread calls this. A thread that holds the channels' lock may be waiting for that
 * thread to pause or to end, so the wait for the lock is short.
 */
static bool follow_new_gids(void)
{
	struct timespec until = sn_timespec(sn_read_clock_ns(CLOCK_REALTIME) + 10 * SN_MS_NS);

	if (!sn_process_lock_until(SN_LOCK_CM_CHANNELS, &until))
		return false;
	for (size_t i = 0; i < channels.capacity; i++) {
		struct sn_ucma_channel *channel = channels.slots[i].value;

		if (!channel || sn_ucma_is_inherited(channel))
			continue;
		sn_ucma_enter_devices(channel);
		sn_list_for_each(node, &channel->ids)
			sn_ucma_id_follow_gids(sn_container_of(node, struct sn_ucma_id, node));
		sn_ucma_leave_devices(channel);
	}
	sn_process_unlock(SN_LOCK_CM_CHANNELS);
	return true;
}

int sn_ucma_open_devices(struct sn_ucma_channel *channel, unsigned int device_mask)
{
	for (unsigned int i = 0; i < sn_config.device_count; i++) {
		if (!(device_mask >> i & 1) || channel->devices[i])
			continue;
		channel->devices[i] = sn_device_get(&sn_config.devices[i]);
		if (!channel->devices[i])
			return errno;
		channel->devices[i]->on_new_gids = follow_new_gids;
	}
	return 0;
}

unsigned int sn_ucma_device_mask(const struct sn_ucma_channel *channel)
{
	unsigned int device_mask = 0;

	for (unsigned int i = 0; i < SN_MAX_DEVICES; i++)
		if (channel->devices[i])
			device_mask |= 1U << i;
	return device_mask;
}

void sn_ucma_enter_devices(const struct sn_ucma_channel *channel)
{
	for (unsigned int i = 0; i < SN_MAX_DEVICES; i++)
		if (channel->devices[i])
			sn_device_enter(channel->devices[i]);
}

void sn_ucma_leave_devices(const struct sn_ucma_channel *channel)
{
	for (unsigned int i = SN_MAX_DEVICES; i-- > 0;)
		if (channel->devices[i])
			sn_device_leave(channel->devices[i]);
}

/*
 * A thread that is cancelled in its wait calls this without the lock, and leaves an ended channel
 * for the next close or wait to free. ThreadSanitizer sees no lock and no atomic operation of a
 * thread that was cancelled in sem_wait() or poll(), so it could not check a free() here.
 */
static void stop_waiting(void *arg)
{
	struct sn_ucma_channel *channel = arg;

	channel->waiters--;
}

static int sleep_unlocked(struct sn_ucma_channel *channel)
{
	struct pollfd readable = { channel->fd, POLLIN, 0 };
	bool has_kernel = channel->kernel_fd >= 0;

	sn_ucma_unlock();

	int err =
		(has_kernel ? poll(&readable, 1, -1) : sem_wait(&channel->wakeups)) < 0 ? errno : 0;

	sn_process_lock(SN_LOCK_CM_CHANNELS);
	return err;
}

int sn_ucma_wait(struct sn_ucma_channel *channel)
{
	int err;

	channel->waiters++;
	pthread_cleanup_push(stop_waiting, channel);
	/* The event that woke this thread may have ended with the channel. */
	do
		err = sleep_unlocked(channel);
	while (!err && channel->has_ended);
	pthread_cleanup_pop(true);
	free_ended_channels_without_waiters();
	return err;
}
