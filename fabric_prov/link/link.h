/*
 * The link layer, which carries packets over verbs. A connectionless endpoint has a link of its
 * own, and the FI_EP_MSG endpoints of a domain share one.
 *
 * A link promises no more than EFA's SRD does: it sends packets of bounded size from registered
 * buffers, in any order, with a completion for each, and it may support RDMA read. Its user, the
 * layer above, calls it through struct sf_link_ops, and it calls its user only through struct
 * sf_link_callbacks. The domain's lock is held during every call in either direction.
 */
#ifndef FABRIC_PROV_LINK_LINK_H
#define FABRIC_PROV_LINK_LINK_H

#include "fabric_prov/common/domain.h"
#include "fabric_prov/common/hash.h"
#include "fabric_prov/common/limits.h"
#include "fabric_prov/link/pool.h"

/*
 * The sizes below let two links with 256 peers each pin less than the usual limit of 8 MiB. A link
 * has small tx_entries, which also serve RDMA reads, and large ones for any packet.
 */
#define SF_LINK_SMALL_TX_BYTES 512
#define SF_LINK_SMALL_TX_ENTRIES 256
#define SF_LINK_LARGE_TX_POOL_BYTES (820 << 10)
#define SF_LINK_MAX_LARGE_TX_ENTRIES 128
#define SF_LINK_TX_ENTRIES (SF_LINK_SMALL_TX_ENTRIES + SF_LINK_MAX_LARGE_TX_ENTRIES)

/* The number of sends and reads that can be in flight to one peer. */
#define SF_LINK_PEER_TX_ENTRIES 32

/* The most receives that a link has posted, in all its queues together. */
#define SF_LINK_RECEIVES 256

/* EFA completes a send with this status if the destination QP does not exist. */
#define SF_WC_NO_SUCH_QP IBV_WC_REM_INV_RD_REQ_ERR

enum sf_tx_size {
	SF_TX_SMALL,
	SF_TX_LARGE,
	SF_TX_SIZE_COUNT
};

struct sf_link;

/* What the wr_id of every work request points to: its completion handler and its buffer. */
struct sf_wr {
	void (*completed)(struct sf_link *link, struct sf_wr *wr, const struct ibv_wc *wc);
	char *buffer;
};

/* One send or RDMA read. The user may extend it by making it the first member of a structure. */
struct sf_tx_entry {
	struct sf_wr wr;
	struct sf_list node; /* It is in the free list, or in an SRD peer's RNR queue. */
	enum sf_tx_size size;
	struct sf_link_peer *peer;
	size_t len; /* This is the whole length of a datagram. */
};

/* The tx_entries of one size. */
struct sf_tx_pool {
	struct sf_pool buffers;
	char *entries; /* This array has elements of the user's tx_entry_bytes. */
	struct sf_list free_entries;
	size_t free_count;
	struct sf_list stalled; /* These hosts have a peer that waits for an entry. */
};

/* The link's state for one peer. The user allocates it, and each kind of link extends it. */
struct sf_link_peer {
	void *context; /* It belongs to the user. */
	struct sf_hash_node hash_node;
	struct sf_name name;
	uint32_t local_id; /* Unless it is 0, our name has this id in packets to the peer. */
	struct sf_host *host;
	struct sf_list
		wait_node; /* The peer waits for its host's address handle, or for an entry. */
	unsigned held_entries[SF_TX_SIZE_COUNT];
	bool can_read;	      /* RDMA read works between the two ends. */
	bool is_active;	      /* The link still needs the peer, so the user must not free it. */
	bool hello_in_flight; /* A handshake message to the peer has not completed yet. */
};

/* What a closing endpoint tells its peer, as numbers of packets from the first on. */
struct sf_final_counts {
	uint32_t received;  /* It has received this many. */
	uint32_t delivered; /* The peer's device has acknowledged this many of its own. */
};

/*
 * How a link reports events to its user. The user must fill in every member. A callback may call
 * back into the link, but must not poll it, close it or remove a peer.
 */
