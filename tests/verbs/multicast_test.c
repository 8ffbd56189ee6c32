/* UD multicast over real sockets, within one host. */
#include <signal.h>
#include <sys/wait.h>

#include "tests/harness/verbs/work.h"

enum {
	GRH_BYTES = sizeof(struct ibv_grh),
	MESSAGE_BYTES = 100,
	MULTICAST_QPN = 0xffffff
};

static const union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 239, 1, 2, 3 } };

static void open_ud(struct fixture *fixture, struct end *end)
{
	end_open(end, fixture->pd, &(struct end_options){ .type = IBV_QPT_UD });
	end_connect(end, (struct address){ 0 });
}

static void open_member(struct fixture *fixture, struct end *end)
{
	open_ud(fixture, end);
	assert_int_equal(ibv_attach_mcast(end->qp, &group, 0), 0);
	post_recv(end, KIB);
	post_recv(end, KIB);
}

static void send_to_group(struct fixture *fixture, struct end *from)
{
	struct ibv_ah_attr route = end_route(from, group);

	memset(from->buffer, 0xab, MESSAGE_BYTES);
	post_datagram(from, ibv_create_ah(fixture->pd, &route), MULTICAST_QPN, MESSAGE_BYTES);
	expect_completion(from, IBV_WC_SUCCESS);
}

static void expect_one_copy(struct end *end)
{
	struct ibv_wc wc = expect_completion(end, IBV_WC_SUCCESS);

	assert_int_equal(wc.byte_len, GRH_BYTES + MESSAGE_BYTES);
	assert_memory_equal(end->buffer + GRH_BYTES - 4, group.raw + 12, 4);
	expect_filled(end->buffer + GRH_BYTES, MESSAGE_BYTES, 0xab);
	sleep_ms(20);
	assert_int_equal(ibv_poll_cq(end->cq, 1, &wc), 0);
}

static void listen_in_child(void *arg)
{
	struct fixture fixture;

	(void)arg;
	fixture_open(&fixture);
	open_member(&fixture, &fixture.a);
	raise(SIGSTOP);
	expect_one_copy(&fixture.a);
	fixture_close(&fixture);
}

static void members_in_two_processes_get_one_copy_each(void **state)
{
	struct fixture *fixture = *state;

	open_ud(fixture, &fixture->a);
	open_member(fixture, &fixture->b);

	pid_t child = child_start(listen_in_child, NULL);

	require(WIFSTOPPED(child_wait(child)), "the other member ended early");
	send_to_group(fixture, &fixture->a);
	kill(child, SIGCONT);
	expect_one_copy(&fixture->b);
	assert_int_equal(child_wait(child), 0);
}

static void an_attached_qp_stays_until_it_is_detached(void **state)
{
	struct fixture *fixture = *state;
	unsigned int descriptors = count_descriptors();

	open_member(fixture, &fixture->a);
	assert_int_equal(ibv_destroy_qp(fixture->a.qp), EBUSY);
	expect_explanation("ibv_detach_mcast");
	assert_int_equal(ibv_detach_mcast(fixture->a.qp, &group, 0), 0);
	assert_int_equal(count_descriptors(), descriptors);
	end_close(&fixture->a);
}

static void a_qp_can_block_its_own_packets(void **state)
{
	struct end_options options = { .type = IBV_QPT_UD,
				       .create_flags = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB };
	struct fixture *fixture = *state;
	struct ibv_wc wc;

	end_open(&fixture->a, fixture->pd, &options);
	end_connect(&fixture->a, (struct address){ 0 });
	assert_int_equal(ibv_attach_mcast(fixture->a.qp, &group, 0), 0);
	post_recv(&fixture->a, KIB);
	open_member(fixture, &fixture->b);
	send_to_group(fixture, &fixture->a);
	expect_one_copy(&fixture->b);
	assert_int_equal(ibv_poll_cq(fixture->a.cq, 1, &wc), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DEVICE_TEST(members_in_two_processes_get_one_copy_each),
		DEVICE_TEST(an_attached_qp_stays_until_it_is_detached),
		DEVICE_TEST(a_qp_can_block_its_own_packets),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
