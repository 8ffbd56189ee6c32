/* InfiniBand's LIDs and P_Keys, ConnectX's GID types, and mlx5's rules for attributes. */
#include <arpa/inet.h>
#include <endian.h>

#include "softnic/core/objects/multicast.h"
#include "tests/harness/sim/expect.h"

enum {
	LID_A = 0x4201,
	LID_B = 0x4202,
	FULL = 0,
	LIMITED = 1,
	OTHER_PARTITION = 2,
	EMPTY = 3
};

/* Make a pair of @type, and then give the ports the GID table of @layout. */
static struct sim *with_layout(void **state, enum sn_gid_layout layout, enum ibv_qp_type type)
{
	struct sim *sim = *state;

	sim_use_pair(sim, .type = type);
	for_each_row(node, sim->nodes) {
		node->profile =
			*sn_profile_find(layout == SN_GIDS_CONNECTX ? "connectx5" : "connectx5-ib");
		node->gids.gids[1] = node->gids.gids[0];
		node->gids.port = (struct sn_port_config){ .gid_layout = layout,
							   .pkeys = { 0xffff, 0x7fff, 0x8001 } };
	}
	return sim;
}

static void set_dgid(struct sim_end *end, unsigned int index)
{
	struct sn_gid gid = sn_gids_entry(&end->peer->node->gids, index);

	memcpy(&end->attr.ah_attr.grh.dgid, &gid.addr, sizeof(gid.addr));
}

static struct sim *with_ib(void **state, enum ibv_qp_type type)
{
	struct sim *sim = with_layout(state, SN_GIDS_INFINIBAND, type);

	sim->a->attr.ah_attr = (struct ibv_ah_attr){ .dlid = LID_B, .port_num = 1 };
	sim->b->attr.ah_attr = (struct ibv_ah_attr){ .dlid = LID_A, .port_num = 1 };
	return sim;
}

static struct sim *with_gids(void **state, enum ibv_qp_type type, int index_a, int index_b)
{
	struct sim *sim = with_layout(state, SN_GIDS_CONNECTX, type);

	sim->a->attr.ah_attr.grh.sgid_index = index_a;
	sim->b->attr.ah_attr.grh.sgid_index = index_b;
	set_dgid(sim->a, index_b);
	set_dgid(sim->b, index_a);
	return sim;
}

/* Bring both ends up with their present attributes, and send one message from a to b. */
static void send_one(struct sim *sim)
{
	if (sim->a->ah.pd) {
		sn_ah_free(&sim->a->ah);
		assert_int_equal(sn_ah_init(&sim->a->ah, &sim->a->pd, &sim->a->attr.ah_attr), 0);
	}
	sim_bring_to(sim->a, IBV_QPS_RTS);
	sim_bring_to(sim->b, IBV_QPS_RTS);
	post_receive(sim->b, 0, 140);
	post(sim->a, IBV_WR_SEND, .len_bytes = 100);
	sim_run_until_idle(sim);
}

static void a_lid_leads_back_to_its_address(void **state)
{
	const struct in6_addr *own = &((struct sim *)*state)->nodes[0].gids.gids[0].addr;
	struct in6_addr addr, from_gid;

	for (unsigned int lid = 0; lid <= UINT16_MAX; lid++) {
		bool is_port = sn_addr_of_lid(lid, own, &addr);

		assert_int_equal(is_port, lid >= 0x4000 && lid < 0xc000);
		if (!is_port)
			continue;

		struct in6_addr gid = sn_port_gid(&addr);

		assert_int_equal(sn_lid_of_addr(&addr), lid);
		assert_true(sn_addr_of_port_gid(&gid, &from_gid));
		assert_true(sn_addr_equal(&from_gid, &addr));
	}
}

