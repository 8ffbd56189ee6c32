/* What the device says of itself, and its life from open to close. */
#include <net/if.h>

#include "tests/verbs/fixture/work.h"

static const uint8_t loopback_gid[16] = { [10] = 0xff, 0xff, 127, 0, 0, 1 };

static void the_node_guid_is_not_zero_and_the_same_everywhere(void **state)
{
	struct rig *rig = *state;
	struct ibv_device_attr_ex extended;
	struct ibv_device_attr attr;

	assert_int_equal(ibv_query_device(rig->context, &attr), 0);
	assert_int_equal(ibv_query_device_ex(rig->context, NULL, &extended), 0);
	assert_int_not_equal(attr.node_guid, 0);
	assert_int_equal(extended.orig_attr.node_guid, attr.node_guid);
	assert_int_equal(ibv_get_device_guid(rig->context->device), attr.node_guid);
}

static void the_port_is_active_ethernet_with_the_default_pkey(void **state)
{
	struct rig *rig = *state;
	struct ibv_port_attr port;
	__be16 pkey;

	assert_int_equal(ibv_query_port(rig->context, 1, &port), 0);
	assert_int_equal(port.state, IBV_PORT_ACTIVE);
	assert_int_equal(port.link_layer, IBV_LINK_LAYER_ETHERNET);
	assert_int_equal(port.active_mtu, IBV_MTU_4096);
	assert_int_equal(port.pkey_tbl_len, 1);
	assert_int_equal(ibv_query_pkey(rig->context, 1, 0, &pkey), 0);
	assert_int_equal(pkey, 0xffff);
	assert_int_equal(ibv_get_pkey_index(rig->context, 1, pkey), 0);
	assert_int_not_equal(ibv_query_pkey(rig->context, 1, 1, &pkey), 0);
}

static void gids_0_and_1_are_loopback(void **state)
{
	struct rig *rig = *state;

	for (int index = 0; index < 2; index++) {
		struct ibv_gid_entry entry;
		union ibv_gid gid;

		assert_int_equal(ibv_query_gid(rig->context, 1, index, &gid), 0);
		assert_memory_equal(&gid, loopback_gid, sizeof(gid));
		assert_int_equal(ibv_query_gid_ex(rig->context, 1, index, &entry, 0), 0);
		assert_memory_equal(&entry.gid, loopback_gid, sizeof(gid));
		assert_int_equal(entry.gid_type, IBV_GID_TYPE_ROCE_V2);
		assert_int_equal(entry.ndev_ifindex, if_nametoindex("lo"));
	}
}

static void the_gid_table_agrees_with_each_entry(void **state)
{
	struct rig *rig = *state;
	struct ibv_gid_entry table[256], entry;
	struct ibv_port_attr port;
	ssize_t count = ibv_query_gid_table(rig->context, table, SN_ARRAY_SIZE(table), 0);

	assert_int_equal(ibv_query_port(rig->context, 1, &port), 0);
	assert_in_range(count, 2, port.gid_tbl_len);
	for (int index = 0; index < port.gid_tbl_len; index++) {
		int err = ibv_query_gid_ex(rig->context, 1, index, &entry, 0);

		assert_int_equal(err, index < count ? 0 : ENODATA);
		if (!err)
			assert_memory_equal(&entry, &table[index], sizeof(entry));
	}
	assert_int_not_equal(ibv_query_gid_ex(rig->context, 1, port.gid_tbl_len, &entry, 0), 0);
}

static void closing_ends_the_objects_left_and_spares_another_context(void **state)
{
	struct rig *rig = *state, other;

	rig_pair(rig, NULL, NULL);
	rig_open(&other);
	rig_pair(&other, NULL, NULL);
	/* With no receive posted, this stays in flight and keeps a timer running. */
	post_send(&other.a, 64, 0);
	post_recv(&other.a, 64);

	struct ibv_ah_attr route = end_route(&other.a, end_address(&other.b).gid);

	assert_non_null(ibv_create_ah(other.pd, &route));
	rig_close(&other);
	sleep_ms(20);
	exchange(&rig->a, &rig->b, BUFFER_BYTES, 0);
}

static void qps_of_two_contexts_talk(void **state)
{
	struct rig *rig = *state, other;

	rig_open(&other);
	end_open(&rig->a, rig->pd, NULL);
	end_open(&other.a, other.pd, NULL);
	end_connect(&rig->a, end_address(&other.a));
	end_connect(&other.a, end_address(&rig->a));
	exchange(&rig->a, &other.a, BUFFER_BYTES, 0);
	rig_close(&other);
}

static void use_the_device_once(bool tidily)
{
	struct rig rig;

	rig_open(&rig);

	struct ibv_comp_channel *channel = ibv_create_comp_channel(rig.context);

	require(channel, "ibv_create_comp_channel: %s", strerror(errno));
	rig_pair(&rig, NULL, NULL);
	exchange(&rig.a, &rig.b, 64, 0);
	assert_int_equal(ibv_destroy_comp_channel(channel), 0);
	if (tidily) {
		end_close(&rig.a);
		end_close(&rig.b);
		assert_int_equal(ibv_dealloc_pd(rig.pd), 0);
	}
	rig_close(&rig);
}

static void opening_and_closing_leaks_no_descriptor_or_thread(NO_STATE)
{
	unsigned int descriptors = count_descriptors();

	for (int cycle = 0; cycle < 30; cycle++)
		use_the_device_once(cycle % 2);
	assert_int_equal(count_descriptors(), descriptors);
	/* A thread stays listed for a moment after it was joined. */
	await(count_threads() == 1, "%u threads are left", count_threads());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		BARE_TEST(opening_and_closing_leaks_no_descriptor_or_thread),
		RIG_TEST(the_node_guid_is_not_zero_and_the_same_everywhere),
		RIG_TEST(the_port_is_active_ethernet_with_the_default_pkey),
		RIG_TEST(gids_0_and_1_are_loopback),
		RIG_TEST(the_gid_table_agrees_with_each_entry),
		RIG_TEST(closing_ends_the_objects_left_and_spares_another_context),
		RIG_TEST(qps_of_two_contexts_talk),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
