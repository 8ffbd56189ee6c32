#include "softnic/host/host_counters.h"

#include <errno.h>
#include <string.h>

#include "softnic/host/connect.h"
#include "softnic/host/protocol.h"

struct counters_answer {
	uint32_t version;
	uint64_t values[SN_COUNTER_COUNT];
};

void sn_host_counters_publish(struct sn_host_shm *host_shm, uint32_t qpn_block,
			      const struct sn_counters *counters)
{
	_Atomic uint64_t *copy = host_shm->blocks[qpn_block].counters;

#define PUBLISH(name) atomic_store_explicit(copy++, counters->name, memory_order_relaxed);
	SN_COUNTERS(PUBLISH)
#undef PUBLISH
}

void sn_host_counters_retire(struct sn_host_shm *host_shm, uint32_t qpn_block)
{
	struct sn_block_state *block = &host_shm->blocks[qpn_block];
	_Atomic uint64_t *retired =
		host_shm->lasting.retired_counters[block->device_index % SN_MAX_DEVICES];

	for (size_t i = 0; i < SN_COUNTER_COUNT; i++)
		retired[i] += atomic_exchange(&block->counters[i], 0);
}

static void add_counters(struct counters_answer *answer, const _Atomic uint64_t *counters)
{
	for (size_t i = 0; i < SN_COUNTER_COUNT; i++)
		answer->values[i] += counters[i];
}

void sn_host_counters_answer(const struct sn_host_shm *host_shm,
			     const struct sn_lasting_state *lasting, uint32_t device_index, int fd)
{
	struct counters_answer answer;

	memset(&answer, 0, sizeof(answer));
	answer.version = SN_PROTOCOL_VERSION;
	device_index %= SN_MAX_DEVICES;
	add_counters(&answer, lasting->retired_counters[device_index]);
	/* Every process sees the same pull of a cable, so none of them counts it. */
	answer.values[offsetof(struct sn_counters, injected_port_downs) / sizeof(uint64_t)] +=
		(lasting->controls.cable_changes[device_index] + 1) / 2;
	for (uint32_t qpn_block = SN_FIRST_QPN_BLOCK; host_shm && qpn_block <= SN_LAST_QPN_BLOCK;
	     qpn_block++)
		if (host_shm->blocks[qpn_block].socket_index &&
		    host_shm->blocks[qpn_block].device_index == device_index)
			add_counters(&answer, host_shm->blocks[qpn_block].counters);
	sn_message_send(fd, &answer, sizeof(answer), NULL, 0);
}

int sn_host_counters_query(uint16_t port, const struct sn_run_key *key, uint32_t device_index,
			   struct sn_counters *sum)
{
	struct counters_answer answer = { 0 };
	struct sn_daemon_request request = { .hello = { .purpose = SN_FOR_COUNTERS,
							.device_index = device_index },
					     .sent_fd = -1,
					     .answer = &answer,
					     .answer_bytes = sizeof(answer) };
	int err = sn_daemon_request_in_run(port, key, &request);

	memcpy(sum, answer.values, sizeof(*sum));
	return err == ECONNREFUSED ? 0 : err;
}
