/* What a program with two devices sees when `softnic fault` takes softnic0 away and gives it back.
 */
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/verbs/cm.h"

#define FATAL "device-fatal,device=softnic0"
#define REMOVAL "device-removal,device=softnic0"
#define SYSFS "/sys/class/infiniband/softnic0/node_guid"

static void set_rules(const char *rules)
{
	char own_pid[16];
	char *const command[] = { "softnic", "fault", "--pid", own_pid, (char *)rules, NULL };
	pid_t pid;

	snprintf(own_pid, sizeof(own_pid), "%d", getpid());
	assert_int_equal(posix_spawnp(&pid, command[0], NULL, NULL, command, environ), 0);
	assert_int_equal(child_wait(pid), 0);
}

/* Every line about a lost device must say that the loss was injected, or that it is over. */
static void restore_device(void)
{
	set_rules("none");
	expect_explanation("softnic fault: the device is back");
	assert_true(claim_all_explanations("injected"));
}

/* Return the context of softnic0, or NULL with errno set. ENOENT means that it is not listed. */
static struct ibv_context *try_open(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	bool is_listed = !strcmp(ibv_get_device_name(list[0]), "softnic0");
	struct ibv_context *context = is_listed ? ibv_open_device(list[0]) : NULL;
	int err = is_listed ? errno : ENOENT;

	assert_string_equal(ibv_get_device_name(list[is_listed]), "softnic1");
	ibv_free_device_list(list);
	errno = err;
	return context;
}

static void expect_queued_fatal_event(struct ibv_context *context)
{
	assert_true(is_readable(context->async_fd, 0));

	struct ibv_async_event event = expect_async_event(context, IBV_EVENT_DEVICE_FATAL);

	ibv_ack_async_event(&event);
}

static void expect_end_of_events(struct ibv_context *context)
{
	struct ibv_async_event event;

	errno = 0;
	must_fail(ibv_get_async_event(context, &event), EIO);
}

static void expect_no_completion(struct end *end)
{
	struct ibv_wc wc;

	assert_false(cq_poll_one(end->cq, &wc));
}

static void expect_verbs_to_fail(struct fixture *fixture)
{
	struct ibv_qp_init_attr init_attr;
	struct ibv_port_attr port;
	struct ibv_qp_attr attr;

	assert_true(!ibv_alloc_pd(fixture->context) && errno == EIO);
	assert_true(!ibv_reg_mr(fixture->pd, &attr, sizeof(attr), 0) && errno == EIO);
	assert_true(!ibv_create_cq(fixture->context, 1, NULL, NULL, 0) && errno == EIO);
	assert_int_equal(ibv_query_port(fixture->context, 1, &port), EIO);
	assert_int_equal(ibv_query_qp(fixture->a.qp, &attr, 0, &init_attr), EIO);
}

static int move_to_error(struct end *end)
{
	return ibv_modify_qp(end->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			     IBV_QP_STATE);
}

static void destroy_all(struct fixture *fixture)
{
	end_close(&fixture->a);
	end_close(&fixture->b);
	must(ibv_dealloc_pd(fixture->pd));
	fixture_close(fixture);
}

static void expect_working_device(const char *name)
{
	struct fixture fixture;

	fixture_open_device(&fixture, name);
	fixture_connect_pair(&fixture, NULL, NULL);
	exchange(&fixture.a, &fixture.b, 5000, 0);
	assert_false(is_readable(fixture.context->async_fd, 0));
	destroy_all(&fixture);
}

