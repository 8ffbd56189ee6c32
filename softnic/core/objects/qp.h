/* A queue pair: its queues, its attributes, and its state in each role of the transport. */
#ifndef SOFTNIC_CORE_OBJECTS_QP_H
#define SOFTNIC_CORE_OBJECTS_QP_H

#include "softnic/core/objects/ah.h"
#include "softnic/core/objects/cq.h"
#include "softnic/core/objects/srq.h"
#include "softnic/core/objects/transport.h"

/* A Q_Key with this bit needs privilege. In a request, it stands for the QP's own. */
#define SN_CONTROLLED_QKEY 0x80000000U

enum {
	SN_RNR_RETRY_FOREVER = 7
};

struct sn_qp {
	struct sn_subject subject;
	struct sn_nic *nic;
	const struct sn_transport_ops *transport;
	void *transport_state; /* only the transport knows its type */
	struct sn_pd *pd;
	struct sn_event_ops *event_ops;
	uint32_t qpn;
	enum ibv_qp_type type;
	uint64_t send_ops;
	bool signal_all;
	bool blocks_own_multicast;
	struct ibv_qp_attr attr; /* as the program set it, with the live qp_state and real caps */

	struct sn_wq sq;
	struct sn_wq rq; /* with an SRQ, only the receive that was taken from it */
	struct sn_srq *srq;
	uint32_t mcast_count;
	struct sn_cq *send_cq;
	struct sn_cq *recv_cq;

	/* From RTR on. */
	struct sn_route route;
	struct sn_peer *peer;
	uint32_t mtu_bytes;

	struct sn_pending_ack *ack_record; /* its record in shared memory, or NULL */
	struct sn_timer timer;
	uint64_t link_full_since_ns; /* 0 if the link took the QP's last packet */
	struct sn_list sending_node;
	struct sn_list replying_node;
	struct sn_list overrun_node;
};

struct sn_qp_params {
	struct sn_pd *pd;
	struct sn_cq *send_cq;
	struct sn_cq *recv_cq;
	struct sn_srq *srq; /* may be NULL */
	struct sn_event_ops *event_ops;
	enum ibv_qp_type type;
	struct ibv_qp_cap cap;
	uint64_t send_ops; /* the send_ops_flags, or 0 */
	bool signal_all;
};

/* Returns 0 or an errno. @qp->attr.cap then holds the real sizes. */
int sn_qp_init(struct sn_qp *qp, const struct sn_qp_params *params);

/* Returns 0, or EBUSY while it is attached to a multicast group. */
int sn_qp_free(struct sn_qp *qp);

/* Returns 0, or an errno with nothing changed. */
int sn_qp_modify(struct sn_qp *qp, const struct ibv_qp_attr *attr, unsigned int mask);
void sn_qp_query(const struct sn_qp *qp, struct ibv_qp_attr *attr);

/* One request to send, whose @wr->next is ignored. */
struct sn_posting {
	const char *verb;
	const struct ibv_send_wr *wr;
	/* For UD and SRD. In @wr these share their place with an rkey, which SRD needs too. */
	const struct sn_ah *ah;
	uint32_t qpn;
	uint32_t qkey;
	bool is_built; /* by the ibv_wr_*() calls */
	bool may_bind_type_1;
};

/* Whether it could be queued after @ahead others. Returns 0 or an errno. */
int sn_qp_validate_send(struct sn_qp *qp, const struct sn_posting *posting, uint32_t ahead);

/* Queue a request that passed that check. */
void sn_qp_add_send(struct sn_qp *qp, const struct sn_posting *posting);

uint64_t sn_qp_fill_send_wqe(struct sn_qp *qp, struct sn_send_wqe *wqe,
			     const struct sn_posting *posting);

static inline void sn_qp_commit_send_wqe(struct sn_qp *qp, const struct sn_send_wqe *wqe,
					 const struct sn_posting *posting)
{
	qp->sq.posted++;
	if (qp->nic->check)
		qp->nic->check_ops->send_posted(qp, wqe, posting->wr->num_sge);
}

/* Check and queue one request. These return 0 or an errno. */
int sn_qp_post_send(struct sn_qp *qp, const struct ibv_send_wr *wr, const struct sn_ah *ah);
int sn_qp_post_recv(struct sn_qp *qp, const struct ibv_recv_wr *wr);

/* How many of the sends that were not yet polled are signaled. It stops counting at @limit. */
uint32_t sn_qp_count_signaled(const struct sn_qp *qp, uint32_t limit);

struct sn_psns sn_qp_psns(const struct sn_qp *qp);

/* Enter ERR, and flush both queues. */
void sn_qp_enter_error(struct sn_qp *qp);

/* Enter RESET, and forget every request, completion and attribute. */
void sn_qp_reset(struct sn_qp *qp);

static inline enum ibv_qp_state sn_qp_state(const struct sn_qp *qp)
{
	return qp->attr.qp_state;
}

/* Whether the requester runs. In SQD it only finishes what it had begun. */
static inline bool sn_qp_is_sending(const struct sn_qp *qp)
{
	return sn_qp_state(qp) == IBV_QPS_RTS || sn_qp_state(qp) == IBV_QPS_SQD;
}

/* Whether each request names its own peer. */
static inline bool sn_qp_is_datagram(const struct sn_qp *qp)
{
	return qp->transport->is_datagram;
}

static inline bool sn_qp_may_have_sent(const struct sn_qp *qp, const struct sn_send_wqe *wqe)
{
	return !qp->transport->has_sent_wqe || qp->transport->has_sent_wqe(qp, wqe);
}

static inline void sn_qp_raise(struct sn_qp *qp, enum ibv_event_type type)
{
	qp->event_ops->async_event(qp->event_ops, type);
}

/* Whether a message can have a receive now. That is then the oldest of @qp->rq. */
static inline bool sn_qp_claim_receive(struct sn_qp *qp)
{
	return sn_wq_pending(&qp->rq) || (qp->srq && sn_srq_take(qp->srq, &qp->rq));
}

/* The PD that the buffers of receives must be in. */
static inline const struct sn_pd *sn_qp_receive_pd(const struct sn_qp *qp)
{
	return qp->srq ? qp->srq->pd : qp->pd;
}

/* How many packets a message of @len_bytes takes. */
static inline uint32_t sn_qp_packets(const struct sn_qp *qp, uint32_t len_bytes)
{
	return len_bytes <= qp->mtu_bytes ? 1 : (len_bytes - 1) / qp->mtu_bytes + 1;
}

#endif
