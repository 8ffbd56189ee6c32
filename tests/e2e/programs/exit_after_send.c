/*
 * exit-after-send: the client leaves as soon as its datagrams have completed, and the server must
 * still get all of them. On a long path they are more than a server's socket can take at once, so
 * the client prints the time at which it begins to exit.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "tests/harness/client_server/endpoint.h"
#include "tests/harness/verbs/fail.h"
#include "tests/harness/verbs/qp.h"

enum {
	DATAGRAMS = 4000
};

static void print_help(void)
{
	puts("  -s BYTES         the size of a datagram (4096)");
}

static void send_all(struct endpoint *endpoint, const struct layout *layout)
{
	struct ibv_ah_attr path = side_path_to_peer(endpoint->side);
	struct ibv_ah *ah = must_exist("ibv_create_ah", ibv_create_ah(endpoint->side->pd, &path));
	struct ibv_sge sges[SIDE_MAX_SGE];
	struct ibv_send_wr wr = { .sg_list = sges,
				  .num_sge = layout_sges(layout, sges),
				  .opcode = IBV_WR_SEND,
				  .send_flags = IBV_SEND_SIGNALED,
				  .wr.ud = { ah, endpoint->peer_qpn, QKEY } };

	for (; wr.wr_id < DATAGRAMS; wr.wr_id++)
		endpoint_post_send(endpoint, &wr);
	for (uint64_t i = 0; i < DATAGRAMS; i++)
		queue_expect(&endpoint->sends, endpoint->qp, i, IBV_WC_SEND);
}

int main(int argc, char **argv)
{
	static const struct program program = { NULL, 4096, print_help };
	static struct side side;
	static struct buffer buffer;
	struct options options = options_parse(&program, argc, argv);
	struct shape shape = { .len_bytes = options.size_bytes };
	struct layout layout;
	struct timespec now;

	side = side_open(&options);

	struct endpoint *endpoint = endpoint_open(
		&side, (struct endpoint_config){ .depth = DATAGRAMS, .datagram = true });

	shape.len_bytes += side_is_client(&side) ? 0 : sizeof(struct ibv_grh);
	buffer_reset(&buffer, side.pd, side.access, layout_footprint(shape));
	layout_place(&layout, &buffer, shape, 0);
	for (uint64_t i = 0; !side_is_client(&side) && i < DATAGRAMS; i++)
		endpoint_post_receive(endpoint, i, &layout);
	oob_barrier(&side.oob);
	if (side_is_client(&side)) {
		send_all(endpoint, &layout);
		timespec_get(&now, TIME_UTC);
		printf("%lld%06ld\n", (long long)now.tv_sec, now.tv_nsec / 1000);
		return EXIT_SUCCESS;
	}
	endpoint->receives.wait.peer_fd = NULL;
	for (uint64_t i = 0; i < DATAGRAMS; i++)
		queue_expect(&endpoint->receives, endpoint->qp, i, IBV_WC_RECV);
	return EXIT_SUCCESS;
}
