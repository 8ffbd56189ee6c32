/*
 * An rdma_cm id. Its calls return 0 or an errno, and its events come in the kernel's order, with
 * the kernel's statuses and lengths.
 */
#ifndef SOFTNIC_CORE_CM_ID_H
#define SOFTNIC_CORE_CM_ID_H

#include "softnic/core/nic.h"

enum sn_port_space {
	SN_SPACE_IPOIB = 0x0002,
	SN_SPACE_TCP = 0x0106,
	SN_SPACE_UDP = 0x0111,
};

enum {
	SN_CM_DEFAULT_QKEY = 0x01234567,
	/* What Linux assumes of a RoCE path, as an exponent. The ACK timeout is twice as long. */
	SN_CM_PACKET_LIFETIME = 16,
};

/* The numbers of enum rdma_cm_event_type. */
enum sn_cm_event_type {
	SN_CM_EVENT_ADDR_RESOLVED = 0,
	SN_CM_EVENT_ADDR_ERROR = 1,
	SN_CM_EVENT_ROUTE_RESOLVED = 2,
	SN_CM_EVENT_CONNECT_REQUEST = 4,
	SN_CM_EVENT_CONNECT_RESPONSE = 5,
	SN_CM_EVENT_UNREACHABLE = 7,
	SN_CM_EVENT_REJECTED = 8,
	SN_CM_EVENT_ESTABLISHED = 9,
	SN_CM_EVENT_DISCONNECTED = 10,
	SN_CM_EVENT_MULTICAST_JOIN = 12,
	SN_CM_EVENT_TIMEWAIT_EXIT = 15,
};

/* In this order: from SN_CM_REQ_SENT on, an id has a peer. */
enum sn_cm_state {
	SN_CM_IDLE,
	SN_CM_BOUND,
	SN_CM_LISTENING,
	SN_CM_ADDR_RESOLVED,
	SN_CM_ROUTE_RESOLVED,
	SN_CM_REQ_SENT, /* these two also stand for a SIDR_REQ */
	SN_CM_REQ_RECEIVED,
	SN_CM_REP_SENT,
	SN_CM_REP_RECEIVED,
	SN_CM_ESTABLISHED,
	SN_CM_DREQ_SENT,
	SN_CM_DREQ_RECEIVED,
	SN_CM_TIMEWAIT,
	SN_CM_CLOSED,
};

struct sn_cm_address {
	sa_family_t family; /* 0 for no address */
	uint16_t port;
	uint32_t scope_id;
	struct in6_addr ip;
};

struct sn_cm_id;

struct sn_cm_owner {
	/* @cause is the message behind the event, if the program sees any of it. */
	void (*event)(struct sn_cm_id *id, enum sn_cm_event_type type, int status,
		      const struct sn_cm_message *cause);
	/*
	 * Make @id, with sn_cm_id_init(), for a request to @listener. Returns 0, EAGAIN to ignore
	 * the request until it comes again, or ENOMEM to reject it.
	 */
	int (*spawn)(struct sn_cm_id *listener, struct sn_cm_id **id);
};

/* Under the NIC's lock. */
struct sn_cm_id {
	struct sn_nic *nic;
	const struct sn_cm_owner *owner;
	struct sn_record *record;
	enum sn_port_space space;
	enum sn_cm_state state;

	/* Options. The owner sets those that have no function here. */
	uint8_t tos;
	bool shares_port;
	bool one_family;
	bool has_family_option;
	bool has_ack_timeout;
	uint8_t ack_timeout;

	struct sn_cm_address src;
	struct sn_cm_address dst;
	bool on_device; /* false for a wildcard */
	struct ibv_ah_attr path;
	struct sn_route route;

	/* What the two sides agreed on. */
	uint32_t local_id;
	uint32_t remote_id;
	uint32_t local_qpn;
	struct ibv_qp_attr qp;

	uint64_t transaction;
	struct sn_cm_message sent; /* the last one, to send again */
	struct sn_timer timer;
	uint64_t timeout_at_ns;
	uint64_t complain_at_ns; /* about a request that has no answer; or 0 */
	uint8_t timeout;	 /* as an exponent */
	uint8_t max_retries;
	uint8_t retries_left;
	bool disconnected; /* the program has had that event */
};

int sn_cm_id_init(struct sn_cm_id *id, struct sn_nic *nic, enum sn_port_space space,
		  const struct sn_cm_owner *owner);

/* The peer gets a DREQ or a refusal if the state asks for one, by sn_cm_send_at_once(). */
void sn_cm_id_free(struct sn_cm_id *id);

static inline bool sn_cm_is_datagram(const struct sn_cm_id *id)
{
	return id->space != SN_SPACE_TCP;
}

int sn_cm_share_port(struct sn_cm_id *id, bool shares);
int sn_cm_keep_to_family(struct sn_cm_id *id, bool keeps);
int sn_cm_bind(struct sn_cm_id *id, const struct sn_cm_address *address);
int sn_cm_listen(struct sn_cm_id *id);

/* Bind @id to the IPv4 wildcard and a free port, as rdma_listen does, unless it is bound. */
int sn_cm_bind_if_idle(struct sn_cm_id *id);

/* Whether the bound id @wildcard would take requests to @ip, if it listened. */
bool sn_cm_wildcard_covers(const struct sn_cm_id *wildcard, const struct in6_addr *ip);

/*
 * Make the new @id listen on @ip, a GID of its own device, on behalf of @wildcard, which is bound
 * to a wildcard address on another device. Returns 0 or an errno.
 */
int sn_cm_listen_for_wildcard(struct sn_cm_id *id, const struct sn_cm_id *wildcard,
			      const struct in6_addr *ip);

/*
 * Hand @id, which is idle or bound, over to the device @nic. It keeps its port and its options.
 * The caller holds the locks of both devices. Returns 0, or ENOMEM with nothing changed.
 */
int sn_cm_id_move(struct sn_cm_id *id, struct sn_nic *nic);

/* @src may have no family. */
int sn_cm_resolve_address(struct sn_cm_id *id, const struct sn_cm_address *src,
			  const struct sn_cm_address *dst);
int sn_cm_resolve_route(struct sn_cm_id *id);

/* The way to a multicast group. Attaching a QP is what makes its packets arrive. */
int sn_cm_find_mcast_path(struct sn_cm_id *id, const struct sn_cm_address *group,
			  struct ibv_ah_attr *path);

/* An @conn_param has the fields of a struct rdma_conn_param. The calls fill in the rest. */
int sn_cm_connect(struct sn_cm_id *id, struct sn_cm_message *conn_param);
int sn_cm_accept(struct sn_cm_id *id, struct sn_cm_message *conn_param);
int sn_cm_reject(struct sn_cm_id *id, struct sn_cm_message *conn_param);

/* The active side's QP is ready. */
int sn_cm_establish(struct sn_cm_id *id);

/* The passive side's QP has had a packet, which is as good as the RTU. */
int sn_cm_notify_established(struct sn_cm_id *id);

int sn_cm_disconnect(struct sn_cm_id *id);

/* What ibv_modify_qp() needs to take the id's QP to @state. */
int sn_cm_qp_attr(const struct sn_cm_id *id, enum ibv_qp_state state, struct ibv_qp_attr *attr,
		  unsigned int *mask);

#endif
