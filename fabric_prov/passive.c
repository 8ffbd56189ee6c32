/*
 * Passive endpoints, which listen for connection requests on a TCP socket. A passive endpoint has
 * no domain and no thread: whoever reads its event queue serves its sockets, under that queue's
 * lock.
 */
#include <unistd.h>

#include "fabric_prov/common/sockets.h"
#include "fabric_prov/connect.h"
#include "fabric_prov/handles.h"
#include "fabric_prov/objects.h"

/* Beyond this many sockets that have not sent a whole request, the oldest is closed. */
#define MAX_UNREAD_REQUESTS 256

struct sf_passive {
	struct fid_pep fid;
	struct sf_handle handle;
	struct fi_info *info;
	struct sf_device device;
	struct sf_eq *eq;
	int backlog;
	struct sf_list unread;
	size_t unread_count;
};

static uint32_t format_of(const struct sf_passive *passive)
{
	return sf_connected_format(passive->info);
}

static void remove_unread(struct sf_request *request)
{
	sf_watch_stop(&request->handle.socket);
	sf_list_remove(&request->handle.node);
	request->passive->unread_count--;
}

static void drop_oldest_unread(struct sf_passive *passive)
{
	struct sf_request *request =
		SF_CONTAINER_OF(passive->unread.next, struct sf_request, handle.node);

	remove_unread(request);
	sf_request_free(request);
}

/* Return the info of the event for @request, or NULL without memory. */
static struct fi_info *describe_request(const struct sf_passive *passive,
					struct sf_request *request)
{
	struct sf_name local = sf_socket_name(request->handle.socket.fd, &passive->device);
	struct fi_info *info = fi_dupinfo(passive->info);

	if (!info)
		return NULL;
	info->handle = &request->fid;
	info->addr_format = format_of(passive);
	if (!sf_name_duplicate(&local, info->addr_format, &info->src_addr, &info->src_addrlen) &&
	    !sf_name_duplicate(&request->remote, info->addr_format, &info->dest_addr,
			       &info->dest_addrlen))
		return info;
	fi_freeinfo(info);
	return NULL;
}

static void report_request(struct sf_passive *passive, struct sf_request *request)
{
	const struct sf_cm_message *message = &request->reader.message;
	struct fi_info *info = describe_request(passive, request);

	sf_handle_add(&request->handle);
	if (info && sf_eq_add_cm(passive->eq, FI_CONNREQ, &passive->fid.fid, info, message->data,
				 message->data_bytes))
		return;
	sf_warn("there is no memory for a connection request");
	fi_freeinfo(info);
	fi_close(&request->fid);
}

/* The rejection has our version, so the other side can give the same reason. */
static void refuse_request(struct sf_request *request, enum sf_err err)
{
	char text[SF_NAME_TEXT_BYTES];
	struct sf_cm_message answer;

	if (err != SF_REFUSED)
		sf_warn("%s: %s", sf_name_text(&request->remote, text), sf_err_text(err));
	if (err == SF_BAD_VERSION && !sf_cm_message_init(&answer, SF_CM_REJECT, NULL, NULL, 0))
		sf_cm_message_send(request->handle.socket.fd, &answer);
	sf_request_free(request);
}

static void read_request(struct sf_watch *watch)
{
	struct sf_request *request = SF_CONTAINER_OF(watch, struct sf_request, handle.socket);
	enum sf_err err;

	if (!sf_cm_message_read(watch->fd, &request->reader, &err))
		return;
	remove_unread(request);
	if (err || request->reader.message.kind != SF_CM_REQUEST)
		refuse_request(request, err ?: SF_BAD_PACKET);
	else
		report_request(request->passive, request);
}

static void accept_socket(struct sf_watch *watch)
{
	struct sf_passive *passive = SF_CONTAINER_OF(watch, struct sf_passive, handle.socket);
	union sf_address from = { 0 };
	int fd = accept4(watch->fd, &from.any, &(socklen_t){ sizeof(from) },
			 SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0) {
		if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
			sf_eq_add_error(passive->eq, &passive->fid.fid, SF_SOCKET_ERROR,
					-sf_warn_errno("accept a connection"), NULL, 0);
		return;
	}

	struct sf_request *request = sf_request_new(passive->handle.fabric, fd);

	if (!request) {
		close(fd);
		return;
	}
	if (sf_watch_start(&request->handle.socket, passive->eq->epoll_fd, EPOLLIN, read_request)) {
		sf_request_free(request);
		return;
	}
	request->passive = passive;
	sf_name_from_sockaddr(&request->remote, &from.any);
	sf_list_append(&passive->unread, &request->handle.node);
	if (++passive->unread_count > MAX_UNREAD_REQUESTS)
		drop_oldest_unread(passive);
}

static int passive_setname(fid_t fid, void *addr, size_t len)
{
	struct sf_passive *passive = (struct sf_passive *)fid;

	if (passive->handle.socket.epoll_fd >= 0)
		return sf_warn_error(FI_EOPBADSTATE, "the passive endpoint is already listening");
	return sf_bind_stream(&passive->handle.socket, format_of(passive), addr, len,
			      &passive->device);
}

static int bind_if_unbound(struct sf_passive *passive)
{
	return passive->handle.socket.fd < 0 ? passive_setname(&passive->fid.fid, NULL, 0) : 0;
}

