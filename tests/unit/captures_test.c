/* Packets that Soft-RoCE sent, as an independent check of the wire format. */
#include <pcap/pcap.h>

#include "tests/harness/frame.h"
#include "tests/harness/test.h"
#include "wire/cm.h"
#include "wire/icrc.h"
#include "wire/packet.h"

enum {
	ALL_PACKETS = 129,
	IPV4_PACKETS = 105,
	CM_PACKETS = 14,
};

struct captured {
	struct sn_ip_udp_info ip_udp;
	struct sn_packet packet;
	uint8_t bytes[SN_MAX_PACKET_BYTES];
	size_t len_bytes;
};

static struct capture {
	const char *name;
	unsigned int count;
	struct captured *packets;
} captures[] = {
#define CAPTURE(file, packet_count)                     \
	{                                               \
		.name = (file), .count = (packet_count) \
	}
	CAPTURE("cm-reject", 2),       CAPTURE("cm-rping", 17),	    CAPTURE("cm-sidr", 4),
	CAPTURE("ipv6-cm-rping", 17),  CAPTURE("ipv6-rc", 7),	    CAPTURE("rc-atomics", 6),
	CAPTURE("rc-loss-nak", 10),    CAPTURE("rc-nak-access", 2), CAPTURE("rc-nak-length", 2),
	CAPTURE("rc-read-loss", 9),    CAPTURE("rc-read", 9),	    CAPTURE("rc-retry-exceeded", 4),
	CAPTURE("rc-rnr-exceeded", 6), CAPTURE("rc-rnr-retry", 10), CAPTURE("rc-send", 9),
	CAPTURE("rc-write-imm", 8),    CAPTURE("uc-send-write", 5), CAPTURE("ud-send", 2),
};

static struct captured all[ALL_PACKETS];

static void parse_frame(struct captured *out, const uint8_t *frame, size_t frame_bytes)
{
	const uint8_t *bytes = payload_of_frame(&out->ip_udp, &out->len_bytes, frame, frame_bytes);

	require(bytes && out->len_bytes <= sizeof(out->bytes), "a frame holds no packet");
	memcpy(out->bytes, bytes, out->len_bytes);
	assert_null(sn_packet_parse(&out->packet, out->bytes, out->len_bytes));
}

static void load(struct capture *capture)
{
	char path[4096], error[PCAP_ERRBUF_SIZE];
	struct pcap_pkthdr *header;
	const uint8_t *frame;

	snprintf(path, sizeof(path), "%s/tests/harness/captures/%s.pcap", getenv("SRCDIR") ?: ".",
		 capture->name);

	pcap_t *file = pcap_open_offline(path, error);

	require(file, "%s; SRCDIR must name the source tree", error);
	for (unsigned int i = 0; i < capture->count; i++) {
		assert_int_equal(pcap_next_ex(file, &header, &frame), 1);
		parse_frame(&capture->packets[i], frame, header->caplen);
	}
	assert_int_equal(pcap_next_ex(file, &header, &frame), PCAP_ERROR_BREAK);
	pcap_close(file);
}

static int load_all(NO_STATE)
{
	unsigned int count = 0;

	for_each_row(capture, captures) {
		capture->packets = all + count;
		count += capture->count;
		require(count <= ALL_PACKETS, "too many packets");
		load(capture);
	}
	assert_int_equal(count, ALL_PACKETS);
	return 0;
}

static const struct captured *find(const char *name, unsigned int nth)
{
	const struct captured *found = NULL;

	for_each_row(capture, captures)
		if (strcmp(capture->name, name) == 0 && nth < capture->count)
			found = &capture->packets[nth];
	require(found, "%s has no packet %u", name, nth);
	return found;
}

static void every_packet_encodes_to_the_same_bytes(NO_STATE)
{
	for_each_row(seen, all) {
		uint8_t bytes[SN_MAX_PACKET_BYTES];

		memset(bytes, 0x55, sizeof(bytes));
		assert_int_equal(sn_packet_bytes(&seen->packet), seen->len_bytes);
		memcpy(sn_packet_encode(bytes, &seen->packet), seen->packet.payload,
		       seen->packet.payload_bytes);
		sn_icrc_seal(&seen->ip_udp, bytes, seen->len_bytes);
		assert_memory_equal(bytes, seen->bytes, seen->len_bytes);
		assert_true(sn_icrc_verify(&seen->ip_udp, seen->bytes, seen->len_bytes));
		assert_int_equal(seen->ip_udp.dst_port, SN_ROCE_PORT);
		assert_int_equal(seen->packet.pkey, SN_DEFAULT_PKEY);
	}
}

