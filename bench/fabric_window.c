/*
 * usage: fabric-window PAIRS BYTES SEND_VECTORS RECEIVE_VECTORS
 * Pairs of processes stream windows of messages over the provider softnic, and each sender prints
 * its Gb/s. With 0 vectors, a side uses fi_send or fi_recv.
 */
#include <err.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/clock.h"

enum {
	WINDOW = 64,
	MAX_VECTORS = 32,
	MAX_PAIRS = 64,
	LIMIT_S = 60
};
#define MEASURE_S 0.25

static struct fid_ep *ep;
static struct fid_cq *cq;
static fi_addr_t peer;
static size_t message_bytes;

#define must(call) check(call, #call)

static void check(ssize_t result, const char *call)
{
	if (result < 0)
		errx(1, "%s: %s", call, fi_strerror(-result));
}

static void open_endpoint(int fd)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	char name[FI_NAME_MAX];
	size_t len = sizeof(name);

	hints->fabric_attr->prov_name = strdup("softnic");
	hints->ep_attr->type = FI_EP_RDM;
	hints->caps = FI_MSG;
	hints->tx_attr->iov_limit = hints->rx_attr->iov_limit = MAX_VECTORS;
	must(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	fi_freeinfo(hints);
	must(fi_fabric(info->fabric_attr, &fabric, NULL));
	must(fi_domain(fabric, info, &domain, NULL));
	must(fi_av_open(domain, &(struct fi_av_attr){ 0 }, &av, NULL));
	must(fi_cq_open(domain, &(struct fi_cq_attr){ 0 }, &cq, NULL));
	must(fi_endpoint(domain, info, &ep, NULL));
	must(fi_ep_bind(ep, &av->fid, 0));
	must(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	must(fi_enable(ep));
	must(fi_getname(&ep->fid, name, &len));
	if (write(fd, name, len) != (ssize_t)len || read(fd, name, len) != (ssize_t)len ||
	    fi_av_insert(av, name, 1, &peer, 0, NULL) != 1)
		errx(1, "cannot exchange names");
}

static void await_completions(ssize_t count)
{
	struct fi_cq_entry entries[WINDOW];

	while (count) {
		ssize_t got = fi_cq_read(cq, entries, count < WINDOW ? count : WINDOW);

		if (got == -FI_EAGAIN)
			continue;
		check(got, "fi_cq_read");
		count -= got;
	}
}

/* Post WINDOW sends or receives. The vectors are not adjacent, so that nothing can merge them. */
static void post_window(char *buffer, size_t vectors, bool sends)
{
	struct iovec iov[MAX_VECTORS];

	for (size_t i = 0; i < vectors; i++)
		iov[i] = (struct iovec){ buffer + 2 * i * (message_bytes / vectors),
					 message_bytes / vectors };
	for (int i = 0; i < WINDOW; i++)
		if (sends)
			must(vectors ? fi_sendv(ep, iov, NULL, vectors, peer, NULL)
				     : fi_send(ep, buffer, message_bytes, NULL, peer, NULL));
		else
			must(vectors ? fi_recvv(ep, iov, NULL, vectors, peer, NULL)
				     : fi_recv(ep, buffer, message_bytes, NULL, peer, NULL));
}

/*
 * Transfer windows of WINDOW messages. The receiver answers each window, and says whether it wants
 * another. The first window sets up the connection, and is not timed.
 */
static void transfer_windows(char *buffer, size_t vectors, bool sends)
{
	double start_s = 0;
	long windows = -1;

	for (bool more = true; more;) {
		post_window(buffer, vectors, sends);
		if (sends)
			must(fi_recv(ep, &more, sizeof(more), NULL, peer, NULL));
		await_completions(WINDOW + sends);
		if (!++windows)
			start_s = now_s();
		if (!sends) {
			more = now_s() - start_s < MEASURE_S;
			must(fi_inject(ep, &more, sizeof(more), peer));
		}
	}
	if (sends)
		printf("%f\n", 8e-9 * windows * WINDOW * message_bytes / (now_s() - start_s));
}

static void start_side(int fd, size_t vectors, bool sends)
{
	pid_t pid = fork();

	if (pid < 0)
		err(1, "fork");
	if (pid)
		return;

	char *buffer = calloc(2, message_bytes);

	if (!buffer)
		err(1, "calloc");
	alarm(LIMIT_S);
	open_endpoint(fd);
	transfer_windows(buffer, vectors, sends);
	must(fi_close(&ep->fid));
	exit(0);
}

int main(int argc, char **argv)
{
	size_t numbers[4] = { 0 };
	int status, failed = 0, fds[2];

	for (int i = 0; argc == 5 && i < 4; i++)
		numbers[i] = strtoul(argv[i + 1], NULL, 10);
	message_bytes = numbers[1];
	if (!numbers[0] || numbers[0] > MAX_PAIRS || !message_bytes)
		errx(2, "usage: fabric-window PAIRS BYTES SEND_VECTORS RECEIVE_VECTORS");
	for (int i = 2; i < 4; i++)
		if (numbers[i] > MAX_VECTORS || (numbers[i] && message_bytes % numbers[i]))
			errx(2, "the vectors must divide the bytes, and be at most %d",
			     MAX_VECTORS);
	for (size_t i = 0; i < numbers[0]; i++) {
		if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds))
			err(1, "socketpair");
		start_side(fds[0], numbers[2], true);
		start_side(fds[1], numbers[3], false);
	}
	while (wait(&status) > 0)
		failed |= status;
	return failed != 0;
}
