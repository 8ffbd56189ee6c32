/* Making and ending a connection, when all goes well and when a message or a peer is missing. */
#include "tests/harness/sim/cm.h"

#define RESPONSE_NS (UINT64_C(4096) << SN_CM_RESPONSE_TIMEOUT)
#define TIMEWAIT_NS (UINT64_C(4096) << (SN_CM_PACKET_LIFETIME + 1))

enum {
	TRIES = SN_CM_MAX_RETRIES + 1
};

static struct ibv_qp_attr attr_for(const struct cm_id *id, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr;
	unsigned int mask = 0;

	assert_int_equal(sn_cm_qp_attr(&id->core, state, &attr, &mask), 0);
	assert_int_equal(mask, sim_mask(IBV_QPT_RC, state));
	return attr;
}

static void each_side_gets_the_agreed_attributes(void **state)
{
	struct cm_fabric *fabric = *state;
	struct sn_cm_message request = { .qpn = CM_CLIENT_QPN,
					 .responder_resources = 4,
					 .initiator_depth = 2,
					 .retry_count = 200,
					 .rnr_retry_count = 5 };
	struct sn_cm_message reply = { .qpn = CM_SERVER_QPN,
				       .initiator_depth = 3,
				       .rnr_retry_count = 6 };

	fabric->sim->nodes[0].gids.active_mtu_bytes = 1024;
	cm_prepare(fabric, SN_SPACE_TCP);
	assert_int_equal(attr_for(fabric->client, IBV_QPS_INIT).qp_access_flags, 0);
	assert_int_equal(sn_cm_connect(&fabric->client->core, &request), 0);
	cm_deliver(fabric);
	assert_event(fabric->server, CONNECT_REQUEST, 0);
	assert_int_equal(attr_for(fabric->server, IBV_QPS_RTR).max_dest_rd_atomic, 2);
	assert_int_equal(attr_for(fabric->server, IBV_QPS_RTS).max_rd_atomic, 4);
	assert_int_equal(sn_cm_accept(&fabric->server->core, &reply), 0);
	cm_deliver(fabric);
	assert_event(fabric->client, CONNECT_RESPONSE, 0);

	struct ibv_qp_attr client = attr_for(fabric->client, IBV_QPS_RTS);
	struct ibv_qp_attr server = attr_for(fabric->server, IBV_QPS_RTS);
	const uint32_t pairs[][2] = {
		{ client.dest_qp_num, CM_SERVER_QPN },
		{ server.dest_qp_num, CM_CLIENT_QPN },
		{ client.sq_psn, server.rq_psn },
		{ server.sq_psn, client.rq_psn },
		{ client.path_mtu, IBV_MTU_1024 },
		{ server.path_mtu, IBV_MTU_1024 },
		{ client.max_rd_atomic, 0 },
		{ server.max_dest_rd_atomic, 0 },
		{ client.max_dest_rd_atomic, 3 },
		{ server.max_rd_atomic, 3 },
		{ client.qp_access_flags, SIM_REMOTE | SN_IBV_ACCESS_FLUSH },
		{ server.qp_access_flags, IBV_ACCESS_REMOTE_WRITE },
		{ client.retry_cnt, 7 },
		{ server.retry_cnt, 7 },
		{ client.rnr_retry, 6 },
		{ server.rnr_retry, 5 },
		{ client.timeout, 17 },
		{ server.timeout, 17 },
		{ client.ah_attr.grh.dgid.raw[15], 2 },
		{ server.ah_attr.grh.dgid.raw[15], 1 },
	};

	for_each_row(pair, pairs)
		require((*pair)[0] == (*pair)[1], "pair %td is %u and %u", pair - pairs, (*pair)[0],
			(*pair)[1]);
	assert_int_not_equal(client.sq_psn, client.rq_psn);
}

