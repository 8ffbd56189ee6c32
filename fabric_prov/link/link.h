/*
 * The link layer, which carries one endpoint's packets over verbs.
 *
 * A link promises no more than EFA's SRD does: it sends packets of bounded size from registered
 * buffers, in any order, with a completion for each, and it may support RDMA read. Its user, the
 * layer above, calls it through struct sf_link_ops, and it calls its user only through struct
 * sf_link_callbacks. The domain's lock is held during every call in either direction.
 */
#ifndef FABRIC_PROV_LINK_LINK_H
#define FABRIC_PROV_LINK_LINK_H

#include "fabric_prov/common/domain.h"
#include "fabric_prov/common/limits.h"
#include "fabric_prov/link/pool.h"

/* The number of sends and reads that can be in flight to all peers together, and to one peer. */
#define SF_LINK_TX_ENTRIES 256
#define SF_LINK_PEER_TX_ENTRIES 64

/* The user leaves this many tx_entries free, so that the link can always connect a new peer. */
#define SF_LINK_CONTROL_TX_ENTRIES 16

/* A peer that has a tx_entry in flight leaves this many free, so that no other peer starves. */
#define SF_LINK_RESERVED_TX_ENTRIES 48

/* The depth of a UD receive queue or of an SRQ. An SRD QP has twice as many receives. */
#define SF_LINK_RECEIVES 128

#define SF_LINK_PEER_BUCKETS 256

/* EFA completes a send with this status if the destination QP does not exist. */
#define SF_WC_NO_SUCH_QP IBV_WC_REM_INV_RD_REQ_ERR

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

	/* These two are the destination and the whole length of a datagram. */
	struct sf_link_peer *peer;
	size_t len;
};

/* An address handle, which all of a domain's peers on one host share. */
struct sf_ah {
	struct sf_list node;
	struct ibv_ah *verbs;
	unsigned refcount;
	uint16_t lid;
	uint8_t gid[16];
};

/* The link's state for one peer. The user allocates it, and each kind of link extends it. */
struct sf_link_peer {
	void *context; /* It belongs to the user. */
	struct sf_link_peer *next_in_bucket;
	struct sf_name name;
	struct sf_ah *ah;
	bool is_active;	      /* The link still needs the peer, so the user must not free it. */
	bool hello_in_flight; /* A handshake message to the peer has not completed yet. */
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
	 * @peer is closing after it has received @received packets. The user must call the link's
	 * abort, unless it has done so before. The link may report this more than once.
	 */
	void (*disconnected)(struct sf_link_peer *peer, uint32_t received);

	/*
	 * The connection to @peer has failed with @err. The user must call the link's abort, unless
	 * it has done so before. The link may report this more than once.
	 */
	void (*failed)(struct sf_link_peer *peer, enum sf_err err);

	/* @len unchecked bytes have arrived from @peer. @packet is valid only during the call. */
	void (*received)(struct sf_link_peer *peer, const void *packet, size_t len);

	/* The send or read of @entry has ended with @err. The user frees @entry, now or later. */
	void (*tx_completed)(struct sf_tx_entry *entry, enum sf_err err);

	/* Return whether the user still holds a tx_entry that it has posted for @peer. */
	bool (*has_tx_entries)(const struct sf_link_peer *peer);
};

/* One kind of link: RC, SRD or plain datagrams. */
struct sf_link_ops {
	size_t link_bytes;     /* This is the size of its extension of struct sf_link. */
	size_t peer_bytes;     /* This is the size of its extension of struct sf_link_peer. */
	size_t headroom_bytes; /* The link's own header takes this much before each packet. */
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

	/* Connect to @peer. The callback connected or failed follows, at once or later. */
	void (*connect)(struct sf_link *link, struct sf_link_peer *peer);

	/*
	 * End the connection, so that each tx_entry of @peer completes as soon as the device
	 * allows. If @notifies_peer is set, a reliable link also tells the peer.
	 */
	void (*abort)(struct sf_link *link, struct sf_link_peer *peer, bool notifies_peer);

	/*
	 * Tell @peer that this endpoint is closing after it has received @received packets. The
	 * callback disconnected or failed follows, unless the peer's device acknowledges the
	 * message and the peer never answers.
	 */
	void (*disconnect)(struct sf_link *link, struct sf_link_peer *peer, uint32_t received);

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
	struct sf_name name;
	size_t rx_count;
	size_t packet_bytes;   /* No packet may be longer. */
	size_t max_read_bytes; /* It limits one RDMA read, and is 0 if there are none. */
	struct ibv_cq *cq;
	struct sf_pool sends;
	char *tx_entries; /* This array has elements of the user's tx_entry_bytes. */
	struct sf_list free_tx_entries;
	size_t free_count;
	struct sf_link_peer *buckets[SF_LINK_PEER_BUCKETS]; /* The peers are hashed by name. */

	/* The device has refused to take these receives back, and a timer tries again. */
	struct sf_refused_receive {
		struct sf_wr *wr;
		sf_receive_poster *post;
	} refused[2 * SF_LINK_RECEIVES];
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

/* Free @link and its verbs objects. The caller must have removed all peers. */
void sf_link_close(struct sf_link *link);

/*
 * Handle one batch of completions, and return their number. The link's own tx_entries become free
 * here without a callback, so a user that waits for one should try again after any completion.
 *
 * Returns a negative number if the CQ has failed. Completions are then lost, so the user must stop
 * the link.
 */
int sf_link_poll(struct sf_link *link);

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

/* Return the peer of @link that has @name, or NULL if there is none. */
struct sf_link_peer *sf_link_find_peer(struct sf_link *link, const struct sf_name *name);

/* Allocate a tx_entry. Returns NULL unless more than @reserve entries are free. */
struct sf_tx_entry *sf_link_alloc_tx_entry(struct sf_link *link, size_t reserve);

/* Free @entry, which has completed or was never posted. */
void sf_link_free_tx_entry(struct sf_link *link, struct sf_tx_entry *entry);

/* Return where the user builds the packet of @entry. There is room for link->packet_bytes. */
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

/*
 * Convert the status in @wc to an sf_err, and pass the tx_entry of @wr to the callback
 * tx_completed. This is the completion handler of a newly allocated tx_entry.
 */
void sf_link_tx_completed(struct sf_link *link, struct sf_wr *wr, const struct ibv_wc *wc);

/*
 * Return the peer of @link that has @name, and ask the user to create it if there is none. Returns
 * NULL if the user declines.
 */
struct sf_link_peer *sf_link_accept_peer(struct sf_link *link, const struct sf_name *name);

/* Post the completed receive @wr again with @post, now or as soon as the device accepts it. */
void sf_link_repost_receive(struct sf_link *link, struct sf_wr *wr, sf_receive_poster *post);

/* Return the attributes of an address handle that leads from @link to the endpoint @name. */
struct ibv_ah_attr sf_link_ah_attr(const struct sf_link *link, const struct sf_name *name);

/*
 * Give @peer a reference to the address handle for its host, unless it has one. Returns 0, or a
 * negative errno if the handle cannot be created.
 */
int sf_link_get_ah(struct sf_link *link, struct sf_link_peer *peer);

/* Drop the address handle of @peer, if it has one. The last reference destroys the handle. */
void sf_link_put_ah(struct sf_link *link, struct sf_link_peer *peer);

#endif
