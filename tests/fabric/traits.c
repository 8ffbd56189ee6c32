/*
 * Tests of how the provider suits a device and its fabric. The first word of a case's name stands
 * for the options and variables that tests/e2e/provider_test.sh gives it.
 */
#include <stdio.h>

#include "tests/fabric/mock_port.h"

/* This is FI_RESCAN, which the headers of libfabric 1 lack. */
#define RESCAN (1ULL << 35)

#define trait_test(name) cmocka_unit_test_setup_teardown(name, setup, fixture_teardown)

static struct fi_info *query(const char *node, uint64_t flags)
{
	struct fi_info *info = NULL;

	ok(fi_getinfo(FI_VERSION(1, 17), node, NULL, flags, hints, &info));
	return info;
}

static void rescan(void)
{
	fi_freeinfo(query(NULL, RESCAN));
}

static int setup(void **state)
{
	mock = (struct mock){ 0 };
	spy_setup(state);
	rescan();
	return 0;
}

/* Check that @list has exactly the domains in @names, in that order, and free it. */
static void expect_domains(struct fi_info *list, const char *names)
{
	char found[128] = "";

	for (const struct fi_info *info = list; info; info = info->next)
		snprintf(found + strlen(found), sizeof(found) - strlen(found), " %s",
			 info->domain_attr->name);
	fi_freeinfo(list);
	assert_string_equal(found + 1, names);
}

/* Connect a and b, either of which may be open, and record their paths. */
static void connect_sides(void)
{
	if (!a.ep)
		open_side(&a);
	if (!b.ep)
		open_side(&b);
	assert_int_equal(insert_address(&a, b.ep), PEER);
	assert_int_equal(insert_address(&b, a.ep), PEER);
	transfer_message(100);
	assert_true(mock.paths >= 2);
}

static void close_sides(void)
{
	close_side(&a);
	close_side(&b);
	mock_forget_paths();
}

static void expect_class(unsigned service_level, unsigned traffic_class)
{
	connect_sides();
	assert_int_equal(mock.service_levels, 1U << service_level);
	assert_int_equal(mock.class_ones, traffic_class);
	assert_int_equal(mock.class_zeros, (uint8_t)~traffic_class);
	close_sides();
}

static void ib_paths_have_no_grh_and_the_first_pkey(void **state)
{
	connect_sides();
	assert_int_equal(mock.global_paths, 0);
	assert_int_equal(mock.pkey_indexes, 1U << 0);
	assert_string_equal(a.info->fabric_attr->name, "IB-0xfe80000000000000");
	assert_string_equal(a.info->nic->link_attr->network_type, "InfiniBand");
}

static void ib_paths_have_a_grh_if_one_end_requires_it(void **state)
{
	for (int requires_grh = 0; requires_grh < 2; requires_grh++) {
		mock.requires_grh = requires_grh;
		rescan();
		open_side(&a);
		mock.requires_grh = !requires_grh;
		rescan();
		connect_sides();
		assert_int_equal(mock.global_paths, mock.paths);
		close_sides();
	}
}

static void ib_paths_to_another_subnet_have_a_grh(void **state)
{
	open_side(&a);
	mock.is_in_other_subnet = true;
	rescan();
	connect_sides();
	assert_int_equal(mock.global_paths, mock.paths);
	assert_string_equal(b.info->fabric_attr->name, "IB-0xfe80000000000001");
}

static void ib_paths_have_the_hinted_class(void **state)
{
	expect_class(0, 0);
	hints->domain_attr->tclass = FI_TC_LOW_LATENCY;
	expect_class(2, 72);
	hints->tx_attr->tclass = fi_tc_dscp_set(26);
	expect_class(3, 104);
}

static void ib_refuses_a_dscp_of_more_than_six_bits(void **state)
{
	struct fid_ep *ep;

	hints->tx_attr->tclass = fi_tc_dscp_set(64);
	open_domain(&a);
	assert_int_equal(fi_endpoint(a.domain, a.info, &ep, NULL), -FI_EINVAL);
}

static void limited_keys_are_passed_over(void **state)
{
	connect_sides();
	assert_int_equal(mock.pkey_indexes, 1U << 1);
}

static void settings_override_the_hints_and_the_first_pkey(void **state)
{
	hints->tx_attr->tclass = FI_TC_BULK_DATA;
	connect_sides();
	assert_int_equal(mock.pkey_indexes, 1U << 2);
	close_sides();
	expect_class(9, 106);
}

static void settings_name_the_fabric(void **state)
{
	open_domain(&a);
	assert_string_equal(a.info->fabric_attr->name, "spine");
}

/* GIDs 0 and 1 are link-local, and GID 2 is of RoCEv1. */
static void ipv6_paths_have_a_routable_gid(void **state)
{
	mock.starts_link_local = true;
	rescan();
	connect_sides();
	assert_int_equal(mock.gid_indexes, 1U << 3);
	assert_string_equal(a.info->nic->link_attr->address, "2001:db8::1");
	assert_string_equal(a.info->fabric_attr->name, "2001:db8::/64");
}

static void devices_show_a_new_port_after_a_rescan(void **state)
{
	mock.has_second_port = true;
	expect_domains(query(NULL, 0), "softnic0 softnic1");
	expect_domains(query(NULL, RESCAN), "softnic0 softnic0:2 softnic1 softnic1:2");
	hints->domain_attr->name = strdup("softnic1:2");
	connect_sides();
	assert_int_equal(mock.ports, 1U << 2);
}

static void devices_are_selected_by_a_source_address(void **state)
{
	expect_domains(query("127.0.0.2", FI_SOURCE), "softnic1");
	expect_domains(query("127.0.0.1", FI_SOURCE), "softnic0");
	expect_domains(query("0.0.0.0", FI_SOURCE), "softnic0 softnic1");
}

