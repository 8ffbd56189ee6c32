/* Where a link hands in what has arrived. */
#ifndef SOFTNIC_LINK_ARRIVAL_H
#define SOFTNIC_LINK_ARRIVAL_H

#include "softnic/transport/port.h"

static inline void sn_link_hand_in(struct sn_nic *nic, struct sn_envelope *envelope,
				   const uint8_t *bytes, size_t len_bytes)
{
	if (nic->link->intercept)
		nic->link->intercept(nic->link, envelope, bytes, len_bytes);
	else
		sn_port_receive(nic, envelope, bytes, len_bytes);
}

#endif
