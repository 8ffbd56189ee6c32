/*
 * Registering the program's buffers for a transfer. A pinned registration that was kept would name
 * the old pages after munmap, so only those with on-demand paging are: they follow the mapping.
 */
#include "fabric_prov/domain.h"

static bool covers(const struct sf_pin *pin, const char *addr, size_t len, int access)
{
	if (!pin->mr || pin->access != access)
		return false;

	size_t offset = (uintptr_t)addr - (uintptr_t)pin->mr->addr;

	return offset <= pin->mr->length && len <= pin->mr->length - offset;
}

static void clear(struct sf_pin *pin)
{
	if (pin->mr)
		ibv_dereg_mr(pin->mr);
	pin->mr = NULL;
}

/* The prefetch spares the first transfer a fault on each page, and may fail without harm. */
static bool fill(struct sf_pin *pin, struct ibv_pd *pd, void *addr, size_t len, int access)
{
	clear(pin);
	pin->access = access;
	pin->mr = ibv_reg_mr(pd, addr, len, access | IBV_ACCESS_ON_DEMAND);
	if (!pin->mr)
		return false;

	struct ibv_sge pages = { (uintptr_t)addr, MIN(len, INT32_MAX), pin->mr->lkey };

	ibv_advise_mr(pd,
		      access & IBV_ACCESS_LOCAL_WRITE ? IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE
						      : IBV_ADVISE_MR_ADVICE_PREFETCH,
		      IBV_ADVISE_MR_FLAG_FLUSH, &pages, 1);
	return true;
}

static struct sf_pin *find_or_fill(struct sf_domain *domain, void *addr, size_t len, int access)
{
	struct sf_pin *oldest = NULL;

	for (size_t i = 0; i < SF_KEPT_PINS; i++) {
		struct sf_pin *pin = &domain->pins[i];

		if (covers(pin, addr, len, access))
			return pin;
		if (!pin->users && (!oldest || pin->last_use < oldest->last_use))
			oldest = pin;
	}
	return oldest && fill(oldest, domain->pd, addr, len, access) ? oldest : NULL;
}

struct ibv_mr *sf_pin(struct sf_domain *domain, void *addr, size_t len, int access)
{
	bool keeps = sf_settings.mr_cache && domain->device->reads_on_demand;
	struct sf_pin *pin = keeps ? find_or_fill(domain, addr, len, access) : NULL;

	if (!pin)
		return ibv_reg_mr(domain->pd, addr, len, access);
	pin->users++;
	pin->last_use = ++domain->pin_uses;
	return pin->mr;
}

void sf_unpin(struct sf_domain *domain, struct ibv_mr *mr)
{
	for (size_t i = 0; i < SF_KEPT_PINS; i++)
		if (domain->pins[i].mr == mr) {
			domain->pins[i].users--;
			return;
		}
	ibv_dereg_mr(mr);
}

void sf_pins_close(struct sf_domain *domain)
{
	for (size_t i = 0; i < SF_KEPT_PINS; i++)
		clear(&domain->pins[i]);
}
