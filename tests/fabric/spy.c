#include "tests/fabric/spy.h"

#undef ibv_reg_mr

struct spy spy;

EXPORTED struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length,
					 uint64_t iova, unsigned access)
{
	if (access & spy.refused_access) {
		errno = EFAULT;
		return NULL;
	}

	struct ibv_mr *mr = REAL(ibv_reg_mr_iova2)(pd, addr, length, iova, access);

	if (mr && access & IBV_ACCESS_ON_DEMAND)
		spy.on_demand_mrs++;
	else if (mr)
		spy.pins++;
	return mr;
}

EXPORTED struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

EXPORTED int ibv_dereg_mr(struct ibv_mr *mr)
{
	spy.deregistrations++;
	return REAL(ibv_dereg_mr)(mr);
}

/* The counts that the tests expect must not depend on the kernel's version. */
EXPORTED enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return spy.fork_is_unsafe ? IBV_FORK_DISABLED : IBV_FORK_UNNEEDED;
}

int spy_setup(void **state)
{
	spy = (struct spy){ 0 };
	return fixture_setup(state);
}

static const struct sf_link_ops *real_ops;

static int count_read(struct sf_link *link, struct sf_link_peer *peer, struct sf_tx_entry *entry,
		      struct ibv_sge *local, uint64_t addr, uint32_t rkey)
{
	spy.reads++;
	return real_ops->read(link, peer, entry, local, addr, rkey);
}

void spy_start(void)
{
	static struct sf_link_ops ops;
	struct sf_link *links[] = { link_of(&a), link_of(&b) };

	real_ops = links[0]->ops;
	ops = *real_ops;
	ops.read = count_read;
	for (size_t i = 0; i < COUNT(links); i++) {
		sf_lock(links[i]->domain);
		links[i]->ops = &ops;
		sf_unlock(links[i]->domain);
	}
	spy.pins = spy.on_demand_mrs = spy.deregistrations = spy.reads = 0;
}

void offer_descriptors(void)
{
	hints->domain_attr->mr_mode = FI_MR_ALLOCATED | FI_MR_LOCAL;
}

void transfer_with_descriptors(size_t len)
{
	ok(fi_recv(b.ep, b.bytes, len, fi_mr_desc(b.mr), FI_ADDR_UNSPEC, NULL));
	ok(fi_send(a.ep, a.bytes, len, fi_mr_desc(a.mr), PEER, NULL));
	expect_completion(a.tx);
	assert_int_equal(expect_completion(b.rx).len, len);
	expect_bytes(len);
}
