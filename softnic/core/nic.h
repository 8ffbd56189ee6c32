/*
 * The NIC of one device: its objects and its transports. It does no I/O and reads no clock. A
 * process has one NIC, with a lock and a QPN block of its own, for each device that it has open.
 *
 * The NIC's owner holds the device's lock around every call into the core, unless the function's
 * comment says otherwise, and keeps @now_ns current. After posting work or handing in packets, the
 * owner calls sn_nic_transmit(). It calls sn_nic_run_timers() once the time sn_nic_deadline_ns()
 * has come.
 *
 * A function that carries out a verb logs the explanation before it returns an errno. A function
 * that takes a struct sn_why leaves the cause there instead.
 */
#ifndef SOFTNIC_CORE_NIC_H
#define SOFTNIC_CORE_NIC_H

#include <infiniband/verbs.h>

#include "softnic/core/check_ops.h"
#include "softnic/core/cm/cm.h"
#include "softnic/core/counters.h"
#include "softnic/core/loss.h"
#include "softnic/core/network.h"
#include "softnic/core/port/ecn_state.h"
#include "softnic/core/port/link.h"
#include "softnic/core/port/nak_reasons.h"
#include "softnic/core/port/peer.h"
#include "softnic/core/port/pending_acks.h"
#include "softnic/core/profile.h"
#include "softnic/core/qpn.h"
#include "softnic/util/addr_map.h"
#include "softnic/util/dma.h"
#include "softnic/util/log.h"
#include "softnic/util/timers.h"
#include "wire/encap.h"
#include "wire/icrc.h"

struct sn_injection;
struct sn_memlock;
struct sn_nic;
struct sn_totals_list;
struct sn_work_request;

/* One packet that passes the port, as the tap operation sees it. */
struct sn_tap_record {
	const struct sn_ip_udp_info *ip_udp;
	const uint8_t *bytes;
	size_t len_bytes;
	bool sent;
	uint32_t peer_qpn; /* the QP at the other end, or 0 if that is unknown */
};

/* What the host's shared memory says about one device on this host. */
struct sn_heartbeat {
	bool is_leased;	  /* a device holds the QPN block */
	uint64_t ticket;  /* every request for a heartbeat up to this one has been answered */
	bool is_relaying; /* some of what it has sent is still on its way to the daemon */
};

/* What is known of the faults that have been injected at a peer. */
enum sn_peer_fault {
	SN_PEER_FAULT_UNKNOWN,
	SN_PEER_CABLE_PULLED,
	SN_PEER_HAS_RULES /* `softnic fault` has set rules on its host */
};

struct sn_nic_ops {
	/* Return unpredictable bits, for keys and QP numbers. */
	uint32_t (*random)(struct sn_nic *nic);
	/* Observe a packet that is sent or received. May be NULL. */
	void (*tap)(struct sn_nic *nic, const struct sn_tap_record *tap_record);
	/*
	 * Finish recording the sent packets that tap() has seen. If this is not NULL, a link calls
	 * it before a receiver can see any of them.
	 */
	void (*flush_tap)(struct sn_nic *nic);
	/* Return whether a device on this host holds @qpn_block. May be NULL. */
	bool (*is_block_held)(struct sn_nic *nic, uint32_t qpn_block);
	/*
	 * Ask the device on this host that holds @qpn_block for a heartbeat, as port/liveness.h
	 * describes. Returns the ticket that read_heartbeat() reports once it has been given.
	 */
	uint64_t (*request_heartbeat)(struct sn_nic *nic, uint32_t qpn_block);
	/* Return the state of the device on this host that holds @qpn_block. */
	struct sn_heartbeat (*read_heartbeat)(struct sn_nic *nic, uint32_t qpn_block);
	/*
	 * Return a number that changes when a full queue on this host delays a response to our QP
	 * @qpn, or drops a packet to this device or to the device that holds @qpn_block.
	 */
	uint32_t (*count_overloads)(struct sn_nic *nic, uint32_t qpn, uint32_t qpn_block);
	/* Return whether an unrelated user runs softnic here, and set *@uid if so. May be NULL. */
	bool (*find_other_user)(struct sn_nic *nic, uint32_t *uid);
	/* Return the faults at the end of @route. It may cost a system call. May be NULL. */
	enum sn_peer_fault (*find_peer_fault)(struct sn_nic *nic, const struct sn_route *route);
	/* Fill in @injection if a fault rule makes @request fail. May be NULL. */
	void (*match_work_request)(struct sn_nic *nic, const struct sn_work_request *request,
				   struct sn_injection *injection);
	/*
	 * Return whether the calling thread has CAP_NET_RAW. May be NULL, which means that it has.
	 */
	bool (*has_net_raw)(void);
	/* Send every pending packet now, without waiting for the call to end. May be NULL. */
	void (*flush)(struct sn_nic *nic);
	/*
	 * Set *@src to the address that the host's routing table gives packets to @dst, with
	 * @scope_id as in struct sockaddr_in6. Returns 0 or an errno. May be NULL.
	 */
	int (*find_source)(const struct in6_addr *dst, uint32_t scope_id, struct in6_addr *src);
	/* Take or release the lock on the host's rdma_cm ports. Returns false if that fails. */
	bool (*lock_registry)(struct sn_nic *nic, bool lock);
	/*
	 * Make the packets of the multicast group @addr arrive. Returns a handle for leave_mcast(),
	 * or a negative errno.
	 */
	int (*join_mcast)(struct sn_nic *nic, const struct in6_addr *addr);
	/* Leave the multicast group for which join_mcast() returned @handle. */
	void (*leave_mcast)(struct sn_nic *nic, int handle);
};