static void a_receive_reports_the_lid_the_service_level_and_the_pkey(void **state)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };

	for_each_row(type, types) {
		struct sim *sim = with_ib(state, *type);

		sim->a->attr.ah_attr.sl = 11;
		sim->b->attr.ah_attr.sl = 4;
		sim->a->attr.pkey_index = sim->b->attr.pkey_index = OTHER_PARTITION;
		send_one(sim);

		struct ibv_wc wc = assert_received(sim->b, IBV_WC_SUCCESS);

		assert_int_equal(wc.slid, LID_A);
		assert_int_equal(wc.sl, 11);
		assert_int_equal(wc.pkey_index, OTHER_PARTITION);
		assert_int_equal(wc.wc_flags, 0);
		assert_all_completed(sim->a);
		assert_int_equal(sim_sent(sim, SIM_ANY, -1)->packet.pkey, 0x8001);
		for_each_row(node, sim->nodes)
			node->gids.port = (struct sn_port_config){ 0 };
	}
}

static void without_a_grh_the_first_40_bytes_stay(void **state)
{
	struct sim *sim = with_ib(state, IBV_QPT_UD);

	send_one(sim);
	assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).byte_len, 140);
	assert_copied(sim->b, 0, sim->b, 0, 40);
	assert_copied(sim->b, 40, sim->a, 0, 100);
}

static void assert_grh(struct sim *sim, unsigned int index, uint8_t next_header)
{
	const struct ibv_grh *grh = (const void *)sim->b->memory;
	struct sn_gid sgid = sn_gids_entry(&sim->a->node->gids, index);
	struct sn_gid dgid = sn_gids_entry(&sim->b->node->gids, index);

	assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).wc_flags, IBV_WC_GRH);
	assert_int_equal(be32toh(grh->version_tclass_flow) >> 28, 6);
	assert_int_equal(grh->next_hdr, next_header);
	assert_memory_equal(&grh->sgid, &sgid.addr, 16);
	assert_memory_equal(&grh->dgid, &dgid.addr, 16);
}

static void a_grh_that_is_sent_arrives(void **state)
{
	struct sim *sim = with_ib(state, IBV_QPT_UD);

	sim->a->attr.ah_attr.is_global = 1;
	set_dgid(sim->a, 0);
	send_one(sim);
	assert_grh(sim, 0, 0x1b);
}

static void a_lid_that_no_port_has_exhausts_the_retries(void **state)
{
	struct sim *sim = with_ib(state, IBV_QPT_RC);

	sim->a->attr.ah_attr.dlid = 0;
	send_one(sim);
	assert_completed(sim->a, IBV_WC_RETRY_EXC_ERR);
	assert_int_equal(sim_count(sim, SIM_ANY), 0);
	assert_logged(sim, "dlid is 0, which no port has", "this port's is 0x4201");
}

static void a_responder_with_a_wrong_dlid_takes_nothing(void **state)
{
	struct sim *sim = with_ib(state, IBV_QPT_RC);

	sim->b->attr.ah_attr.dlid = 0;
	send_one(sim);
	assert_completed(sim->a, IBV_WC_RETRY_EXC_ERR);
	assert_no_completion(sim->b);
	assert_logged(sim, "the receiver's path is wrong: ah_attr.dlid is 0");
}

static void the_dgid_must_belong_to_the_dlid(void **state)
{
	struct sim *sim = with_ib(state, IBV_QPT_UD);

	sim->a->attr.ah_attr.is_global = 1;
	sim->a->attr.ah_attr.dlid++;
	set_dgid(sim->a, 0);
	send_one(sim);
	assert_all_completed(sim->a);
	assert_no_completion(sim->b);
	assert_logged(sim, "every datagram of this AH will be lost", "has the LID 0x4202");
}

static void a_limited_member_talks_only_to_a_full_one(void **state)
{
	static const struct {
		uint16_t sender, receiver;
		const char *refusal;
	} rows[] = {
		{ FULL, LIMITED, NULL },
		{ LIMITED, FULL, NULL },
		{ LIMITED, LIMITED, "both QPs have the P_Key 0x7fff" },
		{ FULL, OTHER_PARTITION, "0x8001 of another partition" },
		{ EMPTY, FULL, "the sender's pkey_index is an empty entry" },
		{ EMPTY, EMPTY, "pkey_index, 3, is an empty entry" },
	};
	struct sim *sim = with_ib(state, IBV_QPT_RC);

	for_each_row(row, rows) {
		uint64_t violations = sim->b->counters->bad_pkey;

		sim->a->attr.pkey_index = row->sender;
		sim->b->attr.pkey_index = row->receiver;
		send_one(sim);
		assert_completed(sim->a, row->refusal ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS);
		assert_int_equal(sim->b->counters->bad_pkey > violations, !!row->refusal);
		if (row->refusal)
			assert_logged(sim, row->refusal);
		sim_clear_log(sim);
		sim_set_state(sim->b, IBV_QPS_ERR);
		assert_received(sim->b, row->refusal ? IBV_WC_WR_FLUSH_ERR : IBV_WC_SUCCESS);
	}
}

