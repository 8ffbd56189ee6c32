/* The events of one object and kind, from raising to acknowledgement. */
#ifndef VERBS_PROVIDER_EVENTS_H
#define VERBS_PROVIDER_EVENTS_H

#include "verbs_provider/context.h"

/* Under the engine's lock. */
struct sn_event_source {
	struct sn_engine *engine;
	struct sn_event_pipe *pipe; /* NULL if the events go nowhere */
	const void *element;
	uint32_t raised;
	uint32_t read;
	/* Where libibverbs counts the program's acknowledgements. */
	pthread_mutex_t *mutex;
	pthread_cond_t *cond;
	uint32_t *acknowledged;
};

/* For the verbs object @ibv, whose member @counter counts these events' acknowledgements. */
#define SN_EVENT_SOURCE(context, to_pipe, ibv, counter)         \
	((struct sn_event_source){ .engine = (context)->engine, \
				   .pipe = (to_pipe),           \
				   .element = (ibv),            \
				   .mutex = &(ibv)->mutex,      \
				   .cond = &(ibv)->cond,        \
				   .acknowledged = &(ibv)->counter })

void sn_event_raise(struct sn_event_source *source, uint32_t type);

/* How many were read and not acknowledged. */
uint32_t sn_event_source_owed(const struct sn_event_source *source);

/*
 * The object is being destroyed: take back its unread events, and wait until the program has
 * acknowledged the others, as hardware's libraries do. Call it without the lock.
 */
void sn_event_source_settle(struct sn_event_source *source, const char *verb, const char *ack_verb);

/* For softnic status. */
sn_describe_channel sn_events_describe_channel;

#endif
