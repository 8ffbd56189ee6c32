/*
 * The rules of fail,verb=. Each call fails in its own convention and says so. It changes nothing,
 * so the same call then succeeds.
 */
#include <rdma/rdma_verbs.h>
#include <spawn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/harness/verbs/cm.h"

static void set_rule(const char *rule)
{
	char *argv[] = { "softnic", "fault", (char *)rule, NULL };
	pid_t pid;

	assert_int_equal(posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ), 0);
	assert_int_equal(child_wait(pid), 0);
}

static void expect_injected(const char *call, int err)
{
	char words[160];

	snprintf(words, sizeof(words),
		 "%s fails with %s: the failure was injected by rule 1 of softnic fault", call,
		 strerrorname_np(err));
	expect_explanation(words);
}

/* Make the first @name fail, and check @has_failed, which makes the call. */
#define fail_once(name, err, has_failed)                                 \
	do {                                                             \
		set_rule("fail,nth=1,verb=" #name);                      \
		errno = 0;                                               \
		require(has_failed, "not so, with %m: %s", #has_failed); \
		expect_injected(#name, err);                             \
	} while (0)

/* Each of these checks that a call fails once with @err, and succeeds when it is repeated. */

#define returns_null(err, name, ...)                                        \
	({                                                                  \
		fail_once(name, err, !name(__VA_ARGS__) && errno == (err)); \
		__auto_type object = name(__VA_ARGS__);                     \
		require(object, #name ": %m");                              \
		object;                                                     \
	})

#define returns(result, err, name, ...)                              \
	do {                                                         \
		fail_once(name, err, name(__VA_ARGS__) == (result)); \
		assert_int_equal(name(__VA_ARGS__), 0);              \
	} while (0)

#define returns_errno(err, name, ...) returns(err, err, name, __VA_ARGS__)

#define sets_errno(err, name, ...)                                               \
	do {                                                                     \
		fail_once(name, err, name(__VA_ARGS__) == -1 && errno == (err)); \
		must(name(__VA_ARGS__));                                         \
	} while (0)

/* The variants of a call are explained under the name of the call. */
#define variant_fails(variant, call, err, has_failed)           \
	do {                                                    \
		set_rule("fail,nth=1,verb=" #variant);          \
		require(has_failed, "not so: %s", #has_failed); \
		expect_injected(#call, err);                    \
	} while (0)

static void listing_and_opening_fail(NO_STATE)
{
	struct ibv_device **list = returns_null(ENOSYS, ibv_get_device_list, NULL);
	unsigned int descriptors = count_descriptors();

	ibv_close_device(returns_null(ENOMEM, ibv_open_device, list[0]));
	assert_int_equal(count_descriptors(), descriptors);
	ibv_free_device_list(list);
}

static void queries_fail(void **state)
{
	struct ibv_context *context = ((struct fixture *)*state)->context;
	struct ibv_gid_entry gids[64];
	struct ibv_device_attr_ex device;
	struct ibv_port_attr port;
	__be16 pkey;

	returns_errno(EIO, ibv_query_device, context, &device.orig_attr);
	variant_fails(query_device_ex, ibv_query_device, EIO,
		      ibv_query_device_ex(context, NULL, &device) == EIO);
	returns_errno(EIO, ibv_query_port, context, 1, &port);
	sets_errno(EINVAL, ibv_query_gid, context, 1, 0, &gids->gid);
	variant_fails(query_gid_ex, ibv_query_gid, EINVAL,
		      ibv_query_gid_ex(context, 1, 0, gids, 0) == EINVAL);
	sets_errno(EINVAL, ibv_query_pkey, context, 1, 0, &pkey);
	fail_once(ibv_query_gid_table, EIO,
		  ibv_query_gid_table(context, gids, SN_ARRAY_SIZE(gids), 0) == -EIO);
	returns_errno(EOPNOTSUPP, ibv_query_rt_values_ex, context, &(struct ibv_values_ex){ 0 });
}

static void calls_inside_libibverbs_do_not_count(void **state)
{
	struct ibv_context *context = ((struct fixture *)*state)->context;
	struct ibv_gid_entry gids[64];

	set_rule("fail,verb=query_device+query_port+query_gid");
	assert_true(ibv_query_gid_table(context, gids, SN_ARRAY_SIZE(gids), 0) > 0);
	set_rule("none");
}

static void domains_fail(void **state)
{
	struct ibv_context *context = ((struct fixture *)*state)->context;
	struct ibv_pd *pd = returns_null(ENOMEM, ibv_alloc_pd, context);
	struct ibv_td *td =
		returns_null(ENOMEM, ibv_alloc_td, context, &(struct ibv_td_init_attr){ 0 });
	struct ibv_parent_domain_init_attr attr = { .pd = pd, .td = td };

	must(ibv_dealloc_pd(returns_null(ENOMEM, ibv_alloc_parent_domain, context, &attr)));
	returns_errno(EBUSY, ibv_dealloc_td, td);
	returns_errno(EBUSY, ibv_dealloc_pd, pd);
}

static void device_memory_and_dmabufs_fail(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_alloc_dm_attr attr = { .length = KIB };
	struct ibv_dm *dm = returns_null(ENOMEM, ibv_alloc_dm, fixture->context, &attr);
	struct ibv_mr *mr =
		returns_null(ENOMEM, ibv_reg_dm_mr, fixture->pd, dm, 0, KIB, IBV_ACCESS_ZERO_BASED);
	int fd = memfd_create("dmabuf", 0);

	must(ibv_dereg_mr(mr) || ftruncate(fd, KIB));
	returns_errno(EBUSY, ibv_free_dm, dm);
	mr = returns_null(ENOMEM, ibv_reg_dmabuf_mr, fixture->pd, 0, KIB, 0, fd, 0);
	must(ibv_dereg_mr(mr) || close(fd));
}

static void regions_and_windows_fail(void **state)
{
	struct fixture *fixture = *state;
	struct end *a = &fixture->a;
	const int access = FULL_ACCESS | IBV_ACCESS_MW_BIND;

	fixture_connect_pair(fixture, NULL, NULL);

	struct ibv_mr *mr = returns_null(ENOMEM, ibv_reg_mr, fixture->pd, a->buffer, KIB, 0);
	struct ibv_mw *mw = returns_null(ENOMEM, ibv_alloc_mw, fixture->pd, IBV_MW_TYPE_1);
	struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED,
				    .bind_info = { mr, (uintptr_t)a->buffer, KIB,
						   IBV_ACCESS_REMOTE_READ } };

	returns(IBV_REREG_MR_ERR_CMD, ENOMEM, ibv_rereg_mr, mr, IBV_REREG_MR_CHANGE_ACCESS, NULL,
		NULL, 0, access);
	returns_errno(ENOMEM, ibv_bind_mw, a->qp, mw, &bind);
	expect_completion(a, IBV_WC_SUCCESS);
	returns_errno(EIO, ibv_dealloc_mw, mw);
	returns_errno(EBUSY, ibv_dereg_mr, mr);

	mr = ibv_reg_mr(fixture->pd, a->buffer, KIB, IBV_ACCESS_ON_DEMAND);
	assert_non_null(mr);

	struct ibv_sge sge = { (uintptr_t)a->buffer, KIB, mr->lkey };

	returns_errno(ENOMEM, ibv_advise_mr, fixture->pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, &sge,
		      1);
}

static void completion_queues_fail(void **state)
{
	struct ibv_context *context = ((struct fixture *)*state)->context;
	struct ibv_comp_channel *channel = returns_null(EMFILE, ibv_create_comp_channel, context);
	struct ibv_cq *cq = returns_null(ENOMEM, ibv_create_cq, context, 4, NULL, channel, 0);
	struct ibv_cq_init_attr_ex attr = { .cqe = 4 };

	variant_fails(create_cq_ex, ibv_create_cq, ENOMEM, !ibv_create_cq_ex(context, &attr));
	returns_errno(ENOMEM, ibv_resize_cq, cq, 100);
	returns_errno(EINVAL, ibv_req_notify_cq, cq, 0);
	returns_errno(EBUSY, ibv_destroy_cq, cq);
	must(ibv_destroy_comp_channel(channel));
}

static void shared_receive_queues_fail(void **state)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 1, .max_sge = 1 } };
	struct ibv_srq *srq =
		returns_null(ENOMEM, ibv_create_srq, ((struct fixture *)*state)->pd, &attr);
	struct ibv_recv_wr wr = { 0 }, *bad = NULL;

	returns_errno(ENOMEM, ibv_post_srq_recv, srq, &wr, &bad);
	assert_ptr_equal(bad, &wr);
	returns_errno(EINVAL, ibv_modify_srq, srq, &attr.attr, IBV_SRQ_LIMIT);
	returns_errno(EIO, ibv_query_srq, srq, &attr.attr);
	returns_errno(EBUSY, ibv_destroy_srq, srq);
}

static void datagram_objects_fail(void **state)
{
	struct fixture *fixture = *state;
	struct end *a = &fixture->a;
	const union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 239, 1, 2, 3 } };

	end_open(a, fixture->pd, &(struct end_options){ .type = IBV_QPT_UD });

	struct ibv_ah_attr route = end_route(a, end_address(a).gid);
	struct ibv_ah *ah = returns_null(ENOMEM, ibv_create_ah, fixture->pd, &route);

	returns_errno(EIO, ibv_destroy_ah, ah);
	returns_errno(ENOMEM, ibv_attach_mcast, a->qp, &group, 0);
	returns_errno(EINVAL, ibv_detach_mcast, a->qp, &group, 0);
}

static void a_qp_works_after_its_calls_have_failed(void **state)
{
	struct fixture *fixture = *state;
	struct end *a = &fixture->a;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR }, queried;
	struct ibv_qp_init_attr init;

	fixture_connect_pair(fixture, NULL, NULL);
	returns_errno(EIO, ibv_query_qp, a->qp, &queried, IBV_QP_STATE, &init);
	must(ibv_destroy_qp(returns_null(ENOMEM, ibv_create_qp, fixture->pd, &init)));
	fail_once(ibv_modify_qp, EINVAL, ibv_modify_qp(a->qp, &attr, IBV_QP_STATE) == EINVAL);
	fail_once(ibv_destroy_qp, EBUSY, ibv_destroy_qp(a->qp) == EBUSY);
	fail_once(ibv_dereg_mr, EBUSY, ibv_dereg_mr(a->mr) == EBUSY);
	exchange(a, &fixture->b, KIB, 0);
}

