/* Hints. The core leaves all matching to the provider. */
#include <rdma/fi_domain.h>

#include "fabric_prov/info.h"

#define MESSAGE_MODIFIERS (FI_SEND | FI_RECV)
#define RMA_MODIFIERS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define KINDS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)
#define TX_ONLY (FI_SEND | FI_READ | FI_WRITE | FI_FENCE | FI_NAMED_RX_CTX)
#define RX_ONLY                                                                          \
	(FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_MULTI_RECV | \
	 FI_SOURCE | FI_RMA_EVENT)

/* Every other bit set: 64 fields of one bit, so any mask is allowed. */
#define ANY_TAG_FORMAT UINT64_C(0xaaaaaaaaaaaaaaaa)

/* At the level info, where the core's providers log theirs: a probe is no mistake. */
#define misfit(format, ...)                                                            \
	({                                                                             \
		sf_log(FI_LOG_INFO, "%s %s: hint " format, most->domain_attr->name,    \
		       most->ep_attr->type == FI_EP_RDM ? "FI_EP_RDM" : "FI_EP_DGRAM", \
		       __VA_ARGS__);                                                   \
		false;                                                                 \
	})

static bool at_most(const struct fi_info *most, const char *field, size_t hint, size_t limit)
{
	return hint <= limit || misfit("%s is %zu, above the maximum of %zu", field, hint, limit);
}

/* The number too, since libfabric has no name for some bits. */
static bool within(const struct fi_info *most, const char *field, uint64_t hint, uint64_t bits,
		   enum fi_type type)
{
	uint64_t excess = hint & ~bits;

	return !excess || misfit("%s has [%s] (0x%" PRIx64 "), which is not supported", field,
				 sf_names(&excess, type), excess);
}

static bool same(const struct fi_info *most, const char *field, uint32_t hint, uint32_t ours,
		 enum fi_type type)
{
	return !hint || hint == ours ||
	       misfit("%s is %s, which is not supported", field, sf_names(&hint, type));
}

static bool named(const struct fi_info *most, const char *field, const char *hint, const char *ours)
{
	return !hint || !strcmp(hint, ours) || misfit("%s is %s, not %s", field, hint, ours);
}

#define CHECK(rule, field, ...) rule(most, #field, hints->field, most->field, ##__VA_ARGS__)

static bool tx_fits(const struct fi_info *hints, const struct fi_info *most)
{
	return CHECK(within, tx_attr->caps, FI_TYPE_CAPS) &&
	       CHECK(within, tx_attr->op_flags, FI_TYPE_OP_FLAGS) &&
	       CHECK(within, tx_attr->msg_order, FI_TYPE_MSG_ORDER) &&
	       CHECK(within, tx_attr->comp_order, FI_TYPE_MSG_ORDER) &&
	       CHECK(at_most, tx_attr->inject_size) && CHECK(at_most, tx_attr->size) &&
	       CHECK(at_most, tx_attr->iov_limit) && CHECK(at_most, tx_attr->rma_iov_limit);
}

static bool rx_fits(const struct fi_info *hints, const struct fi_info *most)
{
	return CHECK(within, rx_attr->caps, FI_TYPE_CAPS) &&
	       CHECK(within, rx_attr->op_flags, FI_TYPE_OP_FLAGS) &&
	       CHECK(within, rx_attr->msg_order, FI_TYPE_MSG_ORDER) &&
	       CHECK(within, rx_attr->comp_order, FI_TYPE_MSG_ORDER) &&
	       CHECK(at_most, rx_attr->size) && CHECK(at_most, rx_attr->iov_limit);
}

static bool ep_fits(const struct fi_info *hints, const struct fi_info *most)
{
	return CHECK(same, ep_attr->type, FI_TYPE_EP_TYPE) &&
	       CHECK(same, ep_attr->protocol, FI_TYPE_PROTOCOL) &&
	       CHECK(at_most, ep_attr->protocol_version) && CHECK(at_most, ep_attr->max_msg_size) &&
	       CHECK(at_most, ep_attr->max_order_raw_size) &&
	       CHECK(at_most, ep_attr->max_order_war_size) &&
	       CHECK(at_most, ep_attr->max_order_waw_size) && CHECK(at_most, ep_attr->tx_ctx_cnt) &&
	       CHECK(at_most, ep_attr->rx_ctx_cnt) && CHECK(at_most, ep_attr->auth_key_size);
}