static void fields_have_the_documented_values(NO_STATE)
{
	static const struct {
		const char *name;
		unsigned int nth;
		struct sn_packet want;
	} rows[] = {
#define ROW(name, nth, op, ...)                            \
	{                                                  \
		name, nth,                                 \
		{                                          \
			.opcode = (op), .psn = __VA_ARGS__ \
		}                                          \
	}
		ROW("rc-send", 0, SN_OP_SEND_FIRST, 0x100, .payload_bytes = 1024),
		ROW("rc-send", 3, SN_OP_SEND_LAST, 0x103, .payload_bytes = 3501 - 3072),
		ROW("rc-send", 5, SN_OP_SEND_ONLY_IMM, 0x104, .payload_bytes = 13,
		    .imm = 0xdeadbeef),
		ROW("rc-send", 7, SN_OP_SEND_ONLY, 0x105),
		ROW("rc-send", 8, SN_OP_ACK, 0x105, .syndrome = SN_ACK_NO_CREDITS, .msn = 3),
		ROW("rc-write-imm", 0, SN_OP_WRITE_FIRST, 0x100, .payload_bytes = 1024,
		    .dma_bytes = 2501),
		ROW("rc-write-imm", 4, SN_OP_WRITE_ONLY_IMM, 0x103, .payload_bytes = 16,
		    .dma_bytes = 16, .imm = 0xdeadbeef),
		ROW("rc-read", 0, SN_OP_READ_REQUEST, 0xfffffe, .dma_bytes = 3501),
		ROW("rc-read", 3, SN_OP_READ_RESPONSE_MIDDLE, 0, .payload_bytes = 1024),
		ROW("rc-read-loss", 6, SN_OP_READ_RESPONSE_MIDDLE, 0x7802, .payload_bytes = 1024),
		ROW("rc-atomics", 0, SN_OP_FETCH_ADD, 0x100, .swap_add = 5),
		ROW("rc-atomics", 1, SN_OP_ATOMIC_ACK, 0x100, .syndrome = SN_ACK_NO_CREDITS,
		    .msn = 1, .original = 0x0706050403020100),
		ROW("rc-atomics", 2, SN_OP_COMPARE_SWAP, 0x101, .swap_add = 0x1122334455667788,
		    .compare = 0x0706050403020105),
		ROW("rc-rnr-retry", 1, SN_OP_ACK, 0x100, .syndrome = SN_AETH_RNR | 26),
		ROW("rc-loss-nak", 5, SN_OP_ACK, 0x7702, .syndrome = SN_NAK_SEQUENCE),
		ROW("rc-nak-access", 1, SN_OP_ACK, 0x100, .syndrome = SN_NAK_ACCESS),
		ROW("rc-nak-length", 1, SN_OP_ACK, 0x100, .syndrome = SN_NAK_OPERATIONAL),
		ROW("uc-send-write", 4, SN_UC | SN_OP_WRITE_LAST_IMM, 0x104,
		    .payload_bytes = 1500 - 1024, .imm = 0xdeadbeef),
		ROW("ud-send", 0, SN_UD | SN_OP_SEND_ONLY, 0x100, .payload_bytes = 101,
		    .qkey = 0x11111111),
		ROW("ud-send", 1, SN_UD | SN_OP_SEND_ONLY_IMM, 0x101, .payload_bytes = 16,
		    .qkey = 0x11111111, .imm = 0xdeadbeef),
		ROW("ipv6-rc", 1, SN_OP_SEND_LAST, 0x101, .payload_bytes = 1501 - 1024),
	};

	for_each_row(row, rows) {
		const struct sn_packet *got = &find(row->name, row->nth)->packet;

		assert_int_equal(got->opcode, row->want.opcode);
		assert_int_equal(got->psn, row->want.psn);
		assert_int_equal(got->payload_bytes, row->want.payload_bytes);
		assert_int_equal(got->dma_bytes, row->want.dma_bytes);
		assert_int_equal(got->imm, row->want.imm);
		assert_int_equal(got->qkey, row->want.qkey);
		assert_int_equal(got->syndrome, row->want.syndrome);
		assert_int_equal(got->msn, row->want.msn);
		assert_int_equal(got->swap_add, row->want.swap_add);
		assert_int_equal(got->compare, row->want.compare);
		assert_int_equal(got->original, row->want.original);
	}
}

static void payloads_and_addresses_are_found(NO_STATE)
{
	const struct captured *ipv4 = find("rc-send", 0), *ipv6 = find("ipv6-rc", 0);
	unsigned int at = 0;

	for (unsigned int nth = 0; nth < 4; nth++)
		for (uint32_t i = 0; i < ipv4[nth].packet.payload_bytes; i++)
			assert_int_equal(ipv4[nth].packet.payload[i], at++ % 251);
	assert_int_equal(at, 3501);
	assert_string_equal(sn_addr_text(&ipv4->ip_udp.src).text, "198.51.100.2");
	assert_string_equal(sn_addr_text(&ipv4->ip_udp.dst).text, "198.51.100.3");
	assert_string_equal(sn_addr_text(&ipv6->ip_udp.src).text, "2001:db8::2");
	assert_string_equal(sn_addr_text(&ipv6->ip_udp.dst).text, "2001:db8::3");
	assert_int_equal(find("cm-reject", 0)->packet.dest_qpn, 1);
	assert_int_equal(find("cm-reject", 0)->packet.src_qpn, 1);
	assert_true(find("cm-reject", 0)->packet.ack_request);
}

