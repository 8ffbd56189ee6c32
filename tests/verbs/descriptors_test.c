/* Programs that close every descriptor, and then use the numbers for their own files. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/verbs/cm.h"

enum {
	FIRST_FD = 3,
	ALL_FDS = 1024,
	CANARY_BYTES = 8,
	FIRST_HIGH_FD = 768,
	TAKEN_FDS = 100,
	HOST_SHM_MOVES = 200
};

static void close_one_by_one(void)
{
	for (int fd = FIRST_FD; fd < ALL_FDS; fd++)
		close(fd);
}

static void close_from(void)
{
	closefrom(FIRST_FD);
}

static void close_the_range(void)
{
	must(close_range(FIRST_FD, ~0U, 0));
}

static void overwrite_each(void)
{
	for (int fd = FIRST_FD; fd < ALL_FDS; fd++) {
		assert_int_equal(fd % 2 ? dup2(STDIN_FILENO, fd) : dup3(STDIN_FILENO, fd, 0), fd);
		must(close(fd));
	}
}

static const struct close_method {
	void (*close_all)(void);
} close_methods[] = {
	{ close_one_by_one }, { close_from }, { close_the_range }, { overwrite_each }
};

static void in_a_child_each_way(void (*body)(void *close_method))
{
	for_each_row(close_method, close_methods)
		assert_int_equal(child_wait(child_start(body, (void *)close_method)), 0);
}

/*
 * Each free descriptor number becomes a canary: a socket that holds one message, so that any read,
 * write or close of it shows.
 */
static struct canaries {
	int fds[ALL_FDS];
	int count;
} canaries;

static void open_canaries(void)
{
	struct rlimit limit = { ALL_FDS, ALL_FDS };

	must(setrlimit(RLIMIT_NOFILE, &limit));
	for (int *pair = canaries.fds; !socketpair(AF_UNIX, SOCK_STREAM, 0, pair); pair += 2) {
		assert_int_equal(write(pair[0], "a canary", CANARY_BYTES), CANARY_BYTES);
		assert_int_equal(write(pair[1], "a canary", CANARY_BYTES), CANARY_BYTES);
		canaries.count += 2;
	}
	assert_in_range(canaries.count, ALL_FDS - 32, ALL_FDS);
}

static void expect_canaries_untouched(void)
{
	for (const int *fd = canaries.fds; fd < canaries.fds + canaries.count; fd++) {
		int queued_bytes = 0;

		require(!ioctl(*fd, FIONREAD, &queued_bytes) && queued_bytes == CANARY_BYTES,
			"descriptor %d was touched", *fd);
	}
}

static void expect_no_spinning(void)
{
	const int span_ms = 60;
	clock_t before = clock();

	sleep_ms(span_ms);
	assert_in_range((clock() - before) / (CLOCKS_PER_SEC / 1000), 0, span_ms / 2);
}

static void close_and_then_open(void *close_method)
{
	struct fixture fixture;

	ibv_free_device_list(ibv_get_device_list(NULL));
	((const struct close_method *)close_method)->close_all();
	fixture_open(&fixture);
	fixture_connect_pair(&fixture, NULL, NULL);
	exchange(&fixture.a, &fixture.b, BUFFER_BYTES, 0);
	fixture_close(&fixture);
}

static void the_device_opens_after_all_were_closed(NO_STATE)
{
	in_a_child_each_way(close_and_then_open);
}

static void open_and_then_close(void *close_method)
{
	struct fixture fixture;

	fixture_open(&fixture);
	fixture_connect_pair(
		&fixture, NULL,
		&(struct end_options){ .channel = ibv_create_comp_channel(fixture.context) });
	listen_at(new_channel(), "127.0.0.1", 0);
	assert_int_equal(ibv_req_notify_cq(fixture.b.cq, false), 0);
	exchange(&fixture.a, &fixture.b, 64, 0);
	((const struct close_method *)close_method)->close_all();
	open_canaries();
	assert_int_equal(ibv_req_notify_cq(fixture.b.cq, false), 0);
	exchange(&fixture.a, &fixture.b, BUFFER_BYTES, 0);
	expect_no_spinning();
	/* This takes the unread events back from a channel whose number now belongs to a canary. */
	end_close(&fixture.b);
	end_close(&fixture.a);
	/* libibverbs itself would close these two numbers. */
	fixture.context->cmd_fd = fixture.context->async_fd = -1;
	fixture_close(&fixture);
	expect_canaries_untouched();
}

static void traffic_goes_on_and_no_reused_number_is_touched(NO_STATE)
{
	in_a_child_each_way(open_and_then_close);
}

