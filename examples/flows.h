/*
 * What the lessons on congestion share. One process plays several hosts, each of which is one
 * device, and streams WRITEs between them.
 */
#ifndef EXAMPLES_FLOWS_H
#define EXAMPLES_FLOWS_H

#include "common.h"

/* A stream of WRITEs on one RC connection. The caller sets the first three members. */
struct flow {
	char from, to; /* Host 'A' is the chosen device, host 'B' the device after it, and so on. */
	bool is_running;
	struct side sender, receiver;
	struct ibv_mr *target;
	int outstanding;
	long completed;
	double mbps; /* the goodput in the last interval */
};

/* Connects the @count @flows, and prints the heading of the table of their rates. */
void open_flows(struct flow *flows, int count, struct options options);

/*
 * Lets the flows that are running send for @duration_ms, and prints a row of the table, which
 * begins with @label. Returns their total goodput in Mb/s.
 */
double run_flows(struct flow *flows, int count, double duration_ms, const char *label);

/*
 * Prints the goodput of @chosen in the last interval, and how much of its sender's link, which
 * carries @link_mbps, that sender's other @flows left free.
 */
void print_share_of_link(const struct flow *flows, int count, const struct flow *chosen,
			 double link_mbps);

/* Waits for the last WRITEs, checks the data that has arrived, and closes the connections. */
void close_flows(struct flow *flows, int count);

#endif
