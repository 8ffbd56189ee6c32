/* An rdma_cm event channel must behave as the kernel's descriptor does. */
#include <fcntl.h>
#include <pthread.h>
#include <rdma/rdma_cma_abi.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "tests/harness/verbs/cm.h"

/* Return a new id that has an unread ADDR_RESOLVED event. */
static struct rdma_cm_id *with_event(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id = new_id(channel, RDMA_PS_TCP);

	must(rdma_resolve_addr(id, NULL, address_of("127.0.0.1", 1), 1000));
	return id;
}

static void it_is_readable_exactly_while_it_has_events(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_cm_event *event;

	must(fcntl(cm->client_channel->fd, F_SETFL, O_NONBLOCK));
	must_fail(rdma_get_cm_event(cm->client_channel, &event), EAGAIN);
	cm->client = with_event(cm->client_channel);
	cm->server = with_event(cm->client_channel);
	assert_ptr_equal(expect_cm_event(cm->client_channel, ADDR_RESOLVED, 0).event.id,
			 cm->client);
	assert_true(is_readable(cm->client_channel->fd, 0));
	destroy_id(&cm->server);
	assert_false(is_readable(cm->client_channel->fd, 0));
	must_fail(rdma_get_cm_event(cm->client_channel, &event), EAGAIN);
}

static void each_event_is_an_edge(void **state)
{
	struct cm_fixture *cm = *state;
	struct epoll_event edge = { .events = EPOLLIN | EPOLLET };
	int set = epoll_create1(0);

	must(epoll_ctl(set, EPOLL_CTL_ADD, cm->client_channel->fd, &edge));
	cm->client = with_event(cm->client_channel);
	assert_int_equal(epoll_wait(set, &edge, 1, 0), 1);
	assert_int_equal(epoll_wait(set, &edge, 1, 0), 0);
	cm->server = with_event(cm->client_channel);
	assert_int_equal(epoll_wait(set, &edge, 1, 0), 1);
	close(set);
}

struct waiter {
	struct rdma_event_channel *channel;
	pthread_t thread;
	_Atomic pid_t tid;
	int err;
};

static void *wait_for_event(void *arg)
{
	struct waiter *waiter = arg;
	struct rdma_cm_event *event;

	waiter->tid = gettid();
	waiter->err = rdma_get_cm_event(waiter->channel, &event) ? errno : rdma_ack_cm_event(event);
	return NULL;
}

/* rdma_get_cm_event() follows an event with a query, which would race with a close(). */
static void *wait_with_one_command(void *arg)
{
	struct waiter *waiter = arg;
	struct ucma_abi_event_resp response;
	const struct ucma_abi_get_event command = {
		.cmd = UCMA_CMD_GET_EVENT,
		.in = sizeof(command) - sizeof(struct ucma_abi_cmd_hdr),
		.out = sizeof(response),
		.response = (uintptr_t)&response,
	};

	waiter->tid = gettid();
	waiter->err = write(waiter->channel->fd, &command, sizeof(command)) < 0 ? errno : 0;
	return NULL;
}

static bool is_asleep(pid_t tid)
{
	char path[64], state = 0;

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", tid);

	FILE *file = fopen(path, "r");
	bool asleep = file && fscanf(file, "%*d %*s %c", &state) == 1 && state == 'S';

	if (file)
		fclose(file);
	return asleep;
}

static void start_waiter_in(void *(*wait)(void *), struct waiter *waiter,
			    struct rdma_event_channel *channel)
{
	*waiter = (struct waiter){ .channel = channel };
	must(pthread_create(&waiter->thread, NULL, wait, waiter));
	await(is_asleep(waiter->tid), "the thread does not block");
}

static void start_waiter(struct waiter *waiter, struct rdma_event_channel *channel)
{
	start_waiter_in(wait_for_event, waiter, channel);
}

static int finish_waiter(struct waiter *waiter)
{
	await(!pthread_tryjoin_np(waiter->thread, NULL), "the thread still waits");
	return waiter->err;
}

static atomic_int signals_seen;

static void count_signal(int number)
{
	signals_seen += number == SIGUSR1;
}