static void open_and_then_close_with_a_capture(void *close_method)
{
	setenv("SOFTNIC_PCAP", "closed.pcap", true);
	open_and_then_close(close_method);
	must(unlink("closed.pcap"));
}

static void a_capture_writes_to_no_reused_number(NO_STATE)
{
	assert_int_equal(
		child_wait(child_start(open_and_then_close_with_a_capture, (void *)close_methods)),
		0);
}

static void open_and_then_fork(void *close_method)
{
	struct fixture fixture;

	fixture_open(&fixture);
	fixture_connect_pair(&fixture, NULL, NULL);
	assert_int_equal(child_wait(child_start(close_and_then_open, close_method)), 0);
	exchange(&fixture.a, &fixture.b, BUFFER_BYTES, 0);
}

static void a_forked_child_may_close_all_and_open_its_own_device(NO_STATE)
{
	in_a_child_each_way(open_and_then_fork);
}

static void close_from_below_zero(void *arg)
{
	struct fixture fixture;

	(void)arg;
	fixture_open(&fixture);

	int last_fd = ALL_FDS;

	while (last_fd > FIRST_FD && fcntl(last_fd, F_GETFD) < 0)
		last_fd--;
	closefrom(-1);
	_exit(fcntl(STDIN_FILENO, F_GETFD) >= 0 || fcntl(last_fd, F_GETFD) < 0);
}

static void closefrom_takes_a_negative_number_for_zero(NO_STATE)
{
	assert_int_equal(child_wait(child_start(close_from_below_zero, NULL)), 0);
}

static void close_behind_libc(void *arg)
{
	struct fixture fixture;

	(void)arg;
	fixture_open(&fixture);
	for (int fd = FIRST_FD; fd < ALL_FDS; fd++)
		syscall(SYS_close, fd);
	expect_explanation("closed the NIC's descriptors by a bare system call");
	open_canaries();
	expect_no_spinning();
	fixture_connect_pair(&fixture, NULL, NULL);
	post_remote(&fixture.a, IBV_WR_RDMA_WRITE, end_address(&fixture.b), 8);
	fixture.context->cmd_fd = fixture.context->async_fd = -1;
	fixture_close(&fixture);
	expect_canaries_untouched();
}

static void a_bare_system_call_kills_the_device_with_an_explanation(NO_STATE)
{
	assert_int_equal(child_wait(child_start(close_behind_libc, NULL)), 0);
}

/* Each of the NIC's descriptors moves to the next free number, and so has to move many times. */
static void take_high_numbers(void)
{
	int pair[2];

	must(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	assert_int_equal(write(pair[1], "a canary", CANARY_BYTES), CANARY_BYTES);
	for (int fd = FIRST_HIGH_FD; fd < FIRST_HIGH_FD + TAKEN_FDS; fd++) {
		assert_int_equal(fd % 2 ? dup2(pair[0], fd) : dup3(pair[0], fd, O_CLOEXEC), fd);
		assert_int_equal(fcntl(fd, F_GETFD), fd % 2 ? 0 : FD_CLOEXEC);
		canaries.fds[canaries.count++] = fd;
	}
}

static atomic_bool is_done;
static atomic_uint rounds;

static void *exchange_until_done(void *arg)
{
	struct fixture *fixture = arg;

	for (; !is_done; rounds++)
		exchange(&fixture->a, &fixture->b, KIB, 0);
	return NULL;
}

static void take_numbers_in_child(void *arg)
{
	(void)arg;
	for (int fd = FIRST_HIGH_FD + TAKEN_FDS; fd < ALL_FDS; fd++)
		must(dup2(STDIN_FILENO, fd) != fd || close(fd));
}

static void take_numbers_beside_traffic(void *arg)
{
	static const union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 239, 1, 2, 5 } };
	struct fixture fixture;
	struct end member;
	pthread_t thread;

	must(setenv("SOFTNIC_PCAP", "moved.pcap", true));
	fixture_open(&fixture);

	struct cm_fixture cm = { .client_channel = new_channel(), .server_channel = new_channel() };
	struct ibv_comp_channel *busy = ibv_create_comp_channel(fixture.context);
	struct ibv_comp_channel *idle = ibv_create_comp_channel(fixture.context);

	fixture_connect_pair(&fixture, NULL, &(struct end_options){ .channel = busy });
	end_open(&member, fixture.pd, &(struct end_options){ .type = IBV_QPT_UD });
	must(ibv_attach_mcast(member.qp, &group, 0));
	cm_fixture_prepare(&cm);
	must(pthread_create(&thread, NULL, exchange_until_done, &fixture));
	await(rounds, "no traffic began");

	unsigned int descriptors_before = count_descriptors();

	take_high_numbers();
	is_done = true;
	must(pthread_join(thread, NULL));
	assert_int_equal(count_descriptors(), descriptors_before + TAKEN_FDS + 2);
	child_run(take_numbers_in_child, arg);

	cm_fixture_connect(&cm);
	must(ibv_req_notify_cq(fixture.b.cq, false));
	exchange(&fixture.a, &fixture.b, BUFFER_BYTES, 0);
	assert_true(is_readable(busy->fd, TIMEOUT_MS));
	must(ibv_destroy_comp_channel(idle) || ibv_detach_mcast(member.qp, &group, 0));
	fixture_close(&fixture);
	expect_canaries_untouched();
	must(unlink("moved.pcap"));
}

