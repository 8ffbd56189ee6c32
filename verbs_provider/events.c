#include "verbs_provider/events.h"

#include <time.h>

#include "verbs_provider/objects.h"

/* The warning comes only after this time, as another thread may be about to acknowledge. */
enum {
	SILENT_WAIT_SECONDS = 1
};

void sn_event_raise(struct sn_event_source *source, uint32_t type)
{
	/* A forked child shares the descriptor with its parent. */
	if (source->pipe && !source->device->inherited)
		source->raised += sn_event_pipe_push(source->pipe, source->element, type);
}

/* This does not take the object's mutex, which a thread that was interrupted at exit may hold. */
uint32_t sn_event_source_unacked(const struct sn_event_source *source)
{
	int32_t unacked =
		(int32_t)(source->read - __atomic_load_n(source->acknowledged, __ATOMIC_RELAXED));

	return unacked > 0 ? unacked : 0;
}

static void refill_unless_inherited(struct sn_device *device, struct sn_event_pipe *pipe)
{
	if (pipe && !device->inherited)
		sn_event_pipe_refill(pipe);
}

void sn_event_source_count_read(struct sn_event_source *source)
{
	source->read++;
	refill_unless_inherited(source->device, source->pipe);
}

void sn_event_source_withdraw(struct sn_event_source *source)
{
	struct sn_event_pipe *pipe = source->pipe;

	source->pipe = NULL;
	if (!pipe || (source->raised == source->read && sn_list_is_empty(&source->waiting)))
		return;
	if (source->device->inherited || !sn_event_pipe_has_reader(pipe)) {
		sn_event_pipe_forget(pipe, &source->waiting);
		source->raised = source->read;
		return;
	}
	sn_event_pipe_drain(pipe);
	source->raised -= sn_event_pipe_forget(pipe, &source->waiting);
	sn_event_pipe_refill(pipe);
}

/*
 * Wait for the acknowledgements until the time @until, or without a limit if it is NULL. Returns
 * how many are still missing.
 */
static int32_t await_acks(struct sn_event_source *source, const struct timespec *until)
{
	int32_t unacked;

	pthread_mutex_lock(source->mutex);
	while ((unacked = (int32_t)(source->raised - *source->acknowledged)) > 0 &&
	       !(until ? pthread_cond_timedwait(source->cond, source->mutex, until)
		       : pthread_cond_wait(source->cond, source->mutex)))
		;
	pthread_mutex_unlock(source->mutex);
	return unacked;
}

void sn_event_source_await_acks(struct sn_event_source *source, const char *verb,
				const char *ack_verb)
{
	struct sn_device *device = source->device;
	struct timespec until = { 0 };

	if (device->inherited || await_acks(source, &until) <= 0)
		return;
	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_sec += SILENT_WAIT_SECONDS;

	int32_t unacked = await_acks(source, &until);

	if (unacked <= 0)
		return;
	sn_device_enter(device);
	sn_log_warn(&device->nic, "%s waits for %s: %d of the events that were read still %s it",
		    verb, ack_verb, unacked, sn_plural(unacked, "needs", "need"));
	device->blocked_destroys++;
	sn_device_leave(device);
	await_acks(source, NULL);
	sn_device_enter(device);
	device->blocked_destroys--;
	sn_device_leave(device);
}

void sn_events_describe_channel(const struct sn_cq *cq, struct sn_cq_status *status)
{
	const struct sn_event_pipe *pipe =
		sn_container_of(cq, struct sn_verbs_cq, core)->completion_events.pipe;

	status->has_channel = pipe;
	status->has_unread_event = pipe && sn_event_pipe_has_unread(pipe);
}

/* Return the source of an async event of @type for @element, or NULL if it has no object. */
static struct sn_event_source *source_of(enum ibv_event_type type, void *element)
{
	switch (type) {
	case IBV_EVENT_DEVICE_FATAL:
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_PORT_ACTIVE:
	case IBV_EVENT_GID_CHANGE:
		return NULL;
	case IBV_EVENT_CQ_ERR:
		return &((struct sn_verbs_cq *)element)->async_events;
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		return &((struct sn_verbs_srq *)element)->async_events;
	default:
		return &((struct sn_verbs_qp *)element)->async_events;
	}
}

struct sn_list *sn_async_event_list(const struct sn_event *event)
{
	struct sn_event_source *source = source_of(event->type, (void *)(uintptr_t)event->element);

	return source ? &source->waiting : NULL;
}

struct sn_list *sn_completion_event_list(const struct sn_event *event)
{
	return &((struct sn_verbs_cq *)(uintptr_t)event->element)->completion_events.waiting;
}

void sn_verbs_async_event(struct ibv_context *ibv, struct ibv_async_event *event)
{
	struct sn_context *context = sn_context_of(ibv);
	/* Every member of the union is a pointer, except for the port's number. */
	struct sn_event_source *source = source_of(event->event_type, event->element.qp);

	sn_device_enter(context->device);
	if (source)
		source->read++;
	refill_unless_inherited(context->device, &context->async_events);
	sn_device_leave(context->device);
}
