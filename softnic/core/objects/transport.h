/*
 * The table through which the rest of the core reaches a transport.
 *
 * A transport turns a QP's WQEs into packets, and packets into completions. rc/ has the tables of
 * RC, UC and UD, and efa/ has those of SRD and of EFA's UD. Only transports.c names them.
 */
#ifndef SOFTNIC_CORE_OBJECTS_TRANSPORT_H
#define SOFTNIC_CORE_OBJECTS_TRANSPORT_H

#include <infiniband/verbs.h>

#include "softnic/core/profile.h"
#include "wire/ip.h"
#include "wire/packet.h"

struct sn_nic;
struct sn_posting;
struct sn_qp;
struct sn_qp_status;
struct sn_send_wqe;

/* The current PSNs of a QP. */
struct sn_psns {
	uint32_t next;	   /* the first PSN that the requester has never sent */
	uint32_t unacked;  /* the first PSN that the peer has not acknowledged */
	uint32_t expected; /* the PSN of the next request that the responder will execute */
};

/*
 * Every operation is called with the device's lock held. One that is marked as optional may be
 * NULL. The members that the data path uses come first, so that they share a cache line.
 */
struct sn_transport_ops {
	enum sn_service service; /* the top bits of each packet's opcode */
	bool is_reliable;      /* the peer acknowledges each request, and lost packets are resent */
	bool is_datagram;      /* each work request names its own peer */
	bool has_chunk_header; /* its packets have SRD's chunk header */

	/* Optional. Apply the transport's own rules to a send. Returns 0 or an errno. */
	int (*validate_send)(struct sn_qp *qp, const struct sn_posting *posting);
	/*
	 * Queue a send that has passed sn_qp_validate_send(). It chooses a free WQE, and calls
	 * sn_qp_fill_send_wqe() and sn_qp_commit_send_wqe() for it.
	 */
	void (*post_send)(struct sn_qp *qp, const struct sn_posting *posting);
	/*
	 * Send requests. The scheduler has just taken @qp from its peer's @sending list, and the QP
	 * joins that list again if it wants to send more. If the port has a rate, it sends one
	 * packet.
	 */
	void (*send_requests)(struct sn_qp *qp);
	/* Process a packet that sn_port_is_for() has accepted for @qp. */
	void (*receive)(struct sn_qp *qp, const struct sn_ip_udp_info *ip_udp,
			const struct sn_packet *packet);
	/*
	 * Send the pending responses of @qp, and take it off the NIC's @responding list. With
	 * @may_hold_ack, a lone ACK may stay pending. If the port has a rate, it sends one packet,
	 * and joins the list again if it has more. Needed only if QPs join that list.
	 */
	void (*send_responses)(struct sn_qp *qp, bool may_hold_ack);
	/* Return whether a response is pending. Needed only by users of port/pending_acks.h. */
	bool (*has_pending_responses)(const struct sn_qp *qp);
	/* Handle the QP's timer, which may fire early and in any state. */
	void (*on_timer)(struct sn_qp *qp);

	enum ibv_qp_type qp_type;
	bool keeps_order;	      /* messages, and the bytes of each, are stored in order */
	bool signals_every_send;      /* an unsignaled send is refused */
	bool refuses_receives_in_err; /* otherwise a receive that is posted in ERR is flushed */
	bool empty_sge_is_portable;   /* an SGE of length 0 needs no warning */
	int too_large_errno;	      /* for a send with too many SGEs or inline bytes */
	unsigned int extra_rts_attrs; /* more attributes that RTR to RTS accepts */

	/* Allocate @qp->transport_state for a new QP that has its queues. Returns 0 or ENOMEM. */
	int (*init)(struct sn_qp *qp);
	/* Free @qp->transport_state. The QP is in RESET. */
	void (*free)(struct sn_qp *qp);
	/* Optional. Check the @mask of ibv_modify_qp(). Returns 0 or an errno. */
	int (*validate_modify)(struct sn_qp *qp, unsigned int mask);
	/* Optional. Start the responder of @qp, which is entering RTR and has its attributes. */
	void (*enter_rtr)(struct sn_qp *qp);
	/* Start or resume the requester of @qp, which is entering RTS and has its old state. */
	void (*enter_rts)(struct sn_qp *qp);
	/* Give up the QP's share of its peer's cwnd. Needed only by connected transports. */
	void (*leave_peer)(struct sn_qp *qp);
	/* Optional. Send the last responses of @qp, which is about to enter ERR or RESET. */
	void (*stop)(struct sn_qp *qp);
	/* Complete every pending send with IBV_WC_WR_FLUSH_ERR. */
	void (*flush_sends)(struct sn_qp *qp);
	/* Forget every request without a completion, because the QP is entering RESET. */
	void (*reset)(struct sn_qp *qp);
	/* Return whether a send has begun and has not completed. The QP is in SQD. */
	bool (*has_begun_send)(const struct sn_qp *qp);
	/* Optional. Send now the requests that wait only to be reordered, or for the rate. */
	void (*flush_delayed)(struct sn_qp *qp);
	/* Optional. Make the next transmit try again what found the link full. */
	void (*retry_full_link)(struct sn_qp *qp);

	/* Optional. Return whether the responder has answered a request with a fatal NAK. */
	bool (*has_sent_fatal_nak)(const struct sn_qp *qp);
	/* Optional. Return whether every packet of the pending @wqe has been sent at least once. */
	bool (*has_sent_wqe)(const struct sn_qp *qp, const struct sn_send_wqe *wqe);
	/* Return the PSNs of @qp. It is NULL for a transport that has no sequence per QP. */
	struct sn_psns (*get_psns)(const struct sn_qp *qp);
	/* Fill in the fields of @status that only the transport knows. */
	void (*describe)(const struct sn_qp *qp, struct sn_qp_status *status);

	/*
	 * Process a request, in place of receive(), for a transport whose responder belongs to the
	 * NIC. @qp is the QP that @packet names, in any state, or NULL if there is none. Needed
	 * only with @has_chunk_header.
	 */
	void (*receive_request)(struct sn_nic *nic, struct sn_qp *qp,
				const struct sn_ip_udp_info *ip_udp,
				const struct sn_packet *packet);
	/* Optional. Repeat the NIC's recent ACKs, because the process is ending. */
	void (*repeat_acks)(struct sn_nic *nic);
	/* Optional. Free the entries that the transport has put in the NIC's @flows. */
	void (*free_flows)(struct sn_nic *nic);
};

/* The table of each transport, by enum sn_transport_id. */
extern const struct sn_transport_ops *const sn_transports[SN_TRANSPORT_COUNT];

/* Return the transport that @profile has for QPs of @type, or NULL if it has none. */
const struct sn_transport_ops *sn_transport_for_type(const struct sn_profile *profile,
						     enum ibv_qp_type type);

/* Return the transport of @profile that sends packets like @packet, or NULL if it has none. */
const struct sn_transport_ops *sn_transport_for_packet(const struct sn_profile *profile,
						       const struct sn_packet *packet);

#endif
