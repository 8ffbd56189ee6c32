#include "cli/status/sample.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/lab/layout.h"
#include "softnic/host/names.h"
#include "softnic/host/status_client.h"

/* A program chooses its own name, so remove whatever could control a terminal. */
static void make_printable(char *text, size_t size)
{
	text[size - 1] = '\0';
	for (; *text; text++)
		if ((unsigned char)*text < ' ' || (unsigned char)*text > '~')
			*text = '?';
}

/* Add a sample for @found, unless the first snapshots have made one. */
static void add_if_new(struct sn_samples *samples, unsigned int host,
		       const struct sn_status_socket *found)
{
	struct sn_sample sample = { .host = host,
				    .socket = found->name,
				    .uid = found->uid,
				    .port = found->port,
				    .qpn_block = found->qpn_block };

	snprintf(sample.device_name, sizeof(sample.device_name), SN_DEVICE_PREFIX "%u",
		 found->device_index % SN_MAX_DEVICES);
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
	struct sn_status_socket *sockets;
	size_t count;
	int err = sn_status_find_sockets(&sockets, &count);

	if (err)
		sn_cli_die("cannot read /proc/net/unix, which lists the processes' sockets: %s",
			   strerror(err));
	for (size_t i = 0; i < count; i++)
		add_if_new(samples, host, &sockets[i]);
	free(sockets);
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

static void prepare_snapshot(struct sn_process_status *status)
{
	make_printable(status->port_down_source, sizeof(status->port_down_source));
	make_printable(status->loss_source, sizeof(status->loss_source));
	make_printable(status->fault_source, sizeof(status->fault_source));
	qsort(status->qps, status->qp_count, sizeof(*status->qps), compare_qpns);
}

static enum sn_sample_state request_snapshot(struct sn_sample *sample, int fd, int *timeout_ms)
{
	int err = sn_status_connect(fd, &sample->socket, sample->uid, &sample->pid);

	if (err)
		return err == ETIMEDOUT ? SN_SAMPLE_NO_ANSWER : SN_SAMPLE_CLOSED;
	if (is_stopped(sample))
		return SN_SAMPLE_STOPPED;
	err = sn_status_receive(fd, timeout_ms, &sample->now);
	if (err == ENOMEM)
		sn_cli_die("out of memory");
	if (err == ETIMEDOUT)
		return is_stopped(sample) ? SN_SAMPLE_STOPPED : SN_SAMPLE_NO_ANSWER;
	if (err)
		return err == EPROTO ? SN_SAMPLE_OTHER_VERSION : SN_SAMPLE_CLOSED;
	prepare_snapshot(sample->now);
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
	int timeout_ms = SN_STATUS_TIMEOUT_MS;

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
