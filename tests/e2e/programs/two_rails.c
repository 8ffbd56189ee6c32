/*
 * two-rails [ADDRESS ADDRESS]: without addresses, accept two rdma_cm connections on a wildcard.
 * With them, connect to both and write over both in turn. When one connection fails, print its
 * device and status, and show that the other still carries data.
 */
#include <unistd.h>

#include "tests/harness/verbs/cm.h"

enum {
	RAILS = 2,
	PORT = 7471,
	WRITES_AFTER_FAILURE = 500
};

struct rail {
	struct rdma_cm_id *id;
	struct end end;
	struct address peer;
};

static const char *device_of(const struct rail *rail)
{
	return ibv_get_device_name(rail->id->verbs->device);
}

static void accept_rail(struct rdma_event_channel *channel, struct rail *rail)
{
	rail->id = expect_cm_event(channel, CONNECT_REQUEST, 0).event.id;
	attach_end(rail->id, &rail->end);

	struct address own = end_address(&rail->end);

	must(rdma_migrate_id(rail->id, new_channel()));
	must(rdma_accept(rail->id, &(struct rdma_conn_param){ .private_data = &own,
							      .private_data_len = sizeof(own),
							      .responder_resources = 1 }));
	printf("accepted on %s\n", device_of(rail));
}

static void connect_rail(struct rail *rail, const char *ip)
{
	rail->id = new_id(new_channel(), RDMA_PS_TCP);
	resolve_peer(rail->id, ip, PORT);
	attach_end(rail->id, &rail->end);
	must(rdma_connect(rail->id,
			  &(struct rdma_conn_param){ .retry_count = 3, .initiator_depth = 1 }));
	memcpy(&rail->peer, expect_cm_event(rail->id->channel, ESTABLISHED, 0).data,
	       sizeof(rail->peer));
	printf("%s by %s\n", ip, device_of(rail));
}

static enum ibv_wc_status transfer(struct rail *rail, enum ibv_wr_opcode opcode)
{
	struct ibv_wc wc;

	post_remote(&rail->end, opcode, rail->peer, BUFFER_BYTES);
	await(ibv_poll_cq(rail->end.cq, 1, &wc), "a request on %s never ended", device_of(rail));
	return wc.status;
}

/* Write a buffer of @value, read it back and compare. */
static enum ibv_wc_status write_and_check(struct rail *rail, uint8_t value)
{
	memset(rail->end.buffer, value, BUFFER_BYTES);

	enum ibv_wc_status status = transfer(rail, IBV_WR_RDMA_WRITE);

	memset(rail->end.buffer, ~value, BUFFER_BYTES);
	if (!status)
		status = transfer(rail, IBV_WR_RDMA_READ);
	if (!status)
		expect_filled(rail->end.buffer, BUFFER_BYTES, value);
	return status;
}

int main(int argc, char **argv)
{
	struct rail rails[RAILS] = { 0 };
	enum ibv_wc_status status;
	unsigned int turn = 0;

	abort_on_failure();
	alarm(WATCHDOG_SECONDS);
	setlinebuf(stdout);
	if (argc != 1 + RAILS) {
		struct rdma_cm_id *listener = listen_at(new_channel(), "::", PORT);

		puts("listening");
		for (int i = 0; i < RAILS; i++)
			accept_rail(listener->channel, &rails[i]);
		return pause();
	}
	for (int i = 0; i < RAILS; i++)
		connect_rail(&rails[i], argv[1 + i]);
	while (!(status = write_and_check(&rails[turn % RAILS], turn)))
		if (++turn == RAILS)
			puts("both rails carry data");
	printf("%s failed: %s\n", device_of(&rails[turn % RAILS]), ibv_wc_status_str(status));
	for (int i = 0; i < WRITES_AFTER_FAILURE; i++)
		assert_int_equal(write_and_check(&rails[(turn + 1) % RAILS], i), IBV_WC_SUCCESS);
	printf("%s goes on\n", device_of(&rails[(turn + 1) % RAILS]));
	return 0;
}
