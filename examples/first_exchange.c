/*
 * A first RDMA exchange. Two processes connect a pair of reliable (RC) queue pairs. One of them,
 * the requester, then runs four operations against the other, the responder:
 *
 *   SEND            delivers a message into a buffer that the responder posted for it
 *   RDMA WRITE      puts bytes straight into the responder's memory
 *   RDMA READ       fetches them back
 *   fetch-and-add   changes a counter there, atomically
 *
 * Only the SEND needs the responder's program. For the rest, its NIC does all the work.
 *
 * Build: cc -o first_exchange first_exchange.c -libverbs
 * Run:   softnic run -- ./first_exchange [-d DEVICE] [-g GID_INDEX]
 */
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define GREETING "Hello, RDMA!"

enum {
	PORT = 1,
	FIRST_PSN = 100,    /* packets are numbered from here; real programs pick it at random */
	BLOCK_BYTES = 2500, /* three packets, at a path MTU of 1024 */
	COUNTER_START = 37,
	COUNTER_STEP = 5,
	TIMEOUT_SECONDS = 30,
	REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
};

/* The NIC touches only memory that is registered with it. Each side registers one of these. */
struct memory {
	_Alignas(8) uint64_t counter;
	char greeting[sizeof(GREETING)];
	uint8_t block[BLOCK_BYTES];
};

/* What a side must know of its peer. RDMA cannot carry it yet, so an ordinary socket does. */
struct address {
	union ibv_gid gid; /* which NIC: on RoCE, an IP address */
	uint64_t memory;   /* where its registered memory starts */
	uint32_t rkey;	   /* the key to that memory */
	uint32_t qp_num;   /* which queue pair */
};

struct options {
	const char *device; /* NULL for the first */
	uint8_t gid_index;
};

struct side {
	int socket;
	uint8_t gid_index;
	struct ibv_context *context; /* the open device */
	struct ibv_pd *pd;	     /* protection domain: its QPs may use its memory regions */
	struct ibv_mr *mr;	     /* memory region */
	struct ibv_cq *cq;	     /* completion queue: where the NIC reports finished work */
	struct ibv_qp *qp;	     /* queue pair: a send queue and a receive queue */
	struct address peer;
	struct memory memory;
};

static void require(bool condition, const char *message)
{
	if (condition)
		return;
	fprintf(stderr, "first_exchange: %s\n", message);
	exit(EXIT_FAILURE);
}

static void open_device(struct side *side, const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL), **device = devices;

	require(devices && devices[0], "no RDMA device; start this with 'softnic run --'");
	while (*device && name && strcmp(ibv_get_device_name(*device), name) != 0)
		device++;
	require(*device, "no RDMA device has that name; ibv_devices lists them");
	side->context = ibv_open_device(*device);
	require(side->context, "cannot open the device");
	ibv_free_device_list(devices);
}

static void create_objects(struct side *side)
{
	struct ibv_qp_init_attr qp_attr = {
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};

	side->pd = ibv_alloc_pd(side->context);
	require(side->pd, "cannot allocate a protection domain");
	side->mr = ibv_reg_mr(side->pd, &side->memory, sizeof(side->memory),
			      IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS);
	require(side->mr, "cannot register memory");
	side->cq = ibv_create_cq(side->context, 2, NULL, NULL, 0);
	require(side->cq, "cannot create a completion queue");
	qp_attr.send_cq = qp_attr.recv_cq = side->cq;
	side->qp = ibv_create_qp(side->pd, &qp_attr);
	require(side->qp, "cannot create a queue pair");
}

static void destroy_objects(struct side *side)
{
	require(!ibv_destroy_qp(side->qp) && !ibv_destroy_cq(side->cq) && !ibv_dereg_mr(side->mr) &&
			!ibv_dealloc_pd(side->pd) && !ibv_close_device(side->context),
		"cannot release the device");
}

static void swap(struct side *side, const void *ours, void *theirs, ssize_t len)
{
	require(send(side->socket, ours, len, MSG_NOSIGNAL) == len &&
			recv(side->socket, theirs, len, MSG_WAITALL) == len,
		"the other process has stopped");
}

