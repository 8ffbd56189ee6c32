#include "softnic/profile.h"

#include <string.h>

#include "softnic/qpn.h"
#include "softnic/util/util.h"

const struct sn_profile sn_default_profile = {
	.name = "default",
	/* A locally administered OUI, so no library takes the device for one that it knows. */
	.vendor_id = 0x02534e,
	.part_id = 0x534e,
	.max_pd = 1 << 20,
	.max_mr = 1 << 20,
	.max_mw = 1 << 20,
	.max_cq = 1 << 20,
	.max_cqe = (1 << 22) - 1,
	.max_ah = 1 << 24,
	.max_qp = SN_QPNS_PER_RANGE,
	.max_qp_wr = 1 << 15,
	.max_srq = 1 << 20,
	.max_srq_wr = 1 << 15,
	.max_groups = 256,
	.max_group_qps = 256,
	.max_sge = SN_MAX_SGE,
	.max_inline_bytes = 1024,
	.max_read_depth = SN_MAX_READ_DEPTH,
	.max_message_bytes = 1 << 30,
	.comp_vectors = 4,
	.min_ack_timeout = 14,
};

static const struct sn_profile *const profiles[] = { &sn_default_profile };

const char sn_profile_names[] = "default";

const struct sn_profile *sn_profile_find(const char *name)
{
	for (size_t i = 0; i < SN_ARRAY_SIZE(profiles); i++)
		if (!strcmp(name, profiles[i]->name))
			return profiles[i];
	return NULL;
}
