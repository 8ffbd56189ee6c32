/* The driver of the exercise gather. It makes the pieces, and receives the message. */
#include "driver.h"
#include "gather.h"

enum {
	MESSAGES = 16,
	REGION_BYTES = 2048,
	MAX_OFFSET = 100,
};

static char regions[GATHER_PIECES][REGION_BYTES];

static void inspect_send(const struct ibv_send_wr *wr)
{
	require(!driver_counts.sends && !wr->next,
		"each request is a message of its own; post one request with several SGEs");
	require(!(wr->send_flags & IBV_SEND_INLINE),
		"IBV_SEND_INLINE copies the pieces into the send queue; let the NIC read them");
	for (int i = 0; i < wr->num_sge; i++)
		require(!wr->sg_list[i].length ||
				wr->sg_list[i].addr - (uintptr_t)regions < sizeof(regions),
			"an SGE points outside the pieces; do not copy them, but give each piece "
			"an SGE with its own address");
}

/* The bits of @number say which pieces are empty, so that every combination occurs. */
static void receive_message(struct side *sender, struct side *receiver, struct ibv_mr **mrs,
			    int number)
{
	struct piece pieces[GATHER_PIECES];
	char message[sizeof(regions)];
	uint32_t len_bytes = 0;
	struct ibv_wc wc;

	driver_fill(regions, sizeof(regions));
	for (int i = 0; i < GATHER_PIECES; i++) {
		pieces[i] = (struct piece){ regions[i] + driver_random(1, MAX_OFFSET), 0, mrs[i] };
		if (!(number >> i & 1))
			pieces[i].len_bytes = driver_random(1, REGION_BYTES - MAX_OFFSET);
		memcpy(message + len_bytes, pieces[i].data, pieces[i].len_bytes);
		len_bytes += pieces[i].len_bytes;
	}
	driver_post_receive(receiver, 0, BUFFER_BYTES);
	driver_begin_call("gather_send(), for pieces of %u, %u and %u bytes", pieces[0].len_bytes,
			  pieces[1].len_bytes, pieces[2].len_bytes);
	gather_send(sender, pieces);
	require(driver_counts.sends, "no SEND was posted; even an empty message must be sent");
	wc = await_completion(receiver->cq, IBV_WC_SUCCESS);
	DRIVER_EXPECT(wc.byte_len == len_bytes,
		      "the message's length is %u, not %u; check num_sge and each SGE's length",
		      wc.byte_len, len_bytes);
	require(!memcmp(receiver->buffer, message, len_bytes),
		"the message has the wrong bytes; keep the pieces in order, and note that a piece "
		"does not start where its MR starts");
	driver_end_call();
}

int main(int argc, char **argv)
{
	struct ibv_mr *mrs[GATHER_PIECES];
	struct side sender, receiver;

	open_connection(&sender, &receiver, driver_start(argc, argv));
	driver_watch(&sender);
	driver_before_send = inspect_send;
	for (int i = 0; i < GATHER_PIECES; i++)
		mrs[i] = driver_register(&sender, regions[i], REGION_BYTES, 0);
	for (int number = 0; number < MESSAGES; number++)
		receive_message(&sender, &receiver, mrs, number);
	for (int i = 0; i < GATHER_PIECES; i++)
		driver_deregister(mrs[i]);
	close_side(&sender);
	close_side(&receiver);
	return EXIT_SUCCESS;
}
