#include "tests/harness/verbs/fixture.h"

#include <unistd.h>

#include "tests/harness/verbs/buffer.h"

#define FIRST_DEVICE "softnic0"

enum {
	DEFAULT_DEPTH = 64,
	READ_DEPTH = 4,
	ACK_TIMEOUT = 18, /* a second, so that a loaded machine fails no request */
	SHORTEST_TIMEOUT = 14
};

struct ibv_context *open_softnic(void)
{
	return open_device(FIRST_DEVICE);
}

void fixture_open_device(struct fixture *fixture, const char *name)
{
	*fixture = (struct fixture){ .context = open_device(name) };
	fixture->pd = must_exist("ibv_alloc_pd", ibv_alloc_pd(fixture->context));
}

void fixture_open(struct fixture *fixture)
{
	fixture_open_device(fixture, FIRST_DEVICE);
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

static void create_queues(struct end *end, struct ibv_pd *pd, const struct end_options *options)
{
	uint32_t depth = options->depth ? options->depth : DEFAULT_DEPTH;
	int entries = options->cq_entries ? options->cq_entries : 2 * (int)depth;

	end->cq = options->cq ? ibv_cq_ex_to_cq(options->cq)
			      : ibv_create_cq(pd->context, entries, end, options->channel, 0);
	require(end->cq, "ibv_create_cq: %s", strerror(errno));

	struct qp_config config = {
		.type = options->type ? options->type : IBV_QPT_RC,
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.srq = options->srq,
		.depth = depth,
		.max_sge = 1,
		.inline_bytes = options->send_ops ? 64 : 0,
		.create_flags = options->create_flags,
		.send_ops = options->send_ops,
	};

	end->qp = must_exist("ibv_create_qp", qp_try_create(pd, &config));
}

void end_open(struct end *end, struct ibv_pd *pd, const struct end_options *options)
{
	static const struct end_options defaults;
	struct ibv_qp_attr attr = qp_default_attr();

	options = options ? options : &defaults;
	*end = (struct end){ .gid_index = options->gid_index };
	end->buffer = map_pages(NULL, BUFFER_BYTES, ANONYMOUS, -1);
	end->mr = register_memory(pd, end->buffer, BUFFER_BYTES, FULL_ACCESS);
	create_queues(end, pd, options);
	attr.qp_access_flags = FULL_ACCESS;
	qp_move_to(end->qp, IBV_QPS_INIT, attr);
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

	assert_int_equal(ibv_query_gid(end->qp->context, DEVICE_PORT, end->gid_index, &address.gid),
			 0);
	return address;
}

struct ibv_ah_attr end_route(const struct end *end, union ibv_gid to)
{
	return path_to_gid(end->gid_index, to, 0);
}

void end_to_rtr(struct end *end, struct address peer)
{
	struct ibv_qp_attr attr = qp_default_attr();

	attr.ah_attr = end_route(end, peer.gid);
	attr.path_mtu = IBV_MTU_1024;
	attr.dest_qp_num = peer.qpn;
	attr.rq_psn = FIRST_PSN;
	attr.max_dest_rd_atomic = READ_DEPTH;
	qp_move_to(end->qp, IBV_QPS_RTR, attr);
}

/* Move @end from RTR to RTS. */
static void end_to_rts(struct end *end)
{
	struct ibv_qp_attr attr = qp_default_attr();

	attr.sq_psn = FIRST_PSN;
	attr.timeout = end->has_no_retry ? SHORTEST_TIMEOUT : ACK_TIMEOUT;
	if (end->has_no_retry)
		attr.retry_cnt = 0;
	attr.max_rd_atomic = READ_DEPTH;
	qp_move_to(end->qp, IBV_QPS_RTS, attr);
}

void end_connect(struct end *end, struct address peer)
{
	end_to_rtr(end, peer);
	end_to_rts(end);
}

void end_connect_both(struct end *a, struct end *b)
{
	end_connect(a, end_address(b));
	end_connect(b, end_address(a));
}

void fixture_connect_pair(struct fixture *fixture, const struct end_options *a,
			  const struct end_options *b)
{
	end_open(&fixture->a, fixture->pd, a);
	end_open(&fixture->b, fixture->pd, b);
	end_connect_both(&fixture->a, &fixture->b);
}

enum ibv_qp_state end_state(const struct end *end)
{
	struct ibv_qp_init_attr init_attr;
	struct ibv_qp_attr attr;

	assert_int_equal(ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &init_attr), 0);
	return attr.qp_state;
}

void exhaust_device_memory(struct fixture *fixture)
{
	struct ibv_alloc_dm_attr attr = { .length = (size_t)100 * KIB };

	assert_non_null(ibv_alloc_dm(fixture->context, &attr));
	assert_null(ibv_alloc_dm(fixture->context, &attr));
	assert_int_equal(errno, ENOMEM);
}
