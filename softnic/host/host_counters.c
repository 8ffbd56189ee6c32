#include "softnic/host/host_counters.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "softnic/host/connect.h"
#include "softnic/host/protocol.h"

struct answer {
	uint32_t version;
	uint64_t values[SN_COUNTER_COUNT];
};

void sn_tally_publish(struct sn_board *board, uint32_t range, const struct sn_counters *counters)
{
	_Atomic uint64_t *copy = board->ranges[range].counters;

#define PUBLISH(name) atomic_store_explicit(copy++, counters->name, memory_order_relaxed);
	SN_COUNTERS(PUBLISH)
#undef PUBLISH
}

void sn_tally_retire(struct sn_board *board, uint32_t range)
{
	for (size_t i = 0; i < SN_COUNTER_COUNT; i++)
		board->retired_counters[i] += atomic_exchange(&board->ranges[range].counters[i], 0);
}

static void add(struct answer *answer, const _Atomic uint64_t *counters)
{
	for (size_t i = 0; i < SN_COUNTER_COUNT; i++)
		answer->values[i] += counters[i];
}

void sn_tally_answer(const struct sn_board *board, int fd)
{
	struct answer answer;

	memset(&answer, 0, sizeof(answer));
	answer.version = SN_PROTOCOL_VERSION;
	if (board) {
		add(&answer, board->retired_counters);
		for (uint32_t range = SN_FIRST_RANGE; range <= SN_LAST_RANGE; range++)
			if (board->ranges[range].socket_index)
				add(&answer, board->ranges[range].counters);
	}
	sn_message_send(fd, &answer, sizeof(answer), NULL, 0);
}

int sn_tally_ask(uint16_t port, const struct sn_run_key *key, struct sn_counters *sum)
{
	struct answer answer = { 0 };
	struct sn_daemon_address address = { .uid = key->uid, .port = port };
	struct sn_daemon_request request = { .hello = { .purpose = SN_FOR_COUNTERS,
							.run_secret = key->secret },
					     .sent_fd = -1,
					     .answer = &answer,
					     .answer_bytes = sizeof(answer) };
	int err = sn_has_changed_user(key) ? sn_daemon_request(&address, &request) : ECONNREFUSED;

	address.uid = sn_outer_uid(geteuid());
	if (err)
		err = sn_daemon_request(&address, &request);
	memcpy(sum, answer.values, sizeof(*sum));
	return err == ECONNREFUSED ? 0 : err;
}
