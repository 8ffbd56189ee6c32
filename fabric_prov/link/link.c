/* What all links share: the verbs CQ, the tx_entries and the table of peers. */
#include "fabric_prov/link/link.h"

#define POLL_BATCH 16
#define CQ_ENTRIES (SF_LINK_TX_ENTRIES + 2 * SF_LINK_RECEIVES)

const struct sf_link_ops *sf_link_select_ops(const struct sf_device *device, enum fi_ep_type type)
{
	if (type == FI_EP_DGRAM)
		return &sf_dgram_link;
	if (type != FI_EP_RDM)
		return NULL;
	if (SN_HAS_LIBEFA && device->has_srd)
		return &sf_srd_link;
	return device->attr.max_srq ? &sf_rc_link : NULL;
}

struct ibv_ah_attr sf_link_ah_attr(const struct sf_link *link, const struct sf_name *name)
{
	const struct sf_device *device = link->domain->device;
	struct ibv_ah_attr attr = {
		.grh = { .sgid_index = device->gid_index, .hop_limit = 64 },
		.dlid = name->lid,
		.is_global =
			device->port_attr.link_layer != IBV_LINK_LAYER_INFINIBAND || !name->lid,
		.port_num = device->port,
	};

	memcpy(attr.grh.dgid.raw, name->gid, sizeof(name->gid));
	return attr;
}

static struct sf_link_peer **bucket_of(struct sf_link *link, const struct sf_name *name)
{
	return &link->buckets[(name->qkey ^ name->qpn) % SF_LINK_PEER_BUCKETS];
}

void sf_link_add_peer(struct sf_link *link, struct sf_link_peer *peer, const struct sf_name *name,
		      void *context)
{
	peer->context = context;
	peer->name = *name;
	peer->next_in_bucket = *bucket_of(link, name);
	*bucket_of(link, name) = peer;
}

void sf_link_remove_peer(struct sf_link *link, struct sf_link_peer *peer)
{
	struct sf_link_peer **slot = bucket_of(link, &peer->name);

	link->ops->release_peer(link, peer);
	while (*slot != peer)
		slot = &(*slot)->next_in_bucket;
	*slot = peer->next_in_bucket;
}

struct sf_link_peer *sf_link_find_peer(struct sf_link *link, const struct sf_name *name)
{
	struct sf_link_peer *peer = *bucket_of(link, name);

	while (peer && !sf_name_equal(&peer->name, name))
		peer = peer->next_in_bucket;
	return peer;
}

struct sf_link_peer *sf_link_accept_peer(struct sf_link *link, const struct sf_name *name)
{
	return sf_link_find_peer(link, name) ?: link->callbacks->create_peer(link->context, name);
}

struct sf_tx_entry *sf_link_alloc_tx_entry(struct sf_link *link, size_t reserve)
{
	if (link->free_count <= reserve)
		return NULL;

	/*
	 * Take the entry that was freed last, because its buffer is likely to be in the CPU's
	 * cache.
	 */
	struct sf_tx_entry *entry =
		SF_CONTAINER_OF(link->free_tx_entries.prev, struct sf_tx_entry, node);

	sf_list_remove(&entry->node);
	link->free_count--;
	entry->wr.completed = sf_link_tx_completed;
	return entry;
}

void sf_link_free_tx_entry(struct sf_link *link, struct sf_tx_entry *entry)
{
	sf_list_append(&link->free_tx_entries, &entry->node);
	link->free_count++;
}

/* RC reports a lost peer with the first two statuses, and SRD with the other three. */
static bool means_peer_lost(enum ibv_wc_status status)
{
	return status == IBV_WC_RETRY_EXC_ERR || status == IBV_WC_WR_FLUSH_ERR ||
	       status == IBV_WC_RESP_TIMEOUT_ERR || status == IBV_WC_REM_ABORT_ERR ||
	       status == SF_WC_NO_SUCH_QP;
}

