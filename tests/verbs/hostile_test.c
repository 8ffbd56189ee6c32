/*
 * Malformed, stray and hostile packets, from a plain socket to a live QP of this process. The test
 * runs verbosely, because only then are drops and counters logged.
 */
#include "tests/harness/verbs/raw_peer.h"
#include "tests/harness/verbs/work.h"

enum {
	GUARD = 0x5a,
	GOOD = 0x11,
	EVIL = 0xee,
	/* Only the middle of the buffer has the key that the peer knows. */
	MR_AT = 16 * KIB,
	MR_BYTES = 4 * KIB,
	PEER_QPN = 0x000123,
	PAYLOAD_BYTES = 64
};

static struct {
	struct fixture *fixture;
	struct ibv_mr *mr;
	struct raw_peer peer; /* the QP is connected to it */
	struct raw_peer other;
} target;

static void open_target(void)
{
	struct end *end = &target.fixture->a;

	end_open(end, target.fixture->pd, NULL);
	memset(end->buffer, GUARD, BUFFER_BYTES);
	target.mr = ibv_reg_mr(target.fixture->pd, end->buffer + MR_AT, MR_BYTES, FULL_ACCESS);
	require(target.mr, "ibv_reg_mr: %s", strerror(errno));
	end_connect(end, (struct address){ .gid = target.peer.gid, .qpn = PEER_QPN });
}

static int setup(void **state)
{
	fixture_setup(state);
	target.fixture = *state;

	uint16_t port = find_nic_socket().port;

	raw_peer_open(&target.peer, 2, port);
	raw_peer_open(&target.other, 3, port);
	open_target();
	return 0;
}

static int teardown(void **state)
{
	raw_peer_close(&target.peer);
	raw_peer_close(&target.other);
	fixture_close(*state);
	return 0;
}

static struct sn_packet valid_write(void)
{
	return (struct sn_packet){ .opcode = SN_OP_WRITE_ONLY,
				   .ack_request = true,
				   .dest_qpn = target.fixture->a.qp->qp_num,
				   .psn = FIRST_PSN,
				   .va = (uintptr_t)target.mr->addr,
				   .rkey = target.mr->rkey,
				   .dma_bytes = PAYLOAD_BYTES,
				   .payload_bytes = PAYLOAD_BYTES };
}

static void send_packet(struct raw_peer *from, struct sn_packet packet, uint8_t fill)
{
	raw_peer_send(from, raw_peer_build(from, packet, fill));
}

static uint8_t await_syndrome(void)
{
	struct sn_packet answer = raw_peer_receive(&target.peer);

	assert_int_equal(answer.opcode, SN_OP_ACK);
	assert_int_equal(answer.dest_qpn, PEER_QPN);
	assert_int_equal(answer.psn, FIRST_PSN);
	return answer.syndrome;
}

/* Had anything before it been executed, this WRITE would be a duplicate and store nothing. */
static void expect_unharmed(void)
{
	uint8_t *buffer = target.fixture->a.buffer;

	send_packet(&target.peer, valid_write(), GOOD);
	assert_int_equal(await_syndrome() & SN_AETH_KIND_MASK, SN_AETH_ACK);
	assert_int_equal(end_state(&target.fixture->a), IBV_QPS_RTS);
	expect_filled(buffer + MR_AT, PAYLOAD_BYTES, GOOD);
	memset(buffer + MR_AT, GUARD, PAYLOAD_BYTES);
	expect_filled(buffer, BUFFER_BYTES, GUARD);
	assert_false(is_readable(target.peer.fd, 0));
	assert_false(is_readable(target.other.fd, 0));
	assert_false(is_readable(target.fixture->context->async_fd, 0));
}

/* The counters are logged when the device closes. */
static const char *final_counters(void)
{
	fixture_close(target.fixture);
	return expect_explanation("counters:");
}

