#include "softnic/core/objects/names.h"

#include <stdio.h>
#include <string.h>

#define NAME(prefix, name) [prefix##name] = #name
#define FULL_NAME(name) [name] = #name
#define LOOK_UP(names, value) \
	((size_t)(value) < SN_ARRAY_SIZE(names) && (names)[value] ? (names)[value] : "unknown")

const char *sn_state_name(enum ibv_qp_state state)
{
	static const char *const names[] = {
		NAME(IBV_QPS_, RESET), NAME(IBV_QPS_, INIT), NAME(IBV_QPS_, RTR),
		NAME(IBV_QPS_, RTS),   NAME(IBV_QPS_, SQD),  NAME(IBV_QPS_, SQE),
		NAME(IBV_QPS_, ERR),
	};

	return LOOK_UP(names, state);
}

const char *sn_qp_type_name(enum ibv_qp_type type)
{
	static const char *const names[] = {
		NAME(IBV_QPT_, RC),	    NAME(IBV_QPT_, UC),	      NAME(IBV_QPT_, UD),
		NAME(IBV_QPT_, RAW_PACKET), NAME(IBV_QPT_, XRC_SEND), NAME(IBV_QPT_, XRC_RECV),
	};

	return type == IBV_QPT_DRIVER ? "SRD" : LOOK_UP(names, type);
}

const char *sn_status_name(enum ibv_wc_status status)
{
	static const char *const names[] = {
		FULL_NAME(IBV_WC_LOC_LEN_ERR),	      FULL_NAME(IBV_WC_LOC_QP_OP_ERR),
		FULL_NAME(IBV_WC_LOC_PROT_ERR),	      FULL_NAME(IBV_WC_WR_FLUSH_ERR),
		FULL_NAME(IBV_WC_MW_BIND_ERR),	      FULL_NAME(IBV_WC_BAD_RESP_ERR),
		FULL_NAME(IBV_WC_LOC_ACCESS_ERR),     FULL_NAME(IBV_WC_REM_INV_REQ_ERR),
		FULL_NAME(IBV_WC_REM_ACCESS_ERR),     FULL_NAME(IBV_WC_REM_OP_ERR),
		FULL_NAME(IBV_WC_RETRY_EXC_ERR),      FULL_NAME(IBV_WC_RNR_RETRY_EXC_ERR),
		FULL_NAME(IBV_WC_REM_INV_RD_REQ_ERR), FULL_NAME(IBV_WC_RESP_TIMEOUT_ERR),
		FULL_NAME(IBV_WC_REM_ABORT_ERR),      FULL_NAME(IBV_WC_FATAL_ERR),
		FULL_NAME(IBV_WC_GENERAL_ERR),
	};

	return LOOK_UP(names, status);
}

const char *sn_access_name(unsigned int flag)
{
	static const char *const by_bit[] = {
		"IBV_ACCESS_LOCAL_WRITE",      "IBV_ACCESS_REMOTE_WRITE", "IBV_ACCESS_REMOTE_READ",
		"IBV_ACCESS_REMOTE_ATOMIC",    "IBV_ACCESS_MW_BIND",	  "IBV_ACCESS_ZERO_BASED",
		"IBV_ACCESS_ON_DEMAND",	       "IBV_ACCESS_HUGETLB",	  "IBV_ACCESS_FLUSH_GLOBAL",
		"IBV_ACCESS_FLUSH_PERSISTENT",
	};

	return flag ? LOOK_UP(by_bit, __builtin_ctz(flag)) : "unknown";
}

struct sn_why sn_attr_mask_names(unsigned int mask)
{
	static const char *const by_bit[] = {
		"STATE",
		"CUR_STATE",
		"EN_SQD_ASYNC_NOTIFY",
		"ACCESS_FLAGS",
		"PKEY_INDEX",
		"PORT",
		"QKEY",
		"AV",
		"PATH_MTU",
		"TIMEOUT",
		"RETRY_CNT",
		"RNR_RETRY",
		"RQ_PSN",
		"MAX_QP_RD_ATOMIC",
		"ALT_PATH",
		"MIN_RNR_TIMER",
		"SQ_PSN",
		"MAX_DEST_RD_ATOMIC",
		"PATH_MIG_STATE",
		"CAP",
		"DEST_QPN",
		[25] = "RATE_LIMIT",
	};
	struct sn_why names = { "" };

	for (; mask; mask &= mask - 1) {
		size_t used = strlen(names.text);

		snprintf(names.text + used, sizeof(names.text) - used, "%sIBV_QP_%s",
			 used ? " | " : "", LOOK_UP(by_bit, __builtin_ctz(mask)));
	}
	return names;
}
