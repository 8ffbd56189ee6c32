/* Several devices in one process. The program asks for three, on 127.0.0.1 to 127.0.0.3. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/verbs/cm.h"

enum {
	DEVICES = 3,
	ROUNDS = 200,
	FIRST_HIGH_FD = 64,
	LAST_HIGH_FD = 1100
};

static const char *const addresses[DEVICES] = { "127.0.0.1", "127.0.0.2", "127.0.0.3" };
static const char *const names[DEVICES] = { "softnic0", "softnic1", "softnic2" };

static struct fixture open_nth(int index)
{
	struct fixture fixture;

	fixture_open_device(&fixture, names[index]);
	return fixture;
}

static void connect_across(struct end *a, struct ibv_pd *a_pd, struct end *b, struct ibv_pd *b_pd)
{
	end_open(a, a_pd, NULL);
	end_open(b, b_pd, NULL);
	end_connect(a, end_address(b));
	end_connect(b, end_address(a));
}

static uint64_t read_counter(int index, const char *counter)
{
	char path[128], text[32] = "";

	snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/1/hw_counters/%s",
		 names[index], counter);

	int fd = open(path, O_RDONLY);

	assert_true(read(fd, text, sizeof(text) - 1) > 0);
	close(fd);
	return strtoull(text, NULL, 10);
}

static void a_request_that_has_arrived_is_answered_before_its_qp_stops(NO_STATE)
{
	struct fixture from = open_nth(0), to = open_nth(1);

	for (int round = 0; round < ROUNDS; round++) {
		struct ibv_qp_attr attr = { .qp_state =
						    round % 3 == 1 ? IBV_QPS_ERR : IBV_QPS_RESET };
		struct ibv_wc wc;

		connect_across(&from.a, from.pd, &to.b, to.pd);
		post_remote(&from.a, IBV_WR_RDMA_WRITE, end_address(&to.b), 8);
		/* Any other verb sends a post that was batched. */
		end_state(&from.a);
		if (round % 3)
			must(ibv_modify_qp(to.b.qp, &attr, IBV_QP_STATE));
		end_close(&to.b);
		await(ibv_poll_cq(from.a.cq, 1, &wc), "the WRITE of round %d never ended", round);
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		end_close(&from.a);
	}
	fixture_close(&from);
	fixture_close(&to);
}

static void each_device_has_its_own_guid_and_gid(NO_STATE)
{
	uint64_t guids[DEVICES];

	for (int i = 0; i < DEVICES; i++) {
		struct fixture fixture = open_nth(i);
		struct ibv_device_attr attr;
		union ibv_gid gid;

		must(ibv_query_device(fixture.context, &attr) ||
		     ibv_query_gid(fixture.context, 1, 0, &gid));
		guids[i] = attr.node_guid;
		assert_int_equal(ibv_get_device_guid(fixture.context->device), guids[i]);
		for (int earlier = 0; earlier < i; earlier++)
			assert_int_not_equal(guids[earlier], guids[i]);
		assert_memory_equal(gid.raw + 10, ((uint8_t[]){ 255, 255, 127, 0, 0, i + 1 }), 6);
		fixture_close(&fixture);
	}
	assert_int_equal(open("/dev/infiniband/uverbs-softnic3", O_RDWR), -1);
}

static void only_the_devices_that_carry_traffic_count_it(NO_STATE)
{
	struct fixture sender = open_nth(1), receiver = open_nth(2);
	uint64_t idle_before = read_counter(0, "sent_bytes") + read_counter(0, "received_bytes");
	uint64_t sent_before = read_counter(1, "sent_bytes");
	uint64_t acked_before = read_counter(2, "sent_bytes");

	connect_across(&sender.a, sender.pd, &receiver.a, receiver.pd);
	exchange(&sender.a, &receiver.a, BUFFER_BYTES, 0);
	await(read_counter(2, "sent_bytes") > acked_before, "the ACK was not counted");
	fixture_close(&sender);
	await(read_counter(1, "sent_bytes") > sent_before + BUFFER_BYTES,
	      "the data was not counted");
	assert_true(read_counter(2, "sent_bytes") < acked_before + BUFFER_BYTES);
	assert_int_equal(read_counter(0, "sent_bytes") + read_counter(0, "received_bytes"),
			 idle_before);
	fixture_close(&receiver);
}

static void *exchange_both_ways(void *arg)
{
	struct end **ends = arg;

	for (int i = 0; i < ROUNDS; i++)
		exchange(ends[i % 2], ends[!(i % 2)], 1 + i * 300, 0);
	return NULL;
}