static void a_fatal_error_raises_one_event_and_flushes_nothing(NO_STATE)
{
	struct fixture old;

	fixture_open(&old);
	fixture_connect_pair(&old, NULL, NULL);
	post_recv(&old.b, 8);
	set_rules(FATAL);
	expect_queued_fatal_event(old.context);
	post_send(&old.a, 8, 0);
	post_recv(&old.a, 8);
	assert_int_equal(move_to_error(&old.b), 0);
	expect_no_completion(&old.a);
	expect_no_completion(&old.b);
	expect_verbs_to_fail(&old);
	assert_false(is_readable(old.context->async_fd, 0));
	assert_true(!try_open() && errno == EIO);
	expect_working_device("softnic1");

	restore_device();
	expect_queued_fatal_event(old.context);
	expect_end_of_events(old.context);
	expect_working_device("softnic0");
	expect_verbs_to_fail(&old);
	assert_int_equal(claim_all_explanations("The device is back, so open it again"), 5);
	destroy_all(&old);
}

static void *wait_for_cq_event(void *channel)
{
	struct ibv_cq *cq;
	void *cq_context;

	errno = 0;
	must_fail(ibv_get_cq_event(channel, &cq, &cq_context), EIO);
	return NULL;
}

static void a_removal_ends_every_wait_and_hides_the_device(NO_STATE)
{
	struct fixture old;
	pthread_t waiter;

	abort_on_failure();
	fixture_open(&old);

	struct ibv_comp_channel *channel = ibv_create_comp_channel(old.context);
	struct ibv_comp_channel *unused = ibv_create_comp_channel(old.context);

	fixture_connect_pair(&old, &(struct end_options){ .channel = channel }, NULL);
	post_recv(&old.a, 8);
	must(ibv_req_notify_cq(old.a.cq, 0));
	must(pthread_create(&waiter, NULL, wait_for_cq_event, channel));
	set_rules(REMOVAL);
	must(pthread_join(waiter, NULL));
	wait_for_cq_event(unused);
	expect_queued_fatal_event(old.context);
	expect_end_of_events(old.context);
	expect_verbs_to_fail(&old);
	assert_int_equal(move_to_error(&old.a), EIO);
	expect_no_completion(&old.a);
	assert_true(!try_open() && errno == ENOENT);
	assert_true(!ibv_open_device(old.context->device) && errno == ENODEV);
	must_fail(access(SYSFS, R_OK), ENOENT);

	restore_device();
	must(access(SYSFS, R_OK));
	expect_working_device("softnic0");
	end_close(&old.a);
	must(ibv_destroy_comp_channel(channel) || ibv_destroy_comp_channel(unused));
	destroy_all(&old);
}

static void what_completed_before_the_loss_can_be_polled(NO_STATE)
{
	struct fixture old;

	fixture_open(&old);
	fixture_connect_pair(&old, NULL, NULL);
	post_recv(&old.b, 8);
	post_send(&old.a, 8, 0);
	expect_completion(&old.a, IBV_WC_SUCCESS);
	set_rules(REMOVAL);
	expect_completion(&old.b, IBV_WC_SUCCESS);
	restore_device();
	destroy_all(&old);
}

static void destroying_a_qp_with_an_unread_event_keeps_the_fatal_event(NO_STATE)
{
	struct fixture old;

	fixture_open(&old);
	fixture_connect_pair(&old, NULL, NULL);
	set_rules("fail,status=REM_ACCESS_ERR");
	post_remote(&old.a, IBV_WR_RDMA_WRITE, end_address(&old.b), 8);
	expect_completion(&old.a, IBV_WC_REM_ACCESS_ERR);
	expect_explanation("this failure is injected by softnic fault");
	set_rules(REMOVAL);
	end_close(&old.b);
	expect_queued_fatal_event(old.context);
	expect_end_of_events(old.context);
	restore_device();
	destroy_all(&old);
}

