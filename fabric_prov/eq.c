/*
 * Event queues. The provider has no asynchronous events of its own, so a queue holds only what the
 * program writes to it.
 */
#include "fabric_prov/objects.h"

struct event {
	struct sf_list node;
	uint32_t kind;
	size_t len;
	char bytes[];
};

struct eq {
	struct fid_eq fid;
	struct sf_fabric *fabric;
	bool writable, can_wait;
	/* The lock guards the list of events. */
	pthread_mutex_t lock;
	pthread_cond_t written;
	struct sf_list events;
};

/*
 * Copy the oldest event to @buf, and remove it unless @flags has FI_PEEK. Returns its length,
 * -FI_ETOOSMALL or -FI_EAGAIN.
 */
static ssize_t copy_first_event(struct eq *eq, uint32_t *kind, void *buf, size_t len,
				uint64_t flags)
{
	sf_list_for_each(struct event, event, &eq->events, node) {
		if (len < event->len)
			return -FI_ETOOSMALL;
		*kind = event->kind;
		sf_copy_out(buf, &len, event->bytes, event->len);
		if (!(flags & FI_PEEK)) {
			sf_list_remove(&event->node);
			free(event);
		}
		return len;
	}
	return -FI_EAGAIN;
}

static ssize_t eq_sread(struct fid_eq *fid, uint32_t *kind, void *buf, size_t len, int timeout_ms,
			uint64_t flags)
{
	struct eq *eq = (struct eq *)fid;
	uint64_t until_ns = sf_deadline_ns(timeout_ms);

	if (timeout_ms && !eq->can_wait)
		return sf_warn_error(FI_EINVAL,
				     "an event queue opened with FI_WAIT_NONE cannot block");
	pthread_mutex_lock(&eq->lock);
	while (timeout_ms && sf_list_empty(&eq->events) &&
	       sf_cond_wait(&eq->written, &eq->lock, until_ns))
		continue;

	ssize_t result = copy_first_event(eq, kind, buf, len, flags);

	pthread_mutex_unlock(&eq->lock);
	return result;
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *kind, void *buf, size_t len, uint64_t flags)
{
	return eq_sread(fid, kind, buf, len, 0, flags);
}

static ssize_t eq_readerr(struct fid_eq *fid, struct fi_eq_err_entry *error, uint64_t flags)
{
	return -FI_EAGAIN;
}

static ssize_t eq_write(struct fid_eq *fid, uint32_t kind, const void *buf, size_t len,
			uint64_t flags)
{
	struct eq *eq = (struct eq *)fid;

	if (!eq->writable || len > INT32_MAX)
		return sf_warn_error(FI_EINVAL,
				     "the event queue lacks FI_WRITE, or the event is too long");

	struct event *event = malloc(sizeof(*event) + len);

	if (!event)
		return -FI_ENOMEM;
	event->kind = kind;
	event->len = len;
	sf_copy_out(event->bytes, &event->len, buf, len);
	pthread_mutex_lock(&eq->lock);
	sf_list_append(&eq->events, &event->node);
	pthread_cond_broadcast(&eq->written);
	pthread_mutex_unlock(&eq->lock);
	return len;
}

static const char *eq_strerror(struct fid_eq *fid, int prov_errno, const void *data, char *buf,
			       size_t len)
{
	return sf_copy_text(sf_err_text(prov_errno), buf, len);
}

static int close_eq(struct fid *fid)
{
	struct eq *eq = (struct eq *)fid;

	sf_list_for_each(struct event, event, &eq->events, node)
		free(event);
	eq->fabric->refcount--;
	pthread_cond_destroy(&eq->written);
	free(eq);
	return 0;
}

static struct fi_ops fid_ops = SF_FID_OPS(close_eq, SF_ENOSYS, SF_ENOSYS);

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
	if (!attr || (attr->wait_obj != FI_WAIT_NONE && attr->wait_obj != FI_WAIT_UNSPEC))
		return sf_warn_error(FI_ENOSYS,
				     "an event queue takes FI_WAIT_NONE or FI_WAIT_UNSPEC");

	struct eq *eq = malloc(sizeof(*eq));

	if (!eq)
		return -FI_ENOMEM;
	*eq = (struct eq){
		.fid = { { FI_CLASS_EQ, context, &fid_ops }, &eq_ops },
		.fabric = (struct sf_fabric *)fabric,
		.writable = attr->flags & FI_WRITE,
		.can_wait = attr->wait_obj != FI_WAIT_NONE,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	sf_cond_init(&eq->written);
	sf_list_init(&eq->events);
	eq->fabric->refcount++;
	*out = &eq->fid;
	return 0;
}
