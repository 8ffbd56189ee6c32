#include "cli/doctor/probe.h"

#include <dlfcn.h>
#include <err.h>
#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <unistd.h>

#include "softnic/util/util.h"
#include "verbs_provider/entry.h"

static struct sn_probe_report report;

static void save_report(void)
{
	if (pwrite(STDOUT_FILENO, &report, sizeof(report), 0) != sizeof(report))
		err(1, "only softnic doctor can run this program");
}

static void *must(void *object, const char *call)
{
	if (!object)
		err(1, "%s", call);
	return object;
}

static struct ibv_device *find_device(void)
{
	Dl_info library = { .dli_fname = "" };

	dladdr(dlsym(RTLD_NEXT, "ibv_get_device_list"), &library);
	must(realpath(library.dli_fname, report.libibverbs), "cannot find libibverbs");
	for (struct ibv_device **at = must(ibv_get_device_list(NULL), "ibv_get_device_list"); *at;
	     at++)
		if (!strcmp(ibv_get_device_name(*at), SN_DEVICE_NAME))
			return *at;
	errx(1, "libibverbs does not list " SN_DEVICE_NAME);
}

static void connect_to_itself(struct ibv_qp *qp)
{
	static const struct {
		enum ibv_qp_state state;
		int mask;
	} steps[] = {
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS },
		{ IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER },
		{ IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				       IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC },
	};
	struct ibv_qp_attr attr = { .port_num = 1,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
				    .ah_attr = { .is_global = 1, .port_num = 1 },
				    .dest_qp_num = qp->qp_num,
				    .timeout = 14,
				    .retry_cnt = 7 };
	struct ibv_port_attr port;

	if (ibv_query_port(qp->context, 1, &port) ||
	    ibv_query_gid(qp->context, 1, 0, &attr.ah_attr.grh.dgid))
		errx(1, "cannot query the port");
	attr.path_mtu = port.active_mtu;
	for (size_t i = 0; i < SN_ARRAY_SIZE(steps); i++) {
		attr.qp_state = steps[i].state;
		if (ibv_modify_qp(qp, &attr, IBV_QP_STATE | steps[i].mask))
			err(1, "ibv_modify_qp");
	}
}

static struct ibv_qp *open_qp(struct ibv_device *device)
{
	struct ibv_context *context = must(ibv_open_device(device), "ibv_open_device");
	struct ibv_pd *pd = must(ibv_alloc_pd(context), "ibv_alloc_pd");
	struct ibv_cq *cq = must(ibv_create_cq(context, 1, NULL, NULL, 0), "ibv_create_cq");
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp *qp = must(ibv_create_qp(pd, &init), "ibv_create_qp");

	connect_to_itself(qp);
	return qp;
}

/* It sleeps between polls, so that the background thread and its I/O back end do the work. */
static void expect_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc = { .status = IBV_WC_GENERAL_ERR };

	do
		usleep(10000);
	while (!ibv_poll_cq(cq, 1, &wc));
	if (wc.status)
		errx(1, "the WRITE ended in: %s", ibv_wc_status_str(wc.status));
}

static void write_to_itself(struct ibv_qp *qp)
{
	static struct {
		uint8_t from[SN_PROBE_WRITE_BYTES], to[SN_PROBE_WRITE_BYTES];
	} memory;
	struct ibv_mr *mr = must(ibv_reg_mr(qp->pd, &memory, sizeof(memory),
					    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
				 "ibv_reg_mr");
	struct ibv_sge sge = { (uintptr_t)memory.from, sizeof(memory.from), mr->lkey };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
					.num_sge = 1,
					.opcode = IBV_WR_RDMA_WRITE,
					.send_flags = IBV_SEND_SIGNALED,
					.wr.rdma = { (uintptr_t)memory.to, mr->rkey } };

	for (size_t i = 0; i < sizeof(memory.from); i++)
		memory.from[i] = i % 251;
	if (ibv_post_send(qp, &wr, &bad))
		errx(1, "ibv_post_send failed");
	expect_completion(qp->send_cq);
	if (memcmp(memory.from, memory.to, sizeof(memory.to)) != 0)
		errx(1, "the WRITE completed, but its bytes differ");
}

static int socket_option(int fd, int name)
{
	int value = 0;

	getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){ sizeof(value) });
	return value;
}

/* Nothing else in this process shares a UDP port. */
static void describe_socket(void)
{
	for (int fd = 0; fd < getdtablesize(); fd++) {
		if (socket_option(fd, SO_PROTOCOL) != IPPROTO_UDP ||
		    !socket_option(fd, SO_REUSEPORT))
			continue;
		/* The kernel reports twice what it granted. */
		report.receive_buffer_bytes = socket_option(fd, SO_RCVBUF) / 2;
		report.send_buffer_bytes = socket_option(fd, SO_SNDBUF) / 2;
		report.has_gso = !setsockopt(fd, SOL_UDP, UDP_SEGMENT, &(int){ 0 }, sizeof(int));
		return;
	}
	errx(1, "the device has no UDP socket");
}

int main(void)
{
	closefrom(STDERR_FILENO + 1);
	alarm(SN_PROBE_SECONDS);

	struct ibv_device *device = find_device();

	report.is_listed = true;
	save_report();
	write_to_itself(open_qp(device));
	describe_socket();
	report.has_written = true;
	save_report();
	return 0;
}
