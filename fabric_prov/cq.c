/*
 * Completion queues: the entry points behind fi_cq_open(), fi_cq_read() and related calls. An error
 * entry keeps its position among the other entries.
 */
#include <sys/eventfd.h>
#include <unistd.h>

#include "fabric_prov/objects.h"
#include "fabric_prov/protocol/progress.h"
#include "fabric_prov/protocol/protocol.h"

/* Remove the oldest entry. Reading the entry of a remote write lets one waiting writer complete. */
static void consume_entry(struct sf_cq *cq)
{
	bool was_remote_write = sf_cq_remove_first(cq);

	if (was_remote_write && !sf_list_empty(&cq->delayed_dones))
		sf_target_send_delayed_done(cq);
}

/*
 * Move up to @count entries to @buf, stopping before the first error entry. Returns their number,
 * -FI_EAVAIL if an error entry comes first, or -FI_EAGAIN or -FI_EOVERRUN if the CQ is empty.
 */
static ssize_t copy_entries(struct sf_cq *cq, char *buf, size_t count, fi_addr_t *sources)
{
	size_t copied = 0;

	if (sf_domain_check_owner(cq->domain))
		return -FI_EOPBADSTATE;
	if (!cq->count)
		return cq->overrun ? -FI_EOVERRUN : -FI_EAGAIN;
	if (sf_cq_first(cq)->err)
		return -FI_EAVAIL;
	for (; copied < count && cq->count && !sf_cq_first(cq)->err; copied++) {
		memcpy(buf + copied * cq->entry_bytes, &sf_cq_first(cq)->entry, cq->entry_bytes);
		if (sources)
			sources[copied] = sf_cq_first(cq)->source;
		consume_entry(cq);
	}
	return copied;
}

static ssize_t cq_readfrom(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources)
{
	struct sf_cq *cq = (struct sf_cq *)fid;

	sf_lock(cq->domain);
	if (!cq->count || !count)
		sf_progress(cq->domain);

	ssize_t result = copy_entries(cq, buf, count, sources);

	sf_unlock(cq->domain);
	return result;
}

static ssize_t cq_read(struct fid_cq *fid, void *buf, size_t count)
{
	return cq_readfrom(fid, buf, count, NULL);
}

static bool is_readable(void *arg)
{
	struct sf_cq *cq = arg;

	return cq->count || cq->signaled || cq->overrun;
}

/* The threshold in @cond is only a hint, so this returns as soon as there is one entry. */
static ssize_t cq_sreadfrom(struct fid_cq *fid, void *buf, size_t count, fi_addr_t *sources,
			    const void *cond, int timeout_ms)
{
	struct sf_cq *cq = (struct sf_cq *)fid;

	if (cq->wait_obj == FI_WAIT_NONE)
		return sf_warn_error(FI_EINVAL, "a CQ opened with FI_WAIT_NONE cannot block");
	sf_lock(cq->domain);
	sf_progress_until(cq->domain, is_readable, cq, timeout_ms);
	cq->signaled &= cq->count > 0;

	ssize_t result = copy_entries(cq, buf, count, sources);

	sf_unlock(cq->domain);
	return result;
}

static ssize_t cq_sread(struct fid_cq *fid, void *buf, size_t count, const void *cond,
			int timeout_ms)
{
	return cq_sreadfrom(fid, buf, count, NULL, cond, timeout_ms);
}

/* The size of @to depends on the program's API version, so only the fields that it has are set. */
static void copy_error_entry(struct sf_cq *cq, struct fi_cq_err_entry *to)
{
	const struct sf_completion *from = sf_cq_first(cq);
	bool has_size = cq->domain->fabric->fid.api_version >= FI_VERSION(1, 5);
	size_t len = from->err == SF_UNKNOWN_SOURCE
			     ? sf_name_export(&from->sender, cq->domain->addr_format, &cq->err_data)
			     : 0;

	memcpy(to, &from->entry, sizeof(from->entry));
	to->olen = from->overflow_bytes;
	to->err = sf_err_to_errno(from->err);
	to->prov_errno = from->err;
	sf_give_err_data(&to->err_data, has_size ? &to->err_data_size : &len, has_size,
			 &cq->err_data, len);
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *error, uint64_t flags)
{
	struct sf_cq *cq = (struct sf_cq *)fid;

	if (sf_domain_check_owner(cq->domain))
		return -FI_EOPBADSTATE;
	sf_lock(cq->domain);

	bool found = cq->count && sf_cq_first(cq)->err;

	if (found) {
		copy_error_entry(cq, error);
		consume_entry(cq);
	}
	sf_unlock(cq->domain);
	return found ? 1 : -FI_EAGAIN;
}

