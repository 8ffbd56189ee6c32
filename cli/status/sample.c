#include "cli/status/sample.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/lab/layout.h"
#include "softnic/host/names.h"

/* After one device has timed out, the others get the short timeout, which bounds the total wait. */
enum {
	TIMEOUT_MS = 2000,
	SHORT_TIMEOUT_MS = 100
};

/* A program chooses its own name, so remove whatever could control a terminal. */
static void make_printable(char *text, size_t size)
{
	text[size - 1] = '\0';
	for (; *text; text++)
		if ((unsigned char)*text < ' ' || (unsigned char)*text > '~')
			*text = '?';
}

/* Under `unshare -r`, a process outside that namespace knows this user by another ID. */
static uid_t parse_uid(const char *text, char **end)
{
	uid_t uid = strtoul(text, end, 10);

	return uid != geteuid() && uid == sn_outer_uid(geteuid()) ? geteuid() : uid;
}

/*
 * Add a sample for the socket @name, if this user may ask it. The name is SN_STATUS_PREFIX and,
 * with dots between them: the user, the port, the QPN block, the device's index, a random key, and
 * the daemon's user.
 */
static void add_if_ours(struct sn_samples *samples, unsigned int host, const char *name)
{
	char *end;
	struct sn_sample sample = { .host = host, .socket = sn_abstract_name(name) };

	sample.uid = parse_uid(name + strlen(SN_STATUS_PREFIX "."), &end);
	if (!*end ||
	    (sample.uid != geteuid() && parse_uid(strrchr(name, '.') + 1, NULL) != geteuid()))
		return;
	sample.port = strtoul(end + 1, &end, 10);
	sample.qpn_block = *end ? strtoul(end + 1, &end, 10) : 0;
	snprintf(sample.device_name, sizeof(sample.device_name), SN_DEVICE_PREFIX "%lu",
		 *end ? strtoul(end + 1, NULL, 10) % SN_MAX_DEVICES : 0);
	/* A connection that is not yet accepted is listed under its listener's name. */
	for (size_t i = 0; i < samples->count; i++)
		if (samples->items[i].host == host &&
		    !strcmp(samples->items[i].socket.addr.sun_path + 1,
			    sample.socket.addr.sun_path + 1))
			return;
	samples->items = sn_cli_check_alloc(
		reallocarray(samples->items, samples->count + 1, sizeof(sample)));
	samples->items[samples->count++] = sample;
}

static void find_sockets(struct sn_samples *samples, unsigned int host)
{
	FILE *table = fopen("/proc/net/unix", "re");
	char line[512];

	if (!table)
		sn_cli_die("cannot read /proc/net/unix, which lists the processes' sockets: %m");
	while (fgets(line, sizeof(line), table)) {
		const char *at = strstr(line, " @" SN_STATUS_PREFIX ".");

		line[strcspn(line, "\n")] = '\0';
		if (at)
			add_if_ours(samples, host, at + strlen(" @"));
	}
	fclose(table);
}

/*
 * Read the process's name into @sample, and return whether it is stopped. /proc/PID/stat reads "PID
 * (NAME) STATE ...".
 */
static bool is_stopped(struct sn_sample *sample)
{
	char path[32], text[128] = "";

	snprintf(path, sizeof(path), "/proc/%d/stat", sample->pid);

	FILE *file = fopen(path, "re");

	if (!file)
		return false;
	(void)!fread(text, 1, sizeof(text) - 1, file);
	fclose(file);

	const char *open = strchr(text, '('), *close = strrchr(text, ')');

	if (!open || !close)
		return false;
	snprintf(sample->name, sizeof(sample->name), "%.*s", (int)(close - open - 1), open + 1);
	return !strncasecmp(close, ") t", 3);
}

static int compare_qpns(const void *a, const void *b)
{
	return (int)((const struct sn_qp_status *)a)->qpn -
	       (int)((const struct sn_qp_status *)b)->qpn;
}

/* Return the snapshot in the file @fd, or NULL if it is incomplete or of another version. */
static struct sn_process_status *read_snapshot(int fd)
{
	struct stat file;

	if (fstat(fd, &file) || (size_t)file.st_size < sizeof(struct sn_process_status))
		return NULL;

	struct sn_process_status *status = sn_cli_check_alloc(malloc(file.st_size));

	if (pread(fd, status, file.st_size, 0) != file.st_size ||
	    status->version != SN_SNAPSHOT_VERSION ||
	    sn_snapshot_bytes(status->qp_count, status->cm_id_count) != (size_t)file.st_size) {
		free(status);
		return NULL;
	}
	make_printable(status->port_down_source, sizeof(status->port_down_source));
	make_printable(status->loss_source, sizeof(status->loss_source));
	make_printable(status->fault_source, sizeof(status->fault_source));
	qsort(status->qps, status->qp_count, sizeof(*status->qps), compare_qpns);
	return status;
}

