/*
 * Connecting by rdma_cm, step by step. The connection manager exchanges QP numbers and PSNs in
 * packets of its own, given an IP address and a port, and moves the QPs through their states. An id
 * is its socket. client.c and server.c use calls that wait. Here each id has an event channel, so
 * most calls only start a step, and an event ends it.
 *
 * Build: cc -o rdma_cm rdma_cm.c common.c -lrdmacm -libverbs
 * Run:   softnic run -- ./rdma_cm [-d DEVICE] [-g GID_INDEX]
 */
#include "common.h"

#include <netdb.h>
#include <rdma/rdma_cma.h>

#define GREETING "client v1"
#define MESSAGE "Connected by address."

struct end {
	const char *name;
	struct rdma_event_channel *channel;
	struct rdma_cm_id *id;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	char buffer[sizeof(MESSAGE)];
};

/* The caller must acknowledge the event, or rdma_destroy_id() would wait for ever. */
static struct rdma_cm_event *await_event(struct end *end, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	require(is_readable(end->channel->fd, TIMEOUT_MS), "no event came");
	require(!rdma_get_cm_event(end->channel, &event), "cannot read an event");
	printf("%s: %s\n", end->name, rdma_event_str(event->event));
	require(event->event == type, "that is not the event that should come");
	return event;
}

static void pass_event(struct end *end, enum rdma_cm_event_type type)
{
	require(!rdma_ack_cm_event(await_event(end, type)), "cannot acknowledge an event");
}

static struct rdma_cm_id *open_channel_and_id(struct end *end)
{
	struct rdma_cm_id *id;

	end->channel = rdma_create_event_channel();
	require(end->channel, "cannot create an event channel");
	require(!rdma_create_id(end->channel, &id, NULL, RDMA_PS_TCP), "cannot create an id");
	return id; /* RDMA_PS_TCP means RC. No TCP is involved. */
}

/* The address chose the device, so the objects can be made only now, on id->verbs. */
static void create_qp(struct end *end)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};

	end->pd = ibv_alloc_pd(end->id->verbs);
	require(end->pd, "cannot allocate a protection domain");
	end->mr = ibv_reg_mr(end->pd, end->buffer, sizeof(end->buffer), IBV_ACCESS_LOCAL_WRITE);
	end->cq = attr.send_cq = attr.recv_cq = ibv_create_cq(end->id->verbs, 2, NULL, NULL, 0);
	require(end->mr && end->cq, "cannot create the QP's objects");
	require(!rdma_create_qp(end->id, end->pd, &attr), "cannot create a queue pair");
}

static struct rdma_cm_id *start_listening(struct end *server, struct sockaddr_storage address)
{
	struct rdma_cm_id *listener = open_channel_and_id(server);
	char host[NI_MAXHOST], port[NI_MAXSERV];

	require(!rdma_bind_addr(listener, (struct sockaddr *)&address), "cannot bind");
	require(!rdma_listen(listener, 1), "cannot listen");
	/* As with a socket, port 0 has become a free one. */
	require(!getnameinfo(rdma_get_local_addr(listener), sizeof(address), host, sizeof(host),
			     port, sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV),
		"cannot print the address");
	printf("Server: listens on %s, port %s.\n", host, port);
	return listener;
}

static void start_connecting(struct end *client, struct sockaddr *server)
{
	struct rdma_conn_param param = {
		.private_data = GREETING, /* the REQ carries up to 56 bytes */
		.private_data_len = sizeof(GREETING),
		.retry_count = 7,
		.rnr_retry_count = 7,
	};

	client->id = open_channel_and_id(client);
	require(!rdma_resolve_addr(client->id, NULL, server, TIMEOUT_MS), "cannot resolve");
	pass_event(client, RDMA_CM_EVENT_ADDR_RESOLVED);
	require(!rdma_resolve_route(client->id, TIMEOUT_MS), "cannot resolve the route");
	pass_event(client, RDMA_CM_EVENT_ROUTE_RESOLVED);
	create_qp(client);
	require(!rdma_connect(client->id, &param), "cannot connect"); /* sends REQ */
}

static void accept_request(struct end *server)
{
	struct rdma_cm_event *event = await_event(server, RDMA_CM_EVENT_CONNECT_REQUEST);
	struct rdma_conn_param param = { .rnr_retry_count = 7 };
	struct ibv_sge sge = { .addr = (uintptr_t)server->buffer, .length = sizeof(MESSAGE) };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *refused;

	require(event->param.conn.private_data_len >= sizeof(GREETING) &&
			!memcmp(event->param.conn.private_data, GREETING, sizeof(GREETING)),
		"the private data is wrong");
	printf("Server: the request says \"%s\".\n", (const char *)event->param.conn.private_data);
	server->id = event->id; /* a new id, as accept() gives a new socket */
	require(!rdma_ack_cm_event(event), "cannot acknowledge an event");

	create_qp(server);
	sge.lkey = server->mr->lkey;
	/* Post the receive before accepting, since the client may send at once. */
	require(!ibv_post_recv(server->id->qp, &wr, &refused), "cannot post a receive");
	require(!rdma_accept(server->id, &param), "cannot accept"); /* sends REP */
}

static void send_message(struct end *client, struct end *server)
{
	struct ibv_sge sge = { (uintptr_t)client->buffer, sizeof(MESSAGE), client->mr->lkey };

	memcpy(client->buffer, MESSAGE, sizeof(MESSAGE));
	post_signaled_send(client->id->qp, sge, 0);
	await_completion(client->cq, IBV_WC_SUCCESS);
	await_completion(server->cq, IBV_WC_SUCCESS);
	require(!strcmp(server->buffer, MESSAGE), "the message is wrong");
	printf("Server: received \"%s\"\n", server->buffer);
}

static void close_end(struct end *end)
{
	rdma_destroy_qp(end->id);
	require(!ibv_destroy_cq(end->cq) && !ibv_dereg_mr(end->mr) && !ibv_dealloc_pd(end->pd) &&
			!rdma_destroy_id(end->id),
		"cannot release the connection");
	rdma_destroy_event_channel(end->channel);
}

int main(int argc, char **argv)
{
	struct sockaddr_storage address = address_of_device(start_lesson(argc, argv));
	struct end client = { .name = "Client" }, server = { .name = "Server" };
	struct rdma_cm_id *listener = start_listening(&server, address);

	start_connecting(&client, rdma_get_local_addr(listener));
	accept_request(&server);
	pass_event(&client, RDMA_CM_EVENT_ESTABLISHED); /* reading it sends RTU */
	pass_event(&server, RDMA_CM_EVENT_ESTABLISHED);

	send_message(&client, &server);

	require(!rdma_disconnect(client.id), "cannot disconnect"); /* sends DREQ */
	pass_event(&server, RDMA_CM_EVENT_DISCONNECTED);
	require(!rdma_disconnect(server.id), "cannot disconnect"); /* sends DREP */
	pass_event(&client, RDMA_CM_EVENT_DISCONNECTED);

	require(!rdma_destroy_id(listener), "cannot destroy the listener");
	close_end(&client);
	close_end(&server);
	return EXIT_SUCCESS;
}
