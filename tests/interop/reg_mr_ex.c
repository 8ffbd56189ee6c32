/* Register memory with ibv_reg_mr_ex(), and write to it. This needs the headers of release 59. */
#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/harness/verbs/cq.h"
#include "tests/harness/verbs/fail.h"
#include "tests/harness/verbs/qp.h"

/* The test defines this. Without it, the file can be linted against older headers. */
#ifdef HAS_REG_MR_EX

enum {
	ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE,
	IOVA = 1 << 30,
	OF_DMABUF = IBV_REG_MR_MASK_FD | IBV_REG_MR_MASK_FD_OFFSET | IBV_REG_MR_MASK_IOVA
};

static struct ibv_qp *connect_to_itself(struct ibv_pd *pd)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr init = { .send_cq = cq,
					 .recv_cq = cq,
					 .cap = { 1, 1, 1, 1, sizeof(uint64_t) },
					 .qp_type = IBV_QPT_RC,
					 .sq_sig_all = 1 };
	struct ibv_qp *qp = ibv_create_qp(pd, &init);
	struct ibv_qp_attr attr = qp_default_attr();
	union ibv_gid gid;

	must_succeed("ibv_query_gid", ibv_query_gid(pd->context, DEVICE_PORT, 0, &gid));
	attr.ah_attr = path_to_gid(0, gid, 0);
	attr.path_mtu = IBV_MTU_1024;
	attr.dest_qp_num = qp->qp_num;
	attr.qp_access_flags = ACCESS;
	qp_move_to(qp, IBV_QPS_INIT, attr);
	qp_move_to(qp, IBV_QPS_RTR, attr);
	qp_move_to(qp, IBV_QPS_RTS, attr);
	return qp;
}

/* Register @attr with @mask, and check that a WRITE to @va lands at @target. */
static void check_write(struct ibv_qp *qp, struct ibv_mr_init_attr attr, uint64_t mask, uint64_t va,
			const uint64_t *target)
{
	attr.comp_mask = mask;

	struct ibv_mr *mr = ibv_reg_mr_ex(qp->pd, &attr);

	if (!mr)
		test_fail("the mask %#lx is refused: %s", mask, strerror(errno));

	struct ibv_sge sge = { (uintptr_t)&mask, sizeof(mask), 0 };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
					.num_sge = 1,
					.opcode = IBV_WR_RDMA_WRITE,
					.send_flags = IBV_SEND_INLINE,
					.wr.rdma = { va, mr->rkey } };

	must_succeed("ibv_post_send", ibv_post_send(qp, &wr, &bad));

	struct ibv_wc wc =
		cq_await(qp->send_cq, (struct cq_wait){ .mode = CQ_YIELD, .awaited = "the WRITE" });

	if (wc.status || *target != mask)
		test_fail("the WRITE for the mask %#lx has not landed", mask);
	must_succeed("ibv_dereg_mr", ibv_dereg_mr(mr));
}

static void check_refusal(struct ibv_pd *pd, struct ibv_mr_init_attr attr, uint64_t mask, int err)
{
	attr.comp_mask = mask;
	if (ibv_reg_mr_ex(pd, &attr) || errno != err)
		test_fail("the mask %#lx does not give %s", mask, strerror(err));
}

int main(void)
{
	struct ibv_pd *pd = ibv_alloc_pd(open_device(NULL));
	struct ibv_qp *qp = connect_to_itself(pd);
	int page_bytes = getpagesize(), fd = memfd_create("buffer", 0);

	must_succeed("ftruncate", ftruncate(fd, 2L * page_bytes));

	uint64_t *page = mmap(NULL, page_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, page_bytes);
	struct ibv_mr_init_attr attr = { .length = page_bytes,
					 .access = ACCESS,
					 .iova = IOVA,
					 .addr = page,
					 .fd = fd,
					 .fd_offset = page_bytes };

	check_write(qp, attr, IBV_REG_MR_MASK_ADDR, (uintptr_t)page, page);
	check_write(qp, attr, IBV_REG_MR_MASK_ADDR | IBV_REG_MR_MASK_IOVA, IOVA, page);
	check_write(qp, attr, OF_DMABUF, IOVA, page);
	check_refusal(pd, attr, 0, EINVAL);
	check_refusal(pd, attr, OF_DMABUF | IBV_REG_MR_MASK_ADDR, EINVAL);
	check_refusal(pd, attr, OF_DMABUF & ~IBV_REG_MR_MASK_IOVA, EINVAL);
	check_refusal(pd, attr, IBV_REG_MR_MASK_ADDR | IBV_REG_MR_MASK_DMAH, EOPNOTSUPP);
	return 0;
}

#endif
