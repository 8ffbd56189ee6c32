/*
 * An rdma_cm id, and the calls that librdmacm's commands become. Events come in the kernel's order,
 * with the kernel's statuses and lengths of private data.
 *
 * The caller of every function holds the lock of the id's NIC. A function that returns an errno has
 * also logged the cause, unless a correct program can meet that failure. Any event that a call
 * raises is delivered to the id's ops before the call returns.
 *
 * The active side of a connection sends a REQ (request), the passive side answers with a REP
 * (reply) or a REJ (reject), and the active side confirms with an RTU (ready to use). An MRA
 * (message receipt acknowledgement) asks for more time. A DREQ and a DREP disconnect. A datagram id
 * only looks up its peer's QP, with a SIDR_REQ and a SIDR_REP (service ID resolution).
 */
#ifndef SOFTNIC_CORE_CM_ID_H
#define SOFTNIC_CORE_CM_ID_H

#include "softnic/core/nic.h"

/* The values are those of enum rdma_port_space. */
enum sn_port_space {
	SN_SPACE_IPOIB = 0x0002,
	SN_SPACE_TCP = 0x0106,
	SN_SPACE_UDP = 0x0111,
};

enum {
	SN_CM_DEFAULT_QKEY = 0x01234567,
	/* Linux assumes this for a RoCE path. It is an exponent; the ACK timeout's is 1 higher. */
	SN_CM_PACKET_LIFETIME = 16,
};

/* The values are those of enum rdma_cm_event_type. */
enum sn_cm_event_type {
	SN_CM_EVENT_ADDR_RESOLVED = 0,
	SN_CM_EVENT_ADDR_ERROR = 1,
	SN_CM_EVENT_ROUTE_RESOLVED = 2,
	SN_CM_EVENT_ROUTE_ERROR = 3,
	SN_CM_EVENT_CONNECT_REQUEST = 4,
	SN_CM_EVENT_CONNECT_RESPONSE = 5,
	SN_CM_EVENT_UNREACHABLE = 7,
	SN_CM_EVENT_REJECTED = 8,
	SN_CM_EVENT_ESTABLISHED = 9,
	SN_CM_EVENT_DISCONNECTED = 10,
	SN_CM_EVENT_DEVICE_REMOVAL = 11,
	SN_CM_EVENT_MULTICAST_JOIN = 12,
	SN_CM_EVENT_TIMEWAIT_EXIT = 15,
};

/* The code compares states, so their order matters. From SN_CM_REQ_SENT on, an id has a peer. */
enum sn_cm_state {
	SN_CM_IDLE,
	SN_CM_BOUND,
	SN_CM_LISTENING,
	SN_CM_ADDR_QUERY, /* a port is down, so the peer's address cannot be resolved yet */
	SN_CM_ADDR_RESOLVED,
	SN_CM_ROUTE_RESOLVED,
	SN_CM_REQ_SENT, /* this state and the next also serve a SIDR_REQ */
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

/* How the CM calls the code that owns an id. It holds the NIC's lock during each call. */
struct sn_cm_id_ops {
	/* Report an event. @cause is the message whose fields the program sees, or NULL. */
	void (*event)(struct sn_cm_id *id, enum sn_cm_event_type type, int status,
		      const struct sn_cm_message *cause);
	/*
	 * A request has reached @listener. Set *@id to a new id on the listener's NIC, made with
	 * sn_cm_id_init(). Returns 0, EAGAIN to ignore the request until the peer resends it, or
	 * ENOMEM to reject it.
	 */
	int (*create_request_id)(struct sn_cm_id *listener, struct sn_cm_id **id);
};

/* The lock of @nic guards all of it. */
struct sn_cm_id {
	struct sn_nic *nic;
	const struct sn_cm_id_ops *ops;
	struct sn_record *record;
	enum sn_port_space space;
	bool is_ib_space; /* the program asked for RDMA_PS_IB; the owner sets this */
	enum sn_cm_state state;

	/* Options of rdma_set_option(). The owner sets the TOS and the ACK timeout directly. */
	uint8_t tos;
	bool reuseaddr;
	bool afonly;
	bool has_afonly_option;
	bool has_ack_timeout;
	uint8_t ack_timeout;

	struct sn_cm_address src;
	struct sn_cm_address dst;
	bool on_device; /* its address belongs to this device, which a wildcard does not */
	/* What @src and @on_device were before SN_CM_ADDR_QUERY, for a query that fails. */
	struct sn_cm_address bound_src;
	bool was_on_device;
	struct ibv_ah_attr path;
	struct sn_route route;
	uint16_t assigned_mgid_count; /* how many new InfiniBand groups its joins have made */

