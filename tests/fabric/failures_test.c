/* Each failure is an error completion with a sentence, and harms nothing else. */
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/fabric/rig.h"

static void a_truncated_receive_says_what_was_lost(void **state)
{
	static const size_t rows[][2] = {
		{ 100, 60 }, { 100000, 0 }, { 100000, 60 }, { 100000, 50000 }
	};

	rig_open();
	for (size_t i = 0; i < COUNT(rows); i++) {
		size_t sent = rows[i][0], room = rows[i][1];

		ok(fi_recv(b.ep, b.bytes, room, NULL, FI_ADDR_UNSPEC, NULL));
		ok(fi_send(a.ep, a.bytes, sent, NULL, PEER, NULL));

		struct fi_cq_err_entry error = failed(b.rx, FI_ETRUNC, "longer than the receive");

		assert_int_equal(error.len, room);
		assert_int_equal(error.olen, sent - room);
		expect_landed(room);
		completed(a.tx);
	}
}

static void a_bad_key_range_or_access_fails_one_operation(void **state)
{
	struct fid_mr *read_only;

	rig_open();
	ok(fi_mr_reg(b.domain, b.bytes, BUFFER_BYTES, FI_REMOTE_READ, 0, KEY + 1, 0, &read_only,
		     NULL));
	for (size_t len = 8; len < BUFFER_BYTES; len *= 10000) {
		ok(fi_write(a.ep, a.bytes, len, NULL, PEER, 0, KEY + 2, NULL));
		failed(a.tx, FI_EKEYREJECTED, "no memory region with this key");
		ok(fi_read(a.ep, a.bytes, len, NULL, PEER, BUFFER_BYTES - len + 1, KEY, NULL));
		failed(a.tx, FI_EACCES, "outside");
		ok(fi_write(a.ep, a.bytes, len, NULL, PEER, UINT64_MAX, KEY, NULL));
		failed(a.tx, FI_EACCES, "outside");
		ok(fi_write(a.ep, a.bytes, len, NULL, PEER, 0, KEY + 1, NULL));
		failed(a.tx, FI_EACCES, "forbids");
	}
	expect_landed(0);
	exchange(100);
	ok(fi_close(&read_only->fid));
}

static void a_peer_that_closes_fails_what_waits_for_it(void **state)
{
	rig_open();
	exchange(1);
	ok(fi_send(a.ep, a.bytes, BUFFER_BYTES, NULL, PEER, NULL));
	ok(fi_send(a.ep, a.bytes, 1, NULL, PEER, NULL));
	completed(a.tx);
	close_end(&b);
	failed(a.tx, FI_ECONNRESET, "closed its endpoint");
}

static void a_peer_that_never_answers_times_out(void **state)
{
	rig_open();
	close_end(&b);
	ok(fi_send(a.ep, a.bytes, 1, NULL, PEER, NULL));
	failed(a.tx, FI_EHOSTUNREACH, "did not answer");
}

static int be_victim(void)
{
	char name[FI_NAME_MAX] = { 0 };
	size_t len = sizeof(name);

	rig_setup(NULL);
	open_end(&b);
	ok(fi_getname(&b.ep->fid, name, &len));
	assert_int_equal(write(STDOUT_FILENO, name, sizeof(name)), sizeof(name));
	return sleep(PATIENCE_MS / 1000);
}

