#include "verbs_provider/context.h"

#include <rdma/ib_user_verbs.h>
#include <stdlib.h>

#include "softnic/device/heartbeat.h"
#include "softnic/os/at_fork.h"
#include "verbs_provider/channel.h"
#include "verbs_provider/entry.h"
#include "verbs_provider/events.h"
#include "verbs_provider/lost_device.h"

/* The process's contexts, oldest first. SN_LOCK_CONTEXTS guards the list. */
static struct sn_list contexts = { &contexts, &contexts };

static void raise_port_event(struct sn_device_client *client, enum ibv_event_type type)
{
	struct sn_context *context = sn_container_of(client, struct sn_context, client);
	const uintptr_t port = 1;

	if (!context->loss)
		sn_event_pipe_push(&context->async_events, (const void *)port, type);
}

static uint32_t count_unacknowledged(struct sn_device_client *client)
{
	uint32_t count = 0;

	sn_list_for_each(node, &sn_container_of(client, struct sn_context, client)->objects) {
		const struct sn_object *object = sn_container_of(node, struct sn_object, node);

		for (size_t i = 0; i < SN_ARRAY_SIZE(object->events); i++)
			if (object->events[i])
				count += sn_event_source_unacked(object->events[i]);
	}
	return count;
}

static void explain_hangs(struct sn_device_client *client)
{
	sn_channels_housekeep(sn_container_of(client, struct sn_context, client));
}

/* The caller holds the device's lock. */
static void add_device_client(struct sn_context *context)
{
	context->client.port_event = raise_port_event;
	context->client.lose_device = sn_context_lose_device;
	context->client.count_unacknowledged = count_unacknowledged;
	context->client.explain_hangs = explain_hangs;
	sn_list_init(&context->client.node);
	context->device->describe_channel = sn_events_describe_channel;
	sn_list_append(&context->device->clients, &context->client.node);
}

/* One hold of the lock covers all of this, so that the context cannot miss the device's loss. */
static int attach_to_device(struct sn_context *context)
{
	struct sn_device *device = context->device;
	int err = sn_call_enter_device(device, SN_CALL_OPEN_DEVICE);

	if (!err)
		err = sn_device_refuse_open_if_lost(device);
	if (!err)
		err = sn_event_pipe_init(&context->async_events, device->nic.subject,
					 sizeof(struct ib_uverbs_async_event_desc),
					 sn_async_event_list);
	if (!err)
		add_device_client(context);
	sn_device_leave(device);
	return err;
}

int sn_context_open(struct ibv_context *ibv)
{
	struct sn_context *context = sn_context_of(ibv);

	context->device = sn_device_get(&sn_config.devices[sn_uverbs_index(ibv->device->dev_name)]);
	if (!context->device)
		return errno;
	sn_list_init(&context->node);
	sn_list_init(&context->channels);
	sn_list_init(&context->objects);

	int err = attach_to_device(context);

	if (err) {
		sn_device_put(context->device);
		return err;
	}
	ibv->async_fd = context->async_events.read_fd;
	ibv->num_comp_vectors = (int)context->device->nic.profile->comp_vectors;
	sn_process_lock(SN_LOCK_CONTEXTS);
	sn_list_append(&contexts, &context->node);
	sn_process_unlock(SN_LOCK_CONTEXTS);
	return 0;
}

/* Search from the newest, as a program usually makes its channel right after opening the device. */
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

void sn_context_with_device(unsigned int index,
			    void (*action)(struct sn_device *device, const void *arg),
			    const void *arg)
{
	sn_process_lock(SN_LOCK_CONTEXTS);
	sn_list_for_each(node, &contexts) {
		struct sn_device *device = sn_container_of(node, struct sn_context, node)->device;

		if (device->config->index != index || device->inherited)
			continue;
		sn_device_enter(device);
		action(device, arg);
		sn_device_leave(device);
		break;
	}
	sn_process_unlock(SN_LOCK_CONTEXTS);
}

void sn_contexts_renumber(struct sn_fd_move *move)
{
	sn_list_for_each(node, &contexts) {
		struct sn_context *context = sn_container_of(node, struct sn_context, node);

		/* An inherited device is not among those whose locks the caller holds. */
		if (context->device->inherited)
			sn_device_enter(context->device);
		sn_fd_renumber(move, &context->async_events.write_fd);
		sn_channels_renumber(context, move);
		if (context->device->inherited)
			sn_device_leave(context->device);
	}
}