	/* The communication IDs of both sides, and the QP attributes that they have agreed on. */
	uint32_t local_id;
	uint32_t remote_id;
	uint32_t local_qpn;
	struct ibv_qp_attr qp;

	uint64_t transaction;
	struct sn_cm_message sent; /* the last message, kept for resending */
	struct sn_timer timer;
	uint64_t timeout_at_ns;
	uint64_t warn_at_ns; /* when to warn that the request has no answer; or 0 */
	uint8_t timeout;     /* for an answer, as an exponent */
	uint8_t max_retries;
	uint8_t retries_left;
	bool disconnected; /* SN_CM_EVENT_DISCONNECTED has been raised */
	bool is_removed;   /* its device was removed, so it can only be destroyed */
};

/*
 * Make @id an idle id of @nic in the port space @space, with a communication ID and a record in the
 * host's registry. @ops must outlive it. Returns 0, or ENOMEM if memory or the registry is full.
 */
int sn_cm_id_init(struct sn_cm_id *id, struct sn_nic *nic, enum sn_port_space space,
		  const struct sn_cm_id_ops *ops);

/*
 * Release the port and the record of @id, but not its memory. If the id has a connection or is
 * making one, its peer is first sent the DREQ, DREP or rejection that ends it. An id that has a
 * peer must not be freed while the NIC is handling a packet.
 */
void sn_cm_id_free(struct sn_cm_id *id);

/* Whether @id is for UD QPs, and so uses SIDR and makes no connection. */
static inline bool sn_cm_is_datagram(const struct sn_cm_id *id)
{
	return id->space != SN_SPACE_TCP;
}

/* Return the P_Key of the partition that @id is in. */
static inline uint16_t sn_cm_pkey(const struct sn_cm_id *id)
{
	return sn_port_pkey(&id->nic->gids->port, id->qp.pkey_index);
}

/* Return the source GID of @id, which has a device. */
struct in6_addr sn_cm_sgid(const struct sn_cm_id *id);

/* Return the destination GID of @id, which has a device. */
struct in6_addr sn_cm_dgid(const struct sn_cm_id *id);

/*
 * Set RDMA_OPTION_ID_REUSEADDR, with which ids may share a port while none of them listens. Returns
 * 0, or EINVAL if @id listens, or if the option is cleared on an id that is not idle.
 */
int sn_cm_set_reuseaddr(struct sn_cm_id *id, bool reuseaddr);

/*
 * Set RDMA_OPTION_ID_AFONLY, with which a wildcard covers only its own address family. Returns 0,
 * or EINVAL unless @id is idle or only bound.
 */
int sn_cm_set_afonly(struct sn_cm_id *id, bool afonly);

/*
 * Bind the idle @id to @address, which is a wildcard or an address of the id's device. Port 0
 * chooses a free port.
 *
 * Returns 0, EINVAL if the id is not idle, ENODEV if the device lacks rdma_cm or does not own this
 * address of the host, or EADDRNOTAVAIL if the host lacks the address. A port that is taken gives
 * EADDRINUSE, or EADDRNOTAVAIL if either id has a wildcard. ETIMEDOUT means that a stopped process
 * holds the registry's lock.
 */
int sn_cm_bind(struct sn_cm_id *id, const struct sn_cm_address *address);

/*
 * Make @id listen, after sn_cm_bind_if_idle(). Returns 0, EINVAL unless the id is idle or only
 * bound, or an errno of sn_cm_bind() if another id shares the port.
 */
int sn_cm_listen(struct sn_cm_id *id);

/*
 * If @id is idle, bind it to the IPv4 wildcard and a free port, as rdma_listen() does. Returns 0 if
 * the id is now bound, EINVAL if it is in a later state, or another errno of sn_cm_bind().
 */
int sn_cm_bind_if_idle(struct sn_cm_id *id);

/* Whether the bound id @wildcard has a wildcard address that covers requests to @ip. */
bool sn_cm_wildcard_covers(const struct sn_cm_id *wildcard, const struct in6_addr *ip);

/*
 * Make the idle @id listen on @ip, a GID of its own device, on behalf of @wildcard, which is bound
 * to a wildcard address on another device. The two share the port of @wildcard. Returns 0, or
 * ETIMEDOUT if a stopped process holds the registry's lock.
 */
int sn_cm_listen_for_wildcard(struct sn_cm_id *id, const struct sn_cm_id *wildcard,
			      const struct in6_addr *ip);

/*
 * Move @id, which is idle or only bound, to the device @nic. It keeps its port and its options, and
 * gets a new communication ID. The caller holds the locks of both devices. Returns 0, or ENOMEM
 * with nothing changed.
 */
int sn_cm_id_move(struct sn_cm_id *id, struct sn_nic *nic);

/*
 * Find the path from the id's device to @dst, and raise ADDR_RESOLVED or ADDR_ERROR. An idle @id is
 * first bound to @src, or to a wildcard if the family of @src is 0. An id that is not bound to an
 * address of the device gets its source address from the host's routes.
 *
 * On hardware, the peer must answer ARP. While a port on the way to another host is down, the event
 * therefore waits for up to @timeout_ns.
 *
 * Returns 0 if either event was raised or will be. Otherwise it returns an errno of sn_cm_bind(),
 * or EINVAL if the source and @dst are of different families.
 */
int sn_cm_resolve_address(struct sn_cm_id *id, const struct sn_cm_address *src,
			  const struct sn_cm_address *dst, uint64_t timeout_ns);

/*
 * Apply the id's TOS and ACK timeout to its path, and raise ROUTE_RESOLVED. Returns 0, or EINVAL
 * unless @id is in SN_CM_ADDR_RESOLVED.
 */
int sn_cm_resolve_route(struct sn_cm_id *id);

/*
 * Set *@path to the path from @id to the multicast address @group. This joins nothing: the group's
 * packets arrive once a QP is attached. Returns 0, ENETUNREACH if the device cannot reach the
 * group, or EINVAL unless @id is a datagram id that has a device and no resolved route.
 */
int sn_cm_find_mcast_path(struct sn_cm_id *id, const struct sn_cm_address *group,
			  struct ibv_ah_attr *path);

/*
 * Send a REQ, or a SIDR_REQ for a datagram id, and resend it until it is answered. The caller sets
 * the members of @conn_param that struct rdma_conn_param has, and this fills in the others. The
 * answer, or its absence, raises an event later.
 *
 * Returns 0, or EINVAL if the id's route is not resolved, its destination is a multicast group, or
 * the private data is too long.
 */
int sn_cm_connect(struct sn_cm_id *id, struct sn_cm_message *conn_param);

/*
 * Answer the request of @id with a REP, or a SIDR_REP for a datagram id. The caller sets the
 * members of @conn_param that struct rdma_conn_param has, and this fills in the others.
 *
 * Returns 0, or EINVAL if the id has no request to answer. Private data that is too long also gives
 * EINVAL, and the request is then rejected.
 */
int sn_cm_accept(struct sn_cm_id *id, struct sn_cm_message *conn_param);

/*
 * Reject the connection that @id is making, and close the id. The caller sets the private data of
 * @conn_param, and its reason or 0. Returns 0, or EINVAL if the id is not in the middle of a
 * handshake or the private data is too long.
 */
int sn_cm_reject(struct sn_cm_id *id, struct sn_cm_message *conn_param);

/*
 * On the active side, whose QP is now ready, send the RTU and enter SN_CM_ESTABLISHED. This raises
 * no event, because librdmacm makes ESTABLISHED out of CONNECT_RESPONSE. Returns 0, or EINVAL
 * unless @id is in SN_CM_REP_RECEIVED.
 */
int sn_cm_establish(struct sn_cm_id *id);

/*
 * On the passive side, enter SN_CM_ESTABLISHED and raise ESTABLISHED, because the RTU has come or
 * the id's QP has received a packet. Returns 0, EISCONN if @id is already established, or EINVAL in
 * any other state than SN_CM_REP_SENT.
 */
int sn_cm_notify_established(struct sn_cm_id *id);

/*
 * Send a DREQ if @id is established, or a DREP if its peer has sent a DREQ. It does nothing for a
 * listener, during a handshake, or after the connection has ended. Returns 0, or EINVAL for any
 * other id that never had a peer.
 */
int sn_cm_disconnect(struct sn_cm_id *id);

/*
 * Set *@attr and *@mask to the arguments with which ibv_modify_qp() takes the id's QP to @state. A
 * datagram id, and an id that has no peer yet, get those for INIT whatever @state is.
 *
 * Returns 0, or EINVAL if @id has no device, if its connection has ended, if it still awaits the
 * REP that @state needs, or if @state is not INIT, RTR or RTS.
 */
int sn_cm_qp_attr(const struct sn_cm_id *id, enum ibv_qp_state state, struct ibv_qp_attr *attr,
		  unsigned int *mask);

#endif
