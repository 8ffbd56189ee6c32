/*
 * An rdma_cm event channel, with its ids and their events.
 *
 * The channels' lock, SN_LOCK_CM_CHANNELS, keeps every channel and its ids alive. A command holds
 * that lock, and then the locks of all its channel's devices, in the order of their indexes. A
 * thread that handles a packet holds only one device's lock. Two devices may do so at once, so such
 * a thread also takes the channel's @event_lock to add an id or an event.
 */
#ifndef VERBS_PROVIDER_UCMA_CHANNEL_H
#define VERBS_PROVIDER_UCMA_CHANNEL_H

#include <netinet/in.h>
#include <semaphore.h>

#include <rdma/rdma_user_cm.h>

#include "softnic/core/cm/id.h"
#include "softnic/device/device.h"

struct sn_ucma_channel {
	int fd;	       /* what the program holds: an epoll set of the next two */
	int ready_fd;  /* an eventfd that is readable while @events is not empty */
	int kernel_fd; /* the kernel's own channel, or -1 */
	/* The devices by index. Each is NULL until an id needs it. A new id starts on the first. */
	struct sn_device *devices[SN_MAX_DEVICES];
	pthread_mutex_t event_lock;
	struct sn_list ids;
	struct sn_list events;
	/* A wait on this honours SA_RESTART as the kernel's wait does, which poll() would not. */
	sem_t wakeups;
	_Atomic unsigned int waiters; /* the threads in sn_ucma_wait(), which keep it allocated */
	bool has_ended;
	struct sn_ucma_channel *next_ended;
};

/* Who serves an id. If the kernel has an rdma_cm, both do until the id's address decides. */
enum sn_ucma_side {
	SN_UCMA_OURS = 1 << 0,
	SN_UCMA_KERNELS = 1 << 1,
};

struct sn_ucma_event {
	struct sn_list node;	/* among the channel's events */
	struct sn_list id_node; /* among those of @id */
	struct sn_ucma_id *id;	/* for a request, the listener */
	struct sn_ucma_id *request;
	struct sn_ucma_mcast *mcast;
	bool is_spare;
	struct rdma_ucm_event_resp response;
};

struct sn_ucma_id {
	struct sn_cm_id core;
	struct sn_ucma_channel *channel;
	struct sn_list node;
	uint32_t handle; /* what librdmacm calls it; the low 16 bits index the registry */
	uint64_t uid;	 /* librdmacm's own id; 0 for a request until it is accepted */
	uint32_t events_reported;
	uint32_t backlog_left;
	uint64_t ib_service;   /* as in struct sn_ucma_command, for the id's own addresses */
	struct sn_list events; /* its unread events */
	struct sn_ucma_event *request_event; /* its unread CONNECT_REQUEST, or NULL */
	struct sn_list mcast_groups;
	uint64_t join_count;
	/* These report a connection and its end without malloc(). One whose @id is NULL is free. */
	struct sn_ucma_event spares[2];

	/* A wildcard listener has a device listener for each address of the other devices. */
	struct sn_list device_listeners;
	/* In a device listener, this is its wildcard listener, and @channel is NULL. */
	struct sn_ucma_id *wildcard;

	unsigned int sides; /* bits of enum sn_ucma_side */
	bool has_kernel_id; /* the kernel has an id for it, at @kernel_handle */
	uint32_t kernel_handle;
};

/* A multicast group that an id has joined. Its handle has the same low 16 bits as the id's. */
struct sn_ucma_mcast {
	struct sn_list node;
	uint32_t handle;
	uint32_t events_reported;
	struct sn_ucma_event *join_event; /* NULL once it is read */
};

/*
 * If the channel has a kernel side, our handles have this bit, which the kernel's never reach.
 * Otherwise an id's handle lacks it, because librdmacm leaves ENOMEM in errno when it meets a
 * handle above 65535.
 */
enum {
	SN_UCMA_OUR_HANDLE = 1 << 30
};

