/* Completion queues. Errors keep their place among the other entries. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "fabric_prov/domain.h"

static struct sf_completion *entry_at(struct sf_cq *cq, size_t index)
{
	return &cq->ring[(cq->head + index) & (cq->capacity - 1)];
}

static bool grow(struct sf_cq *cq)
{
	size_t capacity = MAX(2 * cq->capacity, 64);
	struct sf_completion *ring = reallocarray(NULL, capacity, sizeof(*ring));

	if (!ring)
		return false;
	for (size_t i = 0; i < cq->count; i++)
		ring[i] = *entry_at(cq, i);
	free(cq->ring);
	cq->ring = ring;
	cq->capacity = capacity;
	cq->head = 0;
	return true;
}

static void wake(struct sf_cq *cq)
{
	if (cq->fd_armed)
		eventfd_write(cq->fd, 1);
	cq->fd_armed = false;
	sf_progress_notify(cq->domain);
}

void sf_cq_add(struct sf_cq *cq, const struct sf_completion *completion)
{
	if (cq->count < cq->capacity || grow(cq)) {
		*entry_at(cq, cq->count++) = *completion;
		cq->remote_writes += !!(completion->entry.flags & FI_REMOTE_WRITE);
	} else {
		cq->overrun = true;
	}
	wake(cq);
}

static void drop_first(struct sf_cq *cq)
{
	bool is_remote_write = entry_at(cq, 0)->entry.flags & FI_REMOTE_WRITE;

	cq->head++;
	cq->count--;
	cq->remote_writes -= is_remote_write;
	if (is_remote_write && !sf_list_empty(&cq->held))
		sf_target_release_one(cq);
}

static ssize_t take(struct sf_cq *cq, char *buf, size_t count, fi_addr_t *sources)
{
	size_t taken = 0;

	if (!cq->count)
		return cq->overrun ? -FI_EOVERRUN : -FI_EAGAIN;
	if (entry_at(cq, 0)->fault)
		return -FI_EAVAIL;
	for (; taken < count && cq->count && !entry_at(cq, 0)->fault; taken++) {
		memcpy(buf + taken * cq->entry_bytes, &entry_at(cq, 0)->entry, cq->entry_bytes);
		if (sources)
			sources[taken] = entry_at(cq, 0)->source;
		drop_first(cq);
	}
	return taken;
}

static ssize_t read_from(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources)
{
	struct sf_cq *cq = (struct sf_cq *)fid;

	sf_lock(cq->domain);
	if (!cq->count || !count)
		sf_progress(cq->domain);

	ssize_t result = take(cq, buf, count, sources);

	sf_unlock(cq->domain);
	return result;
}

static ssize_t read_entries(struct fid_cq *fid, void *buf, size_t count)
{
	return read_from(fid, buf, count, NULL);
}

static bool has_news(void *arg)
{
	struct sf_cq *cq = arg;

	return cq->count || cq->signaled || cq->overrun;
}

/* A threshold is only a hint, and we return with the first entry. */
static ssize_t wait_from(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources,
			 const void *cond, int timeout_ms)
{
	struct sf_cq *cq = (struct sf_cq *)fid;

	if (cq->wait_obj == FI_WAIT_NONE)
		return sf_refuse(FI_EINVAL, "a CQ opened with FI_WAIT_NONE cannot block");
	sf_lock(cq->domain);
	sf_progress_until(cq->domain, has_news, cq, timeout_ms);
	cq->signaled &= cq->count > 0;

	ssize_t result = take(cq, buf, count, sources);

	sf_unlock(cq->domain);
	return result;
}

static ssize_t wait_entries(struct fid_cq *fid, void *buf, size_t count, const void *cond,
			    int timeout_ms)
{
	return wait_from(fid, buf, count, NULL, cond, timeout_ms);
}

/* Field by field: the caller's structure is of its own API version's size. */
static void give_error(const struct sf_completion *from, struct fi_cq_err_entry *to, uint32_t api)
{
	memcpy(to, &from->entry, sizeof(from->entry));
	to->olen = from->lost_bytes;
	to->err = sf_fault_errno(from->fault);
	to->prov_errno = from->fault;
	if (api < FI_VERSION(1, 5) || !to->err_data_size)
		to->err_data = NULL;
	else
		to->err_data_size = 0;
}

