/* The driver of the exercise datagram. It plays the clients, and posts the server's receives. */
#include "datagram.h"
#include "driver.h"

enum {
	CLIENTS = 3,
	DATAGRAMS = 12,
	MAX_BYTES = 900,
	REPLY_AT = 1024,
	GRH_BYTES = sizeof(struct ibv_grh),
};

static uint32_t client_qp_num;

static void open_ud_side(struct side *side, struct options options)
{
	struct ibv_qp_attr attr = { .port_num = PORT, .qkey = DATAGRAM_QKEY };
	static const struct {
		enum ibv_qp_state state;
		int mask;
	} steps[] = {
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY },
		{ IBV_QPS_RTR, 0 },
		{ IBV_QPS_RTS, IBV_QP_SQ_PSN },
	};

	open_side(side, options, IBV_QPT_UD);
	for (size_t i = 0; i < sizeof(steps) / sizeof(steps[0]); i++) {
		attr.qp_state = steps[i].state;
		require(!ibv_modify_qp(side->qp, &attr, IBV_QP_STATE | steps[i].mask),
			"the driver cannot move a QP to RTS");
	}
}

/* A datagram with the wrong address is dropped in silence, and its client would wait for ever. */
static void inspect_send(const struct ibv_send_wr *wr)
{
	require(wr->wr.ud.remote_qpn == client_qp_num,
		"remote_qpn is not the QP that sent this datagram; that QP's number is in the "
		"completion's src_qp");
	/* A Q_Key with its highest bit set stands for the Q_Key of the sending QP. */
	require(wr->wr.ud.remote_qkey == DATAGRAM_QKEY || wr->wr.ud.remote_qkey >> 31,
		"remote_qkey is not DATAGRAM_QKEY, so the client would drop the reply");
}

static void exchange_datagram(struct side *client, struct side *server, int number)
{
	struct ibv_ah_attr path = {
		.is_global = 1,
		.grh = { .dgid = server->gid, .sgid_index = client->gid_index, .hop_limit = 64 },
		.port_num = PORT,
	};
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_SEND,
		.wr.ud = { ibv_create_ah(client->pd, &path), server->qp->qp_num, DATAGRAM_QKEY },
	};
	uint32_t len_bytes = driver_random(1, MAX_BYTES);
	struct ibv_wc wc;

	require(wr.wr.ud.ah, "the driver cannot create an address handle");
	driver_fill(client->buffer, len_bytes);
	driver_post_receive(server, 0, BUFFER_BYTES);
	driver_post_receive(client, REPLY_AT, BUFFER_BYTES - REPLY_AT);
	driver_post_send(client, wr, len_bytes);
	wc = await_completion(server->cq, IBV_WC_SUCCESS);
	client_qp_num = client->qp->qp_num;
	driver_begin_call("datagram_reply(), for datagram %d", number);
	datagram_reply(server, &wc);
	require(driver_counts.sends == 1, "the function must post exactly one SEND");
	wc = driver_await_reply(client);
	DRIVER_EXPECT(wc.byte_len == GRH_BYTES + len_bytes,
		      "the datagram's length is %u, but the reply's is %u; byte_len also counts "
		      "the 40 bytes of the GRH",
		      len_bytes, wc.byte_len - GRH_BYTES);
	require(!memcmp(client->buffer, client->buffer + REPLY_AT + GRH_BYTES, len_bytes),
		"the reply has other bytes than the datagram; the data starts behind the 40 bytes "
		"of the GRH");
	driver_end_call();
	require(!ibv_destroy_ah(wr.wr.ud.ah), "the driver cannot destroy an address handle");
}

int main(int argc, char **argv)
{
	struct options options = driver_start(argc, argv);
	struct side server, clients[CLIENTS];

	open_ud_side(&server, options);
	driver_watch(&server);
	driver_before_send = inspect_send;
	for (int i = 0; i < CLIENTS; i++)
		open_ud_side(&clients[i], options);
	for (int number = 1; number <= DATAGRAMS; number++)
		exchange_datagram(&clients[number % CLIENTS], &server, number);
	for (int i = 0; i < CLIENTS; i++)
		close_side(&clients[i]);
	close_side(&server);
	return EXIT_SUCCESS;
}
