/*
 * The BTH opcodes of RC, UC, UD and softnic's EFA transports, and the table that says what each
 * opcode means and which headers follow its BTH.
 */
#ifndef WIRE_OPCODE_H
#define WIRE_OPCODE_H

#include <stdint.h>

/* The transport service, which is the top three bits of an opcode. */
enum sn_service {
	SN_RC = 0x00,
	SN_UC = 0x20,
	SN_UD = 0x60,
	/* The specification leaves these two values to manufacturers. softnic uses them for EFA. */
	SN_SRD = 0xc0,
	SN_EFA_UD = 0xe0,
	SN_SERVICE_MASK = 0xe0,
};

/* The operation, which is the low five bits. SN_RC is 0, so these are also the RC opcodes. */
enum sn_op {
	SN_OP_SEND_FIRST = 0x00,
	SN_OP_SEND_MIDDLE = 0x01,
	SN_OP_SEND_LAST = 0x02,
	SN_OP_SEND_LAST_IMM = 0x03,
	SN_OP_SEND_ONLY = 0x04,
	SN_OP_SEND_ONLY_IMM = 0x05,
	SN_OP_WRITE_FIRST = 0x06,
	SN_OP_WRITE_MIDDLE = 0x07,
	SN_OP_WRITE_LAST = 0x08,
	SN_OP_WRITE_LAST_IMM = 0x09,
	SN_OP_WRITE_ONLY = 0x0a,
	SN_OP_WRITE_ONLY_IMM = 0x0b,
	SN_OP_READ_REQUEST = 0x0c,
	SN_OP_READ_RESPONSE_FIRST = 0x0d,
	SN_OP_READ_RESPONSE_MIDDLE = 0x0e,
	SN_OP_READ_RESPONSE_LAST = 0x0f,
	SN_OP_READ_RESPONSE_ONLY = 0x10,
	SN_OP_ACK = 0x11,
	SN_OP_ATOMIC_ACK = 0x12,
	SN_OP_COMPARE_SWAP = 0x13,
	SN_OP_FETCH_ADD = 0x14,
	SN_OP_SEND_LAST_INV = 0x16,
	SN_OP_SEND_ONLY_INV = 0x17,
	SN_OP_FLUSH = 0x1c,
	SN_OP_ATOMIC_WRITE = 0x1d,
	/* RoCEv2's congestion notification packet. This is a whole opcode, with no service. */
	SN_OP_CNP = 0x81,
};

enum sn_op_flag {
	/* These say what follows the BTH, in wire order. */
	SN_HAS_DETH = 1 << 0,
	SN_HAS_RETH = 1 << 1,
	SN_HAS_ATOMIC_ETH = 1 << 2,
	SN_HAS_AETH = 1 << 3,
	SN_HAS_ATOMIC_ACK_ETH = 1 << 4,
	SN_HAS_IMM = 1 << 5,
	SN_HAS_IETH = 1 << 6,
	SN_HAS_PAYLOAD = 1 << 7,
	/* These name the operation. A plain ACK has only SN_IS_RESPONSE among them. */
	SN_IS_SEND = 1 << 8,
	SN_IS_WRITE = 1 << 9,
	SN_IS_READ = 1 << 10,
	SN_IS_ATOMIC = 1 << 11,
	SN_IS_RESPONSE = 1 << 12,
	/* These give the packet's position in its message. An ONLY packet has both. */
	SN_IS_FIRST = 1 << 13,
	SN_IS_LAST = 1 << 14,
	/* The packet has a chunk header, which follows the DETH. */
	SN_HAS_CHUNK = 1 << 15,
	/* These two operations are each answered by an empty READ response. */
	SN_IS_FLUSH = 1 << 16,
	SN_IS_ATOMIC_WRITE = 1 << 17,
	/* The packet has a flush header, which precedes the RETH. */
	SN_HAS_FETH = 1 << 18,
	/* The operations that only their own response can complete. */
	SN_IS_RD_ATOMIC = SN_IS_READ | SN_IS_ATOMIC | SN_IS_FLUSH | SN_IS_ATOMIC_WRITE,
};

enum {
	SN_BTH_BYTES = 12,
	SN_DEST_QPN_AT = 5,
	SN_DETH_BYTES = 8,
	SN_CHUNK_BYTES = 16,
	SN_FETH_BYTES = 4,
	SN_RETH_BYTES = 16,
	SN_ATOMIC_ETH_BYTES = 28,
	SN_AETH_BYTES = 4,
	SN_ATOMIC_ACK_ETH_BYTES = 8,
	SN_IMM_BYTES = 4,
	SN_IETH_BYTES = 4,
};

struct sn_opcode_info {
	const char *name;     /* NULL if the opcode is reserved or its service is not supported */
	uint32_t flags;	      /* enum sn_op_flag bits */
	uint8_t header_bytes; /* the length of the BTH and all other headers */
};

/* The table of all opcodes. The entry of an opcode that is not supported is all zeros. */
extern const struct sn_opcode_info sn_opcodes[256];

#endif
