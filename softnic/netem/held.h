/* Copies of the packets that a fault has changed or keeps back, in the order of their leaving. */
#ifndef SOFTNIC_NETEM_HELD_H
#define SOFTNIC_NETEM_HELD_H

#include "softnic/core/gids.h"
#include "softnic/util/list.h"
#include "wire/packet.h"

struct sn_held {
	struct sn_list node;
	uint64_t due_ns;
	struct sn_held **back_pointer; /* set to NULL when it leaves; or NULL */
	unsigned int copies;
	bool corrupt;
	uint64_t rand;
	struct sn_route route; /* only on the way out */
	struct sn_ip_udp_info ip_udp;
	struct sn_packet packet;
	uint8_t bytes[];
};

struct sn_held_queue {
	struct sn_list packets;
	size_t total_bytes;
};

void sn_held_queue_init(struct sn_held_queue *queue);
void sn_held_queue_free(struct sn_held_queue *queue);
bool sn_held_queue_is_full(const struct sn_held_queue *queue);

/* The next to leave, or NULL. */
struct sn_held *sn_held_first(const struct sn_held_queue *queue);

/* Copy the @bytes of @packet. Returns NULL without memory. */
struct sn_held *sn_held_add(struct sn_held_queue *queue, const struct sn_packet *packet,
			    const uint8_t *bytes, uint64_t due_ns);

/* It then follows all that are due by @due_ns. */
void sn_held_move(struct sn_held_queue *queue, struct sn_held *held, uint64_t due_ns);
void sn_held_remove(struct sn_held_queue *queue, struct sn_held *held);

/* Flip one bit after the headers of @bytes, a sealed copy of @held, so that its ICRC fails. */
void sn_held_corrupt(const struct sn_held *held, const struct sn_ip_udp_info *ip_udp,
		     uint8_t *bytes);

#endif
