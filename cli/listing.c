#include "cli/listing.h"

#include <inttypes.h>
#include <pcap/pcap.h>

#include "cli/cli.h"
#include "wire/ip.h"
#include "wire/packet.h"

static void print_details(const struct sn_packet *packet)
{
	unsigned int flags = sn_packet_flags(packet);

	if (flags & SN_HAS_PAYLOAD)
		printf(" %u bytes", packet->payload_bytes);
	if (flags & SN_HAS_RETH)
		printf(" %s %u", flags & SN_HAS_PAYLOAD ? "of" : "for", packet->dma_bytes);
	if (packet->opcode == SN_OP_FETCH_ADD)
		printf(" add %" PRIu64, packet->swap_add);
	if (flags & (SN_HAS_RETH | SN_HAS_ATOMIC_ETH))
		printf(" at %#" PRIx64 ", rkey %#x", packet->va, packet->rkey);
	if (flags & SN_HAS_ATOMIC_ACK_ETH)
		printf(" it held %" PRIu64, packet->original);
	if (packet->opcode == SN_OP_ACK)
		printf(" %s, MSN %u", sn_syndrome_name(packet->syndrome), packet->msn);
}

static bool parse(struct sn_packet *packet, const uint8_t *frame, size_t frame_bytes)
{
	struct sn_envelope envelope;
	size_t len_bytes;
	const uint8_t *bytes = sn_frame_parse(&envelope, &len_bytes, frame, frame_bytes);

	return bytes && !sn_packet_parse(packet, bytes, len_bytes);
}

void sn_cli_list_packets(const char *path)
{
	char error[PCAP_ERRBUF_SIZE];
	pcap_t *capture = pcap_open_offline(path, error);
	struct pcap_pkthdr *record;
	const uint8_t *frame;
	int64_t first_us = 0;

	if (!capture)
		sn_cli_die("cannot read the capture: %s", error);
	printf("%8s      %-8s  %-8s  %s\n", "time/us", "to QP", "PSN", "opcode");
	while (pcap_next_ex(capture, &record, &frame) == 1) {
		int64_t at_us = record->ts.tv_sec * INT64_C(1000000) + record->ts.tv_usec;
		struct sn_packet packet;

		if (!parse(&packet, frame, record->caplen))
			continue;
		first_us = first_us ? first_us : at_us;
		printf("%8" PRId64 "  %s  0x%06x  0x%06x  %-23s", at_us - first_us,
		       sn_packet_flags(&packet) & SN_IS_RESPONSE ? "<-" : "->", packet.dest_qpn,
		       packet.psn, sn_opcodes[packet.opcode].name);
		print_details(&packet);
		putchar('\n');
	}
	pcap_close(capture);
}
