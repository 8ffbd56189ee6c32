#include "cli/status/survey.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"
#include "softnic/host/names.h"

/* Once one process has used up the first, the others get the second, so that a hundred cannot. */
enum {
	TIMEOUT_MS = 2000,
	SHORT_TIMEOUT_MS = 100
};

/* A program chooses its own name, which must not drive a terminal. */
static void make_printable(char *text, size_t size)
{
	text[size - 1] = '\0';
	for (; *text; text++)
		if ((unsigned char)*text < ' ' || (unsigned char)*text > '~')
			*text = '?';
}

/* @name is SN_STATUS_PREFIX, its user, its port, its QPN block, its device's index, a key, and its
 * daemon's user. */
static void add_if_ours(struct sn_survey *survey, const char *name)
{
	char *end;
	struct sn_surveyed process = { .socket = sn_abstract_name(name) };

	process.uid = strtoul(name + strlen(SN_STATUS_PREFIX "."), &end, 10);
	if (!*end ||
	    (process.uid != geteuid() && strtoul(strrchr(name, '.') + 1, NULL, 10) != geteuid()))
		return;
	process.port = strtoul(end + 1, &end, 10);
	process.qpn_block = *end ? strtoul(end + 1, &end, 10) : 0;
	snprintf(process.device_name, sizeof(process.device_name), SN_DEVICE_PREFIX "%lu",
		 *end ? strtoul(end + 1, NULL, 10) % SN_MAX_DEVICES : 0);
	/* A connection that waits has its listener's name. */
	for (size_t i = 0; i < survey->count; i++)
		if (!strcmp(survey->processes[i].socket.addr.sun_path + 1,
			    process.socket.addr.sun_path + 1))
			return;
	survey->processes = sn_cli_must_have(
		reallocarray(survey->processes, survey->count + 1, sizeof(process)));
	survey->processes[survey->count++] = process;
}

static void find_sockets(struct sn_survey *survey)
{
	FILE *table = fopen("/proc/net/unix", "re");
	char line[512];

	if (!table)
		sn_cli_die("cannot read /proc/net/unix, which lists the processes' sockets: %m");
	while (fgets(line, sizeof(line), table)) {
		const char *at = strstr(line, " @" SN_STATUS_PREFIX ".");

		line[strcspn(line, "\n")] = '\0';
		if (at)
			add_if_ours(survey, at + strlen(" @"));
	}
	fclose(table);
}

/* Also learns its name. /proc/PID/stat reads "PID (NAME) STATE ...". */
static bool is_stopped(struct sn_surveyed *process)
{
	char path[32], text[128] = "";

	snprintf(path, sizeof(path), "/proc/%d/stat", process->pid);

	FILE *file = fopen(path, "re");

	if (!file)
		return false;
	(void)!fread(text, 1, sizeof(text) - 1, file);
	fclose(file);

	const char *open = strchr(text, '('), *close = strrchr(text, ')');

	if (!open || !close)
		return false;
	snprintf(process->name, sizeof(process->name), "%.*s", (int)(close - open - 1), open + 1);
	return !strncasecmp(close, ") t", 3);
}

static int by_qpn(const void *a, const void *b)
{
	return (int)((const struct sn_qp_status *)a)->qpn -
	       (int)((const struct sn_qp_status *)b)->qpn;
}

/* NULL unless it is whole, and of our version. */
static struct sn_process_status *read_snapshot(int fd)
{
	struct stat file;

	if (fstat(fd, &file) || (size_t)file.st_size < sizeof(struct sn_process_status))
		return NULL;

	struct sn_process_status *status = sn_cli_must_have(malloc(file.st_size));

	if (pread(fd, status, file.st_size, 0) != file.st_size ||
	    status->version != SN_SNAPSHOT_VERSION ||
	    sn_snapshot_bytes(status->qp_count, status->cm_id_count) != (size_t)file.st_size) {
		free(status);
		return NULL;
	}
	qsort(status->qps, status->qp_count, sizeof(*status->qps), by_qpn);
	return status;
}

static enum sn_presence converse(struct sn_surveyed *process, int fd, int *timeout_ms)
{
	struct ucred peer = { 0 };
	int snapshot_fd;
	char byte;