static void interrupt(struct waiter *waiter, int flags)
{
	signals_seen = 0;
	must(sigaction(SIGUSR1,
		       &(struct sigaction){ .sa_handler = count_signal, .sa_flags = flags }, NULL));
	must(pthread_kill(waiter->thread, SIGUSR1));
	await(signals_seen, "the handler does not run");
}

static void a_signal_ends_the_wait_unless_it_restarts(void **state)
{
	struct cm_fixture *cm = *state;
	struct waiter waiter;

	start_waiter(&waiter, cm->client_channel);
	interrupt(&waiter, 0);
	assert_int_equal(finish_waiter(&waiter), EINTR);
	start_waiter(&waiter, cm->client_channel);
	interrupt(&waiter, SA_RESTART);
	cm->client = with_event(cm->client_channel);
	assert_int_equal(finish_waiter(&waiter), 0);
}

static void a_cancelled_waiter_takes_nothing_with_it(void **state)
{
	struct cm_fixture *cm = *state;
	struct waiter waiter;
	void *result;

	cm->server = new_id(cm->client_channel, RDMA_PS_TCP);
	start_waiter(&waiter, cm->client_channel);
	must(pthread_cancel(waiter.thread));
	must(pthread_join(waiter.thread, &result));
	assert_ptr_equal(result, PTHREAD_CANCELED);
	cm->client = with_event(cm->client_channel);
	expect_cm_event(cm->client_channel, ADDR_RESOLVED, 0);
}

static void two_events_wake_two_waiters(void **state)
{
	struct cm_fixture *cm = *state;

	for (int i = 0; i < 50; i++) {
		struct waiter waiters[2];

		for_each_row(waiter, waiters)
			start_waiter(waiter, cm->client_channel);
		cm->client = with_event(cm->client_channel);
		cm->server = with_event(cm->client_channel);
		for_each_row(waiter, waiters)
			assert_int_equal(finish_waiter(waiter), 0);
		destroy_id(&cm->client);
		destroy_id(&cm->server);
	}
}

/* rping does this at its end. Destroying the idle ids takes long enough for the waiter to wake. */
static void a_woken_waiter_stays_blocked_if_its_channel_is_closed(NO_STATE)
{
	for (int round = 0; round < 10; round++) {
		struct rdma_event_channel *channel = new_channel();
		struct waiter waiter;
		void *result = NULL;

		for (int i = 0; i < 500; i++)
			new_id(channel, RDMA_PS_TCP);
		start_waiter_in(wait_with_one_command, &waiter, channel);
		with_event(channel);
		close(channel->fd);
		sleep_ms(2);
		must(pthread_cancel(waiter.thread));
		must(pthread_join(waiter.thread, &result));
		require(result == PTHREAD_CANCELED || !waiter.err, "its wait ended with: %s",
			strerror(waiter.err));
	}
}

static void a_listener_migrates_with_its_unread_requests(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_event_channel *third = new_channel();

	cm->listener = listen_at(third, "127.0.0.1", 0);
	cm->client = request_connection(cm->client_channel, "127.0.0.1", port_of(cm->listener));
	assert_true(is_readable(third->fd, TIMEOUT_MS));
	must(rdma_migrate_id(cm->listener, cm->server_channel));
	assert_false(is_readable(third->fd, 0));
	rdma_destroy_event_channel(third);
	cm_fixture_get_request(cm);
	must(rdma_accept(cm->server, &(struct rdma_conn_param){ .qp_num = 2 }));
	expect_cm_event(cm->client_channel, CONNECT_RESPONSE, 0);
	must(rdma_establish(cm->client));
	expect_cm_event(cm->server_channel, ESTABLISHED, 0);
}

static void a_destroyed_listener_rejects_its_unread_requests(void **state)
{
	struct cm_fixture *cm = *state;

	cm->listener = listen_at(cm->server_channel, "127.0.0.1", 0);
	cm->client = request_connection(cm->client_channel, "127.0.0.1", port_of(cm->listener));
	assert_true(is_readable(cm->server_channel->fd, TIMEOUT_MS));
	destroy_id(&cm->listener);
	assert_false(is_readable(cm->server_channel->fd, 0));
	expect_cm_event(cm->client_channel, REJECTED, REJECTED_BY_PROGRAM);
}

