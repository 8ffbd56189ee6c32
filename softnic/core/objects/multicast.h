/* The multicast groups that this process's UD QPs are attached to. */
#ifndef SOFTNIC_CORE_OBJECTS_MULTICAST_H
#define SOFTNIC_CORE_OBJECTS_MULTICAST_H

#include "softnic/core/objects/qp.h"

/* It exists while it has a QP. */
struct sn_mcast_group {
	struct sn_list node;
	struct in6_addr addr;
	int handle; /* from the NIC's join_mcast */
	uint32_t qp_count;
	struct sn_qp *qps[]; /* room for the profile's max_mcast_qps */
};

/* NULL if no QP is attached to @addr. */
struct sn_mcast_group *sn_multicast_find(struct sn_nic *nic, const struct in6_addr *addr);

/* These return 0 or an errno. Attaching twice is the same as once. */
int sn_multicast_attach(struct sn_qp *qp, const struct in6_addr *addr);
int sn_multicast_detach(struct sn_qp *qp, const struct in6_addr *addr);

void sn_multicast_detach_all(struct sn_qp *qp);

static inline struct sn_mcast_group *sn_mcast_group_at(struct sn_list *node)
{
	return sn_container_of(node, struct sn_mcast_group, node);
}

#endif
