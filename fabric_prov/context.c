/* A context's queue sizes, its bindings to CQs, counters and the AV, and fi_enable(). */
#include <rdma/fi_collective.h>

#include "fabric_prov/calls/calls.h"
#include "fabric_prov/connect.h"
#include "fabric_prov/context.h"

#define DEFAULT_MIN_MULTI_RECV 64

static struct fi_ops_collective no_collectives = { sizeof(no_collectives),
						   SF_ENOSYS,
						   SF_ENOSYS,
						   SF_ENOSYS,
						   SF_ENOSYS,
						   SF_ENOSYS,
						   SF_ENOSYS,
						   SF_ENOSYS,
						   SF_ENOSYS,
						   SF_ENOSYS,
						   SF_ENOSYS,
						   SF_ENOSYS };

void sf_ctx_init(struct sf_ctx *ctx, struct sf_ep *ep, size_t fclass, struct fi_ops *ops)
{
	ctx->fid = (struct fid_ep){
		.fid = { .fclass = fclass, .ops = ops },
		.ops = &sf_ep_ops,
		.cm = &sf_cm_ops,
		.msg = &sf_msg_ops,
		.rma = &sf_rma_ops,
		.tagged = &sf_tagged_ops,
		.atomic = &sf_atomic_ops,
		.collective = &no_collectives,
	};
	ctx->ep = ep;
	ctx->min_multi_recv = DEFAULT_MIN_MULTI_RECV;
	for (size_t i = 0; i < SF_ARRAY_SIZE(ctx->match_queues); i++)
		sf_match_queue_init(&ctx->match_queues[i]);
	sf_list_init(&ctx->claimed);
}

/* Store @requested in @size, or @fallback if it is 0. Returns -FI_EINVAL above @maximum. */
static int choose_size(size_t *size, const char *field, size_t requested, size_t fallback,
		       size_t maximum)
{
	if (requested > maximum)
		return sf_warn_error(FI_EINVAL, "%s is %zu, above the maximum of %zu", field,
				     requested, maximum);
	*size = requested ?: fallback;
	return 0;
}

int sf_ctx_set_tx(struct sf_ctx *ctx, const struct fi_tx_attr *attr)
{
	ctx->tx.op_flags = attr->op_flags & SF_TX_OP_FLAGS;

	int error = choose_size(&ctx->tx.size, "tx_attr->size", attr->size, SF_DEFAULT_TX_SIZE,
				SF_MAX_QUEUE_SIZE);

	if (!error)
		error = choose_size(&ctx->tx.iov_limit, "tx_attr->iov_limit", attr->iov_limit,
				    SF_DEFAULT_IOV, SF_MAX_IOV);
	if (!error)
		error = choose_size(&ctx->rma_iov_limit, "tx_attr->rma_iov_limit",
				    attr->rma_iov_limit, SF_DEFAULT_IOV, SF_MAX_IOV);
	return error;
}

int sf_ctx_set_rx(struct sf_ctx *ctx, const struct fi_rx_attr *attr)
{
	ctx->rx.op_flags = attr->op_flags & SF_RX_OP_FLAGS;
	return choose_size(&ctx->rx.size, "rx_attr->size", attr->size, SF_DEFAULT_RX_SIZE,
			   SF_MAX_QUEUE_SIZE)
		       ?: choose_size(&ctx->rx.iov_limit, "rx_attr->iov_limit", attr->iov_limit,
				      SF_DEFAULT_IOV, SF_MAX_IOV);
}

static void attach_cq(struct sf_queue *queue, struct sf_cq *cq, uint64_t flags)
{
	queue->cq = cq;
	queue->selective = flags & FI_SELECTIVE_COMPLETION;
	cq->refcount++;
}

static int bind_cq(struct sf_ctx *ctx, struct sf_cq *cq, uint64_t flags)
{
	/*
	 * A context of a scalable endpoint has only one side, so the direction flags are ignored.
	 */
	if (ctx != &ctx->ep->self)
		flags = (flags & ~(FI_TRANSMIT | FI_RECV)) | (ctx->tx.size ? FI_TRANSMIT : FI_RECV);
	if (!(flags & (FI_TRANSMIT | FI_RECV)) ||
	    flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION))
		return sf_warn_error(FI_EBADFLAGS,
				     "a CQ must be bound for FI_TRANSMIT, FI_RECV or both");
	if (cq->domain != ctx->ep->domain || (flags & FI_TRANSMIT && ctx->tx.cq) ||
	    (flags & FI_RECV && ctx->rx.cq))
		return sf_warn_error(
			FI_EINVAL,
			"the CQ belongs to another domain, or that direction already has a CQ");
	if (flags & FI_TRANSMIT)
		attach_cq(&ctx->tx, cq, flags);
	if (flags & FI_RECV)
		attach_cq(&ctx->rx, cq, flags);
	return 0;
}

