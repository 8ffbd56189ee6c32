/*
 * A queue pair (QP): its work queues, its attributes and its transport.
 *
 * A SEND takes this path. sn_qp_post_send() checks the request, and the transport's post_send()
 * makes it a WQE and schedules the QP. sn_nic_transmit() in port/schedule.h then has the transport
 * cut the WQE into packets, which leave through port/port.h. At the peer, sn_port_receive() passes
 * each packet to the transport's receive(), which stores the payload, completes a receive and
 * queues an ACK. When that ACK arrives, the sender's transport completes the WQE. rc/state.h names
 * the files that do this for RC.
 */
#ifndef SOFTNIC_CORE_OBJECTS_QP_H
#define SOFTNIC_CORE_OBJECTS_QP_H

#include <stdatomic.h>

#include "softnic/core/objects/ah.h"
#include "softnic/core/objects/cq.h"
#include "softnic/core/objects/srq.h"
#include "softnic/core/objects/totals.h"
#include "softnic/core/objects/transport.h"

/* A Q_Key with this bit needs privilege. In a send request, it selects the QP's own Q_Key. */
#define SN_CONTROLLED_QKEY 0x80000000U

enum {
	SN_RNR_RETRY_FOREVER = 7
};

struct sn_qp {
	struct sn_subject subject;
	struct sn_nic *nic;
	const struct sn_transport_ops *transport;
	void *transport_state; /* only the transport knows its type */
	uint8_t *early_copies; /* the slots of sn_payload_copy_early(), or NULL */
	struct sn_pd *pd;
	struct sn_event_ops *event_ops;
	uint32_t qpn;
	enum ibv_qp_type type;
	uint64_t send_ops; /* the send_ops_flags that it was created with, or 0 */
	bool signal_all;
	bool blocks_own_multicast;
	bool is_abandoned; /* its device was lost, so it gives no completion and no event */
	atomic_bool is_being_destroyed; /* see sn_qp_begin_destroy() */
	bool has_withheld_event;	/* a completion has come since then */
	struct ibv_qp_attr attr; /* as the program set it, with the current state and real sizes */

	struct sn_wq sq;
	struct sn_wq rq; /* with an SRQ, only the receive that was taken from it */
	struct sn_srq *srq;
	uint32_t mcast_count;
	struct sn_cq *send_cq;
	struct sn_cq *recv_cq;

	/*
	 * These are set from RTR on. A datagram QP's route has only a P_Key, and its peer is
	 * the NIC's @datagram_peer.
	 */
	struct sn_route route;
	struct sn_peer *peer;
	uint32_t mtu_bytes;

