/* Addresses as binding and resolving both need them, and the explanations about them. */
#ifndef SOFTNIC_CORE_CM_ADDRESS_H
#define SOFTNIC_CORE_CM_ADDRESS_H

#include "softnic/core/cm/id.h"

/* Why a bind or a resolve fails under a profile that lacks rdma_cm. */
#define SN_CM_UNSUPPORTED "the device has no rdma_cm; exchange GIDs and QP numbers by other means"

/* Why an address has no device. The arguments are the address and the NIC's @loss_source. */
#define SN_CM_REMOVED "the device of %s has been removed, which was injected by %s"

struct sn_cm_address_text {
	char text[INET6_ADDRSTRLEN + sizeof(" port 65535")];
};

/* Format @address for a message, as in "10.0.0.1 port 7471". */
struct sn_cm_address_text sn_cm_address_text(const struct sn_cm_address *address);

/* Return the wildcard address of @family, which is AF_INET or AF_INET6, with port 0. */
struct sn_cm_address sn_cm_wildcard_address(sa_family_t family);

/* Set @why to say that no device owns @ip, which is an address of this host, and how to cure it. */
void sn_cm_describe_unowned(const struct in6_addr *ip, struct sn_why *why);

/*
 * Under --check, warn that @call is not portable if @ip is a loopback address. The caller holds the
 * lock of @nic.
 */
void sn_cm_check_loopback(struct sn_nic *nic, const struct in6_addr *ip, const char *call);

#endif