	if (connect(fd, (struct sockaddr *)&process->socket.addr, process->socket.len))
		return errno == EAGAIN ? SN_SILENT : SN_GONE;
	/* Anybody may take a name that looks like ours. */
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) ||
	    peer.uid != process->uid)
		return SN_GONE;
	process->pid = peer.pid;
	if (is_stopped(process))
		return SN_STOPPED;
	if (poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, *timeout_ms) <= 0) {
		*timeout_ms = SHORT_TIMEOUT_MS;
		return is_stopped(process) ? SN_STOPPED : SN_SILENT;
	}
	/* A listener that closes resets the connection; one that cannot answer just hangs up. */
	if (sn_message_receive(fd, &byte, 1, &snapshot_fd, 1, MSG_DONTWAIT) < 0)
		return SN_GONE;
	if (snapshot_fd < 0)
		return SN_SILENT;
	process->now = read_snapshot(snapshot_fd);
	close(snapshot_fd);
	if (!process->now)
		return SN_OTHER_VERSION;
	memcpy(process->name, process->now->name, sizeof(process->name));
	return SN_ANSWERS;
}

/* Ask those that have not failed to answer. Returns whether any did. */
static bool ask_all(struct sn_survey *survey)
{
	int timeout_ms = TIMEOUT_MS;
	size_t kept = 0;
	bool any = false;

	for (size_t i = 0; i < survey->count; i++) {
		struct sn_surveyed *process = &survey->processes[i];
		int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

		if (fd < 0)
			sn_cli_die("cannot make a socket: %m");
		process->before = process->now;
		process->now = NULL;
		if (process->presence == SN_ANSWERS)
			process->presence = converse(process, fd, &timeout_ms);
		close(fd);
		make_printable(process->name, sizeof(process->name));
		any |= process->presence == SN_ANSWERS;
		if (process->presence == SN_GONE)
			free(process->before);
		else
			survey->processes[kept++] = *process;
	}
	survey->count = kept;
	return any;
}

static int by_pid(const void *a, const void *b)
{
	const struct sn_surveyed *first = a, *second = b;

	return first->pid != second->pid ? first->pid - second->pid
					 : strcmp(first->device_name, second->device_name);
}

struct sn_survey sn_survey_take(void)
{
	struct sn_survey survey = { 0 };

	find_sockets(&survey);
	if (ask_all(&survey)) {
		poll(NULL, 0, SN_SURVEY_INTERVAL_MS);
		/* One that has only now opened the device has no past, but it may be a peer. */
		find_sockets(&survey);
		ask_all(&survey);
	}
	if (survey.count)
		qsort(survey.processes, survey.count, sizeof(*survey.processes), by_pid);
	return survey;
}

void sn_survey_free(struct sn_survey *survey)
{
	for (size_t i = 0; i < survey->count; i++) {
		free(survey->processes[i].before);
		free(survey->processes[i].now);
	}
	free(survey->processes);
}

const struct sn_qp_status *sn_status_find_qp(const struct sn_process_status *status, uint32_t qpn)
{
	if (!status)
		return NULL;
	return bsearch(&(struct sn_qp_status){ .qpn = qpn }, status->qps, status->qp_count,
		       sizeof(*status->qps), by_qpn);
}

const struct sn_surveyed *sn_survey_find_peer(const struct sn_survey *survey,
					      const struct sn_surveyed *process,
					      const struct sn_qp_status *qp)
{
	for (size_t i = 0; qp->peer_is_local && i < survey->count; i++)
		if (survey->processes[i].port == process->port &&
		    survey->processes[i].qpn_block == sn_qpn_block(qp->peer_qpn))
			return &survey->processes[i];
	return NULL;
}

bool sn_survey_has_moved(const struct sn_surveyed *process, const struct sn_qp_status *qp)
{
	const struct sn_qp_status *was = sn_status_find_qp(process->before, qp->qpn);

	return !was || was->state != qp->state || was->unacked_psn != qp->unacked_psn ||
	       was->expected_psn != qp->expected_psn ||
	       memcmp(&was->sq, &qp->sq, sizeof(qp->sq)) != 0 ||
	       (!(qp->has_srq && qp->has_peer) && memcmp(&was->rq, &qp->rq, sizeof(qp->rq)) != 0);
}

bool sn_survey_is_polling(const struct sn_surveyed *process)
{
	return process->before && process->now->last_empty_poll_ns > process->before->now_ns;
}

const char *sn_cm_state_name(enum sn_cm_state state)
{
#define NAME(name) [SN_CM_##name] = #name
	static const char *const names[] = {
		NAME(IDLE),	      NAME(BOUND),	 NAME(LISTENING),    NAME(ADDR_RESOLVED),
		NAME(ROUTE_RESOLVED), NAME(REQ_SENT),	 NAME(REQ_RECEIVED), NAME(REP_SENT),
		NAME(REP_RECEIVED),   NAME(ESTABLISHED), NAME(DREQ_SENT),    NAME(DREQ_RECEIVED),
		NAME(TIMEWAIT),	      NAME(CLOSED),
	};
#undef NAME

	return state < SN_ARRAY_SIZE(names) ? names[state] : "unknown";
}
