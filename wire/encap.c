#include "wire/encap.h"

#include <isa-l/crc.h>
#include <string.h>

#include "wire/bytes.h"

#define LINK_LOCAL_PREFIX (UINT64_C(0xfe80) << 48)
/* A GUID begins with softnic's vendor ID. */
#define GUID_PREFIX (UINT64_C(0x02534eff) << 32)
#define IPV4_GROUP_PREFIX 0xe0000000U
#define IPV4_GROUP_MASK 0x0fffffffU
#define IPV4_LOCAL_GROUP_PREFIX 0xef000000U

enum {
	IPV4_AT = 12,
	LID_MASK = (1 << (32 - SN_LID_PREFIX_BITS)) - 1,
	MULTICAST_LID_MASK = 0xfff,
	/* The first words of the multicast GIDs that IPoIB makes from IP groups. */
	MGID_PREFIX = 0xff12,
	IPV4_SIGNATURE = 0x401b,
	IPV6_SIGNATURE = 0x601b,
	/* For RDMA_PS_UDP, rdma_cm replaces the last byte of those signatures. */
	UDP_IPV4_SIGNATURE = 0x4001,
	UDP_IPV6_SIGNATURE = 0x6001,
	/* A subnet administrator has assigned the GID, which may have any scope. */
	ASSIGNED_SIGNATURE = 0xa01b,
	MGID_SCOPE_MASK = 0x000f,
	NEXT_HEADER_BTH = 0x1b,
};

static uint32_t ipv4_of(const struct in6_addr *addr)
{
	return sn_get32(addr->s6_addr + IPV4_AT);
}

static struct in6_addr addr_of_ipv4(uint32_t ipv4)
{
	return sn_addr_from_ipv4(&(uint32_t){ htonl(ipv4) });
}

uint16_t sn_lid_of_addr(const struct in6_addr *addr)
{
	if (!sn_addr_is_ipv4(addr))
		return 0;
	if (sn_addr_is_multicast(addr))
		return SN_FIRST_MULTICAST_LID + (ipv4_of(addr) & MULTICAST_LID_MASK);
	return SN_FIRST_PORT_LID + (ipv4_of(addr) & LID_MASK);
}

bool sn_addr_of_lid(uint16_t lid, const struct in6_addr *own, struct in6_addr *addr)
{
	if (lid < SN_FIRST_PORT_LID || lid >= SN_FIRST_MULTICAST_LID)
		return false;
	*addr = addr_of_ipv4((ipv4_of(own) & ~LID_MASK) | (lid - SN_FIRST_PORT_LID));
	return true;
}

uint64_t sn_port_guid(const struct in6_addr *addr)
{
	return GUID_PREFIX | ipv4_of(addr);
}

struct in6_addr sn_gid_of_guid(uint64_t guid)
{
	struct in6_addr gid;

	sn_put64(gid.s6_addr, LINK_LOCAL_PREFIX);
	sn_put64(gid.s6_addr + sizeof(guid), guid);
	return gid;
}

bool sn_addr_of_port_gid(const struct in6_addr *gid, struct in6_addr *addr)
{
	struct in6_addr remade = sn_port_gid(gid);

	if (!sn_addr_equal(&remade, gid))
		return false;
	*addr = addr_of_ipv4(ipv4_of(gid));
	return true;
}

struct in6_addr sn_mgid_of_ip(const struct in6_addr *group, uint16_t pkey, bool is_udp)
{
	bool is_ipv4 = sn_addr_is_ipv4(group);
	struct in6_addr mgid = is_ipv4 ? in6addr_any : *group;

	if ((sn_get16(group->s6_addr) | MGID_SCOPE_MASK) == (MGID_PREFIX | MGID_SCOPE_MASK) &&
	    sn_get16(group->s6_addr + 2) == ASSIGNED_SIGNATURE)
		return *group;
	sn_put16(mgid.s6_addr, MGID_PREFIX);
	if (is_udp)
		sn_put16(mgid.s6_addr + 2, is_ipv4 ? UDP_IPV4_SIGNATURE : UDP_IPV6_SIGNATURE);
	else
		sn_put16(mgid.s6_addr + 2, is_ipv4 ? IPV4_SIGNATURE : IPV6_SIGNATURE);
	sn_put16(mgid.s6_addr + 4, pkey | SN_PKEY_FULL_MEMBER);
	if (is_ipv4)
		sn_put32(mgid.s6_addr + IPV4_AT, ipv4_of(group) & IPV4_GROUP_MASK);
	return mgid;
}

struct in6_addr sn_assigned_mgid(uint16_t pkey, const struct in6_addr *port, uint32_t owner,
				 uint16_t number)
{
	struct in6_addr mgid;

	sn_put16(mgid.s6_addr, MGID_PREFIX);
	sn_put16(mgid.s6_addr + 2, ASSIGNED_SIGNATURE);
	sn_put16(mgid.s6_addr + 4, pkey | SN_PKEY_FULL_MEMBER);
	sn_put32(mgid.s6_addr + 6, ipv4_of(port));
	sn_put32(mgid.s6_addr + 10, owner);
	sn_put16(mgid.s6_addr + 14, number);
	return mgid;
}

struct in6_addr sn_addr_of_mgid(const struct in6_addr *mgid)
{
	uint16_t signature = sn_get16(mgid->s6_addr + 2);

	if (signature == IPV4_SIGNATURE || signature == UDP_IPV4_SIGNATURE)
		return addr_of_ipv4(IPV4_GROUP_PREFIX | (ipv4_of(mgid) & IPV4_GROUP_MASK));
	return addr_of_ipv4(IPV4_LOCAL_GROUP_PREFIX |
			    crc32_gzip_refl(0, mgid->s6_addr, sizeof(*mgid)) >> 8);
}

static size_t trailer_offset(const struct sn_packet *packet)
{
	return (packet->payload_bytes + 3) & ~3U;
}

void sn_group_name_encode(uint8_t *payload, const struct sn_packet *packet,
			  const struct sn_group_name *name)
{
	uint8_t *trailer = payload + trailer_offset(packet);

	memcpy(trailer, &name->mgid, sizeof(name->mgid));
	sn_put32(trailer + sizeof(name->mgid), (uint32_t)name->mlid << 16);
}

struct sn_group_name sn_group_name_of(const struct sn_packet *packet, const struct in6_addr *dst)
{
	const uint8_t *trailer = packet->payload + trailer_offset(packet);
	struct sn_group_name name = { .mgid = *dst };

	if (sn_packet_names_group(packet)) {
		memcpy(&name.mgid, trailer, sizeof(name.mgid));
		name.mlid = sn_get16(trailer + sizeof(name.mgid));
	}
	return name;
}

void sn_ib_grh_encode(uint8_t *out, const struct sn_ip_udp_info *header, size_t packet_bytes)
{
	sn_put32(out, 6U << 28 | (uint32_t)header->tos << 20);
	sn_put16(out + 4, packet_bytes);
	out[6] = NEXT_HEADER_BTH;
	out[7] = header->ttl;
	memcpy(out + 8, &header->src, sizeof(header->src));
	memcpy(out + 8 + sizeof(header->src), &header->dst, sizeof(header->dst));
}
