/* Headers, frames and capture files. */
#include <arpa/inet.h>
#include <pcap/pcap.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/harness/frame.h"
#include "tests/harness/test.h"
#include "wire/bytes.h"
#include "wire/icrc.h"
#include "wire/packet.h"
#include "wire/pcap_file.h"

static struct in6_addr address(const char *text)
{
	struct in6_addr addr;

	assert_int_equal(inet_pton(AF_INET6, text, &addr), 1);
	return addr;
}

static struct sn_ip_udp_info ip_udp_for(bool ipv4)
{
	return (struct sn_ip_udp_info){ .src = address(ipv4 ? "::ffff:192.0.2.1" : "2001:db8::1"),
					.dst = address(ipv4 ? "::ffff:192.0.2.2" : "2001:db8::2"),
					.src_port = 0xc123,
					.dst_port = SN_ROCE_PORT,
					.ip_id = ipv4 ? 0xbeef : 0,
					.tos = 0x6a,
					.ttl = 17 };
}

static void malformed_packets_are_refused_for_their_flaw(NO_STATE)
{
	static const struct {
		uint8_t opcode, second_byte;
		size_t len_bytes;
		const char *flaw;
	} rows[] = {
		{ SN_OP_SEND_ONLY, 0, 1, "shorter than a BTH" },
		{ SN_OP_SEND_ONLY, 0, 15, "shorter than a BTH" },
		{ SN_OP_SEND_ONLY, 0x01, 16, "version" },
		{ 0x15, 0, 16, "opcode is not" },
		{ SN_UC | SN_OP_READ_REQUEST, 0, 32, "opcode is not" },
		{ SN_UD | SN_OP_SEND_FIRST, 0, 32, "opcode is not" },
		{ 0xff, 0, 16, "opcode is not" },
		{ SN_OP_SEND_ONLY, 0, 18, "multiple of 4" },
		{ SN_OP_SEND_ONLY, 0x10, 16, "headers and pad" },
		{ SN_OP_WRITE_ONLY, 0, 28, "headers and pad" },
		{ SN_OP_FETCH_ADD, 0, 40, "headers and pad" },
		{ SN_OP_ACK, 0, 16, "headers and pad" },
		{ SN_OP_SEND_ONLY, 0x30, 16 + 4100, "longer than any MTU" },
		{ SN_OP_ACK, 0, 24, "has a payload" },
		{ SN_OP_READ_REQUEST, 0x30, 36, "has a payload" },
	};

	for_each_row(row, rows) {
		uint8_t *bytes = must_alloc(row->len_bytes);
		struct sn_packet packet;

		memcpy(bytes, (uint8_t[]){ row->opcode, row->second_byte },
		       sn_min(row->len_bytes, 2));

		const char *flaw = sn_packet_parse(&packet, bytes, row->len_bytes);

		assert_contains(flaw ?: "none", row->flaw);
		free(bytes);
	}
}

static void whatever_parses_encodes_back_to_itself(NO_STATE)
{
	unsigned int parsed = 0;
	uint64_t seed = 1;

	for (int i = 0; i < 100000; i++) {
		size_t len_bytes = 16 + 4 * random_below(&seed, 10);
		uint8_t *bytes = must_alloc(len_bytes), again[64];
		struct sn_packet packet;

		random_fill(&seed, bytes, len_bytes);
		bytes[1] &= 0xf0; /* the version, and then the reserved bits */
		bytes[4] &= 0xc0;
		bytes[8] &= 0x80;
		if (sn_opcodes[bytes[0]].flags & SN_HAS_DETH && len_bytes > 16)
			bytes[16] = 0;
		if (sn_opcodes[bytes[0]].flags & SN_HAS_FETH)
			sn_put32(bytes + SN_BTH_BYTES, bytes[15] & 0x3f);
		if (!sn_packet_parse(&packet, bytes, len_bytes)) {
			parsed++;
			assert_int_equal(sn_packet_bytes(&packet), len_bytes);
			assert_int_equal(sn_packet_encode(again, &packet) - again,
					 packet.payload - bytes);
			assert_memory_equal(again, bytes, packet.payload - bytes);
		}
		free(bytes);
	}
	assert_true(parsed > 5000);
}

