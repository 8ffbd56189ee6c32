#include "softnic/device/arp.h"

#include <errno.h>
#include <string.h>

#include "softnic/core/objects/route.h"
#include "softnic/host/neighbours.h"

/* Linux waits this long for the link-layer address of a GID. */
enum {
	ARP_TIMEOUT_MS = 1000
};

/* Returns false if @attr needs no ARP. A link-local RoCEv1 GID contains its MAC address. */
static bool find_route_to_resolve(struct sn_device *device, const struct ibv_ah_attr *attr,
				  struct sn_route *route)
{
	struct sn_why why;

	return !sn_route_resolve(route, device->nic.gids, attr, &why) && !route->is_on_host &&
	       !sn_addr_is_multicast(&route->dst) &&
	       route->encap != (SN_ENCAP_ROCE_V1 | SN_ENCAP_PORT_GIDS);
}

static int explain_failure(struct sn_nic *nic, const char *verb, const struct sn_route *route,
			   const struct sn_next_hop *hop, int err)
{
	int code = sn_profile_follows_efa(nic->profile) ? EINVAL : err;

	if (err == ENETUNREACH)
		return sn_refuse(nic, code, "%s: %s has no route to %s", verb, nic->gids->ifname,
				 sn_addr_text(&route->dst).text);
	return sn_refuse(nic, code,
			 "%s: %s%s did not answer ARP on %s within %d ms; check that dgid is the "
			 "peer's GID, and that its host is up%s",
			 verb, hop->is_router ? "the router " : "", sn_addr_text(&hop->addr).text,
			 nic->gids->ifname, ARP_TIMEOUT_MS, sn_nic_fault_hint(nic, route).text);
}

/* A datagram that a router drops causes no error, so this is the only chance to explain it. */
static void check_router(struct sn_nic *nic, const struct ibv_ah_attr *attr,
			 const struct sn_route *route)
{
	if (sn_encap_kind(route->encap) == SN_ENCAP_ROCE_V1)
		sn_log_warn(nic,
			    "ibv_create_ah: %s is behind a router, which RoCEv1 cannot cross; use "
			    "GID %u, which is RoCEv2",
			    sn_addr_text(&route->dst).text, attr->grh.sgid_index + 1);
	else if (attr->grh.hop_limit <= 1)
		sn_log_warn(nic,
			    "ibv_create_ah: %s is behind a router, which will drop the datagrams, "
			    "as grh.hop_limit is %u; set it to 64",
			    sn_addr_text(&route->dst).text, attr->grh.hop_limit);
}

int sn_device_resolve_path(struct sn_device *device, const struct ibv_ah_attr *attr, bool is_for_ah)
{
	struct sn_nic *nic = &device->nic;
	bool is_connectx = nic->profile->port.gid_layout == SN_GIDS_CONNECTX;
	struct sn_next_hop hop;
	struct sn_route route;

	if (!(is_connectx || (sn_profile_follows_efa(nic->profile) && is_for_ah)) ||
	    !device->config->netdev_index || !find_route_to_resolve(device, attr, &route))
		return 0;

	int saved_errno = errno;

	sn_device_leave(device);

	int err = sn_neighbour_resolve(&route, ARP_TIMEOUT_MS, &hop);

	sn_device_enter(device);
	errno = saved_errno;
	if (err)
		return explain_failure(nic, is_for_ah ? "ibv_create_ah" : "ibv_modify_qp", &route,
				       &hop, err);
	if (is_connectx && is_for_ah && hop.is_router)
		check_router(nic, attr, &route);
	return 0;
}
