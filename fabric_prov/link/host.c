#include "fabric_prov/link/host.h"

#define HOP_LIMIT 64

/* The labels get the code points that RFC 4594 recommends for such traffic. */
static uint8_t dscp_of(uint32_t tclass)
{
	switch (tclass) {
	case FI_TC_SCAVENGER:
		return 8;
	case FI_TC_BULK_DATA:
		return 10;
	case FI_TC_LOW_LATENCY:
		return 18;
	case FI_TC_DEDICATED_ACCESS:
		return 46;
	case FI_TC_NETWORK_CTRL:
		return 48;
	default:
		return fi_tc_dscp_get(tclass);
	}
}

/* InfiniBand needs a GRH to leave its subnet, and on a port that asks for one. */
static bool needs_grh(const struct sf_link *link, const struct sf_name *remote)
{
	const struct sf_device *device = link->domain->device;

	return !sf_device_is_infiniband(device) || link->name.needs_grh || remote->needs_grh ||
	       memcmp(remote->gid, &device->gid, sizeof(device->gid.global.subnet_prefix)) != 0;
}

static struct ibv_ah_attr path_to(const struct sf_link *link, const struct sf_name *remote)
{
	const struct sf_device *device = link->domain->device;
	uint8_t dscp = dscp_of(link->tclass);
	struct ibv_ah_attr path = {
		.grh = { .sgid_index = device->gid_index,
			 .hop_limit = HOP_LIMIT,
			 .traffic_class = sf_settings.traffic_class < 0
						  ? dscp << 2
						  : sf_settings.traffic_class },
		.dlid = remote->lid,
		.sl = sf_settings.service_level < 0 ? dscp >> 3 : sf_settings.service_level,
		.is_global = needs_grh(link, remote),
		.port_num = device->port,
	};

	memcpy(path.grh.dgid.raw, remote->gid, sizeof(remote->gid));
	return path;
}

static struct sf_host *find_or_create_host(struct sf_link *link, const struct sf_name *name)
{
	struct sf_name port = { .lid = name->lid, .needs_grh = name->needs_grh };

	memcpy(port.gid, name->gid, sizeof(port.gid));

	uint64_t key = sf_name_key(&port);

	sf_hash_for_each(struct sf_host, known, &link->hosts, key, hash_node)
		if (sf_name_equal(&known->port, &port))
			return known;

	struct sf_host *host = malloc(sizeof(*host));

	if (!host)
		return NULL;
	*host = (struct sf_host){ .link = link, .port = port, .path = path_to(link, &port) };
	sf_list_init(&host->unresolved);
	for (size_t i = 0; i < SF_TX_SIZE_COUNT; i++) {
		sf_list_init(&host->shares[i].stalled);
		sf_list_init(&host->shares[i].node);
	}
	sf_hash_add(&link->hosts, &host->hash_node, key);
	return host;
}

static void put_host(struct sf_host *host)
{
	if (--host->refcount)
		return;
	if (host->ah)
		sf_warn_if(ibv_destroy_ah(host->ah), "destroy an address handle");
	for (size_t i = 0; i < SF_TX_SIZE_COUNT; i++)
		sf_list_remove(&host->shares[i].node);
	sf_hash_remove(&host->link->hosts, &host->hash_node);
	free(host);
}

static int create_ah(struct sf_job *job)
{
	struct sf_host *host = SF_CONTAINER_OF(job, struct sf_host, job);
	struct ibv_ah_attr path = host->path;

	host->new_ah = ibv_create_ah(host->link->domain->pd, &path);
	return host->new_ah ? 0 : -sf_warn_errno("create an address handle");
}

static void create_ah_completed(struct sf_job *job, int error)
{
	struct sf_host *host = SF_CONTAINER_OF(job, struct sf_host, job);
	struct sf_link *link = host->link;
	struct sf_list waiting;

	host->ah = host->new_ah;
	host->is_resolving = false;
	/* A peer may start the next attempt at once, and must then wait for that one. */
	sf_list_init(&waiting);
	sf_list_append(&host->unresolved, &waiting);
	sf_list_remove(&host->unresolved);
	while (!sf_list_empty(&waiting)) {
		struct sf_link_peer *peer =
			SF_CONTAINER_OF(waiting.next, struct sf_link_peer, wait_node);

		sf_list_remove(&peer->wait_node);
		link->ops->host_resolved(link, peer, error);
	}
	put_host(host);
	link->job_count--;
}

static int start_resolving(struct sf_host *host)
{
	host->job = (struct sf_job){ .call = create_ah, .completed = create_ah_completed };

	int error = sf_warn_if(sf_worker_submit(host->link->domain, &host->job), "start a thread");

	if (error)
		return -error;
	host->is_resolving = true;
	host->refcount++;
	host->link->job_count++;
	return 0;
}

int sf_link_resolve_host(struct sf_link *link, struct sf_link_peer *peer)
{
	if (!peer->host) {
		peer->host = find_or_create_host(link, &peer->name);
		if (!peer->host)
			return -FI_ENOMEM;
		peer->host->refcount++;
	}
	if (peer->host->ah)
		return 0;

	int error = peer->host->is_resolving ? 0 : start_resolving(peer->host);

	if (!error && sf_list_empty(&peer->wait_node))
		sf_list_append(&peer->host->unresolved, &peer->wait_node);
	return error ?: -FI_EINPROGRESS;
}

void sf_link_put_host(struct sf_link *link, struct sf_link_peer *peer)
{
	sf_list_remove(&peer->wait_node);
	if (peer->host)
		put_host(peer->host);
	peer->host = NULL;
}