/* How the NIC reaches the program's memory. softnic/os/pin.h has the contracts in full. */
struct sn_memory_ops {
	size_t (*page_bytes)(void);
	/* Get ready for accesses to registered memory. It is called for each new MR. */
	void (*prepare)(void);
	/* Fault the pages in. Returns false if they could not be pinned. Needs no lock. */
	bool (*populate)(uintptr_t addr, size_t len_bytes, bool for_writing);
	/* Return whether a shared, writable mapping of a disk file is among them. Needs no lock. */
	bool (*maps_disk_file)(uintptr_t addr, size_t len_bytes);
	/* Pin the pages that are at @addr now, until unpin(). Returns NULL without memory. */
	struct sn_pin *(*pin)(uintptr_t addr, size_t len_bytes);
	void (*unpin)(struct sn_pin *pin);
	/* Carry out @dma on the pages of @pin, or if that is NULL on those now at its address. */
	enum sn_dma_result (*access)(struct sn_pin *pin, struct sn_dma *dma);
};

struct sn_nic {
	/* The owner sets the fields down to @now_ns before it calls sn_nic_init(). */
	const struct sn_nic_ops *ops;
	const struct sn_memory_ops *memory;
	const struct sn_profile *profile;
	const struct sn_gid_table *gids;
	struct sn_link *link;
	struct sn_nak_reasons *nak_reasons;   /* in the host's shared memory; may be NULL */
	struct sn_check *check;		      /* NULL without --check */
	const struct sn_check_ops *check_ops; /* set together with @check */
	const struct sn_totals_list *totals;  /* NULL without --summary and --require-rdma */
	struct sn_memlock *memlock;	      /* NULL without --memlock */
	struct sn_subject subject;
	uint32_t qpn_block; /* the top bits of every QP number; see qpn.h */
	uint64_t seed;	    /* for random choices that must be repeatable */
	/* If it is set, EFA's transports reorder @efa_reorder_ppm of every million requests. */
	bool has_efa_reorder;
	uint32_t efa_reorder_ppm;
	uint64_t min_timeout_ns; /* how long a peer on another host may be silent */
	struct sn_network_traits network;
	uint64_t now_ns;

	/* netem/ sets these. */
	bool has_faults;	  /* the device has fault rules */
	uint64_t injected_losses; /* the packets that its present rules have dropped or corrupted */
	bool is_port_down;
	const char *port_down_source; /* what injected the port's last going down, or NULL */
	/* The option or the command that last injected faults, for messages, or NULL. */
	const char *fault_source;

	/* While the device is lost, no packet leaves or arrives. The owner sets these. */
	enum sn_loss loss;
	const char *loss_source; /* what has injected the present loss or the last, or NULL */

	struct sn_counters counters;
	/* Counts the WRITE, READ and atomic packets received. A program need not poll for them. */
	uint64_t one_sided_packets;

	struct sn_map qps;  /* by QP number */
	struct sn_map keys; /* MRs and MWs, by the top 24 bits of each key */
	uint32_t first_qpn; /* the value that @next_qpn started from */
	uint32_t next_qpn;
	uint32_t pd_count;
	uint32_t mr_count;
	uint32_t mw_count;
	uint32_t cq_count;
	uint32_t ah_count;
	struct sn_addr_map shared_ahs; /* by GID and PD, if the profile shares AHs */
	struct sn_map ah_numbers;      /* the same AHs, by number */
	uint32_t next_ahn;
	uint32_t srq_count;
	uint32_t dm_count;
	uint64_t dm_bytes;	 /* the device memory that is allocated */
	uint32_t doorbell_count; /* the queues that count as pinned */
	uint32_t mcast_count;
	struct sn_list mcast_groups; /* the multicast groups that have a QP attached */

