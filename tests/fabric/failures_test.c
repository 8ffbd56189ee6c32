/* Each failure gives an error completion with an explanation, and affects nothing else. */
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/fabric/fixture.h"

static void a_truncated_receive_reports_the_overflow_length(void **state)
{
	static const size_t rows[][2] = {
		{ 100, 60 }, { 100000, 0 }, { 100000, 60 }, { 100000, 50000 }
	};

	open_both_sides();
	for (size_t i = 0; i < COUNT(rows); i++) {
		size_t sent = rows[i][0], room = rows[i][1];

		ok(fi_recv(b.ep, b.bytes, room, NULL, FI_ADDR_UNSPEC, NULL));
		ok(fi_send(a.ep, a.bytes, sent, NULL, PEER, NULL));

		struct fi_cq_err_entry error =
			expect_error(b.rx, FI_ETRUNC, "longer than the receive");

		assert_int_equal(error.len, room);
		assert_int_equal(error.olen, sent - room);
		expect_bytes(room);
		expect_completion(a.tx);
	}
}

static void a_bad_key_range_or_access_fails_one_operation(void **state)
{
	struct fid_mr *read_only;

	open_both_sides();
	ok(fi_mr_reg(b.domain, b.bytes, BUFFER_BYTES, FI_REMOTE_READ, 0, KEY + 1, 0, &read_only,
		     NULL));
	for (size_t len = 8; len < BUFFER_BYTES; len *= 10000) {
		ok(fi_write(a.ep, a.bytes, len, NULL, PEER, 0, KEY + 2, NULL));
		expect_error(a.tx, FI_EKEYREJECTED, "no memory region with this key");
		ok(fi_read(a.ep, a.bytes, len, NULL, PEER, BUFFER_BYTES - len + 1, KEY, NULL));
		expect_error(a.tx, FI_EACCES, "outside");
		ok(fi_write(a.ep, a.bytes, len, NULL, PEER, UINT64_MAX, KEY, NULL));
		expect_error(a.tx, FI_EACCES, "outside");
		ok(fi_write(a.ep, a.bytes, len, NULL, PEER, 0, KEY + 1, NULL));
		expect_error(a.tx, FI_EACCES, "forbids");
	}
	expect_bytes(0);
	transfer_message(100);
	ok(fi_close(&read_only->fid));
}

static void a_peer_that_closes_fails_what_waits_for_it(void **state)
{
	open_both_sides();
	transfer_message(1);
	ok(fi_send(a.ep, a.bytes, BUFFER_BYTES, NULL, PEER, NULL));
	ok(fi_send(a.ep, a.bytes, 1, NULL, PEER, NULL));
	expect_completion(a.tx);
	close_side(&b);
	expect_error(a.tx, FI_ECONNRESET, "closed its endpoint");
}

static void a_peer_that_never_answers_times_out(void **state)
{
	open_both_sides();
	close_side(&b);
	ok(fi_send(a.ep, a.bytes, 1, NULL, PEER, NULL));
	expect_error(a.tx, FI_EHOSTUNREACH, "did not answer");
}

static int run_idle_peer(void)
{
	char name[FI_NAME_MAX] = { 0 };
	size_t len = sizeof(name);

	fixture_setup(NULL);
	open_side(&b);
	ok(fi_getname(&b.ep->fid, name, &len));
	assert_int_equal(write(STDOUT_FILENO, name, sizeof(name)), sizeof(name));
	return sleep(TIMEOUT_MS / 1000);
}

static pid_t spawn_peer(fi_addr_t *addr)
{
	char name[FI_NAME_MAX], *argv[] = { "failures_test", "idle-peer", NULL };
	posix_spawn_file_actions_t actions;
	int fds[2];
	pid_t pid;

	ok(pipe(fds));
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fds[1], STDOUT_FILENO);
	ok(posix_spawn(&pid, "/proc/self/exe", &actions, NULL, argv, environ));
	posix_spawn_file_actions_destroy(&actions);
	close(fds[1]);
	assert_int_equal(read(fds[0], name, sizeof(name)), sizeof(name));
	close(fds[0]);
	assert_int_equal(fi_av_insert(a.av, name, 1, addr, 0, NULL), 1);
	return pid;
}

/* This runs in a process of its own, because the provider reads its settings only once. */
static int connect_with_longest_timeout(void)
{
	struct fi_cq_tagged_entry entry;
	fi_addr_t remote;

	setenv("FI_SOFTNIC_CONNECT_TIMEOUT", "2147483647", true);
	fixture_setup(NULL);
	open_side(&a);

	pid_t pid = spawn_peer(&remote);

	ok(kill(pid, SIGSTOP));
	assert_int_equal(waitpid(pid, NULL, WUNTRACED), pid);
	ok(fi_send(a.ep, a.bytes, 1, NULL, remote, NULL));

	ssize_t result = fi_cq_sread(a.tx, &entry, 1, NULL, 200);

	ok(kill(pid, SIGKILL));
	return result != -FI_EAGAIN;
}

static void the_longest_connect_timeout_does_not_overflow(void **state)
{
	char *argv[] = { "failures_test", "longest-timeout", NULL };
	int status = -1;
	pid_t pid;

	ok(posix_spawn(&pid, "/proc/self/exe", NULL, NULL, argv, environ));
	assert_int_equal(waitpid(pid, &status, 0), pid);
	ok(status);
}

