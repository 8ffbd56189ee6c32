#include "softnic/core/objects/operation.h"

#include "softnic/util/util.h"
#include "wire/opcode.h"

enum {
	RC = 1 << IBV_QPT_RC,
	UC = 1 << IBV_QPT_UC,
	UD = 1 << IBV_QPT_UD,
	SRD = 1 << 0 /* IBV_QPT_DRIVER is too large for a bit, and no type is 0 */
};

#define PACKETS(op, suffix)                                             \
	.only = SN_OP_##op##_ONLY##suffix, .first = SN_OP_##op##_FIRST, \
	.middle = SN_OP_##op##_MIDDLE, .last = SN_OP_##op##_LAST##suffix
#define RD_ATOMIC(op) .only = SN_OP_##op, .is_rd_atomic = true

const struct sn_operation sn_operations[] = {
	[IBV_WR_RDMA_WRITE] = { "RDMA WRITE", RC | UC | SRD, IBV_WC_RDMA_WRITE, PACKETS(WRITE, ) },
	[IBV_WR_RDMA_WRITE_WITH_IMM] = { "RDMA WRITE", RC | UC | SRD, IBV_WC_RDMA_WRITE,
					 PACKETS(WRITE, _IMM) },
	[IBV_WR_SEND] = { "SEND", RC | UC | UD | SRD, IBV_WC_SEND, PACKETS(SEND, ) },
	[IBV_WR_SEND_WITH_IMM] = { "SEND", RC | UC | UD | SRD, IBV_WC_SEND, PACKETS(SEND, _IMM) },
	[IBV_WR_RDMA_READ] = { "RDMA READ", RC | SRD, IBV_WC_RDMA_READ, RD_ATOMIC(READ_REQUEST) },
	[IBV_WR_ATOMIC_CMP_AND_SWP] = { "compare-and-swap", RC, IBV_WC_COMP_SWAP,
					RD_ATOMIC(COMPARE_SWAP) },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { "fetch-and-add", RC, IBV_WC_FETCH_ADD,
					  RD_ATOMIC(FETCH_ADD) },
	[IBV_WR_LOCAL_INV] = { "local invalidate", RC | UC, IBV_WC_LOCAL_INV, .is_local = true },
	[IBV_WR_BIND_MW] = { "MW bind", RC | UC, IBV_WC_BIND_MW, .is_local = true },
	[IBV_WR_SEND_WITH_INV] = { "SEND with invalidate", RC, IBV_WC_SEND, PACKETS(SEND, _INV) },
	[SN_IBV_WR_FLUSH] = { "flush", RC, SN_IBV_WC_FLUSH, RD_ATOMIC(FLUSH) },
	[SN_IBV_WR_ATOMIC_WRITE] = { "atomic write", RC, SN_IBV_WC_ATOMIC_WRITE,
				     RD_ATOMIC(ATOMIC_WRITE) },
};

const char *sn_operation_name(enum ibv_wr_opcode opcode)
{
	return (size_t)opcode < SN_ARRAY_SIZE(sn_operations) && sn_operations[opcode].name
		       ? sn_operations[opcode].name
		       : "unknown";
}

const struct sn_operation *sn_operation_find(enum ibv_qp_type type, enum ibv_wr_opcode opcode)
{
	unsigned int bit = type == IBV_QPT_DRIVER ? SRD : 0;

	if (type >= IBV_QPT_RC && type <= IBV_QPT_UD)
		bit = 1U << type;
	if ((size_t)opcode >= SN_ARRAY_SIZE(sn_operations) ||
	    !(sn_operations[opcode].qp_types & bit))
		return NULL;
	return &sn_operations[opcode];
}
