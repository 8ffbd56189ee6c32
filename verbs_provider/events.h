/* The events of one object and kind, from raising to acknowledgement. */
#ifndef VERBS_PROVIDER_EVENTS_H
#define VERBS_PROVIDER_EVENTS_H

#include "verbs_provider/context.h"

/* Under the device's lock. */
struct sn_event_source {
	struct sn_device *device;
	struct sn_event_pipe *pipe; /* NULL if the events go nowhere */
	const void *element;
	uint32_t raised;
	uint32_t read;
	struct sn_list waiting; /* its events that are not yet in the pipe's socket */
	/* Where libibverbs counts the program's acknowledgements. */
	pthread_mutex_t *mutex;
	pthread_cond_t *cond;
	uint32_t *acknowledged;
};

/* Set @source up for the verbs object @ibv, whose member @counter counts the acknowledgements. */
#define SN_EVENT_SOURCE_INIT(source, context, to_pipe, ibv, counter)                              \
	(*(source) =                                                                              \
		 (struct sn_event_source){ .device = (context)->device,                           \
					   .pipe = (to_pipe),                                     \
					   .element = (ibv),                                      \
					   .waiting = { &(source)->waiting, &(source)->waiting }, \
					   .mutex = &(ibv)->mutex,                                \
					   .cond = &(ibv)->cond,                                  \
					   .acknowledged = &(ibv)->counter })

/* For the pipe of a context's async events, and for that of a completion channel. */
sn_event_list_finder sn_async_event_list;
sn_event_list_finder sn_completion_event_list;

void sn_event_raise(struct sn_event_source *source, uint32_t type);

/* How many were read and not acknowledged. */
uint32_t sn_event_source_unacked(const struct sn_event_source *source);

/* The program has read one of the events of @source. */
void sn_event_source_count_read(struct sn_event_source *source);

/* The object is being destroyed: take back its unread events. It uses the pipe no more. */
void sn_event_source_withdraw(struct sn_event_source *source);

/*
 * After that, wait until the program has acknowledged the other events, as hardware's libraries do.
 * Call it without the lock.
 */
void sn_event_source_await_acks(struct sn_event_source *source, const char *verb,
				const char *ack_verb);

/* For softnic status. */
sn_describe_channel sn_events_describe_channel;

#endif