struct sf_link_callbacks {
	/*
	 * A sender that the link does not know has appeared. Create a peer for @name with
	 * sf_link_add_peer() and return it, or return NULL to drop the packet. @context is the one
	 * in struct sf_link_attr.
	 */
	struct sf_link_peer *(*create_peer)(void *context, const struct sf_name *name);

	/* The user may now send to @peer, which has @rx_count receive contexts. */
	void (*connected)(struct sf_link_peer *peer, size_t rx_count);

	/*
	 * The user must stop sending to @peer, because the link is connecting to it again. The
	 * tx_entries in flight complete, perhaps with SF_INTERRUPTED; connected or failed follows.
	 */
	void (*interrupted)(struct sf_link_peer *peer);

	/* @peer found no free tx_entry before, and should try again. */
	void (*can_transmit)(struct sf_link_peer *peer);

	/*
	 * @peer is closing. Once the user has received the packets that @counts gives as delivered,
	 * it must call the link's abort, which answers. The link may report this more than once.
	 */
	void (*disconnected)(struct sf_link_peer *peer, struct sf_final_counts counts);

	/*
	 * The connection to @peer has failed with @err. The user must call the link's abort, unless
	 * it has done so before. The link may report this more than once.
	 */
	void (*failed)(struct sf_link_peer *peer, enum sf_err err);

	/* @len unchecked bytes have arrived from @peer. @packet is valid only during the call. */
	void (*received)(struct sf_link_peer *peer, const void *packet, size_t len);

	/*
	 * The send or read of @entry has ended with @err. After SF_INTERRUPTED it may or may not
	 * have been carried out. The user frees @entry, now or later.
	 */
	void (*tx_completed)(struct sf_tx_entry *entry, enum sf_err err);

	/* Return whether the user still holds a tx_entry that it has posted for @peer. */
	bool (*has_tx_entries)(const struct sf_link_peer *peer);
};

/* One kind of link: RC, SRD or plain datagrams. */
struct sf_link_ops {
	size_t link_bytes;     /* This is the size of its extension of struct sf_link. */
	size_t peer_bytes;     /* This is the size of its extension of struct sf_link_peer. */
	size_t headroom_bytes; /* The link's own header takes this much before each packet. */
	size_t min_pin_bytes;  /* Copying a shorter buffer costs less than registering it. */
	bool reliable;

	/*
	 * Return the length of the largest packet on @device, including the user's header. A link
	 * that is free to choose adds @max_header_bytes to its payload size.
	 */
	size_t (*packet_bytes)(const struct sf_device *device, size_t max_header_bytes);

	/* Create the QPs, post the receives and set link->name. Returns 0 or a negative errno. */
	int (*open)(struct sf_link *link);

	/* Destroy the QP that all peers share. The user must not send or poll afterwards. */
	void (*stop)(struct sf_link *link);

	/* Free what open has created, even if open failed or was never called. */
	void (*close)(struct sf_link *link);

	/* Run the expired timers. Returns whether any timer is still pending. */
	bool (*run_timers)(struct sf_link *link, uint64_t now_ns);

	/* The host of @peer now has its address handle, unless the errno @error is set. */
	void (*host_resolved)(struct sf_link *link, struct sf_link_peer *peer, int error);

	/* Handle the async event @type of @qp, which belongs to the link. */
	void (*qp_event)(struct sf_link *link, struct ibv_qp *qp, enum ibv_event_type type);

	/*
	 * Connect to @peer again, because the device has refused a request. If @is_gone is set, the
	 * peer is known to have ended, and fails once its last packets have been received. Only a
	 * reliable link has this member.
	 */
	void (*interrupt)(struct sf_link *link, struct sf_link_peer *peer, bool is_gone);

	/* Connect to @peer. The callback connected or failed follows, at once or later. */
	void (*connect)(struct sf_link *link, struct sf_link_peer *peer);

	/*
	 * End the connection, so that each tx_entry of @peer completes as soon as the device
	 * allows. If @notifies_peer is set, a reliable link also tells the peer.
	 */
	void (*abort)(struct sf_link *link, struct sf_link_peer *peer, bool notifies_peer);

