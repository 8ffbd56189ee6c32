/* Counters. */
#include "fabric_prov/domain.h"

void sf_cntr_count(struct sf_cntr *cntr, enum sf_fault fault)
{
	if (!cntr)
		return;
	++*(fault ? &cntr->errors : &cntr->value);
	sf_progress_notify(cntr->domain);
}

static uint64_t load(struct fid_cntr *fid, bool errors)
{
	struct sf_cntr *cntr = (struct sf_cntr *)fid;

	sf_lock(cntr->domain);
	sf_progress(cntr->domain);

	uint64_t value = errors ? cntr->errors : cntr->value;

	if (errors)
		cntr->errors_known = value;
	sf_unlock(cntr->domain);
	return value;
}

static int change(struct fid_cntr *fid, bool errors, bool adds, uint64_t value)
{
	struct sf_cntr *cntr = (struct sf_cntr *)fid;
	uint64_t *field = errors ? &cntr->errors : &cntr->value;

	sf_lock(cntr->domain);
	*field = adds ? *field + value : value;
	if (errors)
		cntr->errors_known = *field;
	sf_progress_notify(cntr->domain);
	sf_unlock(cntr->domain);
	return 0;
}

static uint64_t read_value(struct fid_cntr *fid)
{
	return load(fid, false);
}

static uint64_t read_errors(struct fid_cntr *fid)
{
	return load(fid, true);
}

static int add_value(struct fid_cntr *fid, uint64_t value)
{
	return change(fid, false, true, value);
}

static int set_value(struct fid_cntr *fid, uint64_t value)
{
	return change(fid, false, false, value);
}

static int add_errors(struct fid_cntr *fid, uint64_t value)
{
	return change(fid, true, true, value);
}

static int set_errors(struct fid_cntr *fid, uint64_t value)
{
	return change(fid, true, false, value);
}

struct goal {
	const struct sf_cntr *cntr;
	uint64_t threshold, errors_before;
};

static bool is_decided(void *arg)
{
	const struct goal *goal = arg;

	return goal->cntr->value >= goal->threshold || goal->cntr->errors != goal->errors_before;
}

static int wait_for(struct fid_cntr *fid, uint64_t threshold, int timeout_ms)
{
	struct sf_cntr *cntr = (struct sf_cntr *)fid;
	int result = -FI_ETIMEDOUT;

	/* The manual forbids it, but fi_multi_mr of fabtests does it, and we need no wait object.
	 */
	if (!cntr->can_wait && sf_settings.strict_hints)
		return sf_refuse(FI_EINVAL, "a counter opened with FI_WAIT_NONE cannot block");
	if (!cntr->can_wait)
		sf_warn("waiting on a counter opened with FI_WAIT_NONE is not portable");
	sf_lock(cntr->domain);

	struct goal goal = { cntr, threshold, cntr->errors_known };

	if (sf_progress_until(cntr->domain, is_decided, &goal, timeout_ms))
		result = cntr->value >= threshold ? 0 : -FI_EAVAIL;
	if (result == -FI_EAVAIL)
		cntr->errors_known = cntr->errors;
	sf_unlock(cntr->domain);
	return result;
}

static int close_cntr(struct fid *fid)
{
	struct sf_cntr *cntr = (struct sf_cntr *)fid;
	int error = sf_domain_release(cntr->domain, &cntr->users, "counter");

	if (!error)
		free(cntr);
	return error;
}

static struct fi_ops fid_ops = SF_FID_OPS(close_cntr, SF_ENOSYS, SF_ENOSYS);

static struct fi_ops_cntr cntr_ops = {
	.size = sizeof(cntr_ops),
	.read = read_value,
	.readerr = read_errors,
	.add = add_value,
	.set = set_value,
	.wait = wait_for,
	.adderr = add_errors,
	.seterr = set_errors,
};

int sf_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **out,
		 void *context)
{
	if (!attr || attr->events != FI_CNTR_EVENTS_COMP || attr->flags)
		return sf_refuse(FI_EINVAL, "a counter counts completions, and takes no flags");
	if (attr->wait_obj != FI_WAIT_NONE && attr->wait_obj != FI_WAIT_UNSPEC &&
	    attr->wait_obj != FI_WAIT_YIELD)
		return sf_refuse(FI_ENOSYS, "a counter cannot have wait object %d", attr->wait_obj);

	struct sf_cntr *cntr = calloc(1, sizeof(*cntr));

	if (!cntr)
		return -FI_ENOMEM;
	cntr->fid = (struct fid_cntr){ { FI_CLASS_CNTR, context, &fid_ops }, &cntr_ops };
	cntr->domain = (struct sf_domain *)domain;
	cntr->can_wait = attr->wait_obj != FI_WAIT_NONE;
	sf_domain_adopt(cntr->domain);
	*out = &cntr->fid;
	return 0;
}
