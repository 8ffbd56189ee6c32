/* The port space, and the choice of listeners and source addresses. */
#include "tests/harness/sim/cm.h"

enum {
	REUSE = 1 << 0,
	AFONLY = 1 << 1,
	UDP = 1 << 2
};

static struct cm_id *id_with(struct cm_fabric *fabric, unsigned int options)
{
	struct cm_id *id = cm_id_new(fabric, 1, options & UDP ? SN_SPACE_UDP : SN_SPACE_TCP);

	assert_int_equal(sn_cm_set_reuseaddr(&id->core, options & REUSE), 0);
	if (options & AFONLY)
		assert_int_equal(sn_cm_set_afonly(&id->core, true), 0);
	return id;
}

static void assert_held(struct cm_fabric *fabric, unsigned int node, const char *words)
{
	sn_log_release_held(&fabric->sim->nodes[node].log);
	assert_logged(fabric->sim, words);
}

static void ports_conflict_as_in_linux(void **state)
{
	static const struct {
		const char *first, *second;
		unsigned int first_options, second_options;
		int err;
	} rows[] = {
		{ "192.0.2.2", "192.0.2.2", 0, 0, EADDRINUSE },
		{ "192.0.2.2", "127.0.0.1", 0, 0, 0 },
		{ "192.0.2.2", "192.0.2.2", 0, UDP, 0 },
		{ "192.0.2.2", "0.0.0.0", 0, 0, EADDRNOTAVAIL },
		{ "0.0.0.0", "192.0.2.2", 0, 0, EADDRNOTAVAIL },
		{ "::", "192.0.2.2", 0, 0, EADDRNOTAVAIL },
		{ "::", "0.0.0.0", AFONLY, 0, 0 },
		{ "0.0.0.0", "0.0.0.0", REUSE, REUSE, 0 },
		{ "192.0.2.2", "192.0.2.2", REUSE, 0, EADDRINUSE },
		{ "192.0.2.2", "192.0.2.2", 0, REUSE, EADDRINUSE },
	};

	for_each_row(row, rows) {
		struct cm_fabric *fabric = cm_restart(state);
		struct cm_id *first = id_with(fabric, row->first_options);
		struct cm_id *second = id_with(fabric, row->second_options);

		assert_int_equal(cm_bind(first, row->first, CM_PORT), 0);
		assert_int_equal(cm_bind(second, row->second, CM_PORT), row->err);
		if (!row->err)
			continue;
		assert_held(fabric, 1, "port 7471 is taken");
		cm_destroy(first);
		assert_int_equal(cm_bind(second, row->second, CM_PORT), 0);
	}
}

static void a_listener_shares_no_port(void **state)
{
	struct cm_fabric *fabric = *state;
	struct cm_id *first = id_with(fabric, REUSE), *second = id_with(fabric, REUSE);

	assert_int_equal(cm_bind(first, "192.0.2.2", CM_PORT), 0);
	assert_int_equal(cm_bind(second, "192.0.2.2", CM_PORT), 0);
	assert_int_equal(sn_cm_listen(&first->core), EADDRINUSE);
	cm_destroy(second);
	assert_int_equal(sn_cm_listen(&first->core), 0);
	assert_int_equal(cm_bind(id_with(fabric, REUSE), "192.0.2.2", CM_PORT), EADDRINUSE);
	assert_held(fabric, 1, "is taken");
}

static void chosen_ports_differ(void **state)
{
	struct cm_fabric *fabric = *state;

	for (unsigned int i = 0; i < CM_MAX_IDS; i++) {
		struct cm_id *id = id_with(fabric, REUSE);

		/* The search for a free port starts at the same port each time. */
		fabric->sim->seed = 1;
		assert_int_equal(cm_bind(id, "0.0.0.0", 0), 0);
		assert_in_range(id->core.src.port, 32768, 60999);
		for (unsigned int j = 0; j < i; j++)
			assert_int_not_equal(fabric->ids[j]->core.src.port, id->core.src.port);
		fabric->sim->seed = i + 2;
	}
}

static void the_port_of_an_ended_process_is_free_at_once(void **state)
{
	struct cm_fabric *fabric = *state;
	struct cm_id *dead = id_with(fabric, 0);

	assert_int_equal(cm_bind(dead, "0.0.0.0", CM_PORT), 0);
	dead->core.record->local_id += 1 << SN_CM_ID_BLOCK_SHIFT;
	assert_int_equal(cm_bind(id_with(fabric, 0), "0.0.0.0", CM_PORT), 0);
}

static void a_stuck_lock_fails_the_bind(void **state)
{
	struct cm_fabric *fabric = *state;

	fabric->sim->nodes[1].registry_is_locked = true;
	assert_int_equal(cm_bind(id_with(fabric, 0), "0.0.0.0", CM_PORT), ETIMEDOUT);
	assert_logged(fabric->sim, "a stopped process");
}