static void the_clients_options_hold_for_the_server_too(void **state)
{
	struct cm_fabric *fabric = *state;

	cm_prepare(fabric, SN_SPACE_TCP);
	fabric->client = cm_id_new(fabric, 0, SN_SPACE_TCP);
	fabric->client->core.tos = 0x68;
	fabric->client->core.ack_timeout = 20;
	fabric->client->core.has_ack_timeout = true;
	cm_resolve(fabric->client, "2001:db8::2", CM_PORT);
	cm_connect(fabric);
	assert_event(fabric->server, CONNECT_REQUEST, 0);

	struct ibv_qp_attr attr = attr_for(fabric->server, IBV_QPS_RTS);

	assert_int_equal(attr.timeout, 20);
	assert_int_equal(attr.ah_attr.grh.traffic_class, 0x68);
	assert_int_equal(attr.ah_attr.grh.sgid_index, SIM_IPV6);
	assert_int_equal(fabric->server->core.dst.family, AF_INET6);
	assert_int_equal(fabric->server->core.dst.port, fabric->client->core.src.port);
}

/* Each side answers as soon as it may, and gets one event for every step. */
static void connect_and_disconnect(struct cm_fabric *fabric)
{
	cm_prepare(fabric, SN_SPACE_TCP);
	cm_connect(fabric);
	sim_run_for(fabric->sim, fabric->to_lose[SN_CM_REQ] * RESPONSE_NS);
	assert_event(fabric->server, CONNECT_REQUEST, 0);
	cm_accept(fabric);
	sim_run_for(fabric->sim, fabric->to_lose[SN_CM_REP] * RESPONSE_NS);
	assert_event(fabric->client, CONNECT_RESPONSE, 0);
	cm_establish(fabric);
	sim_run_until_idle(fabric->sim);
	assert_event(fabric->server, ESTABLISHED, 0);
	cm_disconnect(fabric->client);
	sim_run_for(fabric->sim, fabric->to_lose[SN_CM_DREQ] * RESPONSE_NS);
	assert_event(fabric->server, DISCONNECTED, 0);
	assert_no_event(fabric->client);
	cm_disconnect(fabric->server);
	sim_run_until_idle(fabric->sim);

	uint64_t left_ns = assert_event(fabric->client, DISCONNECTED, 0)->at_ns;

	assert_int_equal(assert_event(fabric->client, TIMEWAIT_EXIT, 0)->at_ns - left_ns,
			 TIMEWAIT_NS);
	assert_event(fabric->server, TIMEWAIT_EXIT, 0);
}

static const enum sn_cm_kind five_messages[] = { SN_CM_REQ, SN_CM_REP, SN_CM_RTU, SN_CM_DREQ,
						 SN_CM_DREP };

static uint64_t count_resent(const struct cm_fabric *fabric)
{
	const struct sim_node *nodes = fabric->sim->nodes;

	return nodes[0].nic.counters.cm_resent + nodes[1].nic.counters.cm_resent;
}

static void a_connection_takes_five_messages(void **state)
{
	struct cm_fabric *fabric = *state;

	connect_and_disconnect(fabric);
	for_each_row(kind, five_messages)
		assert_int_equal(fabric->sent[*kind], 1);
	assert_int_equal(fabric->sim->record_count, 5);
	assert_int_equal(count_resent(fabric), 0);
}

static void any_message_may_be_lost(void **state)
{
	for_each_row(kind, five_messages) {
		struct cm_fabric *fabric = cm_restart(state);

		fabric->to_lose[*kind] = 2;
		connect_and_disconnect(fabric);
		assert_true(fabric->sent[*kind] >= 3);
		assert_true(count_resent(fabric) >= 2);
	}
}

static void any_message_may_come_twice(void **state)
{
	for_each_row(kind, five_messages) {
		struct cm_fabric *fabric = cm_restart(state);

		fabric->to_repeat[*kind] = 1;
		connect_and_disconnect(fabric);
		assert_int_equal(fabric->id_count, 3);
	}
}

/* Without an MRA, the peer would give up after 69 s. */
static void a_slow_program_is_waited_for(void **state)
{
	struct cm_fabric *fabric = *state;

	cm_bring_to(fabric, SN_CM_REQ_SENT);
	sim_run_for(fabric->sim, 100 * SN_SECOND_NS);
	assert_int_equal(fabric->sent[SN_CM_MRA], 2);
	assert_int_equal(fabric->last[SN_CM_MRA].about, SN_CM_ABOUT_REQ);
	cm_accept(fabric);
	assert_event(fabric->client, CONNECT_RESPONSE, 0);
	sim_run_for(fabric->sim, 100 * SN_SECOND_NS);
	assert_int_equal(fabric->sent[SN_CM_MRA], 4);
	assert_int_equal(fabric->last[SN_CM_MRA].about, SN_CM_ABOUT_REP);
	cm_establish(fabric);
	assert_event(fabric->server, ESTABLISHED, 0);
	assert_logged(fabric->sim, "rdma_connect has waited 10 s");
}

