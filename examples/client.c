/*
 * A first RDMA client. It connects to the program of server.c, sends three requests, and checks
 * that each reply is the request in capitals. Read server.c first, and start it first.
 *
 * HOST is the server's name or IP address, such as 127.0.0.1 on the same machine or h2 in a lab.
 *
 * Build: cc -o client client.c -lrdmacm -libverbs
 * Run:   softnic run -- ./client HOST [PORT]
 */
#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define DEFAULT_PORT "7471"

enum {
	MESSAGE_BYTES = 256,
	TIMEOUT_SECONDS = 30,
};

/* The NIC touches only memory that is registered with it. One MR covers both buffers. */
static struct {
	char request[MESSAGE_BYTES];
	char reply[MESSAGE_BYTES];
} memory;

static _Noreturn void give_up(const char *what, const char *why)
{
	fprintf(stderr, "client: %s: %s\n", what, why);
	exit(EXIT_FAILURE);
}

/* For calls that set errno when they fail. */
static void require(bool condition, const char *what)
{
	if (!condition)
		give_up(what, errno == ENODEV ? "no RDMA device; start this with 'softnic run --'"
					      : strerror(errno));
}

/* The id gets the device that reaches @host, and on that device a PD, two CQs and a QP. */
static struct rdma_cm_id *connect_to(const char *host, const char *port)
{
	struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP }, *info;
	struct ibv_qp_init_attr qp_attr = {
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};
	struct rdma_cm_id *id;
	int error = rdma_getaddrinfo(host, port, &hints, &info);

	require(error != -1, "cannot use rdma_cm");
	if (error)
		give_up("cannot look up the host and the port", gai_strerror(error));
	require(!rdma_create_ep(&id, info, NULL, &qp_attr), "cannot find a route to the server");
	rdma_freeaddrinfo(info);
	require(!rdma_connect(id, NULL), "cannot connect");
	printf("Client: connected to %s.\n", host);
	return id;
}

static void post_receive(struct rdma_cm_id *id, struct ibv_mr *mr)
{
	struct ibv_sge sge = { (uintptr_t)memory.reply, sizeof(memory.reply), mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *refused;

	errno = ibv_post_recv(id->qp, &wr, &refused);
	require(!errno, "cannot post a receive");
}

static void post_request(struct rdma_cm_id *id, struct ibv_mr *mr, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)memory.request, length, mr->lkey };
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

/* A receive never times out by itself, so the client sets its own deadline. */
static struct ibv_wc await_completion(struct ibv_cq *cq)
{
	time_t deadline = time(NULL) + TIMEOUT_SECONDS;
	struct ibv_wc wc;
	int count;

	while ((count = ibv_poll_cq(cq, 1, &wc)) == 0)
		if (time(NULL) > deadline)
			give_up("no completion came", "the server does not answer");
	require(count == 1, "cannot poll the completion queue");
	if (wc.status != IBV_WC_SUCCESS)
		give_up("a work request failed", ibv_wc_status_str(wc.status));
	return wc;
}

static void ask(struct rdma_cm_id *id, struct ibv_mr *mr, const char *text)
{
	uint32_t length = strnlen(text, sizeof(memory.request));

	memcpy(memory.request, text, length);
	post_receive(id, mr); /* first, because the reply may follow the request at once */
	post_request(id, mr, length);
	await_completion(id->send_cq); /* the server's NIC has the request */
	if (await_completion(id->recv_cq).byte_len != length)
		give_up(text, "the reply has the wrong length");
	printf("Client: sent \"%s\", and got \"%.*s\".\n", text, (int)length, memory.reply);
	for (uint32_t i = 0; i < length; i++)
		if ((unsigned char)memory.reply[i] != toupper((unsigned char)text[i]))
			give_up(text, "the reply is not this text in capitals");
}

int main(int argc, char **argv)
{
	struct rdma_cm_id *id;
	struct ibv_mr *mr;

	if (argc < 2 || argc > 3 || argv[1][0] == '-')
		give_up("usage", "client HOST [PORT]");
	setvbuf(stdout, NULL, _IOLBF, 0); /* so that each line appears at once, also in a pipe */
	id = connect_to(argv[1], argc > 2 ? argv[2] : DEFAULT_PORT);
	mr = ibv_reg_mr(id->pd, &memory, sizeof(memory), IBV_ACCESS_LOCAL_WRITE);
	require(mr, "cannot register memory");

	ask(id, mr, "hello");
	ask(id, mr, "remote memory");
	ask(id, mr, "goodbye");

	require(!rdma_disconnect(id), "cannot disconnect");
	require(!ibv_dereg_mr(mr), "cannot deregister memory");
	rdma_destroy_ep(id);
	return EXIT_SUCCESS;
}
