/*
 * The records of a capture file that is already written. A write that is cut short, by SIGKILL or a
 * full disk, leaves part of a record, and no reader could find the records that follow it.
 */
#ifndef WIRE_PCAP_RECORD_H
#define WIRE_PCAP_RECORD_H

#include "wire/ip.h"

/* What precedes each frame in a pcap file, in the byte order of the machine that wrote it. */
struct sn_pcap_record {
	uint32_t seconds;
	uint32_t microseconds;
	uint32_t captured_bytes;
	uint32_t frame_bytes;
};

enum {
	/* Any UDP datagram fits, because a datagram that is not RoCE is captured as it arrived. */
	SN_PCAP_MAX_FRAME_BYTES = UINT16_MAX + SN_MAX_FRAMING_BYTES,
	SN_PCAP_MAX_RECORD_BYTES = sizeof(struct sn_pcap_record) + SN_PCAP_MAX_FRAME_BYTES
};

/*
 * Make a record end at the offset @end in the capture @fd, which is open for reading and appending.
 *
 * If a write stopped there within a record, this corrects that record's length, so that it reads as
 * a frame that a snap length has cut. No write below @end may still be running. Other processes may
 * append meanwhile, or mend the same record.
 */
void sn_pcap_mend_record(int fd, uint64_t end);

/*
 * Return the end of the first record in the capture @fd that ends beyond @offset, or 0 if none
 * does. The search begins at @start, where a record must begin.
 */
uint64_t sn_pcap_find_record_end(int fd, uint64_t start, uint64_t offset);

#endif
