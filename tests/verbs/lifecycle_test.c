/* What a program may do while its traffic flows: run others, end threads, take signals, destroy. */
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/verbs/cm.h"

static void in_a_child(void (*body)(void *arg), void *arg)
{
	assert_int_equal(child_wait(child_start(body, arg)), 0);
}

/* This script fails if it has inherited a socket or any other descriptor of the NIC's. */
static char script[] = "! ls -l /proc/self/fd | grep -E 'socket:|anon_inode:|memfd:softnic'";
static char *const command[] = { "/bin/sh", "-c", script, NULL };

static int run_by_fork(void)
{
	pid_t pid = fork();

	if (!pid)
		_exit(execv(command[0], command));
	return child_wait(pid);
}

static int run_by_spawn(void)
{
	pid_t pid;

	assert_int_equal(posix_spawn(&pid, command[0], NULL, NULL, command, environ), 0);
	return child_wait(pid);
}

static int run_by_system(void)
{
	return system(script);
}

static void run_programs(void *arg)
{
	static int (*const ways[])(void) = { run_by_fork, run_by_spawn, run_by_system };
	struct cm_fixture cm = { .client_channel = new_channel(), .server_channel = new_channel() };

	(void)arg;
	cm_fixture_prepare(&cm);
	cm_fixture_connect(&cm);
	for_each_row(run, ways) {
		memset(cm.a.buffer, 1 + (run - ways), BUFFER_BYTES);
		post_recv(&cm.b, BUFFER_BYTES);
		post_send(&cm.a, BUFFER_BYTES, 0);
		assert_int_equal((*run)(), 0);
		expect_completion(&cm.b, IBV_WC_SUCCESS);
		expect_completion(&cm.a, IBV_WC_SUCCESS);
		expect_filled(cm.b.buffer, BUFFER_BYTES, 1 + (run - ways));
	}
	assert_false(is_readable(cm.client_channel->fd, 0) ||
		     is_readable(cm.server_channel->fd, 0));
}

static void programs_that_it_runs_inherit_nothing_and_disturb_nothing(NO_STATE)
{
	in_a_child(run_programs, NULL);
}

static void exec_while_connected(void *port)
{
	struct rdma_cm_id *id = request_connection(new_channel(), "127.0.0.1", *(uint16_t *)port);

	expect_cm_event(id->channel, CONNECT_RESPONSE, 0);
	must(rdma_establish(id));
	execl("/bin/sleep", "sleep", "60", NULL);
}

static void outlive_an_exec(void *arg)
{
	uint16_t *port = map_shared(sizeof(*port));
	struct rdma_event_channel *channel = new_channel();

	(void)arg;
	*port = port_of(listen_at(channel, "127.0.0.1", 0));

	pid_t pid = child_start(exec_while_connected, port);

	must(rdma_accept(expect_cm_event(channel, CONNECT_REQUEST, 0).event.id,
			 &(struct rdma_conn_param){ .qp_num = 2 }));
	expect_cm_event(channel, ESTABLISHED, 0);
	expect_cm_event(channel, DISCONNECTED, 0);
	must(kill(pid, SIGKILL));
	assert_int_equal(child_wait(pid), SIGKILL);
}

static void exec_disconnects_the_peers(NO_STATE)
{
	in_a_child(outlive_an_exec, NULL);
}

static void *open_and_post(void *arg)
{
	struct fixture *fixture = arg;

	fixture_open(fixture);
	fixture_connect_pair(fixture, NULL, NULL);
	memset(fixture->a.buffer, 0x5a, BUFFER_BYTES);
	post_send(&fixture->a, BUFFER_BYTES, 0);
	return NULL;
}

static void the_device_and_a_request_outlive_the_thread_that_made_them(NO_STATE)
{
	struct fixture fixture;
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, open_and_post, &fixture), 0);
	assert_int_equal(pthread_join(thread, NULL), 0);
	post_recv(&fixture.b, BUFFER_BYTES);
	expect_completion(&fixture.b, IBV_WC_SUCCESS);
	expect_completion(&fixture.a, IBV_WC_SUCCESS);
	expect_filled(fixture.b.buffer, BUFFER_BYTES, 0x5a);
	fixture_close(&fixture);
}

static _Atomic unsigned int signals_taken, signals_on_other_threads;

/* This handler calls hooked functions, as the handlers of event loops do. */
static void on_tick(int number)
{
	int saved_errno = errno;

	(void)number;
	signals_taken++;
	signals_on_other_threads += gettid() != getpid();
	(void)!write(-1, "", 1);
	close(-1);
	errno = saved_errno;
}