/* Both QPs are on one port, so the dlid is the port's own LID, as it is after a collision. */
static void a_known_mismatch_gets_no_guess_at_a_collision(void **state)
{
	static struct sn_nak_reasons reasons;
	struct sim *sim = with_ib(state, IBV_QPT_RC);
	struct sim_end *local = sim_add_end(sim, .node = 0, .type = IBV_QPT_RC);

	sim->a->node->nic.nak_reasons = &reasons;
	sim->a->attr.ah_attr.dlid = LID_A;
	sim->a->attr.dest_qp_num = local->qp.qpn;
	local->attr = sim->a->attr;
	local->attr.dest_qp_num = sim->a->qp.qpn;
	local->attr.pkey_index = OTHER_PARTITION;
	send_one(sim);
	assert_completed(sim->a, IBV_WC_RETRY_EXC_ERR);
	assert_logged(sim, "Its process says: the QP is in RESET", "their LIDs collide");
	sim_bring_to(local, IBV_QPS_RTS);
	send_one(sim);
	assert_completed(sim->a, IBV_WC_RETRY_EXC_ERR);
	assert_null(strstr(sim->log_text, "collide"));
	assert_logged(sim, "Its process says: its P_Key is 0xffff");
}

static void a_port_that_requires_a_grh_drops_a_packet_without_one(void **state)
{
	struct sim *sim = with_ib(state, IBV_QPT_UD);

	sim->b->node->gids.port.is_grh_required = true;
	send_one(sim);
	assert_no_completion(sim->b);
	assert_logged(sim, "it has no GRH");
}

static void infiniband_and_roce_do_not_mix(void **state)
{
	struct sim *sim = with_ib(state, IBV_QPT_UD);

	sim->b->node->gids.port = (struct sn_port_config){ 0 };
	send_one(sim);
	assert_no_completion(sim->b);
	assert_logged(sim, "only one end has the profile connectx5-ib");
}

static void a_distant_peer_needs_a_grh_and_may_collide(void **state)
{
	struct sim *sim = with_ib(state, IBV_QPT_UD);
	struct in6_addr distant = sn_addr_from_ipv4((uint8_t[]){ 192, 1, 2, 1 });
	struct ibv_ah_attr path = sn_ib_path_to(&sim->a->node->gids, &distant);

	assert_true(path.is_global);
	sn_ah_free(&sim->a->ah);
	assert_int_equal(sn_ah_init(&sim->a->ah, &sim->a->pd, &path), 0);
	assert_true(sn_addr_equal(&sim->a->ah.route.dst, &distant));
	assert_logged(sim, "192.0.2.1 and 192.1.2.1 collide on the LID 0x4201");
}

static void multicast_needs_a_multicast_lid(void **state)
{
	struct sim *sim = with_ib(state, IBV_QPT_UD);
	struct in6_addr group = { .s6_addr = { 0xff, 0x12, [15] = 1 } };

	assert_int_equal(sn_multicast_attach(&sim->a->qp, &group, 0xc001), 0);
	assert_int_equal(sn_multicast_attach(&sim->a->qp, &group, 0), EINVAL);
	assert_logged(sim, "a multicast LID is from 0xc000");
	assert_int_equal(sn_multicast_detach(&sim->a->qp, &group, 0xc001), 0);
}

static struct in6_addr gid_of(const char *text)
{
	struct in6_addr gid;

	assert_int_equal(inet_pton(AF_INET6, text, &gid), 1);
	return gid;
}

