#include "tests/harness/verbs/cm.h"

#include <arpa/inet.h>

struct sockaddr *address_of(const char *ip, uint16_t port)
{
	static _Thread_local struct sockaddr_in ipv4 = { .sin_family = AF_INET };
	static _Thread_local struct sockaddr_in6 ipv6 = { .sin6_family = AF_INET6 };

	ipv4.sin_port = ipv6.sin6_port = htons(port);
	if (inet_pton(AF_INET, ip, &ipv4.sin_addr))
		return (struct sockaddr *)&ipv4;
	assert_int_equal(inet_pton(AF_INET6, ip, &ipv6.sin6_addr), 1);
	return (struct sockaddr *)&ipv6;
}

uint16_t port_of(struct rdma_cm_id *id)
{
	return ntohs(rdma_get_src_port(id));
}

struct rdma_event_channel *new_channel(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();

	require(channel, "rdma_create_event_channel: %s", strerror(errno));
	return channel;
}

struct rdma_cm_id *new_id(struct rdma_event_channel *channel, enum rdma_port_space space)
{
	struct rdma_cm_id *id;

	must(rdma_create_id(channel, &id, NULL, space));
	return id;
}

void destroy_id(struct rdma_cm_id **id)
{
	if (!*id)
		return;
	must(rdma_destroy_id(*id));
	*id = NULL;
}

int cm_fixture_setup(void **state)
{
	static struct cm_fixture cm;

	no_device_setup(state);
	cm = (struct cm_fixture){ .client_channel = new_channel(),
				  .server_channel = new_channel() };
	*state = &cm;
	return 0;
}

void detach_end(struct rdma_cm_id *id, struct end *end)
{
	if (id && id->qp) {
		rdma_destroy_qp(id);
		end->qp = NULL;
	}
	end_close(end);
}

int cm_fixture_teardown(void **state)
{
	struct cm_fixture *cm = *state;

	/* librdmacm frees its PD with the last id. */
	detach_end(cm->client, &cm->a);
	detach_end(cm->server, &cm->b);
	destroy_id(&cm->client);
	destroy_id(&cm->server);
	destroy_id(&cm->listener);
	rdma_destroy_event_channel(cm->client_channel);
	rdma_destroy_event_channel(cm->server_channel);
	return no_device_teardown(state);
}

struct cm_event_copy expect_cm_event_type(struct rdma_event_channel *channel,
					  enum rdma_cm_event_type type, int status)
{
	struct rdma_cm_event *event;

	require(is_readable(channel->fd, TIMEOUT_MS), "%s never came", rdma_event_str(type));
	must(rdma_get_cm_event(channel, &event));

	struct cm_event_copy received = { .event = *event };

	if (event->param.conn.private_data_len)
		memcpy(received.data, event->param.conn.private_data,
		       event->param.conn.private_data_len);
	must(rdma_ack_cm_event(event));
	require(received.event.event == type && received.event.status == status,
		"%s with status %d is not %s with %d", rdma_event_str(received.event.event),
		received.event.status, rdma_event_str(type), status);
	return received;
}

struct rdma_cm_id *listen_at(struct rdma_event_channel *channel, const char *ip, uint16_t port)
{
	struct rdma_cm_id *id = new_id(channel, RDMA_PS_TCP);

	must(rdma_bind_addr(id, address_of(ip, port)));
	must(rdma_listen(id, 0));
	return id;
}

void resolve_peer(struct rdma_cm_id *id, const char *ip, uint16_t port)
{
	must(rdma_resolve_addr(id, NULL, address_of(ip, port), TIMEOUT_MS));
	expect_cm_event(id->channel, ADDR_RESOLVED, 0);
	must(rdma_resolve_route(id, TIMEOUT_MS));
	expect_cm_event(id->channel, ROUTE_RESOLVED, 0);
}

struct rdma_cm_id *request_connection(struct rdma_event_channel *channel, const char *ip,
				      uint16_t port)
{
	struct rdma_cm_id *id = new_id(channel, RDMA_PS_TCP);

	resolve_peer(id, ip, port);
	must(rdma_connect(id, &(struct rdma_conn_param){ .qp_num = 2 }));
	return id;
}

void attach_end(struct rdma_cm_id *id, struct end *end)
{
	/* Only the buffer, its MR and the CQ are kept. */
	end_open(end, id->pd, NULL);
	assert_int_equal(ibv_destroy_qp(end->qp), 0);

	struct ibv_qp_init_attr attr = { .qp_type = id->qp_type,
					 .send_cq = end->cq,
					 .recv_cq = end->cq,
					 .cap = { 8, 8, 1, 1, 0 } };

	must(rdma_create_qp(id, id->pd, &attr));
	end->qp = id->qp;
}

void cm_fixture_prepare(struct cm_fixture *cm)
{
	cm->listener = listen_at(cm->server_channel, "127.0.0.1", 0);
	cm->client = new_id(cm->client_channel, RDMA_PS_TCP);
	resolve_peer(cm->client, "127.0.0.1", port_of(cm->listener));
}

struct cm_event_copy cm_fixture_get_request(struct cm_fixture *cm)
{
	struct cm_event_copy request = expect_cm_event(cm->listener->channel, CONNECT_REQUEST, 0);

	assert_ptr_equal(request.event.listen_id, cm->listener);
	cm->server = request.event.id;
	return request;
}

void cm_fixture_connect(struct cm_fixture *cm)
{
	attach_end(cm->client, &cm->a);
	must(rdma_connect(cm->client, NULL));
	cm_fixture_get_request(cm);
	attach_end(cm->server, &cm->b);
	must(rdma_accept(cm->server, NULL));
	expect_cm_event(cm->client->channel, ESTABLISHED, 0);
	assert_ptr_equal(expect_cm_event(cm->server->channel, ESTABLISHED, 0).event.id, cm->server);
}
