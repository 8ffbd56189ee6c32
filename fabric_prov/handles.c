#include "fabric_prov/handles.h"

#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sf_list handles = { &handles, &handles };

struct sf_handle sf_handle_make(struct fid *fid, struct sf_fabric *fabric)
{
	return (struct sf_handle){
		.fid = fid, .fabric = fabric, .socket = SF_NO_WATCH, .owner = getpid()
	};
}

bool sf_handle_is_inherited(const struct sf_handle *handle)
{
	return handle->owner != getpid();
}

/* A child shares the epoll set with its parent, and so must not remove the socket from it. */
void sf_handle_close_socket(struct sf_handle *handle)
{
	if (sf_handle_is_inherited(handle))
		handle->socket.epoll_fd = -1;
	else if (handle->socket.fd >= 0)
		shutdown(handle->socket.fd, SHUT_RDWR);
	sf_watch_close(&handle->socket);
}

void sf_handle_add(struct sf_handle *handle)
{
	pthread_mutex_lock(&lock);
	sf_list_append(&handles, &handle->node);
	pthread_mutex_unlock(&lock);
}

void sf_handle_remove(struct sf_handle *handle)
{
	pthread_mutex_lock(&lock);
	sf_list_remove(&handle->node);
	pthread_mutex_unlock(&lock);
}

/* Return the handle of @fid if that is open and of the FI_CLASS_* @fclass, or else NULL. */
static struct sf_handle *find_handle(const struct fid *fid, size_t fclass)
{
	struct sf_handle *found = NULL;

	pthread_mutex_lock(&lock);
	sf_list_for_each(struct sf_handle, handle, &handles, node)
		if (handle->fid == fid && fid->fclass == fclass) {
			found = handle;
			break;
		}
	pthread_mutex_unlock(&lock);
	return found;
}

void sf_request_free(struct sf_request *request)
{
	sf_handle_close_socket(&request->handle);
	free(request);
}

static int close_request(struct fid *fid)
{
	struct sf_request *request = (struct sf_request *)fid;

	sf_handle_remove(&request->handle);
	sf_request_free(request);
	return 0;
}

struct sf_request *sf_request_new(struct sf_fabric *fabric, int fd)
{
	static struct fi_ops fid_ops = SF_FID_OPS(close_request, SF_ENOSYS, SF_ENOSYS);
	struct sf_request *request = calloc(1, sizeof(*request));

	if (!request)
		return NULL;
	request->fid = (struct fid){ FI_CLASS_CONNREQ, NULL, &fid_ops };
	request->handle = sf_handle_make(&request->fid, fabric);
	request->handle.socket.fd = fd;
	return request;
}

void sf_requests_close_all(const struct sf_fabric *fabric)
{
	pthread_mutex_lock(&lock);
	sf_list_for_each(struct sf_handle, handle, &handles, node)
		if (handle->fabric == fabric) {
			sf_list_remove(&handle->node);
			sf_request_free((struct sf_request *)handle->fid);
		}
	pthread_mutex_unlock(&lock);
}

/* If the answer cannot be sent, the other side has already given up. */
int sf_request_reject(struct fid *fid, const void *data, size_t len)
{
	struct sf_handle *handle = find_handle(fid, FI_CLASS_CONNREQ);
	struct sf_cm_message answer;

	if (!handle)
		return sf_warn_error(
			FI_EINVAL,
			"the handle is not a connection request, or an endpoint has taken it");

	int error = sf_cm_message_init(&answer, SF_CM_REJECT, NULL, data, len);

	if (error)
		return error;
	sf_cm_message_send(handle->socket.fd, &answer);
	return close_request(fid);
}

int sf_handle_take(struct fid *fid, struct sf_cm *cm)
{
	struct sf_handle *handle =
		find_handle(fid, FI_CLASS_CONNREQ) ?: find_handle(fid, FI_CLASS_PEP);

	if (!handle || handle->socket.epoll_fd >= 0)
		return sf_warn_error(FI_EINVAL,
				     "info->handle is neither an unanswered connection request nor "
				     "a passive endpoint that does not listen");
	cm->socket = handle->socket;
	handle->socket = SF_NO_WATCH;
	if (fid->fclass == FI_CLASS_PEP)
		return 0;
	cm->state = SF_CM_REQUESTED;
	cm->remote = ((struct sf_request *)fid)->remote;
	cm->reader = ((struct sf_request *)fid)->reader;
	return close_request(fid);
}
