/* The table of rules and hits that `softnic fault` prints. */
#ifndef CLI_CONTROLS_LISTING_H
#define CLI_CONTROLS_LISTING_H

#include "softnic/host/process_id.h"

struct sn_rule_listing {
	bool shows_hosts;
	/* Unless its PID is 0, only the rules that apply to this process or its descendants show.
	 */
	struct sn_process_id process;
	unsigned int row_count;
};

/*
 * Print a row for each rule of the host in whose network namespace the caller is, and which has the
 * name @host_name. The first row of @listing is preceded by the headings.
 */
void sn_rule_listing_add_host(struct sn_rule_listing *listing, const char *host_name);

#endif
