/* Every verb and rdma_cm call, on what a forked child has inherited. The parent must not notice. */
#include <unistd.h>

#include "tests/harness/verbs/cm.h"

enum {
	MESSAGE_BYTES = 64,
	MULTICAST_QPN = 0xffffff
};

static const union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 239, 1, 2, 5 } };

/* The parent's objects. Its two QPs are extended, and the end b has the SRQ and the channel. */
static struct fixture fixture;
static struct end member, unanswered, silent;
static struct ibv_comp_channel *channel;
static struct ibv_cq_ex *extended_cq;
static struct ibv_srq *srq;
static struct ibv_mw *mw;
static struct ibv_ah *ah;

static void make_objects(void)
{
	fixture_open(&fixture);
	channel = ibv_create_comp_channel(fixture.context);
	extended_cq =
		ibv_create_cq_ex(fixture.context, &(struct ibv_cq_init_attr_ex){ .cqe = 256 });
	srq = ibv_create_srq(fixture.pd,
			     &(struct ibv_srq_init_attr){ .attr = { .max_wr = 8, .max_sge = 1 } });
	mw = ibv_alloc_mw(fixture.pd, IBV_MW_TYPE_1);
	require(channel && extended_cq && srq && mw, "%s", strerror(errno));
	fixture_connect_pair(
		&fixture,
		&(struct end_options){ .send_ops = IBV_QP_EX_WITH_SEND, .cq = extended_cq },
		&(struct end_options){ .channel = channel, .srq = srq });
	end_open(&member, fixture.pd, &(struct end_options){ .type = IBV_QPT_UD });
	end_connect(&member, (struct address){ 0 });
	must(ibv_attach_mcast(member.qp, &group, 0));

	struct ibv_ah_attr route = end_route(&member, group);

	ah = ibv_create_ah(fixture.pd, &route);
	assert_non_null(ah);
	end_open(&silent, fixture.pd, NULL);
	end_open(&unanswered, fixture.pd, NULL);
	end_connect(&unanswered, end_address(&silent));
}

/* This leaves a completion event, an async event, a completion and an unanswered request. */
static void start_work(void)
{
	post_recv(&fixture.b, MESSAGE_BYTES);
	must(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = 1 }, IBV_SRQ_LIMIT));
	must(ibv_req_notify_cq(fixture.b.cq, false));
	post_send(&fixture.a, MESSAGE_BYTES, 0);
	expect_completion(&fixture.a, IBV_WC_SUCCESS);
	assert_true(is_readable(channel->fd, TIMEOUT_MS));
	assert_true(is_readable(fixture.context->async_fd, TIMEOUT_MS));
	post_recv(&member, KIB);
	post_remote(&unanswered, IBV_WR_RDMA_WRITE, end_address(&silent), MESSAGE_BYTES);
}

static void finish_work(void)
{
	struct ibv_async_event event =
		expect_async_event(fixture.context, IBV_EVENT_SRQ_LIMIT_REACHED);

	ibv_ack_async_event(&event);
	expect_cq_event(&fixture.b);
	ibv_ack_cq_events(fixture.b.cq, 1);
	expect_completion(&fixture.b, IBV_WC_SUCCESS);
	assert_false(is_readable(channel->fd, 0) || is_readable(fixture.context->async_fd, 0));
	exchange(&fixture.a, &fixture.b, BUFFER_BYTES, 0);
	post_datagram(&member, ah, MULTICAST_QPN, MESSAGE_BYTES);
	expect_completion(&member, IBV_WC_SUCCESS);
	expect_completion(&member, IBV_WC_SUCCESS);
	assert_int_equal(end_state(&unanswered), IBV_QPS_RTS);
}