static void drive_a_ring_of_devices(void *arg)
{
	struct fixture fixtures[DEVICES];
	struct end *pairs[DEVICES][2];
	pthread_t threads[DEVICES];

	(void)arg;
	for (int i = 0; i < DEVICES; i++)
		fixtures[i] = open_nth(i);
	for (int i = 0; i < DEVICES; i++) {
		struct fixture *next = &fixtures[(i + 1) % DEVICES];

		pairs[i][0] = &fixtures[i].a;
		pairs[i][1] = &next->b;
		connect_across(pairs[i][0], fixtures[i].pd, pairs[i][1], next->pd);
		must(pthread_create(&threads[i], NULL, exchange_both_ways, pairs[i]));
	}
	for (int i = 0; i < DEVICES; i++)
		must(pthread_join(threads[i], NULL));
}

static void threads_drive_all_devices_at_once(NO_STATE)
{
	child_run(drive_a_ring_of_devices, NULL);
}

static void a_key_of_one_device_is_unknown_to_another(NO_STATE)
{
	struct fixture first = open_nth(0), second = open_nth(1);

	connect_across(&first.a, first.pd, &second.a, second.pd);

	struct ibv_mr *foreign = ibv_reg_mr(first.pd, second.a.buffer, BUFFER_BYTES, FULL_ACCESS);
	struct address target = end_address(&second.a);

	target.rkey = foreign->rkey;
	post_remote(&first.a, IBV_WR_RDMA_WRITE, target, 8);
	expect_completion(&first.a, IBV_WC_REM_ACCESS_ERR);
	expect_explanation("softnic0: ");
	expect_explanation("softnic1: ");
	fixture_close(&first);
	fixture_close(&second);
}

static void a_datagram_to_the_gid_of_another_device_is_dropped(NO_STATE)
{
	const struct end_options datagram = { .type = IBV_QPT_UD };
	struct fixture first = open_nth(0), second = open_nth(1);
	struct ibv_wc wc;

	end_open(&first.a, first.pd, &datagram);
	end_open(&second.a, second.pd, &datagram);
	end_connect(&first.a, end_address(&second.a));
	end_connect(&second.a, end_address(&first.a));
	post_recv(&second.a, BUFFER_BYTES);

	struct ibv_ah_attr wrong = end_route(&first.a, end_address(&first.a).gid);
	struct ibv_ah_attr right = end_route(&first.a, end_address(&second.a).gid);

	post_datagram(&first.a, ibv_create_ah(first.pd, &wrong), second.a.qp->qp_num, 8);
	expect_explanation("it was sent to 127.0.0.1, which the QP's device does not own");
	assert_int_equal(ibv_poll_cq(second.a.cq, 1, &wc), 0);
	post_datagram(&first.a, ibv_create_ah(first.pd, &right), second.a.qp->qp_num, 8);
	expect_completion(&second.a, IBV_WC_SUCCESS);
	fixture_close(&first);
	fixture_close(&second);
}

/* A bound port is free again as soon as its holder's block of QP numbers is seen to be unlocked. */
static void expect_port_taken(void *port)
{
	struct rdma_cm_id *id = new_id(new_channel(), RDMA_PS_TCP);

	must_fail(rdma_bind_addr(id, address_of(addresses[1], *(uint16_t *)port)), EADDRINUSE);
	must(rdma_bind_addr(id, address_of(addresses[2], *(uint16_t *)port)));
}

/* A child that is forked before its parent uses librdmacm, and that runs when it is continued. */
static void stop_then_expect_port_taken(void *port)
{
	raise(SIGSTOP);
	expect_port_taken(port);
	claim_all_explanations("is taken");
}

static void hold_port_through_changes(void *arg)
{
	uint16_t *port = map_shared(sizeof(*port));
	pid_t observer = child_start(stop_then_expect_port_taken, port);

	(void)arg;
	assert_true(WIFSTOPPED(child_wait(observer)));
	*port = port_of(listen_at(new_channel(), addresses[1], 0));

	struct fixture passing = open_nth(2);

	fixture_close(&passing);
	passing = open_nth(2);
	for (int fd = FIRST_HIGH_FD; fd <= LAST_HIGH_FD; fd++)
		if (fcntl(fd, F_GETFD) >= 0)
			must(dup2(STDIN_FILENO, fd) != fd);
	fixture_connect_pair(&passing, NULL, NULL);
	exchange(&passing.a, &passing.b, BUFFER_BYTES, 0);
	fixture_close(&passing);
	must(kill(observer, SIGCONT));
	assert_int_equal(child_wait(observer), 0);
	expect_port_taken(port);
	claim_all_explanations("is taken");
}

