/* The ids of a channel, and the queue of their events. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "verbs_provider/ucma/af_ib.h"
#include "verbs_provider/ucma/channel.h"
#include "verbs_provider/ucma/convert.h"

static struct sn_ucma_id *id_of(struct sn_cm_id *core)
{
	return sn_container_of(core, struct sn_ucma_id, core);
}

static struct sn_ucma_event *event_of(struct sn_list *id_node)
{
	return sn_container_of(id_node, struct sn_ucma_event, id_node);
}

static void enqueue_event(struct sn_ucma_channel *channel, struct sn_ucma_event *event)
{
	sn_list_append(&channel->events, &event->node);
	eventfd_write(channel->ready_fd, 1);
	sem_post(&channel->wakeups);
}

static void dequeue_event(struct sn_ucma_channel *channel, struct sn_ucma_event *event)
{
	eventfd_t count;

	sn_list_remove(&event->node);
	if (!sn_list_is_empty(&channel->events))
		return;
	eventfd_read(channel->ready_fd, &count);
	/* Drain the semaphore only now. While an event was left, another thread needed its post. */
	while (!sem_trywait(&channel->wakeups))
		;
}

static struct sn_ucma_event *find_free_spare(struct sn_ucma_id *id)
{
	for (size_t i = 0; i < SN_ARRAY_SIZE(id->spares); i++)
		if (!id->spares[i].id)
			return &id->spares[i];
	return NULL;
}

struct sn_ucma_event *sn_ucma_event_add(struct sn_ucma_id *id, uint32_t type, int status)
{
	struct sn_ucma_event *spare = find_free_spare(id);
	struct sn_ucma_event *event = spare ? spare : malloc(sizeof(*event));

	if (!event) {
		sn_log_warn(id->core.nic, "an rdma_cm event is lost for lack of memory");
		return NULL;
	}
	*event = (struct sn_ucma_event){
		.id = id,
		.is_spare = spare,
		.response = { .uid = id->uid, .id = id->handle, .event = type, .status = status },
	};
	sn_list_init(&event->node);
	sn_list_init(&event->id_node);
	sn_list_append(&id->events, &event->id_node);
	enqueue_event(id->channel, event);
	return event;
}

void sn_ucma_event_free(struct sn_ucma_event *event)
{
	dequeue_event(event->id->channel, event);
	sn_list_remove(&event->id_node);
	if (event->request)
		event->request->request_event = NULL;
	if (event->mcast)
		event->mcast->join_event = NULL;
	event->id = NULL;
	if (!event->is_spare)
		free(event);
}

static void queue_cm_event(struct sn_cm_id *core, enum sn_cm_event_type type, int status,
			   const struct sn_cm_message *cause)
{
	struct sn_ucma_id *id = id_of(core);
	struct sn_ucma_event *event = NULL;

	pthread_mutex_lock(&id->channel->event_lock);
	/*
	 * add_request() has already queued the CONNECT_REQUEST. The new id gets no other event
	 * until it is accepted, because librdmacm has given it no uid.
	 */
	if (type == SN_CM_EVENT_CONNECT_REQUEST)
		event = id->request_event;
	else if (id->uid)
		event = sn_ucma_event_add(id, type, status);
	if (event && cause)
		sn_ucma_write_event_params(&event->response, core, cause);
	if (event && cause && cause->kind == SN_CM_REQ && id->ib_service)
		sn_ucma_join_private_data(&event->response.param.conn, cause);
	pthread_mutex_unlock(&id->channel->event_lock);
}

/*
 * Make an id for a request to @listener, and queue its CONNECT_REQUEST. @core received the request,
 * and is @listener itself or one of its device listeners. The new id is on the device of @core.
 */
static int add_request(struct sn_ucma_id *listener, struct sn_cm_id *core,
		       struct sn_cm_id **request_id)
{
	if (!listener->backlog_left) {
		sn_log_verbose(core->nic,
			       "rdma_cm: the backlog of port %u is full, so a request is dropped, "
			       "and will come again in 4 s",
			       core->src.port);
		return EAGAIN;
	}

