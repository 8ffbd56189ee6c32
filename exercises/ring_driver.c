/* The driver of the exercise ring. It fills and drains the ring, and keeps a model of it. */
#include <arpa/inet.h>

#include "driver.h"
#include "ring.h"

enum {
	ROUNDS = 8,
};

static struct ring ring, model;
static uint32_t lengths[RING_SLOTS];
static unsigned int produced, notifications;

static bool is_full(void)
{
	return produced - model.consumed == RING_SLOTS;
}

static void inspect_send(const struct ibv_send_wr *wr)
{
	uint32_t slot = produced % RING_SLOTS;

	if (wr->opcode != IBV_WR_RDMA_WRITE_WITH_IMM)
		return;
	require(!is_full(), "the ring is full, so this WRITE would overwrite a message that the "
			    "consumer has not taken; READ ring.consumed, and return false");
	require(notifications++ == produced, "a message must be one WRITE with immediate data");
	DRIVER_EXPECT(ntohl(wr->imm_data) == slot,
		      "the immediate data is %u in network byte order, but the slot's number is "
		      "%u; %s",
		      ntohl(wr->imm_data), slot,
		      wr->imm_data == slot ? "use htonl()"
					   : "count the messages in producer->produced, and send "
					     "that count modulo RING_SLOTS");
}

static void put_message(struct producer *producer)
{
	uint32_t slot = produced % RING_SLOTS, len_bytes = driver_random(1, RING_SLOT_BYTES);
	char message[RING_SLOT_BYTES];
	bool was_put;

	driver_fill(message, len_bytes);
	driver_begin_call("ring_put(), for message %u", produced);
	was_put = ring_put(producer, message, len_bytes);
	require(was_put || is_full(),
		"the function returned false, but the ring has room; READ ring.consumed again "
		"before you give up, and use all RING_SLOTS slots");
	require(notifications == produced + was_put,
		"the function must return true exactly if it posted a WRITE with immediate data");
	driver_end_call();
	if (!was_put)
		return;
	DRIVER_EXPECT(
		!memcmp(ring.slots[slot], message, len_bytes),
		"message %u is not in slot %u; the slots start at offsetof(struct ring, slots)",
		produced, slot);
	memcpy(model.slots[slot], message, len_bytes);
	lengths[slot] = len_bytes;
	produced++;
}

static void get_message(struct consumer *consumer)
{
	uint32_t slot = model.consumed % RING_SLOTS, len_bytes;
	char message[RING_SLOT_BYTES] = { 0 };

	driver_begin_call("ring_get(), for message %" PRIu64, model.consumed);
	len_bytes = ring_get(consumer, message);
	DRIVER_EXPECT(len_bytes == lengths[slot],
		      "the length is %u, not %u; WRITE only the message's bytes, and return the "
		      "completion's byte_len",
		      len_bytes, lengths[slot]);
	require(!memcmp(message, model.slots[slot], len_bytes),
		"the message has the wrong bytes; its slot is ntohl() of the completion's "
		"imm_data");
	require(ring.consumed == ++model.consumed,
		"ring->consumed must grow by 1 for each message, or the producer finds no room");
	require(driver_counts.receives == RING_SLOTS,
		"each WRITE with immediate data uses up a receive; post a new one in its place");
	driver_end_call();
}

int main(int argc, char **argv)
{
	struct options options = driver_start(argc, argv);
	struct consumer consumer = { .ring = &ring };
	struct producer producer = { .ring_addr = driver_remote_addr(&ring) };
	struct ibv_mr *mr;

	options.queue_depth = RING_SLOTS;
	open_connection(&producer.side, &consumer.side, options);
	mr = driver_register(&consumer.side, &ring, sizeof(ring),
			     IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
	producer.rkey = mr->rkey;
	driver_watch(&producer.side);
	driver_watch(&consumer.side);
	driver_before_send = inspect_send;
	for (int slot = 0; slot < RING_SLOTS; slot++)
		driver_post_receive(&consumer.side, slot, 1);

	for (int round = 0; round < ROUNDS; round++) {
		while (!is_full())
			put_message(&producer);
		put_message(&producer);
		/* The first round frees only one slot, which the producer must then use. */
		for (uint32_t count = round ? driver_random(3, RING_SLOTS) : 1; count; count--)
			get_message(&consumer);
	}
	driver_deregister(mr);
	close_side(&producer.side);
	close_side(&consumer.side);
	return EXIT_SUCCESS;
}
