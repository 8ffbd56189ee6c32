/*
 * The indexes of the host's registry of rdma_cm ids. The first test would take billions of steps
 * if a call scanned all records.
 */
#include "tests/harness/sim/cm.h"

enum {
	FIRST_ID = 1 << SN_CM_ID_BLOCK_SHIFT,
	PEER_IDS = 7 << SN_CM_ID_BLOCK_SHIFT,
	ROUNDS = 4
};

static int registry_setup(void **state)
{
	*state = must_alloc(sizeof(struct sn_registry));
	return 0;
}

static int registry_teardown(void **state)
{
	free(*state);
	return 0;
}

#define REGISTRY_TEST(function) \
	cmocka_unit_test_setup_teardown(function, registry_setup, registry_teardown)

static struct sn_route route_to(const char *ip)
{
	return (struct sn_route){ .dst = cm_address(ip, 0).ip };
}

static struct sn_record *add_listener(struct sn_registry *registry, uint32_t local_id,
				      uint16_t port)
{
	struct sn_record *record = sn_registry_claim(registry, local_id);

	require(record, "the registry is full at the ID %#x", local_id);
	sn_registry_bind(registry, record,
			 &(struct sn_binding){ .space = SN_SPACE_TCP, .port = port },
			 SN_RECORD_LISTENS);
	return record;
}

static uint32_t find_for_request(struct sn_registry *registry, const struct sn_route *from,
				 uint32_t peer_id, uint16_t port)
{
	struct sn_cm_message request = { .kind = SN_CM_REQ,
					 .local_id = peer_id,
					 .service_id = sn_cm_service_id(SN_SPACE_TCP, port) };

	return sn_registry_find_addressee(registry, &request, &from->dst, 0);
}

static void a_full_registry_finds_each_listener_and_peer(void **state)
{
	struct sn_registry *registry = *state;
	struct sn_route peer = route_to("192.0.2.1"), other_host = route_to("192.0.2.2");

	for (uint32_t round = 0; round < ROUNDS; round++) {
		uint32_t peer_ids = PEER_IDS + round * SN_REGISTRY_RECORDS;

		for (uint32_t i = 0; i < SN_REGISTRY_RECORDS; i++) {
			struct sn_record *record =
				add_listener(registry, FIRST_ID + i, 1 + (i + round) % UINT16_MAX);

			sn_registry_set_peer(registry, record, peer_ids + i, &peer);
		}
		assert_null(sn_registry_claim(registry, FIRST_ID - 1));
		for (uint32_t i = 1; i < UINT16_MAX; i++) {
			uint16_t port = 1 + (i + round) % UINT16_MAX;

			assert_int_equal(find_for_request(registry, &peer, peer_ids + i, 0),
					 FIRST_ID + i);
			assert_int_equal(find_for_request(registry, &other_host, peer_ids + i, 0),
					 0);
			assert_int_equal(find_for_request(registry, &other_host, 1, port),
					 FIRST_ID + i);
		}
		sn_registry_for_each(record, registry)
			sn_registry_release(registry, record);
		assert_int_equal(find_for_request(registry, &peer, peer_ids, 1), 0);
	}
	for_each_row(slot, registry->by_peer)
		assert_int_equal(*slot, 0);
}

static void a_walk_goes_on_when_its_record_moves_to_another_port(void **state)
{
	struct sn_registry *registry = *state;
	struct sn_record *stays = add_listener(registry, FIRST_ID, CM_PORT);
	struct sn_record *moves = add_listener(registry, FIRST_ID + 1, CM_PORT);
	struct sn_port_walk walk = { .registry = registry, .port = CM_PORT };

	assert_ptr_equal(sn_port_walk_next(&walk), moves);
	sn_registry_release(registry, moves);
	assert_ptr_equal(add_listener(registry, FIRST_ID + 2, CM_PORT + 1), moves);
	assert_ptr_equal(sn_port_walk_next(&walk), stays);
	assert_null(sn_port_walk_next(&walk));
}

static void a_record_that_a_kill_left_off_its_list_is_listed_again(void **state)
{
	struct sn_registry *registry = *state;
	struct sn_route peer = route_to("192.0.2.1");
	struct sn_record *record = sn_registry_claim(registry, FIRST_ID);

	/* This is how far sn_registry_bind() had got. */
	record->listed_port = CM_PORT;
	sn_registry_release(registry, record);
	assert_ptr_equal(add_listener(registry, FIRST_ID + 1, CM_PORT), record);
	assert_int_equal(find_for_request(registry, &peer, PEER_IDS, CM_PORT), FIRST_ID + 1);
}

static void a_list_that_was_overwritten_with_a_loop_still_ends(void **state)
{
	struct sn_registry *registry = *state;
	struct sn_route peer = route_to("192.0.2.1");
	struct sn_record *record = add_listener(registry, FIRST_ID, CM_PORT);

	record->next_on_port = registry->first_on_port[CM_PORT];
	sn_registry_release(registry, record);
	assert_int_equal(find_for_request(registry, &peer, PEER_IDS, CM_PORT), 0);
}

static void a_qp_has_an_id_from_the_request_until_that_is_destroyed(void **state)
{
	struct cm_fabric *fabric = *state;
	struct sn_nic *nic = &fabric->sim->nodes[0].nic;
	uint32_t qpn = nic->qpn_block << SN_QPN_BLOCK_SHIFT | 5;

	cm_prepare(fabric, SN_SPACE_TCP);
	assert_false(sn_cm_has_id_for(nic, qpn));
	assert_int_equal(
		sn_cm_connect(&fabric->client->core, &(struct sn_cm_message){ .qpn = qpn }), 0);
	assert_true(sn_cm_has_id_for(nic, qpn));
	assert_false(sn_cm_has_id_for(nic, qpn + 1));
	cm_destroy(fabric->client);
	assert_false(sn_cm_has_id_for(nic, qpn));
}

static void two_interfaces_may_each_bind_one_link_local_address(void **state)
{
	struct sn_registry *registry = *state;
	struct sn_record *record = sn_registry_claim(registry, FIRST_ID);
	struct sn_binding binding = { cm_address("fe80::1", 0).ip, SN_SPACE_TCP, 7, .ifindex = 2 };

	sn_registry_bind(registry, record, &binding, 0);
	assert_true(sn_record_conflicts(record, &binding, 0));
	binding.ifindex = 3;
	assert_false(sn_record_conflicts(record, &binding, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		REGISTRY_TEST(a_full_registry_finds_each_listener_and_peer),
		REGISTRY_TEST(a_walk_goes_on_when_its_record_moves_to_another_port),
		REGISTRY_TEST(a_record_that_a_kill_left_off_its_list_is_listed_again),
		REGISTRY_TEST(a_list_that_was_overwritten_with_a_loop_still_ends),
		REGISTRY_TEST(two_interfaces_may_each_bind_one_link_local_address),
		CM_TEST(a_qp_has_an_id_from_the_request_until_that_is_destroyed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
