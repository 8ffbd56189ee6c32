/*
 * Unreliable datagrams (UD). A UD QP has no peer: each send names its own by an address handle, a
 * QP number and a Q_Key. A message is one packet, and nothing acknowledges it.
 *
 * Every receive starts with 40 bytes for the packet's network header, the GRH. They say who sent
 * it, and byte_len counts them. On RoCEv2 they are an IPv6 header, or end in the 20 bytes of an
 * IPv4 one.
 *
 * Build: cc -o ud ud.c common.c -libverbs
 * Run:   softnic run -- ./ud [-d DEVICE] [-g GID_INDEX]
 */
#include "common.h"

#include <arpa/inet.h>

#define QUESTION "Who is there?"
#define ANSWER "A datagram."

enum {
	QKEY = 0x11111111, /* a packet with another is dropped */
	GRH_BYTES = sizeof(struct ibv_grh),
	RECEIVE_BYTES = GRH_BYTES + 64,
	SEND_AT = 1024,
};

/* With no peer to name, the steps need much less than RC's. */
static void make_ready(struct side *side)
{
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT, .port_num = PORT, .qkey = QKEY };
	struct ibv_qp_attr rtr = { .qp_state = IBV_QPS_RTR };
	struct ibv_qp_attr rts = { .qp_state = IBV_QPS_RTS, .sq_psn = side->first_psn };
	int init_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;

	require(!ibv_modify_qp(side->qp, &init, init_mask) &&
			!ibv_modify_qp(side->qp, &rtr, IBV_QP_STATE) &&
			!ibv_modify_qp(side->qp, &rts, IBV_QP_STATE | IBV_QP_SQ_PSN),
		"cannot move the QP to RTS");
}

static void post_receive(struct side *side)
{
	struct ibv_sge sge = { (uintptr_t)side->buffer, RECEIVE_BYTES, side->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *refused;

	require(!ibv_post_recv(side->qp, &wr, &refused), "cannot post a receive");
}

static void send_to(struct side *side, struct ibv_ah *ah, uint32_t qp_num, const char *text)
{
	struct ibv_sge sge = { (uintptr_t)side->buffer + SEND_AT, strlen(text), side->mr->lkey };
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.ud = { .ah = ah, .remote_qpn = qp_num, .remote_qkey = QKEY },
	};
	struct ibv_send_wr *refused;

	require(ah, "cannot create an address handle");
	memcpy(side->buffer + SEND_AT, text, sge.length);
	require(!ibv_post_send(side->qp, &wr, &refused), "cannot post a send");
	await_completion(side->cq, IBV_WC_SUCCESS); /* it has left, which is all that UD knows */
	printf("QP %#08x: sent %u bytes to QP %#08x.\n", side->qp->qp_num, sge.length, qp_num);
}

static struct ibv_wc receive(struct side *side, const char *text)
{
	struct ibv_wc wc = await_completion(side->cq, IBV_WC_SUCCESS);
	const char *data = side->buffer + GRH_BYTES;

	printf("QP %#08x: byte_len is %u, from QP %#08x. At offset %d: \"%s\"\n", side->qp->qp_num,
	       wc.byte_len, wc.src_qp, GRH_BYTES, data);
	require(wc.byte_len == GRH_BYTES + strlen(text) && !strcmp(data, text), "wrong message");
	require(wc.wc_flags & IBV_WC_GRH, "the device wrote no network header");
	return wc;
}

static void show_header(const uint8_t *grh, const union ibv_gid *sender)
{
	bool is_ipv4 = IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)sender);
	int start = is_ipv4 ? 20 : 0, source_at = is_ipv4 ? 32 : 8, length = is_ipv4 ? 4 : 16;
	char source[INET6_ADDRSTRLEN];

	printf("Bytes %d to 39:", start);
	for (int i = start; i < GRH_BYTES; i++)
		printf(i % 4 ? "%02x" : " %02x", grh[i]);
	inet_ntop(is_ipv4 ? AF_INET : AF_INET6, grh + source_at, source, sizeof(source));
	printf("\nThat is an IPv%d header, from %s.\n", grh[start] >> 4, source);
	require(!memcmp(grh + source_at, sender->raw + 16 - length, length), "wrong source");
}

int main(int argc, char **argv)
{
	struct options options = start_lesson(argc, argv);
	struct ibv_ah_attr path = { .is_global = 1, .port_num = PORT };
	struct ibv_ah *to_server, *to_client;
	struct side client, server;
	struct ibv_wc wc;

	open_side(&client, options, IBV_QPT_UD);
	open_side(&server, options, IBV_QPT_UD);
	make_ready(&client);
	make_ready(&server);
	post_receive(&client);
	post_receive(&server);

	path.grh.dgid = server.gid;
	path.grh.sgid_index = client.gid_index;
	path.grh.hop_limit = 64;
	to_server = ibv_create_ah(client.pd, &path);
	send_to(&client, to_server, server.qp->qp_num, QUESTION);
	wc = receive(&server, QUESTION);
	show_header((uint8_t *)server.buffer, &client.gid);

	puts("\nThe server was never told of the client. It answers by those 40 bytes:");
	to_client = ibv_create_ah_from_wc(server.pd, &wc, (struct ibv_grh *)server.buffer, PORT);
	send_to(&server, to_client, wc.src_qp, ANSWER);
	receive(&client, ANSWER);

	require(!ibv_destroy_ah(to_server) && !ibv_destroy_ah(to_client), "cannot destroy an AH");
	close_side(&client);
	close_side(&server);
	return EXIT_SUCCESS;
}
