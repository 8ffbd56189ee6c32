#include "tests/harness/verbs/fixture.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
	DEFAULT_DEPTH = 64,
	READ_DEPTH = 4,
	ACK_TIMEOUT = 18, /* a second, so that a loaded machine fails no request */
	SHORTEST_TIMEOUT = 14,
	RETRY_FOR_EVER = 7
};

struct ibv_context *open_softnic(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	for (struct ibv_device **device = list; device && *device; device++)
		if (!strcmp(ibv_get_device_name(*device), "softnic0"))
			context = ibv_open_device(*device);
	if (list)
		ibv_free_device_list(list);
	if (!context)
		expect_silence();
	require(context, "cannot open softnic0; start this program with softnic run");
	return context;
}

void fixture_open(struct fixture *fixture)
{
	*fixture = (struct fixture){ .context = open_softnic() };
	fixture->pd = ibv_alloc_pd(fixture->context);
	require(fixture->pd, "ibv_alloc_pd: %s", strerror(errno));
}

static void unmap_buffer(struct end *end)
{
	if (end->buffer)
		munmap(end->buffer, BUFFER_BYTES);
	*end = (struct end){ 0 };
}

void fixture_close(struct fixture *fixture)
{
	if (fixture->context)
		assert_int_equal(ibv_close_device(fixture->context), 0);
	fixture->context = NULL;
	unmap_buffer(&fixture->a);
	unmap_buffer(&fixture->b);
}

int no_device_setup(NO_STATE)
{
	alarm(WATCHDOG_SECONDS);
	capture_stderr();
	return 0;
}

int no_device_teardown(NO_STATE)
{
	expect_silence();
	return 0;
}

int fixture_setup(void **state)
{
	static struct fixture fixture;

	no_device_setup(state);
	fixture_open(&fixture);
	*state = &fixture;
	return 0;
}

int fixture_teardown(void **state)
{
	fixture_close(*state);
	return no_device_teardown(state);
}

static void move_to(struct end *end, enum ibv_qp_state state, struct ibv_qp_attr attr, int mask)
{
	attr.qp_state = state;

	int err = ibv_modify_qp(end->qp, &attr, mask | IBV_QP_STATE);

	if (err)
		expect_silence();
	assert_int_equal(err, 0);
}

static bool is_ud(const struct end *end)
{
	return end->qp->qp_type == IBV_QPT_UD;
}

static bool is_rc(const struct end *end)
{
	return end->qp->qp_type == IBV_QPT_RC;
}

static void create_queues(struct end *end, struct ibv_pd *pd, const struct end_options *options)
{
	uint32_t depth = options->depth ? options->depth : DEFAULT_DEPTH;
	int entries = options->cq_entries ? options->cq_entries : 2 * (int)depth;

	end->cq = options->cq ? ibv_cq_ex_to_cq(options->cq)
			      : ibv_create_cq(pd->context, entries, end, options->channel, 0);
	require(end->cq, "ibv_create_cq: %s", strerror(errno));

	struct ibv_qp_init_attr_ex attr = {
		.comp_mask = IBV_QP_INIT_ATTR_PD |
			     (options->send_ops ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0) |
			     (options->create_flags ? IBV_QP_INIT_ATTR_CREATE_FLAGS : 0),
		.pd = pd,
		.create_flags = options->create_flags,
		.send_ops_flags = options->send_ops,
		.qp_type = options->type ? options->type : IBV_QPT_RC,
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.srq = options->srq,
		.cap = { .max_send_wr = depth,
			 .max_recv_wr = depth,
			 .max_send_sge = 1,
			 .max_recv_sge = 1,
			 .max_inline_data = options->send_ops ? 64 : 0 },
	};

	end->qp = ibv_create_qp_ex(pd->context, &attr);
	require(end->qp, "ibv_create_qp: %s", strerror(errno));
}

void end_open(struct end *end, struct ibv_pd *pd, const struct end_options *options)
{
	static const struct end_options defaults;
	struct ibv_qp_attr attr = { .port_num = 1, .qkey = QKEY, .qp_access_flags = FULL_ACCESS };

	options = options ? options : &defaults;
	*end = (struct end){ .gid_index = options->gid_index };
	end->buffer = mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			   -1, 0);
	require(end->buffer != MAP_FAILED, "mmap: %s", strerror(errno));
	end->mr = ibv_reg_mr(pd, end->buffer, BUFFER_BYTES, FULL_ACCESS);
	require(end->mr, "ibv_reg_mr: %s", strerror(errno));
	create_queues(end, pd, options);
	move_to(end, IBV_QPS_INIT, attr,
		IBV_QP_PKEY_INDEX | IBV_QP_PORT | (is_ud(end) ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
}

void end_close(struct end *end)
{
	if (end->qp)
		assert_int_equal(ibv_destroy_qp(end->qp), 0);
	if (end->cq)
		assert_int_equal(ibv_destroy_cq(end->cq), 0);
	if (end->mr)
		assert_int_equal(ibv_dereg_mr(end->mr), 0);
	unmap_buffer(end);
}

struct address end_address(const struct end *end)
{
	struct address address = { .qpn = end->qp->qp_num,
				   .rkey = end->mr->rkey,
				   .va = (uintptr_t)end->mr->addr };

	assert_int_equal(ibv_query_gid(end->qp->context, 1, end->gid_index, &address.gid), 0);
	return address;
}

struct ibv_ah_attr end_route(const struct end *end, union ibv_gid to)
{
	return (struct ibv_ah_attr){
		.is_global = 1,
		.port_num = 1,
		.grh = { .dgid = to, .sgid_index = end->gid_index, .hop_limit = 64 },
	};
}

void end_to_rtr(struct end *end, struct address peer)
{
	const int connected = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	const int reliable = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	struct ibv_qp_attr attr = { .ah_attr = end_route(end, peer.gid),
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = peer.qpn,
				    .rq_psn = FIRST_PSN,
				    .max_dest_rd_atomic = READ_DEPTH,
				    .min_rnr_timer = 12 };

	move_to(end, IBV_QPS_RTR, attr, (is_ud(end) ? 0 : connected) | (is_rc(end) ? reliable : 0));
}

void end_to_rts(struct end *end)
{
	const int reliable =
		IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	struct ibv_qp_attr attr = { .sq_psn = FIRST_PSN,
				    .timeout = end->has_no_retry ? SHORTEST_TIMEOUT : ACK_TIMEOUT,
				    .retry_cnt = end->has_no_retry ? 0 : 7,
				    .rnr_retry = RETRY_FOR_EVER,
				    .max_rd_atomic = READ_DEPTH };

	move_to(end, IBV_QPS_RTS, attr, IBV_QP_SQ_PSN | (is_rc(end) ? reliable : 0));
}

void end_connect(struct end *end, struct address peer)
{
	end_to_rtr(end, peer);
	end_to_rts(end);
}

void fixture_connect_pair(struct fixture *fixture, const struct end_options *a,
			  const struct end_options *b)
{
	end_open(&fixture->a, fixture->pd, a);
	end_open(&fixture->b, fixture->pd, b);
	end_connect(&fixture->a, end_address(&fixture->b));
	end_connect(&fixture->b, end_address(&fixture->a));
}

enum ibv_qp_state end_state(const struct end *end)
{
	struct ibv_qp_init_attr init_attr;
	struct ibv_qp_attr attr;

	assert_int_equal(ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &init_attr), 0);
	return attr.qp_state;
}
