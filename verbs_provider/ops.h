/* The process's configuration, and the verbs that this folder implements for libibverbs. */
#ifndef VERBS_PROVIDER_OPS_H
#define VERBS_PROVIDER_OPS_H

#include "softnic/device/table.h"
#include "verbs_provider/private_abi.h"

/* The configuration is loaded before any device is listed, and does not change from then on. */
extern struct sn_process_config sn_config;

/* What the provider registers with libibverbs. */
extern const struct sn_driver sn_driver;

/*
 * Declare sn_verbs_OP() with the type that libibverbs gives the operation OP. The caller holds no
 * lock of softnic's. Unless its comment says otherwise, an operation returns 0 or an errno, or else
 * the new object or NULL with errno set. One that can fail first passes the check of call_check.h.
 */
#define SN_OP(op) __typeof__(*((struct sn_verbs_ops *)NULL)->op) sn_verbs_##op

/*
 * End ibv_close_device(): destroy the objects and channels that the context still has, release its
 * device, and free it.
 */
SN_OP(free_context);

/* Report the limits and features of the device's profile, in a struct of the caller's size. */
SN_OP(query_device_ex);

/* Report the state and attributes of port 1. Any other port gives EINVAL. */
SN_OP(query_port);

/* Read the device's clock. Returns EOPNOTSUPP if the profile has no timestamps. */
SN_OP(query_rt_values);

/* Count an async event as read. libibverbs calls this in ibv_get_async_event(). */
SN_OP(async_event);

/* Create a PD. */
SN_OP(alloc_pd);

/* Destroy a PD or a parent domain. Returns EBUSY while an object uses it. */
SN_OP(dealloc_pd);

/* Create a thread domain, which has no effect on locking. */
SN_OP(alloc_td);

/* Destroy a thread domain. Returns EBUSY while a parent domain uses it. */
SN_OP(dealloc_td);

/* Create a parent domain, which stands for its PD. Its allocators are never called. */
SN_OP(alloc_parent_domain);

/* Create an AH. */
SN_OP(create_ah);

/* Destroy an AH. */
SN_OP(destroy_ah);

/* Register an MR, and pin its pages unless it has on-demand paging. */
SN_OP(reg_mr);

/* Change the PD, the addresses or the access flags of an MR. Its keys may change. */
SN_OP(rereg_mr);

/* Prefetch pages of MRs that have on-demand paging, before the call returns. */
SN_OP(advise_mr);

/* Deregister an MR. Returns EBUSY while an MW is bound to it. */
SN_OP(dereg_mr);

/* Create an unbound MW of type 1 or 2. */
SN_OP(alloc_mw);

/* Post the bind of an MW of type 1. Its struct ibv_mw gets the new rkey at once. */
SN_OP(bind_mw);

/* Destroy an MW, whether it is bound or not. */
SN_OP(dealloc_mw);

/* Create a CQ. */
SN_OP(create_cq);

/* Create a CQ that ibv_start_poll() can read. */
SN_OP(create_cq_ex);

/* Resize a CQ, and store its real size in its cqe field. */
SN_OP(resize_cq);

/*
 * Destroy a CQ, and wait until the program has acknowledged the events that it has read. Returns
 * EBUSY while a QP uses the CQ.
 */
SN_OP(destroy_cq);

/*
 * Move packets, and take completions from a CQ. Returns their number, or a negative value if the CQ
 * has overrun or the caller is a forked child.
 */
SN_OP(poll_cq);

/* Arm a CQ. If it has a channel, the device goes to interrupt mode. */
SN_OP(req_notify_cq);

/* Count a completion event as read. libibverbs calls this in ibv_get_cq_event(). */
SN_OP(cq_event);

/* Create a QP in RESET, and store its real sizes in the attributes. */
SN_OP(create_qp);

/* Create a QP in RESET, which also has the ibv_wr_*() calls if send_ops_flags is given. */
SN_OP(create_qp_ex);

/* Change the state and attributes of a QP. A failure changes nothing. */
SN_OP(modify_qp);

/* Report all attributes of a QP, whatever the mask asks for. */
SN_OP(query_qp);

/* Return 1 if the QP stores the bytes of a message with that opcode in order, and otherwise 0. */
SN_OP(query_qp_data_in_order);

/*
 * Destroy a QP, and wait until the program has acknowledged the async events that it has read.
 * Returns EBUSY while the QP is attached to a multicast group.
 */
SN_OP(destroy_qp);

/* Attach a QP to the multicast group of a GID. The LID is ignored. */
SN_OP(attach_mcast);

/* Detach a QP from the multicast group of a GID. The LID is ignored. */
SN_OP(detach_mcast);

/*
 * Post a list of sends, and transmit them unless they wait to be batched with later posts. At the
 * first request that is refused, set bad_wr and stop; the earlier requests stay posted.
 */
SN_OP(post_send);

/* Post a list of receives to a QP. At the first that is refused, set bad_wr and stop. */
SN_OP(post_recv);

/* Create an SRQ, and store its real sizes in the attributes. */
SN_OP(create_srq);

/* Create an SRQ from extended attributes. A type other than IBV_SRQT_BASIC gives EOPNOTSUPP. */
SN_OP(create_srq_ex);

/* Resize an SRQ or set its limit. A failure changes nothing. */
SN_OP(modify_srq);

/* Report the sizes and the limit of an SRQ. */
SN_OP(query_srq);

/*
 * Destroy an SRQ, and wait until the program has acknowledged the async events that it has read.
 * Returns EBUSY while a QP uses the SRQ.
 */
SN_OP(destroy_srq);

/* Post a list of receives to an SRQ. At the first that is refused, set bad_wr and stop. */
SN_OP(post_srq_recv);

/* Fail with EOPNOTSUPP, because the device has no XRC. */
SN_OP(open_xrcd);

/* Allocate device memory. Returns EOPNOTSUPP if the profile has none. */
SN_OP(alloc_dm);

/* Free device memory. Returns EBUSY while an MR uses it. */
SN_OP(free_dm);

/* Register a zero-based MR of device memory. */
SN_OP(reg_dm_mr);

/* Register an MR of any descriptor that can be mapped. The program may then close that. */
SN_OP(reg_dmabuf_mr);

/* Do what reg_mr or reg_dmabuf_mr does, whichever the attributes describe. */
SN_OP(reg_mr_ex);

#undef SN_OP

#endif