/* The large send has been acknowledged and waits for a match, so only a probe can end it. */
static void a_killed_peer_fails_its_operations_and_no_others(void **state)
{
	fi_addr_t remote;

	hints->caps |= FI_DIRECTED_RECV;
	open_both_sides();

	pid_t pid = spawn_peer(&remote);

	ok(fi_send(a.ep, a.bytes, BUFFER_BYTES, NULL, remote, &remote));
	ok(fi_send(a.ep, a.bytes, 1, NULL, remote, NULL));
	expect_completion(a.tx);
	ok(fi_recv(a.ep, NULL, 0, NULL, remote, NULL));
	ok(kill(pid, SIGKILL));
	assert_int_equal(waitpid(pid, NULL, 0), pid);
	assert_ptr_equal(expect_error(a.tx, FI_ECONNABORTED, "may have died").op_context, &remote);
	expect_error(a.rx, FI_ECONNABORTED, "may have died");
	ok(fi_inject(a.ep, a.bytes, 1, remote));
	expect_error(a.tx, FI_ECONNABORTED, "may have died");
	transfer_message(BUFFER_BYTES);
}

/*
 * Only an emulated device stops with its process, so the test does not check how the injects end.
 */
static void stopped_peers_leave_tx_entries_for_a_new_one(void **state)
{
	enum {
		REMOTES = 4,
		SENDS = 64
	};
	fi_addr_t remotes[REMOTES];
	pid_t pids[REMOTES];

	open_both_sides();
	for (int i = 0; i < REMOTES; i++) {
		pids[i] = spawn_peer(&remotes[i]);
		ok(fi_send(a.ep, a.bytes, 1, NULL, remotes[i], NULL));
		expect_completion(a.tx);
	}
	for (int i = 0; i < REMOTES; i++) {
		ok(kill(pids[i], SIGSTOP));
		assert_int_equal(waitpid(pids[i], NULL, WUNTRACED), pids[i]);
	}
	for (int i = 0; i < REMOTES * SENDS; i++)
		ok(fi_inject(a.ep, a.bytes, 1, remotes[i % REMOTES]));
	transfer_message(100);
	for (int i = 0; i < REMOTES; i++) {
		ok(kill(pids[i], SIGKILL));
		assert_int_equal(waitpid(pids[i], NULL, 0), pids[i]);
	}
}

/* The peer's process has to answer a write, so these writes stay incomplete on any device. */
static void slow_close_ends_although_a_peer_is_stopped(void **state)
{
	fi_addr_t remote;

	open_side(&a);

	pid_t pid = spawn_peer(&remote);

	ok(fi_send(a.ep, a.bytes, 1, NULL, remote, NULL));
	expect_completion(a.tx);
	ok(kill(pid, SIGSTOP));
	assert_int_equal(waitpid(pid, NULL, WUNTRACED), pid);
	for (int i = 0; i < 1000; i++)
		ok(fi_inject_write(a.ep, a.bytes, 8, remote, 0, KEY));
	close_side(&a);
	ok(kill(pid, SIGKILL));
	assert_int_equal(waitpid(pid, NULL, 0), pid);
	open_both_sides();
	transfer_message(100);
}

static void a_stray_datagram_does_not_stop_connections(void **state)
{
	static struct side stray;

	open_both_sides();
	hints->ep_attr->type = FI_EP_DGRAM;
	hints->caps = FI_MSG;
	open_side(&stray);
	ok(fi_send(stray.ep, a.bytes, 500, NULL, insert_address(&stray, b.ep), NULL));
	expect_completion(stray.tx);
	close_side(&stray);
	transfer_message(100);
}

static void a_counter_wait_reports_an_earlier_error_once(void **state)
{
	struct fi_cntr_attr attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct fid_cntr *writes;

	open_domain(&a);
	open_side(&b);
	a.tx = open_cq(&a);
	ok(fi_cntr_open(a.domain, &attr, &writes, NULL));
	ok(fi_endpoint(a.domain, a.info, &a.ep, NULL));
	ok(fi_ep_bind(a.ep, &a.av->fid, 0));
	ok(fi_ep_bind(a.ep, &a.tx->fid, FI_TRANSMIT | FI_RECV));
	ok(fi_ep_bind(a.ep, &writes->fid, FI_WRITE));
	ok(fi_enable(a.ep));
	ok(fi_write(a.ep, a.bytes, 8, NULL, insert_address(&a, b.ep), 0, KEY + 1, NULL));
	expect_error(a.tx, FI_EKEYREJECTED, "no memory region");
	assert_int_equal(fi_cntr_wait(writes, 1, 1000), -FI_EAVAIL);
	assert_int_equal(fi_cntr_wait(writes, 1, 1), -FI_ETIMEDOUT);
	ok(fi_close(&a.ep->fid));
	a.ep = NULL;
	ok(fi_close(&writes->fid));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		fixture_test(a_truncated_receive_reports_the_overflow_length),
		fixture_test(a_bad_key_range_or_access_fails_one_operation),
		fixture_test(a_peer_that_closes_fails_what_waits_for_it),
		fixture_test(a_peer_that_never_answers_times_out),
		fixture_test(the_longest_connect_timeout_does_not_overflow),
		fixture_test(a_killed_peer_fails_its_operations_and_no_others),
		fixture_test(stopped_peers_leave_tx_entries_for_a_new_one),
		fixture_test(slow_close_ends_although_a_peer_is_stopped),
		fixture_test(a_stray_datagram_does_not_stop_connections),
		fixture_test(a_counter_wait_reports_an_earlier_error_once),
	};

	if (argc > 1 && !strcmp(argv[1], "idle-peer"))
		return run_idle_peer();
	if (argc > 1 && !strcmp(argv[1], "longest-timeout"))
		return connect_with_longest_timeout();
	setenv("FI_SOFTNIC_CONNECT_TIMEOUT", "2", false);
	/* A stopped peer looks like an outage to fi_close(), which waits this long for its end. */
	setenv("FI_SOFTNIC_PEER_TIMEOUT", "5", false);
	return fixture_run(tests, COUNT(tests), argv + 1);
}
