#include "fabric_prov/describe.h"

#include "fabric_prov/link/link.h"
#include "fabric_prov/nic.h"
#include "fabric_prov/protocol/packet.h"

/* The top bit marks a protocol as specific to a provider. The low bits spell "SN". */
#define PROTOCOL_ID (1U << 31 | 0x534e)

#define MESSAGE_CAPS (FI_MSG | FI_TAGGED | FI_SEND | FI_RECV | FI_MULTI_RECV | SF_COMM_CAPS)
#define SOURCE_CAPS (FI_SOURCE | FI_SOURCE_ERR | FI_DIRECTED_RECV)
#define RELIABLE_CAPS                                                              \
	(MESSAGE_CAPS | FI_RMA | FI_ATOMIC | FI_READ | FI_WRITE | FI_REMOTE_READ | \
	 FI_REMOTE_WRITE | FI_RMA_EVENT | FI_FENCE)
#define RELIABLE_ORDER                                                                             \
	(FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS | FI_ORDER_WAR | FI_ORDER_WAW | FI_ORDER_WAS | \
	 FI_ORDER_SAR | FI_ORDER_SAW | FI_ORDER_SAS | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW |        \
	 FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW |         \
	 FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

static void describe_domain(struct fi_domain_attr *attr, const struct sf_device *device,
			    enum fi_ep_type type, size_t contexts)
{
	attr->threading = FI_THREAD_SAFE;
	attr->control_progress = attr->data_progress = FI_PROGRESS_AUTO;
	attr->resource_mgmt = FI_RM_ENABLED;
	attr->mr_key_size = attr->cq_data_size = sizeof(uint64_t);
	attr->ep_cnt = MIN(device->attr.max_cq, device->attr.max_qp / 2);
	/* Connected endpoints share a CQ, and on EFA also their QP. */
	if (type == FI_EP_MSG)
		attr->ep_cnt = device->has_srd ? UINT16_MAX : device->attr.max_qp - 1;
	attr->tx_ctx_cnt = attr->rx_ctx_cnt = attr->ep_cnt;
	attr->cq_cnt = attr->cntr_cnt = attr->mr_cnt = INT32_MAX;
	attr->max_ep_tx_ctx = attr->max_ep_rx_ctx = contexts;
	attr->mr_iov_limit = 1;
	attr->max_err_data = SF_CM_DATA_BYTES;
	attr->caps = SF_COMM_CAPS;
}

static void describe_reliable(struct fi_info *info, enum fi_ep_type type)
{
	struct fi_ep_attr *ep = info->ep_attr;

	info->caps = RELIABLE_CAPS | (type == FI_EP_RDM ? SOURCE_CAPS | FI_NAMED_RX_CTX : 0);
	info->tx_attr->msg_order = info->rx_attr->msg_order = RELIABLE_ORDER;
	info->tx_attr->op_flags = SF_TX_OP_FLAGS;
	info->tx_attr->inject_size = SF_INJECT_BYTES;
	info->tx_attr->rma_iov_limit = SF_MAX_IOV;
	ep->max_msg_size = SF_MAX_MESSAGE_BYTES;
	ep->max_order_raw_size = SF_MAX_MESSAGE_BYTES;
	ep->max_order_war_size = ep->max_order_waw_size = SF_ORDERED_BYTES;
}

static void describe_dgram(struct fi_info *info, const struct sf_device *device)
{
	info->caps = MESSAGE_CAPS | SOURCE_CAPS;
	info->tx_attr->op_flags = SF_TX_OP_FLAGS & ~(FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE);
	info->ep_attr->max_msg_size = sf_dgram_link.packet_bytes(device, sizeof(struct sf_header)) -
				      sizeof(struct sf_header);
	info->tx_attr->inject_size = info->ep_attr->max_msg_size;
}

struct fi_info *sf_describe(const struct sf_device *device, enum fi_ep_type type)
{
	struct fi_info *info = fi_allocinfo();
	size_t contexts = type == FI_EP_RDM ? SF_MAX_CONTEXTS : 1;

	if (!info)
		return NULL;
	if (type == FI_EP_DGRAM)
		describe_dgram(info, device);
	else
		describe_reliable(info, type);
	describe_domain(info->domain_attr, device, type, contexts);
	info->tx_attr->caps = info->rx_attr->caps = info->caps;
	info->tx_attr->size = info->rx_attr->size = SF_MAX_QUEUE_SIZE;
	info->tx_attr->iov_limit = info->rx_attr->iov_limit = SF_MAX_IOV;
	info->rx_attr->op_flags = SF_RX_OP_FLAGS;
	info->ep_attr->type = type;
	info->ep_attr->protocol = PROTOCOL_ID;
	info->ep_attr->protocol_version = SF_PROTOCOL_VERSION;
	info->ep_attr->tx_ctx_cnt = info->ep_attr->rx_ctx_cnt = contexts;
	info->domain_attr->name = strdup(device->name);
	info->fabric_attr->name = strdup(device->network.name);
	info->nic = sf_nic_new(device);
	if (info->domain_attr->name && info->fabric_attr->name && info->nic)
		return info;
	fi_freeinfo(info);
	return NULL;
}
