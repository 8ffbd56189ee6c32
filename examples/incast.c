/*
 * Incast. When several hosts send to one at full speed, the switch's port to that host gets more
 * than it can pass on. Its buffer fills, and it drops packets.
 *
 * RC repairs a loss by go-back-N: the receiver discards every packet after the gap, and the sender
 * sends them all again. So the port carries many packets that will be discarded. A sender that
 * loses the resent packet too gets no second NAK, and sends nothing useful until its timeout.
 *
 * Build: cc -o incast incast.c flows.c common.c -libverbs
 * Run:   softnic run --devices 5 --network rate=100M,buffer=256K,cc=none -- ./incast
 */
#include "flows.h"

enum {
	SENDERS = 4
};

int main(int argc, char **argv)
{
	static struct flow flows[SENDERS] = {
		{ .from = 'B', .to = 'A', .is_running = true },
		{ .from = 'C', .to = 'A' },
		{ .from = 'D', .to = 'A' },
		{ .from = 'E', .to = 'A' },
	};

	open_flows(flows, SENDERS, start_lesson(argc, argv));

	double alone_mbps = run_flows(flows, SENDERS, 400, "One sender");

	for (int i = 0; i < SENDERS; i++)
		flows[i].is_running = true;

	double together_mbps = run_flows(flows, SENDERS, 800, "Four senders");

	printf("Together, four senders delivered %.0f%% of what one did alone.\n",
	       100 * together_mbps / alone_mbps);
	close_flows(flows, SENDERS);
	return EXIT_SUCCESS;
}