static void a_server_that_never_answers_is_given_up(void **state)
{
	struct cm_fabric *fabric = *state;

	cm_bring_to(fabric, SN_CM_REQ_SENT);
	sim_run_until_idle(fabric->sim);
	assert_event(fabric->client, UNREACHABLE, -ETIMEDOUT);
	assert_logged(fabric->sim, "must accept or reject");
	cm_accept(fabric);
	assert_event(fabric->server, REJECTED, SN_REJ_CONSUMER);
}

static void a_silent_host_is_unreachable(void **state)
{
	static const struct {
		enum sn_port_space space;
		enum sn_cm_kind kind;
	} rows[] = { { SN_SPACE_TCP, SN_CM_REQ }, { SN_SPACE_UDP, SN_CM_SIDR_REQ } };

	for_each_row(row, rows) {
		struct cm_fabric *fabric = cm_restart(state);
		uint64_t start_ns = fabric->sim->now_ns;

		fabric->to_lose[row->kind] = TRIES;
		cm_prepare(fabric, row->space);
		cm_connect(fabric);
		sim_run_until_idle(fabric->sim);
		assert_int_equal(assert_event(fabric->client, UNREACHABLE, -ETIMEDOUT)->at_ns -
					 start_ns,
				 TRIES * RESPONSE_NS);
		assert_int_equal(fabric->sent[row->kind], TRIES);
		assert_logged(fabric->sim, "192.0.2.2 port 7471 did not answer", "16 tries",
			      "--netdev");
	}
}

static void an_unanswered_reply_is_unreachable(void **state)
{
	struct cm_fabric *fabric = *state;

	fabric->to_lose[SN_CM_RTU] = TRIES;
	cm_bring_to(fabric, SN_CM_REP_RECEIVED);
	cm_establish(fabric);
	sim_run_until_idle(fabric->sim);
	assert_event(fabric->server, UNREACHABLE, -ETIMEDOUT);
	assert_logged(fabric->sim, "did not answer our REP");
}

static void an_unanswered_disconnect_ends_in_silence(void **state)
{
	struct cm_fabric *fabric = *state;

	cm_bring_to(fabric, SN_CM_ESTABLISHED);
	cm_disconnect(fabric->server);
	sim_run_until_idle(fabric->sim);
	assert_event(fabric->client, DISCONNECTED, 0);
	assert_event(fabric->server, DISCONNECTED, -ETIMEDOUT);
	assert_event(fabric->server, TIMEWAIT_EXIT, 0);
	assert_int_equal(fabric->sent[SN_CM_DREQ], TRIES);
}

static void notify_stands_in_for_a_lost_rtu(void **state)
{
	struct cm_fabric *fabric = *state;

	cm_bring_to(fabric, SN_CM_REP_RECEIVED);
	assert_int_equal(sn_cm_notify_established(&fabric->server->core), 0);
	assert_event(fabric->server, ESTABLISHED, 0);
	assert_int_equal(sn_cm_notify_established(&fabric->server->core), EISCONN);
	cm_establish(fabric);
	sim_run_until_idle(fabric->sim);
	assert_int_equal(fabric->sent[SN_CM_REP], 1);
}

static void a_lost_rejection_is_repeated_with_its_data(void **state)
{
	struct cm_fabric *fabric = *state;
	struct sn_cm_message refusal = { .private_bytes = 5, .private_data = "busy" };

	fabric->to_lose[SN_CM_REJ] = 1;
	cm_bring_to(fabric, SN_CM_REQ_SENT);
	assert_int_equal(sn_cm_reject(&fabric->server->core, &refusal), 0);
	sim_run_until_idle(fabric->sim);

	const struct cm_event *event = assert_event(fabric->client, REJECTED, SN_REJ_CONSUMER);

	assert_string_equal((const char *)event->cause.private_data, "busy");
	assert_int_equal(sn_cm_connect(&fabric->client->core, &refusal), EINVAL);
	assert_logged(fabric->sim, "connects only once");
}

