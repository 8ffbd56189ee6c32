/*
 * What the hosts of a lab know of each other's injected faults. `softnic link` and `softnic fault`
 * leave an empty file for each address that they affect, in a folder that exists only inside a lab.
 * A device looks there when a peer is silent.
 */
#ifndef SOFTNIC_HOST_LAB_MARKS_H
#define SOFTNIC_HOST_LAB_MARKS_H

#include "softnic/core/nic.h"

/* Set or clear the mark @fault on @addr. Returns 0 or an errno. */
int sn_lab_mark_set(const struct in6_addr *addr, enum sn_peer_fault fault, bool is_set);

/* Return the mark on @addr. A pulled cable comes first. Outside a lab there is none. */
enum sn_peer_fault sn_lab_mark_find(const struct in6_addr *addr);

#endif
