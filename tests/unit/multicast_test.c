/* UD multicast. */
#include <arpa/inet.h>

#include "softnic/core/objects/multicast.h"
#include "tests/harness/sim/expect.h"

static struct in6_addr group_number(uint8_t number)
{
	return sn_addr_from_ipv4((uint8_t[]){ 239, 1, 1, number });
}

static int attach(struct sim_end *end, uint8_t number)
{
	struct in6_addr group = group_number(number);

	return sn_multicast_attach(&end->qp, &group, 0);
}

static struct sim_end *add_member(struct sim *sim, unsigned int node, uint8_t number)
{
	struct sim_end *end = sim_add_end(sim, .node = node, .type = IBV_QPT_UD);

	sim_bring_to(end, IBV_QPS_RTS);
	assert_int_equal(attach(end, number), 0);
	return end;
}

static struct ibv_ah_attr path_to(struct in6_addr group, uint8_t gid_index)
{
	struct ibv_ah_attr path = { .grh.sgid_index = gid_index, .is_global = 1, .port_num = 1 };

	memcpy(&path.grh.dgid, &group, sizeof(group));
	return path;
}

static void send_to_group_1(struct sim_end *from, uint32_t qpn)
{
	struct ibv_ah_attr path = path_to(group_number(1), SIM_IPV4);
	struct ibv_sge sge = sge_at(from, KIB, 100);
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_SEND,
				  .wr.ud = { NULL, qpn, SIM_QKEY } };
	struct sn_ah ah;

	assert_int_equal(sn_ah_init(&ah, &from->pd, &path), 0);
	assert_int_equal(sn_qp_post_send(&from->qp, &wr, &ah), 0);
	sim_run_until_idle(from->node->sim);
	sn_ah_free(&ah);
}

static void each_member_gets_one_copy_and_others_none(void **state)
{
	struct sim *sim = *state;
	struct sim_end *members[] = { add_member(sim, 0, 1), add_member(sim, 1, 1),
				      add_member(sim, 1, 1) };
	struct sim_end *outsider = add_member(sim, 2, 2);

	assert_int_equal(attach(members[1], 1), 0);
	post_receive(outsider, 0, KIB);
	for_each_row(member, members) {
		post_receive(*member, 0, KIB);
		post_receive(*member, 0, KIB);
	}
	send_to_group_1(members[0], SN_MULTICAST_QPN);
	for_each_row(member, members) {
		assert_int_equal(assert_received(*member, IBV_WC_SUCCESS).src_qp,
				 members[0]->qp.qpn);
		assert_copied(*member, SN_GRH_BYTES, members[0], KIB, 100);
		assert_no_completion(*member);
	}
	assert_no_completion(outsider);
}

static void the_host_leaves_with_the_last_qp(void **state)
{
	struct sim *sim = *state;
	struct sim_end *first = add_member(sim, 1, 1), *last = add_member(sim, 1, 1);
	struct in6_addr group = group_number(1);

	post_receive(first, 0, KIB);
	post_receive(last, 0, KIB);
	assert_int_equal(sn_multicast_detach(&first->qp, &group, 0), 0);
	send_to_group_1(add_member(sim, 0, 1), SN_MULTICAST_QPN);
	assert_no_completion(first);
	assert_received(last, IBV_WC_SUCCESS);
	assert_int_equal(last->node->memberships, 1);
	assert_int_equal(sn_multicast_detach(&last->qp, &group, 0), 0);
	assert_int_equal(last->node->memberships, 0);
}

static void another_qp_number_reaches_nobody(void **state)
{
	struct sim *sim = *state;
	struct sim_end *member = add_member(sim, 1, 1);

	post_receive(member, 0, KIB);
	send_to_group_1(add_member(sim, 0, 2), member->qp.qpn);
	assert_no_completion(member);
	assert_logged(sim, "multicast needs 0xffffff");
}

static void without_netdev_the_way_is_loopback(void **state)
{
	struct sim *sim = *state;
	struct sn_gid_table *gids = &sim->nodes[0].gids;
	struct ibv_ah_attr path = path_to(group_number(1), SIM_IPV4);
	struct in6_addr ipv6_group;
	struct sn_route route;
	struct sn_why why;

	assert_int_equal(sn_route_resolve(&route, gids, &path, &why), 0);
	assert_int_equal(route.ifindex, gids->netdev_index);
	gids->netdev_index = 0;
	assert_int_equal(sn_route_resolve(&route, gids, &path, &why), 0);
	assert_int_equal(route.ifindex, SN_LOOPBACK_IFINDEX);
	inet_pton(AF_INET6, "ff0e::1", &ipv6_group);
	path = path_to(ipv6_group, SIM_IPV6);
	assert_int_equal(sn_route_resolve(&route, gids, &path, &why), ENETUNREACH);
	assert_contains(why.text, "--netdev");
}

static void mistakes_are_refused_in_words(void **state)
{
	struct sim *sim = *state;
	struct sim_end *member = add_member(sim, 0, 1), *other = add_member(sim, 0, 2);
	struct in6_addr group = group_number(1);

	assert_int_equal(attach(sim->a, 1), EINVAL);
	assert_int_equal(sn_multicast_attach(&member->qp, &in6addr_loopback, 0), EINVAL);
	assert_int_equal(sn_qp_free(&member->qp), EBUSY);
	assert_logged(sim, "multicast needs UD", "::1 is not a multicast",
		      "attached to 1 multicast");
	member->node->join_error = ENOBUFS;
	assert_int_equal(attach(member, 3), ENOBUFS);
	member->node->profile.max_mcast_groups = 2;
	member->node->profile.max_mcast_qps = 1;
	assert_int_equal(attach(member, 3), ENOMEM);
	assert_int_equal(attach(other, 1), ENOMEM);
	assert_int_equal(sn_multicast_detach(&other->qp, &group, 0), EINVAL);
	assert_logged(sim, "cannot join", "2 multicast groups", "has 1 QP,", "is not attached");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SIM_TEST(each_member_gets_one_copy_and_others_none),
		SIM_TEST(the_host_leaves_with_the_last_qp),
		SIM_TEST(another_qp_number_reaches_nobody),
		SIM_TEST(without_netdev_the_way_is_loopback),
		SIM_TEST(mistakes_are_refused_in_words),
	};

	return cmocka_run_group_tests_name("multicast", tests, NULL, NULL);
}
