/* Starting the host daemon before the program. softnic/daemon/runs.h says why. */
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "cli/cli.h"
#include "softnic/host/connect.h"
#include "softnic/host/names.h"
#include "softnic/os/credentials.h"
#include "softnic/os/descriptors.h"

enum {
	MAX_TRIES = 50,
	PAUSE_US = 2000
};

/* Returns whether the daemon of @address now stays while the process @pid runs. */
static bool register_run(const struct sn_daemon_address *address, uint64_t secret, pid_t pid)
{
	struct sn_hello_reply reply = { 0 };
	struct sn_daemon_request request = { .hello = { .purpose = SN_FOR_RUN,
							.run_secret = secret },
					     .sent_fd = sn_pidfd_open(pid),
					     .answer = &reply,
					     .answer_bytes = sizeof(reply) };
	int err = sn_daemon_request(address, &request);

	/* One daemon may be leaving, or another process may be starting the next. */
	for (int i = 0; i < MAX_TRIES && address->program && (err == EAGAIN || err == ECONNREFUSED);
	     i++) {
		usleep(PAUSE_US);
		err = sn_daemon_request(address, &request);
	}
	sn_close(&request.sent_fd);
	return !err && !reply.error;
}

/* If this fails, the program meets the same failure when it opens the device, and explains it. */
static void start_own_daemon(const struct sn_settings *settings, uint64_t secret, pid_t pid)
{
	char *preload = sn_cli_private_file(SN_PRELOAD_FILE);
	char *program = sn_cli_format("%s/" SN_DAEMON_FILE, dirname(preload));

	register_run(&(struct sn_daemon_address){ sn_outer_uid(geteuid()),
						  sn_settings_port(settings), program },
		     secret, pid);
	free(program);
	free(preload);
}

void sn_cli_begin_run(const struct sn_settings *settings)
{
	struct sn_run_key key = settings->run_key;
	struct sn_daemon_address outer = { .uid = key.uid, .port = sn_settings_port(settings) };

	/* A run inside another run is a descendant of that one, and so keeps its key. */
	if (sn_has_changed_user(&key) && register_run(&outer, key.secret, getpid()))
		return;
	if (!key.secret || sn_has_changed_user(&key)) {
		key.uid = sn_outer_uid(geteuid());
		if (getrandom(&key.secret, sizeof(key.secret), 0) != sizeof(key.secret))
			sn_cli_die("cannot get random numbers: %m");
		sn_cli_setenv(SN_RUN_KEY_VARIABLE, sn_run_key_format(&key).text);
	}
	start_own_daemon(settings, key.secret, getpid());
}

/* Our parent may be only a subshell, but the leader of our process group is the shell or script. */
void sn_cli_begin_shell(const struct sn_settings *settings)
{
	pid_t leader = getpgrp();

	start_own_daemon(settings, 0, leader > 0 && leader != getpid() ? leader : getppid());
}

void sn_cli_keep_daemon(const struct sn_settings *settings, pid_t pid)
{
	start_own_daemon(settings, 0, pid);
}
