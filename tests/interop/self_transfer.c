/*
 * The manual's ./my-test. It exits with status 1 at the first call or work request that fails.
 *
 *   self-transfer            send messages between two QPs of this process, and check them
 *   self-transfer reuse      the same, but change a buffer while its send is in flight
 *   self-transfer events N   only print the next N asynchronous events
 *
 * The QPs use the last IPv4 GID of the first device, which is an interface's if the host has one.
 */
#include <err.h>
#include <netinet/in.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/harness/verbs/buffer.h"
#include "tests/harness/verbs/cq.h"
#include "tests/harness/verbs/qp.h"

enum {
	MESSAGES = 300,
	BUFFERS = 2,
	TIMEOUT_67_MS = 14
};

/* Odd messages are SENDs to one buffer, and even ones are WRITEs with immediate data to the other.
 */
struct side {
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mrs[BUFFERS];
	uint64_t buffers[BUFFERS];
};

void test_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	verrx(1, format, args);
}

static void open_side(struct side *side, struct ibv_pd *pd)
{
	struct qp_config config = { .type = IBV_QPT_RC, .depth = 1, .max_sge = 1 };

	side->cq = must_exist("ibv_create_cq", ibv_create_cq(pd->context, 1, NULL, NULL, 0));
	config.send_cq = config.recv_cq = side->cq;
	side->qp = must_exist("ibv_create_qp", qp_try_create(pd, &config));
	for (int i = 0; i < BUFFERS; i++)
		side->mrs[i] = register_memory(pd, &side->buffers[i], sizeof(side->buffers[i]),
					       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
}

static struct ibv_ah_attr path_to_self(struct ibv_context *context)
{
	struct ibv_gid_entry gids[16], *last = gids;
	ssize_t count = ibv_query_gid_table(context, gids, 16, 0);

	must_succeed("ibv_query_gid_table", count < 0 ? (int)-count : 0);
	for (int i = 0; i < count; i++)
		if (IN6_IS_ADDR_V4MAPPED((struct in6_addr *)gids[i].gid.raw))
			last = &gids[i];
	return path_to_gid((int)last->gid_index, last->gid, 0);
}

static void connect_side(struct side *side, const struct side *peer, struct ibv_ah_attr path)
{
	struct ibv_qp_attr attr = qp_default_attr();

	attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
	attr.ah_attr = path;
	attr.path_mtu = IBV_MTU_1024;
	attr.dest_qp_num = peer->qp->qp_num;
	attr.timeout = TIMEOUT_67_MS;
	qp_move_to(side->qp, IBV_QPS_INIT, attr);
	qp_move_to(side->qp, IBV_QPS_RTR, attr);
	qp_move_to(side->qp, IBV_QPS_RTS, attr);
}

static struct ibv_sge sge_of(const struct ibv_mr *mr)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr, (uint32_t)mr->length, mr->lkey };
}

static void await_success(const struct side *side, const char *request, int number)
{
	struct ibv_wc wc =
		cq_await(side->cq, (struct cq_wait){ .mode = CQ_YIELD, .awaited = request });

	if (wc.status != IBV_WC_SUCCESS)
		test_fail("%s %d: %s", request, number, ibv_wc_status_str(wc.status));
}

static void send_message(struct side *sender, struct side *receiver, int number, bool reuse)
{
	int turn = number % BUFFERS;
	struct ibv_sge from = sge_of(sender->mrs[turn]), to = sge_of(receiver->mrs[turn]);
	struct ibv_recv_wr recv = { .sg_list = &to, .num_sge = 1 }, *bad_recv;
	struct ibv_send_wr *bad_send, send = {
		.opcode = turn ? IBV_WR_SEND : IBV_WR_RDMA_WRITE_WITH_IMM,
		.wr.rdma = { to.addr, receiver->mrs[turn]->rkey },
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &from,
		.num_sge = 1,
	};

	sender->buffers[turn] = number;
	must_succeed("ibv_post_recv", ibv_post_recv(receiver->qp, &recv, &bad_recv));
	must_succeed("ibv_post_send", ibv_post_send(sender->qp, &send, &bad_send));
	if (reuse)
		sender->buffers[turn] = 0;
	await_success(sender, "send", number);
	await_success(receiver, "receive", number);
	if (!reuse)
		expect_equal("the message", number, receiver->buffers[turn]);
}

static void transfer(struct ibv_context *context, bool reuse)
{
	static struct side sender, receiver;
	struct ibv_pd *pd = must_exist("ibv_alloc_pd", ibv_alloc_pd(context));
	struct ibv_ah_attr path = path_to_self(context);

	open_side(&sender, pd);
	open_side(&receiver, pd);
	connect_side(&sender, &receiver, path);
	connect_side(&receiver, &sender, path);
	for (int number = 1; number <= MESSAGES; number++)
		send_message(&sender, &receiver, number, reuse);
	printf("%d messages arrived\n", MESSAGES);
}

static void print_events(struct ibv_context *context, long count)
{
	struct ibv_async_event event;

	while (count--) {
		must_succeed("ibv_get_async_event", ibv_get_async_event(context, &event));
		printf("event: %s\n", ibv_event_type_str(event.event_type));
		ibv_ack_async_event(&event);
	}
}

int main(int argc, char **argv)
{
	struct ibv_context *context = open_device(NULL);

	if (argc == 3 && !strcmp(argv[1], "events"))
		print_events(context, strtol(argv[2], NULL, 10));
	else
		transfer(context, argc == 2 && !strcmp(argv[1], "reuse"));
	return 0;
}
