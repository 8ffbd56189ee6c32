/* The version, limits and flags that the provider advertises and that its layers enforce. */
#ifndef FABRIC_PROV_COMMON_LIMITS_H
#define FABRIC_PROV_COMMON_LIMITS_H

#include "fabric_prov/common/base.h"

/* The version of the wire format, which covers the links' headers and the protocol's packets. */
#define SF_PROTOCOL_VERSION 3

#define SF_DEFAULT_TX_SIZE 4096
#define SF_DEFAULT_RX_SIZE 65536
#define SF_MAX_QUEUE_SIZE (1 << 20)
#define SF_DEFAULT_IOV 8
#define SF_MAX_IOV 32
#define SF_MAX_CONTEXTS 64
#define SF_INJECT_BYTES 4096
#define SF_ORDERED_BYTES 4096
#define SF_ATOMIC_BYTES 2048
#define SF_MAX_MESSAGE_BYTES ((size_t)1 << 40)
#define SF_PREFIX_BYTES 40
#define SF_CM_DATA_BYTES 256

/* Programs still pass FI_MR_BASIC and FI_MR_SCALABLE, but libfabric 2 warns about those names. */
#define SF_MR_BASIC (1 << 0)
#define SF_MR_SCALABLE (1 << 1)

#define SF_COMM_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define SF_COMPLETION_LEVELS \
	(FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define SF_TX_OP_FLAGS (FI_COMPLETION | FI_INJECT | SF_COMPLETION_LEVELS)
#define SF_RX_OP_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

#endif
