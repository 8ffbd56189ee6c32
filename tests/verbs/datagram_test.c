/* UD over real sockets. */
#include <netinet/in.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/verbs/raw_peer.h"
#include "tests/harness/verbs/work.h"

enum {
	GRH_BYTES = sizeof(struct ibv_grh),
	MESSAGE_BYTES = 100,
	/* A reader that looks at the wrong half of the 40 bytes takes this value for IPv6. */
	LOOKS_LIKE_IPV6 = 0x60,
	FLOOD_DEPTH = 8192
};

/* Returns the receive's completion. */
static struct ibv_wc deliver(struct end *from, struct end *to, struct ibv_ah *ah, uint32_t qpn)
{
	require(ah, "cannot create the AH: %s", strerror(errno));
	memset(from->buffer, 0xab, MESSAGE_BYTES);
	memset(to->buffer, LOOKS_LIKE_IPV6, BUFFER_BYTES);
	post_recv(to, GRH_BYTES + MESSAGE_BYTES);
	post_datagram(from, ah, qpn, MESSAGE_BYTES);
	expect_completion(from, IBV_WC_SUCCESS);

	struct ibv_wc wc = expect_completion(to, IBV_WC_SUCCESS);

	assert_int_equal(wc.byte_len, GRH_BYTES + MESSAGE_BYTES);
	assert_int_equal(wc.src_qp, from->qp->qp_num);
	expect_filled(to->buffer + GRH_BYTES, MESSAGE_BYTES, 0xab);
	expect_filled(to->buffer + wc.byte_len, BUFFER_BYTES - wc.byte_len, LOOKS_LIKE_IPV6);
	assert_int_equal(ibv_destroy_ah(ah), 0);
	return wc;
}

static void ask_and_reply(struct fixture *fixture, int gid_index)
{
	struct end_options options = { .type = IBV_QPT_UD, .gid_index = gid_index };

	fixture_connect_pair(fixture, &options, &options);

	struct address server = end_address(&fixture->b);
	struct ibv_ah_attr route = end_route(&fixture->a, server.gid), back;
	struct ibv_wc wc =
		deliver(&fixture->a, &fixture->b, ibv_create_ah(fixture->pd, &route), server.qpn);
	struct ibv_grh *grh = (struct ibv_grh *)fixture->b.buffer;

	assert_int_equal(ibv_init_ah_from_wc(fixture->context, 1, &wc, grh, &back), 0);
	assert_memory_equal(&back.grh.dgid, &server.gid, sizeof(server.gid));
	deliver(&fixture->b, &fixture->a, ibv_create_ah_from_wc(fixture->pd, &wc, grh, 1),
		wc.src_qp);
}

static void a_reply_finds_its_way_over_ipv4(void **state)
{
	ask_and_reply(*state, 0);
}

static bool has_ipv6_loopback(void)
{
	struct sockaddr_in6 name = { .sin6_family = AF_INET6, .sin6_addr = in6addr_loopback };
	int fd = socket(AF_INET6, SOCK_DGRAM, 0);
	bool bound = fd >= 0 && !bind(fd, (struct sockaddr *)&name, sizeof(name));

	if (fd >= 0)
		close(fd);
	return bound;
}

static void a_reply_finds_its_way_over_ipv6(void **state)
{
	struct fixture *fixture = *state;
	union ibv_gid gid;
	int index = 0;

	if (!has_ipv6_loopback())
		skip();
	do
		require(!ibv_query_gid(fixture->context, 1, ++index, &gid), "no GID is ::1");
	while (memcmp(gid.raw, &in6addr_loopback, sizeof(gid)) != 0);
	ask_and_reply(fixture, index);
}

struct flood {
	struct nic_socket socket;
	uint32_t qpn;
	unsigned long sent;
};

/* Returns how many more datagrams have been received or reported lost. */
static unsigned long account(struct end *end, unsigned long *lost)
{
	const char *words = "overflowed, and ", *line = claim_explanation(words);
	unsigned long count = 0;
	struct ibv_wc wc;

	if (line) {
		assert_contains(line, "net.core.rmem_max");
		count = strtoul(strstr(line, words) + strlen(words), NULL, 10);
		*lost += count;
	}
	for (; ibv_poll_cq(end->cq, 1, &wc) == 1; count++)
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
	return count;
}

static void be_flooded_while_stopped(void *arg)
{
	struct flood *flood = arg;
	unsigned long accounted = 0, lost = 0;
	struct fixture fixture;

	fixture_open(&fixture);
	end_open(&fixture.a, fixture.pd,
		 &(struct end_options){ .type = IBV_QPT_UD, .depth = FLOOD_DEPTH });
	end_connect(&fixture.a, (struct address){ 0 });
	for (int i = 0; i < FLOOD_DEPTH; i++)
		post_recv(&fixture.a, BUFFER_BYTES);
	*flood = (struct flood){ .socket = find_nic_socket(), .qpn = fixture.a.qp->qp_num };
	raise(SIGSTOP);
	await((accounted += account(&fixture.a, &lost)) >= flood->sent,
	      "of %lu datagrams, %lu came and %lu were reported lost", flood->sent,
	      accounted - lost, lost);
	assert_int_equal(accounted, flood->sent);
	assert_in_range(lost, 1, flood->sent - 1);
	fixture_close(&fixture);
}

static void a_socket_overflow_is_counted_and_explained(NO_STATE)
{
	struct flood *flood = map_shared(sizeof(*flood));
	pid_t child = child_start(be_flooded_while_stopped, flood);
	struct raw_peer raw_peer;

	require(WIFSTOPPED(child_wait(child)), "the receiver ended early");

	struct sn_packet packet = { .opcode = SN_UD | SN_OP_SEND_ONLY,
				    .dest_qpn = flood->qpn,
				    .qkey = QKEY,
				    .payload_bytes = SN_MAX_MTU_BYTES };

	flood->sent = flood->socket.buffer_bytes / SN_MAX_MTU_BYTES + 500;
	assert_in_range(flood->sent, 1, FLOOD_DEPTH);
	raw_peer_open(&raw_peer, 2, flood->socket.port);
	for (unsigned long i = 0; i < flood->sent; i++)
		raw_peer_send(&raw_peer, raw_peer_build(&raw_peer, packet, 0));
	raw_peer_close(&raw_peer);
	kill(child, SIGCONT);
	assert_int_equal(child_wait(child), 0);
	munmap(flood, sizeof(*flood));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DEVICE_TEST(a_reply_finds_its_way_over_ipv4),
		DEVICE_TEST(a_reply_finds_its_way_over_ipv6),
		NO_DEVICE_TEST(a_socket_overflow_is_counted_and_explained),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