static void devices_are_selected_by_an_open_domain(void **state)
{
	a.info = query("127.0.0.2", FI_SOURCE);
	assert_null(a.info->domain_attr->domain);
	open_domain(&a);

	struct fi_info *list = query(NULL, 0);

	assert_null(list->domain_attr->domain);
	assert_ptr_equal(list->next->domain_attr->domain, a.domain);
	assert_ptr_equal(list->next->fabric_attr->fabric, a.fabric);
	fi_freeinfo(list);
	hints->domain_attr->domain = a.domain;
	expect_domains(query(NULL, 0), "softnic1");
}

/* A device that has no PCI address must not claim one. */
static void devices_have_a_nic_that_outlives_its_original(void **state)
{
	struct fi_info *list = query(NULL, 0);

	a.info = fi_dupinfo(list->next);
	fi_freeinfo(list);

	const struct fid_nic *nic = a.info->nic;

	assert_string_equal(nic->device_attr->name, "softnic1");
	assert_string_equal(nic->link_attr->address, "::ffff:127.0.0.2");
	assert_int_equal(nic->link_attr->mtu, 4096);
	assert_int_equal(nic->link_attr->state, FI_LINK_UP);
	assert_int_equal(nic->bus_attr->bus_type, FI_BUS_UNSPEC);
	assert_non_null(strstr(fi_tostr(a.info, FI_TYPE_INFO), "nic:\n        name: softnic1\n"));
}

static void port_1_can_be_named_alone(void **state)
{
	mock.has_second_port = true;
	expect_domains(query(NULL, RESCAN), "softnic0");
}

static void subnets_without_a_route_are_fabrics_of_their_own(void **state)
{
	struct fi_info *list = query(NULL, 0);

	assert_string_equal(list->fabric_attr->name, "198.51.100.0/24");
	assert_string_equal(list->next->fabric_attr->name, "203.0.113.0/24");
	a.info = fi_dupinfo(list->next);
	fi_freeinfo(list);
	open_domain(&a);
	expect_domains(query("203.0.113.9", 0), "softnic1 softnic0");
	hints->fabric_attr->fabric = a.fabric;
	expect_domains(query(NULL, 0), "softnic1");
}

static void efa_has_a_pci_address(void **state)
{
	a.info = query(NULL, 0);
	assert_int_equal(a.info->nic->bus_attr->bus_type, FI_BUS_PCI);
	assert_string_equal(a.info->nic->device_attr->driver, "efa");
	assert_string_equal(a.info->nic->device_attr->vendor_id, "0x1d0f");
	assert_string_equal(a.info->nic->device_attr->device_id, "0xefa2");
	assert_non_null(strstr(fi_tostr(a.info, FI_TYPE_INFO), "bus: PCI 0000:00:00.0\n"));
}

static void efa_reads_only_within_the_first_generation_or_among_later_ones(void **state)
{
	static const struct {
		uint32_t sender, receiver;
		size_t reads;
	} rows[] = { { 0xefa0, 0xefa2, 0 },
		     { 0xefa1, 0xefa0, 0 },
		     { 0xefa0, 0xefa0, 1 },
		     { 0xefa1, 0xefa2, 1 } };

	offer_descriptors();
	for (size_t i = 0; i < COUNT(rows); i++) {
		mock.part_id = rows[i].sender;
		rescan();
		open_side(&a);
		mock.part_id = rows[i].receiver;
		rescan();
		connect_sides();
		spy_start();
		transfer_with_descriptors(64 << 10);
		assert_int_equal(spy.reads, rows[i].reads);
		close_sides();
	}
}

static void odp_registrations_are_cached(void **state)
{
	connect_sides();
	spy_start();
	for (int i = 0; i < 3; i++)
		transfer_message(BUFFER_BYTES);
	assert_int_equal(spy.on_demand_mrs, 2);
	assert_int_equal(spy.reads, 3);
	assert_int_equal(spy.pins + spy.deregistrations, 0);
}

static void odp_gives_way_to_pinning_if_the_prefetch_fails(void **state)
{
	mock.prefetch_error = EFAULT;
	connect_sides();
	spy_start();
	transfer_message(BUFFER_BYTES);
	assert_true(spy.on_demand_mrs >= 2);
	assert_int_equal(spy.pins, 2);
	assert_int_equal(spy.reads, 1);
	assert_int_equal(spy.deregistrations, spy.pins + spy.on_demand_mrs);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		trait_test(ib_paths_have_no_grh_and_the_first_pkey),
		trait_test(ib_paths_have_a_grh_if_one_end_requires_it),
		trait_test(ib_paths_to_another_subnet_have_a_grh),
		trait_test(ib_paths_have_the_hinted_class),
		trait_test(ib_refuses_a_dscp_of_more_than_six_bits),
		trait_test(limited_keys_are_passed_over),
		trait_test(settings_override_the_hints_and_the_first_pkey),
		trait_test(settings_name_the_fabric),
		trait_test(ipv6_paths_have_a_routable_gid),
		trait_test(devices_show_a_new_port_after_a_rescan),
		trait_test(devices_are_selected_by_a_source_address),
		trait_test(devices_are_selected_by_an_open_domain),
		trait_test(devices_have_a_nic_that_outlives_its_original),
		trait_test(port_1_can_be_named_alone),
		trait_test(subnets_without_a_route_are_fabrics_of_their_own),
		trait_test(efa_has_a_pci_address),
		trait_test(efa_reads_only_within_the_first_generation_or_among_later_ones),
		trait_test(odp_registrations_are_cached),
		trait_test(odp_gives_way_to_pinning_if_the_prefetch_fails),
	};

	return fixture_run(tests, COUNT(tests), argv + 1);
}