static struct ibv_ah_attr path_to_group(const char *mgid, uint16_t mlid, uint8_t sgid_index)
{
	struct ibv_ah_attr path = {
		.grh.sgid_index = sgid_index, .dlid = mlid, .is_global = 1, .port_num = 1
	};

	assert_int_equal(inet_pton(AF_INET6, mgid, &path.grh.dgid), 1);
	return path;
}

/* Bring both ends up, and attach b, with one receive, to the group @mgid. */
static void attach_b(struct sim *sim, const char *mgid, uint16_t mlid)
{
	struct in6_addr gid = gid_of(mgid);

	sim_bring_to(sim->a, IBV_QPS_RTS);
	sim_bring_to(sim->b, IBV_QPS_RTS);
	assert_int_equal(sn_multicast_attach(&sim->b->qp, &gid, mlid), 0);
	post_receive(sim->b, 0, SN_GRH_BYTES + SN_MAX_MTU_BYTES);
}

static void send_to_group(struct sim *sim, struct ibv_ah_attr path, uint32_t len_bytes)
{
	struct ibv_sge sge = sge_at(sim->a, 0, len_bytes);
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_SEND_WITH_IMM,
				  .wr.ud = { NULL, SN_MULTICAST_QPN, SIM_QKEY } };
	struct sn_ah ah;

	assert_int_equal(sn_ah_init(&ah, &sim->a->pd, &path), 0);
	assert_int_equal(sn_qp_post_send(&sim->a->qp, &wr, &ah), 0);
	sim_run_until_idle(sim);
	sn_ah_free(&ah);
}

static void assert_received_from_group(struct sim *sim, const char *mgid, uint32_t len_bytes)
{
	const struct ibv_grh *grh = (const void *)sim->b->memory;
	struct in6_addr gid = gid_of(mgid);

	assert_int_equal(assert_received(sim->b, IBV_WC_SUCCESS).byte_len,
			 SN_GRH_BYTES + len_bytes);
	assert_memory_equal(&grh->dgid, &gid, sizeof(gid));
	assert_copied(sim->b, SN_GRH_BYTES, sim->a, 0, len_bytes);
}

static void groups_that_share_an_ip_group_stay_apart(void **state)
{
	static const char *const mgids[] = {
		"ff12:401b:ffff::77",	  "ff12:401b:8001::77",	     "ff15:401b:ffff::77",
		"ff12:401b:ffff::1:0:77", "ff12:401b:ffff::1000:77", "ff12:401b:ffff:1::77",
		"ff12:4001:ffff::77",
	};
	struct sim *sim = with_ib(state, IBV_QPT_UD);

	for_each_row(attached, mgids) {
		struct in6_addr gid = gid_of(*attached);

		attach_b(sim, *attached, 0xc001);
		for_each_row(other, mgids)
			if (other != attached)
				send_to_group(sim, path_to_group(*other, 0xc001, 0), 100);
		assert_no_completion(sim->b);
		send_to_group(sim, path_to_group(*attached, 0xc001, 0), 101);
		assert_received_from_group(sim, *attached, 101);
		assert_int_equal(sn_multicast_detach(&sim->b->qp, &gid, 0xc001), 0);
	}
}

static void a_qp_in_two_groups_of_one_ip_group_tells_them_apart(void **state)
{
	struct sim *sim = with_ib(state, IBV_QPT_UD);
	const struct ibv_grh *grh = (const void *)sim->b->memory;
	struct in6_addr second = gid_of("ff12:401b:ffff:2::1");

	attach_b(sim, "ff12:401b:ffff:1::1", 0xc001);
	assert_int_equal(sn_multicast_attach(&sim->b->qp, &second, 0xc002), 0);
	send_to_group(sim, path_to_group("ff12:401b:ffff:2::1", 0xc002, 0), SN_MAX_MTU_BYTES);
	assert_received_from_group(sim, "ff12:401b:ffff:2::1", SN_MAX_MTU_BYTES);
	assert_int_equal(be16toh(grh->paylen), SN_BTH_BYTES + SN_DETH_BYTES + SN_IMM_BYTES +
						       SN_MAX_MTU_BYTES + SN_ICRC_BYTES);
	sn_multicast_detach_all(&sim->b->qp);
}

