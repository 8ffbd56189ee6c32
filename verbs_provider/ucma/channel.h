/*
 * An event channel, with its ids and their events.
 *
 * One lock for all channels, SN_LOCK_CM_CHANNELS, keeps them and their ids alive. A command holds
 * that lock and then the locks of all the channel's devices. A packet holds only its own device's
 * lock, and adds ids and events to the channel under the channel's @event_lock.
 */
#ifndef VERBS_PROVIDER_UCMA_CHANNEL_H
#define VERBS_PROVIDER_UCMA_CHANNEL_H

#include <netinet/in.h>
#include <semaphore.h>

#include <rdma/rdma_user_cm.h>

#include "softnic/core/cm/id.h"
#include "softnic/device/device.h"

struct sn_ucma_channel {
	int fd;	       /* the program's: an epoll set of the next two */
	int ready_fd;  /* readable while we have events */
	int kernel_fd; /* the real device's channel, or -1 */
	/* By index. Each is NULL until an id needs it. A new id starts on the first. */
	struct sn_device *devices[SN_MAX_DEVICES];
	pthread_mutex_t event_lock;
	struct sn_list ids;
	struct sn_list events;
	/* Unlike poll(), a wait on this honours SA_RESTART, as the kernel's does. */
	sem_t wakeups;
	_Atomic unsigned int waiters; /* the threads in sn_ucma_wait(), which keep it allocated */
	bool has_ended;
	struct sn_ucma_channel *next_ended;
};

/* An id starts out on both devices where there is a real one, until its address decides. */
enum sn_ucma_side {
	SN_UCMA_OURS = 1 << 0,
	SN_UCMA_KERNELS = 1 << 1,
};

struct sn_ucma_event {
	struct sn_list node;	/* among the channel's events */
	struct sn_list id_node; /* among those of @id */
	struct sn_ucma_id *id;	/* for a request, the listener */
	struct sn_ucma_id *request;
	struct sn_ucma_group *group;
	bool is_spare;
	struct rdma_ucm_event_resp response;
};

struct sn_ucma_id {
	struct sn_cm_id core;
	struct sn_ucma_channel *channel;
	struct sn_list node;
	uint32_t handle; /* its place in the registry */
	uint64_t uid;	 /* the library's; 0 for a request until it is accepted */
	uint32_t events_reported;
	uint32_t backlog_left;
	struct sn_list events;		     /* the unread ones */
	struct sn_ucma_event *request_event; /* the unread one that announces this id, or NULL */
	struct sn_list mcast_groups;
	uint64_t join_count;
	/* So that a connection is reported, and its end, when memory has run out. Free if @id is
	 * NULL. */
	struct sn_ucma_event spares[2];

	/* A wildcard listener has one of these listeners for each address of the other devices. */
	struct sn_list device_listeners;
	/* In such a listener, the wildcard one. Its @channel is NULL, and @node is in that list. */
	struct sn_ucma_id *wildcard;

	unsigned int sides;
	bool has_kernel_id;
	uint32_t kernel_handle;
};

/* A joined multicast group. Its handle ends in the same 16 bits as that of its id. */
struct sn_ucma_group {
	struct sn_list node;
	uint32_t handle;
	uint32_t events_reported;
	struct sn_ucma_event *join_event; /* NULL once it is read */
};

/*
 * Beside a real device our handles have this bit, and the kernel's never get so high. Elsewhere an
 * id's has not, as librdmacm leaves ENOMEM in errno when it meets one above 65535.
 */
enum {
	SN_UCMA_OUR_HANDLE = 1 << 30
};

/* The channel of @fd with the channels' lock held, or NULL without it. */
struct sn_ucma_channel *sn_ucma_lock(int fd);
void sn_ucma_unlock(void);

/* The rest need the channels' lock. This one sleeps without it, and returns 0 or an errno. */
int sn_ucma_wait(struct sn_ucma_channel *channel);

struct sn_ucma_channel *sn_ucma_find_channel(int fd);

/* Whether this process is a forked child, and @channel is its parent's. */
bool sn_ucma_is_inherited(const struct sn_ucma_channel *channel);

/*
 * Give @channel each device that has a bit in @indexes. The caller holds no device's lock. Returns
 * 0 or an errno.
 */
int sn_ucma_open_devices(struct sn_ucma_channel *channel, unsigned int indexes);

/* A bit for the index of each device that @channel has. */
unsigned int sn_ucma_device_indexes(const struct sn_ucma_channel *channel);

/* Take the locks of all the devices of @channel. */
void sn_ucma_enter_devices(const struct sn_ucma_channel *channel);

/* Send what those devices have ready, and release their locks. */
void sn_ucma_leave_devices(const struct sn_ucma_channel *channel);

/* These need the locks of the channel's devices too. */

/*
 * Make @id listen. If it is bound to a wildcard, it listens on every device of its channel. Returns
 * 0 or an errno.
 */
int sn_ucma_id_listen(struct sn_ucma_id *id);

/* NULL with errno set on failure. */
struct sn_ucma_id *sn_ucma_id_new(struct sn_ucma_channel *channel, struct sn_nic *nic,
				  enum sn_port_space space);
struct sn_ucma_id *sn_ucma_id_find(const struct sn_ucma_channel *channel, uint32_t handle);

/* The id of this channel whose handle ends in the same 16 bits as @handle, or NULL. */
struct sn_ucma_id *sn_ucma_id_at(const struct sn_ucma_channel *channel, uint32_t handle);

/* With its events, and the requests that the program has not heard of. */
void sn_ucma_id_free(struct sn_ucma_id *id);
void sn_ucma_id_migrate(struct sn_ucma_id *id, struct sn_ucma_channel *to);

/* A zeroed event of @id, already queued, for the caller to finish; or NULL without memory. */
struct sn_ucma_event *sn_ucma_event_add(struct sn_ucma_id *id, uint32_t type, int status);
void sn_ucma_event_free(struct sn_ucma_event *event);

#endif