	/*
	 * Tell @peer that this endpoint is closing. The callback disconnected or failed follows,
	 * unless the peer's device acknowledges the message and the peer never answers.
	 */
	void (*disconnect)(struct sf_link *link, struct sf_link_peer *peer,
			   struct sf_final_counts counts);

	/*
	 * Release the QP and the address handle of @peer. The peer has no tx_entry in flight, or
	 * the link has stopped. Calling it again does nothing.
	 */
	void (*release_peer)(struct sf_link *link, struct sf_link_peer *peer);

	/*
	 * Send the @len bytes at sf_link_packet() of @entry to the connected @peer. Returns 0, and
	 * the callback tx_completed follows; or returns a positive errno, and no callback follows.
	 */
	int (*send)(struct sf_link *link, struct sf_link_peer *peer, struct sf_tx_entry *entry,
		    size_t len);

	/*
	 * Read from @addr under @rkey at the connected @peer into @local, which is at most
	 * link->max_read_bytes long. Returns 0, and the callback tx_completed follows; or returns a
	 * positive errno, and no callback follows.
	 */
	int (*read)(struct sf_link *link, struct sf_link_peer *peer, struct sf_tx_entry *entry,
		    struct ibv_sge *local, uint64_t addr, uint32_t rkey);
};

/* What a user tells a link about itself when it opens the link. */
struct sf_link_attr {
	const struct sf_link_callbacks *callbacks; /* The table must outlive the link. */
	void *context;				   /* The callback create_peer receives it. */
	size_t rx_count;	 /* The handshake tells peers this number of receive contexts. */
	uint32_t tclass;	 /* This is the FI_TC_* value of the link's packets. */
	size_t max_header_bytes; /* No header of the user's is longer. */
	size_t tx_entry_bytes;	 /* This is the size of the user's extension of sf_tx_entry. */
};

/* Post the receive @wr of @link. Returns 0, or a negative errno after a warning. */
typedef int sf_receive_poster(struct sf_link *link, struct sf_wr *wr);

struct sf_link {
	const struct sf_link_ops *ops;
	const struct sf_link_callbacks *callbacks;
	void *context;
	struct sf_domain *domain;
	struct sf_list node; /* It is in the domain's list of links. */
	struct sf_name name;
	int presence_fd;
	uint32_t tclass;
	size_t rx_count;
	size_t packet_bytes;   /* No packet may be longer. */
	size_t max_read_bytes; /* It limits one RDMA read, and is 0 if there are none. */
	struct ibv_cq *cq;
	uint64_t cq_position; /* See sf_link_cq_mark(). */
	bool is_broken;	      /* Its CQ, SRQ or datagram QP has failed for good. */
	bool has_stopped;     /* The user has called stop, and nothing polls the link. */
	struct sf_tx_pool tx_pools[SF_TX_SIZE_COUNT];
	struct sf_hash peers, hosts;
	unsigned job_count; /* Worker threads still use the link for this many jobs. */

	/* The device has refused to take these receives back, and a timer tries again. */
	struct sf_refused_receive {
		struct sf_wr *wr;
		sf_receive_poster *post;
	} refused[SF_LINK_RECEIVES];
	size_t refused_count;
};

extern const struct sf_link_ops sf_rc_link, sf_srd_link, sf_dgram_link;

/*
 * Return the kind of link for endpoints of @type on @device, or NULL if none fits. Needs no lock.
 */
const struct sf_link_ops *sf_link_select_ops(const struct sf_device *device, enum fi_ep_type type);

/*
 * Open a link of the kind @ops in @domain, and store it in @out. Returns 0, or a negative errno
 * after it has freed whatever it had created.
 */
int sf_link_open(const struct sf_link_ops *ops, struct sf_domain *domain,
		 const struct sf_link_attr *attr, struct sf_link **out);

/*
 * Free @link and its verbs objects. The caller must have removed all peers. The function releases
 * the domain's lock while it waits for worker threads.
 */
void sf_link_close(struct sf_link *link);

/*
 * Handle one batch of completions, and return their number.
 *
 * Returns a negative number if the link has failed for good. Completions are then lost, so the user
 * must stop the link.
 */
