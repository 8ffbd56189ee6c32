#include "tests/harness/sim/stream.h"

static void connect_stream(struct sim *sim, struct sim_stream *stream)
{
	struct sim_end *ends[2];

	stream->len_bytes = stream->len_bytes ?: 64 * KIB;
	stream->depth = stream->depth ?: 16;
	for (int i = 0; i < 2; i++) {
		ends[i] = sim_add_end(sim, .node = i ? stream->to : stream->from,
				      .type = stream->type, .depth = stream->depth,
				      .memory_bytes = stream->len_bytes);
		ends[i]->attr.path_mtu = stream->mtu ?: IBV_MTU_4096;
		ends[i]->attr.ah_attr.grh.traffic_class = stream->traffic_class;
	}
	sim_connect(ends[0], ends[1]);
	stream->end = ends[0];
}

static void refill_stream(struct sim_stream *stream)
{
	struct sim_end *end = stream->end;
	struct ibv_wc wc;

	while (sn_cq_count(&end->send_cq) && sn_cq_poll(&end->send_cq, 1, &wc) == 1) {
		require(!wc.status, "a request failed: %s", end->node->sim->log_text);
		end->last_send_polled++;
		stream->completed++;
	}
	if (end->sends_posted - end->last_send_polled == stream->depth)
		return;
	while (end->sends_posted - end->last_send_polled < stream->depth)
		post(end, stream->opcode, .len_bytes = stream->len_bytes);
	sim_transmit(end->node);
}

void sim_run_streams(struct sim *sim, struct sim_stream *streams, size_t count,
		     uint64_t duration_ns)
{
	uint64_t until_ns = sim->now_ns + duration_ns;

	for (size_t i = 0; i < count; i++) {
		if (!streams[i].end)
			connect_stream(sim, &streams[i]);
		streams[i].completed = 0;
	}
	do {
		for (size_t i = 0; i < count; i++)
			refill_stream(&streams[i]);
	} while (sim_step(sim, until_ns));
	sim_run_for(sim, until_ns - sim->now_ns);
	for (size_t i = 0; i < count; i++)
		streams[i].mbps = streams[i].completed * streams[i].len_bytes * 8000 / duration_ns;
}