static bool domain_fits(const struct fi_info *hints, const struct fi_info *most)
{
#if FI_MAJOR_VERSION >= 2
	if (!CHECK(at_most, domain_attr->max_ep_auth_key) ||
	    !CHECK(at_most, domain_attr->max_group_id))
		return false;
#endif
	return CHECK(named, domain_attr->name) && CHECK(within, domain_attr->caps, FI_TYPE_CAPS) &&
	       CHECK(at_most, domain_attr->mr_key_size) &&
	       CHECK(at_most, domain_attr->cq_data_size) && CHECK(at_most, domain_attr->cq_cnt) &&
	       CHECK(at_most, domain_attr->ep_cnt) && CHECK(at_most, domain_attr->tx_ctx_cnt) &&
	       CHECK(at_most, domain_attr->rx_ctx_cnt) &&
	       CHECK(at_most, domain_attr->max_ep_tx_ctx) &&
	       CHECK(at_most, domain_attr->max_ep_rx_ctx) &&
	       CHECK(at_most, domain_attr->max_ep_stx_ctx) &&
	       CHECK(at_most, domain_attr->max_ep_srx_ctx) &&
	       CHECK(at_most, domain_attr->cntr_cnt) && CHECK(at_most, domain_attr->mr_iov_limit) &&
	       CHECK(at_most, domain_attr->mr_cnt) && CHECK(at_most, domain_attr->auth_key_size);
}

bool sf_hints_fit(const struct fi_info *hints, const struct fi_info *most)
{
	return (!hints->ep_attr || ep_fits(hints, most)) && CHECK(within, caps, FI_TYPE_CAPS) &&
	       CHECK(same, addr_format, FI_TYPE_ADDR_FORMAT) &&
	       (!hints->tx_attr || tx_fits(hints, most)) &&
	       (!hints->rx_attr || rx_fits(hints, most)) &&
	       (!hints->domain_attr || domain_fits(hints, most)) &&
	       (!hints->fabric_attr || CHECK(named, fabric_attr->name));
}

uint64_t sf_caps_with_modifiers(uint64_t caps)
{
	if (!(caps & KINDS))
		caps |= KINDS;
	if (caps & (FI_MSG | FI_TAGGED) && !(caps & MESSAGE_MODIFIERS))
		caps |= MESSAGE_MODIFIERS;
	if (caps & (FI_RMA | FI_ATOMIC) && !(caps & RMA_MODIFIERS))
		caps |= RMA_MODIFIERS;
	return caps;
}

/* We need no mode, and follow the two fixed ones of the API before 1.5. */
static int grant_mr_mode(uint32_t version, int asked)
{
	if (asked == SF_MR_BASIC || asked == SF_MR_SCALABLE)
		return asked;
	return version < FI_VERSION(1, 5) ? SF_MR_SCALABLE : 0;
}

#define HINT(attr, field) (hints && hints->attr ? hints->attr->field : 0)
#define GRANT(attr, field, otherwise) (info->attr->field = HINT(attr, field) ?: (otherwise))

static void apply_to_queues(const struct fi_info *hints, struct fi_info *info)
{
	info->tx_attr->caps = info->caps & ~(RX_ONLY | SF_COMM_CAPS);
	info->rx_attr->caps = info->caps & ~(TX_ONLY | SF_COMM_CAPS);
	info->tx_attr->mode = info->rx_attr->mode = info->mode;
	GRANT(tx_attr, op_flags, 0);
	GRANT(rx_attr, op_flags, 0);
	GRANT(tx_attr, size, SF_DEFAULT_TX_SIZE);
	GRANT(rx_attr, size, SF_DEFAULT_RX_SIZE);
	GRANT(tx_attr, iov_limit, SF_DEFAULT_IOV);
	GRANT(rx_attr, iov_limit, SF_DEFAULT_IOV);
	GRANT(tx_attr, rma_iov_limit, MIN(info->tx_attr->rma_iov_limit, SF_DEFAULT_IOV));
}

static void apply_to_domain(uint32_t version, const struct fi_info *hints, struct fi_info *info)
{
	GRANT(domain_attr, threading, FI_THREAD_SAFE);
	GRANT(domain_attr, control_progress, FI_PROGRESS_AUTO);
	GRANT(domain_attr, data_progress, FI_PROGRESS_AUTO);
	GRANT(domain_attr, resource_mgmt, FI_RM_ENABLED);
	GRANT(domain_attr, av_type, FI_AV_UNSPEC);
	info->domain_attr->mr_mode = grant_mr_mode(version, HINT(domain_attr, mr_mode));
	if (sf_settings.strict_hints && hints && !HINT(domain_attr, cq_data_size) &&
	    !(hints->caps & FI_RMA_EVENT))
		info->domain_attr->cq_data_size = 0;
}

void sf_hints_apply(uint32_t version, const struct fi_info *hints, struct fi_info *info)
{
	uint64_t asked = hints ? hints->caps : 0;

	if (asked)
		info->caps &= sf_caps_with_modifiers(asked) | HINT(tx_attr, caps) |
			      HINT(rx_attr, caps) | SF_COMM_CAPS;
	if (info->ep_attr->type == FI_EP_DGRAM && hints && hints->mode & FI_MSG_PREFIX) {
		info->mode = FI_MSG_PREFIX;
		info->ep_attr->msg_prefix_size = SF_PREFIX_BYTES;
	}
	GRANT(ep_attr, mem_tag_format, ANY_TAG_FORMAT);
	GRANT(ep_attr, tx_ctx_cnt, 1);
	GRANT(ep_attr, rx_ctx_cnt, 1);
	apply_to_queues(hints, info);
	apply_to_domain(version, hints, info);
}
