/*
 * How packets of InfiniBand and RoCEv1 travel in UDP. Each is a RoCEv2 packet that says, in six
 * reserved bits of its BTH, which kind it stands for. LIDs and GIDs are derived from its IPv4
 * addresses. docs/infiniband.md describes the mapping.
 */
#ifndef WIRE_ENCAP_H
#define WIRE_ENCAP_H

#include "wire/ip.h"
#include "wire/packet.h"

/* The low six bits of byte 8 of the BTH. They are all 0 in a plain RoCEv2 packet. */
enum {
	SN_ENCAP_MASK = 0x3f,
	SN_ENCAP_KIND_MASK = 0x30,
	SN_ENCAP_ROCE_V2 = 0x00,
	SN_ENCAP_ROCE_V1 = 0x10,
	SN_ENCAP_IB = 0x20,
	SN_ENCAP_IB_GRH = 0x30,
	SN_ENCAP_SL_MASK = 0x0f,   /* on InfiniBand, the service level */
	SN_ENCAP_PORT_GIDS = 0x01, /* on RoCE, both GIDs are those of sn_port_gid() */
};

enum {
	SN_SM_LID = 1,
	/* Small LIDs belong to no port, so that a program with a fixed LID fails. */
	SN_FIRST_PORT_LID = 0x4000,
	SN_FIRST_MULTICAST_LID = 0xc000,
	SN_PERMISSIVE_LID = 0xffff,
	/* A LID holds the bits of an IPv4 address that follow a prefix of this length. */
	SN_LID_PREFIX_BITS = 17,
	SN_PKEY_FULL_MEMBER = 0x8000,
};

/*
 * The group that a multicast datagram is for. Many groups share an IPv4 group, so a datagram that
 * is not plain RoCEv2 has a trailer after its pad: the MGID, the MLID and two bytes of zeros.
 */
struct sn_group_name {
	struct in6_addr mgid;
	uint16_t mlid; /* It means nothing on RoCE. */
};

/* Return whether @packet has the trailer that names its multicast group. */
static inline bool sn_packet_names_group(const struct sn_packet *packet)
{
	return sn_trailer_bytes(packet->opcode, packet->dest_qpn, packet->encap);
}

/* Write @name as the trailer of the encoded @packet, whose payload is at @payload. */
void sn_group_name_encode(uint8_t *payload, const struct sn_packet *packet,
			  const struct sn_group_name *name);

/* Return the group of the whole, parsed @packet, which was sent to the IP group @dst. */
struct sn_group_name sn_group_name_of(const struct sn_packet *packet, const struct in6_addr *dst);

/* Return whether a packet with the bits @encap stands for an InfiniBand packet. */
static inline bool sn_encap_is_ib(uint8_t encap)
{
	return encap & SN_ENCAP_IB;
}

/* Return the SN_ENCAP_* kind of a packet with the bits @encap. */
static inline unsigned int sn_encap_kind(uint8_t encap)
{
	return encap & SN_ENCAP_KIND_MASK;
}

/* Return whether @lid names a multicast group. */
static inline bool sn_lid_is_multicast(uint16_t lid)
{
	return lid >= SN_FIRST_MULTICAST_LID && lid != SN_PERMISSIVE_LID;
}

/* Return whether @a and @b are valid P_Keys of one partition, and not both limited members. */
static inline bool sn_pkeys_match(uint16_t a, uint16_t b)
{
	return a % SN_PKEY_FULL_MEMBER && a % SN_PKEY_FULL_MEMBER == b % SN_PKEY_FULL_MEMBER &&
	       (a | b) & SN_PKEY_FULL_MEMBER;
}

/* Return the LID of the port or the multicast group at @addr, or 0 if @addr is not IPv4. */
uint16_t sn_lid_of_addr(const struct in6_addr *addr);

/*
 * Set *@addr to the address that has @lid and the prefix of the IPv4 address @own. Returns false if
 * no port can have @lid.
 */
bool sn_addr_of_lid(uint16_t lid, const struct in6_addr *own, struct in6_addr *addr);

/* Return the GUID, in host byte order, of the port at the IPv4 address @addr. */
uint64_t sn_port_guid(const struct in6_addr *addr);

/* Return the link-local GID that is made from @guid. */
struct in6_addr sn_gid_of_guid(uint64_t guid);

/* Return the link-local GID of the port at the IPv4 address @addr. */
static inline struct in6_addr sn_port_gid(const struct in6_addr *addr)
{
	return sn_gid_of_guid(sn_port_guid(addr));
}

/* Set *@addr to the IPv4 address whose sn_port_gid() is @gid. Returns false if there is none. */
bool sn_addr_of_port_gid(const struct in6_addr *gid, struct in6_addr *addr);

/*
 * Return the multicast GID that rdma_cm gives the IP group @group in the partition of @pkey. Ids of
 * RDMA_PS_UDP, for which @is_udp is true, have other groups than IPoIB.
 */
struct in6_addr sn_mgid_of_ip(const struct in6_addr *group, uint16_t pkey, bool is_udp);

/*
 * Return a multicast GID of the kind that a subnet administrator assigns, in the partition of
 * @pkey. It differs for each IPv4 address @port, each @owner and each @number.
 */
struct in6_addr sn_assigned_mgid(uint16_t pkey, const struct in6_addr *port, uint32_t owner,
				 uint16_t number);

/* Return the IPv4 group that carries the packets of the multicast GID @mgid. */
struct in6_addr sn_addr_of_mgid(const struct in6_addr *mgid);

/*
 * Write to @out the SN_GRH_BYTES of InfiniBand's GRH, which RoCEv1 has too, for a packet of
 * @packet_bytes. The addresses in @header are the GIDs.
 */
void sn_ib_grh_encode(uint8_t *out, const struct sn_ip_udp_info *header, size_t packet_bytes);

#endif