static void psns_compare_modulo_2_to_the_24(NO_STATE)
{
	static const struct {
		uint32_t a, b;
		int32_t diff;
	} rows[] = {
		{ 5, 5, 0 },
		{ 6, 5, 1 },
		{ 5, 6, -1 },
		{ 0, 0xffffff, 1 },
		{ 0xffffff, 0, -1 },
		{ 0x7fffff, 0, 0x7fffff },
		{ 0x800000, 0, -0x800000 },
		{ 3, 0xfffffe, 5 },
	};

	for_each_row(row, rows) {
		assert_int_equal(sn_psn_diff(row->a, row->b), row->diff);
		assert_int_equal(sn_psn_add(row->b, row->diff), row->a);
	}
}

static void rnr_timer_codes_follow_the_specification(NO_STATE)
{
	static const uint32_t wait_us[32] = {
		655360, 10,    20,    30,    40,    60,	    80,	    120,    160,    240,    320,
		480,	640,   960,   1280,  1920,  2560,   3840,   5120,   7680,   10240,  15360,
		20480,	30720, 40960, 61440, 81920, 122880, 163840, 245760, 327680, 491520,
	};

	for (unsigned int code = 0; code < 32; code++)
		assert_int_equal(sn_rnr_timer_ns(code), wait_us[code] * SN_US_NS);
}

static void syndromes_have_names(NO_STATE)
{
	assert_string_equal(sn_syndrome_name(SN_ACK_NO_CREDITS), "ACK");
	assert_string_equal(sn_syndrome_name(SN_AETH_RNR | 26), "RNR NAK");
	assert_string_equal(sn_syndrome_name(SN_NAK_SEQUENCE), "sequence NAK");
	assert_string_equal(sn_syndrome_name(SN_NAK_OPERATIONAL), "remote-operation NAK");
	assert_string_equal(sn_syndrome_name(SN_NAK_OPERATIONAL + 1), "reserved syndrome");
}

static void addresses_are_classified(NO_STATE)
{
	static const struct {
		const char *text;
		bool loopback, multicast, unspecified;
	} rows[] = {
		{ "::ffff:127.8.0.1", .loopback = true },
		{ "::1", .loopback = true },
		{ "::ffff:224.0.0.1", .multicast = true },
		{ "ff02::1", .multicast = true },
		{ "::ffff:0.0.0.0", .unspecified = true },
		{ "::", .unspecified = true },
		{ .text = "::ffff:192.0.2.1" },
		{ .text = "2001:db8::7f00:1" },
	};

	for_each_row(row, rows) {
		struct in6_addr addr = address(row->text);

		assert_int_equal(sn_addr_is_loopback(&addr), row->loopback);
		assert_int_equal(sn_addr_is_multicast(&addr), row->multicast);
		assert_int_equal(sn_addr_is_unspecified(&addr), row->unspecified);
	}
}

/* With its checksum in place, a one's complement sum is a multiple of 0xffff. */
static uint64_t sum_of(const uint8_t *bytes, size_t len_bytes)
{
	uint64_t sum = len_bytes % 2 ? bytes[len_bytes - 1] << 8 : 0;

	for (size_t at = 0; at + 1 < len_bytes; at += 2)
		sum += sn_get16(bytes + at);
	return sum;
}

static void assert_frame_holds(const uint8_t *frame, size_t frame_bytes,
			       const struct sn_ip_udp_info *ip_udp, const uint8_t *packet,
			       size_t len_bytes)
{
	struct sn_ip_udp_info found;
	size_t found_bytes = 0;
	const uint8_t *payload = payload_of_frame(&found, &found_bytes, frame, frame_bytes);

	assert_non_null(payload);
	assert_int_equal(found_bytes, len_bytes);
	assert_memory_equal(payload, packet, len_bytes);
	assert_memory_equal(&found, ip_udp, sizeof(found));
}

