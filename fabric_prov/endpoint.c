/* Opening and closing endpoints and their contexts, and their options. */
#include "fabric_prov/connect.h"
#include "fabric_prov/context.h"
#include "fabric_prov/info.h"
#include "fabric_prov/objects.h"

#define MAX_DSCP 63

static bool is_scalable(const struct sf_ep *ep)
{
	return ep->self.fid.fid.fclass == FI_CLASS_SEP;
}

/* Mark @ctx as closed, cancel its receives, and send what its peers are still waiting for. */
static void shut_down_context(struct sf_ctx *ctx)
{
	ctx->is_open = ctx->enabled = false;
	sf_target_flush_delayed_dones(ctx);
	sf_ctx_unbind(ctx);
	sf_match_drop_receives(ctx, SF_CANCELED);
	sf_inject_flush_send(ctx->ep);
}

static int close_endpoint(struct fid *fid)
{
	struct sf_ep *ep = (struct sf_ep *)fid;
	struct sf_domain *domain = ep->domain;

	if (domain->is_inherited)
		return 0;
	for (size_t i = 0; is_scalable(ep) && i < ep->tx_count + ep->rx_count; i++)
		if (ep->tx[i].is_open)
			return sf_warn_error(FI_EBUSY,
					     "a context of the scalable endpoint is still open");
	sf_lock(domain);
	shut_down_context(&ep->self);
	sf_peers_disconnect(ep);
	sf_eq_unbind(ep->eq, fid);
	if (ep->av)
		ep->av->refcount--;
	ep->eq = NULL;
	ep->av = NULL;
	sf_ep_release(ep);
	domain->refcount--;
	sf_unlock(domain);
	return 0;
}

/* The context's memory stays with the endpoint, because it still holds unexpected messages. */
static int close_context(struct fid *fid)
{
	struct sf_ctx *ctx = (struct sf_ctx *)fid;

	if (ctx->ep->domain->is_inherited)
		return 0;
	sf_lock(ctx->ep->domain);
	shut_down_context(ctx);
	sf_peers_drain_context(ctx);
	sf_unlock(ctx->ep->domain);
	return 0;
}

static struct fi_ops endpoint_fid_ops = SF_FID_OPS(close_endpoint, sf_ctx_bind, sf_ctx_control);
static struct fi_ops context_fid_ops = SF_FID_OPS(close_context, sf_ctx_bind, sf_ctx_control);

static int open_context(struct sf_ep *ep, int index, bool transmits, const void *attr,
			struct fid_ep **out, void *context)
{
	size_t count = transmits ? ep->tx_count : ep->rx_count;

	if (!is_scalable(ep))
		return sf_warn_error(FI_ENOSYS, "only a scalable endpoint has contexts");
	if (index < 0 || (size_t)index >= count)
		return sf_warn_error(FI_EINVAL, "there is no context %d among %zu", index, count);

	struct sf_ctx *ctx = transmits ? &ep->tx[index] : &ep->rx[index];
	int error;

	sf_lock(ep->domain);
	if (ctx->is_open)
		error = sf_warn_error(FI_EBUSY, "context %d is open already", index);
	else
		error = transmits ? sf_ctx_set_tx(ctx, attr) : sf_ctx_set_rx(ctx, attr);
	if (!error) {
		ctx->is_open = true;
		ctx->fid.fid.context = context;
		*out = &ctx->fid;
	}
	sf_unlock(ep->domain);
	return error;
}

static int open_tx_context(struct fid_ep *fid, int index, struct fi_tx_attr *attr,
			   struct fid_ep **out, void *context)
{
	struct sf_ep *ep = ((struct sf_ctx *)fid)->ep;

	return open_context(ep, index, true, attr ?: &ep->tx_attr, out, context);
}

static int open_rx_context(struct fid_ep *fid, int index, struct fi_rx_attr *attr,
			   struct fid_ep **out, void *context)
{
	struct sf_ep *ep = ((struct sf_ctx *)fid)->ep;

	return open_context(ep, index, false, attr ?: &ep->rx_attr, out, context);
}

static ssize_t ep_cancel(fid_t fid, void *context)
{
	struct sf_ctx *ctx = (struct sf_ctx *)fid;

	if (sf_domain_check_owner(ctx->ep->domain))
		return -FI_EOPBADSTATE;
	sf_lock(ctx->ep->domain);
	sf_match_cancel(ctx, context);
	sf_unlock(ctx->ep->domain);
	return 0;
}

