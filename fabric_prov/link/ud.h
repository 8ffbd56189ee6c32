/*
 * A link's datagram QP. As a UD QP, it carries FI_EP_DGRAM endpoints and the handshake of the RC
 * link. The SRD link uses the same code with an SRD QP. The caller of each function holds the
 * domain's lock.
 */
#ifndef FABRIC_PROV_LINK_UD_H
#define FABRIC_PROV_LINK_UD_H

#include "fabric_prov/link/link.h"

#define SF_UD_MAX_RECEIVES ((size_t)2 * SF_LINK_RECEIVES)

/*
 * The header of every datagram. It names the sender, since a completion lacks the sender's Q_Key.
 */
struct sf_ud_header {
	uint32_t magic;
	uint32_t is_hello;
	struct sf_name sender;
};

struct sf_ud {
	struct sf_link link;
	struct ibv_qp *qp;
	struct sf_pool receives;
	struct sf_wr receive_wrs[SF_UD_MAX_RECEIVES];
	size_t grh_bytes; /* The device writes this many bytes before a received datagram. */
	uint32_t magic;	  /* It differs between kinds of link and protocol versions. */

	/* Handle a datagram that has the right magic number. @len bytes follow @header. */
	void (*deliver)(struct sf_ud *ud, const struct sf_ud_header *header, size_t len);

	/* Post @entry, which sf_ud_prepare_send() has prepared. Returns 0 or a positive errno. */
	int (*post)(struct sf_ud *ud, struct sf_tx_entry *entry);
};

/*
 * Create and start a UD QP, and set the link's name. The caller has set ud->magic and ud->deliver.
 * Returns 0 or a negative errno; sf_ud_close() cleans up in either case.
 */
int sf_ud_open(struct sf_ud *ud);

/*
 * Move ud->qp to RTS, set the link's name, and post @receive_count receives, at most
 * SF_UD_MAX_RECEIVES, of @receive_bytes each. An @rnr_retry of 0 keeps the device's default.
 *
 * The caller has set qp, grh_bytes, magic, deliver and post in @ud. Returns 0 or a negative errno;
 * sf_ud_close() cleans up in either case.
 */
int sf_ud_start(struct sf_ud *ud, size_t receive_count, size_t receive_bytes, uint8_t rnr_retry);

/* Destroy the datagram QP of @link, which is part of a struct sf_ud, if the QP still exists. */
void sf_ud_stop(struct sf_link *link);

/* Destroy the datagram QP of @link, which is part of a struct sf_ud, and free its receives. */
void sf_ud_close(struct sf_link *link);

/*
 * Write the datagram header at the start of the buffer of @entry, and address the entry to @peer.
 * @len is the length of the payload behind the header. Returns 0, or a positive errno if the peer's
 * address handle cannot be created.
 */
int sf_ud_prepare_send(struct sf_ud *ud, struct sf_link_peer *peer, struct sf_tx_entry *entry,
		       size_t len, bool is_hello);

#endif
