/*
 * The constants of flush and atomic write, which the headers of older releases of rdma-core lack.
 * One build serves every release, so it cannot take them from the headers that it was built with.
 */
#ifndef SOFTNIC_CORE_NEWER_VERBS_H
#define SOFTNIC_CORE_NEWER_VERBS_H

#include <infiniband/verbs.h>

#define SN_IBV_WR_FLUSH ((enum ibv_wr_opcode)14)
#define SN_IBV_WR_ATOMIC_WRITE ((enum ibv_wr_opcode)15)
#define SN_IBV_WC_FLUSH ((enum ibv_wc_opcode)8)
#define SN_IBV_WC_ATOMIC_WRITE ((enum ibv_wc_opcode)9)

#define SN_IBV_ACCESS_FLUSH_GLOBAL (1U << 8)
#define SN_IBV_ACCESS_FLUSH_PERSISTENT (1U << 9)
#define SN_IBV_ACCESS_FLUSH (SN_IBV_ACCESS_FLUSH_GLOBAL | SN_IBV_ACCESS_FLUSH_PERSISTENT)

#define SN_IBV_QP_EX_WITH_FLUSH (UINT64_C(1) << 11)
#define SN_IBV_QP_EX_WITH_ATOMIC_WRITE (UINT64_C(1) << 12)

#define SN_IBV_ODP_SUPPORT_FLUSH (1U << 6)
#define SN_IBV_ODP_SUPPORT_ATOMIC_WRITE (1U << 7)

/* Only the kernel's headers name these bits of device_cap_flags_ex. */
#define SN_IBV_DEVICE_FLUSH_GLOBAL (UINT64_C(1) << 38)
#define SN_IBV_DEVICE_FLUSH_PERSISTENT (UINT64_C(1) << 39)
#define SN_IBV_DEVICE_ATOMIC_WRITE (UINT64_C(1) << 40)

#endif
