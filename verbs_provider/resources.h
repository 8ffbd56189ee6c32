/* The answers to `rdma resource`, from snapshots of the devices that this user has open. */
#ifndef VERBS_PROVIDER_RESOURCES_H
#define VERBS_PROVIDER_RESOURCES_H

#include "verbs_provider/entry.h"

/* Carry out answer_resources() of struct sn_provider. sn_config must have been loaded. */
int sn_resources_answer(unsigned int index, const struct sn_netlink_answer *answer);

#endif
