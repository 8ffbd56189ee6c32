/* UD multicast over real sockets, within one host. */
#include <signal.h>
#include <sys/wait.h>

#include "tests/verbs/fixture/work.h"

enum {
	GRH_BYTES = sizeof(struct ibv_grh),
	MESSAGE_BYTES = 100,
	MULTICAST_QPN = 0xffffff
};

static const union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 239, 1, 2, 3 } };

static void open_ud(struct rig *rig, struct end *end)
{
	end_open(end, rig->pd, &(struct end_options){ .type = IBV_QPT_UD });
	end_connect(end, (struct address){ 0 });
}

static void open_member(struct rig *rig, struct end *end)
{
	open_ud(rig, end);
	assert_int_equal(ibv_attach_mcast(end->qp, &group, 0), 0);
	post_recv(end, KIB);
	post_recv(end, KIB);
}

static void send_to_group(struct rig *rig, struct end *from)
{
	struct ibv_ah_attr route = end_route(from, group);

	memset(from->buffer, 0xab, MESSAGE_BYTES);
	post_datagram(from, ibv_create_ah(rig->pd, &route), MULTICAST_QPN, MESSAGE_BYTES);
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
	struct rig rig;

	(void)arg;
	rig_open(&rig);
	open_member(&rig, &rig.a);
	raise(SIGSTOP);
	expect_one_copy(&rig.a);
	rig_close(&rig);
}

static void members_in_two_processes_get_one_copy_each(void **state)
{
	struct rig *rig = *state;

	open_ud(rig, &rig->a);
	open_member(rig, &rig->b);

	pid_t child = child_start(listen_in_child, NULL);

	require(WIFSTOPPED(child_wait(child)), "the other member ended early");
	send_to_group(rig, &rig->a);
	kill(child, SIGCONT);
	expect_one_copy(&rig->b);
	assert_int_equal(child_wait(child), 0);
}

static void an_attached_qp_stays_until_it_is_detached(void **state)
{
	struct rig *rig = *state;
	unsigned int descriptors = count_descriptors();

	open_member(rig, &rig->a);
	assert_int_equal(ibv_destroy_qp(rig->a.qp), EBUSY);
	expect_said("ibv_detach_mcast");
	assert_int_equal(ibv_detach_mcast(rig->a.qp, &group, 0), 0);
	assert_int_equal(count_descriptors(), descriptors);
	end_close(&rig->a);
}

static void a_qp_can_block_its_own_packets(void **state)
{
	struct end_options options = { .type = IBV_QPT_UD,
				       .create_flags = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB };
	struct rig *rig = *state;
	struct ibv_wc wc;

	end_open(&rig->a, rig->pd, &options);
	end_connect(&rig->a, (struct address){ 0 });
	assert_int_equal(ibv_attach_mcast(rig->a.qp, &group, 0), 0);
	post_recv(&rig->a, KIB);
	open_member(rig, &rig->b);
	send_to_group(rig, &rig->a);
	expect_one_copy(&rig->b);
	assert_int_equal(ibv_poll_cq(rig->a.cq, 1, &wc), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(members_in_two_processes_get_one_copy_each),
		RIG_TEST(an_attached_qp_stays_until_it_is_detached),
		RIG_TEST(a_qp_can_block_its_own_packets),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