static void destroying_an_id_tells_its_peer(void **state)
{
	static const struct {
		enum sn_cm_state state;
		bool by_client;
		enum sn_cm_event_type type;
		int status;
	} rows[] = {
		{ SN_CM_REQ_SENT, true, SN_CM_EVENT_REJECTED, SN_REJ_TIMEOUT },
		{ SN_CM_REQ_SENT, false, SN_CM_EVENT_REJECTED, SN_REJ_CONSUMER },
		{ SN_CM_REP_RECEIVED, true, SN_CM_EVENT_REJECTED, SN_REJ_CONSUMER },
		{ SN_CM_REP_RECEIVED, false, SN_CM_EVENT_REJECTED, SN_REJ_CONSUMER },
		{ SN_CM_ESTABLISHED, true, SN_CM_EVENT_DISCONNECTED, 0 },
		{ SN_CM_ESTABLISHED, false, SN_CM_EVENT_DISCONNECTED, 0 },
	};

	for_each_row(row, rows) {
		struct cm_fabric *fabric = cm_restart(state);

		cm_bring_to(fabric, row->state);

		struct cm_id *destroyed = row->by_client ? fabric->client : fabric->server;
		uint8_t recorded[SN_MAD_BYTES] = { 0 }, sent[SN_MAD_BYTES];

		/* The daemon sends this for a process that was killed. */
		assert_int_equal(sn_record_teardown(destroyed->core.record)->count, 1);
		memcpy(recorded, sn_record_teardown(destroyed->core.record)->messages[0],
		       SN_TEARDOWN_MAD_BYTES);
		cm_destroy(destroyed);
		sim_run_until_idle(fabric->sim);
		cm_expect_event(row->by_client ? fabric->server : fabric->client, row->type,
				row->status, __FILE__, __LINE__);
		sn_cm_encode(sent, &fabric->last[row->status ? SN_CM_REJ : SN_CM_DREQ]);
		assert_memory_equal(recorded, sent, sizeof(sent));
	}
}

static const struct sn_record *watched;
static struct sn_teardown_mads mads_while_sending;

static void copy_teardown_mads(struct sn_nic *nic)
{
	(void)nic;
	mads_while_sending = *sn_record_teardown(watched);
}

static void assert_refusal(const uint8_t teardown_mad[SN_TEARDOWN_MAD_BYTES], unsigned int about)
{
	uint8_t mad[SN_MAD_BYTES] = { 0 };
	struct sn_packet packet = sn_cm_packet(0);
	struct sn_cm_message message;

	packet.payload = memcpy(mad, teardown_mad, SN_TEARDOWN_MAD_BYTES);
	assert_null(sn_cm_parse(&message, &packet));
	assert_int_equal(message.kind, SN_CM_REJ);
	assert_int_equal(message.about, about);
}

static void a_kill_within_accept_refuses_with_or_without_the_reply(void **state)
{
	static struct sn_nic_ops ops;
	struct cm_fabric *fabric = *state;

	cm_bring_to(fabric, SN_CM_REQ_SENT);
	watched = fabric->server->core.record;
	ops = *fabric->server->core.nic->ops;
	ops.flush = copy_teardown_mads;
	fabric->server->core.nic->ops = &ops;
	cm_accept(fabric);
	assert_event(fabric->client, CONNECT_RESPONSE, 0);

	assert_int_equal(mads_while_sending.count, 2);
	assert_refusal(mads_while_sending.messages[0], SN_CM_ABOUT_REQ);
	assert_refusal(mads_while_sending.messages[1], SN_CM_ABOUT_OTHER);
	assert_int_equal(sn_record_teardown(watched)->count, 1);
	assert_refusal(sn_record_teardown(watched)->messages[0], SN_CM_ABOUT_OTHER);
}

static void a_reply_to_a_client_that_has_gone_is_rejected(void **state)
{
	struct cm_fabric *fabric = *state;

	fabric->to_lose[SN_CM_REJ] = 1;
	cm_bring_to(fabric, SN_CM_REQ_SENT);
	cm_destroy(fabric->client);
	cm_accept(fabric);
	assert_int_equal(assert_event(fabric->server, REJECTED, SN_REJ_CONSUMER)->cause.about,
			 SN_CM_ABOUT_REP);
}

