/* Matching a program's hints, which libfabric's core leaves entirely to the provider. */
#include <rdma/fi_domain.h>

#include "fabric_prov/info.h"

#define MESSAGE_MODIFIERS (FI_SEND | FI_RECV)
#define RMA_MODIFIERS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define TRANSFER_CAPS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)
#define TX_ONLY (FI_SEND | FI_READ | FI_WRITE | FI_FENCE | FI_NAMED_RX_CTX)
#define RX_ONLY                                                                          \
	(FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_MULTI_RECV | \
	 FI_SOURCE | FI_SOURCE_ERR | FI_RMA_EVENT)

/* Alternating bits describe 64 fields of one bit each, which allows any ignore mask. */
#define ANY_TAG_FORMAT UINT64_C(0xaaaaaaaaaaaaaaaa)

/*
 * Log why a hint fails, and evaluate to false. The level is info, as in libfabric's own providers,
 * because it is normal for a program to probe with hints that fail.
 */
#define reject_hint(format, ...)                                                           \
	({                                                                                 \
		sf_log(FI_LOG_INFO, "%s %s: hint " format, supported->domain_attr->name,   \
		       sf_tostr(&supported->ep_attr->type, FI_TYPE_EP_TYPE), __VA_ARGS__); \
		false;                                                                     \
	})

static bool is_at_most(const struct fi_info *supported, const char *field, size_t hint,
		       size_t limit)
{
	return hint <= limit ||
	       reject_hint("%s is %zu, above the maximum of %zu", field, hint, limit);
}

/* The message includes the number, because libfabric has no name for some bits. */
static bool is_subset(const struct fi_info *supported, const char *field, uint64_t hint,
		      uint64_t bits, enum fi_type type)
{
	uint64_t excess = hint & ~bits;

	return !excess || reject_hint("%s has [%s] (0x%" PRIx64 "), which is not supported", field,
				      sf_tostr(&excess, type), excess);
}

static bool is_equal(const struct fi_info *supported, const char *field, uint32_t hint,
		     uint32_t value, enum fi_type type)
{
	return !hint || hint == value ||
	       reject_hint("%s is %s, which is not supported", field, sf_tostr(&hint, type));
}

static bool is_same_name(const struct fi_info *supported, const char *field, const char *hint,
			 const char *value)
{
	return !hint || !strcmp(hint, value) || reject_hint("%s is %s, not %s", field, hint, value);
}