static void await_cm_event_despite_signals(struct rdma_event_channel *channel,
					   enum rdma_cm_event_type type, bool restarts,
					   struct rdma_cm_id **id)
{
	struct rdma_cm_event *event;

	while (rdma_get_cm_event(channel, &event))
		require(errno == EINTR && !restarts, "rdma_get_cm_event: %s", strerror(errno));
	assert_string_equal(rdma_event_str(event->event), rdma_event_str(type));
	*id = event->id;
	must(rdma_ack_cm_event(event));
}

static void connect_and_exchange(bool restarts)
{
	struct cm_fixture cm = { .client_channel = new_channel(), .server_channel = new_channel() };
	void *state = &cm;

	cm_fixture_prepare(&cm);
	attach_end(cm.client, &cm.a);
	must(rdma_connect(cm.client, NULL));
	await_cm_event_despite_signals(cm.server_channel, RDMA_CM_EVENT_CONNECT_REQUEST, restarts,
				       &cm.server);
	attach_end(cm.server, &cm.b);
	must(rdma_accept(cm.server, NULL));
	await_cm_event_despite_signals(cm.client_channel, RDMA_CM_EVENT_ESTABLISHED, restarts,
				       &cm.client);
	await_cm_event_despite_signals(cm.server_channel, RDMA_CM_EVENT_ESTABLISHED, restarts,
				       &cm.server);
	for (int i = 0; i < 20; i++)
		exchange(&cm.a, &cm.b, BUFFER_BYTES >> i % 10, 0);
	cm_fixture_teardown(&state);
}

static void connect_under_signals(void *flags)
{
	const struct itimerspec often = { { 0, 100000 }, { 0, 100000 } };
	struct sigaction action = { .sa_handler = on_tick, .sa_flags = *(int *)flags };
	struct sigevent tick = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 };
	timer_t timer;

	must(sigaction(SIGUSR1, &action, NULL));
	must(timer_create(CLOCK_MONOTONIC, &tick, &timer));
	must(timer_settime(timer, 0, &often, NULL));
	for (int round = 0; round < 5 || signals_taken < 500; round++) {
		struct fixture fixture;

		fixture_open(&fixture);
		fixture_close(&fixture);
		connect_and_exchange(action.sa_flags & SA_RESTART);
	}
	assert_int_equal(signals_on_other_threads, 0);
}

static void a_storm_of_signals_fails_no_call(NO_STATE)
{
	in_a_child(connect_under_signals, &(int){ 0 });
	in_a_child(connect_under_signals, &(int){ SA_RESTART });
}

enum {
	STREAM_DEPTH = 16
};

struct stream {
	struct address target, source;
	_Atomic bool source_is_ready, target_is_ready;
	_Atomic unsigned int completed;
	_Atomic enum ibv_wc_status failure;
};

/* Post WRITEs and READs until one fails, after which all others must be flushed. */
static void stream_until_failure(void *arg)
{
	struct stream *stream = arg;
	struct fixture fixture;
	struct ibv_wc wc = { 0 };

	fixture_open(&fixture);
	end_open(&fixture.a, fixture.pd, NULL);
	stream->source = end_address(&fixture.a);
	stream->source_is_ready = true;
	await(stream->target_is_ready, "the target did not connect");
	end_to_rtr(&fixture.a, stream->target);
	assert_int_equal(ibv_modify_qp(fixture.a.qp,
				       &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS,
							      .sq_psn = FIRST_PSN,
							      .timeout = 12,
							      .retry_cnt = 3,
							      .max_rd_atomic = 4 },
				       IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
					       IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					       IBV_QP_MAX_QP_RD_ATOMIC),
			 0);
	memset(fixture.a.buffer, 0x5a, BUFFER_BYTES);
	for (unsigned int posted = 0; !wc.status;
	     stream->completed += ibv_poll_cq(fixture.a.cq, 1, &wc))
		for (; posted < stream->completed + STREAM_DEPTH; posted++)
			post_remote(&fixture.a,
				    posted % 3 == 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
				    stream->target, BUFFER_BYTES);
	for (int i = 1; i < STREAM_DEPTH; i++)
		expect_completion(&fixture.a, IBV_WC_WR_FLUSH_ERR);
	expect_filled(fixture.a.buffer, BUFFER_BYTES, 0x5a);
	stream->failure = wc.status;
	assert_int_not_equal(claim_all_explanations(""), 0);
}

static void deregister(struct fixture *fixture)
{
	assert_int_equal(ibv_dereg_mr(fixture->a.mr), 0);
}

static void destroy_qp(struct fixture *fixture)
{
	assert_int_equal(ibv_destroy_cq(fixture->a.cq), EBUSY);
	assert_int_equal(ibv_dealloc_pd(fixture->pd), EBUSY);
	assert_int_equal(ibv_destroy_qp(fixture->a.qp), 0);
}

