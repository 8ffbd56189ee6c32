/* The control operations of an endpoint, and of each context of a scalable endpoint. */
#ifndef FABRIC_PROV_CONTEXT_H
#define FABRIC_PROV_CONTEXT_H

#include "fabric_prov/protocol/endpoint.h"

/* The table of operations that endpoints and contexts share. endpoint.c defines it. */
extern struct fi_ops_ep sf_ep_ops;

/* Initialize the zeroed @ctx as a part of @ep, with the FI_CLASS_* @fclass and the table @ops. */
void sf_ctx_init(struct sf_ctx *ctx, struct sf_ep *ep, size_t fclass, struct fi_ops *ops);

/*
 * Set the transmit size, vector limits and default flags of @ctx from @attr, in which 0 selects a
 * default. The caller holds the domain's lock. Returns 0, or -FI_EINVAL if a value is too large.
 */
int sf_ctx_set_tx(struct sf_ctx *ctx, const struct fi_tx_attr *attr);

/*
 * Set the receive size, vector limit and default flags of @ctx from @attr, in which 0 selects a
 * default. The caller holds the domain's lock. Returns 0, or -FI_EINVAL if a value is too large.
 */
int sf_ctx_set_rx(struct sf_ctx *ctx, const struct fi_rx_attr *attr);

/* Release the CQs and counters that are bound to @ctx. The caller holds the domain's lock. */
void sf_ctx_unbind(struct sf_ctx *ctx);

/*
 * Implement fi_ep_bind(): bind the AV, CQ, counter or event queue @other to the context @fid.
 * Takes the domain's lock. Returns 0, -FI_EBADFLAGS or -FI_EINVAL.
 */
int sf_ctx_bind(struct fid *fid, struct fid *other, uint64_t flags);

/*
 * Enable @ctx, unless it is. The caller holds the domain's lock. Returns 0, or -FI_ENOCQ, -FI_ENOAV
 * or -FI_ENOEQ if a binding is missing.
 */
int sf_ctx_enable(struct sf_ctx *ctx);

/*
 * Implement fi_control() for FI_ENABLE, FI_GETOPSFLAG and FI_SETOPSFLAG. Takes the domain's lock.
 * Returns 0, the error of sf_ctx_enable(), -FI_EINVAL for an invalid @arg, or
 * -FI_ENOSYS for another command.
 */
int sf_ctx_control(struct fid *fid, int command, void *arg);

#endif
