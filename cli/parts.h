/* Telling the user about the optional parts that configure has left out of this build. */
#ifndef CLI_PARTS_H
#define CLI_PARTS_H

#include "softnic/host/settings.h"

/* Return a sentence that says how to get the libfabric provider, or NULL if this build has it. */
const char *sn_cli_missing_fabric_part(void);

/*
 * End the command if an option in @settings needs a part that this build lacks. If only
 * FI_PROVIDER asks for such a part, print a line and return, for the user may have it elsewhere.
 */
void sn_cli_check_parts(const struct sn_settings *settings);

#endif
