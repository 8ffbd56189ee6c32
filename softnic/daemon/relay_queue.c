#include "softnic/daemon/relay_queue.h"

#include <stdlib.h>
#include <string.h>

struct sn_queued_relay {
	struct sn_queued_relay *next;
	size_t len_bytes;
	uint8_t message[];
};

static bool try_send(const struct sn_relay_queue *queue, const void *message, size_t len_bytes)
{
	return queue->is_connected && !sn_message_send(queue->fd, message, len_bytes, NULL, 0);
}

bool sn_relay_queue_push(struct sn_relay_queue *queue, struct sn_block_state *receiver,
			 const struct sn_relay *relay)
{
	size_t len_bytes = sn_relay_bytes(relay);

	if (!queue->first && try_send(queue, relay, len_bytes))
		return true;

	struct sn_queued_relay *queued = queue->len_bytes < 2 * SN_RELAY_QUEUE_BYTES
						 ? malloc(sizeof(*queued) + len_bytes)
						 : NULL;

	if (!queued)
		return false;
	*queued = (struct sn_queued_relay){ .len_bytes = len_bytes };
	memcpy(queued->message, relay, len_bytes);
	*(queue->first ? &queue->last->next : &queue->first) = queued;
	queue->last = queued;
	receiver->relay_queue_bytes = queue->len_bytes += len_bytes;
	return true;
}

static void drop_first(struct sn_relay_queue *queue)
{
	struct sn_queued_relay *first = queue->first;

	queue->first = first->next;
	queue->len_bytes -= first->len_bytes;
	free(first);
}

void sn_relay_queue_flush(struct sn_relay_queue *queue, struct sn_block_state *receiver)
{
	while (queue->first && try_send(queue, queue->first->message, queue->first->len_bytes))
		drop_first(queue);
	receiver->relay_queue_bytes = queue->len_bytes;
}

void sn_relay_queue_clear(struct sn_relay_queue *queue, struct sn_block_state *receiver)
{
	while (queue->first)
		drop_first(queue);
	queue->is_connected = false;
	receiver->relay_queue_bytes = 0;
}