static void fail_to_post_and_to_poll(void)
{
	struct ibv_mw_bind bind = { .bind_info = { .mr = fixture.a.mr } };
	struct ibv_qp_ex *builder = ibv_qp_to_qp_ex(fixture.a.qp);
	struct ibv_recv_wr receive = { 0 }, *bad;
	struct ibv_wc wc;

	assert_int_equal(try_post(&fixture.a, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, 1),
			 EIO);
	assert_int_equal(ibv_post_recv(fixture.a.qp, &receive, &bad), EIO);
	assert_int_equal(ibv_post_srq_recv(srq, &receive, &bad), EIO);
	assert_int_equal(ibv_bind_mw(fixture.a.qp, mw, &bind), EIO);
	ibv_wr_start(builder);
	ibv_wr_send(builder);
	assert_int_equal(ibv_wr_complete(builder), EIO);
	assert_int_equal(ibv_poll_cq(unanswered.cq, 1, &wc), -EIO);
	assert_int_equal(ibv_poll_cq(fixture.b.cq, 1, &wc), -EIO);
	assert_int_equal(ibv_start_poll(extended_cq, &(struct ibv_poll_cq_attr){ 0 }), EIO);
	expect_explanation("ibv_poll_cq: the CQ belongs to the parent");
	assert_true(claim_all_explanations("belongs to the parent"));
}

/* The second round would block if the first had taken the parent's events. */
static void fail_to_read_events(void)
{
	struct ibv_async_event event;
	struct ibv_cq *cq;
	void *cq_context;

	for (int round = 0; round < 2; round++) {
		must(ibv_req_notify_cq(fixture.b.cq, false));
		assert_int_equal(ibv_get_cq_event(channel, &cq, &cq_context), -1);
		assert_int_equal(ibv_get_async_event(fixture.context, &event), -1);
	}
}

static void query(void)
{
	struct ibv_device_attr_ex device;
	union ibv_gid gid;
	__be16 pkey;

	must(ibv_query_device_ex(fixture.context, NULL, &device));
	must(ibv_query_port(fixture.context, 1, &(struct ibv_port_attr){ 0 }));
	must(ibv_query_gid(fixture.context, 1, 0, &gid) ||
	     ibv_query_pkey(fixture.context, 1, 0, &pkey));
	must(ibv_query_rt_values_ex(
		fixture.context,
		&(struct ibv_values_ex){ .comp_mask = IBV_VALUES_MASK_RAW_CLOCK }));
	must(ibv_query_srq(srq, &(struct ibv_srq_attr){ 0 }));
	assert_int_equal(end_state(&fixture.a), IBV_QPS_RTS);
	assert_true(ibv_query_qp_data_in_order(fixture.a.qp, IBV_WR_SEND, 0));
}

static void create_and_destroy(void)
{
	struct ibv_td *td = ibv_alloc_td(fixture.context, &(struct ibv_td_init_attr){ 0 });
	struct ibv_pd *pd = ibv_alloc_pd(fixture.context);
	struct ibv_pd *parent = ibv_alloc_parent_domain(
		fixture.context, &(struct ibv_parent_domain_init_attr){ .pd = pd, .td = td });
	struct ibv_comp_channel *another = ibv_create_comp_channel(fixture.context);
	struct ibv_ah_attr route = end_route(&member, end_address(&member).gid);
	struct end end;

	require(parent && another, "%s", strerror(errno));
	end_open(&end, parent, &(struct end_options){ .channel = another });
	end_connect(&end, end_address(&fixture.b));

	struct ibv_mr *paged = ibv_reg_mr(pd, end.buffer, KIB, IBV_ACCESS_ON_DEMAND);

	assert_non_null(paged);
	must(ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0,
			   &(struct ibv_sge){ (uintptr_t)end.buffer, KIB, paged->lkey }, 1));
	must(ibv_dereg_mr(paged));
	must(ibv_destroy_ah(ibv_create_ah(pd, &route)));
	must(ibv_dealloc_mw(ibv_alloc_mw(pd, IBV_MW_TYPE_2)));
	must(ibv_destroy_srq(ibv_create_srq(
		pd, &(struct ibv_srq_init_attr){ .attr = { .max_wr = 1, .max_sge = 1 } })));
	end_close(&end);
	must(ibv_destroy_comp_channel(another));
	must(ibv_dealloc_pd(parent) || ibv_dealloc_pd(pd) || ibv_dealloc_td(td));
	assert_int_equal(
		ibv_attach_mcast(member.qp,
				 &(union ibv_gid){ .raw = { [10] = 0xff, 0xff, 239, 1, 2, 6 } }, 0),
		EIO);
	expect_explanation("ibv_attach_mcast");
}

