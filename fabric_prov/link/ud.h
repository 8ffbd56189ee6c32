/* A UD queue pair. It is the link of FI_EP_DGRAM, and carries the set-up of the RC link. */
#ifndef FABRIC_PROV_LINK_UD_H
#define FABRIC_PROV_LINK_UD_H

#include "fabric_prov/link/link.h"

/* In front of every datagram. A completion does not say its sender's Q_Key. */
struct sf_ud_header {
	uint32_t magic;
	uint32_t reserved;
	struct sf_name sender;
};

struct sf_ud {
	struct sf_link link;
	struct ibv_qp *qp;
	struct sf_pool receives;
	uint32_t magic; /* keeps endpoint types and protocol versions apart */
	void (*deliver)(struct sf_ud *ud, const struct sf_name *sender, const void *bytes,
			size_t len);
};

/* Expects magic and deliver set. */
int sf_ud_open(struct sf_ud *ud);
void sf_ud_close(struct sf_link *link);
/* The payload follows room for an sf_ud_header in the work's buffer. */
int sf_ud_send(struct sf_link *link, struct sf_route *route, struct sf_work *work, size_t len);
void sf_ud_forget(struct sf_link *link, struct sf_route *route);

#endif
