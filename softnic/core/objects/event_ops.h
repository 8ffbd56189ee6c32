/*
 * How an object tells its owner of an event. The owner embeds this struct and the object in one of
 * its own. Both operations are called with the device's lock held.
 */
#ifndef SOFTNIC_CORE_OBJECTS_EVENT_OPS_H
#define SOFTNIC_CORE_OBJECTS_EVENT_OPS_H

#include <infiniband/verbs.h>

struct sn_event_ops {
	void (*async_event)(struct sn_event_ops *event_ops, enum ibv_event_type type);
	/* A completion reached a CQ that was armed for it. */
	void (*completion_event)(struct sn_event_ops *event_ops);
};

#endif
