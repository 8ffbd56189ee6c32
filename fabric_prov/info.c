/* fi_getinfo(), which lists one entry for each device and endpoint type. */
#include "fabric_prov/info.h"

#include "fabric_prov/link/link.h"
#include "fabric_prov/protocol/packet.h"

/*
 * libfabric's core sets this private flag when ofi_rxm or ofi_rxd looks for a provider to run on.
 * The provider declines those queries.
 */
#define LAYERING_QUERY (1ULL << 59)

/* The top bit marks a protocol as specific to a provider. The low bits spell "SN". */
#define PROTOCOL_ID (1U << 31 | 0x534e)

#define DGRAM_CAPS                                                                               \
	(FI_MSG | FI_TAGGED | FI_SEND | FI_RECV | FI_SOURCE | FI_DIRECTED_RECV | FI_MULTI_RECV | \
	 SF_COMM_CAPS)
#define RDM_CAPS                                                                                   \
	(DGRAM_CAPS | FI_RMA | FI_ATOMIC | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE | \
	 FI_RMA_EVENT | FI_NAMED_RX_CTX | FI_FENCE)
#define RDM_ORDER                                                                                  \
	(FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS | FI_ORDER_WAR | FI_ORDER_WAW | FI_ORDER_WAS | \
	 FI_ORDER_SAR | FI_ORDER_SAW | FI_ORDER_SAS | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW |        \
	 FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW |         \
	 FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

static void describe_domain(struct fi_domain_attr *attr, const struct sf_device *device,
			    size_t contexts)
{
	attr->threading = FI_THREAD_SAFE;
	attr->control_progress = attr->data_progress = FI_PROGRESS_AUTO;
	attr->resource_mgmt = FI_RM_ENABLED;
	attr->mr_key_size = attr->cq_data_size = sizeof(uint64_t);
	attr->ep_cnt = MIN(device->attr.max_cq, device->attr.max_qp / 2);
	attr->tx_ctx_cnt = attr->rx_ctx_cnt = attr->ep_cnt;
	attr->cq_cnt = attr->cntr_cnt = attr->mr_cnt = INT32_MAX;
	attr->max_ep_tx_ctx = attr->max_ep_rx_ctx = contexts;
	attr->mr_iov_limit = 1;
	attr->caps = SF_COMM_CAPS;
}

static void describe_rdm(struct fi_info *info)
{
	struct fi_ep_attr *ep = info->ep_attr;

	info->caps = RDM_CAPS;
	info->tx_attr->msg_order = info->rx_attr->msg_order = RDM_ORDER;
	info->tx_attr->op_flags = SF_TX_OP_FLAGS;
	info->tx_attr->inject_size = SF_INJECT_BYTES;
	info->tx_attr->rma_iov_limit = SF_MAX_IOV;
	ep->max_msg_size = SF_MAX_MESSAGE_BYTES;
	ep->max_order_raw_size = SF_MAX_MESSAGE_BYTES;
	ep->max_order_war_size = ep->max_order_waw_size = SF_ORDERED_BYTES;
}

static void describe_dgram(struct fi_info *info, const struct sf_device *device)
{
	info->caps = DGRAM_CAPS;
	info->tx_attr->op_flags = SF_TX_OP_FLAGS & ~(FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE);
	info->ep_attr->max_msg_size = sf_dgram_link.packet_bytes(device, sizeof(struct sf_header)) -
				      sizeof(struct sf_header);
	info->tx_attr->inject_size = info->ep_attr->max_msg_size;
}

/*
 * Return a new entry with all capabilities and maxima of @type on @device, or NULL without memory.
 */
static struct fi_info *new_info(const struct sf_device *device, enum fi_ep_type type)
{
	struct fi_info *info = fi_allocinfo();
	size_t contexts = type == FI_EP_RDM ? SF_MAX_CONTEXTS : 1;

	if (!info)
		return NULL;
	if (type == FI_EP_RDM)
		describe_rdm(info);
	else
		describe_dgram(info, device);
	describe_domain(info->domain_attr, device, contexts);
	info->tx_attr->caps = info->rx_attr->caps = info->caps;
	info->tx_attr->size = info->rx_attr->size = SF_MAX_QUEUE_SIZE;
	info->tx_attr->iov_limit = info->rx_attr->iov_limit = SF_MAX_IOV;
	info->rx_attr->op_flags = SF_RX_OP_FLAGS;
	info->ep_attr->type = type;
	info->ep_attr->protocol = PROTOCOL_ID;
	info->ep_attr->protocol_version = SF_PROTOCOL_VERSION;
	info->ep_attr->tx_ctx_cnt = info->ep_attr->rx_ctx_cnt = contexts;
	info->domain_attr->name = strdup(device->name);
	info->fabric_attr->name = strdup(sf_provider.name);
	if (info->domain_attr->name && info->fabric_attr->name)
		return info;
	fi_freeinfo(info);
	return NULL;
}

struct query {
	uint32_t version;
	const struct fi_info *hints;
	struct sf_name source, destination;
	bool has_destination;
};

static int copy_hinted_name(struct sf_name *name, const void *addr, size_t len, const char *field)
{
	if (!addr)
		return 0;
	if (len != sizeof(*name))
		return sf_warn_error(FI_ENODATA, "hint %s is %zu, and an address has %zu bytes",
				     field, len, sizeof(*name));
	memcpy(name, addr, len);
	return 0;
}

/*
 * Fill in the source and destination of @query. @node and @service override the hinted source
 * address if @flags has FI_SOURCE, and otherwise the hinted destination.
 */
static int parse_addresses(struct query *query, const char *node, const char *service,
			   uint64_t flags)
{
	const struct fi_info *hints = query->hints;
	bool is_source = flags & FI_SOURCE, named = node || service;
	int error = 0;

	if (hints && !(named && is_source))
		error = copy_hinted_name(&query->source, hints->src_addr, hints->src_addrlen,
					 "src_addrlen");
	if (!error && hints && !(named && !is_source))
		error = copy_hinted_name(&query->destination, hints->dest_addr, hints->dest_addrlen,
					 "dest_addrlen");
	if (!error && named)
		error = sf_name_parse(node, service, flags,
				      is_source ? &query->source : &query->destination);
	query->has_destination = (named && !is_source) || (hints && hints->dest_addr);
	return error;
}

static bool duplicate_name(void **addr, size_t *len, const struct sf_name *name)
{
	*addr = malloc(sizeof(*name));
	*len = sizeof(*name);
	if (*addr)
		memcpy(*addr, name, sizeof(*name));
	return *addr;
}

/*
 * Store a new entry in @slot if @device supports @type and the hints allow it. Returns 0 or
 * -FI_ENOMEM; the caller frees a stored entry even after a failure.
 */
static int add_info_if_matching(const struct query *query, const struct sf_device *device,
				enum fi_ep_type type, struct fi_info **slot)
{
	if (!sf_link_select_ops(device, type))
		return 0;

	struct fi_info *info = new_info(device, type);

	if (!info)
		return -FI_ENOMEM;
	if (query->hints && !sf_hints_match(query->hints, info)) {
		fi_freeinfo(info);
		return 0;
	}
	*slot = info;
	sf_hints_apply(query->version, query->hints, info);
	if (!duplicate_name(&info->src_addr, &info->src_addrlen, &query->source) ||
	    (query->has_destination &&
	     !duplicate_name(&info->dest_addr, &info->dest_addrlen, &query->destination)))
		return -FI_ENOMEM;
	return 0;
}

int sf_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
	       const struct fi_info *hints, struct fi_info **info)
{
	static const enum fi_ep_type types[] = { FI_EP_RDM, FI_EP_DGRAM };
	struct query query = { .version = version, .hints = hints };
	struct fi_info *list = NULL, **tail = &list;
	size_t count;

	if (flags & LAYERING_QUERY)
		return -FI_ENODATA;
	/* Intel MPI lists the providers with the version 0. */
	if (version && version < FI_VERSION(1, 3))
		return sf_warn_error(FI_ENODATA, "the API version is below 1.3");

	const struct sf_device *devices = sf_devices(&count);
	int error = count ? parse_addresses(&query, node, service, flags) : 0;

	if (!count && sf_settings.device)
		sf_warn("FI_SOFTNIC_DEVICE is '%s', which is no usable verbs device",
			sf_settings.device);
	else if (!count)
		sf_warn("there is no usable verbs device; `softnic run` gives a program one");
	for (size_t i = 0; !error && i < count * SF_ARRAY_SIZE(types); i++) {
		error = add_info_if_matching(&query, &devices[i % count], types[i / count], tail);
		if (*tail)
			tail = &(*tail)->next;
	}
	if (error) {
		fi_freeinfo(list);
		return error;
	}
	*info = list;
	return list ? 0 : -FI_ENODATA;
}