int sf_link_poll(struct sf_link *link);

/* Log the async @event of @domain, and pass it to the link that it concerns, if there is one. */
void sf_link_handle_event(struct sf_domain *domain, const struct ibv_async_event *event);

/* Run the timers of @link that are due at @now_ns. Returns whether any timer is still pending. */
bool sf_link_run_timers(struct sf_link *link, uint64_t now_ns);

/*
 * Make @peer known to @link under @name, which no other peer may have. @peer points to
 * link->ops->peer_bytes of zeroed memory, and @context is stored in it for the callbacks.
 */
void sf_link_add_peer(struct sf_link *link, struct sf_link_peer *peer, const struct sf_name *name,
		      void *context);

/*
 * Release the resources of @peer and remove it from @link, so that the caller may free it. The peer
 * must have no tx_entry in flight, unless the link has stopped.
 */
void sf_link_remove_peer(struct sf_link *link, struct sf_link_peer *peer);

/* Give @peer, which has not started to connect, the name @name, which no other peer may have. */
void sf_link_rename_peer(struct sf_link *link, struct sf_link_peer *peer,
			 const struct sf_name *name);

/* Return the peer of @link that has @name, or NULL if there is none. */
struct sf_link_peer *sf_link_find_peer(struct sf_link *link, const struct sf_name *name);

/*
 * Allocate a tx_entry for a packet of up to @len bytes to the connected @peer, or for a read if
 * @len is 0. Returns NULL if the peer has had its share. The callback can_transmit or tx_completed
 * then follows.
 */
struct sf_tx_entry *sf_link_alloc_tx_entry(struct sf_link *link, struct sf_link_peer *peer,
					   size_t len);

/* Call can_transmit for the peers that found no free tx_entry, in order, while they can get one. */
void sf_link_resume_peers(struct sf_link *link);

/* Free @entry, which has completed or was never posted. */
void sf_link_free_tx_entry(struct sf_link *link, struct sf_tx_entry *entry);

/* Return where the user builds the packet of @entry. */
static inline void *sf_link_packet(const struct sf_link *link, const struct sf_tx_entry *entry)
{
	return entry->wr.buffer + link->ops->headroom_bytes;
}

/* Only the files of link/ use the functions below. */

/* Return the tx_entry that contains @wr, which must not belong to a receive. */
static inline struct sf_tx_entry *sf_tx_entry_of(struct sf_wr *wr)
{
	return SF_CONTAINER_OF(wr, struct sf_tx_entry, wr);
}

/* Return an SGE for the first @len bytes in the buffer of @entry. */
static inline struct ibv_sge sf_tx_entry_sge(const struct sf_link *link,
					     const struct sf_tx_entry *entry, size_t len)
{
	return sf_pool_sge(&link->tx_pools[entry->size].buffers, entry->wr.buffer, len);
}

/* Create the tx_entries of @link, each of @entry_bytes. Returns 0 or a negative errno. */
int sf_link_create_tx_entries(struct sf_link *link, size_t entry_bytes);

/* Allocate a tx_entry for a hello to @peer, which has a host. Returns NULL if none is free. */
struct sf_tx_entry *sf_link_alloc_hello_entry(struct sf_link *link, struct sf_link_peer *peer);

/*
 * Return a mark for sf_link_has_polled(), which tells when the completions that are now in the CQ
 * have been handled.
 */
uint64_t sf_link_cq_mark(const struct sf_link *link);

/* Return whether @link has handled all completions that its CQ held at @mark. */
static inline bool sf_link_has_polled(const struct sf_link *link, uint64_t mark)
{
	return link->cq_position >= mark;
}

/*
 * Return the peer of @link that has @name, and ask the user to create it if there is none. Returns
 * NULL if the user declines.
 */
struct sf_link_peer *sf_link_accept_peer(struct sf_link *link, const struct sf_name *name);

/* Post the completed receive @wr again with @post, now or as soon as the device accepts it. */
void sf_link_repost_receive(struct sf_link *link, struct sf_wr *wr, sf_receive_poster *post);

#endif