static void a_device_stays_alive_while_others_close_and_descriptors_move(NO_STATE)
{
	child_run(hold_port_through_changes, NULL);
}

static void use_own_devices(void *arg)
{
	struct fixture first = open_nth(0), second = open_nth(1);

	(void)arg;
	connect_across(&first.a, first.pd, &second.a, second.pd);
	exchange(&first.a, &second.a, BUFFER_BYTES, 0);
}

static void a_forked_child_opens_devices_of_its_own(NO_STATE)
{
	struct fixture first = open_nth(0), second = open_nth(1);

	connect_across(&first.a, first.pd, &second.a, second.pd);
	child_run(use_own_devices, NULL);
	exchange(&second.a, &first.a, BUFFER_BYTES, 0);
	fixture_close(&first);
	fixture_close(&second);
}

static void end_the_main_thread(void *arg)
{
	use_own_devices(arg);
	pthread_exit(NULL);
}

static void the_process_ends_with_the_programs_last_thread(NO_STATE)
{
	child_run(end_the_main_thread, NULL);
}

static void fail_on_one_device_and_succeed_on_another(void *arg)
{
	struct fixture first = open_nth(0), second = open_nth(1);

	(void)arg;
	exhaust_device_memory(&first);
	end_open(&second.a, second.pd, NULL);
	fixture_close(&first);
	fixture_close(&second);
}

static void a_success_on_any_device_drops_a_held_explanation(NO_STATE)
{
	child_run(fail_on_one_device_and_succeed_on_another, NULL);
}

static void open_another_after_a_bare_close(void *arg)
{
	(void)arg;
	open_nth(0);
	must(syscall(SYS_close_range, FIRST_HIGH_FD, ~0U, 0));

	struct ibv_device **list = ibv_get_device_list(NULL);

	assert_null(ibv_open_device(list[1]));
	expect_explanation("no other device opens until that one is closed");
	expect_explanation("so the device is dead");
	ibv_free_device_list(list);
}

static void no_device_opens_on_descriptors_that_a_bare_call_has_closed(NO_STATE)
{
	child_run(open_another_after_a_bare_close, NULL);
}

static void expect_on_device(const struct rdma_cm_id *id, int index)
{
	assert_non_null(id->verbs);
	assert_string_equal(ibv_get_device_name(id->verbs->device), names[index]);
}

static void connect_and_exchange(struct cm_fixture *cm, int client_index, int server_index)
{
	cm_fixture_connect(cm);
	expect_on_device(cm->client, client_index);
	expect_on_device(cm->server, server_index);
	exchange(&cm->a, &cm->b, BUFFER_BYTES, 0);
	must(rdma_disconnect(cm->client));
	expect_cm_event(cm->server->channel, DISCONNECTED, 0);
	detach_end(cm->client, &cm->a);
	detach_end(cm->server, &cm->b);
	destroy_id(&cm->client);
	destroy_id(&cm->server);
}

static void a_wildcard_listener_serves_every_device(void **state)
{
	struct cm_fixture *cm = *state;

	cm->listener = listen_at(cm->server_channel, "0.0.0.0", 0);
	for (int i = DEVICES; i-- > 0;) {
		cm->client = new_id(cm->client_channel, RDMA_PS_TCP);
		resolve_peer(cm->client, addresses[i], port_of(cm->listener));
		connect_and_exchange(cm, i, i);
	}
}

static void a_destroyed_wildcard_listener_leaves_its_port_on_every_device(void **state)
{
	struct cm_fixture *cm = *state;

	cm->listener = listen_at(cm->server_channel, "0.0.0.0", 0);

	uint16_t port = port_of(cm->listener);

	destroy_id(&cm->listener);
	cm->client = request_connection(cm->client_channel, addresses[1], port);
	expect_cm_event(cm->client_channel, REJECTED, REJECTED_NO_LISTENER);
	destroy_id(&cm->client);
	cm->listener = listen_at(cm->server_channel, addresses[1], port);
	cm->client = new_id(cm->client_channel, RDMA_PS_TCP);
	resolve_peer(cm->client, addresses[1], port);
	connect_and_exchange(cm, 1, 1);
}

