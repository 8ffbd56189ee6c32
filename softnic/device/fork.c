#include "softnic/device/fork.h"

#include <linux/futex.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softnic/device/table.h"
#include "softnic/os/at_fork.h"

enum {
	OWNER_WAIT_MS = 100
};

/* How many process-wide locks this thread's fork() has skipped, as a signal handler's may. */
static __thread unsigned int skipped_locks __attribute__((tls_model("initial-exec")));

/* A child must not free these, as it may lack pages of the heap. Leak checkers find them here. */
__attribute__((used)) static struct {
	struct sn_io *io;
	struct sn_pcap_file *capture_file;
} abandoned[SN_MAX_DEVICES];

/*
 * glibc records a mutex's owner a few instructions after locking it, and erases the owner before
 * unlocking. If a mutex stays locked without an owner, a signal has interrupted this thread at such
 * a point.
 */
static bool is_held_by_caller(pthread_mutex_t *lock)
{
	for (int ms = 0; ms < OWNER_WAIT_MS; ms++) {
		pid_t owner = __atomic_load_n(&lock->__data.__owner, __ATOMIC_RELAXED);

		if (owner)
			return owner == gettid();
		if (!pthread_mutex_trylock(lock)) {
			pthread_mutex_unlock(lock);
			return false;
		}
		poll(NULL, 0, 1);
	}
	return true;
}

bool sn_caller_holds_device_lock(void)
{
	sn_device_table_begin_read();

	struct sn_open_devices open = sn_device_table_list();
	bool holds = false;

	for (unsigned int i = 0; !holds && i < open.count; i++) {
		pthread_mutex_t *lock = &open.items[i]->lock;

		holds = is_held_by_caller(lock);
		/*
		 * The signal may have come after this thread unlocked the mutex, but before it woke
		 * the next waiter. That waiter may hold a process-wide lock that the caller is
		 * about to wait for, so wake it now.
		 */
		if (!holds)
			syscall(SYS_futex, &lock->__data.__lock, FUTEX_WAKE_PRIVATE, 1, 0, 0, 0);
	}
	sn_device_table_end_read();
	return holds;
}

/* The devices that this thread's fork() locks. There are none if it has skipped their table. */
static struct sn_open_devices devices_to_lock(void)
{
	return skipped_locks <= SN_LOCK_DEVICE_TABLE ? sn_device_table_list()
						     : (struct sn_open_devices){ 0 };
}

static void before_fork(void)
{
	struct sn_call_guard guard = sn_call_guard_begin();
	bool holds_device_lock = sn_caller_holds_device_lock();

	sn_call_guard_end(guard);
	skipped_locks = sn_process_locks_before_fork(holds_device_lock);

	struct sn_open_devices locked = devices_to_lock();

	for (unsigned int i = 0; i < locked.count; i++) {
		sn_device_enter(locked.items[i]);
		locked.items[i]->forking_thread = pthread_self();
	}
}

static void after_fork_in_parent(void)
{
	struct sn_open_devices locked = devices_to_lock();

	for (unsigned int i = locked.count; i-- > 0;) {
		locked.items[i]->forking_thread = 0;
		sn_device_leave(locked.items[i]);
	}
	sn_process_locks_after_fork(skipped_locks, false);
}

static uint8_t *refuse_packet(struct sn_link *link, const struct sn_route *route,
			      const struct sn_packet *packet, struct sn_ip_udp_info *ip_udp)
{
	(void)link;
	(void)route;
	(void)packet;
	(void)ip_udp;
	return NULL;
}

/* Disconnect a child's copy of @device from the parent, from its peers and from the host. */
static void isolate_in_child(struct sn_device *device)
{
	static struct sn_link no_link = { .reserve = refuse_packet };
	struct sn_call_guard guard = sn_call_guard_begin();

	device->inherited = true;
	no_link.buffer_bytes = device->udp.link.buffer_bytes;
	device->nic.link = &no_link;
	device->nic.nak_reasons = NULL;
	device->nic.totals = NULL;
	/* The kernel starts a child with no pinned pages. */
	if (device->nic.memlock)
		device->nic.memlock->pinned_bytes = 0;
	device->nic.memlock = NULL;
	/* A child may destroy its copies in any order, and a finding would fail the whole run. */
	device->nic.check = NULL;
	abandoned[device->config->index].io = device->udp.io;
	abandoned[device->config->index].capture_file = device->capture.file;
	device->udp.io = NULL;
	device->capture.file = NULL;
	sn_fd_close_marked();
	sn_device_disconnect(device);
	sn_call_guard_end(guard);
}

/* The child may open devices for itself. This touches no memory on the heap but the devices. */
static void after_fork_in_child(void)
{
	struct sn_open_devices open = sn_device_table_list();
	bool are_locked = devices_to_lock().count;

	for (unsigned int i = open.count; i-- > 0;) {
		struct sn_device *device = open.items[i];

		isolate_in_child(device);
		device->lock_waiters = device->lock_spinners = 0;
		device->forking_thread = 0;
		if (are_locked)
			sn_progress_unlock(device);
		else
			pthread_mutex_init(&device->lock, NULL);
	}
	sn_device_table_reset_in_child();
	sn_process_locks_after_fork(skipped_locks, true);
}

/* This runs early, so that a child's devices are isolated before the provider's other handlers. */
__attribute__((constructor(101))) static void register_fork_handlers(void)
{
	static struct sn_fork_handlers handlers = { .before = before_fork,
						    .in_parent = after_fork_in_parent,
						    .in_child = after_fork_in_child };

	sn_at_fork(&handlers);
}

int sn_fork_refuse_poll(struct sn_device *device)
{
	sn_device_enter(device);
	sn_log_warn(&device->nic,
		    "ibv_poll_cq: the CQ belongs to the parent of this forked process; open the "
		    "device after fork()");
	sn_device_leave(device);
	errno = EIO;
	return -EIO;
}
