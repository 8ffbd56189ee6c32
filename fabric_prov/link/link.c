/* What all links share: the verbs CQ and the table of peers. */
#include "fabric_prov/link/link.h"

#include <unistd.h>

#include "fabric_prov/common/mr_cache.h"
#include "fabric_prov/common/worker.h"

#define POLL_BATCH 16
#define CQ_ENTRIES (SF_LINK_TX_ENTRIES + SF_LINK_RECEIVES)

const struct sf_link_ops *sf_link_select_ops(const struct sf_device *device, enum fi_ep_type type)
{
	if (type == FI_EP_DGRAM)
		return &sf_dgram_link;
	if (type != FI_EP_RDM && type != FI_EP_MSG)
		return NULL;
	if (device->has_srd)
		return &sf_srd_link;
	return device->attr.max_srq ? &sf_rc_link : NULL;
}

void sf_link_add_peer(struct sf_link *link, struct sf_link_peer *peer, const struct sf_name *name,
		      void *context)
{
	peer->context = context;
	peer->name = *name;
	sf_list_init(&peer->wait_node);
	sf_hash_add(&link->peers, &peer->hash_node, sf_name_key(name));
}

void sf_link_rename_peer(struct sf_link *link, struct sf_link_peer *peer,
			 const struct sf_name *name)
{
	sf_hash_remove(&link->peers, &peer->hash_node);
	sf_link_add_peer(link, peer, name, peer->context);
}

void sf_link_remove_peer(struct sf_link *link, struct sf_link_peer *peer)
{
	link->ops->release_peer(link, peer);
	sf_hash_remove(&link->peers, &peer->hash_node);
}

struct sf_link_peer *sf_link_find_peer(struct sf_link *link, const struct sf_name *name)
{
	uint64_t key = sf_name_key(name);

	sf_hash_for_each(struct sf_link_peer, peer, &link->peers, key, hash_node)
		if (sf_name_equal(&peer->name, name))
			return peer;
	return NULL;
}

struct sf_link_peer *sf_link_accept_peer(struct sf_link *link, const struct sf_name *name)
{
	return sf_link_find_peer(link, name) ?: link->callbacks->create_peer(link->context, name);
}

/*
 * The position grows by one with each completion, and by a whole CQ whenever the CQ is found empty.
 * So the mark is reached at the next empty poll, and also on a link that is never idle.
 */
uint64_t sf_link_cq_mark(const struct sf_link *link)
{
	return link->cq_position + CQ_ENTRIES;
}

int sf_link_poll(struct sf_link *link)
{
	if (link->is_broken)
		return -1;

	struct ibv_wc wcs[POLL_BATCH];
	int count = ibv_poll_cq(link->cq, POLL_BATCH, wcs);

	if (count < 0) {
		sf_warn("ibv_poll_cq returned %d, so the endpoint can no longer be used", count);
		return count;
	}
	link->cq_position += count ?: CQ_ENTRIES;
	for (int i = 0; i < count; i++) {
		struct sf_wr *wr = (struct sf_wr *)(uintptr_t)wcs[i].wr_id;

		wr->completed(link, wr, &wcs[i]);
	}
	if (count)
		sf_link_resume_peers(link);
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
	bool has_timer = link->ops->run_timers(link, now_ns);

	for (; link->refused_count; link->refused_count--) {
		const struct sf_refused_receive *last = &link->refused[link->refused_count - 1];

		if (last->post(link, last->wr))
			break;
	}
	/* A timer may have freed tx_entries without any completion. */
	sf_link_resume_peers(link);
	return has_timer || link->refused_count || link->is_broken;
}

static int open_resources(struct sf_link *link, const struct sf_link_attr *attr)
{
	struct sf_domain *domain = link->domain;

	link->cq = ibv_create_cq(domain->verbs, CQ_ENTRIES, link, domain->channel, 0);
	/* Early EFA devices have no completion events. */
	if (!link->cq && errno == EOPNOTSUPP)
		link->cq = ibv_create_cq(domain->verbs, CQ_ENTRIES, link, NULL, 0);
	if (!link->cq)
		return sf_warn_errno("create a CQ");
	return sf_link_create_tx_entries(link, attr->tx_entry_bytes) ?: link->ops->open(link);
}

static int try_to_open(const struct sf_link_ops *ops, struct sf_domain *domain,
		       const struct sf_link_attr *attr, struct sf_link **out)
{
	struct sf_link *link = calloc(1, ops->link_bytes);

	if (!link)
		return -FI_ENOMEM;
	link->ops = ops;
	link->domain = domain;
	link->callbacks = attr->callbacks;
	link->context = attr->context;
	link->presence_fd = -1;
	link->tclass = attr->tclass;
	link->rx_count = attr->rx_count;
	link->packet_bytes = ops->packet_bytes(domain->device, attr->max_header_bytes);
	sf_hash_init(&link->peers);
	sf_hash_init(&link->hosts);
	sf_list_append(&domain->links, &link->node);

	int error = open_resources(link, attr);

	if (error)
		sf_link_close(link);
	else
		*out = link;
	return error;
}

int sf_link_open(const struct sf_link_ops *ops, struct sf_domain *domain,
		 const struct sf_link_attr *attr, struct sf_link **out)
{
	int error = try_to_open(ops, domain, attr, out);

	return error == -FI_ENOMEM && sf_mr_cache_trim(domain) ? try_to_open(ops, domain, attr, out)
							       : error;
}

void sf_link_close(struct sf_link *link)
{
	link->has_stopped = true;
	sf_list_remove(&link->node);
	sf_workers_await(link->domain, &link->job_count);
	link->ops->close(link);
	if (link->presence_fd >= 0)
		close(link->presence_fd);
	if (link->cq)
		sf_warn_if(ibv_destroy_cq(link->cq), "destroy a CQ");
	for (size_t i = 0; i < SF_TX_SIZE_COUNT; i++) {
		sf_pool_close(&link->tx_pools[i].buffers);
		free(link->tx_pools[i].entries);
	}
	free(link);
}