static void move_qp(struct end *end, enum ibv_qp_state state)
{
	must(ibv_modify_qp(end->qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE));
}

static void modify(void)
{
	must(ibv_resize_cq(fixture.b.cq, 1000));
	must(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .max_wr = 32 }, IBV_SRQ_MAX_WR));
	must(ibv_rereg_mr(silent.mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, silent.buffer, KIB, 0));
	must(ibv_detach_mcast(member.qp, &group, 0));
	end_connect(&silent, end_address(&unanswered));
	move_qp(&fixture.a, IBV_QPS_SQD);
	move_qp(&fixture.a, IBV_QPS_RTS);
	move_qp(&fixture.b, IBV_QPS_ERR);
	move_qp(&fixture.b, IBV_QPS_RESET);
	move_qp(&unanswered, IBV_QPS_ERR);
}

/*
 * The MR is deregistered first, while a request uses it. In the parent, --check would report that.
 */
static void destroy_each(void)
{
	must(ibv_dereg_mr(member.mr));
	member.mr = NULL;
	must(ibv_dealloc_mw(mw) || ibv_destroy_ah(ah));
	end_close(&member);
	end_close(&unanswered);
	end_close(&silent);
	end_close(&fixture.a);
	end_close(&fixture.b);
	must(ibv_destroy_srq(srq) || ibv_destroy_comp_channel(channel) ||
	     ibv_dealloc_pd(fixture.pd));
	fixture_close(&fixture);
}

static void call_every_verb(void *arg)
{
	(void)arg;
	fail_to_post_and_to_poll();
	fail_to_read_events();
	query();
	create_and_destroy();
	modify();
	destroy_each();
}

static void close_the_device(void *arg)
{
	(void)arg;
	fixture_close(&fixture);
}

static const struct option {
	const char *variable, *value;
} options[] = {
	{ "SOFTNIC_CHECK", "0" },
	{ "SOFTNIC_CHECK", "1" },
	{ "SOFTNIC_FAULT", "delay=1ms" },
	{ "SOFTNIC_PCAP", "inherited.pcap" },
};

static void fork_with_work_pending(void *arg)
{
	const struct option *option = arg;

	must(setenv(option->variable, option->value, true));
	make_objects();
	start_work();
	child_run(call_every_verb, NULL);
	child_run(close_the_device, NULL);
	finish_work();
	end_close(&unanswered);
	fixture_close(&fixture);
	/* Under --check, the objects that are left get a line. */
	claim_all_explanations("(objects-left)");
}

static void no_verb_of_a_child_crashes_or_disturbs_the_parent(NO_STATE)
{
	for_each_row(option, options)
		child_run(fork_with_work_pending, option);
	must(unlink("inherited.pcap"));
}

static void post_and_poll(void *arg)
{
	(void)arg;
	fail_to_post_and_to_poll();
}

static void fork_inside_a_batch_and_a_poll(void *arg)
{
	make_objects();
	post_remote(&fixture.a, IBV_WR_RDMA_WRITE, end_address(&fixture.b), 1);
	await(!ibv_start_poll(extended_cq, &(struct ibv_poll_cq_attr){ 0 }), "no completion");
	ibv_wr_start(ibv_qp_to_qp_ex(fixture.a.qp));
	child_run(post_and_poll, arg);
	ibv_wr_abort(ibv_qp_to_qp_ex(fixture.a.qp));
	ibv_end_poll(extended_cq);
	exchange(&fixture.a, &fixture.b, MESSAGE_BYTES, 0);
}

static void a_child_does_not_wait_for_a_lock_that_the_parent_held(NO_STATE)
{
	child_run(fork_inside_a_batch_and_a_poll, NULL);
}

static struct cm_fixture cm;
static struct rdma_event_channel *unused_channel;
static struct rdma_cm_id *resolved, *datagram_id;

