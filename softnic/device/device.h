/*
 * A device runs one NIC in a real process: it owns the lock, the clock, the links and the
 * background thread. The devices of a process share nothing but a struct sn_process_state. table.h
 * opens and closes them.
 *
 * A thread that posts or polls does the NIC's work itself, because waking another thread costs ten
 * times as much as a packet. progress.h says how it shares that work with the background thread.
 */
#ifndef SOFTNIC_DEVICE_DEVICE_H
#define SOFTNIC_DEVICE_DEVICE_H

#include <pthread.h>

#include "softnic/check/check.h"
#include "softnic/core/objects/memlock.h"
#include "softnic/core/objects/totals.h"
#include "softnic/core/snapshot.h"
#include "softnic/device/config.h"
#include "softnic/device/network.h"
#include "softnic/device/port.h"
#include "softnic/device/progress.h"
#include "softnic/host/settings.h"
#include "softnic/link/capture.h"
#include "softnic/link/relay.h"
#include "softnic/link/udp/udp.h"
#include "softnic/os/libc_state.h"

/* What the devices of one process share. It starts zeroed, and outlives them all. */
struct sn_process_state {
	struct sn_lease_set leases;
	struct sn_log_drops log_drops;
	struct sn_memlock memlock;
	struct sn_totals_list totals;
	pid_t counted_pid; /* the process that was last counted in @totals */
};

/* What a device knows of one context of ibv_open_device(). Each callback has the device's lock. */
struct sn_device_client {
	struct sn_list node;
	/* The port has gone down or come up, or its GID table has changed. */
	void (*port_event)(struct sn_device_client *client, enum ibv_event_type type);
	/* The device is lost, which may follow a lesser @loss. */
	void (*lose_device)(struct sn_device_client *client, enum sn_loss loss);
	/* Explain any wait of the program that cannot end. This is called once a second. */
	void (*explain_hangs)(struct sn_device_client *client);
	/* Return how many events the program has read and not acknowledged. */
	uint32_t (*count_unacknowledged)(struct sn_device_client *client);
};

/* @lock guards every object of the NIC, and every member here that is not atomic. */
struct sn_device {
	pthread_mutex_t lock;
	_Atomic unsigned int lock_waiters;  /* Every poller with an empty CQ makes way for these. */
	_Atomic unsigned int lock_spinners; /* It makes way for these only while @is_idle. */
	_Atomic bool is_idle; /* The last poll found nothing, and nothing was posted since. */
	_Atomic uint32_t lock_acquisitions;
	struct sn_call_guard guard; /* of the thread that holds the lock */
	/* The thread whose fork() holds the lock. Other fork handlers may call verbs on it. */
	_Atomic pthread_t forking_thread;
	const struct sn_device_config *config;
	void *allocation;
	unsigned int reference_count; /* under SN_LOCK_DEVICE_TABLE */
	_Atomic pid_t background_tid; /* 0 unless the background thread runs */
	_Atomic bool is_port_down;
	uint32_t ended_outages; /* the count of outage.h that the device has followed */
	bool was_gid_queried[SN_MAX_GID_INDEXES]; /* the program has read the GID at that index */
	/* It is a forked child's copy, without links or a thread. Objects can only be destroyed. */
	bool inherited;
	bool shows_timestamps; /* a CQ has timestamps, so every post must read the clock */

	/* These are for softnic status. The provider sets the last two. */
	int status_fd;
	uid_t status_uid;
	sn_describe_channel *describe_channel;
	uint32_t blocked_destroys;

	/*
	 * The background thread calls this, without any lock, after the GID table has changed. If
	 * it returns false, it is called again later. The provider sets it, and it may be NULL.
	 */
	bool (*_Atomic on_new_gids)(void);

	/* The result of the last search for the daemon of another user. */
	struct {
		uint64_t valid_until_ns;
		bool found;
		uint32_t uid;
	} other_user;

	struct sn_list clients;		    /* of struct sn_device_client */
	struct sn_faults *faults;	    /* NULL unless there are rules, or the port is down */
	struct sn_switch_link *switch_link; /* NULL without --network */
	struct sn_nic_ops nic_ops;
	struct sn_nic nic;
	struct sn_check check; /* in use if the NIC points to it */
	struct sn_log log;
	struct sn_lease lease;
	struct sn_capture capture;
	struct sn_progress progress;
	struct sn_device_port port;
	struct sn_shm shm;
	struct sn_udp udp;
	struct sn_relay_link relay;
	struct sn_device_network network;
};

/*
 * Allocate the device of @config, take a lease for it in @shared and start its background thread.
 * The caller holds SN_LOCK_DEVICE_TABLE. On failure this returns NULL, with errno and @why set.
 */
struct sn_device *sn_device_create(const struct sn_device_config *config,
				   struct sn_process_state *shared, struct sn_why *why);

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
 * For --check: warn if @client has events that the program has read and not acknowledged by @when.
 * The caller holds the device's lock.
 */
void sn_device_check_events(struct sn_device *device, struct sn_device_client *client,
			    const char *when);

/* The device that @nic is part of. */
static inline struct sn_device *sn_device_of_nic(struct sn_nic *nic)
{
	return sn_container_of(nic, struct sn_device, nic);
}

/* The client whose @node is in a device's list of clients. */
static inline struct sn_device_client *sn_device_client_at(struct sn_list *node)
{
	return sn_container_of(node, struct sn_device_client, node);
}

/*
 * Take the lock of @device before a call into its NIC, set the NIC's time, and send any batched
 * posts. A thread that needs several devices enters them in the order of their indexes.
 */
void sn_device_enter(struct sn_device *device);

/* Send what the call has made ready, release the lock of @device, and restore errno. */
void sn_device_leave(struct sn_device *device);

/*
 * Take the lock of @device for a call that only posts. This reads the clock only if a CQ has
 * timestamps, and leaves batched posts waiting. End the call with sn_device_leave_posted().
 */
void sn_device_enter_to_post(struct sn_device *device);

/*
 * Send the posted requests, release the lock of @device, and restore errno. Requests by UDP may
 * instead wait for more posts, until another kind of call or an empty poll, and at most for 4 ms.
 */
void sn_device_leave_posted(struct sn_device *device);

#endif