static void another_mlid_reaches_nobody(void **state)
{
	struct sim *sim = with_ib(state, IBV_QPT_UD);

	attach_b(sim, "ff12::1", 0xc001);
	send_to_group(sim, path_to_group("ff12::1", 0xc002, 0), 100);
	assert_no_completion(sim->b);
	assert_logged(sim, "ff12::1: its dlid is 0xc002, and ibv_attach_mcast had the lid 0xc001");
	sn_multicast_detach_all(&sim->b->qp);
}

static void connectx_reaches_an_ipv6_group_from_all_but_rocev2_over_ipv4(void **state)
{
	static const uint8_t indexes[] = { 0, 1, 2, 4, 5 };
	struct sn_gid ipv6 = ((struct sim *)*state)->nodes[0].gids.gids[SIM_IPV6];
	struct sim *sim = with_gids(state, IBV_QPT_UD, 3, 3);
	struct ibv_ah_attr from_ipv4 = path_to_group("ff0e::1234", 0, 3);
	struct sn_ah ah;

	sim->a->node->gids.gids[2] = ipv6;
	for_each_row(index, indexes) {
		attach_b(sim, "ff0e::1234", 0);
		send_to_group(sim, path_to_group("ff0e::1234", 0, *index), 100);
		assert_received_from_group(sim, "ff0e::1234", 100);
		sn_multicast_detach_all(&sim->b->qp);
		assert_int_equal(sim->b->node->memberships, 0);
	}
	assert_int_equal(sn_ah_init(&ah, &sim->a->pd, &from_ipv4), EINVAL);
	assert_logged(sim, "use the link-local GID, which is sgid_index 1");
}

static void each_cause_has_its_own_rate_limit(void **state)
{
	struct sim *sim = with_gids(state, IBV_QPT_UD, 3, 3);
	struct ibv_ah_attr path = sim->a->attr.ah_attr;
	struct sn_ah ah;

	for (path.grh.sgid_index = 10; path.grh.sgid_index < 30; path.grh.sgid_index++)
		assert_int_equal(sn_ah_init(&ah, &sim->a->pd, &path), ENODATA);
	path.is_global = 0;
	assert_int_equal(sn_ah_init(&ah, &sim->a->pd, &path), EINVAL);
	assert_logged(sim, "[10 of this kind", "ah_attr.is_global is 0");
}

static void a_detach_needs_the_lid_of_the_attach(void **state)
{
	struct sim *sim = with_gids(state, IBV_QPT_UD, 3, 3);
	struct in6_addr group = sn_addr_from_ipv4((uint8_t[]){ 239, 1, 2, 3 });

	assert_int_equal(sn_multicast_attach(&sim->a->qp, &group, 0xc001), 0);
	assert_int_equal(sn_multicast_detach(&sim->a->qp, &group, 0), EINVAL);
	assert_logged(sim, "lid is 0, but the QP was attached with 0xc001");
	assert_int_equal(sn_multicast_attach(&sim->a->qp, &group, 0), 0);
	assert_int_equal(sn_multicast_detach(&sim->a->qp, &group, 0), 0);
}

static void each_gid_type_has_its_own_grh(void **state)
{
	static const uint8_t next_headers[] = { 0x1b, IPPROTO_UDP, 0x1b };
	struct sim *sim = with_gids(state, IBV_QPT_UD, 0, 0);

	for (unsigned int index = 0; index < SN_ARRAY_SIZE(next_headers); index++) {
		sim->a->attr.ah_attr.grh.sgid_index = index;
		set_dgid(sim->a, index);
		send_one(sim);
		assert_all_completed(sim->a);
		assert_grh(sim, index, next_headers[index]);
	}
}

static void ends_of_different_gid_types_do_not_connect(void **state)
{
	struct sim *sim = with_gids(state, IBV_QPT_RC, 3, 2);

	send_one(sim);
	assert_completed(sim->a, IBV_WC_RETRY_EXC_ERR);
	assert_logged(sim, "the receiver's GID 2 is RoCEv1; the receiver must use index 3");
}

