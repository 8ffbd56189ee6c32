/*
 * A device runs one NIC in a real process: it owns the lock, the clock, the links and the
 * background thread. The devices of a process share nothing but their lease set. table.h opens and
 * closes them.
 *
 * A thread that posts or polls does the NIC's work itself, because waking another thread costs ten
 * times as much as a packet. progress.h says how it shares that work with the background thread.
 */
#ifndef SOFTNIC_DEVICE_DEVICE_H
#define SOFTNIC_DEVICE_DEVICE_H

#include <pthread.h>

#include "softnic/check/check.h"
#include "softnic/core/snapshot.h"
#include "softnic/device/config.h"
#include "softnic/device/progress.h"
#include "softnic/host/settings.h"
#include "softnic/link/capture.h"
#include "softnic/link/relay.h"
#include "softnic/link/udp/udp.h"
#include "softnic/netem/faults.h"
#include "softnic/os/libc_state.h"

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
	const struct sn_device_config *config;
	void *allocation;
	unsigned int reference_count; /* under SN_LOCK_DEVICE_TABLE */
	_Atomic pid_t background_tid; /* 0 unless the background thread runs */
	_Atomic bool is_port_down;
	uint64_t gids_read; /* a bit for each GID index that the program has read */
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

/*
 * Allocate the device of @config, take a lease for it in @leases and start its background thread.
 * The caller holds SN_LOCK_DEVICE_TABLE. On failure this returns NULL, with errno and @why set.
 */
struct sn_device *sn_device_create(const struct sn_device_config *config,
				   struct sn_lease_set *leases, struct sn_why *why);

/* Send all that @device holds back, and publish its counters. The caller holds its lock. */
void sn_device_flush(struct sn_device *device);

/*
 * Flush @device for the last time, and print what it has left to explain. The caller holds its
 * lock, or has stopped its background thread.
 */
void sn_device_finish(struct sn_device *device);

/* Free @device, which is disconnected and has no objects. */
void sn_device_free(struct sn_device *device);

/*
 * Close the device's descriptors and unmap its shared memory. The background thread must not be
 * running. The fork handler calls this in a child too, so it must change nothing that is shared,
 * and must not use the heap.
 */
void sn_device_disconnect(struct sn_device *device);

/*
 * For --check: warn if @user has events that the program has read and not acknowledged by @when.
 * The caller holds the device's lock.
 */
void sn_device_check_events(struct sn_device *device, struct sn_device_client *user,
			    const char *when);

/* The device that @nic is part of. */
static inline struct sn_device *sn_device_of_nic(struct sn_nic *nic)
{
	return sn_container_of(nic, struct sn_device, nic);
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
