#include "softnic/host/host_counters.h"

#include <errno.h>

#include "softnic/host/connect.h"
#include "softnic/host/protocol.h"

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

static void add_counters(struct sn_counters *sum, const _Atomic uint64_t *counters)
{
#define ADD(name) sum->name += *counters++;
	SN_COUNTERS(ADD)
#undef ADD
}

void sn_host_counters_answer(const struct sn_host_shm *host_shm,
			     const struct sn_lasting_state *lasting, int fd)
{
	struct sn_host_counters sums = { 0 };

	for (unsigned int i = 0; i < SN_MAX_DEVICES; i++) {
		add_counters(&sums.devices[i], lasting->retired_counters[i]);
		/* Every process sees the same pull of a cable, so none of them counts it. */
		sums.devices[i].injected_port_downs += (lasting->controls.cable_changes[i] + 1) / 2;
	}
	for (uint32_t qpn_block = SN_FIRST_QPN_BLOCK; host_shm && qpn_block <= SN_LAST_QPN_BLOCK;
	     qpn_block++) {
		const struct sn_block_state *block = &host_shm->blocks[qpn_block];

		if (!block->socket_index)
			continue;
		add_counters(&sums.devices[block->device_index % SN_MAX_DEVICES], block->counters);
		sums.open_count++;
	}
	sn_message_send(fd, &sums, sizeof(sums), NULL, 0);
}

int sn_host_counters_query(uint16_t port, const struct sn_run_key *key,
			   struct sn_host_counters *sums)
{
	struct sn_daemon_request request = { .hello = { .purpose = SN_FOR_COUNTERS },
					     .sent_fd = -1,
					     .answer = sums,
					     .answer_bytes = sizeof(*sums) };

	*sums = (struct sn_host_counters){ 0 };

	int err = sn_daemon_request_in_run(port, key, &request);

	return err == ECONNREFUSED ? 0 : err;
}
