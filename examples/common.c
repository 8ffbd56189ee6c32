#include "common.h"

#include <netinet/in.h>
#include <poll.h>
#include <time.h>
#include <unistd.h>

#define USAGE "the options are [-d DEVICE] [-g GID_INDEX]"

static const char *program;

void give_up(const char *message)
{
	fprintf(stderr, "%s: %s\n", program, message);
	exit(EXIT_FAILURE);
}

static uint8_t parse_gid_index(const char *text)
{
	char *end;
	unsigned long index = strtoul(text, &end, 10);

	require(end != text && !*end && index <= UINT8_MAX, "a GID index is from 0 to 255");
	return index;
}

struct options start_lesson(int argc, char **argv)
{
	const char *slash = strrchr(argv[0], '/');
	struct options options = { .queue_depth = QUEUE_DEPTH };

	program = slash ? slash + 1 : argv[0];
	setvbuf(stdout, NULL, _IOLBF, 0); /* so that lines on stderr keep their place in a pipe */
	for (int letter; (letter = getopt(argc, argv, ":d:g:")) != -1;) {
		require(letter == 'd' || letter == 'g', USAGE);
		if (letter == 'd')
			options.device = optarg;
		else
			options.gid_index = parse_gid_index(optarg);
	}
	require(optind == argc, USAGE);
	return options;
}

double now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

struct ibv_context *open_device(struct options options)
{
	struct ibv_device **devices = ibv_get_device_list(NULL), **device = devices;
	struct ibv_context *context;

	require(devices && devices[0], "no RDMA device; start this with 'softnic run --'");
	while (*device && options.device &&
	       strcmp(ibv_get_device_name(*device), options.device) != 0)
		device++;
	require(*device, "no RDMA device has that name; ibv_devices lists them");
	for (unsigned int i = 0; i < options.device_offset; i++)
		require(*++device,
			"more devices are needed; see the command at the top of the source");
	context = ibv_open_device(*device);
	require(context, "cannot open the device");
	ibv_free_device_list(devices);
	return context;
}

struct sockaddr_storage address_of_device(struct options options)
{
	struct ibv_context *context = open_device(options);
	struct sockaddr_storage address = { 0 };
	struct sockaddr_in6 v6 = { .sin6_family = AF_INET6 };
	struct sockaddr_in v4 = { .sin_family = AF_INET };
	struct ibv_gid_entry entry;

	require(!ibv_query_gid_ex(context, PORT, options.gid_index, &entry, 0),
		"the device has no GID at that index; ibv_devinfo -v lists them");
	require(!ibv_close_device(context), "cannot close the device");
	memcpy(&v6.sin6_addr, entry.gid.raw, sizeof(v6.sin6_addr));
	memcpy(&v4.sin_addr, entry.gid.raw + 12, sizeof(v4.sin_addr));
	v6.sin6_scope_id = entry.ndev_ifindex;
	if (IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr))
		memcpy(&address, &v4, sizeof(v4));
	else
		memcpy(&address, &v6, sizeof(v6));
	return address;
}

void open_side_without_queues(struct side *side, struct options options)
{
	static uint32_t sides;

	*side = (struct side){ .context = open_device(options), .gid_index = options.gid_index };
	side->first_psn = 0x100 * ++sides; /* easy to follow; real programs pick it at random */
	side->rnr_retry = 7;
	require(!ibv_query_gid(side->context, PORT, side->gid_index, &side->gid) &&
			side->gid.global.interface_id,
		"the device has no GID at that index; ibv_devinfo -v lists them");
	side->pd = ibv_alloc_pd(side->context);
	require(side->pd, "cannot allocate a protection domain");
	side->mr = ibv_reg_mr(side->pd, side->buffer, BUFFER_BYTES, IBV_ACCESS_LOCAL_WRITE);
	require(side->mr, "cannot register memory");
}

void open_side(struct side *side, struct options options, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = type,
		.cap.max_send_wr = options.queue_depth,
		.cap.max_recv_wr = options.queue_depth,
		.cap.max_send_sge = MAX_SGES,
		.cap.max_recv_sge = MAX_SGES,
		.cap.max_inline_data = options.inline_bytes,
	};

	open_side_without_queues(side, options);
	side->cq = ibv_create_cq(side->context, 2 * options.queue_depth, NULL, NULL, 0);
	require(side->cq, "cannot create a completion queue");
	attr.send_cq = attr.recv_cq = side->cq;
	side->qp = ibv_create_qp(side->pd, &attr);
	require(side->qp, "cannot create a queue pair");
}

