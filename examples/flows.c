#include "flows.h"

#include <unistd.h>

enum {
	WRITES_IN_FLIGHT = 32,
	FILLER = 0x5a,
};

static void open_host(struct side *side, struct options options, char host)
{
	options.device_offset = host - 'A';
	options.queue_depth = WRITES_IN_FLIGHT;
	open_side(side, options, IBV_QPT_RC);
}

void open_flows(struct flow *flows, int count, struct options options)
{
	for (struct flow *flow = flows; flow < flows + count; flow++) {
		open_host(&flow->sender, options, flow->from);
		open_host(&flow->receiver, options, flow->to);
		connect_sides(&flow->sender, &flow->receiver);
		flow->target = ibv_reg_mr(flow->receiver.pd, flow->receiver.buffer, BUFFER_BYTES,
					  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
		require(flow->target, "cannot register memory");
		memset(flow->sender.buffer, FILLER, BUFFER_BYTES);
	}
	printf("%-24s", "Goodput in Mb/s");
	for (struct flow *flow = flows; flow < flows + count; flow++)
		printf("  %c to %c", flow->from, flow->to);
	puts("   total");
}

static void post_write(struct flow *flow)
{
	struct ibv_sge sge = { (uintptr_t)flow->sender.buffer, BUFFER_BYTES,
			       flow->sender.mr->lkey };
	struct ibv_send_wr *refused, wr = {
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &sge,
		.num_sge = 1,
		.wr.rdma = { (uintptr_t)flow->receiver.buffer, flow->target->rkey },
	};

	require(!ibv_post_send(flow->sender.qp, &wr, &refused), "cannot post a WRITE");
	flow->outstanding++;
}

/* Takes the flow's completions, and replaces them with new WRITEs while it is running. */
static void keep_sending(struct flow *flow)
{
	struct ibv_wc wcs[WRITES_IN_FLIGHT];
	int count = ibv_poll_cq(flow->sender.cq, WRITES_IN_FLIGHT, wcs);

	require(count >= 0, "cannot poll the completion queue");
	for (int i = 0; i < count; i++)
		require(wcs[i].status == IBV_WC_SUCCESS, ibv_wc_status_str(wcs[i].status));
	flow->outstanding -= count;
	flow->completed += count;
	while (flow->is_running && flow->outstanding < WRITES_IN_FLIGHT)
		post_write(flow);
}

double run_flows(struct flow *flows, int count, double duration_ms, const char *label)
{
	double start_ms = now_ms(), total_mbps = 0;

	for (struct flow *flow = flows; flow < flows + count; flow++)
		flow->completed = 0;
	for (; now_ms() < start_ms + duration_ms; usleep(1000))
		for (struct flow *flow = flows; flow < flows + count; flow++)
			keep_sending(flow);
	duration_ms = now_ms() - start_ms;
	printf("%-24s", label);
	for (struct flow *flow = flows; flow < flows + count; flow++) {
		flow->mbps = 8e-3 * BUFFER_BYTES * flow->completed / duration_ms;
		total_mbps += flow->mbps;
		printf("%8.1f", flow->mbps);
	}
	printf("%8.1f\n", total_mbps);
	return total_mbps;
}

void print_share_of_link(const struct flow *flows, int count, const struct flow *chosen,
			 double link_mbps)
{
	double room_mbps = link_mbps;

	for (const struct flow *flow = flows; flow < flows + count; flow++)
		if (flow != chosen && flow->from == chosen->from)
			room_mbps -= flow->mbps;
	printf("%c's link had room for %.0f Mb/s to %c, and that flow got %.0f.\n", chosen->from,
	       room_mbps, chosen->to, chosen->mbps);
}

void close_flows(struct flow *flows, int count)
{
	for (struct flow *flow = flows; flow < flows + count; flow++) {
		for (; flow->outstanding; flow->outstanding--)
			await_completion(flow->sender.cq, IBV_WC_SUCCESS);
		require(!memcmp(flow->receiver.buffer, flow->sender.buffer, BUFFER_BYTES),
			"the WRITEs left wrong bytes");
		require(!ibv_dereg_mr(flow->target), "cannot deregister memory");
		close_side(&flow->sender);
		close_side(&flow->receiver);
	}
	puts("Every WRITE succeeded, and all data is right.");
}
