/*
 * The NIC of one process: its objects and its transport. It does no I/O and reads no clock.
 *
 * Its owner holds one lock around every call into the NIC or its objects, and keeps @now_ns
 * current. After posting work or handing in packets, the owner calls sn_nic_transmit(); and
 * sn_nic_run_timers() once sn_nic_deadline_ns() has come.
 */
#ifndef SOFTNIC_CORE_NIC_H
#define SOFTNIC_CORE_NIC_H

#include <infiniband/verbs.h>

#include "softnic/core/check_ops.h"
#include "softnic/core/cm/cm.h"
#include "softnic/core/counters.h"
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
#include "wire/icrc.h"

struct sn_nic;

/* One packet as it passes the port. */
struct sn_tap_record {
	const struct sn_ip_udp_info *ip_udp;
	const uint8_t *bytes;
	size_t len_bytes;
	bool sent;
	uint32_t peer_qpn; /* the QP at the other end, or 0 if that is unknown */
};

/* What the host's shared memory says of one local process. */
struct sn_heartbeat {
	bool is_leased;	 /* its range is not free */
	uint64_t ticket; /* every request for a heartbeat up to this one has been answered */
};

struct sn_nic_ops {
	/* Unpredictable bits, for keys and QP numbers. */
	uint32_t (*random)(struct sn_nic *nic);
	/* Sees every packet, in and out. May be NULL. */
	void (*tap)(struct sn_nic *nic, const struct sn_tap_record *tap_record);
	/* Whether a process on this host holds @qpn_block. May be NULL. */
	bool (*is_block_held)(struct sn_nic *nic, uint32_t qpn_block);
	/* liveness.h: ask the local process of @qpn_block for a heartbeat. Returns the ticket. */
	uint64_t (*request_heartbeat)(struct sn_nic *nic, uint32_t qpn_block);
	struct sn_heartbeat (*read_heartbeat)(struct sn_nic *nic, uint32_t qpn_block);
	/*
	 * A number that changes when a full queue on this host delays an answer to our QP @qpn, or
	 * drops a packet to us or to the process of @qpn_block.
	 */
	uint32_t (*count_overloads)(struct sn_nic *nic, uint32_t qpn, uint32_t qpn_block);
	/* Whether processes of an unrelated user, @uid, have the device open here. May be NULL. */
	bool (*find_other_user)(struct sn_nic *nic, uint32_t *uid);
	/* Do now what the end of this call would: send all that is pending. May be NULL. */
	void (*flush)(struct sn_nic *nic);
	/*
	 * Set *@src to the address that the host's routing table gives packets to @dst, with
	 * @scope_id as in struct sockaddr_in6. Returns 0 or an errno. May be NULL.
	 */
	int (*find_source)(const struct in6_addr *dst, uint32_t scope_id, struct in6_addr *src);
	/* Keep other processes from binding ports, or let them again. False if it cannot. */
	bool (*lock_registry)(struct sn_nic *nic, bool lock);
	/* Make a multicast group's packets arrive. Returns a handle for leaving, or -errno. */
	int (*join_mcast)(struct sn_nic *nic, const struct in6_addr *addr);
	void (*leave_mcast)(struct sn_nic *nic, int handle);
};

/* How the NIC reaches the program's memory. softnic/os/pin.h has the contracts in full. */
struct sn_memory_ops {
	size_t (*page_bytes)(void);
	/* Called for each new MR, before any access to it. */
	void (*prepare)(void);
	/* Fault pages in. Returns false if they could not be pinned. Needs no lock. */
	bool (*populate)(uintptr_t addr, size_t len_bytes, bool for_writing);
	/* Keep hold of the pages that are at @addr now. Returns NULL for lack of memory. */
	struct sn_pin *(*pin)(uintptr_t addr, size_t len_bytes);
	void (*unpin)(struct sn_pin *pin);
	/* Carry out @dma on the pages of @pin, or with NULL on those that are at its address. */
	enum sn_dma_result (*access)(struct sn_pin *pin, struct sn_dma *dma);
};

