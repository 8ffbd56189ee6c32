/* What the provider offers, and how hints narrow it. */
#ifndef FABRIC_PROV_INFO_H
#define FABRIC_PROV_INFO_H

#include "fabric_prov/base.h"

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

/* Programs still pass FI_MR_BASIC and FI_MR_SCALABLE, but libfabric 2 warns about those names. */
#define SF_MR_BASIC (1 << 0)
#define SF_MR_SCALABLE (1 << 1)

#define SF_COMM_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define SF_COMPLETION_LEVELS \
	(FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE)
#define SF_TX_OP_FLAGS (FI_COMPLETION | FI_INJECT | SF_COMPLETION_LEVELS)
#define SF_RX_OP_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

int sf_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
	       const struct fi_info *hints, struct fi_info **info);

/* Whether the most that we offer can meet the hints. It logs the first field that cannot. */
bool sf_hints_fit(const struct fi_info *hints, const struct fi_info *most);

/* A kind of transfer that comes without a direction has all of its own. */
uint64_t sf_caps_with_modifiers(uint64_t caps);

/* Cuts the most that we offer down to what the hints ask, and to the defaults. */
void sf_hints_apply(uint32_t version, const struct fi_info *hints, struct fi_info *info);

#endif
