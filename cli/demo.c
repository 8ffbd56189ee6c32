/* softnic demo */
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/listing.h"

static bool run_lesson(void)
{
	char *argv[] = { sn_cli_private_file("first_exchange"), NULL };
	int status = 0;
	pid_t pid;
	int err = posix_spawn(&pid, argv[0], NULL, NULL, argv, environ);

	if (err)
		sn_cli_die("cannot run %s: %s", argv[0], strerror(err));
	free(argv[0]);
	return waitpid(pid, &status, 0) == pid && !status;
}

/* The lesson inherits the descriptor, and no file is left behind however it ends. */
static void capture_to_memory(void)
{
	int fd = memfd_create("softnic-demo.pcap", 0);
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (fd < 0 || setenv("SOFTNIC_PCAP", path, true))
		sn_cli_die("cannot make a file for the capture: %m");
}

int sn_cli_demo(int argc, char **argv)
{
	struct sn_cli_arguments arguments = sn_cli_take_options(argc, argv);

	if (arguments.operands[0])
		sn_cli_die("softnic demo has one lesson, and takes only options");
	if (!arguments.names_pcap)
		capture_to_memory();
	sn_cli_prepare_environment(true);
	if (!run_lesson())
		sn_cli_die("the lesson failed");

	puts("\nOn the wire, as RoCEv2:\n");
	sn_cli_list_packets(getenv("SOFTNIC_PCAP"));
	if (!arguments.names_pcap)
		puts("\nTo open these packets in Wireshark: softnic demo --pcap demo.pcap");
	return 0;
}