static void frames_have_valid_checksums_and_parse_back(NO_STATE)
{
	uint8_t packet[SN_MAX_PACKET_BYTES], frame[sizeof(packet) + SN_MAX_FRAMING_BYTES];
	const uint8_t *ip = frame + SN_ETHERNET_BYTES;
	uint64_t seed = 1;

	for (int i = 0; i < 200; i++) {
		bool ipv4 = i % 2;
		struct sn_ip_udp_info ip_udp = ip_udp_for(ipv4);
		size_t len_bytes = random_below(&seed, sizeof(packet) + 1);
		size_t udp_bytes = SN_UDP_BYTES + len_bytes;

		random_fill(&seed, packet, len_bytes);

		size_t frame_bytes = frame_of_packet(frame, &ip_udp, packet, len_bytes);
		const uint8_t *udp = ip + (ipv4 ? SN_IPV4_BYTES : SN_IPV6_BYTES);
		uint64_t pseudo =
			IPPROTO_UDP + udp_bytes + (ipv4 ? sum_of(ip + 12, 8) : sum_of(ip + 8, 32));

		if (ipv4)
			assert_int_equal(sum_of(ip, SN_IPV4_BYTES) % 0xffff, 0);
		assert_int_equal((pseudo + sum_of(udp, udp_bytes)) % 0xffff, 0);
		assert_frame_holds(frame, frame_bytes, &ip_udp, packet, len_bytes);
	}
}

static void a_cut_frame_has_no_packet(NO_STATE)
{
	uint8_t packet[16] = { 0 }, frame[sizeof(packet) + SN_MAX_FRAMING_BYTES];

	for (int ipv4 = 0; ipv4 < 2; ipv4++) {
		struct sn_ip_udp_info ip_udp = ip_udp_for(ipv4);
		size_t whole_bytes = frame_of_packet(frame, &ip_udp, packet, sizeof(packet));

		for (size_t len_bytes = 1, found_bytes; len_bytes < whole_bytes; len_bytes++) {
			uint8_t *cut = memcpy(must_alloc(len_bytes), frame, len_bytes);

			assert_null(payload_of_frame(&ip_udp, &found_bytes, cut, len_bytes));
			free(cut);
		}
	}
}

static void a_frame_that_is_not_whole_udp_has_no_packet(NO_STATE)
{
	static const struct {
		bool ipv4;
		uint8_t at, value;
	} rows[] = {
		{ true, 13, 0x06 },	   /* ARP */
		{ true, 20, 0x20 },	   /* more fragments */
		{ true, 21, 1 },	   /* a later fragment */
		{ true, 23, IPPROTO_TCP }, /* the protocol */
		{ true, 39, 7 },	   /* UDP's length */
		{ false, 14, 0x40 },	   /* the version */
		{ false, 20, IPPROTO_TCP },
	};
	uint8_t packet[16] = { 0 }, frame[sizeof(packet) + SN_MAX_FRAMING_BYTES];

	for_each_row(row, rows) {
		struct sn_ip_udp_info ip_udp = ip_udp_for(row->ipv4);
		size_t len_bytes = frame_of_packet(frame, &ip_udp, packet, sizeof(packet));

		frame[row->at] = row->value;
		assert_null(payload_of_frame(&ip_udp, &len_bytes, frame, len_bytes));
	}
}

static void a_runt_has_no_valid_icrc(NO_STATE)
{
	struct sn_ip_udp_info ip_udp = ip_udp_for(true);
	struct sn_icrc_cache cache = { 0 };
	uint8_t runt[15] = { 0 };

	assert_false(sn_icrc_verify(&ip_udp, runt, sizeof(runt)));
	assert_false(sn_icrc_recover(&cache, &ip_udp, runt, sizeof(runt)));
}

static struct sn_pcap_file *open_capture(const char *path, bool truncate)
{
	const struct sn_pcap_options options = { .truncate = truncate };
	char error[SN_PCAP_ERROR_BYTES];
	struct sn_pcap_file *file = sn_pcap_open(path, &options, error);

	require(file, "%s", error);
	return file;
}

