/* The host's side of core/port/liveness.h. Every function needs the engine's lock. */
#ifndef SOFTNIC_DEVICE_HEARTBEAT_H
#define SOFTNIC_DEVICE_HEARTBEAT_H

#include "softnic/core/nic.h"

struct sn_engine;

/* For struct sn_nic_ops. */
uint64_t sn_engine_request_heartbeat(struct sn_nic *nic, uint32_t range);
struct sn_heartbeat sn_engine_read_heartbeat(struct sn_nic *nic, uint32_t range);
uint32_t sn_engine_count_overloads(struct sn_nic *nic, uint32_t qpn, uint32_t range);

/* Whether a process waits for our heartbeat. */
bool sn_heartbeat_is_requested(const struct sn_engine *engine);

/*
 * Take in all that the rings, the socket and the daemon's connection hold now, send the answers,
 * and give a heartbeat. Only the background thread may call it. Returns false if the daemon has
 * died.
 */
bool sn_heartbeat_give(struct sn_engine *engine);

/*
 * Take from shared memory the ACKs of those peers whose heartbeat was late. Such a process may be
 * stopped, or may have ended with no daemon to send them.
 */
void sn_heartbeat_take_late_acks(struct sn_engine *engine);

/* Once a second: write off what is counted in our backlog, but will never arrive. */
void sn_heartbeat_settle_backlog(struct sn_engine *engine);

#endif