struct sn_nic {
	/* Set by the owner before sn_nic_init(). */
	const struct sn_nic_ops *ops;
	const struct sn_memory_ops *memory;
	const struct sn_profile *profile;
	const struct sn_gid_table *gids;
	struct sn_link *link;
	struct sn_nak_reasons *nak_reasons;   /* the host's; may be NULL */
	struct sn_check *check;		      /* NULL without --check */
	const struct sn_check_ops *check_ops; /* set together with @check */
	struct sn_subject subject;
	uint32_t qpn_block;
	uint64_t seed;		 /* of what is random and yet repeatable */
	uint64_t min_timeout_ns; /* before a silent peer on another host is lost */
	bool has_faults;	 /* set by netem/faults.h */
	uint64_t now_ns;

	struct sn_counters counters;
	/* Requests that a program may wait for without polling: WRITEs, READs and atomics. */
	uint64_t one_sided_packets;

	struct sn_map qps;  /* by QP number */
	struct sn_map keys; /* MRs and MWs, by the top 24 bits of each key */
	uint32_t next_qpn;
	uint32_t pd_count;
	uint32_t mr_count;
	uint32_t mw_count;
	uint32_t cq_count;
	uint32_t ah_count;
	struct sn_addr_map shared_ahs; /* on EFA, by GID and PD */
	struct sn_map ah_numbers;
	uint32_t next_ahn;
	uint32_t srq_count;
	uint32_t mcast_count;
	struct sn_list mcast_groups; /* the multicast groups that have a QP attached */

	struct sn_map peers;
	struct sn_peer datagram_peer; /* stands in for the many peers of UD QPs */
	struct sn_list ready_peers;   /* with a QP that has requests to send */
	struct sn_list replying;      /* QPs that owe a response */
	struct sn_list overrun;	      /* QPs that lost a completion, and so must fail */
	struct sn_addr_map
		flows; /* what a responder that belongs to the NIC knows of each remote QP */
	struct sn_list flow_list; /* the same entries, the longest idle first */
	struct sn_timers timers;
	struct sn_pending_acks pending_acks; /* the owner may set its records */
	bool is_urgent;	      /* the packets that are sent now may not wait for room on the link */
	bool has_local_posts; /* to this host, since the last transmit */
	struct sn_icrc_cache icrc_cache;
	struct sn_cm cm;
};

void sn_nic_init(struct sn_nic *nic);

/* Every object must be gone. */
void sn_nic_free(struct sn_nic *nic);

/* Take one more object on @count. Returns 0, ENOMEM at the profile's @limit, or EOPNOTSUPP. */
int sn_nic_count_object(struct sn_nic *nic, uint32_t *count, uint32_t limit, const char *kind);

/* Returns 0 if the device has @feature, or else EOPNOTSUPP with "@verb: the device @lack". */
int sn_nic_require(struct sn_nic *nic, enum sn_feature feature, const char *verb, const char *lack);

static inline bool sn_nic_is_block_held(struct sn_nic *nic, uint32_t qpn_block)
{
	return !nic->ops->is_block_held ||
	       (qpn_block >= SN_FIRST_QPN_BLOCK && nic->ops->is_block_held(nic, qpn_block));
}

/*
 * A sentence to append to an explanation about a local peer that cannot be found. It is empty
 * unless another user's processes have the device open, and so may be that peer.
 */
struct sn_why sn_nic_other_user_hint(struct sn_nic *nic);

static inline uint32_t sn_mtu_bytes(enum ibv_mtu mtu)
{
	return 128U << mtu;
}

static inline enum ibv_mtu sn_mtu_from_bytes(uint32_t mtu_bytes)
{
	return (enum ibv_mtu)(__builtin_ctz(mtu_bytes) - 7);
}

#endif