static void a_failed_post_takes_no_request_of_its_list(void **state)
{
	struct fixture *fixture = *state;
	struct end *a = &fixture->a, *b = &fixture->b;
	struct ibv_send_wr last_send = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_send_wr send = { .next = &last_send, .opcode = IBV_WR_SEND }, *bad_send = NULL;
	struct ibv_recv_wr recv = { .next = &(struct ibv_recv_wr){ 0 } }, *bad_recv = NULL;

	fixture_connect_pair(fixture, NULL, NULL);
	fail_once(ibv_post_recv, ENOMEM, ibv_post_recv(b->qp, &recv, &bad_recv) == ENOMEM);
	fail_once(ibv_post_send, ENOMEM, ibv_post_send(a->qp, &send, &bad_send) == ENOMEM);
	assert_ptr_equal(bad_recv, &recv);
	assert_ptr_equal(bad_send, &send);
	/* An empty receive or send that had been posted would spoil this. */
	exchange(a, b, KIB, 0);
}

static void a_failed_batch_is_dropped(void **state)
{
	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, &(struct end_options){ .send_ops = IBV_QP_EX_WITH_SEND },
			     NULL);

	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(fixture->a.qp);

	ibv_wr_start(qp);
	ibv_wr_send(qp);
	variant_fails(wr_complete, ibv_post_send, ENOMEM, ibv_wr_complete(qp) == ENOMEM);
	ibv_wr_start(qp);
	must(ibv_wr_complete(qp));
	exchange(&fixture->a, &fixture->b, KIB, 0);
}