static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *error, uint64_t flags)
{
	struct sf_cq *cq = (struct sf_cq *)fid;

	sf_lock(cq->domain);

	bool found = cq->count && entry_at(cq, 0)->fault;

	if (found) {
		give_error(entry_at(cq, 0), error, cq->domain->fabric->fid.api_version);
		drop_first(cq);
	}
	sf_unlock(cq->domain);
	return found ? 1 : -FI_EAGAIN;
}

static int signal_cq(struct fid_cq *fid)
{
	struct sf_cq *cq = (struct sf_cq *)fid;

	sf_lock(cq->domain);
	cq->signaled = true;
	wake(cq);
	sf_unlock(cq->domain);
	return 0;
}

static const char *error_text(struct fid_cq *fid, int prov_errno, const void *data, char *buf,
			      size_t len)
{
	return sf_tell(sf_fault_text(prov_errno), buf, len);
}

static int arm_descriptor(struct sf_cq *cq)
{
	eventfd_t wakes;

	sf_lock(cq->domain);

	bool news = has_news(cq);

	if (!news) {
		eventfd_read(cq->fd, &wakes);
		cq->fd_armed = true;
		cq->domain->polled = false;
		sf_progress_wake(cq->domain);
	}
	cq->signaled = false;
	sf_unlock(cq->domain);
	return news ? -FI_EAGAIN : 0;
}

int sf_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	int error = 0;

	for (int i = 0; i < count && !error; i++) {
		if (fids[i]->fclass != FI_CLASS_CQ || ((struct sf_cq *)fids[i])->fd < 0)
			return sf_refuse(FI_EINVAL, "fi_trywait takes only CQs with FI_WAIT_FD");
		error = arm_descriptor((struct sf_cq *)fids[i]);
	}
	return error;
}

static int control(struct fid *fid, int command, void *arg)
{
	struct sf_cq *cq = (struct sf_cq *)fid;

	if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)arg = cq->wait_obj;
	else if (command != FI_GETWAIT)
		return -FI_ENOSYS;
	else if (cq->fd < 0)
		return sf_refuse(FI_ENODATA, "only a CQ opened with FI_WAIT_FD has a wait object");
	else
		*(int *)arg = cq->fd;
	return 0;
}

static int close_cq(struct fid *fid)
{
	struct sf_cq *cq = (struct sf_cq *)fid;
	int error = sf_domain_release(cq->domain, &cq->users, "CQ");

	if (error)
		return error;
	if (cq->fd >= 0)
		close(cq->fd);
	free(cq->ring);
	free(cq);
	return 0;
}

static struct fi_ops fid_ops = SF_FID_OPS(close_cq, SF_ENOSYS, control);

static struct fi_ops_cq cq_ops = {
	.size = sizeof(cq_ops),
	.read = read_entries,
	.readfrom = read_from,
	.readerr = read_error,
	.sread = wait_entries,
	.sreadfrom = wait_from,
	.signal = signal_cq,
	.strerror = error_text,
};

static const size_t entry_bytes[] = {
	[FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
	[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
	[FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
	[FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
	[FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
};

int sf_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **out,
	       void *context)
{
	if (!attr || attr->format >= SF_COUNT(entry_bytes) || attr->flags & ~FI_AFFINITY)
		return sf_refuse(FI_EINVAL, "the CQ's format or flags are unknown");
	if (attr->wait_obj != FI_WAIT_NONE && attr->wait_obj != FI_WAIT_UNSPEC &&
	    attr->wait_obj != FI_WAIT_FD && attr->wait_obj != FI_WAIT_YIELD)
		return sf_refuse(FI_ENOSYS, "a CQ cannot have wait object %d", attr->wait_obj);

	struct sf_cq *cq = calloc(1, sizeof(*cq));

	if (!cq)
		return -FI_ENOMEM;
	cq->fd_armed = attr->wait_obj == FI_WAIT_FD;
	cq->fd = cq->fd_armed ? eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) : -1;
	if (cq->fd_armed && cq->fd < 0) {
		free(cq);
		return sf_refuse(FI_EMFILE, "cannot make the CQ's descriptor");
	}
	cq->fid = (struct fid_cq){ { FI_CLASS_CQ, context, &fid_ops }, &cq_ops };
	cq->domain = (struct sf_domain *)domain;
	cq->entry_bytes = entry_bytes[attr->format];
	cq->wait_obj = attr->wait_obj;
	cq->asked_size = attr->size;
	sf_list_init(&cq->held);
	attr->format = attr->format ?: FI_CQ_FORMAT_CONTEXT;
	sf_domain_adopt(cq->domain);
	*out = &cq->fid;
	return 0;
}
