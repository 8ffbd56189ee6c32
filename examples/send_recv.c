/*
 * SEND and receive. The receiver lends buffers to its NIC in advance, and each message takes the
 * oldest, whatever its size. The sender does not know where its bytes land.
 *
 * Both ends learn of finished work from a completion queue, where wr_id tells which request it was.
 * A send completes only if it is signaled. That shows that all earlier sends are done too.
 *
 * Build: cc -o send_recv send_recv.c common.c -libverbs
 * Run:   softnic run -- ./send_recv [-d DEVICE] [-g GID_INDEX]
 */
#include "common.h"

enum {
	MESSAGES = 3,
	SLOT_BYTES = 2048,
};

/* The last is longer than the path MTU of 1024. The NIC cuts it up, and joins it again. */
static const uint32_t lengths[MESSAGES] = { 5, 1024, 1500 };

static char *slot(struct side *side, uint64_t index)
{
	return side->buffer + index * SLOT_BYTES;
}

static void post_receives(struct side *side)
{
	for (int i = 0; i < MESSAGES; i++) {
		struct ibv_sge sge = {
			.addr = (uintptr_t)slot(side, i),
			.length = SLOT_BYTES,
			.lkey = side->mr->lkey, /* proves that this memory is registered */
		};
		struct ibv_recv_wr wr = { .wr_id = i, .sg_list = &sge, .num_sge = 1 }, *refused;

		require(!ibv_post_recv(side->qp, &wr, &refused), "cannot post a receive");
	}
	printf("Receiver: posted %d receives of %d bytes.\n", MESSAGES, SLOT_BYTES);
}

/* The NIC copies the requests, so they may go out of scope. It does not copy their buffers. */
static void post_sends(struct side *side)
{
	struct ibv_send_wr wrs[MESSAGES], *refused;
	struct ibv_sge sges[MESSAGES];

	for (int i = 0; i < MESSAGES; i++) {
		bool is_last = i == MESSAGES - 1;

		memset(slot(side, i), 'a' + i, lengths[i]);
		sges[i] = (struct ibv_sge){ (uintptr_t)slot(side, i), lengths[i], side->mr->lkey };
		wrs[i] = (struct ibv_send_wr){
			.wr_id = i,
			.next = is_last ? NULL : &wrs[i + 1],
			.opcode = IBV_WR_SEND,
			.send_flags = is_last ? IBV_SEND_SIGNALED : 0,
			.sg_list = &sges[i],
			.num_sge = 1,
		};
	}
	require(!ibv_post_send(side->qp, wrs, &refused), "cannot post the sends");
	printf("Sender: posted %d sends in one call, and signaled only the last.\n", MESSAGES);
}

/* ibv_poll_cq() never waits. It returns how many completions it had, which is mostly none. */
static struct ibv_wc next_completion(struct side *side)
{
	double deadline_ms = now_ms() + TIMEOUT_MS;
	struct ibv_wc wc;
	int count;

	while ((count = ibv_poll_cq(side->cq, 1, &wc)) == 0)
		require(now_ms() < deadline_ms, "no completion came");
	require(count == 1, "cannot poll the completion queue");
	require(wc.status == IBV_WC_SUCCESS, ibv_wc_status_str(wc.status));
	return wc;
}

int main(int argc, char **argv)
{
	struct side sender, receiver;
	struct ibv_wc wc;

	open_connection(&sender, &receiver, start_lesson(argc, argv));
	post_receives(&receiver);
	post_sends(&sender);

	for (uint64_t i = 0; i < MESSAGES; i++) {
		wc = next_completion(&receiver);
		require(wc.opcode == IBV_WC_RECV && wc.wr_id == i, "a receive is out of order");
		require(wc.byte_len == lengths[i], "a message has the wrong length");
		require(!memcmp(slot(&receiver, i), slot(&sender, i), SLOT_BYTES), "wrong bytes");
		printf("Receiver: wr_id %" PRIu64 " holds %u bytes of '%c'.\n", wc.wr_id,
		       wc.byte_len, *slot(&receiver, i));
	}

	wc = next_completion(&sender);
	require(wc.opcode == IBV_WC_SEND && wc.wr_id == MESSAGES - 1, "the wrong send completed");
	printf("Sender: one completion, for wr_id %" PRIu64 ". All %d buffers are free again.\n",
	       wc.wr_id, MESSAGES);
	require(ibv_poll_cq(sender.cq, 1, &wc) == 0, "there is another completion");

	close_side(&sender);
	close_side(&receiver);
	return EXIT_SUCCESS;
}
