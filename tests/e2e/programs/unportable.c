/*
 * unportable CASE: small programs that work on softnic's own device, and not on some hardware. Each
 * prints "ok", or how it failed.
 */
#include <rdma/rdma_cma.h>

#include "tests/harness/verbs/work.h"

enum {
	MESSAGES = 32,
	SLOT_BYTES = 64
};

static struct fixture fixture;
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static struct ibv_ah *ah;
static uint8_t buffer[MESSAGES * SLOT_BYTES];

static const char *outcome(bool worked)
{
	return worked ? "ok" : strerror(errno);
}

static struct ibv_qp *create(enum ibv_qp_type type, struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .cap = cap, .qp_type = type
	};

	return ibv_create_qp(fixture.pd, &attr);
}

static const char *deep_queue(void)
{
	struct ibv_device_attr device;

	assert_int_equal(ibv_query_device(fixture.context, &device), 0);
	return outcome(create(IBV_QPT_RC, (struct ibv_qp_cap){ device.max_qp_wr, 1, 1, 1, 0 }));
}

static const char *much_inline(void)
{
	return outcome(create(IBV_QPT_RC, (struct ibv_qp_cap){ 1, 1, 1, 1, 1024 }));
}

static const char *rc(void)
{
	return outcome(create(IBV_QPT_RC, (struct ibv_qp_cap){ 1, 1, 1, 1, 0 }));
}

static const char *four_sges(void)
{
	return outcome(create(IBV_QPT_UD, (struct ibv_qp_cap){ 1, 1, 4, 1, 0 }));
}

static struct ibv_srq *create_srq(void)
{
	return ibv_create_srq(fixture.pd, &(struct ibv_srq_init_attr){ .attr = { 4, 1, 0 } });
}

static const char *srq(void)
{
	return outcome(create_srq());
}

static const char *grow_srq(void)
{
	return outcome(!ibv_modify_srq(create_srq(), &(struct ibv_srq_attr){ .max_wr = 64 },
				       IBV_SRQ_MAX_WR));
}

static const char *remote_read(void)
{
	return outcome(ibv_reg_mr(fixture.pd, buffer, sizeof(buffer), IBV_ACCESS_REMOTE_READ));
}

static const char *bind_address(void)
{
	struct sockaddr_in loopback = { .sin_family = AF_INET, .sin_addr = { htonl(0x7f000001) } };
	struct rdma_cm_id *id;

	return outcome(!rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) &&
		       !rdma_bind_addr(id, (struct sockaddr *)&loopback));
}

/* A UD QP that sends to itself. */
static struct ibv_qp *start_ud(void)
{
	struct end end = { .qp = create(IBV_QPT_UD,
					(struct ibv_qp_cap){ MESSAGES, MESSAGES, 1, 1, 0 }),
			   .mr = mr };
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT, .port_num = 1, .qkey = QKEY };
	struct ibv_ah_attr route = end_route(&end, end_address(&end).gid);

	assert_int_equal(
		ibv_modify_qp(end.qp, &init,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY),
		0);
	end_connect(&end, end_address(&end));
	ah = ibv_create_ah(fixture.pd, &route);
	return end.qp;
}

static int send_number(struct ibv_qp *qp, uint32_t number, unsigned int flags)
{
	struct ibv_sge sge = { (uintptr_t)&buffer[(size_t)number * SLOT_BYTES], SLOT_BYTES,
			       mr->lkey };
	struct ibv_recv_wr recv = { .wr_id = number, .sg_list = &sge, .num_sge = 1 }, *bad_recv;
	struct ibv_send_wr send = { .wr_id = number,
				    .opcode = IBV_WR_SEND_WITH_IMM,
				    .send_flags = flags,
				    .imm_data = number,
				    .wr.ud = { ah, qp->qp_num, QKEY } },
			   *bad_send;

	assert_int_equal(ibv_post_recv(qp, &recv, &bad_recv), 0);
	return ibv_post_send(qp, &send, &bad_send);
}

static const char *unsignaled(void)
{
	return outcome(!send_number(start_ud(), 0, 0));
}

static const char *order(void)
{
	struct end end = { .qp = start_ud(), .cq = cq };

	for (uint32_t i = 0; i < MESSAGES; i++)
		assert_int_equal(send_number(end.qp, i, IBV_SEND_SIGNALED), 0);
	for (int i = 0; i < 2 * MESSAGES; i++) {
		struct ibv_wc wc = expect_completion(&end, IBV_WC_SUCCESS);

		if (wc.opcode == IBV_WC_RECV && wc.imm_data != wc.wr_id)
			return "Out of order";
	}
	return "ok";
}

#define CASE(function)              \
	{                           \
#function, function \
	}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		const char *(*run)(void);
	} cases[] = { CASE(deep_queue),	 CASE(much_inline), CASE(rc),	      CASE(four_sges),
		      CASE(srq),	 CASE(grow_srq),    CASE(unsignaled), CASE(order),
		      CASE(remote_read), CASE(bind_address) };

	fixture_open(&fixture);
	cq = ibv_create_cq(fixture.context, 2 * MESSAGES, NULL, NULL, 0);
	mr = ibv_reg_mr(fixture.pd, buffer, sizeof(buffer), IBV_ACCESS_LOCAL_WRITE);
	for_each_row(row, cases)
		if (argc == 2 && !strcmp(argv[1], row->name))
			return puts(row->run()) < 0;
	fputs("usage: unportable CASE\n", stderr);
	return 2;
}
