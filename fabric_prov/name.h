/* An endpoint's address, and the UDP service that gives it out by node and service. */
#ifndef FABRIC_PROV_NAME_H
#define FABRIC_PROV_NAME_H

#include "fabric_prov/device.h"

/* With a qpn of 0 it only says where to ask: gid is then an IP address, and port a UDP port. */
struct sf_name {
	uint8_t gid[16];
	uint32_t qpn;
	uint32_t qkey; /* random, so that a QP number used again makes another name */
	uint16_t lid;
	uint16_t port;
	uint32_t reserved;
};

static inline bool sf_name_equal(const struct sf_name *a, const struct sf_name *b)
{
	return a->qpn == b->qpn && a->qkey == b->qkey && a->lid == b->lid &&
	       !memcmp(a->gid, b->gid, sizeof(a->gid));
}

#define SF_NAME_TEXT_BYTES 96
const char *sf_name_text(const struct sf_name *name, char text[SF_NAME_TEXT_BYTES]);

/* Where to ask or to listen. Sends nothing to that place. flags may hold FI_NUMERICHOST. */
int sf_name_parse(const char *node, const char *service, uint64_t flags, struct sf_name *place);

/* Turns a place into the name of the endpoint that listens there. It may block for seconds. */
int sf_name_resolve(struct sf_name *name);

/* A socket for sf_name_answer, or a negative error. */
int sf_name_listen(const struct sf_name *place, const struct sf_device *device);
void sf_name_answer(int fd, const struct sf_name *name);

#endif
