/* What all links share: the verbs CQ, and registered buffers. */
#include "fabric_prov/link/link.h"

#include <sys/mman.h>

#define POLL_BATCH 16
#define CQ_ENTRIES (SF_LINK_WORKS + 2 * SF_LINK_RECEIVES)

const struct sf_link_ops *sf_link_for(const struct sf_device *device, enum fi_ep_type type)
{
	if (type == FI_EP_DGRAM)
		return &sf_dgram_link;
	if (type != FI_EP_RDM)
		return NULL;
	if (device->has_srd)
		return &sf_srd_link;
	return device->attr.max_srq ? &sf_rc_link : NULL;
}

int sf_link_refused(const char *what)
{
	int error = errno ?: EIO;

	return sf_refuse(error, "cannot %s: %s", what, strerror(error));
}

int sf_pool_open(struct sf_pool *pool, struct ibv_pd *pd, size_t count, size_t buffer_bytes)
{
	pool->count = count;
	pool->buffer_bytes = roundup(buffer_bytes, 64);
	pool->works = calloc(count, sizeof(*pool->works));

	size_t len = count * pool->buffer_bytes;
	void *memory = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	pool->memory = memory == MAP_FAILED ? NULL : memory;
	if (!pool->memory || !pool->works)
		return -FI_ENOMEM;
	pool->mr = ibv_reg_mr(pd, memory, len, IBV_ACCESS_LOCAL_WRITE);
	if (!pool->mr)
		return sf_link_refused("register buffers (see ulimit -l)");
	for (size_t i = 0; i < count; i++)
		pool->works[i].buffer = pool->memory + i * pool->buffer_bytes;
	return 0;
}

void sf_pool_close(struct sf_pool *pool)
{
	if (pool->mr)
		ibv_dereg_mr(pool->mr);
	if (pool->memory)
		munmap(pool->memory, pool->count * pool->buffer_bytes);
	free(pool->works);
}

struct ibv_sge sf_pool_sge(const struct sf_pool *pool, const struct sf_work *work, size_t len)
{
	return (struct ibv_sge){ (uintptr_t)work->buffer, len, pool->mr->lkey };
}

struct ibv_ah_attr sf_link_path(const struct sf_link *link, const struct sf_name *name)
{
	const struct sf_device *device = link->domain->device;
	struct ibv_ah_attr path = {
		.grh = { .sgid_index = device->gid_index, .hop_limit = 64 },
		.dlid = name->lid,
		.is_global =
			device->port_attr.link_layer != IBV_LINK_LAYER_INFINIBAND || !name->lid,
		.port_num = device->port,
	};

	memcpy(path.grh.dgid.raw, name->gid, sizeof(name->gid));
	return path;
}

/* The one returned last, whose buffer is still in the cache. */
struct sf_work *sf_link_take_work(struct sf_link *link, size_t kept)
{
	if (link->free_count <= kept)
		return NULL;

	struct sf_work *work = SF_OWNER(link->free_works.prev, struct sf_work, node);

	sf_list_remove(&work->node);
	link->free_count--;
	work->completed = sf_link_work_completed;
	return work;
}

void sf_link_return_work(struct sf_link *link, struct sf_work *work)
{
	sf_list_append(&link->free_works, &work->node);
	link->free_count++;
}

/* The first two are RC's words for it, and the others SRD's. */
static bool means_peer_lost(enum ibv_wc_status status)
{
	return status == IBV_WC_RETRY_EXC_ERR || status == IBV_WC_WR_FLUSH_ERR ||
	       status == IBV_WC_RESP_TIMEOUT_ERR || status == IBV_WC_REM_ABORT_ERR ||
	       status == SF_WC_NO_SUCH_QP;
}

void sf_link_work_completed(struct sf_link *link, struct sf_work *work, const struct ibv_wc *wc)
{
	enum sf_fault fault = SF_OK;

	if (means_peer_lost(wc->status)) {
		fault = SF_PEER_LOST;
	} else if (wc->status) {
		sf_warn("QP 0x%x: %s", wc->qp_num, ibv_wc_status_str(wc->status));
		fault = SF_DEVICE_ERROR;
	}
	sf_peer_work_done(work, fault);
}

size_t sf_link_poll(struct sf_link *link)
{
	struct ibv_wc wcs[POLL_BATCH];
	int count = ibv_poll_cq(link->cq, POLL_BATCH, wcs);

	if (count <= 0)
		return 0;
	for (int i = 0; i < count; i++) {
		struct sf_work *work = (struct sf_work *)(uintptr_t)wcs[i].wr_id;

		work->completed(link, work, &wcs[i]);
	}
	sf_peers_resume(link->ep);
	return count;
}

static int start(struct sf_link *link)
{
	struct sf_domain *domain = link->domain;

	link->cq = ibv_create_cq(domain->verbs, CQ_ENTRIES, NULL, domain->channel, 0);
	/* Early EFA devices have no completion events. */
	if (!link->cq && errno == EOPNOTSUPP)
		link->cq = ibv_create_cq(domain->verbs, CQ_ENTRIES, NULL, NULL, 0);
	if (!link->cq)
		return sf_link_refused("create a CQ");

	int error = sf_pool_open(&link->sends, domain->pd, SF_LINK_WORKS,
				 link->ops->headroom_bytes + link->packet_bytes);

	if (error)
		return error;
	for (size_t i = 0; i < SF_LINK_WORKS; i++)
		sf_link_return_work(link, &link->sends.works[i]);
	return link->ops->open(link);
}

int sf_link_open(const struct sf_link_ops *ops, struct sf_domain *domain, struct sf_ep *ep,
		 size_t rx_count, struct sf_link **out)
{
	struct sf_link *link = calloc(1, ops->link_bytes);

	if (!link)
		return -FI_ENOMEM;
	link->ops = ops;
	link->domain = domain;
	link->ep = ep;
	link->rx_count = rx_count;
	link->packet_bytes = ops->packet_bytes(domain->device);
	sf_list_init(&link->free_works);

	int error = start(link);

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
		ibv_destroy_cq(link->cq);
	sf_pool_close(&link->sends);
	free(link);
}
