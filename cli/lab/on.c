/* softnic on. It enters the host's namespaces, and runs the command as sshd would. */
#include <fcntl.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/lab/layout.h"
#include "cli/lab/namespaces.h"
#include "cli/lab/shell.h"
#include "cli/lab/variables.h"
#include "cli/middleware.h"

static void detach_standard_input(void)
{
	int fd = open("/dev/null", O_RDONLY);

	if (fd < 0 || dup2(fd, STDIN_FILENO) < 0)
		sn_cli_die("-n: cannot open /dev/null: %m");
	if (fd != STDIN_FILENO)
		close(fd);
}

/*
 * Read the options of ssh that launchers and scripts pass, and return the index of the first
 * operand. All but -n concern the connection or the login, which a lab does not have.
 */
static int parse_ssh_options(int argc, char **argv)
{
	static const struct option known[] = { { "help", no_argument, NULL, 'h' }, { 0 } };
	int found;

	optind = 0;
	for (int at = 1;
	     (found = getopt_long(argc, argv, "+:hnqtTxXYaA4o:p:i:l:", known, NULL)) != -1;
	     at = optind) {
		if (found == 'h')
			sn_cli_exit_with_help("on");
		if (found == ':')
			sn_cli_die("%s needs a value", argv[at]);
		if (found == '?')
			sn_cli_die(
				"softnic on does not take %s; of the options of ssh, it takes -n, "
				"and ignores -4AaqTtXxY, -i, -l, -o and -p",
				argv[at]);
		if (found == 'n')
			detach_standard_input();
	}
	return optind;
}

/* As for ssh, any name or address of a host will do, and a user's name may come before it. */
static unsigned int parse_destination(const struct sn_lab *lab, const char *destination)
{
	const char *at = strrchr(destination, '@'), *name = at ? at + 1 : destination;
	unsigned int rail, host = sn_lab_look_up(lab, name, &rail);

	if (lab->own_host && (!strcasecmp(name, "localhost") || !strcmp(name, "127.0.0.1")))
		return lab->own_host;
	return host ? host : sn_lab_parse_host(lab, name);
}

int sn_cli_on(int argc, char **argv)
{
	int host_at = parse_ssh_options(argc, argv);
	struct sn_lab lab;

	if (host_at == argc)
		sn_cli_die("softnic on needs a host, as in: softnic on h2 ibv_devinfo");

	/* ssh takes options after the host too. */
	int command_at = host_at + parse_ssh_options(argc - host_at, argv + host_at);

	if (!sn_lab_find(&lab))
		sn_cli_die("softnic on works only inside a lab; start one with: softnic lab "
			   "--hosts 2");
	sn_lab_enter_host(parse_destination(&lab, argv[host_at]));
	sn_lab_restore_variables();
	sn_cli_add_libraries();
	sn_cli_set_middleware(sn_cli_load_settings()->middleware);
	sn_cli_yield_to_mpirun_flags(argv + command_at);
	sn_cli_begin_run(sn_cli_load_settings());
	sn_lab_run_shell(argv + command_at);
}
