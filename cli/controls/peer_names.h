/* The names of a lab's hosts in a rule's peer=. */
#ifndef CLI_CONTROLS_PEER_NAMES_H
#define CLI_CONTROLS_PEER_NAMES_H

#include <stdio.h>

#include "cli/lab/lab.h"

/*
 * Write the rules @text to @out, with addresses in place of the names of @lab. A host's name, such
 * as h2, stands for its addresses on all rails, and a name such as h2-1 for one. A wrong name ends
 * the command. Outside a lab, the text is written as it is.
 */
void sn_write_with_peer_addresses(FILE *out, const struct sn_lab *lab, const char *text);

#endif