	struct sn_ucma_id *id = sn_ucma_id_new(listener->channel, core->nic, core->space);
	struct sn_ucma_event *event =
		id ? sn_ucma_event_add(listener, SN_CM_EVENT_CONNECT_REQUEST, 0) : NULL;

	if (!event) {
		if (id)
			sn_ucma_id_free(id);
		return ENOMEM;
	}
	event->request = id;
	id->request_event = event;
	id->ib_service = listener->ib_service;
	event->response.id = id->handle;
	listener->backlog_left--;
	*request_id = &id->core;
	return 0;
}

static int create_request_id(struct sn_cm_id *core, struct sn_cm_id **request_id)
{
	struct sn_ucma_id *listener = id_of(core)->wildcard ? id_of(core)->wildcard : id_of(core);

	pthread_mutex_lock(&listener->channel->event_lock);

	int err = add_request(listener, core, request_id);

	pthread_mutex_unlock(&listener->channel->event_lock);
	return err;
}

/* Return an id on @nic that is in no channel yet, or NULL with errno set. */
static struct sn_ucma_id *allocate_id(struct sn_nic *nic, enum sn_port_space space)
{
	static const struct sn_cm_id_ops ops = { queue_cm_event, create_request_id };
	struct sn_ucma_id *id = calloc(1, sizeof(*id));
	int err = id ? sn_cm_id_init(&id->core, nic, space, &ops) : ENOMEM;

	if (err) {
		free(id);
		errno = err;
		return NULL;
	}
	sn_list_init(&id->events);
	sn_list_init(&id->mcast_groups);
	sn_list_init(&id->device_listeners);
	sn_list_init(&id->node);
	return id;
}

struct sn_ucma_id *sn_ucma_id_new(struct sn_ucma_channel *channel, struct sn_nic *nic,
				  enum sn_port_space space)
{
	struct sn_ucma_id *id = allocate_id(nic, space);

	if (!id)
		return NULL;
	id->channel = channel;
	id->handle = (id->core.record - nic->cm.registry->records) |
		     (channel->kernel_fd < 0 ? 0 : SN_UCMA_OUR_HANDLE);
	id->sides = SN_UCMA_OURS;
	sn_list_append(&channel->ids, &id->node);
	return id;
}

struct sn_ucma_id *sn_ucma_id_find_by_low_bits(const struct sn_ucma_channel *channel,
					       uint32_t handle)
{
	const struct sn_registry *registry = channel->devices[0]->nic.cm.registry;
	uint32_t local_id = registry->records[handle % SN_REGISTRY_RECORDS].local_id;
	struct sn_cm_id *core = NULL;

	for (unsigned int i = 0; !core && i < SN_MAX_DEVICES; i++)
		if (channel->devices[i])
			core = sn_map_get(&channel->devices[i]->nic.cm.ids, local_id);
	return core && id_of(core)->channel == channel ? id_of(core) : NULL;
}

struct sn_ucma_id *sn_ucma_id_find(const struct sn_ucma_channel *channel, uint32_t handle)
{
	struct sn_ucma_id *id = sn_ucma_id_find_by_low_bits(channel, handle);

	return id && id->handle == handle ? id : NULL;
}

static void release_id(struct sn_ucma_id *id)
{
	sn_list_for_each(node, &id->mcast_groups)
		free(sn_container_of(node, struct sn_ucma_mcast, node));
	sn_cm_id_free(&id->core);
	sn_list_remove(&id->node);
	free(id);
}

static void release_device_listeners(struct sn_ucma_id *wildcard)
{
	sn_list_for_each(node, &wildcard->device_listeners)
		release_id(sn_container_of(node, struct sn_ucma_id, node));
}

