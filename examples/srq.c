/*
 * A shared receive queue (SRQ). A server with a receive queue for each client must keep enough
 * buffers in every one of them for a burst, and most of that memory lies idle. With an SRQ, all its
 * QPs take their receives from one pool.
 *
 * A completion's qp_num says which connection the message came by, and its wr_id which buffer it
 * took. The SRQ can also raise an event when it runs low.
 *
 * Build: cc -o srq srq.c common.c -libverbs
 * Run:   softnic run -- ./srq [-d DEVICE] [-g GID_INDEX]
 */
#include "common.h"

enum {
	CLIENTS = 3,
	RECEIVES = 4,
	LIMIT = 2,		      /* the event comes when fewer receives than this are left */
	ROUND = RECEIVES - LIMIT + 1, /* so it comes after this many messages */
};

struct server {
	struct side side;
	struct ibv_srq *srq;
	struct ibv_qp *qps[CLIENTS];
	bool is_posted[RECEIVES];
};

static void open_server(struct server *server, struct options options)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = RECEIVES, .max_sge = 1 } };
	struct side *side = &server->side;

	open_side_without_queues(side, options);
	server->srq = ibv_create_srq(side->pd, &attr);
	require(server->srq, "cannot create a shared receive queue");
	/* It has room for every receive of the SRQ, and for one send of each QP. */
	side->cq = ibv_create_cq(side->context, RECEIVES + CLIENTS, NULL, NULL, 0);
	require(side->cq, "cannot create a completion queue");
}

/* Returns the server's QP for @client. It has no receive queue of its own. */
static struct ibv_qp *accept_client(struct server *server, struct side *client)
{
	struct side *side = &server->side;
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.srq = server->srq,
		.send_cq = side->cq,
		.recv_cq = side->cq,
		.cap.max_send_wr = 1,
	};

	side->qp = ibv_create_qp(side->pd, &attr);
	require(side->qp, "cannot create a queue pair");
	connect_sides(client, side);
	return side->qp;
}

static void close_server(struct server *server)
{
	for (int i = 0; i < CLIENTS; i++)
		require(!ibv_destroy_qp(server->qps[i]), "cannot destroy a queue pair");
	require(!ibv_destroy_srq(server->srq) && !ibv_destroy_cq(server->side.cq),
		"cannot destroy the queues");
	close_side_without_queues(&server->side);
}

/* Posts every buffer that is not in the SRQ. The limit gives one event, so it is set each time. */
static void refill(struct server *server)
{
	struct ibv_srq_attr attr = { .srq_limit = LIMIT };
	int count = 0;

	for (int i = 0; i < RECEIVES; i++) {
		struct ibv_sge sge = { (uintptr_t)number_at(&server->side, i), sizeof(uint64_t),
				       server->side.mr->lkey };
		struct ibv_recv_wr wr = { .wr_id = i, .sg_list = &sge, .num_sge = 1 }, *refused;

		if (server->is_posted[i])
			continue;
		require(!ibv_post_srq_recv(server->srq, &wr, &refused), "cannot post a receive");
		server->is_posted[i] = true;
		count++;
	}
	require(!ibv_modify_srq(server->srq, &attr, IBV_SRQ_LIMIT), "cannot set the SRQ's limit");
	printf("Server: posted %d receives to the SRQ, and set its limit to %d.\n", count, LIMIT);
}

/* Each client sends its own index, so that the server can check what qp_num tells it. */
static void receive_message(struct server *server)
{
	struct ibv_wc wc = await_completion(server->side.cq, IBV_WC_SUCCESS);
	uint64_t client = *number_at(&server->side, wc.wr_id);

	require(client < CLIENTS && server->qps[client]->qp_num == wc.qp_num,
		"the completion names the wrong QP");
	require(server->is_posted[wc.wr_id], "a buffer was used twice");
	server->is_posted[wc.wr_id] = false;
	printf("Server: buffer %" PRIu64 " holds a message from client %" PRIu64 ", by QP %#x.\n",
	       wc.wr_id, client, wc.qp_num);
}

/* This is an asynchronous event of the device, and not a completion. */
static void await_limit_event(struct server *server)
{
	struct ibv_context *context = server->side.context;
	struct ibv_async_event event;

	require(is_readable(context->async_fd, TIMEOUT_MS), "no event came");
	require(!ibv_get_async_event(context, &event), "cannot read the event");
	require(event.event_type == IBV_EVENT_SRQ_LIMIT_REACHED && event.element.srq == server->srq,
		"that is not the event that should come");
	printf("Server: got the event \"%s\".\n", ibv_event_type_str(event.event_type));
	ibv_ack_async_event(&event);
}

static void run_round(struct server *server, struct side *clients, const int senders[ROUND])
{
	refill(server);
	for (int i = 0; i < ROUND; i++) {
		require(!is_readable(server->side.context->async_fd, 0), "an event came too early");
		send_number(&clients[senders[i]], senders[i], 0);
		receive_message(server);
	}
	await_limit_event(server);
}

int main(int argc, char **argv)
{
	struct options options = start_lesson(argc, argv);
	struct server server = { .srq = NULL };
	struct side clients[CLIENTS];

	open_server(&server, options);
	for (int i = 0; i < CLIENTS; i++) {
		open_side(&clients[i], options, IBV_QPT_RC);
		server.qps[i] = accept_client(&server, &clients[i]);
	}

	run_round(&server, clients, (int[ROUND]){ 0, 1, 2 }); /* each client sends one message */
	run_round(&server, clients, (int[ROUND]){ 1, 1, 1 }); /* one client sends them all */

	for (int i = 0; i < CLIENTS; i++)
		close_side(&clients[i]);
	close_server(&server);
	return EXIT_SUCCESS;
}
