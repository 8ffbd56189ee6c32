/* A capture file's batches, snap length and limit, and what it does after a write was cut short. */
#include <linux/if_ether.h>
#include <pcap/pcap.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/frame.h"
#include "tests/harness/test.h"
#include "wire/bytes.h"
#include "wire/icrc.h"
#include "wire/packet.h"
#include "wire/pause.h"
#include "wire/pcap_file.h"
#include "wire/pcap_record.h"

enum {
	FILE_HEADER_BYTES = sizeof(struct pcap_file_header),
	FRAMING_BYTES = SN_ETHERNET_BYTES + SN_IPV4_BYTES + SN_UDP_BYTES,
	OVERHEAD_BYTES = sizeof(struct sn_pcap_record) + FRAMING_BYTES,
	MAX_RECORDS = 1000
};

static const struct sn_ip_udp_info ip_udp = {
	.src.s6_addr = { [10] = 0xff, 0xff, 192, 0, 2, 1 },
	.dst.s6_addr = { [10] = 0xff, 0xff, 192, 0, 2, 2 },
	.lacks_icrc = true,
};

static int fd;
static char path[32];
static uint8_t packet[SN_MAX_PACKET_BYTES];
static struct pcap_pkthdr records[MAX_RECORDS];

static int set_up(NO_STATE)
{
	uint64_t seed = 1;

	random_fill(&seed, packet, sizeof(packet));
	fd = memfd_create("capture", 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return fd < 0;
}

static int tear_down(NO_STATE)
{
	return close(fd);
}

static struct sn_pcap_file *open_capture(struct sn_pcap_options options)
{
	char error[SN_PCAP_ERROR_BYTES];
	struct sn_pcap_file *file = sn_pcap_open(path, &options, error);

	require(file, "%s", error);
	return file;
}

static bool add_packet(struct sn_pcap_file *file, size_t len_bytes)
{
	return sn_pcap_add(file, (struct timeval){ 7, 0 }, &ip_udp, packet, len_bytes);
}

static enum sn_pcap_result write_packet(struct sn_pcap_file *file, size_t len_bytes)
{
	add_packet(file, len_bytes);
	return sn_pcap_flush(file);
}

/* Read the file to its clean end into records[], check each frame's bytes, and return the count. */
static int read_records(void)
{
	char error[PCAP_ERRBUF_SIZE];
	pcap_t *reader = pcap_open_offline(path, error);
	struct pcap_pkthdr *header;
	const uint8_t *frame;
	int count = 0, status;

	require(reader, "%s", error);
	while ((status = pcap_next_ex(reader, &header, &frame)) == 1 && count < MAX_RECORDS) {
		uint8_t expected[SN_MAX_PACKET_BYTES];
		size_t len_bytes = (frame[16] << 8 | frame[17]) - SN_IPV4_BYTES - SN_UDP_BYTES;

		records[count++] = *header;
		if (sn_get16(frame + 12) == ETH_P_PAUSE)
			continue;
		assert_in_range(len_bytes, SN_BTH_BYTES + SN_ICRC_BYTES, sizeof(expected));
		sn_icrc_seal(&ip_udp, memcpy(expected, packet, len_bytes), len_bytes);
		if (header->caplen > FRAMING_BYTES)
			assert_true(!memcmp(frame + FRAMING_BYTES, expected,
					    sn_min(header->caplen - FRAMING_BYTES, len_bytes)));
	}
	assert_int_equal(status, PCAP_ERROR_BREAK);
	pcap_close(reader);
	return count;
}

static void a_batch_reaches_the_file_with_its_icrcs_when_it_is_flushed(NO_STATE)
{
	struct sn_pcap_file *file = open_capture((struct sn_pcap_options){ 0 });
	int count = 1;

	while (add_packet(file, sizeof(packet)) && count < MAX_RECORDS)
		count++;
	assert_in_range(count, 17, MAX_RECORDS - 1);
	assert_int_equal(read_records(), 0);
	assert_int_equal(sn_pcap_flush(file), SN_PCAP_WRITTEN);
	assert_int_equal(read_records(), count);
	sn_pcap_close(file);
}

static void the_least_snap_length_keeps_the_headers_of_every_opcode(NO_STATE)
{
	for (int opcode = 0; opcode <= UINT8_MAX; opcode++)
		assert_in_range(SN_MAX_FRAMING_BYTES + sn_opcodes[opcode].header_bytes, 0,
				SN_PCAP_MIN_SNAP_BYTES);
}

static void a_snap_length_may_cut_a_frame_anywhere(NO_STATE)
{
	struct sn_pcap_file *file = open_capture((struct sn_pcap_options){ .snap_bytes = 128 });

	for (int i = 0; i < 20; i++)
		write_packet(file, 120 + i - FRAMING_BYTES);
	assert_int_equal(read_records(), 20);
	for (int i = 0; i < 20; i++) {
		assert_int_equal(records[i].len, 120 + i);
		assert_int_equal(records[i].caplen, sn_min(120 + i, 128));
	}
	sn_pcap_close(file);
}

static void the_snap_length_of_a_file_bounds_later_writers(NO_STATE)
{
	static const uint32_t asked[] = { 400, 0, 1000, 128 }, kept[] = { 400, 400, 400, 128 };
	size_t size_bytes = FILE_HEADER_BYTES;

	for (int i = 0; i < 4; i++) {
		struct sn_pcap_file *file =
			open_capture((struct sn_pcap_options){ .snap_bytes = asked[i] });

		write_packet(file, 2000);
		sn_pcap_close(file);
		assert_int_equal(read_records(), i + 1);
		assert_int_equal(records[i].caplen, kept[i]);
		size_bytes += sizeof(struct sn_pcap_record) + kept[i];
		assert_int_equal(lseek(fd, 0, SEEK_END), size_bytes);
	}
}

/* Earlier releases had libpcap write their files, with this snap length. */
static void a_file_that_libpcap_wrote_can_be_appended_to(NO_STATE)
{
	pcap_t *format = pcap_open_dead(DLT_EN10MB, 65597);
	pcap_dumper_t *dumper = pcap_dump_open(format, path);
	uint8_t frame[FRAMING_BYTES + 100];

	require(dumper, "%s", pcap_geterr(format));
	frame_of_packet(frame, &ip_udp, packet, 100);
	sn_icrc_seal(&ip_udp, frame + FRAMING_BYTES, 100);
	pcap_dump((u_char *)dumper,
		  &(struct pcap_pkthdr){ .caplen = sizeof(frame), .len = sizeof(frame) }, frame);
	pcap_dump_close(dumper);
	pcap_close(format);

	struct sn_pcap_file *file = open_capture((struct sn_pcap_options){ 0 });

	write_packet(file, 4000);
	assert_int_equal(read_records(), 2);
	assert_int_equal(records[1].caplen, FRAMING_BYTES + 4000);
	sn_pcap_close(file);
}

static void no_short_packet_follows_one_that_the_limit_left_out(NO_STATE)
{
	const struct sn_pcap_options options = { .limit_bytes = 16 << 10 };
	struct sn_pcap_file *first = open_capture(options), *second = open_capture(options);

	assert_int_equal(write_packet(second, 20), SN_PCAP_WRITTEN);
	assert_false(sn_pcap_is_full(second));
	for (int i = 0; i < 10; i++)
		add_packet(first, sizeof(packet));
	assert_int_equal(sn_pcap_flush(first), SN_PCAP_REACHED_LIMIT);
	assert_true(sn_pcap_is_full(second));
	assert_int_equal(write_packet(second, 20), SN_PCAP_WAS_FULL);
	assert_int_equal(read_records(), 4);
	sn_pcap_close(first);
	sn_pcap_close(second);
}

/* Write batches from the moment at which @start_fd ends, and exit with the last result. */
static _Noreturn void write_until_full(struct sn_pcap_file *file, int start_fd)
{
	enum sn_pcap_result result = read(start_fd, path, 1) ? SN_PCAP_FAILED : SN_PCAP_WRITTEN;

	for (int batch = 0; result == SN_PCAP_WRITTEN && batch < MAX_RECORDS; batch++) {
		for (int i = 0; i < 30; i++)
			add_packet(file, sizeof(packet) - 4 * (size_t)i);
		result = sn_pcap_flush(file);
	}
	sn_pcap_close(file);
	_exit(result);
}

static void racing_writers_keep_the_limit_and_one_reports_it(NO_STATE)
{
	for (int round = 0; round < 10; round++) {
		const uint64_t limit_bytes = (1 << 20) + round * 10000;
		int start[2] = { -1, -1 }, status, reports = 0;

		require(!ftruncate(fd, 0) && !pipe(start), "%m");
		for (int i = 0; i < 3; i++) {
			struct sn_pcap_file *file = open_capture(
				(struct sn_pcap_options){ .limit_bytes = limit_bytes });

			if (!fork()) {
				close(start[1]);
				write_until_full(file, start[0]);
			}
			sn_pcap_close(file);
		}
		close(start[0]);
		close(start[1]);
		while (wait(&status) > 0) {
			assert_in_range(WEXITSTATUS(status), SN_PCAP_REACHED_LIMIT,
					SN_PCAP_WAS_FULL);
			reports += WEXITSTATUS(status) == SN_PCAP_REACHED_LIMIT;
		}
		assert_int_equal(reports, 1);
		assert_in_range(lseek(fd, 0, SEEK_END), limit_bytes - 4300, limit_bytes);
		assert_true(read_records() > 240);
	}
}

/* SIGKILL ends a write at a page boundary, which may lie anywhere in a record. */
static void the_next_writer_mends_a_record_that_was_cut_short(NO_STATE)
{
	for (size_t left_bytes = 0; left_bytes < 200; left_bytes++) {
		struct sn_pcap_file *killed =
			open_capture((struct sn_pcap_options){ .truncate = true });
		struct sn_pcap_file *survivor = open_capture((struct sn_pcap_options){ 0 });

		add_packet(killed, 4096 - FILE_HEADER_BYTES - OVERHEAD_BYTES - left_bytes);
		write_packet(killed, 1000);
		assert_int_equal(ftruncate(fd, 4096), 0);
		write_packet(survivor, 20);
		write_packet(survivor, 24);

		int count = read_records();

		assert_in_range(count, left_bytes < OVERHEAD_BYTES ? 3 : 4, left_bytes ? 4 : 3);
		assert_int_equal(records[count - 2].caplen, FRAMING_BYTES + 20);
		assert_int_equal(records[count - 1].caplen, FRAMING_BYTES + 24);
		sn_pcap_close(killed);
		sn_pcap_close(survivor);
	}
}

static void so_it_does_among_pause_frames(NO_STATE)
{
	const size_t record_bytes = sizeof(struct sn_pcap_record) + SN_PFC_FRAME_BYTES;
	uint8_t frame[SN_PFC_FRAME_BYTES];

	sn_pfc_frame_encode(frame, &(struct sn_pfc_frame){ .quanta = 1 });
	for (size_t left_bytes = 1; left_bytes < record_bytes; left_bytes++) {
		struct sn_pcap_file *killed =
			open_capture((struct sn_pcap_options){ .truncate = true });
		struct sn_pcap_file *survivor = open_capture((struct sn_pcap_options){ 0 });

		add_packet(killed,
			   4096 - FILE_HEADER_BYTES - OVERHEAD_BYTES - record_bytes - left_bytes);
		for (int i = 0; i < 2; i++)
			sn_pcap_add_frame(killed, (struct timeval){ 0 }, frame, sizeof(frame));
		sn_pcap_flush(killed);
		assert_int_equal(ftruncate(fd, 4096), 0);
		write_packet(survivor, 20);
		write_packet(survivor, 24);

		int count = read_records();

		assert_in_range(count, 4, 5);
		assert_int_equal(records[count - 1].caplen, FRAMING_BYTES + 24);
		sn_pcap_close(killed);
		sn_pcap_close(survivor);
	}
}

static void one_writer_reports_a_large_file(NO_STATE)
{
	struct sn_pcap_file *file = open_capture((struct sn_pcap_options){ 0 });

	assert_int_equal(ftruncate(fd, SN_PCAP_LARGE_BYTES - 100), 0);
	assert_int_equal(write_packet(file, 20), SN_PCAP_WRITTEN);
	assert_int_equal(write_packet(file, 20), SN_PCAP_GREW_LARGE);
	assert_int_equal(write_packet(file, 20), SN_PCAP_WRITTEN);
	sn_pcap_close(file);
}

#define FILE_TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		FILE_TEST(a_batch_reaches_the_file_with_its_icrcs_when_it_is_flushed),
		FILE_TEST(the_least_snap_length_keeps_the_headers_of_every_opcode),
		FILE_TEST(a_snap_length_may_cut_a_frame_anywhere),
		FILE_TEST(the_snap_length_of_a_file_bounds_later_writers),
		FILE_TEST(a_file_that_libpcap_wrote_can_be_appended_to),
		FILE_TEST(no_short_packet_follows_one_that_the_limit_left_out),
		FILE_TEST(racing_writers_keep_the_limit_and_one_reports_it),
		FILE_TEST(the_next_writer_mends_a_record_that_was_cut_short),
		FILE_TEST(so_it_does_among_pause_frames),
		FILE_TEST(one_writer_reports_a_large_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