/* Create a file that is not left behind even if the test fails. */
static int temporary_file(char path[32])
{
	int fd = memfd_create("capture", 0);

	assert_true(fd >= 0);
	snprintf(path, 32, "/proc/self/fd/%d", fd);
	return fd;
}

static void two_writers_share_a_capture_that_is_always_whole(NO_STATE)
{
	static const size_t lengths[] = { 16, SN_MAX_PACKET_BYTES, 1, 60000, 20 };
	static uint8_t packet[60000];
	char path[32], error[PCAP_ERRBUF_SIZE];
	int fd = temporary_file(path);
	uint64_t seed = 1;

	assert_int_equal(write(fd, "stale", 5), 5);

	struct sn_pcap_file *first = open_capture(path, true), *second = open_capture(path, false);

	assert_int_equal(sn_pcap_identity(first), sn_pcap_identity(second));
	random_fill(&seed, packet, sizeof(packet));
	for (int i = 0; i < (int)SN_ARRAY_SIZE(lengths); i++) {
		struct sn_ip_udp_info ip_udp = ip_udp_for(i % 2);
		struct sn_pcap_file *file = i % 2 ? first : second;

		assert_true(
			sn_pcap_add(file, (struct timeval){ 7, i }, &ip_udp, packet, lengths[i]));
		assert_int_equal(sn_pcap_flush(file), SN_PCAP_WRITTEN);
	}

	/* The writers have not closed the file, as after a crash. */
	pcap_t *reader = pcap_open_offline(path, error);
	struct pcap_pkthdr *header;
	const uint8_t *frame;

	require(reader, "%s", error);
	assert_int_equal(pcap_datalink(reader), DLT_EN10MB);
	for (int i = 0; i < (int)SN_ARRAY_SIZE(lengths); i++) {
		struct sn_ip_udp_info ip_udp = ip_udp_for(i % 2);

		assert_int_equal(pcap_next_ex(reader, &header, &frame), 1);
		assert_int_equal(header->ts.tv_usec, i);
		assert_frame_holds(frame, header->caplen, &ip_udp, packet, lengths[i]);
	}
	assert_int_equal(pcap_next_ex(reader, &header, &frame), PCAP_ERROR_BREAK);
	pcap_close(reader);
	sn_pcap_close(first);
	sn_pcap_close(second);
	close(fd);
}

static void a_file_that_cannot_be_a_capture_is_refused(NO_STATE)
{
	static const struct sn_pcap_options options;
	static const char text[] = "This is some other file, and longer than a header.";
	char path[32], error[SN_PCAP_ERROR_BYTES];
	int fd = temporary_file(path);

	assert_int_equal(write(fd, text, sizeof(text)), sizeof(text));
	assert_null(sn_pcap_open(path, &options, error));
	assert_contains(error, path);
	assert_int_equal(lseek(fd, 0, SEEK_END), sizeof(text));
	assert_null(sn_pcap_open("/dev/null", &options, error));
	assert_contains(error, "not a regular file");
	assert_null(sn_pcap_open("/dev/null/out.pcap", &options, error));
	assert_contains(error, strerror(ENOTDIR));
	close(fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		PLAIN_TEST(malformed_packets_are_refused_for_their_flaw),
		PLAIN_TEST(whatever_parses_encodes_back_to_itself),
		PLAIN_TEST(psns_compare_modulo_2_to_the_24),
		PLAIN_TEST(rnr_timer_codes_follow_the_specification),
		PLAIN_TEST(syndromes_have_names),
		PLAIN_TEST(addresses_are_classified),
		PLAIN_TEST(frames_have_valid_checksums_and_parse_back),
		PLAIN_TEST(a_cut_frame_has_no_packet),
		PLAIN_TEST(a_frame_that_is_not_whole_udp_has_no_packet),
		PLAIN_TEST(a_runt_has_no_valid_icrc),
		PLAIN_TEST(two_writers_share_a_capture_that_is_always_whole),
		PLAIN_TEST(a_file_that_cannot_be_a_capture_is_refused),
	};

	return cmocka_run_group_tests_name("wire", tests, NULL, NULL);
}
