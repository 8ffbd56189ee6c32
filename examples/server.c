/*
 * A first RDMA server. It accepts one client, and answers each of its requests with the same text
 * in capitals. client.c is the other half. Each of the two files is a whole program, to copy and
 * change.
 *
 * The connection manager, rdma_cm, does the set-up that first_exchange.c spells out. Given an IP
 * address and a port, it picks the device, creates the QP and takes it to RTS. Its calls resemble
 * those of sockets, and an id is its socket.
 *
 * Build: cc -o server server.c -lrdmacm -libverbs
 * Run:   softnic run -- ./server [ADDRESS [PORT]]
 */
#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EVERY_ADDRESS "::" /* of this host, both IPv4 and IPv6 */
#define DEFAULT_PORT "7471"

enum {
	MESSAGE_BYTES = 256
};

/* The NIC touches only memory that is registered with it. One MR covers both buffers. */
static struct {
	char request[MESSAGE_BYTES];
	char reply[MESSAGE_BYTES];
} memory;

static _Noreturn void give_up(const char *what, const char *why)
{
	fprintf(stderr, "server: %s: %s\n", what, why);
	exit(EXIT_FAILURE);
}

/* For calls that set errno when they fail. */
static void require(bool condition, const char *what)
{
	if (!condition)
		give_up(what, errno == ENODEV ? "no RDMA device; start this with 'softnic run --'"
					      : strerror(errno));
}

/* Each client that this listener hears from gets a new id, with a PD, two CQs and a QP. */
static struct rdma_cm_id *start_listening(const char *address, const char *port)
{
	struct rdma_addrinfo hints = { .ai_flags = RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr qp_attr = {
		.qp_type = IBV_QPT_RC, /* which is what RDMA_PS_TCP means; no TCP is involved */
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};
	struct rdma_cm_id *listener;
	struct rdma_addrinfo *info;
	int error = rdma_getaddrinfo(address, port, &hints, &info);

	require(error != -1, "cannot use rdma_cm");
	if (error)
		give_up("cannot look up the address and the port", gai_strerror(error));
	require(!rdma_create_ep(&listener, info, NULL, &qp_attr), "cannot bind to the address");
	rdma_freeaddrinfo(info);
	require(!rdma_listen(listener, 1), "cannot listen");
	printf("Server: listening on port %u.\n", ntohs(rdma_get_src_port(listener)));
	return listener;
}

static void post_receive(struct rdma_cm_id *id, struct ibv_mr *mr)
{
	struct ibv_sge sge = { (uintptr_t)memory.request, sizeof(memory.request), mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *refused;

	errno = ibv_post_recv(id->qp, &wr, &refused);
	require(!errno, "cannot post a receive");
}

static void post_reply(struct rdma_cm_id *id, struct ibv_mr *mr, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)memory.reply, length, mr->lkey };
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
	};
	struct ibv_send_wr *refused;

	errno = ibv_post_send(id->qp, &wr, &refused);
	require(!errno, "cannot post a send");
}

/*
 * Waits for a completion on @cq, and stores it in @wc. Returns false if the connection ends first.
 * No completion reports that: it is an event on the id's channel.
 */
static bool await_completion(struct rdma_cm_id *id, struct ibv_cq *cq, struct ibv_wc *wc)
{
	struct pollfd event = { .fd = id->channel->fd, .events = POLLIN };
	int count;

	while ((count = ibv_poll_cq(cq, 1, wc)) == 0)
		if (poll(&event, 1, 0) == 1)
			return false;
	require(count == 1, "cannot poll the completion queue");
	if (wc->status != IBV_WC_SUCCESS)
		give_up("a work request failed", ibv_wc_status_str(wc->status));
	return true;
}

static void answer_requests(struct rdma_cm_id *id, struct ibv_mr *mr)
{
	struct ibv_wc wc;

	while (await_completion(id, id->recv_cq, &wc)) {
		printf("Server: got \"%.*s\".\n", (int)wc.byte_len, memory.request);
		for (uint32_t i = 0; i < wc.byte_len; i++)
			memory.reply[i] = toupper((unsigned char)memory.request[i]);
		/* The receive comes first, because the next request may come at once. */
		post_receive(id, mr);
		post_reply(id, mr, wc.byte_len);
		if (!await_completion(id, id->send_cq, &wc))
			break;
	}
}

int main(int argc, char **argv)
{
	struct rdma_cm_id *listener, *id;
	struct ibv_mr *mr;

	if (argc > 3 || (argc > 1 && argv[1][0] == '-'))
		give_up("usage", "server [ADDRESS [PORT]]");
	setvbuf(stdout, NULL, _IOLBF, 0); /* so that each line appears at once, also in a pipe */
	listener = start_listening(argc > 1 ? argv[1] : EVERY_ADDRESS,
				   argc > 2 ? argv[2] : DEFAULT_PORT);

	require(!rdma_get_request(listener, &id), "cannot wait for a client");
	mr = ibv_reg_mr(id->pd, &memory, sizeof(memory), IBV_ACCESS_LOCAL_WRITE);
	require(mr, "cannot register memory");
	post_receive(id, mr); /* first, because the client may send as soon as we accept */
	require(!rdma_accept(id, NULL), "cannot accept the client");

	answer_requests(id, mr);
	puts("Server: the client has disconnected.");

	require(!rdma_disconnect(id), "cannot disconnect");
	require(!ibv_dereg_mr(mr), "cannot deregister memory");
	rdma_destroy_ep(id);
	rdma_destroy_ep(listener);
	return EXIT_SUCCESS;
}
