/* The host's side of core/port/liveness.h. Every function needs the device's lock. */
#ifndef SOFTNIC_DEVICE_HEARTBEAT_H
#define SOFTNIC_DEVICE_HEARTBEAT_H

#include "softnic/core/nic.h"

struct sn_device;

/* For struct sn_nic_ops. */
uint64_t sn_device_request_heartbeat(struct sn_nic *nic, uint32_t qpn_block);
struct sn_heartbeat sn_device_read_heartbeat(struct sn_nic *nic, uint32_t qpn_block);
uint32_t sn_device_count_overloads(struct sn_nic *nic, uint32_t qpn, uint32_t qpn_block);

/* Whether a process waits for our heartbeat. */
bool sn_heartbeat_is_requested(const struct sn_device *device);

/*
 * Take in all that the rings, the socket and the daemon's connection hold now, send the answers,
 * and give a heartbeat. Only the background thread may call it. Returns false if the daemon has
 * died.
 */
bool sn_heartbeat_give(struct sn_device *device);

/*
 * Take from shared memory the ACKs of those peers whose heartbeat was late. Such a process may be
 * stopped, or may have ended with no daemon to send them.
 */
void sn_heartbeat_take_late_acks(struct sn_device *device);

/* Once a second: write off what is counted in our backlog, but will never arrive. */
void sn_heartbeat_settle_backlog(struct sn_device *device);

#endif