static int cq_signal(struct fid_cq *fid)
{
	struct sf_cq *cq = (struct sf_cq *)fid;

	if (sf_domain_check_owner(cq->domain))
		return -FI_EOPBADSTATE;
	sf_lock(cq->domain);
	cq->signaled = true;
	sf_cq_wake(cq);
	sf_unlock(cq->domain);
	return 0;
}

static const char *cq_strerror(struct fid_cq *fid, int prov_errno, const void *data, char *buf,
			       size_t len)
{
	return sf_copy_text(sf_err_text(prov_errno), buf, len);
}

/* The progress thread takes over at once, because the program is about to block. */
int sf_cq_trywait(struct fid *fid)
{
	struct sf_cq *cq = (struct sf_cq *)fid;
	eventfd_t wakes;

	if (cq->fd < 0)
		return sf_warn_error(FI_EINVAL, "fi_trywait takes only queues with FI_WAIT_FD");
	if (sf_domain_check_owner(cq->domain))
		return -FI_EOPBADSTATE;
	sf_lock(cq->domain);

	bool readable = is_readable(cq);

	if (!readable) {
		eventfd_read(cq->fd, &wakes);
		cq->fd_armed = true;
		cq->domain->polled = false;
		sf_domain_wake_thread(cq->domain);
	}
	cq->signaled = false;
	sf_unlock(cq->domain);
	return readable ? -FI_EAGAIN : 0;
}

static int cq_control(struct fid *fid, int command, void *arg)
{
	struct sf_cq *cq = (struct sf_cq *)fid;

	return sf_report_wait_object(command, arg, cq->wait_obj, cq->fd);
}

static int close_cq(struct fid *fid)
{
	struct sf_cq *cq = (struct sf_cq *)fid;
	int error = sf_domain_remove_object(cq->domain, &cq->refcount, "CQ");

	if (error)
		return error;
	if (cq->fd >= 0)
		close(cq->fd);
	free(cq->ring);
	free(cq);
	return 0;
}

static struct fi_ops fid_ops = SF_FID_OPS(close_cq, SF_ENOSYS, cq_control);

static struct fi_ops_cq cq_ops = {
	.size = sizeof(cq_ops),
	.read = cq_read,
	.readfrom = cq_readfrom,
	.readerr = cq_readerr,
	.sread = cq_sread,
	.sreadfrom = cq_sreadfrom,
	.signal = cq_signal,
	.strerror = cq_strerror,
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
	if (!attr || attr->format >= SF_ARRAY_SIZE(entry_bytes) || attr->flags & ~FI_AFFINITY)
		return sf_warn_error(FI_EINVAL, "the CQ's format or flags are unknown");
	if (attr->wait_obj != FI_WAIT_NONE && attr->wait_obj != FI_WAIT_UNSPEC &&
	    attr->wait_obj != FI_WAIT_FD && attr->wait_obj != FI_WAIT_YIELD)
		return sf_warn_error(FI_ENOSYS, "a CQ cannot have wait object %d", attr->wait_obj);

	struct sf_cq *cq = calloc(1, sizeof(*cq));

	if (!cq)
		return -FI_ENOMEM;
	cq->fd_armed = attr->wait_obj == FI_WAIT_FD;
	cq->fd = cq->fd_armed ? eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) : -1;
	if (cq->fd_armed && cq->fd < 0) {
		free(cq);
		return sf_warn_error(FI_EMFILE, "cannot make the CQ's descriptor");
	}
	cq->fid = (struct fid_cq){ { FI_CLASS_CQ, context, &fid_ops }, &cq_ops };
	cq->domain = (struct sf_domain *)domain;
	cq->entry_bytes = entry_bytes[attr->format];
	cq->wait_obj = attr->wait_obj;
	cq->requested_size = attr->size;
	sf_list_init(&cq->delayed_dones);
	attr->format = attr->format ?: FI_CQ_FORMAT_CONTEXT;
	sf_domain_add_object(cq->domain);
	*out = &cq->fid;
	return 0;
}