static void a_request_finds_only_its_listener(void **state)
{
	static const struct {
		const char *bound, *destination;
		unsigned int options, from_node;
		bool found;
	} rows[] = {
		{ "0.0.0.0", "192.0.2.2", 0, 0, true },
		{ "0.0.0.0", "2001:db8::2", 0, 0, false },
		{ "::", "192.0.2.2", 0, 0, true },
		{ "::", "192.0.2.2", AFONLY, 0, false },
		{ "::", "2001:db8::2", AFONLY, 0, true },
		{ "0.0.0.0", "192.0.2.2", UDP, 0, false },
		{ "127.0.0.1", "192.0.2.2", 0, 0, false },
		{ "127.0.0.1", "0.0.0.0", 0, 1, true },
		{ "127.0.1.1", "127.0.1.1", 0, 1, true },
		{ "127.0.1.1", "127.0.0.1", 0, 1, false },
	};

	for_each_row(row, rows) {
		struct cm_fabric *fabric = cm_restart(state);
		struct cm_id *listener = id_with(fabric, row->options);

		assert_int_equal(cm_bind(listener, row->bound, CM_PORT), 0);
		assert_int_equal(sn_cm_listen(&listener->core), 0);
		fabric->client = cm_id_new(fabric, row->from_node, SN_SPACE_TCP);
		cm_resolve(fabric->client, row->destination, CM_PORT);
		cm_connect(fabric);
		if (row->found) {
			assert_event(fabric->server, CONNECT_REQUEST, 0);
		} else {
			assert_event(fabric->client, REJECTED, SN_REJ_NO_SERVICE);
			assert_held(fabric, row->from_node,
				    "no rdma_cm id of that port space listens");
		}
	}
}

static void wrong_addresses_are_explained(void **state)
{
	struct cm_fabric *fabric = *state;
	struct cm_id *id = id_with(fabric, 0);
	struct sn_cm_address none = { 0 }, ipv4 = cm_address("192.0.2.1", CM_PORT);
	struct sn_cm_address ipv6 = cm_address("2001:db8::1", CM_PORT);

	assert_int_equal(cm_bind(id, "192.0.2.1", 0), EADDRNOTAVAIL);
	assert_logged(fabric->sim, "192.0.2.1 is not an address of this host");
	fabric->sim->nodes[1].gids.netdev_index = 0;
	assert_int_equal(sn_cm_resolve_address(&id->core, &none, &ipv4, 0), 0);
	assert_event(id, ADDR_ERROR, -ENETUNREACH);
	assert_logged(fabric->sim, "--netdev");
	assert_int_equal(sn_cm_resolve_address(&id->core, &none, &ipv6, 0), EINVAL);
	assert_logged(fabric->sim, "different families");
	assert_int_equal(sn_cm_resolve_route(&id->core), EINVAL);
	assert_logged(fabric->sim, "rdma_resolve_route: the id is bound, and has no destination");
	cm_resolve(id, "127.0.0.1", CM_PORT);
}

static struct cm_fabric *with_infiniband(void **state)
{
	struct cm_fabric *fabric = cm_restart(state);

	for_each_row(node, fabric->sim->nodes)
		node->gids.port.gid_layout = SN_GIDS_INFINIBAND;
	return fabric;
}

static void a_refusal_on_infiniband_names_its_other_causes(void **state)
{
	static const struct {
		enum sn_gid_layout client, server;
		const char *at_server, *at_client;
	} rows[] = {
		{ SN_GIDS_INFINIBAND, SN_GIDS_INFINIBAND, "both are limited members",
		  "none of its --pkeys can talk to our P_Key, 0x7fff, a limited member" },
		{ SN_GIDS_INFINIBAND, SN_GIDS_PLAIN, "only one end has",
		  "or the listener lacks the profile connectx5-ib" },
		{ SN_GIDS_PLAIN, SN_GIDS_INFINIBAND, "only one end has",
		  "or the listener has the profile connectx5-ib" },
	};

	for_each_row(row, rows) {
		struct cm_fabric *fabric = cm_restart(state);

		for (int i = 0; i < 2; i++)
			fabric->sim->nodes[i].gids.port = (struct sn_port_config){
				.gid_layout = i ? row->server : row->client, .pkeys = { 0x7fff }
			};
		cm_prepare(fabric, SN_SPACE_TCP);
		cm_connect(fabric);
		assert_event(fabric->client, REJECTED, SN_REJ_NO_SERVICE);
		assert_logged(fabric->sim, row->at_server);
		assert_held(fabric, 0, row->at_client);
	}
}

