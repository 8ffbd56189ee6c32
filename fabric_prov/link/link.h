/*
 * What the protocol asks of a transport, which is no more than EFA's SRD gives: packets of bounded
 * size from one registered buffer, in any order, each with a completion, and perhaps RDMA read.
 */
#ifndef FABRIC_PROV_LINK_LINK_H
#define FABRIC_PROV_LINK_LINK_H

#include "fabric_prov/domain.h"

#define SF_LINK_WORKS 256      /* sends and reads at a time, for all peers */
#define SF_LINK_WINDOW 64      /* and for one */
#define SF_LINK_OWN_WORKS 16   /* that only the link takes, so that it can always connect */
#define SF_LINK_SPARE_WORKS 48 /* that no peer takes as its second, so that none starves */
#define SF_LINK_RECEIVES 128   /* the most that one receive queue holds */

/* How EFA says that the destination QP does not exist. */
#define SF_WC_NO_SUCH_QP IBV_WC_REM_INV_RD_REQ_ERR

struct sf_link;
struct sf_peer;

/* A work request and its buffer. */
struct sf_work {
	struct sf_list node;
	void (*completed)(struct sf_link *link, struct sf_work *work, const struct ibv_wc *wc);
	char *buffer;

	/* Of a datagram. */
	struct sf_route *route;
	size_t len;
	struct sf_list pause_node;

	/* The protocol's. */
	struct sf_peer *peer;
	struct sf_op *op;
	uint32_t seq;
	bool is_packet, is_done;
	enum sf_fault fault;
};

struct sf_pool {
	struct sf_work *works;
	char *memory;
	struct ibv_mr *mr;
	size_t count, buffer_bytes;
};

struct sf_ah {
	struct sf_list node;
	struct ibv_ah *verbs;
	unsigned users;
	uint16_t lid;
	uint8_t gid[16];
};

/* A link's side of a peer. Each link extends it, and the protocol only holds it. */
struct sf_route {
	struct sf_peer *peer;
	struct sf_name name;
	struct sf_ah *ah;
	bool is_held;	  /* the link still needs it, so the peer must not be freed */
	bool is_speaking; /* a work of the link's own is on its way there */
};

struct sf_link_ops {
	size_t link_bytes, route_bytes; /* of its extensions of sf_link and sf_route */
	size_t headroom_bytes; /* the link's own, in front of a packet in a work's buffer */
	bool reliable;
	size_t (*packet_bytes)(const struct sf_device *device);

	/* open sets the name. close also undoes an open that failed. */
	int (*open)(struct sf_link *link);
	/* Ends what no single route's forget can end. Nothing is sent or polled after it. */
	void (*stop)(struct sf_link *link);
	void (*close)(struct sf_link *link);
	/* Runs timers, and says whether one is due within milliseconds. */
	bool (*tick)(struct sf_link *link, uint64_t now_ns);

	/* Leads to sf_peer_up or sf_peer_fail, at once or later. */
	void (*connect)(struct sf_link *link, struct sf_route *route);
	/* Makes every work of the route complete, as soon as the device allows. */
	void (*abort)(struct sf_link *link, struct sf_route *route, bool tells_peer);
	/* Tells the peer that we close, and what we got from it. Leads to sf_peer_left or _fail. */
	void (*leave)(struct sf_link *link, struct sf_route *route, uint32_t received);
	/* For a route without works, or after stop. The device then does nothing on its behalf. */
	void (*forget)(struct sf_link *link, struct sf_route *route);

	/* These give 0 and lead to sf_peer_work_done, or give an errno. */
	int (*send)(struct sf_link *link, struct sf_route *route, struct sf_work *work, size_t len);
	int (*read)(struct sf_link *link, struct sf_route *route, struct sf_work *work,
		    struct ibv_sge *local, uint64_t addr, uint32_t rkey);
};

struct sf_link {
	const struct sf_link_ops *ops;
	struct sf_domain *domain;
	struct sf_ep *ep; /* only to hand back */
	struct sf_name name;
	size_t rx_count; /* the endpoint's receive contexts, which peers are told */
	size_t packet_bytes;
	size_t read_bytes; /* of one RDMA read, or 0 without */
	struct ibv_cq *cq;
	struct sf_pool sends;
	struct sf_list free_works;
	size_t free_count;
};

extern const struct sf_link_ops sf_rc_link, sf_srd_link, sf_dgram_link;

/* NULL if the device cannot carry that endpoint type. */
const struct sf_link_ops *sf_link_for(const struct sf_device *device, enum fi_ep_type type);
int sf_link_open(const struct sf_link_ops *ops, struct sf_domain *domain, struct sf_ep *ep,
		 size_t rx_count, struct sf_link **out);
void sf_link_close(struct sf_link *link);
/* Handles some completions, and gives their number. */
size_t sf_link_poll(struct sf_link *link);

/* NULL unless more than kept are free. */
struct sf_work *sf_link_take_work(struct sf_link *link, size_t kept);
void sf_link_return_work(struct sf_link *link, struct sf_work *work);
/* The completion handler of the protocol's works. */
void sf_link_work_completed(struct sf_link *link, struct sf_work *work, const struct ibv_wc *wc);

static inline void *sf_link_packet(const struct sf_link *link, const struct sf_work *work)
{
	return work->buffer + link->ops->headroom_bytes;
}

/* For the links. */
int sf_pool_open(struct sf_pool *pool, struct ibv_pd *pd, size_t count, size_t buffer_bytes);
void sf_pool_close(struct sf_pool *pool);
struct ibv_sge sf_pool_sge(const struct sf_pool *pool, const struct sf_work *work, size_t len);
struct ibv_ah_attr sf_link_path(const struct sf_link *link, const struct sf_name *name);
int sf_route_take_ah(struct sf_link *link, struct sf_route *route);
void sf_route_drop_ah(struct sf_link *link, struct sf_route *route);
/* Logs errno, and gives it negated. */
int sf_link_refused(const char *what);

/* What a link calls in the protocol. */
struct sf_route *sf_peer_route(struct sf_ep *ep, const struct sf_name *name, bool create);
void sf_peer_up(struct sf_peer *peer, size_t rx_count);
void sf_peer_fail(struct sf_peer *peer, enum sf_fault fault);
void sf_peer_left(struct sf_peer *peer, uint32_t received);
void sf_peer_receive(struct sf_peer *peer, const void *packet, size_t len);
void sf_peer_work_done(struct sf_work *work, enum sf_fault fault);
void sf_peers_resume(struct sf_ep *ep);
bool sf_peer_has_works(const struct sf_peer *peer);

#endif
