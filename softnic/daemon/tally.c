#include "softnic/daemon/tally.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "softnic/daemon/protocol.h"

/* Only a stopped daemon uses this up. */
enum {
	PATIENCE_MS = 2000
};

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

/* A daemon that hangs up without a word was on its way out, and leaves @sum at 0. */
static int exchange(int fd, struct sn_counters *sum)
{
	struct sn_hello hello = { .version = SN_PROTOCOL_VERSION, .wants_counters = true };
	struct pollfd polled = { fd, POLLIN, 0 };
	struct answer answer;

	if (!sn_is_same_user(fd))
		return EACCES;
	if (sn_message_send(fd, &hello, sizeof(hello), NULL, 0))
		return 0;
	if (TEMP_FAILURE_RETRY(poll(&polled, 1, PATIENCE_MS)) <= 0)
		return ETIMEDOUT;

	ssize_t len = sn_message_receive(fd, &answer, sizeof(answer), NULL, 0, 0);

	if (len <= 0)
		return 0;
	if (len != sizeof(answer) || answer.version != SN_PROTOCOL_VERSION)
		return EPROTO;
	memcpy(sum, answer.values, sizeof(*sum));
	return 0;
}

int sn_tally_ask(uint16_t port, struct sn_counters *sum)
{
	struct sn_unix_name name = sn_daemon_name(port, "");
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	int err;

	*sum = (struct sn_counters){ 0 };
	if (fd < 0 || connect(fd, (struct sockaddr *)&name.addr, name.len))
		err = errno == ECONNREFUSED ? 0 : errno;
	else
		err = exchange(fd, sum);
	sn_close(&fd);
	return err;
}