/* Compare @field of the hints with the same field of what is supported, by the function @rule. */
#define CHECK(rule, field, ...) \
	rule(supported, #field, hints->field, supported->field, ##__VA_ARGS__)

static bool tx_attr_matches(const struct fi_info *hints, const struct fi_info *supported)
{
	return CHECK(is_subset, tx_attr->caps, FI_TYPE_CAPS) &&
	       CHECK(is_subset, tx_attr->op_flags, FI_TYPE_OP_FLAGS) &&
	       CHECK(is_subset, tx_attr->msg_order, FI_TYPE_MSG_ORDER) &&
	       CHECK(is_subset, tx_attr->comp_order, FI_TYPE_MSG_ORDER) &&
	       CHECK(is_at_most, tx_attr->inject_size) && CHECK(is_at_most, tx_attr->size) &&
	       CHECK(is_at_most, tx_attr->iov_limit) && CHECK(is_at_most, tx_attr->rma_iov_limit);
}

static bool rx_attr_matches(const struct fi_info *hints, const struct fi_info *supported)
{
	return CHECK(is_subset, rx_attr->caps, FI_TYPE_CAPS) &&
	       CHECK(is_subset, rx_attr->op_flags, FI_TYPE_OP_FLAGS) &&
	       CHECK(is_subset, rx_attr->msg_order, FI_TYPE_MSG_ORDER) &&
	       CHECK(is_subset, rx_attr->comp_order, FI_TYPE_MSG_ORDER) &&
	       CHECK(is_at_most, rx_attr->size) && CHECK(is_at_most, rx_attr->iov_limit);
}

static bool ep_attr_matches(const struct fi_info *hints, const struct fi_info *supported)
{
	return CHECK(is_equal, ep_attr->type, FI_TYPE_EP_TYPE) &&
	       CHECK(is_equal, ep_attr->protocol, FI_TYPE_PROTOCOL) &&
	       CHECK(is_at_most, ep_attr->protocol_version) &&
	       CHECK(is_at_most, ep_attr->max_msg_size) &&
	       CHECK(is_at_most, ep_attr->max_order_raw_size) &&
	       CHECK(is_at_most, ep_attr->max_order_war_size) &&
	       CHECK(is_at_most, ep_attr->max_order_waw_size) &&
	       CHECK(is_at_most, ep_attr->tx_ctx_cnt) && CHECK(is_at_most, ep_attr->rx_ctx_cnt) &&
	       CHECK(is_at_most, ep_attr->auth_key_size);
}

static bool domain_attr_matches(const struct fi_info *hints, const struct fi_info *supported)
{
#if FI_MAJOR_VERSION >= 2
	if (!CHECK(is_at_most, domain_attr->max_ep_auth_key) ||
	    !CHECK(is_at_most, domain_attr->max_group_id))
		return false;
#endif
	return CHECK(is_same_name, domain_attr->name) &&
	       CHECK(is_subset, domain_attr->caps, FI_TYPE_CAPS) &&
	       CHECK(is_at_most, domain_attr->mr_key_size) &&
	       CHECK(is_at_most, domain_attr->cq_data_size) &&
	       CHECK(is_at_most, domain_attr->cq_cnt) && CHECK(is_at_most, domain_attr->ep_cnt) &&
	       CHECK(is_at_most, domain_attr->tx_ctx_cnt) &&
	       CHECK(is_at_most, domain_attr->rx_ctx_cnt) &&
	       CHECK(is_at_most, domain_attr->max_ep_tx_ctx) &&
	       CHECK(is_at_most, domain_attr->max_ep_rx_ctx) &&
	       CHECK(is_at_most, domain_attr->max_ep_stx_ctx) &&
	       CHECK(is_at_most, domain_attr->max_ep_srx_ctx) &&
	       CHECK(is_at_most, domain_attr->cntr_cnt) &&
	       CHECK(is_at_most, domain_attr->mr_iov_limit) &&
	       CHECK(is_at_most, domain_attr->mr_cnt) &&
	       CHECK(is_at_most, domain_attr->max_err_data) &&
	       CHECK(is_at_most, domain_attr->auth_key_size);
}

bool sf_hints_match(const struct fi_info *hints, const struct fi_info *supported)
{
	return (!hints->ep_attr || ep_attr_matches(hints, supported)) &&
	       CHECK(is_subset, caps, FI_TYPE_CAPS) &&
	       (!(hints->caps & FI_SOURCE_ERR) || hints->caps & FI_SOURCE ||
		reject_hint("caps has %s without FI_SOURCE", "FI_SOURCE_ERR")) &&
	       (hints->addr_format == FI_SOCKADDR ||
		CHECK(is_equal, addr_format, FI_TYPE_ADDR_FORMAT)) &&
	       (!hints->tx_attr || tx_attr_matches(hints, supported)) &&
	       (!hints->rx_attr || rx_attr_matches(hints, supported)) &&
	       (!hints->domain_attr || domain_attr_matches(hints, supported)) &&
	       (!hints->fabric_attr || CHECK(is_same_name, fabric_attr->name));
}

uint64_t sf_caps_with_modifiers(uint64_t caps)
{
	if (!(caps & TRANSFER_CAPS))
		caps |= TRANSFER_CAPS;
	if (caps & (FI_MSG | FI_TAGGED) && !(caps & MESSAGE_MODIFIERS))
		caps |= MESSAGE_MODIFIERS;
	if (caps & (FI_RMA | FI_ATOMIC) && !(caps & RMA_MODIFIERS))
		caps |= RMA_MODIFIERS;
	return caps;
}

/*
 * The provider needs no mode bit, but honours the two fixed modes of the API before 1.5. A program
 * that offers FI_MR_ALLOCATED lets its regions stay pinned, and is then asked for descriptors too.
 */
static int choose_mr_mode(uint32_t version, int requested)
{
	if (requested == SF_MR_BASIC || requested == SF_MR_SCALABLE)
		return requested;
	if (version < FI_VERSION(1, 5))
		return SF_MR_SCALABLE;
	return requested & FI_MR_ALLOCATED ? requested & (FI_MR_ALLOCATED | FI_MR_LOCAL) : 0;
}

/* HINT gives the value of a hint, or 0. APPLY_HINT stores it in info, or @fallback if it is 0. */
#define HINT(attr, field) (hints && hints->attr ? hints->attr->field : 0)
#define APPLY_HINT(attr, field, fallback) (info->attr->field = HINT(attr, field) ?: (fallback))

/*
 * MPI asks for tagged, directed receives. It puts no limit on them, posts one for each synchronous
 * send too, and repeats a refused call for ever.
 */
static size_t default_rx_size(const struct fi_info *hints)
{
	const uint64_t mpi_caps = FI_TAGGED | FI_DIRECTED_RECV;

	return hints && (hints->caps & mpi_caps) == mpi_caps ? SF_MAX_QUEUE_SIZE
							     : SF_DEFAULT_RX_SIZE;
}

static void apply_to_queues(const struct fi_info *hints, struct fi_info *info)
{
	info->tx_attr->caps = info->caps & ~(RX_ONLY | SF_COMM_CAPS);
	info->rx_attr->caps = info->caps & ~(TX_ONLY | SF_COMM_CAPS);
	info->tx_attr->mode = info->rx_attr->mode = info->mode;
	APPLY_HINT(tx_attr, tclass, HINT(domain_attr, tclass));
	APPLY_HINT(tx_attr, op_flags, 0);
	APPLY_HINT(rx_attr, op_flags, 0);
	APPLY_HINT(tx_attr, size, SF_DEFAULT_TX_SIZE);
	APPLY_HINT(rx_attr, size, default_rx_size(hints));
	APPLY_HINT(tx_attr, iov_limit, SF_DEFAULT_IOV);
	APPLY_HINT(rx_attr, iov_limit, SF_DEFAULT_IOV);
	APPLY_HINT(tx_attr, rma_iov_limit, MIN(info->tx_attr->rma_iov_limit, SF_DEFAULT_IOV));
}

static void apply_to_domain(uint32_t version, const struct fi_info *hints, struct fi_info *info)
{
	APPLY_HINT(domain_attr, threading, FI_THREAD_SAFE);
	APPLY_HINT(domain_attr, control_progress, FI_PROGRESS_AUTO);
	APPLY_HINT(domain_attr, data_progress, FI_PROGRESS_AUTO);
	APPLY_HINT(domain_attr, resource_mgmt, FI_RM_ENABLED);
	APPLY_HINT(domain_attr, tclass, FI_TC_UNSPEC);
	APPLY_HINT(domain_attr, av_type, FI_AV_UNSPEC);
	info->domain_attr->mr_mode = choose_mr_mode(version, HINT(domain_attr, mr_mode));
	if (sf_settings.strict_hints && hints && !HINT(domain_attr, cq_data_size) &&
	    !(hints->caps & FI_RMA_EVENT))
		info->domain_attr->cq_data_size = 0;
}

void sf_hints_apply(uint32_t version, const struct fi_info *hints, struct fi_info *info)
{
	uint64_t requested = hints ? hints->caps : 0;

	/* This capability turns successes into errors, so it is never granted unasked. */
	if (!(requested & FI_SOURCE_ERR))
		info->caps &= ~FI_SOURCE_ERR;
	if (requested)
		info->caps &= sf_caps_with_modifiers(requested) | HINT(tx_attr, caps) |
			      HINT(rx_attr, caps) | SF_COMM_CAPS;
	if (info->ep_attr->type == FI_EP_DGRAM && hints && hints->mode & FI_MSG_PREFIX) {
		info->mode = FI_MSG_PREFIX;
		info->ep_attr->msg_prefix_size = SF_PREFIX_BYTES;
	}
	APPLY_HINT(ep_attr, mem_tag_format, ANY_TAG_FORMAT);
	APPLY_HINT(ep_attr, tx_ctx_cnt, 1);
	APPLY_HINT(ep_attr, rx_ctx_cnt, 1);
	apply_to_queues(hints, info);
	apply_to_domain(version, hints, info);
}
