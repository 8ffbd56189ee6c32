/*
 * DCQCN, the congestion control of RoCE NICs. It slows each flow before the buffer is full:
 *
 *   The switch marks packets by explicit congestion notification (ECN) when its queue grows.
 *
 *   The receiving NIC answers a mark with a congestion notification packet (CNP).
 *
 *   The sending NIC cuts the rate of that one QP, and raises it again while no CNP comes.
 *
 * The traffic is that of pfc_victim.c. PFC is still on, but pauses are rare once the senders have
 * slowed down, so the flow from B to F gets the rest of B's link.
 *
 * Build: cc -o dcqcn dcqcn.c flows.c common.c -libverbs
 * Run:   softnic run --devices 6 --network rate=100M,ecn=30K:120K,pfc,cc=dcqcn -- ./dcqcn
 */
#include "flows.h"

enum {
	VICTIM = 4,
	FLOWS = 5,
	INTERVAL_MS = 400,
	INTERVALS = 6
};

int main(int argc, char **argv)
{
	static struct flow flows[FLOWS] = {
		{ .from = 'B', .to = 'A' },
		{ .from = 'C', .to = 'A' },
		{ .from = 'D', .to = 'A' },
		{ .from = 'E', .to = 'A' },
		[VICTIM] = { .from = 'B', .to = 'F', .is_running = true },
	};

	open_flows(flows, FLOWS, start_lesson(argc, argv));

	double link_mbps = run_flows(flows, FLOWS, INTERVAL_MS, "B to F alone");

	for (int i = 0; i < FLOWS; i++)
		flows[i].is_running = true;
	for (int i = 1; i <= INTERVALS; i++) {
		char label[32];

		snprintf(label, sizeof(label), "Incast, until %.1f s", i * INTERVAL_MS / 1e3);
		run_flows(flows, FLOWS, INTERVAL_MS, label);
	}
	print_share_of_link(flows, FLOWS, &flows[VICTIM], link_mbps);
	close_flows(flows, FLOWS);
	return EXIT_SUCCESS;
}
