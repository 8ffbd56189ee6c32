/*
 * The device runs a NIC in a real process: it owns the lock, the clock, the link and the
 * background thread. A process has at most one, from its first open device to its last.
 *
 * A thread that posts or polls does the NIC's work itself, because waking another costs ten times
 * a packet. policy.h says how it shares that work with the background thread.
 */
#ifndef SOFTNIC_DEVICE_DEVICE_H
#define SOFTNIC_DEVICE_DEVICE_H

#include <pthread.h>

#include "softnic/check/check.h"
#include "softnic/core/snapshot.h"
#include "softnic/device/progress.h"
#include "softnic/host/settings.h"
#include "softnic/link/capture.h"
#include "softnic/link/relay.h"
#include "softnic/link/udp/udp.h"
#include "softnic/netem/faults.h"
#include "softnic/os/libc_state.h"

/* What a device is made from. It does not change, and outlives the device. */
struct sn_device_config {
	struct sn_settings settings;
	struct sn_fault_rules fault_rules;
	struct sn_gid_table gids;
	uint64_t guid;
	char daemon_path[PATH_MAX];
};

/* An open device, as the device knows it. It is called with the lock held. */
struct sn_device_client {
	struct sn_list node;
	void (*port_event)(struct sn_device_client *user, enum ibv_event_type type);
	/* Called once a second. */
	void (*explain_hangs)(struct sn_device_client *user);
	/* How many events the program has read and not acknowledged. */
	uint32_t (*count_unacknowledged)(struct sn_device_client *user);
};

/* @lock guards all of it and every object of the NIC, but for the atomics. */
struct sn_device {
	pthread_mutex_t lock;
	_Atomic unsigned int lock_waiters;
	struct sn_call_guard guard; /* of the thread that holds the lock */
	/* A library's fork handlers may call verbs while ours holds the lock for them. */
	_Atomic pthread_t forking_thread;
	const struct sn_device_config *host;
	void *allocation;
	unsigned int user_count;
	/* A forked child's copy: it has no link and no thread, and can only be taken apart. */
	bool inherited;
	bool shows_timestamps; /* so even a post that is flushed needs the time */

	/* For softnic status. The provider keeps the last two. */
	int status_fd;
	uid_t status_uid;
	sn_describe_channel *describe_channel;
	uint32_t blocked_destroys;

	/* The last search for another user's processes. */
	struct {
		uint64_t valid_until_ns;
		bool found;
		uint32_t uid;
	} other_user;

	struct sn_list users;
	struct sn_faults *faults; /* NULL without --fault */
	struct sn_nic_ops nic_ops;
	struct sn_nic nic;
	struct sn_check check; /* in use if the NIC points to it */
	struct sn_log log;
	struct sn_lease lease;
	struct sn_capture capture;
	struct sn_progress progress;
	struct sn_shm shm;
	struct sn_udp udp;
	struct sn_relay_link relay;
};

/* The process's device, started if need be. On failure says why, sets errno and returns NULL. */
struct sn_device *sn_device_get(const struct sn_device_config *host);

/* The process's device or NULL. The caller holds SN_LOCK_CURRENT_DEVICE. */
struct sn_device *sn_device_current(void);

/* The last user must have destroyed every object. */
void sn_device_put(struct sn_device *device);

/*
 * Close the device's descriptors and unmap its shared memory. The background thread must not be
 * running. The fork handler calls this in a child too, so it must change nothing that is shared,
 * and must not use the heap.
 */
void sn_device_disconnect(struct sn_device *device);

/* The process is ending: send the ACKs that wait. It gives up rather than block for long. */
void sn_device_on_exit(void);

/* The same before exec, which may yet fail. It is safe in a child of vfork(). */
void sn_device_before_exec(void);

/* Join the background thread. No verb may follow. */
void sn_device_end_thread(void);

/* Without any lock. It is not while the process has no device. */
bool sn_process_port_is_down(void);

/* These need the lock. The first is for --check, and the device that @user is. */
void sn_device_check_events(struct sn_device *device, struct sn_device_client *user,
			    const char *when);

static inline bool sn_device_is_port_down(const struct sn_device *device)
{
	return device->faults && device->faults->is_port_down;
}

/* Around any call into the NIC. Leaving sends whatever the call made ready. */
void sn_device_enter(struct sn_device *device);
void sn_device_leave(struct sn_device *device);

/*
 * The same around a call that only posts, and so needs no time. Its requests by UDP may wait for
 * the next ones of a stream: until any other call or an empty poll, and at most for 4 ms.
 */
void sn_device_enter_to_post(struct sn_device *device);
void sn_device_leave_posted(struct sn_device *device);

#endif
