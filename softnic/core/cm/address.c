#include "softnic/core/cm/address.h"

#include <stdio.h>

struct sn_cm_address_text sn_cm_address_text(const struct sn_cm_address *address)
{
	struct sn_cm_address_text out;

	snprintf(out.text, sizeof(out.text), "%s port %u", sn_addr_text(&address->ip).text,
		 address->port);
	return out;
}

struct sn_cm_address sn_cm_wildcard_address(sa_family_t family)
{
	return (struct sn_cm_address){ .family = family,
				       .ip = family == AF_INET ? sn_addr_from_ipv4(&(uint32_t){ 0 })
							       : in6addr_any };
}

void sn_cm_describe_unowned(const struct in6_addr *ip, struct sn_why *why)
{
	sn_why_set(why, "%s is an address of this host, but no softnic device owns it; %s",
		   sn_addr_text(ip).text,
		   sn_addr_is_loopback(ip) ? "--devices N gives devices at 127.0.0.1 to 127.0.0.N"
					   : "add its interface to --netdev");
}

void sn_cm_check_loopback(struct sn_nic *nic, const struct in6_addr *ip, const char *call)
{
	if (nic->check && sn_addr_is_loopback(ip) && !sn_gids_are_ib(nic->gids))
		nic->check_ops->warn(
			nic->check, &nic->subject, SN_WARN_LOOPBACK,
			"%s: %s works here, but no RoCE device has that address, so hardware "
			"may leave id->verbs NULL or find no device",
			call, sn_addr_text(ip).text);
}
