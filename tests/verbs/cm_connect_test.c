/* Connections by rdma_cm within one process: addresses, parameters, options and refusals. */
#include <pthread.h>

#include "tests/harness/verbs/cm.h"

static void a_connection_carries_data_and_ends(void **state)
{
	struct cm_fixture *cm = *state;

	cm_fixture_prepare(cm);
	cm_fixture_connect(cm);
	assert_string_equal(ibv_get_device_name(cm->listener->verbs->device), "softnic0");
	assert_int_equal(rdma_get_dst_port(cm->server), rdma_get_src_port(cm->client));
	exchange(&cm->a, &cm->b, BUFFER_BYTES, 0);
	post_remote(&cm->b, IBV_WR_RDMA_READ, end_address(&cm->a), KIB);
	expect_completion(&cm->b, IBV_WC_SUCCESS);

	post_recv(&cm->b, KIB);
	must(rdma_disconnect(cm->client));
	expect_cm_event(cm->server_channel, DISCONNECTED, 0);
	assert_int_equal(end_state(&cm->b), IBV_QPS_RTS);
	must(rdma_disconnect(cm->server));
	expect_completion(&cm->b, IBV_WC_WR_FLUSH_ERR);
	expect_cm_event(cm->client_channel, DISCONNECTED, 0);
	expect_cm_event(cm->client_channel, TIMEWAIT_EXIT, 0);
	expect_cm_event(cm->server_channel, TIMEWAIT_EXIT, 0);
}

static void zeroed_parameters_allow_no_read(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_conn_param zeroed = { .retry_count = 7 };

	cm_fixture_prepare(cm);
	attach_end(cm->client, &cm->a);
	must(rdma_connect(cm->client, &zeroed));
	cm_fixture_get_request(cm);
	attach_end(cm->server, &cm->b);
	must(rdma_accept(cm->server, NULL));
	expect_cm_event(cm->client_channel, ESTABLISHED, 0);
	expect_cm_event(cm->server_channel, ESTABLISHED, 0);
	post_remote(&cm->a, IBV_WR_RDMA_READ, end_address(&cm->b), KIB);
	expect_completion(&cm->a, IBV_WC_REM_INV_REQ_ERR);
	/* Both ends explain it. */
	expect_explanation("set initiator_depth and responder_resources to at least 1");
	expect_explanation("set initiator_depth and responder_resources to at least 1");
}

static void the_last_message_is_acknowledged_despite_a_disconnect(void **state)
{
	struct cm_fixture *cm = *state;

	cm_fixture_prepare(cm);
	cm_fixture_connect(cm);
	/* Only a program that polls has its ACKs held. */
	for (int i = 0; i < 200; i++)
		exchange(&cm->a, &cm->b, 8, 0);
	post_recv(&cm->b, 8);
	post_send(&cm->a, 8, 0);
	expect_completion(&cm->b, IBV_WC_SUCCESS);
	must(rdma_disconnect(cm->server));
	expect_cm_event(cm->client_channel, DISCONNECTED, 0);
	must(rdma_disconnect(cm->client));
	expect_completion(&cm->a, IBV_WC_SUCCESS);
}

static void *echo_synchronously(void *arg)
{
	struct cm_fixture *cm = arg;

	must(rdma_get_request(cm->listener, &cm->server));
	attach_end(cm->server, &cm->b);
	post_recv(&cm->b, KIB);
	must(rdma_accept(cm->server, NULL));
	post_send(&cm->b, expect_completion(&cm->b, IBV_WC_SUCCESS).byte_len, 0);
	expect_completion(&cm->b, IBV_WC_SUCCESS);
	must(rdma_disconnect(cm->server));
	return NULL;
}

static void synchronous_ids_wait_in_each_call(void **state)
{
	struct cm_fixture *cm = *state;
	pthread_t server;

	cm->listener = listen_at(NULL, "0.0.0.0", 0);
	cm->client = new_id(NULL, RDMA_PS_TCP);
	assert_int_equal(pthread_create(&server, NULL, echo_synchronously, cm), 0);
	must(rdma_resolve_addr(cm->client, NULL, address_of("127.0.0.1", port_of(cm->listener)),
			       1000));
	must(rdma_resolve_route(cm->client, 1000));
	attach_end(cm->client, &cm->a);
	must(rdma_connect(cm->client, NULL));
	assert_int_equal(cm->client->event->event, RDMA_CM_EVENT_ESTABLISHED);
	post_recv(&cm->a, KIB);
	post_send(&cm->a, 100, 0);
	expect_completion(&cm->a, IBV_WC_SUCCESS);
	expect_completion(&cm->a, IBV_WC_SUCCESS);
	must(rdma_disconnect(cm->client));
	assert_int_equal(cm->client->event->event, RDMA_CM_EVENT_DISCONNECTED);
	assert_int_equal(pthread_join(server, NULL), 0);
}