static int passive_getname(fid_t fid, void *addr, size_t *len)
{
	struct sf_passive *passive = (struct sf_passive *)fid;
	int error = bind_if_unbound(passive);

	if (error)
		return error;

	struct sf_name name = sf_socket_name(passive->handle.socket.fd, &passive->device);

	return sf_name_copy_out(&name, format_of(passive), addr, len);
}

static int passive_listen(struct fid_pep *fid)
{
	struct sf_passive *passive = (struct sf_passive *)fid;
	struct sf_watch *socket = &passive->handle.socket;

	if (!passive->eq)
		return sf_warn_error(FI_ENOEQ, "the passive endpoint has no event queue");
	if (sf_eq_check_owner(passive->eq))
		return -FI_EOPBADSTATE;

	int error = bind_if_unbound(passive);

	if (error)
		return error;
	if (listen(socket->fd, passive->backlog))
		return sf_warn_errno("listen");
	pthread_mutex_lock(&passive->eq->lock);
	error = sf_watch_start(socket, passive->eq->epoll_fd, EPOLLIN, accept_socket);
	pthread_mutex_unlock(&passive->eq->lock);
	return error;
}

static int passive_reject(struct fid_pep *fid, fid_t handle, const void *data, size_t len)
{
	return sf_request_reject(handle, data, len);
}

static int bind_passive(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct sf_passive *passive = (struct sf_passive *)fid;

	if (!other || other->fclass != FI_CLASS_EQ || passive->eq)
		return sf_warn_error(FI_EINVAL, "a passive endpoint binds only one event queue");
	passive->eq = (struct sf_eq *)other;
	passive->eq->refcount++;
	return 0;
}

static int passive_control(struct fid *fid, int command, void *arg)
{
	struct sf_passive *passive = (struct sf_passive *)fid;

	if (command != FI_BACKLOG)
		return -FI_ENOSYS;
	if (!arg)
		return sf_warn_error(FI_EINVAL, "FI_BACKLOG takes a pointer to an int");
	passive->backlog = *(int *)arg;
	return passive->handle.socket.epoll_fd < 0 ? 0 : passive_listen(&passive->fid);
}

static void destroy_passive(struct sf_passive *passive)
{
	sf_handle_close_socket(&passive->handle);
	fi_freeinfo(passive->info);
	free(passive);
}

static void unbind_eq(struct sf_passive *passive)
{
	/* A child leaves the queue alone, because its descriptors also serve the parent. */
	if (sf_handle_is_inherited(&passive->handle)) {
		passive->eq->refcount--;
		return;
	}
	pthread_mutex_lock(&passive->eq->lock);
	sf_watch_stop(&passive->handle.socket);
	while (passive->unread_count)
		drop_oldest_unread(passive);
	pthread_mutex_unlock(&passive->eq->lock);
	sf_eq_unbind(passive->eq, &passive->fid.fid);
}

static int close_passive(struct fid *fid)
{
	struct sf_passive *passive = (struct sf_passive *)fid;

	sf_handle_remove(&passive->handle);
	if (passive->eq)
		unbind_eq(passive);
	passive->handle.fabric->refcount--;
	destroy_passive(passive);
	return 0;
}

static struct fi_ops fid_ops = SF_FID_OPS(close_passive, bind_passive, passive_control);

static struct fi_ops_ep ep_ops = {
	.size = sizeof(ep_ops),
	.cancel = SF_ENOSYS,
	.getopt = sf_getopt_cm_data_size,
	.setopt = SF_ENOSYS,
	.tx_ctx = SF_ENOSYS,
	.rx_ctx = SF_ENOSYS,
	.rx_size_left = SF_ENOSYS,
	.tx_size_left = SF_ENOSYS,
};

static struct fi_ops_cm cm_ops = {
	.size = sizeof(cm_ops),
	.setname = passive_setname,
	.getname = passive_getname,
	.getpeer = SF_ENOSYS,
	.connect = SF_ENOSYS,
	.listen = passive_listen,
	.accept = SF_ENOSYS,
	.reject = passive_reject,
	.shutdown = SF_ENOSYS,
	.join = SF_ENOSYS,
};

static int init_passive(struct sf_passive *passive, const struct fi_info *info)
{
	if (!info || !info->domain_attr ||
	    !sf_device_find(info->domain_attr->name, &passive->device))
		return sf_warn_error(FI_EINVAL, "domain_attr names no usable device");
	passive->info = fi_dupinfo(info);
	if (!passive->info)
		return -FI_ENOMEM;
	return info->src_addr
		       ? passive_setname(&passive->fid.fid, info->src_addr, info->src_addrlen)
		       : 0;
}

int sf_passive_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **out,
		    void *context)
{
	struct sf_passive *passive = calloc(1, sizeof(*passive));

	if (!passive)
		return -FI_ENOMEM;
	passive->fid = (struct fid_pep){ { FI_CLASS_PEP, context, &fid_ops }, &ep_ops, &cm_ops };
	passive->handle = sf_handle_make(&passive->fid.fid, (struct sf_fabric *)fabric);
	passive->backlog = SOMAXCONN;
	sf_list_init(&passive->unread);

	int error = init_passive(passive, info);

	if (error) {
		destroy_passive(passive);
		return error;
	}
	passive->handle.fabric->refcount++;
	sf_handle_add(&passive->handle);
	*out = &passive->fid;
	return 0;
}