/* Returns once the other process has called barrier() too. */
static void barrier(struct side *side)
{
	char token = 0;

	swap(side, &token, &token, 1);
}

static void swap_addresses(struct side *side)
{
	struct address ours = {
		.memory = (uintptr_t)&side->memory,
		.rkey = side->mr->rkey,
		.qp_num = side->qp->qp_num,
	};

	require(!ibv_query_gid(side->context, PORT, side->gid_index, &ours.gid),
		"the device has no GID at that index");
	swap(side, &ours, &side->peer, sizeof(ours));
}

/* A QP goes from RESET through INIT and ready-to-receive (RTR) to ready-to-send (RTS). */
static void connect_qp(struct side *side)
{
	struct ibv_qp_attr init = {
		.qp_state = IBV_QPS_INIT,
		.port_num = PORT,
		.qp_access_flags = REMOTE_ACCESS,
	};
	struct ibv_qp_attr rtr = {
		.qp_state = IBV_QPS_RTR,
		.ah_attr.is_global = 1, /* RoCE addresses by GID */
		.ah_attr.grh = { .dgid = side->peer.gid,
				 .sgid_index = side->gid_index,
				 .hop_limit = 64 },
		.ah_attr.port_num = PORT,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = side->peer.qp_num,
		.rq_psn = FIRST_PSN,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = 12, /* with no receive posted, ask the sender to wait 0.64 ms */
	};
	struct ibv_qp_attr rts = {
		.qp_state = IBV_QPS_RTS,
		.sq_psn = FIRST_PSN,
		.timeout = 18, /* send again after 4.096 us * 2^18, about 1 s, with no ACK */
		.retry_cnt = 7,
		.rnr_retry = 7,
		.max_rd_atomic = 1,
	};
	int init_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	int rtr_mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
		       IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	int rts_mask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
		       IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

	require(!ibv_modify_qp(side->qp, &init, init_mask), "cannot move the QP to INIT");
	require(!ibv_modify_qp(side->qp, &rtr, rtr_mask), "cannot move the QP to RTR");
	require(!ibv_modify_qp(side->qp, &rts, rts_mask), "cannot move the QP to RTS");
}

/* Posting only starts the work. Its buffer belongs to the NIC until the completion is polled. */
static void await_completion(struct side *side)
{
	time_t deadline = time(NULL) + TIMEOUT_SECONDS;
	struct ibv_wc wc;
	int count;

	while ((count = ibv_poll_cq(side->cq, 1, &wc)) == 0)
		require(time(NULL) < deadline, "no completion came");
	require(count == 1, "cannot poll the completion queue");
	require(wc.status == IBV_WC_SUCCESS, ibv_wc_status_str(wc.status));
}

/* Runs one work request on a part of our registered memory, and waits for it to complete. */
static void post_and_wait(struct side *side, struct ibv_send_wr wr, void *local, uint32_t len)
{
	struct ibv_sge sge = { .addr = (uintptr_t)local, .length = len, .lkey = side->mr->lkey };
	struct ibv_send_wr *refused;

	wr.sg_list = &sge;
	wr.num_sge = 1;
	wr.send_flags = IBV_SEND_SIGNALED;
	require(!ibv_post_send(side->qp, &wr, &refused), "cannot post a request");
	await_completion(side);
}

static uint8_t block_byte(int index)
{
	return 1 + index % 251;
}

static bool block_is_right(const struct memory *memory)
{
	for (int i = 0; i < BLOCK_BYTES; i++)
		if (memory->block[i] != block_byte(i))
			return false;
	return true;
}

static void send_greeting(struct side *side)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND };

	memcpy(side->memory.greeting, GREETING, sizeof(GREETING));
	post_and_wait(side, wr, side->memory.greeting, sizeof(GREETING));
}

static void move_block(struct side *side, enum ibv_wr_opcode opcode)
{
	struct ibv_send_wr wr = {
		.opcode = opcode,
		.wr.rdma.remote_addr = side->peer.memory + offsetof(struct memory, block),
		.wr.rdma.rkey = side->peer.rkey,
	};

	post_and_wait(side, wr, side->memory.block, BLOCK_BYTES);
}