static void a_failed_poll_loses_no_completion(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_cq_ex *cq =
		ibv_create_cq_ex(fixture->context, &(struct ibv_cq_init_attr_ex){ .cqe = 200 });
	struct ibv_poll_cq_attr attr = { 0 };
	struct end *a = &fixture->a;
	struct ibv_wc wc;

	end_open(a, fixture->pd, &(struct end_options){ .cq = cq });
	post_recv(a, 1);
	post_recv(a, 1);
	must(ibv_modify_qp(a->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE));
	fail_once(ibv_poll_cq, EINVAL, ibv_poll_cq(a->cq, 1, &wc) == -EINVAL);
	variant_fails(start_poll, ibv_poll_cq, EINVAL, ibv_start_poll(cq, &attr) == EINVAL);
	must(ibv_start_poll(cq, &attr));
	returns_errno(EINVAL, ibv_next_poll, cq);
	assert_int_equal(ibv_next_poll(cq), ENOENT);
	ibv_end_poll(cq);
}

static void a_rule_gives_the_errno_and_the_calls(void **state)
{
	struct ibv_context *context = ((struct fixture *)*state)->context;

	set_rule("fail,verb=alloc_pd+create_cq,after=1,for=2,errno=EAGAIN");
	assert_non_null(ibv_alloc_pd(context));
	assert_true(!ibv_create_cq(context, 1, NULL, NULL, 0) && errno == EAGAIN);
	assert_true(!ibv_alloc_pd(context) && errno == EAGAIN);
	assert_non_null(ibv_alloc_pd(context));
	expect_injected("ibv_create_cq", EAGAIN);
	expect_injected("ibv_alloc_pd", EAGAIN);

	set_rule("fail,verb=any,device=softnic0,nth=1");
	rdma_destroy_event_channel(new_channel());
	assert_null(ibv_alloc_pd(context));
	expect_injected("ibv_alloc_pd", ENOMEM);
}

