/*
 * libfabric's remote CQ data, which is its immediate data. A provider hides the QPs, and an
 * endpoint reaches any peer in its address vector. A send or a write can carry a number that
 * arrives in the target's completion. Unlike in verbs, a write with data takes no posted receive.
 *
 * Two processes use the provider "softnic", which runs on any verbs device. FI_PROVIDER names
 * another.
 *
 * Build: cc -o fabric_cq_data fabric_cq_data.c common.c -lfabric -libverbs
 * Run:   softnic run -- ./fabric_cq_data [-d DEVICE] [-g GID_INDEX]
 */
#include "common.h"

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define TEXT "Hello, fabric!"

enum {
	SEND_DATA = 0x1111,
	WRITE_DATA = 0x2222,
};

/* What an end must know of its peer. An ordinary socket carries it. */
struct address {
	char name[128];
	uint64_t addr, key;
};

struct end {
	int socket;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain; /* the device, and a protection domain */
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fid_mr *mr;
	fi_addr_t peer;
	struct address peer_address;
	char buffer[sizeof(TEXT)];
};

static void check(ssize_t result, const char *call)
{
	char message[256];

	snprintf(message, sizeof(message), "%s: %s", call, fi_strerror(-result));
	require(result >= 0, message);
}

/* The hints say what we need. mr_mode says which of a provider's requirements we can meet. */
static struct fi_info *find_provider(struct options options)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	char gid_index[4];

	require(hints, "out of memory");
	hints->caps = FI_MSG | FI_RMA;
	hints->ep_attr->type = FI_EP_RDM; /* reliable, with no connections to manage */
	hints->domain_attr->cq_data_size = 4;
	hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->domain_attr->name = options.device ? strdup(options.device) : NULL;
	hints->fabric_attr->prov_name = getenv("FI_PROVIDER") ? NULL : strdup("softnic");
	snprintf(gid_index, sizeof(gid_index), "%u", options.gid_index);
	setenv("FI_SOFTNIC_GID_INDEX", gid_index, true);
	require(!fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, &info),
		"no provider fits; start this with 'softnic run --', and check -d and -g");
	fi_freeinfo(hints);
	return info;
}

