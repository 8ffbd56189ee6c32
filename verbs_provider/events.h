/*
 * The async or completion events of one object, from when they are raised until they are
 * acknowledged.
 */
#ifndef VERBS_PROVIDER_EVENTS_H
#define VERBS_PROVIDER_EVENTS_H

#include "verbs_provider/context.h"

/* The events of one kind that one object raises. The device's lock protects it. */
struct sn_event_source {
	struct sn_device *device;
	struct sn_event_pipe *pipe; /* NULL if the events are discarded */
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

/* Return the list of waiting events of the object of an async event, or NULL for a port event. */
sn_event_list_finder sn_async_event_list;

/* Return the list of waiting events of the CQ of a completion event. */
sn_event_list_finder sn_completion_event_list;

/*
 * Queue an event of @type from @source. It is discarded if @source has no pipe, or if a forked
 * child has inherited the device. The caller holds the device's lock.
 */
void sn_event_raise(struct sn_event_source *source, uint32_t type);

/*
 * Return how many events of @source the program has read and not acknowledged. The caller holds the
 * device's lock.
 */
uint32_t sn_event_source_unacked(const struct sn_event_source *source);

/* Record that the program has read an event of @source. The caller holds the device's lock. */
void sn_event_source_count_read(struct sn_event_source *source);

/*
 * Withdraw the unread events of @source and detach it from its pipe, because its object is being
 * destroyed. The caller holds the device's lock.
 */
void sn_event_source_withdraw(struct sn_event_source *source);

/*
 * Wait until the program has acknowledged every event that it has read from @source, as the
 * providers of hardware do. After a second, it warns that @verb is waiting for @ack_verb. The
 * caller has called sn_event_source_withdraw(), and does not hold the device's lock.
 */
void sn_event_source_await_acks(struct sn_event_source *source, const char *verb,
				const char *ack_verb);

/*
 * Record for `softnic status` whether a CQ has a channel, and whether that has an unread event. The
 * caller holds the device's lock.
 */
sn_describe_channel sn_events_describe_channel;

#endif