static void the_hop_limit_of_an_ah_is_the_ttl(void **state)
{
	struct sim *sim = with_gids(state, IBV_QPT_UD, 3, 3);

	sim->a->attr.ah_attr.grh.hop_limit = 9;
	send_one(sim);
	assert_received(sim->b, IBV_WC_SUCCESS);
	assert_int_equal(sim->b->memory[20 + 8], 9);
}

static void an_empty_source_gid_gives_enodata(void **state)
{
	struct sim *sim = with_gids(state, IBV_QPT_RC, 9, 3);
	struct sn_ah ah;

	assert_int_equal(sn_ah_init(&ah, &sim->a->pd, &sim->a->attr.ah_attr), ENODATA);
	assert_logged(sim, "sgid_index is 9; the port has GIDs 0 to 5");
}

static void mlx5_has_no_sqd_and_cuts_wide_values(void **state)
{
	struct sim *sim = with_gids(state, IBV_QPT_RC, 3, 3);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD };

	sim->a->attr.retry_cnt = 10;
	sim->a->attr.max_rd_atomic = 5;
	sim_bring_to(sim->a, IBV_QPS_RTS);
	assert_int_equal(sim->a->qp.attr.retry_cnt, 2);
	assert_int_equal(sim->a->qp.attr.max_rd_atomic, 8);
	assert_int_equal(sn_qp_modify(&sim->a->qp, &attr, 1 << 22), EOPNOTSUPP);
	assert_logged(sim, "name no attribute");
	assert_int_equal(sn_qp_modify(&sim->a->qp, &attr, IBV_QP_STATE), EINVAL);
	assert_logged(sim, "has no SQD state");
}

static int move_to_rtr(struct sim_end *end, unsigned int more_mask)
{
	struct ibv_qp_attr attr = end->attr;

	sim_bring_to(end, IBV_QPS_INIT);
	attr.qp_state = IBV_QPS_RTR;
	return sn_qp_modify(&end->qp, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				    IBV_QP_RQ_PSN | more_mask);
}

static void mlx5_refuses_an_unknown_static_rate(void **state)
{
	static const struct {
		uint8_t rate;
		int err;
	} rows[] = { { 1, EINVAL }, { 2, 0 }, { 23, 0 }, { 24, EINVAL }, { 255, EINVAL } };
	struct sim *sim = with_gids(state, IBV_QPT_UC, 3, 3);
	struct sn_ah ah;

	for_each_row(row, rows) {
		sim->a->attr.ah_attr.static_rate = row->rate;
		assert_int_equal(move_to_rtr(sim->a, 0), row->err);
		assert_int_equal(sn_ah_init(&ah, &sim->a->pd, &sim->a->attr.ah_attr), row->err);
		if (row->err)
			assert_logged(sim, "ibv_create_ah: ah_attr.static_rate is");
		else
			sn_ah_free(&ah);
	}
}

static void on_infiniband_only_a_qp_has_its_rate_checked(void **state)
{
	struct sim *sim = with_ib(state, IBV_QPT_UC);
	struct sn_ah ah;

	sim->a->attr.ah_attr.static_rate = 1;
	assert_int_equal(sn_ah_init(&ah, &sim->a->pd, &sim->a->attr.ah_attr), 0);
	sn_ah_free(&ah);
	assert_int_equal(move_to_rtr(sim->a, 0), EINVAL);
	assert_logged(sim, "ibv_modify_qp: ah_attr.static_rate is 1");
}

static void an_alternate_path_on_roce_gives_einval(void **state)
{
	struct sim *sim = with_gids(state, IBV_QPT_UC, 3, 3);

	assert_int_equal(move_to_rtr(sim->a, IBV_QP_ALT_PATH), EINVAL);
	assert_logged(sim, "no alternate paths");
}

static void a_qp_type_that_was_left_unset_gives_einval(void **state)
{
	struct sim *sim = with_gids(state, IBV_QPT_UC, 3, 3);
	struct sn_qp qp;

	assert_int_equal(sn_qp_init(&qp, &(struct sn_qp_params){ .pd = &sim->a->pd }), EINVAL);
	assert_logged(sim, "qp_type is 0, which is not a QP type");
}