static void a_peer_times_out_and_is_told_why_even_after_the_recovery(NO_STATE)
{
	struct fixture lost, peer;

	fixture_open(&lost);
	fixture_open_device(&peer, "softnic1");

	struct end *pairs[][2] = { { &peer.a, &lost.a }, { &peer.b, &lost.b } };

	for_each_row(pair, pairs) {
		end_open((*pair)[0], peer.pd, NULL);
		end_open((*pair)[1], lost.pd, NULL);
		(*pair)[0]->has_no_retry = true;
		end_connect_both((*pair)[0], (*pair)[1]);
		memset((*pair)[0]->buffer, 1, 8);
		memset((*pair)[1]->buffer, 0, 8);
	}
	set_rules(FATAL);
	post_remote(&peer.a, IBV_WR_RDMA_WRITE, end_address(&lost.a), 8);
	expect_completion(&peer.a, IBV_WC_RETRY_EXC_ERR);
	expect_explanation(
		"Its process says: its device has had a fatal error, which was injected");
	restore_device();
	post_remote(&peer.b, IBV_WR_RDMA_WRITE, end_address(&lost.b), 8);
	expect_completion(&peer.b, IBV_WC_RETRY_EXC_ERR);
	expect_explanation("Its process says: the QP was lost with its device, which was injected");
	assert_int_equal(lost.a.buffer[0] + lost.b.buffer[0], 0);
	destroy_all(&lost);
	destroy_all(&peer);
}

static void an_outage_starts_at_its_packet_and_ends_while_the_device_is_closed(NO_STATE)
{
	struct fixture lost, peer;
	struct ibv_context *context;

	fixture_open(&lost);
	fixture_open_device(&peer, "softnic1");
	end_open(&lost.a, lost.pd, &(struct end_options){ .type = IBV_QPT_UC });
	end_open(&peer.a, peer.pd, &(struct end_options){ .type = IBV_QPT_UC });
	end_connect_both(&lost.a, &peer.a);
	set_rules(FATAL ",after=2,for=100ms");
	exchange(&lost.a, &peer.a, 8, 0);
	exchange(&lost.a, &peer.a, 8, 0);
	assert_false(is_readable(lost.context->async_fd, 0));
	post_recv(&peer.a, 8);
	post_send(&lost.a, 8, 0);
	expect_async_event(lost.context, IBV_EVENT_DEVICE_FATAL);
	destroy_all(&lost);
	await((context = try_open()), "softnic0 did not come back");
	must(ibv_close_device(context));
	expect_no_completion(&peer.a);
	destroy_all(&peer);
	/* The rule has ended for the process, so it does not start again with the device. */
	expect_working_device("softnic0");
	set_rules("none");
	claim_all_explanations("the device is back");
	assert_true(claim_all_explanations("injected"));
}

static void a_rule_holds_while_no_device_is_open(NO_STATE)
{
	set_rules(REMOVAL);
	assert_true(!try_open() && errno == ENOENT);
	expect_explanation("softnic0 is not listed: its removal was injected by softnic fault");
	set_rules(FATAL);
	assert_true(!try_open() && errno == EIO);
	expect_explanation("ibv_open_device fails with EIO: the device has had a fatal error");
	set_rules("none");
	expect_working_device("softnic0");
}

/* Connect a new client at @from to the listener at @to, and exchange a message. */
static void connect_and_exchange(struct cm_fixture *cm, const char *from, const char *to)
{
	cm->client = new_id(cm->client_channel, RDMA_PS_TCP);
	must(rdma_bind_addr(cm->client, address_of(from, 0)));
	resolve_peer(cm->client, to, port_of(cm->listener));
	cm_fixture_connect(cm);
	exchange(&cm->a, &cm->b, 100, 0);
}

static void destroy_connection(struct cm_fixture *cm)
{
	detach_end(cm->client, &cm->a);
	detach_end(cm->server, &cm->b);
	destroy_id(&cm->server);
	expect_cm_event(cm->client_channel, DISCONNECTED, 0);
	destroy_id(&cm->client);
}

