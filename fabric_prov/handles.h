/*
 * The objects that info->handle may name: a passive endpoint, or a connection request that has been
 * reported. They are kept in a list, so that a stale handle gives an error. These functions take a
 * lock of their own, and no other.
 */
#ifndef FABRIC_PROV_HANDLES_H
#define FABRIC_PROV_HANDLES_H

#include "fabric_prov/protocol/cm.h"

struct sf_handle {
	struct sf_list node;
	struct fid *fid;
	struct sf_fabric *fabric;
	struct sf_watch socket;
	pid_t owner; /* This process has opened the object. */
};

/* Return a handle without a socket for the object @fid of @fabric. */
struct sf_handle sf_handle_make(struct fid *fid, struct sf_fabric *fabric);

/* Return whether @handle belongs to the parent of this process. */
bool sf_handle_is_inherited(const struct sf_handle *handle);

/*
 * Close the socket of @handle, if it has one. Peers see the end even if a forked child still has
 * the socket, and see nothing if the caller is such a child.
 */
void sf_handle_close_socket(struct sf_handle *handle);

/* A connection request. Its node is first in its passive endpoint's list of unread requests. */
struct sf_request {
	struct fid fid;
	struct sf_handle handle;
	struct sf_passive *passive; /* It is valid until the request has been reported. */
	struct sf_name remote;
	struct sf_cm_reader reader;
};

/* Return a new request that owns the accepted socket @fd, or NULL without memory. */
struct sf_request *sf_request_new(struct sf_fabric *fabric, int fd);

/* Close the socket of @request, whose node must be in no list, and free it. */
void sf_request_free(struct sf_request *request);

/* Close the reported requests of @fabric that the program has neither accepted nor rejected. */
void sf_requests_close_all(const struct sf_fabric *fabric);

/* Implement fi_reject() for the request @fid. Returns 0, or -FI_EINVAL for an invalid argument. */
int sf_request_reject(struct fid *fid, const void *data, size_t len);

/* Let the program use @handle. */
void sf_handle_add(struct sf_handle *handle);

/* Undo sf_handle_add(). */
void sf_handle_remove(struct sf_handle *handle);

/*
 * Give the new endpoint's @cm the request @fid, which ends that, or the bound socket of the passive
 * endpoint @fid. Returns 0, or -FI_EINVAL if @fid is no such object, or is listening.
 */
int sf_handle_take(struct fid *fid, struct sf_cm *cm);

#endif
