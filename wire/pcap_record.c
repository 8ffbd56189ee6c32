#include "wire/pcap_record.h"

#include <fcntl.h>
#include <net/ethernet.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "wire/base.h"
#include "wire/bytes.h"
#include "wire/pause.h"

enum {
	HEADER_BYTES = sizeof(struct sn_pcap_record),
	/*
	 * A record is recognised by its header and its frame, up to the IP header's length field.
	 */
	SIGNATURE_BYTES = HEADER_BYTES + SN_ETHERNET_BYTES + 6,
	WINDOW_BYTES = SN_PCAP_MAX_RECORD_BYTES + SIGNATURE_BYTES
};

/* Return whether the SIGNATURE_BYTES at @bytes begin a record, and copy its header to @record. */
static bool parse_record(struct sn_pcap_record *record, const uint8_t *bytes)
{
	const uint8_t *ip = bytes + HEADER_BYTES + SN_ETHERNET_BYTES;
	uint16_t ether_type = sn_get16(ip - 2);
	uint32_t frame_bytes;

	if (ether_type == ETHERTYPE_IP)
		frame_bytes = SN_ETHERNET_BYTES + sn_get16(ip + 2);
	else if (ether_type == ETHERTYPE_IPV6)
		frame_bytes = SN_ETHERNET_BYTES + SN_IPV6_BYTES + sn_get16(ip + 4);
	else if (ether_type == ETH_P_PAUSE)
		frame_bytes = SN_PFC_FRAME_BYTES;
	else
		return false;
	memcpy(record, bytes, HEADER_BYTES);
	return record->microseconds < 1000000 && record->captured_bytes <= record->frame_bytes &&
	       record->frame_bytes == frame_bytes;
}

/*
 * Return the position of the record that has to end with the @len_bytes of @window, or -1 if one
 * already does. If too little of the last record is there to recognise it, this is the record
 * before, whose frame then gets those bytes as a trailer.
 */
static ssize_t find_record_to_mend(const uint8_t *window, size_t len_bytes)
{
	struct sn_pcap_record record;
	ssize_t found = -1;

	for (ssize_t at = (ssize_t)len_bytes - SIGNATURE_BYTES; at >= 0; at--) {
		if (!parse_record(&record, window + at))
			continue;

		size_t end = at + HEADER_BYTES + record.captured_bytes;

		if (end == len_bytes)
			return -1;
		/* The earliest one counts, because a payload may itself be part of a capture. */
		if (end + SIGNATURE_BYTES > len_bytes)
			found = at;
	}
	return found;
}

/* On Linux, pwrite() ignores its offset while the descriptor has O_APPEND. */
static bool overwrite_header(int fd, uint64_t offset, const struct sn_pcap_record *record)
{
	bool is_written =
		!fcntl(fd, F_SETFL, 0) && pwrite(fd, record, HEADER_BYTES, offset) == HEADER_BYTES;

	fcntl(fd, F_SETFL, O_APPEND);
	return is_written;
}

void sn_pcap_mend_record(int fd, uint64_t end)
{
	size_t len_bytes = sn_min(end, WINDOW_BYTES);
	uint8_t *window = malloc(WINDOW_BYTES);
	ssize_t at = -1;

	if (window && pread(fd, window, len_bytes, end - len_bytes) == (ssize_t)len_bytes)
		at = find_record_to_mend(window, len_bytes);
	if (at >= 0) {
		struct sn_pcap_record record;

		memcpy(&record, window + at, HEADER_BYTES);
		record.captured_bytes = len_bytes - at - HEADER_BYTES;
		record.frame_bytes = sn_max(record.frame_bytes, record.captured_bytes);
		overwrite_header(fd, end - len_bytes + at, &record);
	}
	free(window);
}

uint64_t sn_pcap_find_record_end(int fd, uint64_t start, uint64_t offset)
{
	struct sn_pcap_record record;

	while (start <= offset) {
		if (pread(fd, &record, HEADER_BYTES, start) != HEADER_BYTES ||
		    record.captured_bytes > SN_PCAP_MAX_FRAME_BYTES)
			return 0;
		start += HEADER_BYTES + record.captured_bytes;
	}
	return start;
}
