/* Completion counters: the entry points behind fi_cntr_open(), fi_cntr_wait() and related calls. */
#include "fabric_prov/common/cntr.h"
#include "fabric_prov/objects.h"
#include "fabric_prov/protocol/progress.h"

/* Make progress, and return the counter's value, or its error count if @errors is set. */
static uint64_t read_counter(struct fid_cntr *fid, bool errors)
{
	struct sf_cntr *cntr = (struct sf_cntr *)fid;

	sf_lock(cntr->domain);
	sf_progress(cntr->domain);

	uint64_t value = errors ? cntr->errors : cntr->value;

	if (errors)
		cntr->errors_reported = value;
	sf_unlock(cntr->domain);
	return value;
}

/* Add @value to the counter's value or error count, or replace that count with @value. */
static int update_counter(struct fid_cntr *fid, bool errors, bool adds, uint64_t value)
{
	struct sf_cntr *cntr = (struct sf_cntr *)fid;
	uint64_t *field = errors ? &cntr->errors : &cntr->value;

	sf_lock(cntr->domain);
	*field = adds ? *field + value : value;
	if (errors)
		cntr->errors_reported = *field;
	sf_domain_notify_waiters(cntr->domain);
	sf_unlock(cntr->domain);
	return 0;
}

static uint64_t cntr_read(struct fid_cntr *fid)
{
	return read_counter(fid, false);
}

static uint64_t cntr_readerr(struct fid_cntr *fid)
{
	return read_counter(fid, true);
}

static int cntr_add(struct fid_cntr *fid, uint64_t value)
{
	return update_counter(fid, false, true, value);
}

static int cntr_set(struct fid_cntr *fid, uint64_t value)
{
	return update_counter(fid, false, false, value);
}

static int cntr_adderr(struct fid_cntr *fid, uint64_t value)
{
	return update_counter(fid, true, true, value);
}

static int cntr_seterr(struct fid_cntr *fid, uint64_t value)
{
	return update_counter(fid, true, false, value);
}

/* A wait ends when the counter reaches the threshold or its error count changes. */
struct condition {
	const struct sf_cntr *cntr;
	uint64_t threshold, errors_before;
};

static bool is_wait_over(void *arg)
{
	const struct condition *condition = arg;

	return condition->cntr->value >= condition->threshold ||
	       condition->cntr->errors != condition->errors_before;
}

static int cntr_wait(struct fid_cntr *fid, uint64_t threshold, int timeout_ms)
{
	struct sf_cntr *cntr = (struct sf_cntr *)fid;
	int result = -FI_ETIMEDOUT;

	/*
	 * libfabric's manual forbids this wait, but fi_multi_mr of fabtests does it. The provider
	 * needs no wait object, so it only warns unless FI_SOFTNIC_STRICT_HINTS is set.
	 */
	if (!cntr->can_wait && sf_settings.strict_hints)
		return sf_warn_error(FI_EINVAL, "a counter opened with FI_WAIT_NONE cannot block");
	if (!cntr->can_wait)
		sf_warn("waiting on a counter opened with FI_WAIT_NONE is not portable");
	sf_lock(cntr->domain);

	struct condition condition = { cntr, threshold, cntr->errors_reported };

	if (sf_progress_until(cntr->domain, is_wait_over, &condition, timeout_ms))
		result = cntr->value >= threshold ? 0 : -FI_EAVAIL;
	if (result == -FI_EAVAIL)
		cntr->errors_reported = cntr->errors;
	sf_unlock(cntr->domain);
	return result;
}

static int close_cntr(struct fid *fid)
{
	struct sf_cntr *cntr = (struct sf_cntr *)fid;
	int error = sf_domain_remove_object(cntr->domain, &cntr->refcount, "counter");

	if (!error)
		free(cntr);
	return error;
}

static struct fi_ops fid_ops = SF_FID_OPS(close_cntr, SF_ENOSYS, SF_ENOSYS);

static struct fi_ops_cntr cntr_ops = {
	.size = sizeof(cntr_ops),
	.read = cntr_read,
	.readerr = cntr_readerr,
	.add = cntr_add,
	.set = cntr_set,
	.wait = cntr_wait,
	.adderr = cntr_adderr,
	.seterr = cntr_seterr,
};

int sf_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **out,
		 void *context)
{
	if (!attr || attr->events != FI_CNTR_EVENTS_COMP || attr->flags)
		return sf_warn_error(FI_EINVAL, "a counter counts completions, and takes no flags");
	if (attr->wait_obj != FI_WAIT_NONE && attr->wait_obj != FI_WAIT_UNSPEC &&
	    attr->wait_obj != FI_WAIT_YIELD)
		return sf_warn_error(FI_ENOSYS, "a counter cannot have wait object %d",
				     attr->wait_obj);

	struct sf_cntr *cntr = calloc(1, sizeof(*cntr));

	if (!cntr)
		return -FI_ENOMEM;
	cntr->fid = (struct fid_cntr){ { FI_CLASS_CNTR, context, &fid_ops }, &cntr_ops };
	cntr->domain = (struct sf_domain *)domain;
	cntr->can_wait = attr->wait_obj != FI_WAIT_NONE;
	sf_domain_add_object(cntr->domain);
	*out = &cntr->fid;
	return 0;
}
