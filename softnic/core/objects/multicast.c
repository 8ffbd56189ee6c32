#include "softnic/core/objects/multicast.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "softnic/core/objects/names.h"

struct sn_mcast_group *sn_multicast_find(struct sn_nic *nic, const struct in6_addr *gid)
{
	sn_list_for_each(node, &nic->mcast_groups)
		if (sn_addr_equal(&sn_mcast_group_at(node)->gid, gid))
			return sn_mcast_group_at(node);
	return NULL;
}

bool sn_multicast_is_carrier(struct sn_nic *nic, const struct in6_addr *addr)
{
	sn_list_for_each(node, &nic->mcast_groups) {
		const struct sn_mcast_group *group = sn_mcast_group_at(node);

		for (uint32_t i = 0; i < group->carrier_count; i++)
			if (sn_addr_equal(&group->carriers[i].addr, addr))
				return true;
	}
	return false;
}

bool sn_multicast_has_lid(const struct sn_mcast_group *group, uint16_t lid)
{
	for (uint32_t i = 0; i < group->qp_count; i++)
		if (group->members[i].lid == lid || group->members[i].has_several_lids)
			return true;
	return false;
}

/* Return the index of @qp in @group, or @group->qp_count if it is not attached. */
static uint32_t member_index(const struct sn_mcast_group *group, const struct sn_qp *qp)
{
	uint32_t index = 0;

	while (index < group->qp_count && group->members[index].qp != qp)
		index++;
	return index;
}

static int add_member(struct sn_mcast_group *group, struct sn_qp *qp, uint16_t lid)
{
	uint32_t index = member_index(group, qp);

	if (index < group->qp_count) {
		group->members[index].has_several_lids |= lid != group->members[index].lid;
		return 0;
	}
	if (group->qp_count == qp->nic->profile->max_mcast_qps)
		return sn_refuse(qp, ENOMEM,
				 "ibv_attach_mcast: the group %s has %u QP%s, the device's limit",
				 sn_addr_text(&group->gid).text, group->qp_count,
				 sn_plural_s(group->qp_count));
	group->members[group->qp_count++] = (struct sn_mcast_member){ .qp = qp, .lid = lid };
	qp->mcast_count++;
	return 0;
}

static int join_carrier(struct sn_mcast_group *group, struct sn_qp *qp, struct in6_addr addr)
{
	int handle = qp->nic->ops->join_mcast(qp->nic, &addr);

	if (handle < 0)
		return sn_refuse(qp, -handle, "ibv_attach_mcast: the host cannot join %s: %s",
				 sn_addr_text(&addr).text, strerror(-handle));
	group->carriers[group->carrier_count++] = (struct sn_mcast_carrier){ addr, handle };
	return 0;
}

static int join_carriers(struct sn_mcast_group *group, struct sn_qp *qp)
{
	enum sn_gid_layout layout = qp->nic->gids->port.gid_layout;
	int err = layout == SN_GIDS_INFINIBAND ? 0 : join_carrier(group, qp, group->gid);

	if (err || layout == SN_GIDS_PLAIN ||
	    (layout == SN_GIDS_CONNECTX && sn_addr_is_ipv4(&group->gid)))
		return err;
	return join_carrier(group, qp, sn_addr_of_mgid(&group->gid));
}

static void free_mcast_group(struct sn_nic *nic, struct sn_mcast_group *group)
{
	nic->mcast_count--;
	for (uint32_t i = 0; i < group->carrier_count; i++)
		nic->ops->leave_mcast(nic, group->carriers[i].handle);
	free(group);
}

static int create_mcast_group(struct sn_qp *qp, const struct in6_addr *gid, uint16_t lid)
{
	struct sn_nic *nic = qp->nic;
	int err = sn_nic_count_object(nic, &nic->mcast_count, nic->profile->max_mcast_groups,
				      "multicast group");

	if (err)
		return err;

	struct sn_mcast_group *group =
		calloc(1, sizeof(*group) + nic->profile->max_mcast_qps * sizeof(*group->members));

	if (!group) {
		nic->mcast_count--;
		return sn_refuse(qp, ENOMEM, "ibv_attach_mcast: out of memory");
	}
	group->gid = *gid;
	err = join_carriers(group, qp);
	if (err) {
		free_mcast_group(nic, group);
		return err;
	}
	sn_list_init(&group->node);
	sn_list_append(&nic->mcast_groups, &group->node);
	return add_member(group, qp, lid);
}

int sn_multicast_attach(struct sn_qp *qp, const struct in6_addr *addr, uint16_t lid)
{
	if (sn_gids_are_ib(qp->nic->gids) && !sn_lid_is_multicast(lid))
		return sn_refuse(
			qp, EINVAL,
			"ibv_attach_mcast: lid is %#x; a multicast LID is from 0xc000 to 0xfffe",
			lid);
	if (qp->type != IBV_QPT_UD)
		return sn_refuse(qp, EINVAL, "ibv_attach_mcast: the QP is %s; multicast needs UD",
				 sn_qp_type_name(qp->type));
	if (!sn_addr_is_multicast(addr))
		return sn_refuse(qp, EINVAL,
				 "ibv_attach_mcast: the GID %s is not a multicast address",
				 sn_addr_text(addr).text);

	struct sn_mcast_group *group = sn_multicast_find(qp->nic, addr);

	return group ? add_member(group, qp, lid) : create_mcast_group(qp, addr, lid);
}

/* Detach @qp, and free @group with its last QP. Returns false if @qp was not attached. */
static bool remove_member(struct sn_mcast_group *group, struct sn_qp *qp)
{
	struct sn_nic *nic = qp->nic;
	uint32_t index = member_index(group, qp);

	if (index == group->qp_count)
		return false;
	group->members[index] = group->members[--group->qp_count];
	qp->mcast_count--;
	if (!group->qp_count) {
		sn_list_remove(&group->node);
		free_mcast_group(nic, group);
	}
	return true;
}

/* Linux finds an attachment by its GID and its LID, on RoCE too. */
static int check_detach_lid(const struct sn_mcast_group *group, struct sn_qp *qp, uint16_t lid)
{
	uint32_t index = member_index(group, qp);
	const struct sn_mcast_member *member = &group->members[index];

	if (!sn_profile_follows_mlx5(qp->nic->profile) || index == group->qp_count ||
	    member->lid == lid || member->has_several_lids)
		return 0;
	return sn_refuse(qp, EINVAL,
			 "ibv_detach_mcast: lid is %#x, but the QP was attached with %#x", lid,
			 member->lid);
}

int sn_multicast_detach(struct sn_qp *qp, const struct in6_addr *addr, uint16_t lid)
{
	struct sn_mcast_group *group = sn_multicast_find(qp->nic, addr);
	int err = group ? check_detach_lid(group, qp, lid) : 0;

	if (err)
		return err;
	if (group && remove_member(group, qp))
		return 0;
	/*
	 * rdma_leave_multicast() detaches from a GID of zero if the join's event is still unread.
	 */
	sn_log_at(&qp->subject, sn_addr_is_unspecified(addr) ? SN_VERBOSE : SN_NORMAL,
		  "ibv_detach_mcast: it is not attached to %s", sn_addr_text(addr).text);
	return EINVAL;
}

void sn_multicast_detach_all(struct sn_qp *qp)
{
	sn_list_for_each(node, &qp->nic->mcast_groups)
		remove_member(sn_mcast_group_at(node), qp);
}
