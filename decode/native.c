#include "decode/native.h"

#include <string.h>

#include "wire/bytes.h"
#include "wire/encap.h"

enum {
	MAD_AT = SN_BTH_BYTES + SN_DETH_BYTES,
	MAD_CLASS_AT = MAD_AT + 1,
	MAD_METHOD_AT = MAD_AT + 3,
	MAD_ATTRIBUTE_AT = MAD_AT + 16,
	MAD_HEADER_END = MAD_AT + SN_MAD_HEADER_BYTES,
	CLASS_CM = 7,
	VCRC_POLYNOMIAL = 0xd008, /* 0x100b, bit-reflected */
	VCRC_STRIDE = 8,
};

enum dec_network dec_network_of(const struct sn_frame *frame)
{
	if (sn_frame_is_udp(frame))
		return DEC_ROCE_V2;
	return frame->lrh ? DEC_INFINIBAND : DEC_ROCE_V1;
}

const char *dec_network_name(const struct dec_analysis *analysis)
{
	const uint64_t *frames = analysis->counts.by_network;

	if (!frames[DEC_ROCE_V1] && !frames[DEC_INFINIBAND])
		return "RoCEv2";
	if (frames[DEC_ROCE_V2] || (frames[DEC_ROCE_V1] && frames[DEC_INFINIBAND]))
		return "RDMA";
	return frames[DEC_ROCE_V1] ? "RoCEv1" : "InfiniBand";
}

/* Entry [N][B] is the CRC of the byte B followed by N zero bytes. ISA-L lacks this polynomial. */
static uint16_t vcrc_table[VCRC_STRIDE][256];

static void fill_vcrc_table(void)
{
	for (unsigned int byte = 0; byte < 256; byte++) {
		unsigned int crc = byte;

		for (int bit = 0; bit < 8 * VCRC_STRIDE; bit++) {
			crc = crc >> 1 ^ (crc & 1 ? VCRC_POLYNOMIAL : 0);
			vcrc_table[bit / 8][byte] = crc;
		}
	}
}

/* Return the variant CRC of the bytes from @at to @end, as sn_get16() reads it from a packet. */
static uint16_t compute_vcrc(const uint8_t *at, const uint8_t *end)
{
	uint16_t crc = 0xffff;

	if (!vcrc_table[0][1])
		fill_vcrc_table();
	for (; end - at >= VCRC_STRIDE; at += VCRC_STRIDE)
		crc = vcrc_table[7][at[0] ^ (crc & 0xff)] ^ vcrc_table[6][at[1] ^ crc >> 8] ^
		      vcrc_table[5][at[2]] ^ vcrc_table[4][at[3]] ^ vcrc_table[3][at[4]] ^
		      vcrc_table[2][at[5]] ^ vcrc_table[1][at[6]] ^ vcrc_table[0][at[7]];
	for (; at < end; at++)
		crc = crc >> 8 ^ vcrc_table[0][*at ^ (crc & 0xff)];
	return __builtin_bswap16((uint16_t)~crc);
}

bool dec_record_is_mad(const struct dec_record *record)
{
	return record->native.network == DEC_INFINIBAND &&
	       record->headers[0] == (SN_UD | SN_OP_SEND_ONLY) &&
	       sn_get24(record->headers + SN_DEST_QPN_AT) <= SN_CM_QPN;
}

void dec_native_fill(struct dec_analysis *analysis, struct dec_record *record,
		     const struct sn_segment *segment)
{
	const struct sn_frame *frame = segment->frame;
	const uint8_t *end = segment->bytes + segment->captured_bytes;
	struct dec_native *native = &record->native;

	/* These bits are softnic's own only inside UDP. Here they are reserved, and ignored. */
	record->headers[8] &= ~SN_ENCAP_MASK;
	native->network = dec_network_of(frame);
	if (frame->lrh)
		memcpy(native->lrh, frame->lrh, SN_LRH_BYTES);
	if (frame->ip) {
		native->has_grh = true;
		native->class_low_bits = record->tos & 3;
		record->tos &= ~3;
		native->flow_label = sn_get32(frame->ip) & 0xfffff;
		native->grh_payload_bytes = sn_get16(frame->ip + 4);
	}
	if (frame->lrh && frame->has_vcrc) {
		native->vcrc = sn_get16(end);
		native->vcrc_verdict = native->vcrc == compute_vcrc(frame->lrh, end)
					       ? SN_ICRC_RIGHT
					       : SN_ICRC_WRONG;
		analysis->counts.wrong_vcrcs += native->vcrc_verdict == SN_ICRC_WRONG;
	}
	if (dec_record_is_mad(record) && segment->captured_bytes >= MAD_HEADER_END) {
		memcpy(record->headers + MAD_AT, segment->bytes + MAD_AT, SN_MAD_HEADER_BYTES);
		analysis->counts.mads += record->headers[MAD_CLASS_AT] != CLASS_CM;
	}
}

void dec_describe_mad(struct dec_strbuf *buf, const struct dec_packet *packet)
{
	static const char *const classes[256] = {
		[0x01] = "Subn", [0x81] = "Subn",   [0x03] = "SubnAdm",	   [0x04] = "Perf",
		[0x05] = "BM",	 [0x06] = "DevMgt", [CLASS_CM] = "ComMgt", [0x21] = "CC",
	};
	static const char *const methods[256] = {
		[0x01] = "Get",		 [0x02] = "Set",	 [0x81] = "GetResp",
		[0x03] = "Send",	 [0x05] = "Trap",	 [0x06] = "Report",
		[0x86] = "ReportResp",	 [0x07] = "TrapRepress", [0x12] = "GetTable",
		[0x92] = "GetTableResp", [0x15] = "Delete",	 [0x95] = "DeleteResp",
	};
	const struct dec_record *record = &packet->record;
	uint8_t class = record->headers[MAD_CLASS_AT], method = record->headers[MAD_METHOD_AT];

	if (!dec_record_is_mad(record) || record->cm_index != DEC_NONE ||
	    record->captured_bytes < MAD_HEADER_END)
		return;
	if (classes[class] && methods[method])
		dec_append(buf, ", %s%s", classes[class], methods[method]);
	else
		dec_append(buf, ", MAD of class 0x%02x, method 0x%02x", class, method);
	dec_append(buf, ", attribute 0x%04x", sn_get16(record->headers + MAD_ATTRIBUTE_AT));
}

struct sn_addr_text dec_addr_text(const struct in6_addr *addr)
{
	uint16_t lid = sn_get16(addr->s6_addr + 14);
	struct in6_addr if_lid = sn_lid_as_addr(lid);
	struct sn_addr_text text;

	if (!sn_addr_equal(addr, &if_lid))
		return sn_addr_text(addr);
	snprintf(text.text, sizeof(text.text), "LID %u", lid);
	return text;
}
