/*
 * rdma_cm between processes: one port space, fork, and sudden exits. librdmacm keeps the device
 * open once it has used it, so each test runs in children of a process that never has.
 */
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/verbs/cm.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a parameter, not an expression */
#define NO_ARG __attribute__((unused)) void *arg

/* What the processes of a test tell each other. */
static struct shared {
	_Atomic uint16_t port;
	_Atomic pid_t victim;
} * shared;

static void run_in_child(void (*body)(void *arg))
{
	*shared = (struct shared){ 0 };
	assert_int_equal(child_wait(child_start(body, NULL)), 0);
}

/* The victim is forked first, so that it inherits nothing of RDMA. */
static void start_victim(void (*body)(void *arg))
{
	shared->victim = child_start(body, NULL);
}

static void kill_victim(void)
{
	must(kill(shared->victim, SIGKILL));
	assert_true(WIFSIGNALED(child_wait(shared->victim)));
}

static void listen_until_killed(NO_ARG)
{
	shared->port = port_of(listen_at(new_channel(), "127.0.0.1", 0));
	pause();
}

static void contend_for_a_port(NO_ARG)
{
	start_victim(listen_until_killed);
	await(shared->port, "the other process does not listen");

	struct rdma_cm_id *id = new_id(new_channel(), RDMA_PS_TCP);

	must_fail(rdma_bind_addr(id, address_of("127.0.0.1", shared->port)), EADDRINUSE);
	must_fail(rdma_bind_addr(id, address_of("0.0.0.0", shared->port)), EADDRNOTAVAIL);
	kill_victim();
	must(rdma_bind_addr(id, address_of("127.0.0.1", shared->port)));
	must(rdma_listen(id, 0));
}

static void a_port_is_taken_for_all_processes_until_its_owner_dies(NO_STATE)
{
	run_in_child(contend_for_a_port);
}

static void connect_until_killed(NO_ARG)
{
	await(shared->port, "the other process does not listen");

	struct rdma_cm_id *id = request_connection(new_channel(), "127.0.0.1", shared->port);

	expect_cm_event(id->channel, CONNECT_RESPONSE, 0);
	must(rdma_establish(id));
	pause();
}

static struct rdma_event_channel *take_victims_request(struct rdma_cm_id **request)
{
	start_victim(connect_until_killed);

	struct rdma_event_channel *channel = new_channel();

	shared->port = port_of(listen_at(channel, "127.0.0.1", 0));
	*request = expect_cm_event(channel, CONNECT_REQUEST, 0).event.id;
	return channel;
}

static void outlive_a_peer(NO_ARG)
{
	struct rdma_cm_id *request;
	struct rdma_event_channel *channel = take_victims_request(&request);

	must(rdma_accept(request, &(struct rdma_conn_param){ .qp_num = 2 }));
	expect_cm_event(channel, ESTABLISHED, 0);
	kill_victim();
	expect_cm_event(channel, DISCONNECTED, 0);
}

static void a_killed_process_disconnects_its_peers(NO_STATE)
{
	run_in_child(outlive_a_peer);
}

static void accept_a_stopped_peer(NO_ARG)
{
	struct rdma_cm_id *request;
	struct rdma_event_channel *channel = take_victims_request(&request);

	must(kill(shared->victim, SIGSTOP));
	assert_true(WIFSTOPPED(child_wait(shared->victim)));
	must(rdma_accept(request, &(struct rdma_conn_param){ .qp_num = 2 }));
	kill_victim();
	expect_cm_event(channel, REJECTED, REJECTED_BY_TIMEOUT);
}

static void a_process_killed_in_the_handshake_rejects(NO_STATE)
{
	run_in_child(accept_a_stopped_peer);
}

static void accept_too_late(NO_ARG)
{
	struct rdma_event_channel *channel = new_channel();

	shared->port = port_of(listen_at(channel, "127.0.0.1", 0));
	must(raise(SIGSTOP));
	must(rdma_accept(expect_cm_event(channel, CONNECT_REQUEST, 0).event.id,
			 &(struct rdma_conn_param){ .qp_num = 2 }));
	expect_cm_event(channel, REJECTED, REJECTED_BY_PROGRAM);
}

static void abandon_a_stopped_listener(NO_ARG)
{
	start_victim(accept_too_late);
	assert_true(WIFSTOPPED(child_wait(shared->victim)));

	struct rdma_event_channel *channel = new_channel();

	must(rdma_destroy_id(request_connection(channel, "127.0.0.1", shared->port)));
	/* The daemon keeps the order, so this shows that it has found nobody for the REJ. */
	request_connection(channel, "127.0.0.1", port_of(listen_at(channel, "127.0.0.1", 0)));
	expect_cm_event(channel, CONNECT_REQUEST, 0);
	must(kill(shared->victim, SIGCONT));
	assert_int_equal(child_wait(shared->victim), 0);
}

static void a_listener_that_missed_the_withdrawal_is_still_rejected(NO_STATE)
{
	run_in_child(abandon_a_stopped_listener);
}

static void misuse_what_was_inherited(void *arg)
{
	struct cm_fixture *cm = arg;

	must_fail(rdma_listen(cm->listener, 0), EIO);
	expect_explanation("belongs to the parent");
	rdma_destroy_event_channel(cm->server_channel);
	listen_at(new_channel(), "127.0.0.1", 0);
}

static void fork_while_connected(NO_ARG)
{
	struct cm_fixture cm = { .client_channel = new_channel(), .server_channel = new_channel() };

	cm_fixture_prepare(&cm);
	cm_fixture_connect(&cm);
	assert_int_equal(child_wait(child_start(misuse_what_was_inherited, &cm)), 0);
	exchange(&cm.a, &cm.b, KIB, 0);
	/* The daemon has seen the child end by the time that it passes this request on. */
	request_connection(cm.client_channel, "127.0.0.1", port_of(cm.listener));
	expect_cm_event(cm.server_channel, CONNECT_REQUEST, 0);
	assert_false(is_readable(cm.client_channel->fd, 0));
}

static void a_forked_child_leaves_its_parents_ids_alone(NO_STATE)
{
	run_in_child(fork_while_connected);
}

/* The device's descriptors get the numbers of channels that were never seen to close. */
static void start_afresh_after_closefrom(NO_ARG)
{
	int first = new_channel()->fd;

	for (int i = 0; i < 8; i++)
		new_channel();
	closefrom(first);

	/* A wildcard opens no device, so the device ends with this channel. */
	struct rdma_cm_id *id = listen_at(new_channel(), "0.0.0.0", 0);

	assert_int_not_equal(port_of(id), 0);
	rdma_destroy_event_channel(id->channel);
}

static void channels_may_vanish_without_close(NO_STATE)
{
	run_in_child(start_afresh_after_closefrom);
}

static int map_notes(NO_STATE)
{
	shared = map_shared(sizeof(*shared));
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		NO_DEVICE_TEST(a_port_is_taken_for_all_processes_until_its_owner_dies),
		NO_DEVICE_TEST(a_killed_process_disconnects_its_peers),
		NO_DEVICE_TEST(a_process_killed_in_the_handshake_rejects),
		NO_DEVICE_TEST(a_listener_that_missed_the_withdrawal_is_still_rejected),
		NO_DEVICE_TEST(a_forked_child_leaves_its_parents_ids_alone),
		NO_DEVICE_TEST(channels_may_vanish_without_close),
	};

	return cmocka_run_group_tests_name("cm_process", tests, map_notes, NULL);
}