static int bind_cntr(struct sf_ctx *ctx, struct sf_cntr *cntr, uint64_t flags)
{
	static const uint64_t events[SF_EVENT_COUNT] = { FI_SEND, FI_READ,	  FI_WRITE,
							 FI_RECV, FI_REMOTE_READ, FI_REMOTE_WRITE };
	uint64_t unbound = 0;

	for (size_t i = 0; i < SF_EVENT_COUNT; i++)
		unbound |= ctx->cntrs[i] ? 0 : events[i];
	if (cntr->domain != ctx->ep->domain || flags & ~unbound)
		return sf_warn_error(
			FI_EINVAL,
			"the counter belongs to another domain, or the flags 0x%" PRIx64
			" are unknown or already have a counter",
			flags & ~unbound);
	for (size_t i = 0; i < SF_EVENT_COUNT; i++)
		if (flags & events[i]) {
			ctx->cntrs[i] = cntr;
			cntr->refcount++;
		}
	return 0;
}

static int bind_av(struct sf_ep *ep, struct sf_av *av)
{
	if (av == ep->av)
		return 0;
	if (av->domain != ep->domain || ep->av)
		return sf_warn_error(FI_EINVAL, "the address vector belongs to another domain, or "
						"the endpoint already has one");
	ep->av = av;
	av->refcount++;
	return 0;
}

static int bind_eq(struct sf_ep *ep, struct sf_eq *eq)
{
	if (eq == ep->eq)
		return 0;
	if (ep->eq)
		return sf_warn_error(FI_EINVAL, "the endpoint already has an event queue");
	ep->eq = eq;
	eq->refcount++;
	return 0;
}

static int bind_object(struct sf_ctx *ctx, struct fid *other, uint64_t flags)
{
	if (other->fclass == FI_CLASS_AV)
		return bind_av(ctx->ep, (struct sf_av *)other);
	if (other->fclass == FI_CLASS_EQ)
		return bind_eq(ctx->ep, (struct sf_eq *)other);
	if (ctx->fid.fid.fclass == FI_CLASS_SEP)
		return sf_warn_error(
			FI_EINVAL,
			"a scalable endpoint's CQs and counters must be bound to its contexts");
	if (other->fclass == FI_CLASS_CQ)
		return bind_cq(ctx, (struct sf_cq *)other, flags);
	if (other->fclass == FI_CLASS_CNTR)
		return bind_cntr(ctx, (struct sf_cntr *)other, flags);
	return sf_warn_error(FI_EINVAL, "an endpoint cannot be bound to an object of class %zu",
			     other->fclass);
}

int sf_ctx_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct sf_ctx *ctx = (struct sf_ctx *)fid;

	if (!other)
		return sf_warn_error(FI_EINVAL, "the object to bind is NULL");
	sf_lock(ctx->ep->domain);

	int error = bind_object(ctx, other, flags);

	sf_unlock(ctx->ep->domain);
	return error;
}

void sf_ctx_unbind(struct sf_ctx *ctx)
{
	if (ctx->tx.cq)
		ctx->tx.cq->refcount--;
	if (ctx->rx.cq)
		ctx->rx.cq->refcount--;
	ctx->tx.cq = ctx->rx.cq = NULL;
	for (size_t i = 0; i < SF_EVENT_COUNT; i++) {
		if (ctx->cntrs[i])
			ctx->cntrs[i]->refcount--;
		ctx->cntrs[i] = NULL;
	}
}

int sf_ctx_enable(struct sf_ctx *ctx)
{
	struct sf_ep *ep = ctx->ep;
	bool reports = ctx->tx.cq || ctx->rx.cq || ctx->fid.fid.fclass != FI_CLASS_EP;

	for (size_t i = 0; i < SF_EVENT_COUNT; i++)
		reports |= ctx->cntrs[i] != NULL;
	if (!reports)
		return sf_warn_error(FI_ENOCQ, "the endpoint has neither a CQ nor a counter");
	/* Contexts are exempt, because programs enable them before they bind the endpoint's AV. */
	if (!ep->av && !ep->cm && ctx == &ep->self)
		return sf_warn_error(FI_ENOAV, "the endpoint has no address vector");
	if (!ep->eq && ep->domain->eq)
		bind_eq(ep, ep->domain->eq);
	if (!ep->eq && ep->cm)
		return sf_warn_error(FI_ENOEQ, "the endpoint has no event queue");
	ctx->enabled = true;
	return 0;
}

static int access_op_flags(struct sf_ctx *ctx, uint64_t *flags, bool sets)
{
	bool transmits = *flags & FI_TRANSMIT;
	struct sf_queue *queue = transmits ? &ctx->tx : &ctx->rx;

	if (transmits == !!(*flags & FI_RECV))
		return sf_warn_error(FI_EINVAL,
				     "the flags must hold either FI_TRANSMIT or FI_RECV");
	if (sets)
		queue->op_flags = *flags & (transmits ? SF_TX_OP_FLAGS : SF_RX_OP_FLAGS);
	else
		*flags = queue->op_flags;
	return 0;
}

int sf_ctx_control(struct fid *fid, int command, void *arg)
{
	struct sf_ctx *ctx = (struct sf_ctx *)fid;
	int result = -FI_ENOSYS;

	if (sf_domain_check_owner(ctx->ep->domain))
		return -FI_EOPBADSTATE;
	sf_lock(ctx->ep->domain);
	if (command == FI_ENABLE)
		result = sf_ctx_enable(ctx);
	else if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
		result = arg ? access_op_flags(ctx, arg, command == FI_SETOPSFLAG) : -FI_EINVAL;
	sf_unlock(ctx->ep->domain);
	return result;
}
