#include "softnic/link/backlog.h"

#include "softnic/host/clock.h"

#define PATIENCE_NS SN_SECOND_NS

bool sn_backlog_has_room(struct sn_board_entry *receiver, uint32_t limit_bytes)
{
	if (receiver->backlog_bytes < limit_bytes || !receiver->socket_index || receiver->given_up)
		return true;

	uint64_t since_ns = receiver->full_since_ns;
	uint64_t now_ns = sn_clock_ns();

	if (!since_ns)
		receiver->full_since_ns = now_ns;
	else if (now_ns - since_ns > PATIENCE_NS)
		receiver->given_up = true;
	return false;
}

void sn_backlog_add(struct sn_board_entry *receiver, uint32_t cost_bytes)
{
	receiver->backlog_bytes += cost_bytes;
}

void sn_backlog_take(struct sn_board_entry *receiver, uint32_t cost_bytes)
{
	uint32_t backlog_bytes = receiver->backlog_bytes;

	if (receiver->given_up) {
		receiver->backlog_bytes = 0;
		receiver->given_up = false;
	} else {
		/* Others only add, so this cannot pass zero. */
		receiver->backlog_bytes -= sn_min(cost_bytes, backlog_bytes);
	}
	receiver->full_since_ns = 0;
}
