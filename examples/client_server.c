/*
 * Runs the programs server and client for softnic demo, as you would in two terminals. The lesson
 * itself is in server.c and client.c. Both programs must be in the same folder as this one.
 *
 * Build: cc -o client_server client_server.c common.c -libverbs
 * Run:   softnic run -- ./client_server [-d DEVICE] [-g GID_INDEX]
 */
#include "common.h"

#include <libgen.h>
#include <limits.h>
#include <netdb.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Starts the program @name, whose standard output goes to @output. It ends when we do. */
static pid_t start_program(const char *name, const char *address, const char *port, int output)
{
	char self[PATH_MAX], path[PATH_MAX];
	pid_t pid;

	require(realpath("/proc/self/exe", self), "cannot find this program's folder");
	snprintf(path, sizeof(path), "%s/%s", dirname(self), name);
	pid = fork();
	require(pid >= 0, "cannot fork");
	if (pid)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(output, STDOUT_FILENO);
	execl(path, name, address, port, (char *)NULL);
	perror(path);
	_exit(EXIT_FAILURE);
}

static bool has_succeeded(pid_t pid)
{
	int status;

	return waitpid(pid, &status, 0) == pid && status == 0;
}

int main(int argc, char **argv)
{
	struct sockaddr_storage device = address_of_device(start_lesson(argc, argv));
	char address[NI_MAXHOST], port[8], line[512];
	FILE *server_output;
	int pipe_ends[2];
	pid_t server;

	require(!getnameinfo((struct sockaddr *)&device, sizeof(device), address, sizeof(address),
			     NULL, 0, NI_NUMERICHOST),
		"the GID is not an IP address");
	alarm(2 * TIMEOUT_MS / 1000);

	/* Port 0 means any free port, so several demos can run at once. */
	require(!pipe(pipe_ends), "cannot create a pipe");
	server = start_program("server", address, "0", pipe_ends[1]);
	close(pipe_ends[1]);
	server_output = fdopen(pipe_ends[0], "r");
	require(server_output && fgets(line, sizeof(line), server_output) &&
			sscanf(line, "Server: listening on port %7[0-9]", port) == 1,
		"the server did not start");
	fputs(line, stdout);

	require(has_succeeded(start_program("client", address, port, STDOUT_FILENO)),
		"the client failed");
	while (fgets(line, sizeof(line), server_output))
		fputs(line, stdout);
	fclose(server_output);
	require(has_succeeded(server), "the server failed");
	return EXIT_SUCCESS;
}