void close_side_without_queues(struct side *side)
{
	require(!ibv_dereg_mr(side->mr) && !ibv_dealloc_pd(side->pd) &&
			!ibv_close_device(side->context),
		"cannot release the device");
}

void close_side(struct side *side)
{
	require(!ibv_destroy_qp(side->qp) && !ibv_destroy_cq(side->cq),
		"cannot destroy the queues");
	close_side_without_queues(side);
}

void make_ready_to_receive(struct side *side, const struct side *peer)
{
	struct ibv_qp_attr init = {
		.qp_state = IBV_QPS_INIT,
		.port_num = PORT,
		.qp_access_flags =
			IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
	};
	struct ibv_qp_attr rtr = {
		.qp_state = IBV_QPS_RTR,
		.ah_attr.is_global = 1,
		.ah_attr.grh = { .dgid = peer->gid,
				 .sgid_index = side->gid_index,
				 .hop_limit = 64 },
		.ah_attr.port_num = PORT,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer->qp->qp_num,
		.rq_psn = peer->first_psn,
		.max_dest_rd_atomic = QUEUE_DEPTH,
		.min_rnr_timer = 12,
	};
	int init_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	int rtr_mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
		       IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;

	require(!ibv_modify_qp(side->qp, &init, init_mask), "cannot move the QP to INIT");
	require(!ibv_modify_qp(side->qp, &rtr, rtr_mask), "cannot move the QP to RTR");
}

void make_ready_to_send(struct side *side)
{
	struct ibv_qp_attr rts = {
		.qp_state = IBV_QPS_RTS,
		.sq_psn = side->first_psn,
		.timeout = 16, /* 4.096 us * 2^16, or 268 ms */
		.retry_cnt = 7,
		.rnr_retry = side->rnr_retry,
		.max_rd_atomic = QUEUE_DEPTH,
	};
	int mask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
		   IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

	require(!ibv_modify_qp(side->qp, &rts, mask), "cannot move the QP to RTS");
}

void connect_sides(struct side *a, struct side *b)
{
	make_ready_to_receive(a, b);
	make_ready_to_receive(b, a);
	make_ready_to_send(a);
	make_ready_to_send(b);
}

void open_connection(struct side *a, struct side *b, struct options options)
{
	open_side(a, options, IBV_QPT_RC);
	open_side(b, options, IBV_QPT_RC);
	connect_sides(a, b);
}

enum ibv_qp_state state_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init_attr;
	struct ibv_qp_attr attr;

	require(!ibv_query_qp(qp, &attr, IBV_QP_STATE, &init_attr), "cannot query the QP");
	return attr.qp_state;
}

void post_signaled_send(struct ibv_qp *qp, struct ibv_sge sge, unsigned int flags)
{
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED | flags,
		.sg_list = &sge,
		.num_sge = 1,
	};
	struct ibv_send_wr *refused;

	require(!ibv_post_send(qp, &wr, &refused), "cannot post a send");
}

struct ibv_wc await_completion(struct ibv_cq *cq, enum ibv_wc_status status)
{
	double deadline_ms = now_ms() + TIMEOUT_MS;
	char message[128];
	struct ibv_wc wc;
	int count;

	while ((count = ibv_poll_cq(cq, 1, &wc)) == 0)
		require(now_ms() < deadline_ms, "no completion came");
	require(count == 1, "cannot poll the completion queue");
	snprintf(message, sizeof(message), "a request ended in \"%s\", not in \"%s\"",
		 ibv_wc_status_str(wc.status), ibv_wc_status_str(status));
	require(wc.status == status, message);
	return wc;
}

bool is_readable(int fd, int timeout_ms)
{
	struct pollfd waiter = { .fd = fd, .events = POLLIN };

	return poll(&waiter, 1, timeout_ms) == 1;
}

uint64_t *number_at(struct side *side, uint64_t index)
{
	return (uint64_t *)side->buffer + index;
}

void post_number_receive(struct side *side, uint64_t index)
{
	struct ibv_sge sge = { (uintptr_t)number_at(side, index), sizeof(uint64_t),
			       side->mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = index, .sg_list = &sge, .num_sge = 1 }, *refused;

	require(!ibv_post_recv(side->qp, &wr, &refused), "cannot post a receive");
}

void send_number(struct side *side, uint64_t number, unsigned int flags)
{
	uint64_t *source = number_at(side, BUFFER_BYTES / sizeof(number) - 1);
	struct ibv_sge sge = { (uintptr_t)source, sizeof(number), side->mr->lkey };

	*source = number;
	post_signaled_send(side->qp, sge, flags);
	require(await_completion(side->cq, IBV_WC_SUCCESS).opcode == IBV_WC_SEND,
		"a message arrived while we waited for a send");
}
