/* The verbs of completion queues. */
#include <stdlib.h>

#include "verbs_provider/channel.h"
#include "verbs_provider/objects.h"

static void on_async_event(struct sn_listener *listener, enum ibv_event_type type)
{
	sn_event_raise(&sn_container_of(listener, struct sn_verbs_cq, listener)->async_events,
		       type);
}

static void on_completion(struct sn_listener *listener)
{
	sn_event_raise(&sn_container_of(listener, struct sn_verbs_cq, listener)->completion_events,
		       0);
}

static int destroy(struct sn_object *object)
{
	return sn_cq_free(&sn_container_of(object, struct sn_verbs_cq, object)->core);
}

static int init(struct sn_verbs_cq *cq, struct sn_context *context, int entries,
		const struct ibv_comp_channel *channel, int vector)
{
	struct sn_nic *nic = &context->engine->nic;
	struct sn_event_pipe *pipe = channel ? sn_channel_pipe(context, channel) : NULL;

	if (channel && !pipe)
		return sn_refuse(nic, EINVAL, "ibv_create_cq: the channel is another context's");
	if (vector < 0 || vector >= context->ibv.num_comp_vectors)
		return sn_refuse(nic, EINVAL,
				 "ibv_create_cq: comp_vector is %d; the device has 0 to %d", vector,
				 context->ibv.num_comp_vectors - 1);
	cq->listener = (struct sn_listener){ on_async_event, on_completion };
	cq->completion_events = SN_EVENT_SOURCE(context, pipe, &cq->ibv, comp_events_completed);
	cq->async_events =
		SN_EVENT_SOURCE(context, &context->async_events, &cq->ibv, async_events_completed);

	int err = sn_cq_init(&cq->core, nic, entries, &cq->listener);

	cq->ibv.cqe = (int)cq->core.capacity;
	return err;
}

struct ibv_cq *sn_verbs_create_cq(struct ibv_context *context, int entries,
				  struct ibv_comp_channel *channel, int vector)
{
	struct sn_verbs_cq *cq = sn_object_begin(context, sizeof(*cq));

	if (!cq)
		return NULL;
	return sn_object_finish(context, cq, &cq->object, destroy,
				init(cq, sn_context_of(context), entries, channel, vector));
}

int sn_verbs_destroy_cq(struct ibv_cq *ibv)
{
	struct sn_verbs_cq *cq = (struct sn_verbs_cq *)ibv;
	int err = sn_object_retire(ibv->context, &cq->object);

	if (err)
		return err;
	sn_event_source_settle(&cq->completion_events, "ibv_destroy_cq", "ibv_ack_cq_events");
	sn_event_source_settle(&cq->async_events, "ibv_destroy_cq", "ibv_ack_async_event");
	free(cq);
	return 0;
}

int sn_verbs_poll_cq(struct ibv_cq *cq, int max, struct ibv_wc *wcs)
{
	return sn_progress_poll(sn_engine_of(cq->context), SN_CORE(cq, cq), max, wcs);
}

int sn_verbs_req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	struct sn_engine *engine = sn_engine_of(cq->context);

	sn_engine_enter(engine);
	sn_cq_arm(SN_CORE(cq, cq), solicited_only);
	if (cq->channel)
		sn_progress_expect_sleep(engine);
	sn_engine_leave(engine);
	return 0;
}

void sn_verbs_cq_event(struct ibv_cq *ibv)
{
	struct sn_engine *engine = sn_engine_of(ibv->context);

	sn_engine_enter(engine);
	sn_event_pipe_refill(((struct sn_verbs_cq *)ibv)->completion_events.pipe);
	sn_engine_leave(engine);
}
