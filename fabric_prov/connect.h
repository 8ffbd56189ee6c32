/* The calls of fi_cm(3) on an endpoint, and what passive endpoints share with them. */
#ifndef FABRIC_PROV_CONNECT_H
#define FABRIC_PROV_CONNECT_H

#include <rdma/fi_cm.h>

#include "fabric_prov/protocol/cm.h"

/* The table of operations that endpoints and contexts share. */
extern struct fi_ops_cm sf_cm_ops;

/* Return the addr_format of an FI_EP_MSG or passive endpoint that is opened with @info. */
static inline uint32_t sf_connected_format(const struct fi_info *info)
{
	return sf_is_sockaddr_format(info->addr_format) ? info->addr_format : FI_SOCKADDR;
}

/*
 * Give the new endpoint @ep the address that @info asks for, or its connection request. ep->link is
 * open, and the caller holds the domain's lock. Returns 0 or a negative error.
 */
int sf_ep_init_address(struct sf_ep *ep, const struct fi_info *info);

/*
 * Replace the socket of @watch with a TCP socket at the address of @len bytes at @addr, which is in
 * the addr_format @format, or at any port of the default host if @addr is NULL. Needs no lock.
 * Returns 0, or a negative error, which leaves the old socket.
 */
int sf_bind_stream(struct sf_watch *watch, uint32_t format, const void *addr, size_t len,
		   const struct sf_device *device);

/* Implement fi_getopt() for FI_OPT_CM_DATA_SIZE. Any other option gives -FI_ENOPROTOOPT. */
int sf_getopt_cm_data_size(fid_t fid, int level, int name, void *value, size_t *len);

#endif
