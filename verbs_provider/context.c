#include "verbs_provider/context.h"

#include <rdma/ib_user_verbs.h>
#include <stdlib.h>

#include "softnic/os/at_fork.h"
#include "verbs_provider/channel.h"
#include "verbs_provider/events.h"

/* Under SN_LOCK_CONTEXTS. */
static struct sn_list contexts = { &contexts, &contexts };

static void raise_port_event(struct sn_engine_user *user, enum ibv_event_type type)
{
	const uintptr_t port = 1;

	sn_event_pipe_push(&sn_container_of(user, struct sn_context, user)->async_events,
			   (const void *)port, type);
}

static uint32_t count_unacknowledged(struct sn_engine_user *user)
{
	uint32_t count = 0;

	sn_list_for_each(node, &sn_container_of(user, struct sn_context, user)->objects) {
		const struct sn_object *object = sn_container_of(node, struct sn_object, node);

		for (size_t i = 0; i < SN_ARRAY_SIZE(object->events); i++)
			if (object->events[i])
				count += sn_event_source_owed(object->events[i]);
	}
	return count;
}

static void explain_hangs(struct sn_engine_user *user)
{
	sn_channels_housekeep(sn_container_of(user, struct sn_context, user));
}

static void join_engine(struct sn_context *context)
{
	context->user.port_event = raise_port_event;
	context->user.count_unacknowledged = count_unacknowledged;
	context->user.explain_hangs = explain_hangs;
	sn_list_init(&context->user.node);
	sn_engine_enter(context->engine);
	context->engine->describe_channel = sn_events_describe_channel;
	sn_list_append(&context->engine->users, &context->user.node);
	sn_engine_leave(context->engine);
}

int sn_context_open(struct ibv_context *ibv)
{
	struct sn_context *context = sn_context_of(ibv);

	context->engine = sn_engine_get(&sn_device.host);
	if (!context->engine)
		return errno;

	int err =
		sn_event_pipe_init(&context->async_events, context->engine->nic.subject,
				   sizeof(struct ib_uverbs_async_event_desc), sn_async_event_list);

	if (err) {
		sn_engine_put(context->engine);
		return err;
	}
	ibv->async_fd = context->async_events.read_fd;
	ibv->num_comp_vectors = (int)context->engine->nic.profile->comp_vectors;
	sn_list_init(&context->node);
	sn_list_init(&context->channels);
	sn_list_init(&context->objects);
	join_engine(context);
	sn_process_lock(SN_LOCK_CONTEXTS);
	sn_list_append(&contexts, &context->node);
	sn_process_unlock(SN_LOCK_CONTEXTS);
	return 0;
}

/* The newest comes first, as a program usually makes its channel right after opening the device. */
struct sn_context *sn_context_find(int fd)
{
	struct sn_context *found = NULL;

	sn_process_lock(SN_LOCK_CONTEXTS);
	for (struct sn_list *node = contexts.prev; !found && node != &contexts; node = node->prev) {
		struct sn_context *context = sn_container_of(node, struct sn_context, node);

		if (context->ibv.cmd_fd == fd)
			found = context;
	}
	sn_process_unlock(SN_LOCK_CONTEXTS);
	return found;
}

void sn_context_with_engine(void (*action)(struct sn_engine *engine, const void *arg),
			    const void *arg)
{
	sn_process_lock(SN_LOCK_CONTEXTS);

	/* A forked child's own contexts are newer than those that it inherited. */
	struct sn_engine *engine =
		sn_list_is_empty(&contexts)
			? NULL
			: sn_container_of(contexts.prev, struct sn_context, node)->engine;

	if (engine && !engine->inherited) {
		sn_engine_enter(engine);
		action(engine, arg);
		sn_engine_leave(engine);
	}
	sn_process_unlock(SN_LOCK_CONTEXTS);
}

void sn_contexts_renumber(struct sn_fd_move *move)
{
	sn_list_for_each(node, &contexts) {
		struct sn_context *context = sn_container_of(node, struct sn_context, node);

		/* An inherited engine is not the one whose lock the caller holds. */
		if (context->engine->inherited)
			sn_engine_enter(context->engine);
		sn_fd_renumber(move, &context->async_events.write_fd);
		sn_channels_renumber(context, move);
		if (context->engine->inherited)
			sn_engine_leave(context->engine);
	}
}

static void count_needs(struct sn_object *object, int change)
{
	for (size_t i = 0; i < SN_ARRAY_SIZE(object->needs); i++)
		if (object->needs[i])
			object->needs[i]->needed_by += change;
}

static void destroy_objects(struct sn_context *context)
{
	sn_list_for_each(node, &context->objects) {
		struct sn_object *object = sn_container_of(node, struct sn_object, node);

		if (object->let_go)
			object->let_go(object);
	}
	while (!sn_list_is_empty(&context->objects)) {
		struct sn_object *object =
			sn_container_of(context->objects.prev, struct sn_object, node);

		sn_list_remove(&object->node);
		count_needs(object, -1);
		object->destroy(object);
		free(object->allocation);
	}
}

static void check_and_destroy_objects(struct sn_context *context)
{
	const char *when = "ibv_close_device";
	struct sn_engine *engine = context->engine;
	struct sn_census before = sn_check_census(&engine->nic);

	sn_engine_check_events(engine, &context->user, when);
	destroy_objects(context);

	struct sn_census after = sn_check_census(&engine->nic);

	sn_check_left(&engine->check, &before, &after, when);
}

void sn_verbs_free_context(struct ibv_context *ibv)
{
	struct sn_context *context = sn_context_of(ibv);

	sn_process_lock(SN_LOCK_CONTEXTS);
	sn_list_remove(&context->node);
	sn_process_unlock(SN_LOCK_CONTEXTS);

	sn_engine_enter(context->engine);
	sn_list_remove(&context->user.node);
	if (context->engine->nic.check && !context->engine->inherited)
		check_and_destroy_objects(context);
	else
		destroy_objects(context);
	sn_channels_free(context);
	sn_event_pipe_free(&context->async_events);
	sn_engine_leave(context->engine);

	sn_engine_put(context->engine);
	sn_abi_free_context(ibv);
}

void *sn_object_begin(struct ibv_context *ibv, size_t size)
{
	void *allocation = calloc(1, size);

	if (allocation)
		sn_engine_enter(sn_engine_of(ibv));
	return allocation;
}

void *sn_object_finish(struct ibv_context *ibv, void *allocation, struct sn_object *object,
		       int (*destroy)(struct sn_object *object), int err)
{
	if (!err) {
		object->destroy = destroy;
		object->allocation = allocation;
		count_needs(object, 1);
		sn_list_init(&object->node);
		sn_list_append(&sn_context_of(ibv)->objects, &object->node);
	}
	sn_engine_leave(sn_engine_of(ibv));
	if (!err)
		return allocation;
	free(allocation);
	errno = err;
	return NULL;
}

int sn_object_retire(struct ibv_context *ibv, struct sn_object *object)
{
	sn_engine_enter(sn_engine_of(ibv));

	int err = object->destroy(object);

	if (!err) {
		sn_list_remove(&object->node);
		count_needs(object, -1);
	}
	sn_engine_leave(sn_engine_of(ibv));
	return sn_fail_with(err);
}

int sn_object_destroy(struct ibv_context *ibv, struct sn_object *object)
{
	int err = sn_object_retire(ibv, object);

	if (!err)
		free(object->allocation);
	return err;
}
