/* Endpoints. A plain one is its own transmit and receive context; a scalable one has several. */
#ifndef FABRIC_PROV_ENDPOINT_H
#define FABRIC_PROV_ENDPOINT_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include "fabric_prov/info.h"
#include "fabric_prov/link/link.h"

#define SF_PEER_BUCKETS 256

enum sf_event {
	SF_ON_SEND,
	SF_ON_READ,
	SF_ON_WRITE,
	SF_ON_RECV,
	SF_ON_REMOTE_READ,
	SF_ON_REMOTE_WRITE,
	SF_EVENT_COUNT
};

/* A size of 0 means that the context lacks this side. */
struct sf_queue {
	struct sf_cq *cq;
	bool selective;
	uint64_t op_flags;
	size_t size, used, iov_limit;
};

struct sf_ctx {
	struct fid_ep fid;
	struct sf_ep *ep;
	bool is_open, enabled;
	struct sf_queue tx, rx;
	size_t rma_iov_limit, min_multi_recv;
	struct sf_cntr *cntrs[SF_EVENT_COUNT];
	struct sf_list posted[2], unexpected[2]; /* untagged, and tagged */
	struct sf_list claimed;
};

struct sf_ep {
	struct sf_ctx self;
	struct sf_domain *domain;
	struct sf_list node;
	struct sf_av *av;
	struct sf_link *link;
	int name_fd;
	uint64_t caps;
	size_t prefix_bytes, inject_bytes, max_message_bytes, eager_bytes;
	bool has_cq_data, closing;
	struct fi_tx_attr tx_attr; /* for contexts that bring none */
	struct fi_rx_attr rx_attr;
	struct sf_ctx *tx, *rx;
	size_t tx_count, rx_count;

	struct sf_peer *buckets[SF_PEER_BUCKETS];
	struct sf_list peers;
	struct sf_list stalled; /* peers that wait for a work */
	size_t datagram_bytes;	/* held for want of a receive */
	uint64_t review_ns, reviews;
};

int sf_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out,
		     void *context);
int sf_scalable_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out,
		     void *context);

/* context.c */
void sf_ctx_init(struct sf_ctx *ctx, struct sf_ep *ep, size_t fclass, struct fi_ops *ops);
int sf_ctx_set_tx(struct sf_ctx *ctx, const struct fi_tx_attr *attr);
int sf_ctx_set_rx(struct sf_ctx *ctx, const struct fi_rx_attr *attr);
void sf_ctx_unbind(struct sf_ctx *ctx);
int sf_ctx_bind(struct fid *fid, struct fid *other, uint64_t flags);
int sf_ctx_control(struct fid *fid, int command, void *arg);

extern struct fi_ops_ep sf_ep_ops;
extern struct fi_ops_cm sf_cm_ops;
extern struct fi_ops_msg sf_msg_ops;
extern struct fi_ops_tagged sf_tagged_ops;
extern struct fi_ops_rma sf_rma_ops;
extern struct fi_ops_atomic sf_atomic_ops;

int sf_query_atomic(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
		    struct fi_atomic_attr *attr, uint64_t flags);

/* post.c: where every data call ends up. */

/* Flags of ours, in bits that libfabric leaves to providers. */
#define SF_DEFAULTS (1ULL << 60) /* add the context's op_flags */
#define SF_SILENT (1ULL << 61)	 /* no completion on success, as for fi_inject */
#define SF_INJECTED (FI_INJECT | SF_SILENT)

struct sf_call {
	uint64_t kind; /* the flags of its completion, such as FI_TAGGED | FI_SEND */
	uint64_t flags;
	const struct iovec *iov;
	size_t count;
	fi_addr_t addr;
	void *context;
	uint64_t tag, ignore, data;
	const struct fi_rma_iov *targets;
	size_t target_count;

	/* An atomic's iov takes the results. */
	const void *operands;
	size_t operand_bytes, atomic_bytes;
	uint8_t datatype, atomic_op;
};

#define SF_ONE(buf, len) (&(struct iovec){ (void *)(buf), (len) })

ssize_t sf_post_transmit(struct fid_ep *fid, struct sf_call *call);
ssize_t sf_post_receive(struct fid_ep *fid, struct sf_call *call);

#endif
