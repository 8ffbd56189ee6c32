/*
 * Event queues: the entry points behind fi_eq_open(), fi_eq_read() and related calls. An error
 * event keeps its position among the other events.
 */
#include <poll.h>
#include <unistd.h>

#include "fabric_prov/common/eq_events.h"
#include "fabric_prov/common/watch.h"
#include "fabric_prov/objects.h"

/* Return the oldest event, or NULL. An empty queue first serves its passive endpoints. */
static struct sf_eq_event *first_event(struct sf_eq *eq)
{
	if (sf_list_empty(&eq->events))
		sf_watches_serve(eq->epoll_fd);
	return sf_list_empty(&eq->events)
		       ? NULL
		       : SF_CONTAINER_OF(eq->events.next, struct sf_eq_event, node);
}

/* A buffer that holds a connection event's entry but not all its data gets the start of the data.
 */
static ssize_t copy_event(struct sf_eq *eq, uint32_t *kind, void *buf, size_t len, uint64_t flags)
{
	struct sf_eq_event *event = first_event(eq);

	if (!event)
		return eq->has_overrun ? -FI_EOVERRUN : -FI_EAGAIN;
	if (event->error)
		return -FI_EAVAIL;
	if (len < (event->source ? sizeof(struct fi_eq_cm_entry) : event->len))
		return -FI_ETOOSMALL;
	len = MIN(len, event->len);
	*kind = event->kind;
	sf_copy_out(buf, &len, event->bytes, len);
	if (!(flags & FI_PEEK))
		sf_eq_remove(eq, event);
	return len;
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *kind, void *buf, size_t len, uint64_t flags)
{
	struct sf_eq *eq = (struct sf_eq *)fid;

	if (sf_eq_check_owner(eq))
		return -FI_EOPBADSTATE;
	pthread_mutex_lock(&eq->lock);

	ssize_t result = copy_event(eq, kind, buf, len, flags);

	pthread_mutex_unlock(&eq->lock);
	return result;
}

/* A signal ends the wait, with -FI_EAGAIN. */
static ssize_t eq_sread(struct fid_eq *fid, uint32_t *kind, void *buf, size_t len, int timeout_ms,
			uint64_t flags)
{
	struct sf_eq *eq = (struct sf_eq *)fid;
	uint64_t until_ns = sf_deadline_ns(timeout_ms);
	ssize_t result;

	if (timeout_ms && eq->wait_obj == FI_WAIT_NONE)
		return sf_warn_error(FI_EINVAL,
				     "an event queue opened with FI_WAIT_NONE cannot block");
	while ((result = eq_read(fid, kind, buf, len, flags)) == -FI_EAGAIN &&
	       sf_now_ns() < until_ns)
		if (poll(&(struct pollfd){ eq->epoll_fd, POLLIN, 0 }, 1, sf_ms_until(until_ns)) < 0)
			break;
	return result;
}

static ssize_t eq_readerr(struct fid_eq *fid, struct fi_eq_err_entry *error, uint64_t flags)
{
	struct sf_eq *eq = (struct sf_eq *)fid;

	if (sf_eq_check_owner(eq))
		return -FI_EOPBADSTATE;
	pthread_mutex_lock(&eq->lock);

	struct sf_eq_event *event = first_event(eq);
	bool found = event && event->error;

	if (found) {
		/* Before API version 1.5, the entry ends before err_data_size. */
		bool has_size = eq->fabric->fid.api_version >= FI_VERSION(1, 5);

		error->fid = event->source;
		error->context = event->source->context;
		error->data = 0;
		error->err = event->error;
		error->prov_errno = event->err;
		memcpy(eq->err_data, event->bytes, event->len);
		sf_give_err_data(&error->err_data,
				 has_size ? &error->err_data_size : &(size_t){ 0 }, has_size,
				 eq->err_data, event->len);
	}
	if (found && !(flags & FI_PEEK))
		sf_eq_remove(eq, event);
	pthread_mutex_unlock(&eq->lock);
	return found ? (ssize_t)sizeof(*error) : -FI_EAGAIN;
}