static void add_to_counter(struct side *side)
{
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
		.wr.atomic.remote_addr = side->peer.memory + offsetof(struct memory, counter),
		.wr.atomic.rkey = side->peer.rkey,
		.wr.atomic.compare_add = COUNTER_STEP,
	};

	post_and_wait(side, wr, &side->memory.counter, sizeof(side->memory.counter));
}

static void run_requester(struct side *side)
{
	barrier(side); /* the responder is ready */
	puts("Connected two RC queue pairs, path MTU 1024.");

	send_greeting(side);
	printf("SEND: delivered \"%s\".\n", GREETING);

	for (int i = 0; i < BLOCK_BYTES; i++)
		side->memory.block[i] = block_byte(i);
	move_block(side, IBV_WR_RDMA_WRITE);
	printf("RDMA WRITE: put %d bytes into the responder's memory.\n", BLOCK_BYTES);

	memset(side->memory.block, 0, BLOCK_BYTES);
	move_block(side, IBV_WR_RDMA_READ);
	require(block_is_right(&side->memory), "the READ fetched the wrong bytes");
	printf("RDMA READ: fetched the same %d bytes back.\n", BLOCK_BYTES);

	add_to_counter(side);
	require(side->memory.counter == COUNTER_START, "the fetch-and-add fetched the wrong value");
	printf("Fetch-and-add: added %d to the responder's counter, which held %" PRIu64 ".\n",
	       COUNTER_STEP, side->memory.counter);
	barrier(side); /* we are done */
}

static void run_responder(struct side *side)
{
	struct memory *memory = &side->memory;
	struct ibv_sge sge = {
		.addr = (uintptr_t)memory->greeting,
		.length = sizeof(memory->greeting),
		.lkey = side->mr->lkey,
	};
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *refused;

	memory->counter = COUNTER_START;
	require(!ibv_post_recv(side->qp, &wr, &refused), "cannot post a receive");
	barrier(side); /* a receive must be posted before its SEND arrives */

	await_completion(side);
	require(!memcmp(memory->greeting, GREETING, sizeof(GREETING)), "the greeting is wrong");

	barrier(side); /* we sleep here while our NIC serves the other three operations */
	require(block_is_right(memory), "the WRITE left the wrong bytes");
	require(memory->counter == COUNTER_START + COUNTER_STEP, "the counter is wrong");
}

static void run_side(int socket, struct options options, void (*role)(struct side *side))
{
	struct side side = { .socket = socket, .gid_index = options.gid_index };

	open_device(&side, options.device);
	create_objects(&side);
	swap_addresses(&side);
	connect_qp(&side);
	role(&side);
	destroy_objects(&side);
}

static struct options parse_options(int argc, char **argv)
{
	const char *usage = "the options are [-d DEVICE] [-g GID_INDEX]";
	const char *device = NULL, *gid_text = "0";
	unsigned long index;
	char *end;

	for (int letter; (letter = getopt(argc, argv, ":d:g:")) != -1;) {
		require(letter == 'd' || letter == 'g', usage);
		if (letter == 'd')
			device = optarg;
		else
			gid_text = optarg;
	}
	if (optind == argc - 1) /* the -g may be left out */
		gid_text = argv[optind++];
	index = strtoul(gid_text, &end, 10);
	require(optind == argc && end != gid_text && !*end && index <= UINT8_MAX, usage);
	return (struct options){ device, index };
}

int main(int argc, char **argv)
{
	struct options options = parse_options(argc, argv);
	int sockets[2], status;
	pid_t child;

	require(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), "cannot create a socket pair");
	/* Fork first: verbs objects do not carry over into a child. */
	child = fork();
	require(child >= 0, "cannot fork");
	alarm(2 * TIMEOUT_SECONDS); /* neither process waits for the other for ever */
	if (child == 0) {
		close(sockets[0]);
		run_side(sockets[1], options, run_responder);
		return EXIT_SUCCESS;
	}
	close(sockets[1]);
	run_side(sockets[0], options, run_requester);
	require(waitpid(child, &status, 0) == child && status == 0, "the responder failed");
	printf("The responder found the greeting, the %d bytes and a counter of %d.\n", BLOCK_BYTES,
	       COUNTER_START + COUNTER_STEP);
	return EXIT_SUCCESS;
}