static void a_wildcard_has_no_device_and_takes_both_families(void **state)
{
	struct cm_fixture *cm = *state;

	cm->listener = listen_at(cm->server_channel, "::", 0);
	assert_null(cm->listener->verbs);
	cm->client = request_connection(cm->client_channel, "127.0.0.1", port_of(cm->listener));
	cm_fixture_get_request(cm);
	assert_int_equal(rdma_get_peer_addr(cm->server)->sa_family, AF_INET);
	destroy_id(&cm->client);
	destroy_id(&cm->server);

	cm->client = new_id(cm->client_channel, RDMA_PS_TCP);
	resolve_peer(cm->client, "::1", port_of(cm->listener));
	cm_fixture_connect(cm);
	assert_memory_equal(rdma_get_local_addr(cm->server),
			    address_of("::1", port_of(cm->listener)), sizeof(struct sockaddr_in6));
	exchange(&cm->b, &cm->a, BUFFER_BYTES, 0);
}

static void afonly_leaves_ipv4_to_another_listener(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_cm_id *ipv6 = new_id(cm->server_channel, RDMA_PS_TCP);

	must(rdma_set_option(ipv6, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &(int){ 1 },
			     sizeof(int)));
	must(rdma_bind_addr(ipv6, address_of("::", 0)));
	must(rdma_listen(ipv6, 0));
	cm->client = request_connection(cm->client_channel, "127.0.0.1", port_of(ipv6));
	expect_cm_event(cm->client_channel, REJECTED, REJECTED_NO_LISTENER);
	destroy_id(&cm->client);
	cm->listener = listen_at(cm->server_channel, "0.0.0.0", port_of(ipv6));
	cm->client = request_connection(cm->client_channel, "127.0.0.1", port_of(ipv6));
	cm_fixture_get_request(cm);
	destroy_id(&ipv6);
}

static uint8_t private_data[UINT8_MAX];

static struct rdma_conn_param with_data(uint8_t len_bytes)
{
	memset(private_data, 0xd7, sizeof(private_data));
	return (struct rdma_conn_param){ .private_data = private_data,
					 .private_data_len = len_bytes,
					 .qp_num = 2 };
}

/*
 * A CM message carries no length for private data, so the whole field arrives, padded with zeros.
 */
static void expect_data(struct cm_event_copy received, size_t sent_bytes, size_t room_bytes)
{
	assert_int_equal(received.event.param.conn.private_data_len, room_bytes);
	expect_filled(received.data, sent_bytes, 0xd7);
	expect_filled(received.data + sent_bytes, room_bytes - sent_bytes, 0);
}

static void parameters_and_private_data_arrive(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_conn_param request = with_data(57), reply = with_data(196);

	cm_fixture_prepare(cm);
	must_fail(rdma_connect(cm->client, &request), EINVAL);
	expect_explanation("private_data_len is 57; a REQ holds 56");
	request = with_data(10);
	request.initiator_depth = 3;
	request.responder_resources = 5;
	request.retry_count = 6;
	request.rnr_retry_count = 2;
	request.srq = request.flow_control = 1;
	must(rdma_connect(cm->client, &request));

	struct cm_event_copy received = cm_fixture_get_request(cm);
	const struct rdma_conn_param *got = &received.event.param.conn;

	expect_data(received, 10, 56);
	assert_true(got->responder_resources == 3 && got->initiator_depth == 5);
	assert_true(got->retry_count == 6 && got->rnr_retry_count == 2);
	assert_true(got->srq && got->flow_control && got->qp_num == 2);
	must(rdma_accept(cm->server, &reply));
	expect_data(expect_cm_event(cm->client_channel, CONNECT_RESPONSE, 0), 196, 196);
}

static void too_long_an_accept_rejects(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_conn_param request = with_data(56), reply = with_data(197);

	cm_fixture_prepare(cm);
	must(rdma_connect(cm->client, &request));
	expect_data(cm_fixture_get_request(cm), 56, 56);
	must_fail(rdma_accept(cm->server, &reply), EINVAL);
	expect_explanation("private_data_len is 197; a REP holds 196");
	expect_data(expect_cm_event(cm->client_channel, REJECTED, REJECTED_BY_PROGRAM), 0, 148);
}

