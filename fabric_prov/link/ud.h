/*
 * A queue pair of datagrams. As UD it carries the link of FI_EP_DGRAM, and the handshake of the
 * RC link. The SRD link brings a QP of its own.
 */
#ifndef FABRIC_PROV_LINK_UD_H
#define FABRIC_PROV_LINK_UD_H

#include "fabric_prov/link/link.h"

/* In front of every datagram. A completion does not say its sender's Q_Key. */
struct sf_ud_header {
	uint32_t magic;
	uint32_t is_hello;
	struct sf_name sender;
};

struct sf_ud {
	struct sf_link link;
	struct ibv_qp *qp;
	struct sf_pool receives;
	size_t grh_bytes; /* that the device puts in front of what it receives */
	uint32_t magic;	  /* keeps links and protocol versions apart */
	void (*deliver)(struct sf_ud *ud, const struct sf_ud_header *header, size_t len);
	/* Sends a work that sf_ud_address has prepared. Gives 0 or an errno. */
	int (*post)(struct sf_ud *ud, struct sf_work *work);
};

/* Expects magic and deliver set. */
int sf_ud_open(struct sf_ud *ud);
/* For another kind of QP, with the fields but receives set. An rnr_retry of 0 is left unsaid. */
int sf_ud_start(struct sf_ud *ud, size_t receive_count, size_t receive_bytes, uint8_t rnr_retry);
void sf_ud_stop(struct sf_link *link);
void sf_ud_close(struct sf_link *link);

/* The payload follows room for an sf_ud_header in the work's buffer. Gives 0 or an errno. */
int sf_ud_address(struct sf_ud *ud, struct sf_route *route, struct sf_work *work, size_t len,
		  bool is_hello);

#endif