static int ep_getopt(fid_t fid, int level, int name, void *value, size_t *len)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return ((struct sf_ctx *)fid)->ep->cm
			       ? sf_getopt_cm_data_size(fid, level, name, value, len)
			       : -FI_ENOPROTOOPT;
	return sf_copy_out(value, len, &((struct sf_ctx *)fid)->min_multi_recv, sizeof(size_t))
		       ? 0
		       : -FI_ETOOSMALL;
}

static int ep_setopt(fid_t fid, int level, int name, const void *value, size_t len)
{
	struct sf_ctx *ctx = (struct sf_ctx *)fid;
	struct sf_ep *ep = ctx->ep;

	if (level != FI_OPT_ENDPOINT || name != FI_OPT_MIN_MULTI_RECV)
		return -FI_ENOPROTOOPT;
	if (len != sizeof(size_t))
		return sf_warn_error(FI_EINVAL, "FI_OPT_MIN_MULTI_RECV takes a size_t");
	sf_lock(ep->domain);
	memcpy(&ctx->min_multi_recv, value, len);
	for (size_t i = 0; ctx == &ep->self && i < ep->rx_count; i++)
		ep->rx[i].min_multi_recv = ctx->min_multi_recv;
	sf_unlock(ep->domain);
	return 0;
}

static ssize_t size_left(struct sf_ctx *ctx, const struct sf_queue *queue)
{
	sf_lock(ctx->ep->domain);

	ssize_t left = ctx->enabled ? (ssize_t)(queue->size - queue->used) : -FI_EOPBADSTATE;

	sf_unlock(ctx->ep->domain);
	return left;
}

static ssize_t rx_size_left(struct fid_ep *fid)
{
	return size_left((struct sf_ctx *)fid, &((struct sf_ctx *)fid)->rx);
}

static ssize_t tx_size_left(struct fid_ep *fid)
{
	return size_left((struct sf_ctx *)fid, &((struct sf_ctx *)fid)->tx);
}

struct fi_ops_ep sf_ep_ops = {
	.size = sizeof(sf_ep_ops),
	.cancel = ep_cancel,
	.getopt = ep_getopt,
	.setopt = ep_setopt,
	.tx_ctx = open_tx_context,
	.rx_ctx = open_rx_context,
	.rx_size_left = rx_size_left,
	.tx_size_left = tx_size_left,
};

/* A scalable endpoint's contexts follow it in memory, with the transmit contexts first. */
static struct sf_ep *allocate_endpoint(const struct fi_ep_attr *attr, bool scalable)
{
	size_t tx_count = attr->tx_ctx_cnt ?: 1, rx_count = attr->rx_ctx_cnt ?: 1;
	size_t extra = scalable ? tx_count + rx_count : 0;
	struct sf_ep *ep = calloc(1, sizeof(*ep) + extra * sizeof(struct sf_ctx));

	if (!ep)
		return NULL;
	ep->lookup_socket = SF_NO_WATCH;
	ep->tx_count = scalable ? tx_count : 1;
	ep->rx_count = scalable ? rx_count : 1;
	ep->tx = scalable ? (struct sf_ctx *)(ep + 1) : &ep->self;
	ep->rx = scalable ? ep->tx + tx_count : &ep->self;
	sf_list_init(&ep->peers);
	sf_hash_init(&ep->peers_by_service);
	sf_list_init(&ep->lookups);
	sf_ctx_init(&ep->self, ep, scalable ? FI_CLASS_SEP : FI_CLASS_EP, &endpoint_fid_ops);
	ep->self.is_open = true;
	for (size_t i = 0; i < extra; i++)
		sf_ctx_init(&ep->tx[i], ep, i < tx_count ? FI_CLASS_TX_CTX : FI_CLASS_RX_CTX,
			    &context_fid_ops);
	return ep;
}

static int apply_attributes(struct sf_ep *ep, const struct fi_info *info)
{
	if (info->tx_attr)
		ep->tx_attr = *info->tx_attr;
	if (info->rx_attr)
		ep->rx_attr = *info->rx_attr;
	ep->caps = sf_caps_with_modifiers(info->caps);
	if (ep->cm)
		ep->caps &= ~(FI_DIRECTED_RECV | FI_SOURCE);
	if (!(ep->caps & FI_SOURCE))
		ep->caps &= ~FI_SOURCE_ERR;
	ep->has_cq_data = !info->domain_attr || info->domain_attr->cq_data_size;
	if (info->ep_attr->type == FI_EP_DGRAM && info->mode & FI_MSG_PREFIX)
		ep->prefix_bytes = SF_PREFIX_BYTES;

	int error =
		sf_ctx_set_tx(&ep->self, &ep->tx_attr) ?: sf_ctx_set_rx(&ep->self, &ep->rx_attr);

	if (is_scalable(ep))
		ep->self.tx.size = ep->self.rx.size = 0;
	return error;
}