static void open_endpoint(struct end *end)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_DATA }; /* with room for the data */
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };

	check(fi_fabric(end->info->fabric_attr, &end->fabric, NULL), "fi_fabric");
	check(fi_domain(end->fabric, end->info, &end->domain, NULL), "fi_domain");
	check(fi_av_open(end->domain, &av_attr, &end->av, NULL), "fi_av_open");
	check(fi_cq_open(end->domain, &cq_attr, &end->cq, NULL), "fi_cq_open");
	check(fi_endpoint(end->domain, end->info, &end->ep, NULL), "fi_endpoint");
	check(fi_ep_bind(end->ep, &end->av->fid, 0), "fi_ep_bind");
	check(fi_ep_bind(end->ep, &end->cq->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
	check(fi_enable(end->ep), "fi_enable");
	check(fi_mr_reg(end->domain, end->buffer, sizeof(end->buffer),
			FI_SEND | FI_RECV | FI_WRITE | FI_REMOTE_WRITE, 0, 0, 0, &end->mr, NULL),
	      "fi_mr_reg");
}

static void close_endpoint(struct end *end)
{
	struct fid *objects[] = { &end->ep->fid, &end->mr->fid,	    &end->cq->fid,
				  &end->av->fid, &end->domain->fid, &end->fabric->fid };

	for (size_t i = 0; i < sizeof(objects) / sizeof(objects[0]); i++)
		check(fi_close(objects[i]), "fi_close");
	fi_freeinfo(end->info);
}

static void swap(struct end *end, const void *ours, void *theirs, ssize_t len)
{
	require(send(end->socket, ours, len, MSG_NOSIGNAL) == len &&
			recv(end->socket, theirs, len, MSG_WAITALL) == len,
		"the other process has stopped");
}

/* Returns once the other process has called barrier() too. */
static void barrier(struct end *end)
{
	char token = 0;

	swap(end, &token, &token, 1);
}

static void swap_addresses(struct end *end)
{
	struct address ours = { .key = fi_mr_key(end->mr) };
	size_t name_len = sizeof(ours.name);

	/* Without this mode, a remote address is an offset into the region. */
	if (end->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
		ours.addr = (uintptr_t)end->buffer;
	check(fi_getname(&end->ep->fid, ours.name, &name_len), "fi_getname");
	swap(end, &ours, &end->peer_address, sizeof(ours));
	require(fi_av_insert(end->av, end->peer_address.name, 1, &end->peer, 0, NULL) == 1,
		"cannot insert the peer's address");
}

static struct fi_cq_data_entry next_completion(struct end *end)
{
	struct fi_cq_err_entry error = { 0 };
	struct fi_cq_data_entry entry;
	ssize_t count;

	while ((count = fi_cq_read(end->cq, &entry, 1)) == -FI_EAGAIN)
		continue;
	if (count == -FI_EAVAIL && fi_cq_readerr(end->cq, &error, 0) == 1)
		give_up(fi_cq_strerror(end->cq, error.prov_errno, error.err_data, NULL, 0));
	check(count, "fi_cq_read");
	return entry;
}

/* -FI_EAGAIN means "not now", as while a provider connects. Reading the CQ lets it work. */
static bool must_retry(struct end *end, ssize_t result, const char *call)
{
	if (result == -FI_EAGAIN)
		fi_cq_read(end->cq, NULL, 0);
	else
		check(result, call);
	return result == -FI_EAGAIN;
}

static void run_initiator(struct end *end)
{
	const struct address *target = &end->peer_address;
	void *desc = fi_mr_desc(end->mr);
	ssize_t result;

	memcpy(end->buffer, TEXT, sizeof(TEXT));
	printf("Initiator: fi_senddata with data %#x, by the provider %s.\n", SEND_DATA,
	       end->info->fabric_attr->prov_name);
	do
		result = fi_senddata(end->ep, end->buffer, sizeof(TEXT), desc, SEND_DATA, end->peer,
				     NULL);
	while (must_retry(end, result, "fi_senddata"));
	next_completion(end);
	barrier(end);

	printf("Initiator: fi_writedata with data %#x. No receive is posted.\n", WRITE_DATA);
	do
		result = fi_writedata(end->ep, end->buffer, sizeof(TEXT), desc, WRITE_DATA,
				      end->peer, target->addr, target->key, NULL);
	while (must_retry(end, result, "fi_writedata"));
	next_completion(end);
	barrier(end);
}

static void expect_data(struct end *end, uint64_t flag, const char *flag_name, uint64_t data)
{
	struct fi_cq_data_entry entry = next_completion(end);

	require(entry.flags & flag, "the completion is of another kind");
	require(entry.flags & FI_REMOTE_CQ_DATA, "it has no data"); /* only then is .data valid */
	require(entry.data == data && !strcmp(end->buffer, TEXT), "the wrong bytes came");
	printf("Target: %s | FI_REMOTE_CQ_DATA, data %#" PRIx64 ". The buffer holds \"%s\"\n",
	       flag_name, entry.data, end->buffer);
	memset(end->buffer, 0, sizeof(end->buffer));
	barrier(end);
}

static void run_target(struct end *end)
{
	check(fi_recv(end->ep, end->buffer, sizeof(end->buffer), fi_mr_desc(end->mr),
		      FI_ADDR_UNSPEC, NULL),
	      "fi_recv");
	expect_data(end, FI_RECV, "FI_RECV", SEND_DATA);
	expect_data(end, FI_REMOTE_WRITE, "FI_REMOTE_WRITE", WRITE_DATA);
}

int main(int argc, char **argv)
{
	struct options options = start_lesson(argc, argv);
	struct end end = { 0 };
	int sockets[2], status;
	pid_t child;

	require(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), "cannot create a socket pair");
	child = fork();
	require(child >= 0, "cannot fork");
	alarm(2 * TIMEOUT_MS / 1000); /* this bounds every wait */
	if (!child) /* the target must not poll on after the initiator has failed */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	end.socket = sockets[!child];
	close(sockets[!!child]);

	end.info = find_provider(options);
	open_endpoint(&end);
	swap_addresses(&end);
	if (child)
		run_initiator(&end);
	else
		run_target(&end);
	close_endpoint(&end);
	require(!child || (waitpid(child, &status, 0) == child && !status), "the target failed");
	return EXIT_SUCCESS;
}
