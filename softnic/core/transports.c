/* The list of transports. No other file outside rc/ and efa/ names one of their symbols. */
#include "softnic/core/objects/transport.h"

extern const struct sn_transport_ops sn_rc_ops, sn_uc_ops, sn_ud_ops; /* rc/ops.c */
extern const struct sn_transport_ops sn_efa_ud_ops, sn_srd_ops;	      /* efa/ops.c */

const struct sn_transport_ops *const sn_transports[SN_TRANSPORT_COUNT] = {
	[SN_RC_TRANSPORT] = &sn_rc_ops,	  [SN_UC_TRANSPORT] = &sn_uc_ops,
	[SN_UD_TRANSPORT] = &sn_ud_ops,	  [SN_EFA_UD_TRANSPORT] = &sn_efa_ud_ops,
	[SN_SRD_TRANSPORT] = &sn_srd_ops,
};

const struct sn_transport_ops *sn_transport_for_type(const struct sn_profile *profile,
						     enum ibv_qp_type type)
{
	for (enum sn_transport_id id = 0; id < SN_TRANSPORT_COUNT; id++)
		if (sn_profile_has_transport(profile, id) && sn_transports[id]->qp_type == type)
			return sn_transports[id];
	return NULL;
}

const struct sn_transport_ops *sn_transport_for_packet(const struct sn_profile *profile,
						       const struct sn_packet *packet)
{
	for (enum sn_transport_id id = 0; id < SN_TRANSPORT_COUNT; id++)
		if (sn_profile_has_transport(profile, id) &&
		    sn_transports[id]->service == (packet->opcode & SN_SERVICE_MASK))
			return sn_transports[id];
	return NULL;
}