/* Derive the endpoint's largest eager, injected and whole message from its link. */
static int set_size_limits(struct sf_ep *ep)
{
	bool reliable = ep->link->ops->reliable;

	ep->eager_bytes = ep->link->packet_bytes -
			  (reliable ? SF_MAX_HEADER_BYTES : sizeof(struct sf_header));
	ep->max_message_bytes = reliable ? SF_MAX_MESSAGE_BYTES : ep->eager_bytes;
	ep->inject_bytes = reliable ? SF_INJECT_BYTES : ep->eager_bytes;
	if (!reliable)
		ep->caps &= ~(FI_RMA | FI_ATOMIC);
	if (ep->tx_attr.inject_size > ep->inject_bytes)
		return sf_warn_error(FI_EINVAL,
				     "tx_attr->inject_size is %zu, above the maximum of %zu",
				     ep->tx_attr.inject_size, ep->inject_bytes);
	ep->inject_bytes = ep->tx_attr.inject_size ?: ep->inject_bytes;
	return 0;
}

static int create_connection(struct sf_ep *ep, const struct fi_info *info)
{
	struct sf_domain *domain = ep->domain;

	ep->cm = malloc(sizeof(*ep->cm));
	if (!ep->cm)
		return -FI_ENOMEM;
	*ep->cm = (struct sf_cm){ .ep = ep,
				  .addr_format = sf_connected_format(info),
				  .id = ++domain->next_endpoint_id ?: ++domain->next_endpoint_id,
				  .socket = SF_NO_WATCH };
	return 0;
}

static int open_link(struct sf_ep *ep, const struct sf_link_ops *link)
{
	uint32_t tclass = ep->tx_attr.tclass ?: ep->domain->tclass;

	if (fi_tc_dscp_get(tclass) > MAX_DSCP)
		return sf_warn_error(FI_EINVAL, "tclass has the DSCP %u, above the maximum of %d",
				     fi_tc_dscp_get(tclass), MAX_DSCP);
	return sf_ep_open_link(ep, link, tclass);
}

static int init_endpoint(struct sf_ep *ep, const struct fi_info *info,
			 const struct sf_link_ops *link)
{
	int error = info->ep_attr->type == FI_EP_MSG ? create_connection(ep, info) : 0;

	if (!error)
		error = apply_attributes(ep, info);
	if (!error)
		error = open_link(ep, link);
	if (!error)
		error = set_size_limits(ep);
	return error ?: sf_ep_init_address(ep, info);
}

static int open_endpoint(struct sf_domain *domain, const struct fi_info *info, bool scalable,
			 struct fid_ep **out, void *context)
{
	const struct fi_ep_attr *attr = info ? info->ep_attr : NULL;
	const struct sf_link_ops *link =
		attr ? sf_link_select_ops(domain->device, attr->type) : NULL;

	if (sf_domain_check_owner(domain))
		return -FI_EOPBADSTATE;
	if (!link || (scalable && attr->type != FI_EP_RDM))
		return sf_warn_error(
			FI_EINVAL, "ep_attr->type is not an endpoint type that this device offers");
	if (attr->tx_ctx_cnt > SF_MAX_CONTEXTS || attr->rx_ctx_cnt > SF_MAX_CONTEXTS)
		return sf_warn_error(
			FI_EINVAL, "an endpoint has at most %d contexts each way, and none shared",
			SF_MAX_CONTEXTS);

	struct sf_ep *ep = allocate_endpoint(attr, scalable);

	if (!ep)
		return -FI_ENOMEM;
	ep->domain = domain;
	ep->self.fid.fid.context = context;
	sf_lock(domain);

	int error = init_endpoint(ep, info, link);

	sf_list_append(&domain->endpoints, &ep->node);
	if (error) {
		sf_ep_release(ep);
	} else {
		domain->refcount++;
		sf_domain_wake_thread(domain);
		*out = &ep->self.fid;
	}
	sf_unlock(domain);
	return error;
}

int sf_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out,
		     void *context)
{
	return open_endpoint((struct sf_domain *)domain, info, false, out, context);
}

int sf_scalable_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out,
		     void *context)
{
	return open_endpoint((struct sf_domain *)domain, info, true, out, context);
}