static void both_paths_have_a_grh_if_either_port_requires_one(void **state)
{
	static const enum sn_port_space spaces[] = { SN_SPACE_TCP, SN_SPACE_UDP };

	for_each_row(space, spaces) {
		/* Node 2 is neither the client nor the server. */
		for (unsigned int strict = 0; strict < 3; strict++) {
			struct cm_fabric *fabric = with_infiniband(state);

			fabric->sim->nodes[strict].gids.port.is_grh_required = true;
			cm_prepare(fabric, *space);
			cm_connect(fabric);
			assert_event(fabric->server, CONNECT_REQUEST, 0);
			cm_accept(fabric);
			if (*space == SN_SPACE_TCP)
				assert_event(fabric->client, CONNECT_RESPONSE, 0);
			else
				assert_event(fabric->client, ESTABLISHED, 0);
			assert_int_equal(fabric->client->core.path.is_global, strict < 2);
			assert_int_equal(fabric->server->core.path.is_global, strict < 2);
		}
	}
}

static struct cm_id *bound_id(struct cm_fabric *fabric, enum sn_port_space space)
{
	struct cm_id *id = cm_id_new(fabric, 1, space);

	assert_int_equal(cm_bind(id, "192.0.2.2", 0), 0);
	return id;
}

static struct sn_addr_text mgid_of_join(struct cm_id *id, const char *group)
{
	struct sn_cm_address address = cm_address(group, 0);
	struct ibv_ah_attr path;
	struct in6_addr mgid;

	assert_int_equal(sn_cm_find_mcast_path(&id->core, &address, &path), 0);
	assert_true(sn_lid_is_multicast(path.dlid));
	memcpy(&mgid, &path.grh.dgid, sizeof(mgid));
	return sn_addr_text(&mgid);
}

static void each_port_space_has_its_own_mgids(void **state)
{
	struct cm_fabric *fabric = with_infiniband(state);
	struct cm_id *udp = bound_id(fabric, SN_SPACE_UDP),
		     *ipoib = bound_id(fabric, SN_SPACE_IPOIB);

	assert_string_equal(mgid_of_join(udp, "239.1.2.3").text, "ff12:4001:ffff::f01:203");
	assert_string_equal(mgid_of_join(ipoib, "239.1.2.3").text, "ff12:401b:ffff::f01:203");
	assert_string_equal(mgid_of_join(udp, "ff0e::5").text, "ff12:6001:ffff::5");
	assert_string_equal(mgid_of_join(ipoib, "ff0e::5").text, "ff12:601b:ffff::5");
	udp->core.is_ib_space = true;
	assert_string_equal(mgid_of_join(udp, "239.1.2.3").text, "ff12:401b:ffff::f01:203");
}

static void a_join_of_the_zero_address_makes_a_new_group(void **state)
{
	struct cm_fabric *fabric = with_infiniband(state);
	struct cm_id *id = bound_id(fabric, SN_SPACE_UDP), *other = bound_id(fabric, SN_SPACE_UDP);
	struct sn_addr_text mgid = mgid_of_join(id, "0.0.0.0");

	assert_contains(mgid.text, "ff12:a01b:ffff:");
	assert_string_not_equal(mgid_of_join(id, "::").text, mgid.text);
	assert_string_not_equal(mgid_of_join(other, "::").text, mgid.text);
	assert_string_equal(mgid_of_join(other, mgid.text).text, mgid.text);
}

static void a_gid_is_no_ipv6_address(void **state)
{
	struct cm_fabric *fabric = with_infiniband(state);
	struct cm_id *id = cm_id_new(fabric, 1, SN_SPACE_TCP);
	struct sn_cm_address none = { 0 }, gid = cm_address("fe80::253:4eff:c000:202", CM_PORT);

	assert_int_equal(sn_cm_resolve_address(&id->core, &none, &gid, 0), 0);
	assert_event(id, ADDR_ERROR, -EHOSTUNREACH);
	assert_logged(fabric->sim, "is a port's GID", "AF_IB, or use the address 192.0.2.2");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CM_TEST(ports_conflict_as_in_linux),
		CM_TEST(a_listener_shares_no_port),
		CM_TEST(chosen_ports_differ),
		CM_TEST(the_port_of_an_ended_process_is_free_at_once),
		CM_TEST(a_stuck_lock_fails_the_bind),
		CM_TEST(a_request_finds_only_its_listener),
		CM_TEST(wrong_addresses_are_explained),
		CM_TEST(a_refusal_on_infiniband_names_its_other_causes),
		CM_TEST(both_paths_have_a_grh_if_either_port_requires_one),
		CM_TEST(each_port_space_has_its_own_mgids),
		CM_TEST(a_join_of_the_zero_address_makes_a_new_group),
		CM_TEST(a_gid_is_no_ipv6_address),
	};

	return cmocka_run_group_tests_name("cm_address", tests, NULL, NULL);
}
