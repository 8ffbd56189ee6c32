/*
 * What a device tells `softnic status`: one struct sn_process_status, then its QPs, its
 * rdma_cm ids and its MRs. A snapshot is made only on request, from what the NIC keeps anyway.
 */
#ifndef SOFTNIC_CORE_SNAPSHOT_H
#define SOFTNIC_CORE_SNAPSHOT_H

#include "softnic/core/cm/id.h"
#include "softnic/core/objects/qp.h"
#include "softnic/core/rule_list.h"

/* Raise the version with any change to these structs. It must stay the first field. */
enum {
	SN_SNAPSHOT_VERSION = 7
};

/*
 * A device listens at the abstract name PREFIX.UID.PORT.QPN-BLOCK.DEVICE-INDEX.KEY.DAEMON-UID, with
 * the port that is really bound.
 */
#define SN_STATUS_PREFIX "softnic.status"

struct sn_cq_status {
	uint64_t identity;
	uint64_t oldest_at_ns; /* when its oldest completion was added, or SN_NEVER */
	uint32_t capacity;
	uint32_t count;
	enum sn_cq_arming arming;
	bool overrun;
	/* Only the verbs provider knows the fields below. */
	bool has_channel;
	bool has_unread_event; /* the channel has an event that the program has not read */
};

/* One work queue. For a QP that has an SRQ, the receive queue's figures are the SRQ's. */
struct sn_wq_status {
	uint32_t depth;
	uint32_t posted; /* the total, modulo 2^32 */
	uint32_t pending;
	uint32_t unsignaled; /* finished, but not covered by a completion yet */
	uint32_t unpolled;
};

struct sn_qp_status {
	uint32_t qpn;
	enum ibv_qp_state state;
	enum ibv_qp_type type;
	char type_name[12];
	bool is_reliable;
	bool has_srq;
	uint32_t mtu_bytes;

	bool has_peer; /* it is connected; on EFA the fields below describe a pending send */
	bool peer_is_local;
	uint32_t peer_qpn;
	struct in6_addr addr;
	struct in6_addr peer_addr;

	bool is_abandoned; /* it was lost with its device */
	bool has_psns;	   /* false on EFA */
	uint32_t next_psn;
	uint32_t unacked_psn;
	uint32_t expected_psn;
	uint64_t sent_packets; /* counts a READ's response packets, and no resends */
	uint32_t unacked_packets;
	uint8_t retries_left;
	bool never_times_out;
	bool ever_answered;
	bool waits_for_receive; /* the peer has sent an RNR NAK */
	bool has_sent_nak;
	uint64_t rate_bps; /* the rate to which DCQCN limits the QP, or 0 at line rate */

	uint64_t oldest_wr_id; /* of the oldest pending send */
	struct sn_wq_status sq, rq;
	struct sn_cq_status send_cq, recv_cq;
};

struct sn_cm_id_status {
	uint32_t local_id;
	enum sn_cm_state state;
	struct sn_cm_address src, dst;
	uint32_t qpn;
	enum sn_port_space space;
};

struct sn_mr_status {
	uint64_t len_bytes;
};

_Static_assert(sizeof(struct sn_cm_id_status) % _Alignof(struct sn_mr_status) == 0,
	       "the MRs that follow the ids must be aligned");

enum {
	SN_MAX_STATUS_PORTS = 64
};

/* One port of the switch of --network. Its bytes include Ethernet's framing. */
struct sn_port_status {
	struct in6_addr addr;
	bool is_return_path; /* it carries the second direction within the device at @addr */
	bool is_link_paused;
	/* The queue to the device. */
	uint64_t queue_bytes, max_queue_bytes;
	uint64_t packets, delivered_bytes;
	uint64_t drops, marks, pauses;
	/* The link from the device. */
	uint64_t link_bytes, link_pauses, link_paused_ns;
};

/* The switch of --network. Without that option it is zeroed. */
struct sn_network_status {
	char spec[128];
	uint64_t rate_bps;
	bool is_lab_wide;
	uint32_t port_count;
	/* The device's own port, and then those that have had traffic. */
	struct sn_port_status ports[SN_MAX_STATUS_PORTS];
};

struct sn_process_status {
	uint32_t version;
	uint32_t qp_count;
	uint32_t cm_id_count;
	uint32_t pd_count, mr_count, cq_count, srq_count, context_count;
	uint16_t named_port;
	char name[32];
	char profile[16];
	char io[16];
	bool shares_memory;
	bool is_port_down;
	uint8_t loss;		   /* enum sn_loss */
	char loss_source[16];	   /* what has injected the present loss or the last, or empty */
	char port_down_source[16]; /* what has injected @is_port_down, or empty */
	char fault_source[16];	   /* what has set the device's rules, or empty if it has none */
	uint32_t device_count;	   /* of the process, whether they are open or not */
	struct sn_rule_list own_rules; /* those of SOFTNIC_FAULT, unless they were replaced */
	uint32_t blocked_destroys;     /* calls that wait for events to be acknowledged */
	uint64_t now_ns;
	uint64_t last_call_ns;
	uint64_t last_empty_poll_ns; /* 0 if the last poll found completions */
	struct sn_counters counters;
	struct sn_network_status network;
	struct sn_qp_status qps[];
};

/* Fill in the fields of @status that concern the completion channel of @cq. */
typedef void sn_describe_channel(const struct sn_cq *cq, struct sn_cq_status *status);

/* Return the size of a snapshot that has @qp_count QPs, @cm_id_count ids and @mr_count MRs. */
static inline size_t sn_snapshot_bytes(uint32_t qp_count, uint32_t cm_id_count, uint32_t mr_count)
{
	return sizeof(struct sn_process_status) + qp_count * sizeof(struct sn_qp_status) +
	       cm_id_count * sizeof(struct sn_cm_id_status) +
	       mr_count * sizeof(struct sn_mr_status);
}

/* Return the rdma_cm ids of @status, which follow its QPs. */
static inline struct sn_cm_id_status *sn_snapshot_cm_ids(struct sn_process_status *status)
{
	return (struct sn_cm_id_status *)(status->qps + status->qp_count);
}

/* Return the MRs of @status, which follow its rdma_cm ids. */
static inline struct sn_mr_status *sn_snapshot_mrs(struct sn_process_status *status)
{
	return (struct sn_mr_status *)(sn_snapshot_cm_ids(status) + status->cm_id_count);
}

/*
 * Fill in the fields of @status that @nic knows. @status must be zeroed, and have room for all of
 * the NIC's QPs, rdma_cm ids and MRs. @describe_channel is called for each CQ of each QP.
 */
void sn_snapshot_take(struct sn_process_status *status, const struct sn_nic *nic,
		      sn_describe_channel *describe_channel);

#endif