static void dup2_onto_a_descriptor_of_the_nic_succeeds_while_traffic_goes_on(NO_STATE)
{
	child_run(take_numbers_beside_traffic, NULL);
}

static int find_host_shm_fd(void)
{
	for (int fd = FIRST_HIGH_FD; fd < ALL_FDS; fd++) {
		char path[32], target[64] = "";

		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
		if (readlink(path, target, sizeof(target) - 1) > 0 &&
		    strstr(target, "softnic-host-shm"))
			return fd;
	}
	fail_msg("the host's shared memory is not open");
	return -1;
}

/* This is shared with the process that moves its descriptor of the host's shared memory. */
struct mover {
	atomic_bool is_ready, may_start, has_finished;
};

static void move_the_host_shm_repeatedly(void *arg)
{
	struct mover *mover = arg;

	open_softnic();
	mover->is_ready = true;
	await(mover->may_start, "the observer did not start");
	for (int i = 0; i < HOST_SHM_MOVES; i++) {
		int fd = find_host_shm_fd();

		must(dup2(STDIN_FILENO, fd) != fd || close(fd));
	}
	mover->has_finished = true;
	await(!mover->may_start, "the observer did not finish");
}

static struct flock find_other_lock(int fd)
{
	struct flock lock = { .l_type = F_WRLCK, .l_whence = SEEK_SET };

	must(fcntl(fd, F_GETLK, &lock));
	return lock;
}

/* Peers consider a process dead as soon as they find its block of QP numbers unlocked. */
static void watch_the_lock_of_a_mover(void *arg)
{
	struct mover *mover = arg;
	pid_t pid = child_start(move_the_host_shm_repeatedly, mover);
	int64_t until_ms = now_ms() + TIMEOUT_MS;

	await(mover->is_ready, "the other process did not open the device");
	open_softnic();

	int fd = find_host_shm_fd();

	for (mover->may_start = true; !mover->has_finished;)
		require(find_other_lock(fd).l_type != F_UNLCK && now_ms() < until_ms,
			"the QPN block was unlocked, or the moves did not end");
	assert_int_equal(find_other_lock(fd).l_type, F_WRLCK);
	assert_int_equal(find_other_lock(fd).l_pid, pid);
	mover->may_start = false;
	assert_int_equal(child_wait(pid), 0);
	assert_int_equal(find_other_lock(fd).l_type, F_UNLCK);
}

static void a_process_keeps_its_qpn_block_while_dup2_replaces_its_host_shm(NO_STATE)
{
	child_run(watch_the_lock_of_a_mover, map_shared(sizeof(struct mover)));
}

static int reuse_and_close_all(void *channel)
{
	int fd = ((struct rdma_event_channel *)channel)->fd;

	if (dup2(STDIN_FILENO, fd) != fd)
		return 1;
	closefrom(STDERR_FILENO + 1);
	return 0;
}

static void a_vfork_child_leaves_its_parents_channel_alone(void **state)
{
	struct cm_fixture *cm = *state;

	cm_fixture_prepare(cm);
	assert_int_equal(child_wait(child_vfork(reuse_and_close_all, cm->server_channel)), 0);
	cm_fixture_connect(cm);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		NO_DEVICE_TEST(the_device_opens_after_all_were_closed),
		NO_DEVICE_TEST(traffic_goes_on_and_no_reused_number_is_touched),
		NO_DEVICE_TEST(a_capture_writes_to_no_reused_number),
		NO_DEVICE_TEST(a_forked_child_may_close_all_and_open_its_own_device),
		NO_DEVICE_TEST(closefrom_takes_a_negative_number_for_zero),
		NO_DEVICE_TEST(a_bare_system_call_kills_the_device_with_an_explanation),
		NO_DEVICE_TEST(dup2_onto_a_descriptor_of_the_nic_succeeds_while_traffic_goes_on),
		NO_DEVICE_TEST(a_process_keeps_its_qpn_block_while_dup2_replaces_its_host_shm),
		/* This test comes last, because librdmacm then keeps the device open. */
		CM_TEST(a_vfork_child_leaves_its_parents_channel_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