static void reset_qp(struct fixture *fixture)
{
	assert_int_equal(ibv_modify_qp(fixture->a.qp,
				       &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
				       IBV_QP_STATE),
			 0);
}

static void close_device(struct fixture *fixture)
{
	assert_int_equal(ibv_close_device(fixture->context), 0);
	fixture->context = NULL;
}

static const struct destruction {
	void (*destroy)(struct fixture *fixture);
	enum ibv_wc_status failure;
} destructions[] = {
	{ deregister, IBV_WC_REM_ACCESS_ERR },
	{ destroy_qp, IBV_WC_RETRY_EXC_ERR },
	{ reset_qp, IBV_WC_RETRY_EXC_ERR },
	{ close_device, IBV_WC_RETRY_EXC_ERR },
};

static void destroy_a_target(const struct destruction *destruction)
{
	struct stream *stream = map_shared(sizeof(*stream));
	pid_t source = child_start(stream_until_failure, stream);
	struct fixture fixture;

	fixture_open(&fixture);
	end_open(&fixture.a, fixture.pd, NULL);
	await(stream->source_is_ready, "the source did not start");
	end_connect(&fixture.a, stream->source);
	stream->target = end_address(&fixture.a);
	stream->target_is_ready = true;
	await(stream->completed > 2 * STREAM_DEPTH, "no traffic flows");
	destruction->destroy(&fixture);
	/* Once the call has returned, the memory is the program's again. */
	memset(fixture.a.buffer, 0xee, BUFFER_BYTES);
	assert_int_equal(child_wait(source), 0);
	expect_filled(fixture.a.buffer, BUFFER_BYTES, 0xee);
	assert_string_equal(ibv_wc_status_str(stream->failure),
			    ibv_wc_status_str(destruction->failure));
	fixture_close(&fixture);
	claim_all_explanations("");
	munmap(stream, sizeof(*stream));
}

static void a_target_that_is_destroyed_under_traffic_is_left_alone(NO_STATE)
{
	for_each_row(destruction, destructions)
		destroy_a_target(destruction);
}

static void a_source_that_is_destroyed_under_traffic_is_left_alone(void **state)
{
	struct fixture *fixture = *state;

	for (int round = 0; round < 20; round++) {
		fixture_connect_pair(fixture, NULL, NULL);
		for (int i = 0; i < STREAM_DEPTH; i++)
			post_remote(&fixture->a, IBV_WR_RDMA_READ, end_address(&fixture->b),
				    BUFFER_BYTES);
		for (int i = 0; i < round % 4; i++)
			expect_completion(&fixture->a, IBV_WC_SUCCESS);
		assert_int_equal(ibv_destroy_qp(fixture->a.qp), 0);
		fixture->a.qp = NULL;
		memset(fixture->a.buffer, 0xee, BUFFER_BYTES);
		sleep_ms(1);
		expect_filled(fixture->a.buffer, BUFFER_BYTES, 0xee);
		end_close(&fixture->a);
		end_close(&fixture->b);
	}
	fixture_connect_pair(fixture, NULL, NULL);
	exchange(&fixture->a, &fixture->b, BUFFER_BYTES, 0);
}

static void a_qp_past_the_devices_limit_is_refused(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_cq *cq = ibv_create_cq(fixture->context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .send_cq = cq, .recv_cq = cq };
	struct ibv_device_attr device;
	struct ibv_qp *qp = NULL;

	assert_int_equal(ibv_query_device(fixture->context, &device), 0);
	for (int i = 0; i < device.max_qp; i++)
		assert_non_null(qp = ibv_create_qp(fixture->pd, &attr));
	assert_null(ibv_create_qp(fixture->pd, &attr));
	assert_int_equal(errno, ENOMEM);
	expect_explanation("QPs, which is its limit");
	assert_int_equal(ibv_destroy_qp(qp), 0);
	assert_non_null(ibv_create_qp(fixture->pd, &attr));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		NO_DEVICE_TEST(programs_that_it_runs_inherit_nothing_and_disturb_nothing),
		NO_DEVICE_TEST(exec_disconnects_the_peers),
		NO_DEVICE_TEST(a_storm_of_signals_fails_no_call),
		NO_DEVICE_TEST(the_device_and_a_request_outlive_the_thread_that_made_them),
		NO_DEVICE_TEST(a_target_that_is_destroyed_under_traffic_is_left_alone),
		DEVICE_TEST(a_source_that_is_destroyed_under_traffic_is_left_alone),
		DEVICE_TEST(a_qp_past_the_devices_limit_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