static void channels_and_ids_fail(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_event_channel *channel = returns_null(EMFILE, rdma_create_event_channel, );
	struct rdma_cm_id *id;
	uint8_t tos = 0;

	sets_errno(ENOMEM, rdma_create_id, channel, &id, NULL, RDMA_PS_UDP);
	sets_errno(EINVAL, rdma_set_option, id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos,
		   sizeof(tos));
	sets_errno(EINVAL, rdma_migrate_id, id, cm->client_channel);
	sets_errno(EADDRINUSE, rdma_bind_addr, id, address_of("127.0.0.1", 0));
	sets_errno(ENOMEM, rdma_join_multicast, id, address_of("239.1.2.3", 0), NULL);
	sets_errno(EINVAL, rdma_destroy_id, id);
	rdma_destroy_event_channel(channel);
	cm->listener = new_id(cm->server_channel, RDMA_PS_TCP);
	sets_errno(EADDRINUSE, rdma_listen, cm->listener, 1);
}

static void a_connection_is_made_after_each_step_has_failed(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_conn_param param = { .qp_num = 2 };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT };
	struct rdma_cm_event *event;
	int mask;

	cm_fixture_prepare(cm);
	sets_errno(EINVAL, rdma_init_qp_attr, cm->client, &attr, &mask);
	sets_errno(ENOMEM, rdma_connect, cm->client, &param);
	sets_errno(ENOMEM, rdma_get_cm_event, cm->server_channel, &event);
	cm->server = event->id;
	must(rdma_ack_cm_event(event));
	fail_once(rdma_reject, EINVAL, rdma_reject(cm->server, NULL, 0) == -1 && errno == EINVAL);
	sets_errno(EINVAL, rdma_accept, cm->server, &param);
	expect_cm_event(cm->client_channel, CONNECT_RESPONSE, 0);
	fail_once(rdma_notify, EINVAL, rdma_notify(cm->server, IBV_EVENT_COMM_EST) == -1);
	sets_errno(EINVAL, rdma_establish, cm->client);
	expect_cm_event(cm->server_channel, ESTABLISHED, 0);
	sets_errno(EINVAL, rdma_disconnect, cm->client);
	expect_cm_event(cm->server_channel, DISCONNECTED, 0);
}