static void answering_a_withdrawn_request_fails_in_silence(void **state)
{
	struct cm_fabric *fabric = *state;
	struct sn_cm_message conn_param = { 0 };

	cm_bring_to(fabric, SN_CM_REQ_SENT);
	cm_destroy(fabric->client);
	cm_deliver(fabric);
	assert_event(fabric->server, REJECTED, SN_REJ_TIMEOUT);
	assert_int_equal(sn_cm_accept(&fabric->server->core, &conn_param), EINVAL);
	assert_int_equal(sn_cm_reject(&fabric->server->core, &conn_param), EINVAL);
}

static void crossed_disconnects_end_both_sides_once(void **state)
{
	struct cm_fabric *fabric = *state;

	cm_bring_to(fabric, SN_CM_ESTABLISHED);
	assert_int_equal(sn_cm_disconnect(&fabric->client->core), 0);
	cm_disconnect(fabric->server);
	assert_event(fabric->client, DISCONNECTED, 0);
	assert_event(fabric->server, DISCONNECTED, 0);
	sim_run_until_idle(fabric->sim);
	assert_event(fabric->client, TIMEWAIT_EXIT, 0);
	assert_event(fabric->server, TIMEWAIT_EXIT, 0);
	assert_int_equal(fabric->sent[SN_CM_DREQ], 2);
}

static void a_request_that_found_no_room_comes_again(void **state)
{
	struct cm_fabric *fabric = *state;

	cm_prepare(fabric, SN_SPACE_TCP);
	fabric->spawn_err = EAGAIN;
	cm_connect(fabric);
	assert_null(fabric->server);
	fabric->spawn_err = 0;
	sim_run_for(fabric->sim, RESPONSE_NS);
	assert_event(fabric->server, CONNECT_REQUEST, 0);
}

static void a_request_that_found_no_memory_is_refused(void **state)
{
	for (int datagram = 0; datagram < 2; datagram++) {
		struct cm_fabric *fabric = cm_restart(state);

		cm_prepare(fabric, datagram ? SN_SPACE_UDP : SN_SPACE_TCP);
		fabric->spawn_err = ENOMEM;
		cm_connect(fabric);
		if (datagram)
			assert_event(fabric->client, UNREACHABLE, SN_SIDR_NO_QP);
		else
			assert_event(fabric->client, REJECTED, SN_REJ_NO_RESOURCES);
		assert_logged(fabric->sim, "port 7471 is rejected, for lack of memory",
			      "192.0.2.2 port 7471 rejected", "lack of resources");
	}
}

static void sidr_names_the_servers_qp_despite_loss(void **state)
{
	struct cm_fabric *fabric = *state;

	fabric->to_repeat[SN_CM_SIDR_REQ] = fabric->to_repeat[SN_CM_SIDR_REP] = 1;
	fabric->to_lose[SN_CM_SIDR_REP] = 1;
	cm_prepare(fabric, SN_SPACE_UDP);
	cm_connect(fabric);
	assert_int_equal(assert_event(fabric->server, CONNECT_REQUEST, 0)->cause.private_bytes,
			 180);
	cm_accept(fabric);
	sim_run_until_idle(fabric->sim);

	const struct sn_cm_message *reply = &assert_event(fabric->client, ESTABLISHED, 0)->cause;

	assert_int_equal(reply->qpn, CM_SERVER_QPN);
	assert_int_equal(reply->qkey, SN_CM_DEFAULT_QKEY);
	assert_int_equal(reply->private_bytes, 136);
}

static void a_refused_sidr_is_unreachable(void **state)
{
	struct cm_fabric *fabric = *state;

	cm_prepare(fabric, SN_SPACE_UDP);
	cm_connect(fabric);
	assert_event(fabric->server, CONNECT_REQUEST, 0);
	assert_int_equal(sn_cm_reject(&fabric->server->core, &(struct sn_cm_message){ 0 }), 0);
	cm_deliver(fabric);
	assert_event(fabric->client, UNREACHABLE, SN_SIDR_REJECTED);

	fabric->client = cm_id_new(fabric, 0, SN_SPACE_UDP);
	cm_resolve(fabric->client, "192.0.2.2", CM_PORT + 1);
	cm_connect(fabric);
	assert_event(fabric->client, UNREACHABLE, SN_SIDR_NO_SERVICE);
	sn_log_release_held(&fabric->sim->nodes[0].log);
	assert_logged(fabric->sim, "listens at 192.0.2.2 port 7472");
}