static void a_rejection_carries_data_and_fails_the_qp(void **state)
{
	struct cm_fixture *cm = *state;
	const void *data = with_data(0).private_data;

	cm_fixture_prepare(cm);
	attach_end(cm->client, &cm->a);
	must(rdma_connect(cm->client, NULL));
	cm_fixture_get_request(cm);
	must_fail(rdma_reject(cm->server, data, 149), EINVAL);
	expect_explanation("a REJ holds 148");
	must(rdma_reject(cm->server, data, 148));
	expect_data(expect_cm_event(cm->client_channel, REJECTED, REJECTED_BY_PROGRAM), 148, 148);
	assert_int_equal(end_state(&cm->a), IBV_QPS_ERR);
}

static void datagram_ids_learn_the_way_to_a_qp(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_conn_param request = with_data(180), reply = with_data(136);

	cm->listener = new_id(cm->server_channel, RDMA_PS_UDP);
	must(rdma_listen(cm->listener, 0));
	cm->client = new_id(cm->client_channel, RDMA_PS_UDP);
	resolve_peer(cm->client, "127.0.0.1", port_of(cm->listener));
	attach_end(cm->client, &cm->a);
	must(rdma_connect(cm->client, &request));
	expect_data(cm_fixture_get_request(cm), 180, 180);
	attach_end(cm->server, &cm->b);
	must(rdma_accept(cm->server, &reply));

	struct cm_event_copy received = expect_cm_event(cm->client_channel, ESTABLISHED, 0);
	struct rdma_ud_param *way = &received.event.param.ud;
	struct ibv_ah *ah = ibv_create_ah(cm->client->pd, &way->ah_attr);

	expect_data(received, 136, 136);
	assert_int_equal(way->qkey, RDMA_UDP_QKEY);
	post_recv(&cm->b, KIB);
	must(try_post(&cm->a,
		      (struct ibv_send_wr){ .opcode = IBV_WR_SEND,
					    .wr.ud = { ah, way->qp_num, way->qkey } },
		      8));
	assert_int_equal(expect_completion(&cm->b, IBV_WC_SUCCESS).src_qp, cm->a.qp->qp_num);
	must(ibv_destroy_ah(ah));
}

static void options_reach_both_qps(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_cm_id *id = cm->client = new_id(cm->client_channel, RDMA_PS_TCP);
	const struct end *ends[] = { &cm->a, &cm->b };

	must_fail(rdma_set_option(id, RDMA_OPTION_ID, 9, &(int){ 1 }, sizeof(int)), ENOSYS);
	expect_explanation("no option 9");
	must_fail(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(int){ 1 }, sizeof(int)),
		  EINVAL);
	expect_explanation("takes a uint8_t");
	must(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &(uint8_t){ 0x68 }, 1));
	must(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &(uint8_t){ 20 }, 1));
	cm->listener = listen_at(cm->server_channel, "127.0.0.1", 0);
	resolve_peer(id, "127.0.0.1", port_of(cm->listener));
	assert_int_equal(id->route.path_rec->packet_life_time, 19);
	cm_fixture_connect(cm);
	for_each_row(end, ends) {
		struct ibv_qp_init_attr init_attr;
		struct ibv_qp_attr attr;

		must(ibv_query_qp((*end)->qp, &attr, IBV_QP_AV | IBV_QP_TIMEOUT, &init_attr));
		assert_int_equal(attr.timeout, 20);
		assert_int_equal(attr.ah_attr.grh.traffic_class, 0x68);
	}
}

static void reuseaddr_shares_a_port_until_one_listens(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_cm_id **ids[] = { &cm->listener, &cm->client };

	for_each_row(id, ids) {
		**id = new_id(cm->client_channel, RDMA_PS_TCP);
		must(rdma_set_option(**id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &(int){ 1 },
				     sizeof(int)));
		must(rdma_bind_addr(**id, address_of("127.0.0.1", port_of(cm->listener))));
	}
	must_fail(rdma_listen(cm->listener, 0), EADDRINUSE);
	destroy_id(&cm->client);
	must(rdma_listen(cm->listener, 0));
}

static void bring_up(struct rdma_cm_id *id, struct end *end)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		struct ibv_qp_attr attr = { .qp_state = state };
		int mask;

		must(rdma_init_qp_attr(id, &attr, &mask));
		must(ibv_modify_qp(end->qp, &attr, mask));
	}
}

