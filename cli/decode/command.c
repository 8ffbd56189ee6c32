/* softnic decode */
#include "cli/cli.h"
#include "cli/listing.h"

int sn_cli_decode(int argc, char **argv)
{
	if (argc != 2)
		sn_cli_die("softnic decode takes one capture file");
	sn_cli_list_packets(argv[1]);
	return 0;
}