static void mlx5_ignores_unknown_bits_in_the_mask_of_an_srq(void **state)
{
	struct sim *sim = with_gids(state, IBV_QPT_UC, 3, 3);
	struct ibv_srq_attr attr = { .max_wr = 7, .max_sge = 1, .srq_limit = 2 };
	struct sn_srq srq;

	assert_int_equal(sn_srq_init(&srq, &sim->a->pd, &attr, NULL), 0);
	assert_int_equal(sn_srq_modify(&srq, &attr, IBV_SRQ_LIMIT | 1 << 5), 0);
	assert_int_equal(sn_srq_query(&srq).srq_limit, 2);
	assert_int_equal(sn_srq_free(&srq), 0);
}

static bool has_privilege;

static bool has_net_raw(void)
{
	return has_privilege;
}

static void a_qkey_with_the_top_bit_needs_privilege(void **state)
{
	struct sim *sim = *state;
	struct ibv_qp_attr attr = { .qkey = SN_CONTROLLED_QKEY | 1 };
	static struct sn_nic_ops ops;

	sim_use_pair(sim, .type = IBV_QPT_UD);
	ops = *sim->a->node->nic.ops;
	ops.has_net_raw = has_net_raw;
	sim->a->node->nic.ops = &ops;
	assert_int_equal(sn_qp_modify(&sim->a->qp, &attr, IBV_QP_QKEY), EPERM);
	assert_logged(sim, "CAP_NET_RAW");
	has_privilege = true;
	assert_int_equal(sn_qp_modify(&sim->a->qp, &attr, IBV_QP_QKEY), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SIM_TEST(a_lid_leads_back_to_its_address),
		SIM_TEST(a_receive_reports_the_lid_the_service_level_and_the_pkey),
		SIM_TEST(without_a_grh_the_first_40_bytes_stay),
		SIM_TEST(a_grh_that_is_sent_arrives),
		SIM_TEST(a_lid_that_no_port_has_exhausts_the_retries),
		SIM_TEST(a_responder_with_a_wrong_dlid_takes_nothing),
		SIM_TEST(the_dgid_must_belong_to_the_dlid),
		SIM_TEST(a_limited_member_talks_only_to_a_full_one),
		SIM_TEST(a_known_mismatch_gets_no_guess_at_a_collision),
		SIM_TEST(a_port_that_requires_a_grh_drops_a_packet_without_one),
		SIM_TEST(infiniband_and_roce_do_not_mix),
		SIM_TEST(a_distant_peer_needs_a_grh_and_may_collide),
		SIM_TEST(multicast_needs_a_multicast_lid),
		SIM_TEST(groups_that_share_an_ip_group_stay_apart),
		SIM_TEST(a_qp_in_two_groups_of_one_ip_group_tells_them_apart),
		SIM_TEST(another_mlid_reaches_nobody),
		SIM_TEST(connectx_reaches_an_ipv6_group_from_all_but_rocev2_over_ipv4),
		SIM_TEST(each_cause_has_its_own_rate_limit),
		SIM_TEST(each_gid_type_has_its_own_grh),
		SIM_TEST(ends_of_different_gid_types_do_not_connect),
		SIM_TEST(the_hop_limit_of_an_ah_is_the_ttl),
		SIM_TEST(an_empty_source_gid_gives_enodata),
		SIM_TEST(mlx5_has_no_sqd_and_cuts_wide_values),
		SIM_TEST(a_detach_needs_the_lid_of_the_attach),
		SIM_TEST(mlx5_refuses_an_unknown_static_rate),
		SIM_TEST(on_infiniband_only_a_qp_has_its_rate_checked),
		SIM_TEST(an_alternate_path_on_roce_gives_einval),
		SIM_TEST(a_qp_type_that_was_left_unset_gives_einval),
		SIM_TEST(mlx5_ignores_unknown_bits_in_the_mask_of_an_srq),
		SIM_TEST(a_qkey_with_the_top_bit_needs_privilege),
	};

	return cmocka_run_group_tests_name("addresses", tests, NULL, NULL);
}