static void a_failed_bind_does_not_leave_a_wildcard_listener_on_another_device(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_cm_id *holder = listen_at(cm->server_channel, addresses[1], 0);

	cm->listener = new_id(cm->server_channel, RDMA_PS_TCP);
	must_fail(rdma_bind_addr(cm->listener, address_of(addresses[1], port_of(holder))),
		  EADDRINUSE);
	destroy_id(&holder);
	must(rdma_listen(cm->listener, 0));
	cm->client = new_id(cm->client_channel, RDMA_PS_TCP);
	resolve_peer(cm->client, "127.0.1.1", port_of(cm->listener));
	connect_and_exchange(cm, 0, 0);
}

static void a_bound_address_picks_the_device(void **state)
{
	struct cm_fixture *cm = *state;

	cm->listener = listen_at(cm->server_channel, addresses[2], 0);
	expect_on_device(cm->listener, 2);
	cm->client = new_id(cm->client_channel, RDMA_PS_TCP);
	must(rdma_bind_addr(cm->client, address_of(addresses[1], 0)));
	resolve_peer(cm->client, addresses[2], port_of(cm->listener));
	connect_and_exchange(cm, 1, 2);
}

static void an_id_keeps_its_port_when_its_route_picks_a_device(void **state)
{
	struct cm_fixture *cm = *state;

	cm->listener = listen_at(cm->server_channel, addresses[2], 0);
	cm->client = new_id(cm->client_channel, RDMA_PS_TCP);
	must(rdma_bind_addr(cm->client, address_of("0.0.0.0", 0)));

	uint16_t port = port_of(cm->client);

	resolve_peer(cm->client, addresses[2], port_of(cm->listener));
	assert_int_equal(port_of(cm->client), port);
	connect_and_exchange(cm, 2, 2);
}

static void a_wildcard_listener_migrates_with_all_its_devices(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_event_channel *first = new_channel();

	cm->listener = listen_at(first, "0.0.0.0", 0);
	must(rdma_migrate_id(cm->listener, cm->server_channel));
	rdma_destroy_event_channel(first);
	cm->client = new_id(cm->client_channel, RDMA_PS_TCP);
	resolve_peer(cm->client, addresses[2], port_of(cm->listener));
	connect_and_exchange(cm, 2, 2);
}

static void an_address_that_no_device_owns_is_explained(void **state)
{
	struct cm_fixture *cm = *state;

	cm->client = new_id(cm->client_channel, RDMA_PS_TCP);
	must(rdma_resolve_addr(cm->client, NULL, address_of("127.0.0.4", 7000), TIMEOUT_MS));
	expect_cm_event(cm->client_channel, ADDR_ERROR, -ENODEV);
	expect_explanation("127.0.0.4 is an address of this host, but no softnic device owns it");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		NO_DEVICE_TEST(a_request_that_has_arrived_is_answered_before_its_qp_stops),
		NO_DEVICE_TEST(each_device_has_its_own_guid_and_gid),
		NO_DEVICE_TEST(only_the_devices_that_carry_traffic_count_it),
		NO_DEVICE_TEST(threads_drive_all_devices_at_once),
		NO_DEVICE_TEST(a_key_of_one_device_is_unknown_to_another),
		NO_DEVICE_TEST(a_datagram_to_the_gid_of_another_device_is_dropped),
		NO_DEVICE_TEST(a_device_stays_alive_while_others_close_and_descriptors_move),
		NO_DEVICE_TEST(a_forked_child_opens_devices_of_its_own),
		NO_DEVICE_TEST(the_process_ends_with_the_programs_last_thread),
		NO_DEVICE_TEST(a_success_on_any_device_drops_a_held_explanation),
		NO_DEVICE_TEST(no_device_opens_on_descriptors_that_a_bare_call_has_closed),
		/* These come last, as librdmacm keeps the devices open. */
		CM_TEST(a_wildcard_listener_serves_every_device),
		CM_TEST(a_destroyed_wildcard_listener_leaves_its_port_on_every_device),
		CM_TEST(a_failed_bind_does_not_leave_a_wildcard_listener_on_another_device),
		CM_TEST(a_bound_address_picks_the_device),
		CM_TEST(an_id_keeps_its_port_when_its_route_picks_a_device),
		CM_TEST(a_wildcard_listener_migrates_with_all_its_devices),
		CM_TEST(an_address_that_no_device_owns_is_explained),
	};

	setenv("SOFTNIC_DEVICES", "3", true);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
