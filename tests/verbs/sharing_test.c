/* The shared-memory link, against peers that end, stop or misbehave. */
#include <glob.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "tests/harness/verbs/work.h"

/* Calls @visit, unless it is NULL, for each ring that this process maps. Returns their number. */
static unsigned int for_each_ring(void (*visit)(uint8_t *ring, size_t len_bytes))
{
	FILE *maps = fopen("/proc/self/maps", "re");
	unsigned int count = 0;
	char line[512], *end;

	assert_non_null(maps);
	while (fgets(line, sizeof(line), maps)) {
		uintptr_t start = strtoul(line, &end, 16);

		if (!strstr(line, "memfd:softnic-ring"))
			continue;
		count++;
		if (visit)
			visit((uint8_t *)start, strtoul(end + 1, NULL, 16) - start);
	}
	fclose(maps);
	return count;
}

static void scribble(uint8_t *ring, size_t len_bytes)
{
	static uint64_t seed;

	random_fill(&seed, ring, len_bytes);
}

static void a_scribbled_ring_ends_each_request_and_harms_no_memory(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_wc wc = { .status = IBV_WC_SUCCESS };

	fixture_connect_pair(fixture, NULL, NULL);
	exchange(&fixture->a, &fixture->b, 64, 0);
	memset(fixture->a.buffer, 0xab, BUFFER_BYTES);
	memset(fixture->b.buffer, 0xab, BUFFER_BYTES);
	for (int i = 0; i < 20 && wc.status == IBV_WC_SUCCESS; i++) {
		post_remote(&fixture->a, IBV_WR_RDMA_WRITE, end_address(&fixture->b), BUFFER_BYTES);
		assert_int_equal(for_each_ring(scribble), 2);
		await(ibv_poll_cq(fixture->a.cq, 1, &wc) == 1, "the WRITE hangs");
	}
	assert_true(wc.status == IBV_WC_SUCCESS || wc.status == IBV_WC_RETRY_EXC_ERR);
	claim_all_explanations("IBV_WC_RETRY_EXC_ERR");
	claim_all_explanations("has read nothing");
	expect_filled(fixture->b.buffer, BUFFER_BYTES, 0xab);
}

struct shared_state {
	enum ibv_qp_type type;
	struct address parent, child;
	atomic_bool is_ready;
};

static void wait_to_be_killed(void *arg)
{
	struct shared_state *shared_state = arg;
	struct fixture fixture;

	fixture_open(&fixture);
	end_open(&fixture.a, fixture.pd, &(struct end_options){ .type = shared_state->type });
	end_connect(&fixture.a, shared_state->parent);
	shared_state->child = end_address(&fixture.a);
	shared_state->is_ready = true;
	sleep_ms(WATCHDOG_SECONDS * 1000);
}

static pid_t connect_to_child(struct fixture *fixture, enum ibv_qp_type type,
			      struct address *address)
{
	struct shared_state *shared_state = map_shared(sizeof(*shared_state));

	end_open(&fixture->a, fixture->pd, &(struct end_options){ .type = type });
	shared_state->type = type;
	shared_state->parent = end_address(&fixture->a);

	pid_t child = child_start(wait_to_be_killed, shared_state);

	await(shared_state->is_ready, "the child did not connect");
	*address = shared_state->child;
	end_connect(&fixture->a, *address);
	munmap(shared_state, sizeof(*shared_state));
	return child;
}

static void the_rings_of_a_killed_peer_are_let_go(void **state)
{
	struct fixture *fixture = *state;
	struct address peer;
	pid_t child = connect_to_child(fixture, IBV_QPT_RC, &peer);

	post_remote(&fixture->a, IBV_WR_RDMA_READ, peer, BUFFER_BYTES);
	expect_completion(&fixture->a, IBV_WC_SUCCESS);
	assert_int_equal(for_each_ring(NULL), 2);
	kill(child, SIGKILL);
	child_wait(child);
	post_remote(&fixture->a, IBV_WR_RDMA_READ, peer, BUFFER_BYTES);
	expect_completion(&fixture->a, IBV_WC_RETRY_EXC_ERR);
	expect_explanation("Its process has ended");
	await(!for_each_ring(NULL), "the rings stay mapped");
}

static void a_stopped_peer_does_not_hold_datagrams_up_for_ever(void **state)
{
	struct fixture *fixture = *state;
	struct address peer;
	pid_t child = connect_to_child(fixture, IBV_QPT_UD, &peer);
	struct ibv_ah_attr route = end_route(&fixture->a, peer.gid);
	struct ibv_ah *ah = ibv_create_ah(fixture->pd, &route);

	kill(child, SIGSTOP);
	assert_true(WIFSTOPPED(child_wait(child)));
	/* This is more data than the daemon holds for one process. */
	for (int i = 0; i < 20000; i++) {
		post_datagram(&fixture->a, ah, peer.qpn, 4096);
		expect_completion(&fixture->a, IBV_WC_SUCCESS);
	}
	assert_true(claim_all_explanations("has read nothing for a second"));
	kill(child, SIGKILL);
	child_wait(child);
}

/* Give the device's control socket the smallest buffer, which a few unread wakeups fill. */
static void shrink_control_socket(void)
{
	glob_t paths;
	unsigned int found = 0;

	assert_int_equal(glob("/proc/self/fd/*", 0, NULL, &paths), 0);
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		int fd = (int)strtol(strrchr(paths.gl_pathv[i], '/') + 1, NULL, 10);
		struct sockaddr_un name = { 0 };

		if (!getsockname(fd, (struct sockaddr *)&name, &(socklen_t){ sizeof(name) - 1 }) &&
		    strstr(name.sun_path + 1, "softnic.control."))
			found += !setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ 0 }, sizeof(int));
	}
	globfree(&paths);
	assert_int_equal(found, 1);
}

/* With the usual buffer it takes about 280 stopped peers. A missed wakeup costs up to a second. */
static void stopped_peers_do_not_keep_another_from_being_woken(void **state)
{
	struct fixture *fixture = *state;
	struct address peer;
	pid_t children[12];

	shrink_control_socket();
	for_each_row(child, children) {
		*child = connect_to_child(fixture, IBV_QPT_UC, &peer);
		sleep_ms(1);
		kill(*child, SIGSTOP);
		assert_true(WIFSTOPPED(child_wait(*child)));
		post_remote(&fixture->a, IBV_WR_RDMA_WRITE, peer, 64);
		expect_completion(&fixture->a, IBV_WC_SUCCESS);
		end_close(&fixture->a);
	}

	pid_t running = connect_to_child(fixture, IBV_QPT_RC, &peer);
	time_t start_s = time(NULL);

	for (int i = 0; i < 20; i++) {
		sleep_ms(1);
		post_remote(&fixture->a, IBV_WR_RDMA_READ, peer, 64);
		expect_completion(&fixture->a, IBV_WC_SUCCESS);
	}
	assert_in_range(time(NULL) - start_s, 0, 10);
	kill(running, SIGKILL);
	child_wait(running);
	for_each_row(child, children) {
		kill(*child, SIGKILL);
		child_wait(*child);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DEVICE_TEST(a_scribbled_ring_ends_each_request_and_harms_no_memory),
		DEVICE_TEST(the_rings_of_a_killed_peer_are_let_go),
		DEVICE_TEST(a_stopped_peer_does_not_hold_datagrams_up_for_ever),
		DEVICE_TEST(stopped_peers_do_not_keep_another_from_being_woken),
	};

	setenv("SOFTNIC_LINK", "auto", true);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
