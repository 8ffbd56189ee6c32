/* The device's attributes, and its life from open to close. */
#include <net/if.h>

#include "tests/harness/verbs/work.h"

static const uint8_t loopback_gid[16] = { [10] = 0xff, 0xff, 127, 0, 0, 1 };

static void the_node_guid_is_not_zero_and_the_same_everywhere(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_device_attr_ex extended;
	struct ibv_device_attr attr;

	assert_int_equal(ibv_query_device(fixture->context, &attr), 0);
	assert_int_equal(ibv_query_device_ex(fixture->context, NULL, &extended), 0);
	assert_int_not_equal(attr.node_guid, 0);
	assert_int_equal(extended.orig_attr.node_guid, attr.node_guid);
	assert_int_equal(ibv_get_device_guid(fixture->context->device), attr.node_guid);
}

static void the_port_is_active_ethernet_with_the_default_pkey(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_port_attr port;
	__be16 pkey;

	assert_int_equal(ibv_query_port(fixture->context, 1, &port), 0);
	assert_int_equal(port.state, IBV_PORT_ACTIVE);
	assert_int_equal(port.link_layer, IBV_LINK_LAYER_ETHERNET);
	assert_int_equal(port.active_mtu, IBV_MTU_4096);
	assert_int_equal(port.pkey_tbl_len, 1);
	assert_int_equal(ibv_query_pkey(fixture->context, 1, 0, &pkey), 0);
	assert_int_equal(pkey, 0xffff);
	assert_int_equal(ibv_get_pkey_index(fixture->context, 1, pkey), 0);
	assert_int_not_equal(ibv_query_pkey(fixture->context, 1, 1, &pkey), 0);
}

static void gids_0_and_1_are_loopback(void **state)
{
	struct fixture *fixture = *state;

	for (int index = 0; index < 2; index++) {
		struct ibv_gid_entry entry;
		union ibv_gid gid;

		assert_int_equal(ibv_query_gid(fixture->context, 1, index, &gid), 0);
		assert_memory_equal(&gid, loopback_gid, sizeof(gid));
		assert_int_equal(ibv_query_gid_ex(fixture->context, 1, index, &entry, 0), 0);
		assert_memory_equal(&entry.gid, loopback_gid, sizeof(gid));
		assert_int_equal(entry.gid_type, IBV_GID_TYPE_ROCE_V2);
		assert_int_equal(entry.ndev_ifindex, if_nametoindex("lo"));
	}
}

static void the_gid_table_agrees_with_each_entry(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_gid_entry table[256], entry;
	struct ibv_port_attr port;
	ssize_t count = ibv_query_gid_table(fixture->context, table, SN_ARRAY_SIZE(table), 0);

	assert_int_equal(ibv_query_port(fixture->context, 1, &port), 0);
	assert_in_range(count, 2, port.gid_tbl_len);
	for (int index = 0; index < port.gid_tbl_len; index++) {
		int err = ibv_query_gid_ex(fixture->context, 1, index, &entry, 0);

		assert_int_equal(err, index < count ? 0 : ENODATA);
		if (!err)
			assert_memory_equal(&entry, &table[index], sizeof(entry));
	}
	assert_int_not_equal(ibv_query_gid_ex(fixture->context, 1, port.gid_tbl_len, &entry, 0), 0);
}

static void closing_ends_the_objects_left_and_spares_another_context(void **state)
{
	struct fixture *fixture = *state, other;

	fixture_connect_pair(fixture, NULL, NULL);
	fixture_open(&other);
	fixture_connect_pair(&other, NULL, NULL);
	/* With no receive posted, this stays in flight and keeps a timer running. */
	post_send(&other.a, 64, 0);
	post_recv(&other.a, 64);

	struct ibv_ah_attr route = end_route(&other.a, end_address(&other.b).gid);

	assert_non_null(ibv_create_ah(other.pd, &route));
	fixture_close(&other);
	sleep_ms(20);
	exchange(&fixture->a, &fixture->b, BUFFER_BYTES, 0);
}

static void qps_of_two_contexts_exchange_data(void **state)
{
	struct fixture *fixture = *state, other;

	fixture_open(&other);
	end_open(&fixture->a, fixture->pd, NULL);
	end_open(&other.a, other.pd, NULL);
	end_connect(&fixture->a, end_address(&other.a));
	end_connect(&other.a, end_address(&fixture->a));
	exchange(&fixture->a, &other.a, BUFFER_BYTES, 0);
	fixture_close(&other);
}

static void use_the_device_once(bool tidily)
{
	struct fixture fixture;

	fixture_open(&fixture);

	struct ibv_comp_channel *channel = ibv_create_comp_channel(fixture.context);

	require(channel, "ibv_create_comp_channel: %s", strerror(errno));
	fixture_connect_pair(&fixture, NULL, NULL);
	exchange(&fixture.a, &fixture.b, 64, 0);
	assert_int_equal(ibv_destroy_comp_channel(channel), 0);
	if (tidily) {
		end_close(&fixture.a);
		end_close(&fixture.b);
		assert_int_equal(ibv_dealloc_pd(fixture.pd), 0);
	}
	fixture_close(&fixture);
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
		NO_DEVICE_TEST(opening_and_closing_leaks_no_descriptor_or_thread),
		DEVICE_TEST(the_node_guid_is_not_zero_and_the_same_everywhere),
		DEVICE_TEST(the_port_is_active_ethernet_with_the_default_pkey),
		DEVICE_TEST(gids_0_and_1_are_loopback),
		DEVICE_TEST(the_gid_table_agrees_with_each_entry),
		DEVICE_TEST(closing_ends_the_objects_left_and_spares_another_context),
		DEVICE_TEST(qps_of_two_contexts_exchange_data),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