static enum sn_sample_state request_snapshot(struct sn_sample *sample, int fd, int *timeout_ms)
{
	struct ucred peer = { 0 };
	int snapshot_fd;
	char byte;

	if (connect(fd, (struct sockaddr *)&sample->socket.addr, sample->socket.len))
		return errno == EAGAIN ? SN_SAMPLE_NO_ANSWER : SN_SAMPLE_CLOSED;
	/* Anybody may take a name that looks like ours. */
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) ||
	    peer.uid != sample->uid)
		return SN_SAMPLE_CLOSED;
	sample->pid = peer.pid;
	if (is_stopped(sample))
		return SN_SAMPLE_STOPPED;
	if (poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, *timeout_ms) <= 0) {
		*timeout_ms = SHORT_TIMEOUT_MS;
		return is_stopped(sample) ? SN_SAMPLE_STOPPED : SN_SAMPLE_NO_ANSWER;
	}
	/* A device that has closed resets the connection. One that cannot answer only closes it. */
	if (sn_message_receive(fd, &byte, 1, &snapshot_fd, 1, MSG_DONTWAIT) < 0)
		return SN_SAMPLE_CLOSED;
	if (snapshot_fd < 0)
		return SN_SAMPLE_NO_ANSWER;
	sample->now = read_snapshot(snapshot_fd);
	close(snapshot_fd);
	if (!sample->now)
		return SN_SAMPLE_OTHER_VERSION;
	memcpy(sample->name, sample->now->name, sizeof(sample->name));
	return SN_SAMPLE_ANSWERED;
}

/* Ask the device of @sample, unless it has failed to answer before. */
static void update_sample(struct sn_sample *sample, int *timeout_ms)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0)
		sn_cli_die("cannot make a socket: %m");
	sample->before = sample->now;
	sample->now = NULL;
	if (sample->state == SN_SAMPLE_ANSWERED)
		sample->state = request_snapshot(sample, fd, timeout_ms);
	close(fd);
	make_printable(sample->name, sizeof(sample->name));
}

/* Take a snapshot of each device in the caller's network namespace, which is that of @host. */
static void sample_host(struct sn_samples *samples, unsigned int host, int *timeout_ms)
{
	size_t kept = 0;

	/* A device that has opened since the first snapshots has only one, but may be a peer. */
	find_sockets(samples, host);
	for (size_t i = 0; i < samples->count; i++) {
		struct sn_sample *sample = &samples->items[i];

		if (sample->host == host)
			update_sample(sample, timeout_ms);
		if (sample->state == SN_SAMPLE_CLOSED)
			free(sample->before);
		else
			samples->items[kept++] = *sample;
	}
	samples->count = kept;
}

static void sample_all_hosts(struct sn_samples *samples)
{
	int timeout_ms = TIMEOUT_MS;

	if (!samples->lab.own_host) {
		sample_host(samples, samples->only_host, &timeout_ms);
		return;
	}
	for (unsigned int host = 1; host <= samples->lab.host_count; host++) {
		sn_lab_enter_network(host);
		sample_host(samples, host, &timeout_ms);
	}
	sn_lab_enter_network(samples->lab.own_host);
}

static bool has_any_answered(const struct sn_samples *samples)
{
	for (size_t i = 0; i < samples->count; i++)
		if (samples->items[i].now)
			return true;
	return false;
}

static int compare_samples(const void *a, const void *b)
{
	const struct sn_sample *first = a, *second = b;

	if (first->host != second->host)
		return (int)first->host - (int)second->host;
	return first->pid != second->pid ? first->pid - second->pid
					 : strcmp(first->device_name, second->device_name);
}

static void sort_samples(struct sn_samples *samples)
{
	if (samples->count)
		qsort(samples->items, samples->count, sizeof(*samples->items), compare_samples);
}

/* A program that calls one of its devices is not asleep on another. @samples is sorted. */
static void share_activity_within_processes(struct sn_samples *samples)
{
	for (struct sn_sample *a = samples->items; a < samples->items + samples->count; a++) {
		for (struct sn_sample *b = a + 1;
		     b < samples->items + samples->count && a->pid && b->pid == a->pid; b++) {
			if (!a->now || !b->now)
				continue;
			a->now->last_call_ns = b->now->last_call_ns =
				sn_max(a->now->last_call_ns, b->now->last_call_ns);
			a->now->last_empty_poll_ns = b->now->last_empty_poll_ns =
				sn_max(a->now->last_empty_poll_ns, b->now->last_empty_poll_ns);
		}
	}
}

