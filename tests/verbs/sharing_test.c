/* The shared-memory link, against peers that end, stop or misbehave. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/verbs/fixture/work.h"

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
	struct rig *rig = *state;
	struct ibv_wc wc = { .status = IBV_WC_SUCCESS };

	rig_pair(rig, NULL, NULL);
	exchange(&rig->a, &rig->b, 64, 0);
	memset(rig->a.buffer, 0xab, BUFFER_BYTES);
	memset(rig->b.buffer, 0xab, BUFFER_BYTES);
	for (int i = 0; i < 20 && wc.status == IBV_WC_SUCCESS; i++) {
		post_remote(&rig->a, IBV_WR_RDMA_WRITE, end_address(&rig->b), BUFFER_BYTES);
		assert_int_equal(for_each_ring(scribble), 2);
		await(ibv_poll_cq(rig->a.cq, 1, &wc) == 1, "the WRITE hangs");
	}
	assert_true(wc.status == IBV_WC_SUCCESS || wc.status == IBV_WC_RETRY_EXC_ERR);
	said_claim_all("IBV_WC_RETRY_EXC_ERR");
	said_claim_all("has read nothing");
	expect_filled(rig->b.buffer, BUFFER_BYTES, 0xab);
}

struct meeting {
	enum ibv_qp_type type;
	struct address parent, child;
	atomic_bool is_ready;
};

static void wait_to_be_killed(void *arg)
{
	struct meeting *meeting = arg;
	struct rig rig;

	rig_open(&rig);
	end_open(&rig.a, rig.pd, &(struct end_options){ .type = meeting->type });
	end_connect(&rig.a, meeting->parent);
	meeting->child = end_address(&rig.a);
	meeting->is_ready = true;
	sleep_ms(WATCHDOG_SECONDS * 1000);
}

static pid_t meet_child(struct rig *rig, enum ibv_qp_type type, struct address *address)
{
	struct meeting *meeting = map_shared(sizeof(*meeting));

	end_open(&rig->a, rig->pd, &(struct end_options){ .type = type });
	meeting->type = type;
	meeting->parent = end_address(&rig->a);

	pid_t child = child_start(wait_to_be_killed, meeting);

	await(meeting->is_ready, "the child did not connect");
	*address = meeting->child;
	end_connect(&rig->a, *address);
	munmap(meeting, sizeof(*meeting));
	return child;
}

static void the_rings_of_a_killed_peer_are_let_go(void **state)
{
	struct rig *rig = *state;
	struct address peer;
	pid_t child = meet_child(rig, IBV_QPT_RC, &peer);

	post_remote(&rig->a, IBV_WR_RDMA_READ, peer, BUFFER_BYTES);
	expect_completion(&rig->a, IBV_WC_SUCCESS);
	assert_int_equal(for_each_ring(NULL), 2);
	kill(child, SIGKILL);
	child_wait(child);
	post_remote(&rig->a, IBV_WR_RDMA_READ, peer, BUFFER_BYTES);
	expect_completion(&rig->a, IBV_WC_RETRY_EXC_ERR);
	expect_said("Its process has ended");
	await(!for_each_ring(NULL), "the rings stay mapped");
}

static void a_stopped_peer_does_not_hold_datagrams_up_for_ever(void **state)
{
	struct rig *rig = *state;
	struct address peer;
	pid_t child = meet_child(rig, IBV_QPT_UD, &peer);
	struct ibv_ah_attr route = end_route(&rig->a, peer.gid);
	struct ibv_ah *ah = ibv_create_ah(rig->pd, &route);

	kill(child, SIGSTOP);
	assert_true(WIFSTOPPED(child_wait(child)));
	/* That is more than the daemon holds for one process. */
	for (int i = 0; i < 20000; i++) {
		post_datagram(&rig->a, ah, peer.qpn, 4096);
		expect_completion(&rig->a, IBV_WC_SUCCESS);
	}
	assert_true(said_claim_all("has read nothing for a second"));
	kill(child, SIGKILL);
	child_wait(child);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_scribbled_ring_ends_each_request_and_harms_no_memory),
		RIG_TEST(the_rings_of_a_killed_peer_are_let_go),
		RIG_TEST(a_stopped_peer_does_not_hold_datagrams_up_for_ever),
	};

	setenv("SOFTNIC_LINK", "auto", true);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