static void a_timeout_arrives_as_an_event(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_cm_id *id = cm->client = new_id(cm->client_channel, RDMA_PS_TCP);
	struct sockaddr *peer = address_of("127.0.0.1", 7174);

	set_rule("fail,verb=resolve_addr,errno=ENETUNREACH");
	must_fail(rdma_resolve_addr(id, NULL, peer, 1), ENETUNREACH);
	expect_injected("rdma_resolve_addr", ENETUNREACH);
	returns(0, ETIMEDOUT, rdma_resolve_addr, id, NULL, peer, 1);
	expect_cm_event(id->channel, ADDR_ERROR, -ETIMEDOUT);
	expect_cm_event(id->channel, ADDR_RESOLVED, 0);
	returns(0, ETIMEDOUT, rdma_resolve_route, id, 1);
	expect_cm_event(id->channel, ROUTE_ERROR, -ETIMEDOUT);
	expect_cm_event(id->channel, ROUTE_RESOLVED, 0);
	set_rule("fail,verb=connect,errno=ETIMEDOUT");
	must(rdma_connect(id, &(struct rdma_conn_param){ .qp_num = 2 }));
	expect_cm_event(id->channel, UNREACHABLE, -ETIMEDOUT);
	expect_injected("rdma_connect", ETIMEDOUT);
}

static void calls_inside_librdmacm_do_not_count(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_cm_id *synchronous;

	set_rule(
		"fail,verb=get_device_list+open_device+query_device+query_port+alloc_pd+dealloc_pd+"
		"create_event_channel+init_qp_attr+establish");
	cm_fixture_prepare(cm);
	cm_fixture_connect(cm);
	set_rule("fail,verb=create_event_channel+get_cm_event");
	must(rdma_create_id(NULL, &synchronous, NULL, RDMA_PS_TCP));
	must(rdma_resolve_addr(synchronous, NULL, address_of("127.0.0.1", 7174), 1));
	must(rdma_destroy_id(synchronous));
	set_rule("none");
}

static void librdmacm_passes_on_the_failure_of_the_programs_qp(void **state)
{
	struct cm_fixture *cm = *state;
	struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC };

	cm_fixture_prepare(cm);
	variant_fails(rdma_create_qp, ibv_create_qp, ENOMEM,
		      rdma_create_qp(cm->client, NULL, &attr) == -1 && errno == ENOMEM);
	attr.send_cq = attr.recv_cq = NULL;
	fail_once(ibv_modify_qp, EINVAL,
		  rdma_create_qp(cm->client, NULL, &attr) == -1 && errno == EINVAL);
}

static int clear_rules(NO_STATE)
{
	set_rule("none");
	return 0;
}

int main(void)
{
	/* The first test of librdmacm sees the calls with which that library starts. */
	const struct CMUnitTest tests[] = {
		NO_DEVICE_TEST(listing_and_opening_fail),
		DEVICE_TEST(queries_fail),
		DEVICE_TEST(calls_inside_libibverbs_do_not_count),
		DEVICE_TEST(domains_fail),
		DEVICE_TEST(regions_and_windows_fail),
		DEVICE_TEST(device_memory_and_dmabufs_fail),
		DEVICE_TEST(completion_queues_fail),
		DEVICE_TEST(shared_receive_queues_fail),
		DEVICE_TEST(datagram_objects_fail),
		DEVICE_TEST(a_qp_works_after_its_calls_have_failed),
		DEVICE_TEST(a_failed_post_takes_no_request_of_its_list),
		DEVICE_TEST(a_failed_batch_is_dropped),
		DEVICE_TEST(a_failed_poll_loses_no_completion),
		CM_TEST(calls_inside_librdmacm_do_not_count),
		DEVICE_TEST(a_rule_gives_the_errno_and_the_calls),
		CM_TEST(channels_and_ids_fail),
		CM_TEST(a_connection_is_made_after_each_step_has_failed),
		CM_TEST(a_timeout_arrives_as_an_event),
		CM_TEST(librdmacm_passes_on_the_failure_of_the_programs_qp),
	};

	return cmocka_run_group_tests(tests, NULL, clear_rules);
}