static void call_all_of_rdma_cm(void *arg)
{
	struct rdma_conn_param param = { .qp_num = 1 };
	struct sockaddr *loopback = address_of("127.0.0.1", 1);
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;
	int mask;

	(void)arg;
	must_fail(rdma_get_cm_event(unused_channel, &event), EIO);
	expect_explanation("belongs to the parent");
	must_fail(rdma_create_id(unused_channel, &id, NULL, RDMA_PS_TCP), EIO);
	must_fail(rdma_create_id(cm.client_channel, &id, NULL, RDMA_PS_TCP), EIO);
	must_fail(rdma_get_cm_event(cm.client_channel, &event), EIO);
	must_fail(rdma_get_cm_event(cm.server_channel, &event), EIO);
	must_fail(rdma_bind_addr(resolved, loopback), EIO);
	must_fail(rdma_resolve_addr(resolved, NULL, loopback, 1000), EIO);
	must_fail(rdma_resolve_route(resolved, 1000), EIO);
	must_fail(rdma_listen(cm.listener, 1), EIO);
	must_fail(rdma_connect(resolved, &param), EIO);
	must_fail(rdma_establish(resolved), EIO);
	must_fail(rdma_accept(resolved, &param), EIO);
	must_fail(rdma_reject(cm.server, NULL, 0), EIO);
	must_fail(rdma_notify(cm.server, IBV_EVENT_COMM_EST), EIO);
	must_fail(rdma_init_qp_attr(cm.client, &(struct ibv_qp_attr){ 0 }, &mask), EIO);
	must_fail(rdma_set_option(resolved, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(uint8_t){ 0 }, 1),
		  EIO);
	must_fail(rdma_join_multicast(datagram_id, address_of("239.1.2.5", 0), NULL), EIO);
	must_fail(rdma_disconnect(cm.client), EIO);
	must_fail(rdma_migrate_id(cm.server, cm.client_channel), EIO);

	struct rdma_event_channel *own = new_channel();

	new_id(own, RDMA_PS_TCP);
	assert_int_equal(rdma_migrate_id(cm.server, own), -1);
	rdma_destroy_qp(cm.client);
	rdma_destroy_qp(cm.server);
	must_fail(rdma_destroy_id(cm.client), EIO);
	must_fail(rdma_destroy_id(cm.listener), EIO);
	rdma_destroy_event_channel(cm.client_channel);
	rdma_destroy_event_channel(cm.server_channel);
	rdma_destroy_event_channel(unused_channel);
	listen_at(new_channel(), "127.0.0.1", 0);
}

static void fork_with_connections(void *arg)
{
	cm = (struct cm_fixture){ .client_channel = new_channel(),
				  .server_channel = new_channel() };
	unused_channel = new_channel();
	cm_fixture_prepare(&cm);
	cm_fixture_connect(&cm);
	resolved = new_id(cm.client_channel, RDMA_PS_TCP);
	resolve_peer(resolved, "127.0.0.1", port_of(cm.listener));
	datagram_id = new_id(cm.client_channel, RDMA_PS_UDP);
	must(rdma_resolve_addr(datagram_id, NULL, address_of("127.0.0.1", 1), 1000));
	child_run(call_all_of_rdma_cm, arg);
	expect_cm_event(cm.client_channel, ADDR_RESOLVED, 0);
	exchange(&cm.a, &cm.b, BUFFER_BYTES, 0);
	assert_false(is_readable(cm.client_channel->fd, 0) ||
		     is_readable(cm.server_channel->fd, 0) || is_readable(unused_channel->fd, 0));
	must(rdma_connect(resolved, &(struct rdma_conn_param){ .qp_num = 1 }));
	expect_cm_event(cm.server_channel, CONNECT_REQUEST, 0);
}

static void no_rdma_cm_call_of_a_child_blocks_or_disturbs_the_parent(NO_STATE)
{
	child_run(fork_with_connections, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		NO_DEVICE_TEST(no_verb_of_a_child_crashes_or_disturbs_the_parent),
		NO_DEVICE_TEST(a_child_does_not_wait_for_a_lock_that_the_parent_held),
		NO_DEVICE_TEST(no_rdma_cm_call_of_a_child_blocks_or_disturbs_the_parent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
