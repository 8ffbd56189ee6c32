/* Messages to QP1 that are forged or malformed. */
#include "softnic/core/objects/route.h"
#include "tests/harness/sim/cm.h"

static void a_malformed_mad_is_counted_and_dropped(void **state)
{
	static const struct {
		uint32_t qkey, len_bytes, at, value;
	} rows[] = {
		{ SN_CM_QKEY + 1, SN_MAD_BYTES, 0, 1 },
		{ SN_CM_QKEY, SN_MAD_BYTES - 4, 0, 1 },
		{ SN_CM_QKEY, 0, 0, 1 },
		{ SN_CM_QKEY, SN_MAD_BYTES, 0, 2 },
		{ SN_CM_QKEY, SN_MAD_BYTES, 1, 3 },
		{ SN_CM_QKEY, SN_MAD_BYTES, SN_MAD_KIND_AT + 1, SN_CM_REQ - 1 },
		{ SN_CM_QKEY, SN_MAD_BYTES, SN_MAD_KIND_AT + 1, SN_CM_SIDR_REP + 1 },
	};
	struct cm_fabric *fabric = *state;

	cm_bring_to(fabric, SN_CM_REQ_SENT);
	for_each_row(row, rows) {
		struct sn_packet packet = sn_cm_packet(0);
		uint8_t mad[SN_MAD_BYTES];

		sn_cm_encode(mad, &fabric->last[SN_CM_REQ]);
		mad[row->at] = row->value;
		packet.payload = mad;
		packet.payload_bytes = row->len_bytes;
		packet.qkey = row->qkey;
		cm_inject_packet(fabric, 0, 1, &packet);
	}
	assert_int_equal(fabric->sim->nodes[1].nic.counters.malformed, SN_ARRAY_SIZE(rows));
	assert_int_equal(fabric->sim->record_count, 1);
}

static void on_roce_a_request_with_an_unknown_pkey_gets_index_0(void **state)
{
	struct cm_fabric *fabric = *state;

	cm_bring_to(fabric, SN_CM_REQ_SENT);

	struct sn_cm_message request = fabric->last[SN_CM_REQ];

	request.local_id++;
	request.pkey = 0x8123;
	cm_inject(fabric, 0, 1, &request);
	assert_event(fabric->server, CONNECT_REQUEST, 0);
	assert_int_equal(fabric->server->core.qp.pkey_index, 0);
}

static void a_faulty_request_is_rejected_with_its_reason(void **state)
{
#define FIELD(name) offsetof(struct sn_cm_message, name)
	static const struct {
		size_t field;
		uint64_t value, reason;
	} rows[] = {
		{ FIELD(transport), 1, SN_REJ_BAD_TRANSPORT },
		{ FIELD(mtu), 0, SN_REJ_BAD_MTU },
		{ FIELD(mtu), IBV_MTU_4096 + 1, SN_REJ_BAD_MTU },
		{ FIELD(ip_version), 5, SN_REJ_NO_SERVICE },
		{ FIELD(ip_version), 6, SN_REJ_NO_SERVICE },
		{ FIELD(local_id), 0, SN_REJ_NO_SERVICE },
		{ FIELD(service_id), UINT64_MAX, SN_REJ_NO_SERVICE },
	};
	struct cm_fabric *fabric = *state;

	cm_bring_to(fabric, SN_CM_REQ_SENT);
	for_each_row(row, rows) {
		struct sn_cm_message request = fabric->last[SN_CM_REQ];

		request.local_id++;
		memcpy((char *)&request + row->field, &row->value, sizeof(row->value));
		cm_inject(fabric, 0, 1, &request);
		assert_int_equal(fabric->sent[SN_CM_REJ], row - rows + 1);
		assert_int_equal(fabric->last[SN_CM_REJ].reason, row->reason);
	}
}

static void another_host_cannot_pass_for_loopback(void **state)
{
	struct cm_fabric *fabric = *state;

	cm_bring_to(fabric, SN_CM_REQ_SENT);

	struct cm_id *private = cm_id_new(fabric, 1, SN_SPACE_TCP);
	struct sn_cm_message to_loopback = fabric->last[SN_CM_REQ];

	assert_int_equal(cm_bind(private, "127.0.0.1", CM_PORT + 1), 0);
	assert_int_equal(sn_cm_listen(&private->core), 0);
	to_loopback.local_id++;

	struct sn_cm_message from_loopback = to_loopback;

	to_loopback.service_id++;
	to_loopback.dst_ip = from_loopback.src_ip = private->core.src.ip;
	cm_inject(fabric, 0, 1, &to_loopback);
	cm_inject(fabric, 0, 1, &from_loopback);
	assert_int_equal(fabric->sent[SN_CM_REJ], 2);
}

/* Return a new InfiniBand fabric, in which the client's request waits for its answer. */
static struct cm_fabric *with_ib_request(void **state)
{
	struct cm_fabric *fabric = cm_restart(state);

	for_each_row(node, fabric->sim->nodes)
		node->gids.port.gid_layout = SN_GIDS_INFINIBAND;
	cm_bring_to(fabric, SN_CM_REQ_SENT);
	return fabric;
}

static const struct in6_addr *address_of(const struct cm_fabric *fabric, unsigned int node)
{
	return &fabric->sim->nodes[node].gids.gids[SIM_IPV4].addr;
}