static void adjust_needed_by(struct sn_object *object, int change)
{
	for (size_t i = 0; i < SN_ARRAY_SIZE(object->needs); i++)
		if (object->needs[i])
			object->needs[i]->needed_by += change;
}

static void destroy_objects(struct sn_context *context)
{
	sn_list_for_each(node, &context->objects) {
		struct sn_object *object = sn_container_of(node, struct sn_object, node);

		if (object->detach)
			object->detach(object);
	}
	while (!sn_list_is_empty(&context->objects)) {
		struct sn_object *object =
			sn_container_of(context->objects.prev, struct sn_object, node);

		sn_list_remove(&object->node);
		adjust_needed_by(object, -1);
		object->destroy(object);
		free(object->allocation);
	}
}

static void check_and_destroy_objects(struct sn_context *context)
{
	const char *when = "ibv_close_device";
	struct sn_device *device = context->device;
	struct sn_object_counts before = sn_check_count_objects(&device->nic);

	sn_device_check_events(device, &context->client, when);
	destroy_objects(context);

	struct sn_object_counts after = sn_check_count_objects(&device->nic);

	sn_check_leaks(&device->check, &before, &after, when);
}

void sn_verbs_free_context(struct ibv_context *ibv)
{
	struct sn_context *context = sn_context_of(ibv);

	sn_device_receive_arrived(context->device);
	sn_process_lock(SN_LOCK_CONTEXTS);
	sn_list_remove(&context->node);
	sn_process_unlock(SN_LOCK_CONTEXTS);

	sn_device_enter(context->device);
	sn_list_remove(&context->client.node);
	if (context->device->nic.check && !context->device->inherited)
		check_and_destroy_objects(context);
	else
		destroy_objects(context);
	sn_handles_free(&context->handles);
	sn_channels_free(context);
	sn_event_pipe_free(&context->async_events);
	sn_device_leave(context->device);

	sn_device_put(context->device);
	sn_abi_free_context(ibv);
}

int sn_object_resume(struct ibv_context *ibv, enum sn_call call)
{
	struct sn_context *context = sn_context_of(ibv);
	int err = sn_context_refuse_if_lost(context, call);

	return err ? err : sn_handles_reserve(&context->handles);
}

void *sn_object_begin(struct ibv_context *ibv, size_t size, enum sn_call call)
{
	void *allocation = calloc(1, size);

	if (!allocation)
		return NULL;

	int err = sn_call_enter_device(sn_device_of(ibv), call);

	if (!err)
		err = sn_object_resume(ibv, call);
	return err ? sn_object_finish(ibv, allocation, NULL, NULL, err) : allocation;
}

void *sn_object_finish(struct ibv_context *ibv, void *allocation, struct sn_object *object,
		       int (*destroy)(struct sn_object *object), int err)
{
	if (!err) {
		object->destroy = destroy;
		object->allocation = allocation;
		object->handle = sn_handles_get(&sn_context_of(ibv)->handles);
		if (object->public_handle)
			*object->public_handle = object->handle;
		adjust_needed_by(object, 1);
		sn_list_init(&object->node);
		sn_list_append(&sn_context_of(ibv)->objects, &object->node);
	}
	sn_device_leave(sn_device_of(ibv));
	if (!err)
		return allocation;
	free(allocation);
	errno = err;
	return NULL;
}

int sn_object_check_handle(struct ibv_context *ibv, const struct sn_object *object,
			   enum sn_call call)
{
	if (!object->public_handle || *object->public_handle == object->handle)
		return 0;
	return sn_refuse(&sn_device_of(ibv)->nic, ENOENT,
			 "%s: an object's handle is %#x, but it was created with %#x; the program "
			 "has overwritten it",
			 sn_call_traits[call].name, *object->public_handle, object->handle);
}

int sn_object_retire(struct ibv_context *ibv, struct sn_object *object, enum sn_call call)
{
	int err = sn_call_enter(ibv, call);

	if (!err)
		err = sn_object_check_handle(ibv, object, call);
	if (!err)
		err = object->destroy(object);
	if (!err) {
		sn_handles_put(&sn_context_of(ibv)->handles, object->handle);
		sn_list_remove(&object->node);
		adjust_needed_by(object, -1);
	}
	sn_device_leave(sn_device_of(ibv));
	return sn_fail_with(err);
}

int sn_object_destroy(struct ibv_context *ibv, struct sn_object *object, enum sn_call call)
{
	int err = sn_object_retire(ibv, object, call);

	if (!err)
		free(object->allocation);
	return err;
}
