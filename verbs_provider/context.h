/*
 * A context is what ibv_open_device() returns. It holds a reference to its device, and owns the
 * objects made through it. Closing it destroys those that remain.
 */
#ifndef VERBS_PROVIDER_CONTEXT_H
#define VERBS_PROVIDER_CONTEXT_H

#include "verbs_provider/call_check.h"
#include "verbs_provider/event_pipe.h"
#include "verbs_provider/handles.h"
#include "verbs_provider/ops.h"

/* The lock of @device guards all of it but @node. */
struct sn_context {
	struct ibv_context ibv;
	struct sn_device *device;
	struct sn_list node; /* among the process's contexts, under SN_LOCK_CONTEXTS */
	struct sn_device_client client;
	enum sn_loss loss; /* what has happened to its device; it stays when the device is back */
	struct sn_event_pipe async_events;
	struct sn_list channels;
	struct sn_map channel_of_fd; /* the newest channel that had each number */
	/* An object comes after all that it uses, so they are destroyed from last to first. */
	struct sn_list objects;
	struct sn_handles handles;
};

/* The part that every PD, MR, CQ, QP and other object of a context has. */
struct sn_object {
	struct sn_list node;
	/* Remove the object from the NIC. Returns 0, or an errno with nothing changed. */
	int (*destroy)(struct sn_object *object);
	/* Undo what attaches this object to others and so prevents destruction. May be NULL. */
	void (*detach)(struct sn_object *object);
	void *allocation;
	/* The domains that it uses and the NIC does not count. Set before sn_object_finish(). */
	struct sn_object *needs[2];
	uint32_t needed_by;
	uint32_t handle;
	/* The @handle of its public struct, or NULL if it has none. Set before sn_object_finish().
	 */
	uint32_t *public_handle;
	const struct sn_event_source *events[2]; /* its sources of events, or NULL */
};

/*
 * Set up the zeroed context @ibv that libibverbs has just allocated, and start its device if that
 * is not running. The caller holds no lock. Returns 0 or an errno.
 */
int sn_context_open(struct ibv_context *ibv);

/* Return the newest context whose command descriptor is @fd, or NULL. Takes SN_LOCK_CONTEXTS. */
struct sn_context *sn_context_find(int fd);

/*
 * Apply @move to the private descriptors of every context and completion channel. The caller holds
 * SN_LOCK_CONTEXTS and the locks of all open devices.
 */
void sn_contexts_renumber(struct sn_fd_move *move);

/*
 * Call @action with @arg on the device @index, with that device's lock held. This does nothing
 * unless the process has itself opened a context on the device. The caller holds no lock.
 */
void sn_context_with_device(unsigned int index,
			    void (*action)(struct sn_device *device, const void *arg),
			    const void *arg);

/* Return the context that @ibv is part of. @ibv must be softnic's. */
static inline struct sn_context *sn_context_of(struct ibv_context *ibv)
{
	return sn_container_of(ibv, struct sn_context, ibv);
}

/* Return the device of @ibv, which must be softnic's. */
static inline struct sn_device *sn_device_of(struct ibv_context *ibv)
{
	return sn_context_of(ibv)->device;
}

/*
 * Allocate @size zeroed bytes for the object that @call creates, and take the lock of the device of
 * @ibv. Without memory, or if the call's check fails, this returns NULL with errno set, and without
 * the lock. A verb that creates an object has this shape:
 *
 *	thing = sn_object_begin(context, sizeof(*thing), SN_CALL_CREATE_THING);
 *	if (!thing)
 *		return NULL;
 *	err = sn_thing_init(...);
 *	return sn_object_finish(context, thing, &thing->object, destroy_thing, err);
 */
void *sn_object_begin(struct ibv_context *ibv, size_t size, enum sn_call call);

/*
 * Go on with the @call that sn_object_begin() began, after the lock has been released and taken
 * again. Returns 0, or an errno for sn_object_finish(), such as EIO if the device is now lost.
 */
int sn_object_resume(struct ibv_context *ibv, enum sn_call call);

/*
 * End what sn_object_begin() began, and release the device's lock. If @err is 0, add @object to the
 * context, and return @allocation, which starts with the public struct. Otherwise free @allocation,
 * set errno to @err, and return NULL.
 */
void *sn_object_finish(struct ibv_context *ibv, void *allocation, struct sn_object *object,
		       int (*destroy)(struct sn_object *object), int err);

/*
 * Return 0, or ENOENT if the program has changed the handle of @object, an object of @ibv that
 * @call uses. The kernel knows an object only by that handle. The caller holds the device's lock.
 */
int sn_object_check_handle(struct ibv_context *ibv, const struct sn_object *object,
			   enum sn_call call);

/*
 * Check @call, and remove @object from the NIC and from its context, but do not free its memory.
 * This takes the device's lock. Returns 0, or an errno, also stored in errno, with nothing changed.
 */
int sn_object_retire(struct ibv_context *ibv, struct sn_object *object, enum sn_call call);

/*
 * Check @call, remove @object from the NIC and from its context, and free it. This takes the
 * device's lock. Returns 0, or an errno, also stored in errno, with nothing changed.
 */
int sn_object_destroy(struct ibv_context *ibv, struct sn_object *object, enum sn_call call);

/* Return @err, and store it in errno unless it is 0, as a verb that calls the kernel does. */
static inline int sn_fail_with(int err)
{
	if (err)
		errno = err;
	return err;
}

#endif