	struct sn_pending_ack *ack_record; /* its record in shared memory, or NULL */
	struct sn_timer timer;
	uint64_t link_full_since_ns;	/* 0 if the link took the QP's last packet */
	struct sn_list sending_node;	/* in its peer's @sending list */
	struct sn_list responding_node; /* in the NIC's @responding list */
	struct sn_list overrun_node;	/* in the NIC's @overrun list */
	uint64_t pinned_bytes;		/* kept by memlock.h */
	/* The NIC's @round in which the QP last had a turn for a request, and for a response. */
	uint32_t request_round, response_round;
	struct sn_ecn_state ecn;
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

/*
 * Create @qp in RESET. @qp->attr.cap then holds the real sizes. Returns 0, EOPNOTSUPP if the device
 * lacks the QP type, EINVAL for a bad parameter, or ENOMEM.
 */
int sn_qp_init(struct sn_qp *qp, const struct sn_qp_params *params);

/*
 * Destroy @qp, and remove its completions from its CQs, or on EFA leave them there as stale
 * entries. Returns 0, or EBUSY while it is attached to a multicast group.
 */
int sn_qp_free(struct sn_qp *qp);

/*
 * Set the attributes in @mask from @attr, as ibv_modify_qp() does. Returns 0, or an errno with
 * nothing changed.
 */
int sn_qp_modify(struct sn_qp *qp, const struct ibv_qp_attr *attr, unsigned int mask);

/* Fill @attr with all attributes of @qp, including its current state and PSNs. */
void sn_qp_query(const struct sn_qp *qp, struct ibv_qp_attr *attr);

/* One send request that is being posted. @wr->next is ignored. */
struct sn_posting {
	const char *verb; /* the call that messages name */
	const struct ibv_send_wr *wr;
	/*
	 * The next three fields give the destination on a datagram QP. In @wr they share a union
	 * with the rkey, which SRD needs as well.
	 */
	const struct sn_ah *ah;
	uint32_t qpn;
	uint32_t qkey;
	bool is_built;		   /* it comes from the ibv_wr_*() calls */
	bool may_bind_type_1;	   /* it comes from ibv_bind_mw() */
	enum ibv_wc_status status; /* the failure that it must complete with, or 0 */
};

/*
 * Check that @posting could be queued on @qp after @ahead other requests that are not queued yet.
 * Returns 0, ENOMEM if the send queue would be full, or another errno for a bad request.
 */
int sn_qp_validate_send(struct sn_qp *qp, const struct sn_posting *posting, uint32_t ahead);

/* Queue @posting, which has passed sn_qp_validate_send(). sn_nic_transmit() sends it. */
void sn_qp_add_send(struct sn_qp *qp, const struct sn_posting *posting);

/*
 * Copy @posting into @wqe, a free WQE that the transport of @qp has chosen. A datagram's
 * destination is left to the transport. Returns the message's length, which @wqe->len_bytes caps at
 * UINT32_MAX.
 */
uint64_t sn_qp_fill_send_wqe(struct sn_qp *qp, struct sn_send_wqe *wqe,
			     const struct sn_posting *posting);

/* Count @wqe, which the transport has filled from @posting, as posted. */
static inline void sn_qp_commit_send_wqe(struct sn_qp *qp, const struct sn_send_wqe *wqe,
					 const struct sn_posting *posting)
{
	qp->sq.posted++;
	if (qp->nic->check)
		qp->nic->check_ops->send_posted(qp, wqe, posting->wr->num_sge);
}

/*
 * Check and queue the send @wr, and ignore @wr->next. @ah is the destination on a datagram QP.
 * Returns 0 or an errno. No packet leaves before the next sn_nic_transmit().
 */
int sn_qp_post_send(struct sn_qp *qp, const struct ibv_send_wr *wr, const struct sn_ah *ah);

/*
 * Check and queue the receive @wr, and ignore @wr->next. Returns 0, ENOMEM if the queue is full, or
 * EINVAL.
 */
int sn_qp_post_recv(struct sn_qp *qp, const struct ibv_recv_wr *wr);

/* Return how many signaled sends of @qp have not been polled, counting no further than @limit. */
uint32_t sn_qp_count_signaled(const struct sn_qp *qp, uint32_t limit);

/* Return the current PSNs of @qp. If its transport has none, they stay as the program set them. */
struct sn_psns sn_qp_psns(const struct sn_qp *qp);

/* Move @qp to ERR, and flush both of its queues. Its pending responses are sent first. */
void sn_qp_enter_error(struct sn_qp *qp);

/*
 * Stop @qp for good, because its device is lost. Its pending responses are sent first. Its
 * requests, and those that are posted later, stay in their queues without a completion.
 */
void sn_qp_abandon(struct sn_qp *qp);

/* Move @qp to RESET, and discard its requests, its completions and its attributes. */
void sn_qp_reset(struct sn_qp *qp);

/* Return the current state of @qp. */
static inline enum ibv_qp_state sn_qp_state(const struct sn_qp *qp)
{
	return qp->attr.qp_state;
}

/* Return whether the requester of @qp runs. In SQD it only finishes what it has begun. */
static inline bool sn_qp_is_sending(const struct sn_qp *qp)
{
	return sn_qp_state(qp) == IBV_QPS_RTS || sn_qp_state(qp) == IBV_QPS_SQD;
}

/* Return whether @qp accepts packets, which it does from RTR on unless it is in ERR. */
static inline bool sn_qp_is_receiving(const struct sn_qp *qp)
{
	return sn_qp_state(qp) >= IBV_QPS_RTR && sn_qp_state(qp) != IBV_QPS_ERR;
}

/* Return whether each send of @qp names its own peer. */
static inline bool sn_qp_is_datagram(const struct sn_qp *qp)
{
	return qp->transport->is_datagram;
}

/* Return false if a packet of the pending @wqe has certainly not left yet. */
static inline bool sn_qp_may_have_sent(const struct sn_qp *qp, const struct sn_send_wqe *wqe)
{
	return !qp->transport->has_sent_wqe || qp->transport->has_sent_wqe(qp, wqe);
}

/* Raise the async event @type on @qp. */
static inline void sn_qp_raise(struct sn_qp *qp, enum ibv_event_type type)
{
	if (!qp->is_abandoned)
		qp->event_ops->async_event(qp->event_ops, type);
}

/*
 * Return whether @qp has a receive for a message, and take one from its SRQ if needed. That receive
 * is then the oldest of @qp->rq.
 */
static inline bool sn_qp_claim_receive(struct sn_qp *qp)
{
	return sn_wq_pending(&qp->rq) || (qp->srq && sn_srq_take(qp->srq, &qp->rq));
}

/* Return the PD in which the buffers of the receives of @qp must be registered. */
static inline const struct sn_pd *sn_qp_receive_pd(const struct sn_qp *qp)
{
	return qp->srq ? qp->srq->pd : qp->pd;
}

/* Return how many packets a message of @len_bytes takes at the path MTU of @qp. */
static inline uint32_t sn_qp_packets(const struct sn_qp *qp, uint32_t len_bytes)
{
	return len_bytes <= qp->mtu_bytes ? 1 : (len_bytes - 1) / qp->mtu_bytes + 1;
}

#endif