static void a_removal_ends_the_ids_of_its_device_and_a_wildcard_listener_goes_on(void **state)
{
	struct cm_fixture *cm = *state;

	cm->listener = listen_at(cm->server_channel, "0.0.0.0", 0);
	connect_and_exchange(cm, "127.0.0.2", "127.0.0.1");
	set_rules(REMOVAL);
	assert_true(is_readable(cm->server_channel->fd, 0));
	assert_ptr_equal(expect_cm_event(cm->server_channel, DEVICE_REMOVAL, 0).event.id,
			 cm->server);
	assert_false(is_readable(cm->server_channel->fd, 0));
	assert_true(is_readable(cm->client_channel->fd, TIMEOUT_MS));
	must_fail(rdma_notify(cm->server, IBV_EVENT_COMM_EST), ENXIO);
	destroy_connection(cm);

	struct rdma_cm_id *id = new_id(cm->client_channel, RDMA_PS_TCP);

	must_fail(rdma_bind_addr(id, address_of("127.0.0.1", 0)), ENODEV);
	must(rdma_resolve_addr(id, NULL, address_of("127.0.0.1", 7000), TIMEOUT_MS));
	expect_cm_event(cm->client_channel, ADDR_ERROR, -ENODEV);
	destroy_id(&id);
	connect_and_exchange(cm, "127.0.0.2", "127.0.0.2");
	destroy_connection(cm);
	restore_device();
	connect_and_exchange(cm, "127.0.0.2", "127.0.0.1");
}

static void after_a_fatal_error_ids_are_removed_when_the_device_comes_back(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_cm_id *old = listen_at(cm->server_channel, "127.0.0.1", 0);
	uint16_t port = port_of(old);

	set_rules(FATAL);
	assert_false(is_readable(cm->server_channel->fd, 0));
	restore_device();
	assert_ptr_equal(expect_cm_event(cm->server_channel, DEVICE_REMOVAL, 0).event.id, old);
	/* The old id has given up its port, and its context stays open beside the new one. */
	cm->listener = listen_at(cm->server_channel, "127.0.0.1", port);
	assert_ptr_not_equal(cm->listener->verbs, old->verbs);
	connect_and_exchange(cm, "127.0.0.1", "127.0.0.1");
	destroy_id(&old);
}

static void expect_resolution(struct cm_fixture *cm, bool succeeds)
{
	struct rdma_cm_id *id = new_id(cm->client_channel, RDMA_PS_TCP);

	must(rdma_resolve_addr(id, NULL, address_of("127.0.0.1", 7000), TIMEOUT_MS));
	if (succeeds)
		expect_cm_event(cm->client_channel, ADDR_RESOLVED, 0);
	else
		expect_cm_event(cm->client_channel, ADDR_ERROR, -1);
	destroy_id(&id);
}

/* The status -1 is librdmacm's own, when it cannot set the device up for its first id. */
static void after_a_fatal_error_only_librdmacm_fails_a_resolution(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_cm_id *holder = listen_at(cm->server_channel, "127.0.0.1", 0);

	set_rules(FATAL);
	expect_resolution(cm, true);
	destroy_id(&holder);
	expect_resolution(cm, false);
	restore_device();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		NO_DEVICE_TEST(a_fatal_error_raises_one_event_and_flushes_nothing),
		NO_DEVICE_TEST(what_completed_before_the_loss_can_be_polled),
		NO_DEVICE_TEST(destroying_a_qp_with_an_unread_event_keeps_the_fatal_event),
		NO_DEVICE_TEST(a_peer_times_out_and_is_told_why_even_after_the_recovery),
		NO_DEVICE_TEST(an_outage_starts_at_its_packet_and_ends_while_the_device_is_closed),
		NO_DEVICE_TEST(a_rule_holds_while_no_device_is_open),
		NO_DEVICE_TEST(a_removal_ends_every_wait_and_hides_the_device),
		/* These come last, as librdmacm keeps the devices open. */
		CM_TEST(a_removal_ends_the_ids_of_its_device_and_a_wildcard_listener_goes_on),
		CM_TEST(after_a_fatal_error_ids_are_removed_when_the_device_comes_back),
		CM_TEST(after_a_fatal_error_only_librdmacm_fails_a_resolution),
	};

	setenv("SOFTNIC_DEVICES", "2", true);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