static void assert_qp_would_send_to(const struct cm_id *id, unsigned int node)
{
	struct ibv_qp_attr attr;
	struct sn_route route;
	struct sn_why why;
	unsigned int mask;

	assert_int_equal(sn_cm_qp_attr(&id->core, IBV_QPS_RTR, &attr, &mask), 0);
	assert_int_equal(sn_route_resolve(&route, id->core.nic->gids, &attr.ah_attr, &why), 0);
	assert_string_equal(sn_addr_text(&route.dst).text,
			    sn_addr_text(address_of(id->fabric, node)).text);
}

/* The request names the port of each host in turn: its sender's, its receiver's and a third. */
static void the_path_of_a_request_leads_to_its_sender(void **state)
{
	for (unsigned int named = 0; named < 3; named++) {
		struct cm_fabric *fabric = with_ib_request(state);
		struct sn_cm_message request = fabric->last[SN_CM_REQ];

		request.local_id++;
		request.local_gid = sn_port_gid(address_of(fabric, named));
		cm_inject(fabric, 0, 1, &request);
		assert_event(fabric->server, CONNECT_REQUEST, 0);
		assert_qp_would_send_to(fabric->server, 0);
	}
}

static void the_path_of_a_reply_leads_to_its_sender(void **state)
{
	for (unsigned int named = 0; named < 3; named++) {
		struct cm_fabric *fabric = with_ib_request(state);

		fabric->to_lose[SN_CM_REP] = 1;
		cm_accept(fabric);

		struct sn_cm_message reply = fabric->last[SN_CM_REP];

		reply.guid = sn_port_guid(address_of(fabric, named));
		cm_inject(fabric, 1, 0, &reply);
		assert_event(fabric->client, CONNECT_RESPONSE, 0);
		assert_qp_would_send_to(fabric->client, 1);
	}
}

static void only_the_peer_can_end_a_connection(void **state)
{
	struct cm_fabric *fabric = *state;
	struct sn_cm_message genuine;

	cm_bring_to(fabric, SN_CM_ESTABLISHED);
	assert_true(sn_cm_teardown_message(&fabric->client->core, &genuine));

	struct sn_cm_message forged[] = { genuine, genuine, genuine, genuine, genuine };

	forged[0].local_id++;
	forged[1].remote_id++;
	forged[2].qpn++;
	forged[3].kind = SN_CM_DREP;
	forged[4].kind = SN_CM_REJ;
	cm_inject(fabric, 2, 1, &genuine);
	cm_inject(fabric, 2, 1, &forged[4]);
	forged[4].local_id++;
	for_each_row(message, forged)
		cm_inject(fabric, 0, 1, message);
	assert_no_event(fabric->server);
	cm_inject(fabric, 0, 1, &genuine);
	assert_event(fabric->server, DISCONNECTED, 0);
}

static void a_request_from_an_ended_connection_is_stale(void **state)
{
	struct cm_fabric *fabric = *state;

	cm_bring_to(fabric, SN_CM_ESTABLISHED);
	cm_destroy(fabric->client);
	cm_deliver(fabric);
	assert_event(fabric->server, DISCONNECTED, 0);
	cm_disconnect(fabric->server);
	cm_inject(fabric, 0, 1, &fabric->last[SN_CM_REQ]);
	assert_int_equal(fabric->last[SN_CM_REJ].reason, SN_REJ_STALE);
}

/* Without the communication ID, no bytes at all may touch a connection. */
static void random_mads_leave_a_connection_alone(void **state)
{
	struct cm_fabric *fabric = *state;
	uint64_t seed = 1;

	cm_bring_to(fabric, SN_CM_ESTABLISHED);
	for (int i = 0; i < 5000; i++) {
		struct sn_cm_message header = { .kind = SN_CM_REQ + i % (CM_KINDS - SN_CM_REQ) };
		struct sn_packet packet = sn_cm_packet(i);
		uint8_t mad[SN_MAD_BYTES];

		sn_cm_encode(mad, &header);
		random_fill(&seed, mad + SN_MAD_HEADER_BYTES, SN_MAD_BYTES - SN_MAD_HEADER_BYTES);
		packet.payload = mad;
		cm_inject_packet(fabric, 0, 1, &packet);
	}
	assert_int_equal(fabric->server->core.state, SN_CM_ESTABLISHED);
	assert_int_equal(fabric->client->core.state, SN_CM_ESTABLISHED);
	assert_int_equal(fabric->id_count, 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CM_TEST(a_malformed_mad_is_counted_and_dropped),
		CM_TEST(on_roce_a_request_with_an_unknown_pkey_gets_index_0),
		CM_TEST(a_faulty_request_is_rejected_with_its_reason),
		CM_TEST(another_host_cannot_pass_for_loopback),
		CM_TEST(the_path_of_a_request_leads_to_its_sender),
		CM_TEST(the_path_of_a_reply_leads_to_its_sender),
		CM_TEST(only_the_peer_can_end_a_connection),
		CM_TEST(a_request_from_an_ended_connection_is_stale),
		CM_TEST(random_mads_leave_a_connection_alone),
	};

	return cmocka_run_group_tests_name("cm_hostile", tests, NULL, NULL);
}
