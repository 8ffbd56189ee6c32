/* The multicast groups that the UD QPs of one NIC are attached to. */
#ifndef SOFTNIC_CORE_OBJECTS_MULTICAST_H
#define SOFTNIC_CORE_OBJECTS_MULTICAST_H

#include "softnic/core/objects/qp.h"

struct sn_mcast_member {
	struct sn_qp *qp;
	uint16_t lid;	       /* that of the first attachment */
	bool has_several_lids; /* it has been attached again with another one */
};

/* An IP group in which the packets of a multicast group travel. Other groups may share it. */
struct sn_mcast_carrier {
	struct in6_addr addr;
	int handle; /* from the NIC's join_mcast */
};

/* Under connectx5, an IPv6 group's packets travel in IPv6 or in IPv4, as their source GID does. */
enum {
	SN_MAX_CARRIERS = 2
};

/* A multicast group exists for as long as a QP is attached to it. */
struct sn_mcast_group {
	struct sn_list node;
	struct in6_addr gid; /* as the program names the group */
	uint32_t carrier_count;
	struct sn_mcast_carrier carriers[SN_MAX_CARRIERS];
	uint32_t qp_count;
	struct sn_mcast_member members[]; /* room for the profile's max_mcast_qps */
};

/* Return the group of @nic that has @gid, or NULL if no QP is attached to it. */
struct sn_mcast_group *sn_multicast_find(struct sn_nic *nic, const struct in6_addr *gid);

/* Return whether the IP group @addr carries the packets of any group of @nic. */
bool sn_multicast_is_carrier(struct sn_nic *nic, const struct in6_addr *addr);

/* Return whether a QP was attached to @group with @lid. */
bool sn_multicast_has_lid(const struct sn_mcast_group *group, uint16_t lid);

/*
 * Attach @qp to the multicast group @addr; attaching it again changes nothing. Returns 0, EINVAL if
 * the QP is not UD, if @addr is not multicast or if on InfiniBand @lid is not, or another errno if
 * the group cannot be joined or is full.
 */
int sn_multicast_attach(struct sn_qp *qp, const struct in6_addr *addr, uint16_t lid);

/*
 * Detach @qp from the multicast group @addr. Returns 0, or EINVAL if it is not attached. A ConnectX
 * profile also gives EINVAL if it was attached with another LID than @lid.
 */
int sn_multicast_detach(struct sn_qp *qp, const struct in6_addr *addr, uint16_t lid);

/* Detach @qp from every multicast group. */
void sn_multicast_detach_all(struct sn_qp *qp);

/* Return the multicast group that contains the list node @node. */
static inline struct sn_mcast_group *sn_mcast_group_at(struct sn_list *node)
{
	return sn_container_of(node, struct sn_mcast_group, node);
}

#endif