/*
 * If @fd is a channel, take the channels' lock and return that channel. Otherwise return NULL
 * without the lock, as also when the calling thread already holds it. This keeps errno.
 */
struct sn_ucma_channel *sn_ucma_lock(int fd);

/* Release the channels' lock. */
void sn_ucma_unlock(void);

/*
 * Sleep until @channel may have an event. The caller holds the channels' lock, which is released
 * during the sleep, and no device's lock. This is a cancellation point. Returns 0, or an errno such
 * as EINTR, after which the channel may have been freed.
 */
int sn_ucma_wait(struct sn_ucma_channel *channel);

/* Return the channel of @fd, or NULL. The caller holds the channels' lock. */
struct sn_ucma_channel *sn_ucma_find_channel(int fd);

/* Whether @channel belongs to the parent of this forked process. It needs the channels' lock. */
bool sn_ucma_is_inherited(const struct sn_ucma_channel *channel);

/*
 * Give @channel a reference to each device whose index has a bit in @device_mask. The caller holds
 * the channels' lock, and no device's lock. Returns 0, or the errno of the first device that cannot
 * start; the channel keeps the devices before that one.
 */
int sn_ucma_open_devices(struct sn_ucma_channel *channel, unsigned int device_mask);

/* Return a bit for the index of each device of @channel. The caller holds the channels' lock. */
unsigned int sn_ucma_device_mask(const struct sn_ucma_channel *channel);

/* Take the locks of all the devices of @channel. The caller holds the channels' lock. */
void sn_ucma_enter_devices(const struct sn_ucma_channel *channel);

/* Send what the devices of @channel have ready, and release their locks. */
void sn_ucma_leave_devices(const struct sn_ucma_channel *channel);

/*
 * The functions below are for commands, which hold the channels' lock and the locks of all the
 * channel's devices. A thread that handles a packet may also make an id or add an event, with its
 * own device's lock and the channel's @event_lock.
 */

/*
 * Make @id listen. An id that is idle or bound to a wildcard listens on every device of its
 * channel. Returns 0, or an errno of sn_cm_listen() or ENOMEM; the id then listens nowhere new.
 */
int sn_ucma_id_listen(struct sn_ucma_id *id);

/* If @id is a wildcard listener, make it listen on the addresses that its channel's devices have
 * now. */
void sn_ucma_id_follow_gids(struct sn_ucma_id *id);

/* Add an idle id on @nic, a device of @channel. Returns NULL, with errno set, on failure. */
struct sn_ucma_id *sn_ucma_id_new(struct sn_ucma_channel *channel, struct sn_nic *nic,
				  enum sn_port_space space);

/* Return the id of @channel that has @handle, or NULL. The channel must have its first device. */
struct sn_ucma_id *sn_ucma_id_find(const struct sn_ucma_channel *channel, uint32_t handle);

/*
 * Return the id of @channel whose handle has the same low 16 bits as @handle, or NULL. This finds
 * the id of a multicast handle. The channel must have its first device.
 */
struct sn_ucma_id *sn_ucma_id_find_by_low_bits(const struct sn_ucma_channel *channel,
					       uint32_t handle);

/*
 * Destroy @id, with its unread events, its multicast groups and its device listeners. The requests
 * to it whose events the program has not read are rejected and destroyed too.
 */
void sn_ucma_id_free(struct sn_ucma_id *id);

/*
 * Move @id to the channel @to, with its unread events and the requests that those announce. @to
 * must have every device of the id's present channel, and the caller holds the locks of all of
 * them.
 */
void sn_ucma_id_migrate(struct sn_ucma_id *id, struct sn_ucma_channel *to);

/*
 * Queue an event of @id with @type and @status, and wake a reader. The caller may fill in its other
 * fields before it releases its locks. Returns NULL, after a warning, if memory has run out.
 */
struct sn_ucma_event *sn_ucma_event_add(struct sn_ucma_id *id, uint32_t type, int status);

/* Remove @event from its channel and its id, and free it. */
void sn_ucma_event_free(struct sn_ucma_event *event);

#endif