static unsigned long counter(const char *counters, const char *name)
{
	const char *at = strstr(counters, name);

	return at ? strtoul(at + strlen(name) + 1, NULL, 10) : 0;
}

static void a_packet_cut_at_any_length_is_dropped(NO_STATE)
{
	/* Without its whole QP number, a packet goes to no process. */
	const size_t steerable_bytes = 8;
	size_t whole_bytes = raw_peer_build(&target.peer, valid_write(), EVIL);

	for (uint8_t fill = EVIL + 1; fill && raw_peer_has_valid_prefix(&target.peer, whole_bytes);
	     fill++)
		raw_peer_build(&target.peer, valid_write(), fill);
	for (size_t len_bytes = 0; len_bytes < whole_bytes; len_bytes++)
		raw_peer_send(&target.peer, len_bytes);
	expect_unharmed();

	const char *counters = final_counters();

	assert_in_range(counter(counters, "malformed") + counter(counters, "bad_icrc"),
			whole_bytes - steerable_bytes, whole_bytes);
}

static void a_packet_with_a_wrong_icrc_is_dropped(NO_STATE)
{
	size_t len_bytes = raw_peer_build(&target.peer, valid_write(), EVIL);

	for (size_t at = SN_BTH_BYTES; at < len_bytes; at++) {
		target.peer.bytes[at] ^= 1;
		raw_peer_send(&target.peer, len_bytes);
		target.peer.bytes[at] ^= 1;
	}
	expect_unharmed();
	expect_explanation("its ICRC is wrong");

	const char *counters = final_counters();

	assert_int_equal(counter(counters, "bad_icrc"), len_bytes - SN_BTH_BYTES);
}

static void noise_behind_the_qps_number_is_dropped(NO_STATE)
{
	const unsigned int count = 30;
	uint64_t seed = 1;

	for (unsigned int i = 0; i < count; i++) {
		raw_peer_build(&target.peer, valid_write(), EVIL);
		target.peer.bytes[0] = random_next(&seed);
		random_fill(&seed, target.peer.bytes + 8, sizeof(target.peer.bytes) - 8);
		raw_peer_send(&target.peer, 8 + random_below(&seed, sizeof(target.peer.bytes) - 8));
	}
	expect_unharmed();

	const char *counters = final_counters();

	assert_int_equal(counter(counters, "malformed") + counter(counters, "bad_icrc"), count);
}

static void a_packet_for_another_qp_or_partition_is_dropped(NO_STATE)
{
	struct sn_packet no_qp = valid_write(), datagram = valid_write(), partition = valid_write();

	no_qp.dest_qpn ^= 0x100;
	datagram.opcode = SN_UD | SN_OP_SEND_ONLY;
	partition.pkey = 0x8001;
	send_packet(&target.peer, no_qp, EVIL);
	send_packet(&target.peer, datagram, EVIL);
	send_packet(&target.peer, partition, EVIL);
	expect_unharmed();
	expect_explanation("no such QP exists");
	expect_explanation("the QP is of type RC");

	struct ibv_port_attr port;

	assert_int_equal(ibv_query_port(target.fixture->context, 1, &port), 0);
	assert_int_equal(port.bad_pkey_cntr, 1);
	assert_int_equal(counter(final_counters(), "stray"), 2);
}

static void a_packet_from_another_address_is_dropped(NO_STATE)
{
	send_packet(&target.other, valid_write(), EVIL);
	assert_contains(expect_explanation("from 127.0.0.3"), "the QP's dgid is 127.0.0.2");
	expect_unharmed();
	assert_int_equal(counter(final_counters(), "stray"), 1);
}

static void a_psn_from_the_future_gets_a_sequence_nak(NO_STATE)
{
	struct sn_packet early = valid_write();

	early.psn += 5;
	send_packet(&target.peer, early, EVIL);
	assert_int_equal(await_syndrome(), SN_NAK_SEQUENCE);
	expect_unharmed();
}