static void the_ipv4_id_is_recovered_from_any_guess(NO_STATE)
{
	struct sn_icrc_cache cache = { 0 };
	unsigned int ipv4_count = 0;
	uint64_t seed = 1;

	for_each_row(seen, all) {
		if (!sn_addr_is_ipv4(&seen->ip_udp.dst))
			continue;
		ipv4_count++;
		for (int i = 0; i < 20; i++) {
			struct sn_ip_udp_info guess = seen->ip_udp;

			guess.ip_id = i ? (uint16_t)random_next(&seed) : 0;
			assert_true(sn_icrc_recover(&cache, &guess, seen->bytes, seen->len_bytes));
			assert_int_equal(guess.ip_id, seen->ip_udp.ip_id);
		}
	}
	assert_int_equal(ipv4_count, IPV4_PACKETS);
}

/* The exception is the BTH's fifth byte, which switches may change. */
static void a_flipped_bit_is_rejected(NO_STATE)
{
	struct sn_icrc_cache cache = { 0 };

	for_each_row(seen, all) {
		for (size_t bit = 0; bit < 8 * seen->len_bytes; bit++) {
			struct sn_ip_udp_info guess = seen->ip_udp;
			bool masked = bit / 8 == 4;

			seen->bytes[bit / 8] ^= 1 << bit % 8;
			require(sn_icrc_verify(&guess, seen->bytes, seen->len_bytes) == masked &&
					sn_icrc_recover(&cache, &guess, seen->bytes,
							seen->len_bytes) == masked,
				"bit %zu of %zu bytes", bit, seen->len_bytes);
			seen->bytes[bit / 8] ^= 1 << bit % 8;
		}
	}
}

static void the_icrc_covers_addresses_and_ports_but_not_ttl_or_tos(NO_STATE)
{
	for_each_row(seen, all) {
		struct sn_ip_udp_info routed = seen->ip_udp, moved = routed, ported = routed;

		routed.ttl--;
		routed.tos ^= 0xff;
		moved.src.s6_addr[15]++;
		ported.src_port++;
		assert_true(sn_icrc_verify(&routed, seen->bytes, seen->len_bytes));
		assert_false(sn_icrc_verify(&moved, seen->bytes, seen->len_bytes));
		assert_false(sn_icrc_verify(&ported, seen->bytes, seen->len_bytes));
	}
}

static struct sn_cm_message cm_message(const struct captured *seen)
{
	struct sn_cm_message message;

	assert_null(sn_cm_parse(&message, &seen->packet));
	return message;
}

static void every_cm_message_encodes_to_the_same_bytes(NO_STATE)
{
	unsigned int count = 0;

	for_each_row(seen, all) {
		if (seen->packet.dest_qpn != SN_CM_QPN)
			continue;

		struct sn_cm_message message = cm_message(seen);
		uint8_t mad[SN_MAD_BYTES];

		sn_cm_encode(mad, &message);
		assert_memory_equal(mad, seen->packet.payload, sizeof(mad));
		count++;
	}
	assert_int_equal(count, CM_PACKETS);
}

static void cm_fields_agree_with_the_packets_around_them(NO_STATE)
{
	static const char *const names[] = { "cm-rping", "ipv6-cm-rping" };

	for_each_row(name, names) {
		const struct captured *first = find(*name, 0), *first_send = find(*name, 3);
		struct sn_cm_message request = cm_message(first),
				     reply = cm_message(find(*name, 1));

		assert_int_equal(request.service_id, 0x01060000 + 7174);
		assert_true(sn_addr_equal(&request.src_ip, &first->ip_udp.src));
		assert_true(sn_addr_equal(&request.dst_ip, &first->ip_udp.dst));
		assert_true(sn_addr_equal(&request.remote_gid, &first->ip_udp.dst));
		assert_int_equal(reply.remote_id, request.local_id);
		assert_int_equal(reply.qpn, first_send->packet.dest_qpn);
		assert_int_equal(reply.psn, first_send->packet.psn);
	}
	assert_int_equal(cm_message(find("cm-reject", 1)).reason, SN_REJ_NO_SERVICE);
	assert_int_equal(cm_message(find("cm-sidr", 1)).qkey, find("cm-sidr", 2)->packet.qkey);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		PLAIN_TEST(every_packet_encodes_to_the_same_bytes),
		PLAIN_TEST(fields_have_the_documented_values),
		PLAIN_TEST(payloads_and_addresses_are_found),
		PLAIN_TEST(the_ipv4_id_is_recovered_from_any_guess),
		PLAIN_TEST(a_flipped_bit_is_rejected),
		PLAIN_TEST(the_icrc_covers_addresses_and_ports_but_not_ttl_or_tos),
		PLAIN_TEST(every_cm_message_encodes_to_the_same_bytes),
		PLAIN_TEST(cm_fields_agree_with_the_packets_around_them),
	};

	return cmocka_run_group_tests_name("captures", tests, load_all, NULL);
}