void sf_link_tx_completed(struct sf_link *link, struct sf_wr *wr, const struct ibv_wc *wc)
{
	enum sf_err err = SF_OK;

	if (means_peer_lost(wc->status)) {
		err = SF_PEER_LOST;
	} else if (wc->status) {
		sf_warn("QP 0x%x: %s", wc->qp_num, ibv_wc_status_str(wc->status));
		err = SF_DEVICE_ERROR;
	}
	link->callbacks->tx_completed(sf_tx_entry_of(wr), err);
}

int sf_link_poll(struct sf_link *link)
{
	struct ibv_wc wcs[POLL_BATCH];
	int count = ibv_poll_cq(link->cq, POLL_BATCH, wcs);

	if (count < 0)
		sf_warn("ibv_poll_cq returned %d, so the endpoint can no longer be used", count);
	for (int i = 0; i < count; i++) {
		struct sf_wr *wr = (struct sf_wr *)(uintptr_t)wcs[i].wr_id;

		wr->completed(link, wr, &wcs[i]);
	}
	return count;
}

void sf_link_repost_receive(struct sf_link *link, struct sf_wr *wr, sf_receive_poster *post)
{
	if (!post(link, wr))
		return;
	link->refused[link->refused_count++] = (struct sf_refused_receive){ wr, post };
	sf_domain_wake_thread(link->domain);
}

bool sf_link_run_timers(struct sf_link *link, uint64_t now_ns)
{
	for (; link->refused_count; link->refused_count--) {
		const struct sf_refused_receive *last = &link->refused[link->refused_count - 1];

		if (last->post(link, last->wr))
			break;
	}
	return link->ops->run_timers(link, now_ns) || link->refused_count;
}

static int create_tx_entries(struct sf_link *link, size_t entry_bytes)
{
	int error = sf_pool_open(&link->sends, link->domain->pd, SF_LINK_TX_ENTRIES,
				 link->ops->headroom_bytes + link->packet_bytes);

	if (error)
		return error;
	link->tx_entries = calloc(SF_LINK_TX_ENTRIES, entry_bytes);
	if (!link->tx_entries)
		return -FI_ENOMEM;
	for (size_t i = 0; i < SF_LINK_TX_ENTRIES; i++) {
		struct sf_tx_entry *entry = (void *)(link->tx_entries + i * entry_bytes);

		entry->wr.buffer = sf_pool_buffer(&link->sends, i);
		sf_link_free_tx_entry(link, entry);
	}
	return 0;
}

static int open_resources(struct sf_link *link, const struct sf_link_attr *attr)
{
	struct sf_domain *domain = link->domain;

	link->cq = ibv_create_cq(domain->verbs, CQ_ENTRIES, NULL, domain->channel, 0);
	/* Early EFA devices have no completion events. */
	if (!link->cq && errno == EOPNOTSUPP)
		link->cq = ibv_create_cq(domain->verbs, CQ_ENTRIES, NULL, NULL, 0);
	if (!link->cq)
		return sf_warn_errno("create a CQ");
	return create_tx_entries(link, attr->tx_entry_bytes) ?: link->ops->open(link);
}

int sf_link_open(const struct sf_link_ops *ops, struct sf_domain *domain,
		 const struct sf_link_attr *attr, struct sf_link **out)
{
	struct sf_link *link = calloc(1, ops->link_bytes);

	if (!link)
		return -FI_ENOMEM;
	link->ops = ops;
	link->domain = domain;
	link->callbacks = attr->callbacks;
	link->context = attr->context;
	link->rx_count = attr->rx_count;
	link->packet_bytes = ops->packet_bytes(domain->device, attr->max_header_bytes);
	sf_list_init(&link->free_tx_entries);

	int error = open_resources(link, attr);

	if (error)
		sf_link_close(link);
	else
		*out = link;
	return error;
}

void sf_link_close(struct sf_link *link)
{
	link->ops->close(link);
	if (link->cq)
		sf_warn_if(ibv_destroy_cq(link->cq), "destroy a CQ");
	sf_pool_close(&link->sends);
	free(link->tx_entries);
	free(link);
}