static const struct attack {
	uint8_t opcode;
	int64_t offset_bytes; /* from the MR's start */
	uint32_t dma_bytes, payload_bytes;
	uint32_t rkey_flip;
	uint8_t nak;
	const char *words;
} attacks[] = {
	{ SN_OP_WRITE_ONLY, 0, 64, 64, 1U << 31, SN_NAK_ACCESS, "is wrong or was deregistered" },
	{ SN_OP_READ_REQUEST, 0, 64, 0, 1U << 31, SN_NAK_ACCESS, "is wrong or was deregistered" },
	{ SN_OP_FETCH_ADD, 0, 0, 0, 1U << 31, SN_NAK_ACCESS, "is wrong or was deregistered" },
	{ SN_OP_WRITE_ONLY, -1, 64, 64, 0, SN_NAK_ACCESS, "not within the MR" },
	{ SN_OP_WRITE_ONLY, MR_BYTES - 63, 64, 64, 0, SN_NAK_ACCESS, "not within the MR" },
	{ SN_OP_WRITE_FIRST, 0, MR_BYTES + 1, KIB, 0, SN_NAK_ACCESS, "not within the MR" },
	{ SN_OP_READ_REQUEST, 1, MR_BYTES, 0, 0, SN_NAK_ACCESS, "not within the MR" },
	{ SN_OP_FETCH_ADD, MR_BYTES, 0, 0, 0, SN_NAK_ACCESS, "not within the MR" },
	{ SN_OP_FETCH_ADD, 4, 0, 0, 0, SN_NAK_INVALID_REQUEST, "not 8-byte aligned" },
	{ SN_OP_WRITE_ONLY, MR_BYTES - 8, 8, 64, 0, SN_NAK_INVALID_REQUEST, "RETH leaves 8" },
	{ SN_OP_READ_REQUEST, 0, UINT32_MAX, 0, 0, SN_NAK_INVALID_REQUEST, "above max_msg_sz" },
	{ SN_OP_WRITE_MIDDLE, 0, 0, KIB, 0, SN_NAK_INVALID_REQUEST, "without a FIRST packet" },
};

static void a_request_beyond_its_key_gets_its_nak_and_touches_nothing(NO_STATE)
{
	for_each_row(attack, attacks) {
		struct sn_packet packet = valid_write();

		packet.opcode = attack->opcode;
		packet.va += attack->offset_bytes;
		packet.rkey ^= attack->rkey_flip;
		packet.dma_bytes = attack->dma_bytes;
		packet.payload_bytes = attack->payload_bytes;
		packet.swap_add = 1;
		send_packet(&target.peer, packet, EVIL);
		assert_int_equal(await_syndrome(), attack->nak);
		assert_int_equal(end_state(&target.fixture->a), IBV_QPS_ERR);
		assert_false(is_readable(target.peer.fd, 0));
		expect_filled(target.fixture->a.buffer, BUFFER_BYTES, GUARD);
		expect_explanation(attack->words);

		assert_int_equal(ibv_dereg_mr(target.mr), 0);
		end_close(&target.fixture->a);
		open_target();
	}
	expect_unharmed();
}

#define TARGET_TEST(function) cmocka_unit_test_setup_teardown(function, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TARGET_TEST(a_packet_cut_at_any_length_is_dropped),
		TARGET_TEST(a_packet_with_a_wrong_icrc_is_dropped),
		TARGET_TEST(noise_behind_the_qps_number_is_dropped),
		TARGET_TEST(a_packet_for_another_qp_or_partition_is_dropped),
		TARGET_TEST(a_packet_from_another_address_is_dropped),
		TARGET_TEST(a_psn_from_the_future_gets_a_sequence_nak),
		TARGET_TEST(a_request_beyond_its_key_gets_its_nak_and_touches_nothing),
	};

	setenv("SOFTNIC_VERBOSE", "1", true);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
