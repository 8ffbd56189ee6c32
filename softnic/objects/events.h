/*
 * How an object tells its owner of an event. The owner embeds both, and is called under the lock.
 */
#ifndef SOFTNIC_OBJECTS_EVENTS_H
#define SOFTNIC_OBJECTS_EVENTS_H

#include <infiniband/verbs.h>

struct sn_listener {
	void (*async_event)(struct sn_listener *listener, enum ibv_event_type type);
	/* A completion reached a CQ that was armed for it. */
	void (*completion_event)(struct sn_listener *listener);
};

#endif