static pid_t start_victim(fi_addr_t *addr)
{
	char name[FI_NAME_MAX], *argv[] = { "failures_test", "victim", NULL };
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

/* In a process of its own, since the provider reads its settings once. */
static int be_patient(void)
{
	struct fi_cq_tagged_entry entry;
	fi_addr_t victim;

	setenv("FI_SOFTNIC_CONNECT_TIMEOUT", "2147483647", true);
	rig_setup(NULL);
	open_end(&a);

	pid_t pid = start_victim(&victim);

	ok(kill(pid, SIGSTOP));
	assert_int_equal(waitpid(pid, NULL, WUNTRACED), pid);
	ok(fi_send(a.ep, a.bytes, 1, NULL, victim, NULL));

	ssize_t result = fi_cq_sread(a.tx, &entry, 1, NULL, 200);

	ok(kill(pid, SIGKILL));
	return result != -FI_EAGAIN;
}

static void the_longest_connect_timeout_does_not_overflow(void **state)
{
	char *argv[] = { "failures_test", "patient", NULL };
	int status = -1;
	pid_t pid;

	ok(posix_spawn(&pid, "/proc/self/exe", NULL, NULL, argv, environ));
	assert_int_equal(waitpid(pid, &status, 0), pid);
	ok(status);
}

/* The large send has been acknowledged and waits for a match, so only a probe can end it. */
static void a_killed_peer_fails_its_operations_and_no_others(void **state)
{
	fi_addr_t victim;

	hints->caps |= FI_DIRECTED_RECV;
	rig_open();

	pid_t pid = start_victim(&victim);

	ok(fi_send(a.ep, a.bytes, BUFFER_BYTES, NULL, victim, &victim));
	ok(fi_send(a.ep, a.bytes, 1, NULL, victim, NULL));
	completed(a.tx);
	ok(fi_recv(a.ep, NULL, 0, NULL, victim, NULL));
	ok(kill(pid, SIGKILL));
	assert_int_equal(waitpid(pid, NULL, 0), pid);
	assert_ptr_equal(failed(a.tx, FI_ECONNABORTED, "may have died").op_context, &victim);
	failed(a.rx, FI_ECONNABORTED, "may have died");
	ok(fi_inject(a.ep, a.bytes, 1, victim));
	failed(a.tx, FI_ECONNABORTED, "may have died");
	exchange(BUFFER_BYTES);
}

/* Only an emulated device stops with its process, so how the injects end is left open. */
static void stuck_peers_leave_room_for_a_new_one(void **state)
{
	enum {
		VICTIMS = 4,
		SENDS = 64
	};
	fi_addr_t victims[VICTIMS];
	pid_t pids[VICTIMS];

	rig_open();
	for (int i = 0; i < VICTIMS; i++) {
		pids[i] = start_victim(&victims[i]);
		ok(fi_send(a.ep, a.bytes, 1, NULL, victims[i], NULL));
		completed(a.tx);
	}
	for (int i = 0; i < VICTIMS; i++) {
		ok(kill(pids[i], SIGSTOP));
		assert_int_equal(waitpid(pids[i], NULL, WUNTRACED), pids[i]);
	}
	for (int i = 0; i < VICTIMS * SENDS; i++)
		ok(fi_inject(a.ep, a.bytes, 1, victims[i % VICTIMS]));
	exchange(100);
	for (int i = 0; i < VICTIMS; i++) {
		ok(kill(pids[i], SIGKILL));
		assert_int_equal(waitpid(pids[i], NULL, 0), pids[i]);
	}
}

/* A write is answered by the peer's program, so this one stays open on any device. */
static void slow_close_ends_although_a_peer_is_stuck(void **state)
{
	fi_addr_t victim;

	open_end(&a);

	pid_t pid = start_victim(&victim);

	ok(fi_send(a.ep, a.bytes, 1, NULL, victim, NULL));
	completed(a.tx);
	ok(kill(pid, SIGSTOP));
	assert_int_equal(waitpid(pid, NULL, WUNTRACED), pid);
	for (int i = 0; i < 1000; i++)
		ok(fi_inject_write(a.ep, a.bytes, 8, victim, 0, KEY));
	close_end(&a);
	ok(kill(pid, SIGKILL));
	assert_int_equal(waitpid(pid, NULL, 0), pid);
	rig_open();
	exchange(100);
}

static void a_stray_datagram_does_not_stop_connections(void **state)
{
	static struct end stray;

	rig_open();
	hints->ep_attr->type = FI_EP_DGRAM;
	hints->caps = FI_MSG;
	open_end(&stray);
	ok(fi_send(stray.ep, a.bytes, 500, NULL, introduce(&stray, b.ep), NULL));
	completed(stray.tx);
	close_end(&stray);
	exchange(100);
}

static void a_counter_wait_tells_of_an_earlier_error_once(void **state)
{
	struct fi_cntr_attr attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct fid_cntr *writes;

	open_domain(&a);
	open_end(&b);
	a.tx = open_cq(&a);
	ok(fi_cntr_open(a.domain, &attr, &writes, NULL));
	ok(fi_endpoint(a.domain, a.info, &a.ep, NULL));
	ok(fi_ep_bind(a.ep, &a.av->fid, 0));
	ok(fi_ep_bind(a.ep, &a.tx->fid, FI_TRANSMIT | FI_RECV));
	ok(fi_ep_bind(a.ep, &writes->fid, FI_WRITE));
	ok(fi_enable(a.ep));
	ok(fi_write(a.ep, a.bytes, 8, NULL, introduce(&a, b.ep), 0, KEY + 1, NULL));
	failed(a.tx, FI_EKEYREJECTED, "no memory region");
	assert_int_equal(fi_cntr_wait(writes, 1, 1000), -FI_EAVAIL);
	assert_int_equal(fi_cntr_wait(writes, 1, 1), -FI_ETIMEDOUT);
	ok(fi_close(&a.ep->fid));
	a.ep = NULL;
	ok(fi_close(&writes->fid));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_truncated_receive_says_what_was_lost),
		rig_test(a_bad_key_range_or_access_fails_one_operation),
		rig_test(a_peer_that_closes_fails_what_waits_for_it),
		rig_test(a_peer_that_never_answers_times_out),
		rig_test(the_longest_connect_timeout_does_not_overflow),
		rig_test(a_killed_peer_fails_its_operations_and_no_others),
		rig_test(stuck_peers_leave_room_for_a_new_one),
		rig_test(slow_close_ends_although_a_peer_is_stuck),
		rig_test(a_stray_datagram_does_not_stop_connections),
		rig_test(a_counter_wait_tells_of_an_earlier_error_once),
	};

	if (argc > 1 && !strcmp(argv[1], "victim"))
		return be_victim();
	if (argc > 1 && !strcmp(argv[1], "patient"))
		return be_patient();
	setenv("FI_SOFTNIC_CONNECT_TIMEOUT", "2", false);
	return rig_run(tests, COUNT(tests), argv + 1);
}
