/*
 * PFC's victim flow. With priority flow control (PFC), a switch whose buffer fills does not drop
 * packets. It tells the senders to pause.
 *
 * A pause stops a host's whole link, and not one connection. Here B, C, D and E all send to A. B
 * also sends to F, whose port is idle, but that flow waits during each of B's pauses too.
 *
 * Build: cc -o pfc_victim pfc_victim.c flows.c common.c -libverbs
 * Run:   softnic run --devices 6 --network rate=100M,pfc,cc=none -- ./pfc_victim
 */
#include "flows.h"

enum {
	VICTIM = 4,
	FLOWS = 5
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

	double link_mbps = run_flows(flows, FLOWS, 400, "B to F alone");

	for (int i = 0; i < FLOWS; i++)
		flows[i].is_running = true;
	run_flows(flows, FLOWS, 400, "An incast into A begins");
	run_flows(flows, FLOWS, 600, "It goes on");
	print_share_of_link(flows, FLOWS, &flows[VICTIM], link_mbps);
	close_flows(flows, FLOWS);
	return EXIT_SUCCESS;
}
