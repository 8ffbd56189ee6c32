/* Tests of the provider under softnic run --memlock 8M. */
#include <sys/socket.h>
#include <sys/wait.h>

#include "tests/fabric/spy.h"

enum {
	LIMIT_BYTES = 8 << 20,
	PAGE_BYTES = 4096,
	CHILDREN = 4,
	PEERS_PER_CHILD = 64,
	PEERS = CHILDREN * PEERS_PER_CHILD
};

static _Alignas(PAGE_BYTES) char ballast[LIMIT_BYTES];

static struct ibv_mr *pin_ballast(size_t len)
{
	return ibv_reg_mr(((struct sf_domain *)a.domain)->pd, ballast, len, 0);
}

/* Return how many more bytes the process can pin. The domain of a must be open. */
static size_t free_bytes(void)
{
	size_t fits = 0;

	for (size_t step = LIMIT_BYTES; step >= PAGE_BYTES; step /= 2) {
		struct ibv_mr *mr = fits + step <= LIMIT_BYTES ? pin_ballast(fits + step) : NULL;

		if (!mr)
			continue;
		ok(ibv_dereg_mr(mr));
		fits += step;
	}
	return fits;
}

/* Pin the regions of a and b, and then all the memory that is left. */
static struct ibv_mr *pin_everything(void)
{
	offer_descriptors();
	open_both_sides();
	transfer_with_descriptors(64 << 10);

	struct ibv_mr *mr = pin_ballast(free_bytes());

	assert_non_null(mr);
	return mr;
}

/* The connection of a to itself needs a QP. */
static void expect_room_for_a_qp(void)
{
	ok(fi_recv(a.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	ok(fi_send(a.ep, NULL, 0, NULL, insert_address(&a, a.ep), NULL));
	expect_completion(a.tx);
	expect_completion(a.rx);
}

static void regions_give_way_to_a_qp(void **state)
{
	struct ibv_mr *mr = pin_everything();

	expect_room_for_a_qp();
	transfer_with_descriptors(BUFFER_BYTES);
	ok(ibv_dereg_mr(mr));
}

static void regions_of_another_domain_give_way_to_a_qp(void **state)
{
	struct ibv_mr *mrs[2] = { pin_everything() };

	ok(fi_close(&a.mr->fid));
	a.mr = NULL;
	mrs[1] = pin_ballast(free_bytes());
	assert_non_null(mrs[1]);
	expect_room_for_a_qp();
	for (size_t i = 0; i < COUNT(mrs); i++)
		ok(ibv_dereg_mr(mrs[i]));
}

static struct fid_ep *open_endpoint(const struct side *side)
{
	struct fid_ep *ep;

	ok(fi_endpoint(side->domain, side->info, &ep, NULL));
	ok(fi_ep_bind(ep, &side->av->fid, 0));
	ok(fi_ep_bind(ep, &side->rx->fid, FI_TRANSMIT | FI_RECV));
	ok(fi_enable(ep));
	return ep;
}

/* Send the names of new endpoints to @fd, and keep them until the parent closes its end. */
static void be_peers(int fd)
{
	char name[FI_NAME_MAX] = "";

	fixture_setup(NULL);
	open_domain(&a);
	a.rx = open_cq(&a);
	for (int i = 0; i < PEERS_PER_CHILD; i++) {
		ok(fi_getname(&open_endpoint(&a)->fid, name, &(size_t){ sizeof(name) }));
		assert_int_equal(write(fd, name, sizeof(name)), sizeof(name));
	}
	_exit(read(fd, name, 1) != 0);
}

/* Returns the parent's end of a socket to a new child, which stands for the processes of other
 * hosts. */
static int start_child(void)
{
	int fds[2];

	ok(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds));

	pid_t child = fork();

	assert_true(child >= 0);
	if (!child) {
		dup2(fds[1], STDIN_FILENO);
		setenv("CMOCKA_TEST_ABORT", "1", 1);
		setenv("SOFTNIC_MEMLOCK", "unlimited", 1);
		execl("/proc/self/exe", "memlock", "--peers", NULL);
		_exit(1);
	}
	ok(close(fds[1]));
	return fds[0];
}

/* A read needs an answer from the peer, so it shows that the connection works both ways. */
static void read_from_all_peers(struct side *side)
{
	for (fi_addr_t peer = 0; peer < PEERS; peer++)
		ok(fi_read(side->ep, b.bytes + peer, 1, NULL, peer, peer, KEY, NULL));
	for (int i = 0; i < PEERS; i++)
		expect_completion(side->tx);
	expect_bytes(PEERS);
}

static void two_endpoints_have_256_peers_each(void **state)
{
	char name[FI_NAME_MAX];
	int fds[CHILDREN], status;

	for (int i = 0; i < CHILDREN; i++)
		fds[i] = start_child();
	open_side(&a);
	open_side(&b);

	size_t free_without_peers = free_bytes();

	assert_in_range(free_without_peers, 1, LIMIT_BYTES - 1);
	for (int i = 0; i < PEERS; i++) {
		assert_int_equal(read(fds[i % CHILDREN], name, sizeof(name)), sizeof(name));
		assert_int_equal(fi_av_insert(a.av, name, 1, NULL, 0, NULL), 1);
		assert_int_equal(fi_av_insert(b.av, name, 1, NULL, 0, NULL), 1);
	}
	read_from_all_peers(&a);
	read_from_all_peers(&b);
	read_from_all_peers(&a);
	print_message("an endpoint pins %zu bytes, and a peer %zu\n",
		      (LIMIT_BYTES - free_without_peers) / 2,
		      (free_without_peers - free_bytes()) / 2 / PEERS);
	close_side(&a);
	close_side(&b);
	for (int i = 0; i < CHILDREN; i++) {
		ok(shutdown(fds[i], SHUT_WR));
		assert_true(wait(&status) > 0);
		assert_int_equal(status, 0);
		ok(close(fds[i]));
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		spy_test(two_endpoints_have_256_peers_each),
		spy_test(regions_give_way_to_a_qp),
		spy_test(regions_of_another_domain_give_way_to_a_qp),
	};

	if (argc == 2 && !strcmp(argv[1], "--peers"))
		be_peers(STDIN_FILENO);
	return fixture_run(tests, COUNT(tests), argv + 1);
}