static bool has_device_listener(const struct sn_ucma_id *wildcard, const struct sn_nic *nic,
				const struct in6_addr *addr)
{
	sn_list_for_each(node, &wildcard->device_listeners) {
		const struct sn_cm_id *listener =
			&sn_container_of(node, struct sn_ucma_id, node)->core;

		if (listener->nic == nic && sn_addr_equal(&listener->src.ip, addr))
			return true;
	}
	return false;
}

/* Listen for @wildcard on each address of @nic that it covers and lacks. Returns 0 or an errno. */
static int listen_on_device(struct sn_ucma_id *wildcard, struct sn_nic *nic)
{
	const struct sn_gid_table *table = nic->gids;
	int err = 0;

	for (const struct sn_gid *gid = table->gids; !err && gid < table->gids + table->count;
	     gid++) {
		if (!sn_gids_is_used(table, gid - table->gids) ||
		    has_device_listener(wildcard, nic, &gid->addr) ||
		    !sn_cm_wildcard_covers(&wildcard->core, &gid->addr))
			continue;

		struct sn_ucma_id *listener = allocate_id(nic, wildcard->core.space);

		if (!listener)
			return errno;
		listener->wildcard = wildcard;
		sn_list_append(&wildcard->device_listeners, &listener->node);
		err = sn_cm_listen_for_wildcard(&listener->core, &wildcard->core, &gid->addr);
	}
	return err;
}

static int listen_on_other_devices(struct sn_ucma_id *id)
{
	struct sn_device *const *devices = id->channel->devices;
	int err = 0;

	for (unsigned int i = 0; !err && i < SN_MAX_DEVICES; i++)
		if (devices[i] && &devices[i]->nic != id->core.nic)
			err = listen_on_device(id, &devices[i]->nic);
	return err;
}

void sn_ucma_id_follow_gids(struct sn_ucma_id *id)
{
	if (id->core.state != SN_CM_LISTENING)
		return;
	sn_list_for_each(node, &id->device_listeners) {
		struct sn_ucma_id *listener = sn_container_of(node, struct sn_ucma_id, node);

		if (!sn_gids_find(listener->core.nic->gids, &listener->core.src.ip))
			release_id(listener);
	}
	if (listen_on_other_devices(id))
		sn_log_warn(id->core.nic,
			    "rdma_cm: the listener on port %u cannot serve a new address",
			    id->core.src.port);
}

/*
 * @id itself starts to listen after its device listeners. Otherwise its device would get the
 * requests for the other devices, and reject them.
 */
int sn_ucma_id_listen(struct sn_ucma_id *id)
{
	int err = sn_cm_bind_if_idle(&id->core);

	if (err)
		return err;
	err = listen_on_other_devices(id);
	if (!err)
		err = sn_cm_listen(&id->core);
	if (err)
		release_device_listeners(id);
	return err;
}

void sn_ucma_id_free(struct sn_ucma_id *id)
{
	if (id->request_event)
		sn_ucma_event_free(id->request_event);
	sn_list_for_each(node, &id->events) {
		struct sn_ucma_id *request = event_of(node)->request;

		sn_ucma_event_free(event_of(node));
		if (request)
			release_id(request);
	}
	release_device_listeners(id);
	release_id(id);
}

static void move_id_to_channel(struct sn_ucma_id *id, struct sn_ucma_channel *to)
{
	sn_list_remove(&id->node);
	sn_list_append(&to->ids, &id->node);
	id->channel = to;
}

void sn_ucma_id_migrate(struct sn_ucma_id *id, struct sn_ucma_channel *to)
{
	struct sn_ucma_channel *from = id->channel;

	if (from == to)
		return;
	sn_list_for_each(node, &id->events) {
		struct sn_ucma_event *event = event_of(node);

		dequeue_event(from, event);
		enqueue_event(to, event);
		if (event->request)
			move_id_to_channel(event->request, to);
	}
	move_id_to_channel(id, to);
}
