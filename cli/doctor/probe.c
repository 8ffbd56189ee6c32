#include "cli/doctor/probe.h"

#include <dlfcn.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/doctor/own_qp.h"

static struct sn_probe_report report;

static void save_report(void)
{
	if (pwrite(STDOUT_FILENO, &report, sizeof(report), 0) != sizeof(report))
		err(1, "only softnic doctor can run this program");
}

static void find_library(void)
{
	Dl_info library = { .dli_fname = "" };

	dladdr(dlsym(RTLD_NEXT, "ibv_get_device_list"), &library);
	must(realpath(library.dli_fname, report.libibverbs), "cannot find libibverbs");
}

/* Sleep between polls, so that the background thread and its I/O back end do the work. */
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

/* The device's socket is the only UDP socket of this process that has SO_REUSEPORT. */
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
	find_library();

	struct ibv_device *listed = find_own_device();

	report.is_listed = true;
	save_report();

	struct own_device device = open_own_device(listed);

	write_to_itself(connect_own_qp(&device));
	describe_socket();
	report.has_written = true;
	save_report();
	return 0;
}
