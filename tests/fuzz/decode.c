/*
 * Decodes the input as a capture file in each output format. The build renames the command's own
 * main(), and redirects sn_cli_die() to this file so that an error does not end the process.
 *
 * With PARSERS_ONLY in the environment, it only reads the packets, which is far quicker.
 */
#include <fcntl.h>
#include <pcap/dlt.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/cli.h"
#include "decode/erf.h"
#include "decode/unpack.h"
#include "tests/fuzz/input.h"

enum {
	CAPTURE_FD = 100,
	LEAKED_FDS = 16
};

static jmp_buf refused;

/* NOLINTNEXTLINE(bugprone-reserved-identifier): --wrap requires this name. */
_Noreturn void __wrap_sn_cli_die(const char *format, ...);

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
_Noreturn void __wrap_sn_cli_die(const char *format, ...)
{
	(void)format;
	longjmp(refused, 1);
}

/* Returns false if the capture is refused, which leaks what the command had allocated. */
static bool decode(char *option, char *other_option)
{
	char *argv[] = { "decode", option, other_option, "/proc/self/fd/100", NULL };
	int first_free_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);

	close(first_free_fd);
	optind = 0;
	if (setjmp(refused)) {
		close_range(first_free_fd, first_free_fd + LEAKED_FDS, 0);
		return false;
	}
	sn_cli_decode(SN_ARRAY_SIZE(argv) - 1, argv);
	return true;
}

/* The frame is copied to a buffer of exactly its size, so that ASan sees any read beyond it. */
static void unpack_copy(struct dec_unpacker *unpacker, struct dec_frame frame)
{
	uint8_t *copy = dec_check_alloc(malloc(frame.captured_bytes));
	struct sn_segment segment;
	struct dec_packet packet;

	frame.bytes = memcpy(copy, frame.bytes, frame.captured_bytes);
	if (frame.link_type == DLT_ERF)
		dec_erf_unwrap(&frame);
	dec_unpack_frame(unpacker, &frame);
	while (dec_unpack_next(unpacker, &packet, &segment))
		continue;
	free(copy);
}

/* Read the packets of the capture, and its bytes as one ERF record. Returns whether it opened. */
static bool unpack(const uint8_t *bytes, size_t len_bytes)
{
	static const struct dec_options options = { .port = SN_ROCE_PORT };
	static struct dec_analysis analysis = { .options = &options };
	static struct dec_input input;
	struct dec_unpacker unpacker = { .analysis = &analysis };
	struct dec_frame frame = { .bytes = bytes,
				   .captured_bytes = len_bytes,
				   .link_type = DLT_ERF };

	dec_set_fatal_handler(sn_cli_die);
	unpack_copy(&unpacker, frame);
	if (setjmp(refused)) {
		dec_input_close(&input);
		return false;
	}
	dec_input_open(&input, "/proc/self/fd/100");
	while (dec_input_next(&input, &frame))
		unpack_copy(&unpacker, frame);
	dec_input_close(&input);
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len_bytes)
{
	int fd = memfd_create("capture", MFD_CLOEXEC);

	if (write(fd, bytes, len_bytes) != (ssize_t)len_bytes || dup2(fd, CAPTURE_FD) < 0)
		abort();
	close(fd);
	if (!unpack(bytes, len_bytes) || getenv("PARSERS_ONLY"))
		return 0;
	if (!decode("--all", len_bytes % 2 ? "--packets" : "--all"))
		return 0;
	decode("--json", "--packets");
	decode("--html", "/dev/null");
	return 0;
}
