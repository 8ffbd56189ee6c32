#include "softnic/netem/held.h"

#include <stdlib.h>
#include <string.h>

#include "wire/icrc.h"

enum {
	MAX_TOTAL_BYTES = 64 << 20
};

static struct sn_held *held_at(const struct sn_list *node)
{
	return sn_container_of(node, struct sn_held, node);
}

static size_t allocation_bytes(const struct sn_packet *packet)
{
	return sizeof(struct sn_held) + sn_packet_bytes(packet);
}

void sn_held_queue_init(struct sn_held_queue *queue)
{
	sn_list_init(&queue->packets);
	queue->total_bytes = 0;
}

void sn_held_queue_free(struct sn_held_queue *queue)
{
	sn_list_for_each(node, &queue->packets)
		sn_held_remove(queue, held_at(node));
}

bool sn_held_queue_is_full(const struct sn_held_queue *queue)
{
	return queue->total_bytes >= MAX_TOTAL_BYTES;
}

struct sn_held *sn_held_first(const struct sn_held_queue *queue)
{
	return sn_list_is_empty(&queue->packets) ? NULL : held_at(queue->packets.next);
}

void sn_held_move(struct sn_held_queue *queue, struct sn_held *held, uint64_t due_ns)
{
	struct sn_list *later = &queue->packets;

	sn_list_remove(&held->node);
	held->due_ns = due_ns;
	/* The search starts at the end, so first handle the common case of the earliest packet. */
	if (!sn_list_is_empty(later) && held_at(later->next)->due_ns > due_ns)
		later = later->next;
	while (later->prev != &queue->packets && held_at(later->prev)->due_ns > due_ns)
		later = later->prev;
	sn_list_append(later, &held->node);
}

struct sn_held *sn_held_add(struct sn_held_queue *queue, const struct sn_packet *packet,
			    const uint8_t *bytes, uint64_t due_ns)
{
	struct sn_held *held = malloc(allocation_bytes(packet));

	if (!held)
		return NULL;
	*held = (struct sn_held){ .copies = 1, .packet = *packet };
	memcpy(held->bytes, bytes, sn_packet_bytes(packet));
	held->packet.payload = held->bytes + sn_opcodes[packet->opcode].header_bytes;
	sn_list_init(&held->node);
	sn_held_move(queue, held, due_ns);
	queue->total_bytes += allocation_bytes(packet);
	return held;
}

void sn_held_transfer(struct sn_held_queue *from, struct sn_held_queue *to, struct sn_held *held)
{
	from->total_bytes -= allocation_bytes(&held->packet);
	to->total_bytes += allocation_bytes(&held->packet);
	sn_list_remove(&held->node);
	sn_list_append(&to->packets, &held->node);
}

void sn_held_remove(struct sn_held_queue *queue, struct sn_held *held)
{
	if (held->back_pointer)
		*held->back_pointer = NULL;
	queue->total_bytes -= allocation_bytes(&held->packet);
	sn_list_remove(&held->node);
	free(held);
}

/*
 * The headers stay intact, so that the packet reaches its receiver and a capture can decode it. A
 * receiver on a UDP socket has to solve for the IPv4 ID, and a few flips look like another ID. Such
 * a flip is undone, and the next bit is tried.
 */
void sn_held_corrupt(const struct sn_held *held, const struct sn_ip_udp_info *ip_udp,
		     uint8_t *bytes)
{
	size_t len_bytes = sn_packet_bytes(&held->packet);
	size_t header_bytes = sn_opcodes[held->packet.opcode].header_bytes;
	size_t bits = 8 * (len_bytes - header_bytes);
	struct sn_icrc_cache cache = { 0 };

	for (size_t tries = 0; tries < bits; tries++) {
		size_t bit = 8 * header_bytes + (held->rand + tries) % bits;
		struct sn_ip_udp_info guess = *ip_udp;

		bytes[bit / 8] ^= 1 << bit % 8;
		if (!sn_icrc_recover(&cache, &guess, bytes, len_bytes))
			return;
		bytes[bit / 8] ^= 1 << bit % 8;
	}
}
