/*
 * The state of an event queue. An event queue belongs to a fabric, so it has a lock of its own,
 * which may be taken while a domain's lock is held.
 */
#ifndef FABRIC_PROV_COMMON_EQ_EVENTS_H
#define FABRIC_PROV_COMMON_EQ_EVENTS_H

#include <rdma/fi_eq.h>
#include <unistd.h>

#include "fabric_prov/common/domain.h"
#include "fabric_prov/common/limits.h"

struct sf_eq_event {
	struct sf_list node;
	struct fid *source; /* It is NULL for an event that the program has written. */
	uint32_t kind;
	enum sf_err err;
	int error;  /* An error event has this positive FI_E* code, and others 0. */
	size_t len; /* In an error event, the bytes are only its err_data. */
	_Alignas(void *) char bytes[];
};

struct sf_eq {
	struct fid_eq fid;
	struct sf_fabric *fabric;
	atomic_uint refcount; /* It counts the objects that are bound to the queue. */
	pid_t pid;	      /* This process has opened the queue. */
	bool is_writable;
	enum fi_wait_obj wait_obj;
	int event_fd; /* This eventfd is readable while there is an event. */

	/* It holds event_fd, and the sockets of the passive endpoints, which readers serve. */
	int epoll_fd;

	/* The lock guards the rest. It is recursive, because serving a socket adds events. */
	pthread_mutex_t lock;
	struct sf_list events;
	bool has_overrun;
	char err_data[SF_CM_DATA_BYTES]; /* A reader without a buffer of its own gets this one. */
};

/*
 * Return whether this process is a forked child of the one that has opened @eq. The two then share
 * the queue's descriptors and sockets, which the child must leave alone. Needs no lock.
 */
static inline bool sf_eq_is_inherited(const struct sf_eq *eq)
{
	return eq->pid != getpid();
}

/* Return 0, or -FI_EOPBADSTATE if @eq is inherited. Needs no lock. */
static inline int sf_eq_check_owner(const struct sf_eq *eq)
{
	return sf_eq_is_inherited(eq)
		       ? sf_warn_error(FI_EOPBADSTATE,
				       "the event queue belongs to the parent of this process")
		       : 0;
}

/*
 * Append a copy of @event to @eq, with the @head_bytes at @head and then the @len bytes at @data.
 * Returns false if memory runs out; the queue then reports an overrun.
 */
bool sf_eq_add(struct sf_eq *eq, const struct sf_eq_event *event, const void *head,
	       size_t head_bytes, const void *data, size_t len);

/* Add the connection event @kind for @source, with @info and @len bytes of connection data. */
bool sf_eq_add_cm(struct sf_eq *eq, uint32_t kind, struct fid *source, struct fi_info *info,
		  const void *data, size_t len);

/*
 * Add an error event for @source, with the code @error, or that of @err if @error is 0, and with
 * @len bytes of err_data. Does nothing if @eq is NULL.
 */
void sf_eq_add_error(struct sf_eq *eq, struct fid *source, enum sf_err err, int error,
		     const void *data, size_t len);

/* Remove @event from @eq and free it. The caller holds the queue's lock. */
void sf_eq_remove(struct sf_eq *eq, struct sf_eq_event *event);

/* Drop the unread events of @source, which is closing, and its reference to @eq, if that is set. */
void sf_eq_unbind(struct sf_eq *eq, const struct fid *source);

#endif
