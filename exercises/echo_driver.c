/* The driver of the exercise echo. It plays the client. */
#include "driver.h"
#include "echo.h"

enum {
	MESSAGES = 20,
	REPLY_AT = ECHO_MAX_BYTES,
};

static void expect_full_receive_queue(void)
{
	DRIVER_EXPECT(driver_counts.receives == QUEUE_DEPTH,
		      "the number of posted receives is %u, not %d; each message uses up one "
		      "receive, which the server must replace",
		      driver_counts.receives, QUEUE_DEPTH);
}

static void exchange_message(struct side *client, struct side *server, int number)
{
	uint32_t len_bytes = number == MESSAGES ? ECHO_MAX_BYTES : driver_random(1, ECHO_MAX_BYTES);
	struct ibv_wc wc;

	driver_fill(client->buffer, len_bytes);
	driver_post_receive(client, REPLY_AT, BUFFER_BYTES - REPLY_AT);
	driver_post_send(client, (struct ibv_send_wr){ .opcode = IBV_WR_SEND }, len_bytes);
	driver_begin_call("echo_one(), for message %d", number);
	echo_one(server);
	require(driver_counts.sends == 1, "the function must post exactly one SEND");
	wc = driver_await_reply(client);
	DRIVER_EXPECT(wc.byte_len == len_bytes,
		      "the message's length is %u, but the reply's is %u; the length is in the "
		      "byte_len of the receive's completion",
		      len_bytes, wc.byte_len);
	require(!memcmp(client->buffer, client->buffer + REPLY_AT, len_bytes),
		"the reply has other bytes than the message; use the completion's wr_id to find "
		"the buffer that the message arrived in");
	expect_full_receive_queue();
	driver_end_call();
}

int main(int argc, char **argv)
{
	struct side client, server;

	open_connection(&client, &server, driver_start(argc, argv));
	driver_watch(&server);
	driver_begin_call("echo_start()");
	echo_start(&server);
	expect_full_receive_queue();
	driver_end_call();
	for (int number = 1; number <= MESSAGES; number++)
		exchange_message(&client, &server, number);
	close_side(&client);
	close_side(&server);
	return EXIT_SUCCESS;
}