static ssize_t eq_write(struct fid_eq *fid, uint32_t kind, const void *buf, size_t len,
			uint64_t flags)
{
	struct sf_eq *eq = (struct sf_eq *)fid;

	if (sf_eq_check_owner(eq))
		return -FI_EOPBADSTATE;
	if (!eq->is_writable || len > INT32_MAX)
		return sf_warn_error(FI_EINVAL,
				     "the event queue lacks FI_WRITE, or the event is too long");
	return sf_eq_add(eq, &(struct sf_eq_event){ .kind = kind }, NULL, 0, buf, len)
		       ? (ssize_t)len
		       : -FI_ENOMEM;
}

static const char *eq_strerror(struct fid_eq *fid, int prov_errno, const void *data, char *buf,
			       size_t len)
{
	return sf_copy_text(sf_err_text(prov_errno), buf, len);
}

int sf_eq_trywait(struct fid *fid)
{
	struct sf_eq *eq = (struct sf_eq *)fid;

	if (sf_eq_check_owner(eq))
		return -FI_EOPBADSTATE;
	if (eq->wait_obj != FI_WAIT_FD)
		return sf_warn_error(FI_EINVAL, "fi_trywait takes only queues with FI_WAIT_FD");
	pthread_mutex_lock(&eq->lock);

	bool is_readable = first_event(eq) || eq->has_overrun;

	pthread_mutex_unlock(&eq->lock);
	return is_readable ? -FI_EAGAIN : 0;
}

static int eq_control(struct fid *fid, int command, void *arg)
{
	struct sf_eq *eq = (struct sf_eq *)fid;

	return sf_report_wait_object(command, arg, eq->wait_obj, eq->epoll_fd);
}

static void destroy_eq(struct sf_eq *eq)
{
	if (eq->event_fd >= 0)
		close(eq->event_fd);
	if (eq->epoll_fd >= 0)
		close(eq->epoll_fd);
	free(eq);
}

static int close_eq(struct fid *fid)
{
	struct sf_eq *eq = (struct sf_eq *)fid;

	if (sf_eq_is_inherited(eq))
		return 0;
	if (eq->refcount)
		return sf_warn_error(FI_EBUSY, "the event queue is still bound %u time%s",
				     eq->refcount, sf_plural_s(eq->refcount));
	sf_list_for_each(struct sf_eq_event, event, &eq->events, node)
		free(event);
	eq->fabric->refcount--;
	destroy_eq(eq);
	return 0;
}

static struct fi_ops fid_ops = SF_FID_OPS(close_eq, SF_ENOSYS, eq_control);

static struct fi_ops_eq eq_ops = {
	.size = sizeof(eq_ops),
	.read = eq_read,
	.readerr = eq_readerr,
	.write = eq_write,
	.sread = eq_sread,
	.strerror = eq_strerror,
};

int sf_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **out,
	       void *context)
{
	if (!attr || (attr->wait_obj != FI_WAIT_NONE && attr->wait_obj != FI_WAIT_UNSPEC &&
		      attr->wait_obj != FI_WAIT_FD))
		return sf_warn_error(
			FI_ENOSYS,
			"an event queue takes FI_WAIT_NONE, FI_WAIT_UNSPEC or FI_WAIT_FD");

	struct sf_eq *eq = malloc(sizeof(*eq));

	if (!eq)
		return -FI_ENOMEM;
	*eq = (struct sf_eq){
		.fid = { { FI_CLASS_EQ, context, &fid_ops }, &eq_ops },
		.fabric = (struct sf_fabric *)fabric,
		.pid = getpid(),
		.is_writable = attr->flags & FI_WRITE,
		.wait_obj = attr->wait_obj,
		.event_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
	};
	if (eq->event_fd < 0 || eq->epoll_fd < 0 ||
	    epoll_ctl(eq->epoll_fd, EPOLL_CTL_ADD, eq->event_fd,
		      &(struct epoll_event){ .events = EPOLLIN })) {
		destroy_eq(eq);
		return sf_warn_error(FI_EMFILE, "cannot make the event queue's descriptors");
	}
	sf_list_init(&eq->events);
	eq->fabric->refcount++;
	*out = &eq->fid;
	return 0;
}
