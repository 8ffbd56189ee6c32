/*
 * An open device. It owns the objects made through it, and closing it destroys those that remain.
 */
#ifndef VERBS_PROVIDER_CONTEXT_H
#define VERBS_PROVIDER_CONTEXT_H

#include "verbs_provider/event_pipe.h"
#include "verbs_provider/ops.h"

/* Under the device's lock. */
struct sn_context {
	struct ibv_context ibv;
	struct sn_device *device;
	struct sn_list node; /* among the process's contexts, under a lock of their own */
	struct sn_device_client client;
	struct sn_event_pipe async_events;
	struct sn_list channels;
	struct sn_map channel_of_fd; /* the newest channel that had each number */
	/* An object comes after all that it uses, so the last can be destroyed once all let go. */
	struct sn_list objects;
};

/* Part of every object. */
struct sn_object {
	struct sn_list node;
	/* Take it out of the NIC. Returns 0, or an errno with nothing changed. */
	int (*destroy)(struct sn_object *object);
	/* Undo what keeps this or a newer object from being destroyed. May be NULL. */
	void (*let_go)(struct sn_object *object);
	void *allocation;
	/* The domains that it needs, where the NIC does not count that. Set before finishing. */
	struct sn_object *needs[2];
	uint32_t needed_by;
	const struct sn_event_source *events[2]; /* those that it has */
};

int sn_context_open(struct ibv_context *ibv);

/* The context whose command descriptor @fd is, or NULL. */
struct sn_context *sn_context_find(int fd);

/* Update every context and completion channel. It needs SN_LOCK_CONTEXTS and the device's lock. */
void sn_contexts_renumber(struct sn_fd_move *move);

/* Call @action with the lock of the device @index held, if this process has that device open. */
void sn_context_with_device(unsigned int index,
			    void (*action)(struct sn_device *device, const void *arg),
			    const void *arg);

static inline struct sn_context *sn_context_of(struct ibv_context *ibv)
{
	return sn_container_of(ibv, struct sn_context, ibv);
}

static inline struct sn_device *sn_device_of(struct ibv_context *ibv)
{
	return sn_context_of(ibv)->device;
}

/*
 * A verb that creates an object has this shape:
 *
 *	thing = sn_object_begin(context, sizeof(*thing));	zeroed, with the lock held
 *	if (!thing)
 *		return NULL;
 *	err = sn_thing_init(...);
 *	return sn_object_finish(context, thing, &thing->object, destroy, err);
 *
 * The public struct comes first in each object, so that is what the last call returns; or with
 * an @err it frees the object, and returns NULL with errno set.
 */
void *sn_object_begin(struct ibv_context *ibv, size_t size);
void *sn_object_finish(struct ibv_context *ibv, void *allocation, struct sn_object *object,
		       int (*destroy)(struct sn_object *object), int err);

/* Take @object out of the NIC and of its context, but leave its memory. Returns 0 or an errno. */
int sn_object_retire(struct ibv_context *ibv, struct sn_object *object);

/* The same, and then free it. */
int sn_object_destroy(struct ibv_context *ibv, struct sn_object *object);

/*
 * Most verbs return an errno. Programs also read errno, as the kernel's answer would have set it.
 */
static inline int sn_fail_with(int err)
{
	if (err)
		errno = err;
	return err;
}

#endif
