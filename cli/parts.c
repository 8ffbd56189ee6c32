#include "cli/parts.h"

#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "config.h"
#include "softnic/os/report.h"

const char *sn_cli_missing_fabric_part(void)
{
	if (!SN_HAS_LIBFABRIC)
		return "this softnic was built without its libfabric provider; install the headers "
		       "of "
		       "libfabric 1.17 or later, and build it again";
	return NULL;
}

void sn_cli_check_parts(const struct sn_settings *settings)
{
	const char *missing = sn_cli_missing_fabric_part();
	const char *provider = getenv("FI_PROVIDER");

	if (!SN_HAS_LIBURING && settings->io == SN_IO_URING)
		sn_cli_die("--io uring: " SN_WITHOUT_LIBURING);
	if (missing && settings->middleware == SN_MIDDLEWARE_SOFTNIC)
		sn_cli_die("--middleware softnic: %s", missing);
	if (missing && provider && !strcmp(provider, "softnic"))
		sn_report("", "FI_PROVIDER=softnic: %s", missing);
}
