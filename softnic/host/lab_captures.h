/*
 * What the hosts of a lab tell each other of their captures, so that a packet between two hosts is
 * written to a file once. It is a file in the lab's folder, which each device with a capture maps.
 * No lock guards it. A function that takes @captures accepts NULL, which stands for no lab.
 */
#ifndef SOFTNIC_HOST_LAB_CAPTURES_H
#define SOFTNIC_HOST_LAB_CAPTURES_H

#include "softnic/core/gids.h"
#include "wire/packet.h"

struct sn_lab_captures;

/* Create the lab's file. Returns 0 or an errno. */
int sn_lab_captures_create(void);

/* Map the lab's file. Returns NULL outside a lab. */
struct sn_lab_captures *sn_lab_captures_map(void);

/* Unmap @captures. */
void sn_lab_captures_unmap(struct sn_lab_captures *captures);

/*
 * Record that the holder of @qpn_block writes the packets that it sends from @src to the file with
 * @identity (see sn_pcap_identity()). That stays so after it has gone, because its packets may
 * still be unread.
 */
void sn_lab_captures_add_sender(struct sn_lab_captures *captures, const struct in6_addr *src,
				uint32_t qpn_block, uint64_t identity);

/* Forget the earlier holders of @qpn_block on the host that has the addresses of @gids. */
void sn_lab_captures_forget_senders(struct sn_lab_captures *captures,
				    const struct sn_gid_table *gids, uint32_t qpn_block);

/*
 * Return whether the QP @src_qpn at @src writes its packets to the file with @identity. If @src_qpn
 * is 0, return whether any QP at @src has done so.
 */
bool sn_lab_captures_has_sender(struct sn_lab_captures *captures, const struct in6_addr *src,
				uint32_t src_qpn, uint64_t identity);

/* Record that the daemon, which has no capture, sends @ack from @src for a device that has gone. */
void sn_lab_captures_add_daemon_ack(struct sn_lab_captures *captures, const struct in6_addr *src,
				    const struct sn_packet *ack);

/* Return whether @packet from @src is such an ACK. Each ACK that was added is found once. */
bool sn_lab_captures_take_daemon_ack(struct sn_lab_captures *captures, const struct in6_addr *src,
				     const struct sn_packet *packet);

/*
 * Return whether the caller is the first receiver of the multicast @packet from @src that would
 * write it to the file with @identity. Outside a lab that is always true.
 */
bool sn_lab_captures_claim_multicast(struct sn_lab_captures *captures, const struct in6_addr *src,
				     const struct sn_packet *packet, uint64_t identity);

#endif
