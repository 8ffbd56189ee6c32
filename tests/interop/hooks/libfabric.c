/* The verbs provider's registration cache, with the monitor that FI_MR_CACHE_MONITOR names. */
#include <rdma/fi_domain.h>

#include "tests/interop/hooks/library.h"

static struct fid_domain *domain;

void library_start(void)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;

	hints->fabric_attr->prov_name = strdup("verbs");
	hints->ep_attr->type = FI_EP_MSG;
	hints->mode = ~UINT64_C(0);
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	assert_int_equal(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info), 0);
	assert_int_equal(fi_fabric(info->fabric_attr, &fabric, NULL), 0);
	assert_int_equal(fi_domain(fabric, info, &domain, NULL), 0);
}

static uint64_t cached_key(void *addr, size_t len_bytes)
{
	struct fid_mr *mr;

	assert_int_equal(fi_mr_reg(domain, addr, len_bytes, FI_REMOTE_WRITE, 0, 0, 0, &mr, NULL),
			 0);

	uint64_t key = fi_mr_key(mr);

	assert_int_equal(fi_close(&mr->fid), 0);
	return key;
}

bool library_notices(void (*release)(void *addr, size_t len_bytes), uint8_t *addr, size_t len_bytes)
{
	uint8_t *pages = addr - (uintptr_t)addr % getpagesize();
	uint64_t key = cached_key(pages, len_bytes);

	assert_int_equal(cached_key(pages, len_bytes), key);
	release(addr, len_bytes);
	map_pages(pages, len_bytes, ANONYMOUS | MAP_FIXED_NOREPLACE, -1);
	return cached_key(pages, len_bytes) != key;
}