static void closing_a_channel_ends_its_ids(void **state)
{
	struct cm_fixture *cm = *state;

	cm_fixture_prepare(cm);
	cm_fixture_connect(cm);

	uint16_t port = port_of(cm->listener);

	detach_end(cm->server, &cm->b);
	cm->server = NULL;
	rdma_destroy_event_channel(cm->server_channel);
	cm->server_channel = new_channel();
	expect_cm_event(cm->client_channel, DISCONNECTED, 0);
	cm->listener = listen_at(cm->server_channel, "127.0.0.1", port);
}

static void channels_leave_no_descriptors(void **state)
{
	struct cm_fixture *cm = *state;

	cm_fixture_prepare(cm);

	unsigned int before = count_descriptors();

	for (int i = 0; i < 100; i++) {
		struct rdma_event_channel *channel = new_channel();
		struct rdma_cm_id *id = with_event(channel);

		must(rdma_migrate_id(id, NULL));
		rdma_destroy_event_channel(channel);
		destroy_id(&id);
	}
	assert_int_equal(count_descriptors(), before);
}

static void a_file_that_takes_a_channels_number_is_a_file(void **state)
{
	struct cm_fixture *cm = *state;
	int fds[2];
	char byte = 0;

	must(pipe(fds));
	assert_int_equal(dup2(fds[1], cm->server_channel->fd), cm->server_channel->fd);
	assert_int_equal(write(cm->server_channel->fd, "x", 1), 1);
	assert_int_equal(read(fds[0], &byte, 1), 1);
	assert_int_equal(byte, 'x');
	close(fds[0]);
	close(fds[1]);
}

static void a_channel_that_is_overwritten_ends_its_ids(void **state)
{
	struct cm_fixture *cm = *state;
	int fd = cm->server_channel->fd;

	cm_fixture_prepare(cm);
	must_fail(dup2(-1, fd), EBADF);
	assert_int_equal(dup2(fd, fd), fd);
	cm_fixture_connect(cm);
	detach_end(cm->server, &cm->b);
	cm->server = cm->listener = NULL;
	assert_int_equal(dup2(STDIN_FILENO, fd), fd);
	expect_cm_event(cm->client_channel, DISCONNECTED, 0);
}

/* A launcher does this before it calls exec. */
static void *destroy_client(void *cm)
{
	destroy_id(&((struct cm_fixture *)cm)->client);
	return NULL;
}

static void destroy_waits_for_the_acknowledgement_and_says_so(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_cm_event *event;
	pthread_t destroyer;

	cm->client = with_event(cm->client_channel);
	must(rdma_get_cm_event(cm->client_channel, &event));
	must(pthread_create(&destroyer, NULL, destroy_client, cm));
	expect_explanation("rdma_destroy_id waits for rdma_ack_cm_event: 1 of");
	assert_int_equal(pthread_tryjoin_np(destroyer, NULL), EBUSY);
	must(rdma_ack_cm_event(event));
	must(pthread_join(destroyer, NULL));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CM_TEST(it_is_readable_exactly_while_it_has_events),
		CM_TEST(each_event_is_an_edge),
		CM_TEST(a_signal_ends_the_wait_unless_it_restarts),
		CM_TEST(a_cancelled_waiter_takes_nothing_with_it),
		CM_TEST(two_events_wake_two_waiters),
		cmocka_unit_test(a_woken_waiter_stays_blocked_if_its_channel_is_closed),
		CM_TEST(a_listener_migrates_with_its_unread_requests),
		CM_TEST(a_destroyed_listener_rejects_its_unread_requests),
		CM_TEST(closing_a_channel_ends_its_ids),
		CM_TEST(channels_leave_no_descriptors),
		CM_TEST(a_file_that_takes_a_channels_number_is_a_file),
		CM_TEST(a_channel_that_is_overwritten_ends_its_ids),
		CM_TEST(destroy_waits_for_the_acknowledgement_and_says_so),
	};

	return cmocka_run_group_tests_name("cm_channel", tests, NULL, NULL);
}