static void a_program_may_manage_its_own_qps(void **state)
{
	struct cm_fixture *cm = *state;

	cm_fixture_prepare(cm);
	end_open(&cm->a, cm->client->pd, NULL);
	end_open(&cm->b, cm->client->pd, NULL);
	must(rdma_connect(cm->client, &(struct rdma_conn_param){ .qp_num = cm->a.qp->qp_num,
								 .retry_count = 7 }));
	cm_fixture_get_request(cm);
	bring_up(cm->server, &cm->b);
	must(rdma_accept(cm->server, &(struct rdma_conn_param){ .qp_num = cm->b.qp->qp_num }));
	expect_cm_event(cm->client_channel, CONNECT_RESPONSE, 0);
	bring_up(cm->client, &cm->a);
	exchange(&cm->a, &cm->b, KIB, 0);

	assert_false(is_readable(cm->server_channel->fd, 0));
	must(rdma_notify(cm->server, IBV_EVENT_COMM_EST));
	expect_cm_event(cm->server_channel, ESTABLISHED, 0);
	must_fail(rdma_notify(cm->server, IBV_EVENT_COMM_EST), EISCONN);
	must(rdma_establish(cm->client));
	must(rdma_disconnect(cm->client));
	expect_cm_event(cm->server_channel, DISCONNECTED, 0);
}

static void a_full_backlog_drops_requests_until_one_is_read(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_cm_id *other_listener = listen_at(cm->client_channel, "127.0.0.1", 0), *ids[6];

	cm->listener = new_id(cm->server_channel, RDMA_PS_TCP);
	must(rdma_listen(cm->listener, 1));
	ids[0] = request_connection(cm->client_channel, "127.0.0.1", port_of(cm->listener));
	ids[1] = request_connection(cm->client_channel, "127.0.0.1", port_of(cm->listener));
	/* Requests keep their order, so this one shows that the second has come. */
	ids[2] = request_connection(cm->client_channel, "127.0.0.1", port_of(other_listener));
	ids[3] = expect_cm_event(cm->client_channel, CONNECT_REQUEST, 0).event.id;

	ids[4] = expect_cm_event(cm->server_channel, CONNECT_REQUEST, 0).event.id;
	assert_int_equal(rdma_get_dst_port(ids[4]), rdma_get_src_port(ids[0]));
	assert_false(is_readable(cm->server_channel->fd, 0));
	ids[5] = request_connection(cm->client_channel, "127.0.0.1", port_of(cm->listener));
	cm_fixture_get_request(cm);
	for_each_row(id, ids)
		destroy_id(id);
	destroy_id(&other_listener);
}

/* Whether the REJ or the accept comes first is a race, and neither may leave the server waiting. */
static void an_abandoned_handshake_ends_for_the_server(void **state)
{
	struct cm_fixture *cm = *state;

	cm->listener = listen_at(cm->server_channel, "127.0.0.1", 0);
	for (int i = 0; i < 50; i++) {
		struct rdma_cm_event *event;

		cm->client =
			request_connection(cm->client_channel, "127.0.0.1", port_of(cm->listener));
		destroy_id(&cm->client);
		cm_fixture_get_request(cm);
		if (rdma_accept(cm->server, &(struct rdma_conn_param){ .qp_num = 2 })) {
			assert_int_equal(errno, EINVAL);
		} else {
			assert_true(is_readable(cm->server_channel->fd, TIMEOUT_MS));
			must(rdma_get_cm_event(cm->server_channel, &event));
			assert_int_equal(event->event, RDMA_CM_EVENT_REJECTED);
			must(rdma_ack_cm_event(event));
		}
		destroy_id(&cm->server);
	}
}

static void a_client_that_leaves_after_the_accept_rejects(void **state)
{
	struct cm_fixture *cm = *state;

	cm_fixture_prepare(cm);
	must(rdma_connect(cm->client, &(struct rdma_conn_param){ .qp_num = 2 }));
	cm_fixture_get_request(cm);
	attach_end(cm->server, &cm->b);
	must(rdma_accept(cm->server, NULL));
	assert_true(is_readable(cm->client_channel->fd, TIMEOUT_MS));
	destroy_id(&cm->client);
	expect_cm_event(cm->server_channel, REJECTED, REJECTED_BY_PROGRAM);
	assert_int_equal(end_state(&cm->b), IBV_QPS_ERR);
}