static void load_lab(struct sn_samples *samples)
{
	struct sn_lab lab;

	if (!sn_lab_find(&lab) || !lab.own_host)
		return;
	if (!sn_lab_may_change_network()) {
		samples->only_host = lab.own_host;
		return;
	}
	samples->lab = lab;
	for (unsigned int host = 1; host <= lab.host_count; host++) {
		sn_lab_enter_network(host);
		sn_host_addresses_add(&samples->addresses, host);
	}
	sn_lab_enter_network(lab.own_host);
}

struct sn_samples sn_samples_collect(void)
{
	struct sn_samples samples = { 0 };

	load_lab(&samples);
	sample_all_hosts(&samples);
	if (has_any_answered(&samples)) {
		poll(NULL, 0, SN_SAMPLE_INTERVAL_MS);
		sample_all_hosts(&samples);
	}
	sort_samples(&samples);
	if (samples.count)
		share_activity_within_processes(&samples);
	return samples;
}

struct sn_samples sn_samples_collect_once(void)
{
	struct sn_samples samples = { 0 };

	sample_all_hosts(&samples);
	sort_samples(&samples);
	return samples;
}

void sn_samples_free(struct sn_samples *samples)
{
	for (size_t i = 0; i < samples->count; i++) {
		free(samples->items[i].before);
		free(samples->items[i].now);
	}
	free(samples->items);
	free(samples->addresses.items);
}

const struct sn_qp_status *sn_status_find_qp(const struct sn_process_status *status, uint32_t qpn)
{
	if (!status)
		return NULL;
	return bsearch(&(struct sn_qp_status){ .qpn = qpn }, status->qps, status->qp_count,
		       sizeof(*status->qps), compare_qpns);
}

unsigned int sn_samples_find_peer_host(const struct sn_samples *samples,
				       const struct sn_sample *sample,
				       const struct sn_qp_status *qp)
{
	return qp->peer_is_local ? sample->host
				 : sn_host_addresses_find(&samples->addresses, &qp->peer_addr);
}

const struct sn_sample *sn_samples_find_peer(const struct sn_samples *samples,
					     const struct sn_sample *sample,
					     const struct sn_qp_status *qp)
{
	unsigned int host = sn_samples_find_peer_host(samples, sample, qp);

	for (size_t i = 0; (host || qp->peer_is_local) && i < samples->count; i++)
		if (samples->items[i].host == host && samples->items[i].port == sample->port &&
		    samples->items[i].qpn_block == sn_qpn_block(qp->peer_qpn))
			return &samples->items[i];
	return NULL;
}

bool sn_sample_has_qp_moved(const struct sn_sample *sample, const struct sn_qp_status *qp)
{
	const struct sn_qp_status *was = sn_status_find_qp(sample->before, qp->qpn);

	return !was || was->state != qp->state || was->unacked_psn != qp->unacked_psn ||
	       was->expected_psn != qp->expected_psn ||
	       memcmp(&was->sq, &qp->sq, sizeof(qp->sq)) != 0 ||
	       (!(qp->has_srq && qp->has_peer) && memcmp(&was->rq, &qp->rq, sizeof(qp->rq)) != 0);
}

bool sn_sample_is_polling(const struct sn_sample *sample)
{
	return sample->before && sample->now->last_empty_poll_ns > sample->before->now_ns;
}

struct sn_process_label sn_sample_label(const struct sn_sample *sample)
{
	struct sn_process_label label;

	snprintf(label.text, sizeof(label.text), "%s[%d]%s%.8s", sample->name, sample->pid,
		 sample->host ? " on " : "",
		 sample->host ? sn_lab_host_name(sample->host).text : "");
	return label;
}

const char *sn_cm_state_name(enum sn_cm_state state)
{
#define NAME(name) [SN_CM_##name] = #name
	static const char *const names[] = {
		NAME(IDLE),	     NAME(BOUND),	   NAME(LISTENING),   NAME(ADDR_QUERY),
		NAME(ADDR_RESOLVED), NAME(ROUTE_RESOLVED), NAME(REQ_SENT),    NAME(REQ_RECEIVED),
		NAME(REP_SENT),	     NAME(REP_RECEIVED),   NAME(ESTABLISHED), NAME(DREQ_SENT),
		NAME(DREQ_RECEIVED), NAME(TIMEWAIT),	   NAME(CLOSED),
	};
#undef NAME

	return state < SN_ARRAY_SIZE(names) ? names[state] : "unknown";
}
