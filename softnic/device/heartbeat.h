/*
 * Heartbeats between the devices of one host, through the host's shared memory. A device gives a
 * heartbeat to show that it has handled every packet sent to it so far. core/port/liveness.h uses
 * that to tell a slow peer from a lost packet. The caller of every function holds the device's
 * lock.
 */
#ifndef SOFTNIC_DEVICE_HEARTBEAT_H
#define SOFTNIC_DEVICE_HEARTBEAT_H

#include "softnic/core/nic.h"

struct sn_device;

/*
 * Ask the device of @qpn_block, which may be that of @nic, for a heartbeat, and wake it. Returns
 * the ticket that its heartbeat will reach.
 */
uint64_t sn_device_request_heartbeat(struct sn_nic *nic, uint32_t qpn_block);

/*
 * Return the latest heartbeat of the device of @qpn_block. If that is another device and it still
 * owes a heartbeat, also mark it as late for sn_heartbeat_collect_late_acks().
 */
struct sn_heartbeat sn_device_read_heartbeat_and_mark_late(struct sn_nic *nic, uint32_t qpn_block);

/*
 * Return a number that changes whenever a full queue on this host delays a response to the QP @qpn
 * of @nic, or drops a packet to @nic or to the device of @qpn_block.
 */
uint32_t sn_device_count_overloads(struct sn_nic *nic, uint32_t qpn, uint32_t qpn_block);

/* Whether any device waits for a heartbeat of @device. */
bool sn_heartbeat_is_requested(const struct sn_device *device);

/*
 * Receive all that the rings, the socket and the daemon's connection hold now, and send the
 * responses. Then give a heartbeat, unless the daemon has more packets queued. Only the background
 * thread may call this. Returns false if the daemon has died.
 */
bool sn_heartbeat_give(struct sn_device *device);

/*
 * Have @device receive the packets that have reached it. Hardware would have answered them already,
 * so a QP must not stop before this. It may wait about 100 ms for the background thread. The caller
 * holds no device's lock.
 */
void sn_device_receive_arrived(struct sn_device *device);

/*
 * Read from shared memory the ACKs that the peers marked as late owe to @device, and clear the
 * marks. The process of such a peer may be stopped, or may have ended with no daemon to send them.
 */
void sn_heartbeat_collect_late_acks(struct sn_device *device);

/*
 * Remove from the backlog of @device the bytes that senders have counted but that will never
 * arrive. The background thread calls this once a second.
 */
void sn_heartbeat_expire_backlog(struct sn_device *device);

#endif
