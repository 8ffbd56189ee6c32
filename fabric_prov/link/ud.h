/*
 * A link's datagram QP. As a UD QP, it carries FI_EP_DGRAM endpoints and the handshake of the RC
 * link. The SRD link uses the same code with an SRD QP. The caller of each function holds the
 * domain's lock.
 */
#ifndef FABRIC_PROV_LINK_UD_H
#define FABRIC_PROV_LINK_UD_H

#include "fabric_prov/link/host.h"

/*
 * The header of every datagram. It names the sender, since a completion lacks the sender's Q_Key.
 * Its layout is the same in all versions of the protocol.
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
	struct sf_wr receive_wrs[SF_LINK_RECEIVES];
	size_t grh_bytes;  /* The device writes this many bytes before a received datagram. */
	uint32_t magic;	   /* It differs between kinds of link and protocol versions. */
	uint8_t rnr_retry; /* 0 keeps the device's default. */

	/* A QP that has failed is reset once the device has completed all its work requests. */
	unsigned posted_count;
	uint64_t failed_ns; /* It is 0 while the QP works. */

	/* Handle a datagram that has the right magic number. @len bytes follow @header. */
	void (*deliver)(struct sf_ud *ud, const struct sf_ud_header *header, size_t len);

	/* Post @entry, which sf_ud_prepare_send() has prepared. Returns 0 or a positive errno. */
	int (*post)(struct sf_ud *ud, struct sf_tx_entry *entry);
};

/*
 * Create a UD QP, and start it as sf_ud_start() does, with receives for @payload_bytes behind the
 * header. The caller has set ud->magic and ud->deliver.
 */
int sf_ud_open(struct sf_ud *ud, size_t receive_count, size_t payload_bytes);

/*
 * Move ud->qp to RTS, set the link's name, and post @receive_count receives of @receive_bytes each.
 *
 * The caller has set qp, grh_bytes, magic, rnr_retry, deliver and post in @ud. Returns 0 or a
 * negative errno; sf_ud_close() cleans up in either case.
 */
int sf_ud_start(struct sf_ud *ud, size_t receive_count, size_t receive_bytes);

/* Reset the QP if it has failed and has been flushed. Returns whether it still awaits that. */
bool sf_ud_run_timers(struct sf_link *link, uint64_t now_ns);

/* Handle the async event @type of the datagram QP @qp of @link. */
void sf_ud_handle_event(struct sf_link *link, struct ibv_qp *qp, enum ibv_event_type type);

/* Destroy the datagram QP of @link, which is part of a struct sf_ud, if the QP still exists. */
void sf_ud_stop(struct sf_link *link);

/* Destroy the datagram QP of @link, which is part of a struct sf_ud, and free its receives. */
void sf_ud_close(struct sf_link *link);

/*
 * Write the datagram header at the start of the buffer of @entry. @len is the length of the payload
 * behind the header.
 */
void sf_ud_prepare_send(struct sf_ud *ud, struct sf_tx_entry *entry, size_t len, bool is_hello);

/*
 * Post @entry with ud->post. The host of its peer must have an address handle. Returns 0, and the
 * entry's handler must then call sf_ud_tx_completed(); or returns a positive errno.
 */
int sf_ud_post(struct sf_ud *ud, struct sf_tx_entry *entry);

/* Count the completion @wc of a send or a read, and notice if it shows that the QP has failed. */
void sf_ud_tx_completed(struct sf_ud *ud, const struct ibv_wc *wc);

#endif
