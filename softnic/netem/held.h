/*
 * A queue of copies of the packets that a fault or the switch holds, ordered by when they are due.
 */
#ifndef SOFTNIC_NETEM_HELD_H
#define SOFTNIC_NETEM_HELD_H

#include "softnic/core/gids.h"
#include "softnic/util/list.h"
#include "wire/packet.h"

struct sn_held {
	struct sn_list node;
	uint64_t due_ns;
	/* If not NULL, a pointer to this packet that its removal clears. */
	struct sn_held **back_pointer;
	unsigned int copies;
	bool corrupt;
	bool is_flush_for_rxe; /* It needs the ICRC of wire/rxe_flush.h. */
	uint64_t rand;
	struct sn_route route; /* set only for an outbound packet */
	struct sn_ip_udp_info ip_udp;
	struct sn_packet packet;
	uint8_t bytes[];
};

struct sn_held_queue {
	struct sn_list packets;
	size_t total_bytes;
};

/* Make @queue empty. */
void sn_held_queue_init(struct sn_held_queue *queue);

/* Free every packet in @queue, which is then empty and may be used again. */
void sn_held_queue_free(struct sn_held_queue *queue);

/* Whether @queue holds 64 MiB or more. sn_held_add() does not enforce that limit. */
bool sn_held_queue_is_full(const struct sn_held_queue *queue);

/* Return the packet that is due first, or NULL if @queue is empty. */
struct sn_held *sn_held_first(const struct sn_held_queue *queue);

/*
 * Add a copy of @packet, whose wire form is at @bytes, that is due at @due_ns. Returns the copy, or
 * NULL for lack of memory.
 */
struct sn_held *sn_held_add(struct sn_held_queue *queue, const struct sn_packet *packet,
			    const uint8_t *bytes, uint64_t due_ns);

/* Make @held due at @due_ns. It then follows every packet in @queue that is due by that time. */
void sn_held_move(struct sn_held_queue *queue, struct sn_held *held, uint64_t due_ns);

/* Move @held from the queue @from to the end of the queue @to. */
void sn_held_transfer(struct sn_held_queue *from, struct sn_held_queue *to, struct sn_held *held);

/* Remove @held from @queue, and free it. */
void sn_held_remove(struct sn_held_queue *queue, struct sn_held *held);

/*
 * Flip one bit after the headers of @bytes, so that its ICRC is wrong. @bytes is a copy of @held
 * with a correct ICRC for @ip_udp. held->rand selects the bit.
 */
void sn_held_corrupt(const struct sn_held *held, const struct sn_ip_udp_info *ip_udp,
		     uint8_t *bytes);

#endif