	struct sn_map peers;	      /* the struct sn_peer of each connected QP */
	struct sn_peer datagram_peer; /* schedules all datagram QPs */
	struct sn_list ready_peers;   /* peers that have a QP with requests to send */
	struct sn_list responding;    /* QPs that have a pending response */
	struct sn_list overrun;	      /* QPs that lost a completion, and so must fail */
	struct sn_addr_map flows;     /* what the NIC's own responder knows of each remote QP */
	struct sn_list flow_list;     /* the same entries, the longest idle first */
	struct sn_timers timers;
	uint64_t port_wait_ns; /* when the port is free for the packets that wait for it, or 0 */
	uint32_t round;	       /* counts the rounds in which a port with a rate serves its QPs */
	uint64_t late_ns;      /* the sum of the times by which the owner has missed deadlines */
	struct sn_pending_acks pending_acks; /* the owner may set its @records */
	bool is_urgent;			     /* packets must leave even if the link is full */
	bool has_local_posts;  /* a send to this host was posted since the last transmit */
	bool has_remote_posts; /* and one to another host */
	struct sn_icrc_cache icrc_cache;
	struct sn_cm cm;
	uint64_t next_datagram_cnp_ns[SN_ECN_DATAGRAM_SENDERS]; /* by a hash of the sender */
};

/* Initialize @nic, which is zeroed apart from the fields that its owner sets. */
void sn_nic_init(struct sn_nic *nic);

/* Free the tables and the held log lines of @nic. All of its objects must have been freed. */
void sn_nic_free(struct sn_nic *nic);

/*
 * Add one to *@count, the number of objects that messages call @kind. Returns 0, ENOMEM if the
 * count has reached @limit, or EOPNOTSUPP if @limit is 0.
 */
int sn_nic_count_object(struct sn_nic *nic, uint32_t *count, uint32_t limit, const char *kind);

/*
 * Return 0 if the device has @feature. Otherwise log "@verb: the device @lack" and return
 * EOPNOTSUPP.
 */
int sn_nic_require(struct sn_nic *nic, enum sn_feature feature, const char *verb, const char *lack);

/*
 * Return whether a device on this host holds @qpn_block. It may cost a system call. Returns true if
 * the NIC's owner cannot tell.
 */
static inline bool sn_nic_is_block_held(struct sn_nic *nic, uint32_t qpn_block)
{
	return !nic->ops->is_block_held ||
	       (qpn_block >= SN_FIRST_QPN_BLOCK && nic->ops->is_block_held(nic, qpn_block));
}

/*
 * Return text to append to an explanation about a peer on this host that cannot be found. It is
 * empty unless another user runs softnic here, and so may own that peer.
 */
struct sn_why sn_nic_other_user_hint(struct sn_nic *nic);

/* Return the fault that is known of the peer at the end of @route, or SN_PEER_FAULT_UNKNOWN. */
enum sn_peer_fault sn_nic_find_peer_fault(struct sn_nic *nic, const struct sn_route *route);

/* Return whether this port, or that of the peer at the end of @route, is known to be down. */
bool sn_nic_is_path_down(struct sn_nic *nic, const struct sn_route *route);

/*
 * Return text to append to an explanation about a peer at the end of @route that does not answer.
 * It is empty unless a port is down, or an injected fault may be the cause.
 */
struct sn_why sn_nic_fault_hint(struct sn_nic *nic, const struct sn_route *route);

/* Return the line rate of the port of @nic. */
static inline uint64_t sn_nic_line_bps(const struct sn_nic *nic)
{
	return nic->network.rate_bps ?: SN_PORT_RATE_BPS;
}

/* Return whether the packets of @nic that have the bits @encap use ECN, which only RoCEv2 does. */
static inline bool sn_nic_has_ecn(const struct sn_nic *nic, uint8_t encap)
{
	return sn_encap_kind(encap) == SN_ENCAP_ROCE_V2 && !sn_profile_follows_efa(nic->profile);
}

/* Give @route, whose TOS is the program's traffic class, the ECN field that @nic sends with. */
void sn_nic_set_ecn_field(const struct sn_nic *nic, struct sn_route *route);

/* Return @mtu in bytes. */
static inline uint32_t sn_mtu_bytes(enum ibv_mtu mtu)
{
	return 128U << mtu;
}

/* Return the code for @mtu_bytes, which must be a power of two from 256 to 4096. */
static inline enum ibv_mtu sn_mtu_from_bytes(uint32_t mtu_bytes)
{
	return (enum ibv_mtu)(__builtin_ctz(mtu_bytes) - 7);
}

#endif