static void a_join_names_the_way_to_the_group(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_cm_id *id = cm->client = new_id(cm->client_channel, RDMA_PS_UDP);

	must(rdma_bind_addr(id, address_of("127.0.0.1", 0)));
	attach_end(id, &cm->a);
	must(rdma_join_multicast(id, address_of("239.1.1.1", 0), cm));

	struct cm_event_copy received = expect_cm_event(cm->client_channel, MULTICAST_JOIN, 0);
	struct rdma_ud_param *way = &received.event.param.ud;
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND,
				  .wr.ud = { ibv_create_ah(id->pd, &way->ah_attr), way->qp_num,
					     way->qkey } };

	assert_ptr_equal(way->private_data, cm);
	assert_int_equal(way->qp_num, 0xffffff);
	assert_int_equal(way->qkey, RDMA_UDP_QKEY);
	post_recv(&cm->a, KIB);
	must(try_post(&cm->a, wr, 8));
	expect_completion(&cm->a, IBV_WC_SUCCESS);
	assert_int_equal(expect_completion(&cm->a, IBV_WC_SUCCESS).opcode, IBV_WC_RECV);
	must(rdma_leave_multicast(id, address_of("239.1.1.1", 0)));
	must(ibv_destroy_ah(wr.wr.ud.ah));
}

static void leaving_a_group_takes_its_unread_event_back(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_cm_id *id = cm->client = new_id(cm->client_channel, RDMA_PS_UDP);

	must(rdma_resolve_addr(id, NULL, address_of("239.1.1.1", 0), 1000));
	expect_cm_event(cm->client_channel, ADDR_RESOLVED, 0);
	must_fail(rdma_join_multicast(id, address_of("127.0.0.1", 0), NULL), EINVAL);
	expect_explanation("127.0.0.1 is not a multicast address");
	must(rdma_join_multicast(id, address_of("239.1.1.1", 0), NULL));
	assert_true(is_readable(cm->client_channel->fd, 0));
	must(rdma_leave_multicast(id, address_of("239.1.1.1", 0)));
	assert_false(is_readable(cm->client_channel->fd, 0));
}

/* Programs print errno when an event reports a failure. */
static void errno_hints_at_no_lack_of_memory(void **state)
{
	errno = 0;
	cm_fixture_prepare(*state);
	assert_int_not_equal(errno, ENOMEM);
}

static void mistakes_are_explained(void **state)
{
	struct cm_fixture *cm = *state;
	struct rdma_cm_id *id = cm->client = new_id(cm->client_channel, RDMA_PS_TCP), *none;

	must_fail(rdma_create_id(cm->client_channel, &none, NULL, RDMA_PS_IB), EINVAL);
	must_fail(rdma_bind_addr(id, address_of("198.51.100.9", 0)), EADDRNOTAVAIL);
	expect_explanation("198.51.100.9 is not an address of this host");
	must(rdma_resolve_addr(id, NULL, address_of("198.51.100.9", 1), 1000));
	expect_cm_event(cm->client_channel, ADDR_ERROR, -ENETUNREACH);
	expect_explanation("--netdev");
	cm->listener = listen_at(cm->server_channel, "127.0.0.1", 0);
	must_fail(rdma_resolve_route(cm->listener, 1000), EINVAL);
	expect_explanation("rdma_resolve_route: the id listens");
	must_fail(rdma_accept(cm->listener, &(struct rdma_conn_param){ 0 }), EINVAL);
	expect_explanation("each request has an id of its own");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CM_TEST(a_connection_carries_data_and_ends),
		CM_TEST(zeroed_parameters_allow_no_read),
		CM_TEST(the_last_message_is_acknowledged_despite_a_disconnect),
		CM_TEST(synchronous_ids_wait_in_each_call),
		CM_TEST(a_wildcard_has_no_device_and_takes_both_families),
		CM_TEST(afonly_leaves_ipv4_to_another_listener),
		CM_TEST(parameters_and_private_data_arrive),
		CM_TEST(too_long_an_accept_rejects),
		CM_TEST(a_rejection_carries_data_and_fails_the_qp),
		CM_TEST(datagram_ids_learn_the_way_to_a_qp),
		CM_TEST(options_reach_both_qps),
		CM_TEST(reuseaddr_shares_a_port_until_one_listens),
		CM_TEST(a_program_may_manage_its_own_qps),
		CM_TEST(a_full_backlog_drops_requests_until_one_is_read),
		CM_TEST(an_abandoned_handshake_ends_for_the_server),
		CM_TEST(a_client_that_leaves_after_the_accept_rejects),
		CM_TEST(a_join_names_the_way_to_the_group),
		CM_TEST(leaving_a_group_takes_its_unread_event_back),
		CM_TEST(errno_hints_at_no_lack_of_memory),
		CM_TEST(mistakes_are_explained),
	};

	return cmocka_run_group_tests_name("cm_connect", tests, NULL, NULL);
}