static void be_refused_and_then_connect(struct cm_fabric *fabric, const char *first_ip)
{
	cm_id_new(fabric, 1, SN_SPACE_TCP);
	fabric->client = cm_id_new(fabric, 0, SN_SPACE_TCP);
	cm_resolve(fabric->client, first_ip, CM_PORT);
	cm_connect(fabric);
	assert_event(fabric->client, REJECTED, SN_REJ_NO_SERVICE);
	assert_int_equal(fabric->sim->nodes[0].log.held[SN_TOPIC_CM_CONNECT].count, 1);
	cm_bring_to(fabric, SN_CM_ESTABLISHED);
}

static void a_refusal_is_not_logged_if_a_later_try_succeeds(void **state)
{
	be_refused_and_then_connect(*state, "192.0.2.2");
}

static void a_refusal_is_not_logged_if_the_other_ip_version_succeeds(void **state)
{
	be_refused_and_then_connect(*state, "2001:db8::2");
}

/* The daemon gives a message for a device that has gone to another device of the host. */
static void a_device_answers_for_another_that_has_gone(void **state)
{
	struct cm_fabric *fabric = *state;
	struct sim_node *node = &fabric->sim->nodes[1];
	struct sn_ip_udp_info ip_udp = { .src = fabric->sim->nodes[0].gids.gids[SIM_IPV4].addr,
					 .dst = cm_address("192.0.2.99", 0).ip,
					 .dst_port = SN_ROCE_PORT };
	struct sn_packet packet = sn_cm_packet(0);
	uint8_t mad[SN_MAD_BYTES], bytes[SN_MAX_PACKET_BYTES];

	cm_prepare(fabric, SN_SPACE_TCP);
	node->gids.other_addrs[node->gids.other_count++] = ip_udp.dst;
	packet.payload = mad;
	for (enum sn_cm_kind kind = SN_CM_DREQ; kind <= SN_CM_DREP; kind++) {
		sn_cm_encode(mad, &(struct sn_cm_message){
					  .kind = kind, .local_id = 1, .remote_id = 2 });
		sim_inject_bytes(node, ip_udp, bytes, sim_forge(bytes, &ip_udp, &packet));
		cm_deliver(fabric);
	}
	assert_int_equal(fabric->sent[SN_CM_DREP], 1);
	assert_int_equal(node->nic.counters.stray, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CM_TEST(each_side_gets_the_agreed_attributes),
		CM_TEST(the_clients_options_hold_for_the_server_too),
		CM_TEST(a_connection_takes_five_messages),
		CM_TEST(any_message_may_be_lost),
		CM_TEST(any_message_may_come_twice),
		CM_TEST(a_slow_program_is_waited_for),
		CM_TEST(a_server_that_never_answers_is_given_up),
		CM_TEST(a_silent_host_is_unreachable),
		CM_TEST(an_unanswered_reply_is_unreachable),
		CM_TEST(an_unanswered_disconnect_ends_in_silence),
		CM_TEST(notify_stands_in_for_a_lost_rtu),
		CM_TEST(a_lost_rejection_is_repeated_with_its_data),
		CM_TEST(destroying_an_id_tells_its_peer),
		CM_TEST(a_kill_within_accept_refuses_with_or_without_the_reply),
		CM_TEST(a_reply_to_a_client_that_has_gone_is_rejected),
		CM_TEST(answering_a_withdrawn_request_fails_in_silence),
		CM_TEST(crossed_disconnects_end_both_sides_once),
		CM_TEST(a_request_that_found_no_room_comes_again),
		CM_TEST(a_request_that_found_no_memory_is_refused),
		CM_TEST(sidr_names_the_servers_qp_despite_loss),
		CM_TEST(a_refused_sidr_is_unreachable),
		CM_TEST(a_refusal_is_not_logged_if_a_later_try_succeeds),
		CM_TEST(a_refusal_is_not_logged_if_the_other_ip_version_succeeds),
		CM_TEST(a_device_answers_for_another_that_has_gone),
	};

	return cmocka_run_group_tests_name("cm_handshake", tests, NULL, NULL);
}
