#include "softnic/nic.h"

#include <errno.h>

void sn_nic_init(struct sn_nic *nic)
{
	nic->next_qpn = nic->ops->random(nic);
	sn_list_init(&nic->groups);
	sn_list_init(&nic->ready_peers);
	sn_list_init(&nic->replying);
	sn_list_init(&nic->overrun);
	sn_peer_init(&nic->datagram_peer, nic);
}

void sn_nic_free(struct sn_nic *nic)
{
	sn_map_free(&nic->qps);
	sn_map_free(&nic->keys);
	sn_map_free(&nic->peers);
	sn_timers_free(&nic->timers);
	sn_map_free(&nic->cm.ids);
	sn_timers_free(&nic->cm.timers);
}

int sn_nic_count_object(struct sn_nic *nic, uint32_t *count, uint32_t limit, const char *kind)
{
	if (*count >= limit)
		return sn_refuse(nic, ENOMEM, "this process has %u %ss, the device's limit", limit,
				 kind);
	++*count;
	return 0;
}
