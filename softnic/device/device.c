/* An engine's life: start, exit and stop. */
#include "softnic/device/device.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "softnic/device/fork.h"
#include "softnic/device/heartbeat.h"
#include "softnic/device/mcast.h"
#include "softnic/device/memory_ops.h"
#include "softnic/device/status.h"
#include "softnic/host/host_counters.h"
#include "softnic/os/at_fork.h"
#include "softnic/os/clock.h"
#include "softnic/os/owner.h"
#include "softnic/os/report.h"

/* At exit, the thread that holds a lock may be this one, interrupted by a signal. */
#define EXIT_PATIENCE_NS (200 * SN_MS_NS)

/* It changes under SN_LOCK_CURRENT_ENGINE. */
static struct sn_engine *_Atomic current;
__attribute__((used)) static void *current_allocation; /* for leak checkers, which want its start */
static _Atomic bool current_port_is_down;

static struct sn_engine *engine_of(struct sn_nic *nic)
{
	return sn_container_of(nic, struct sn_engine, nic);
}

static uint32_t draw_random(struct sn_nic *nic)
{
	uint32_t bits = 0;

	(void)nic;
	TEMP_FAILURE_RETRY(getrandom(&bits, sizeof(bits), 0));
	return bits;
}

static void record(struct sn_nic *nic, const struct sn_sighting *sighting)
{
	sn_capture_record(&engine_of(nic)->capture, nic, sighting);
}

/* A capture shows what leaves as the faults have left it. */
static void tap(struct sn_nic *nic, const struct sn_sighting *sighting)
{
	if (!sighting->sent || !engine_of(nic)->faults)
		record(nic, sighting);
}

static void raise_port_event(struct sn_nic *nic, enum ibv_event_type type)
{
	current_port_is_down = type == IBV_EVENT_PORT_ERR;
	sn_list_for_each(node, &engine_of(nic)->users) {
		struct sn_engine_user *user = sn_container_of(node, struct sn_engine_user, node);

		user->port_event(user, type);
	}
}

static bool is_range_held(struct sn_nic *nic, uint32_t range)
{
	return sn_lease_is_range_held(&engine_of(nic)->lease, range);
}

/* Each lost datagram may ask, so an answer is kept for a second. */
static bool find_other_user(struct sn_nic *nic, uint32_t *uid)
{
	struct sn_engine *engine = engine_of(nic);

	if (nic->now_ns >= engine->other_user.valid_until_ns) {
		engine->other_user.valid_until_ns = nic->now_ns + SN_SECOND_NS;
		engine->other_user.found =
			sn_find_other_daemon(engine->lease.daemon_uid, engine->lease.named_port,
					     &engine->other_user.uid);
	}
	*uid = engine->other_user.uid;
	return engine->other_user.found;
}

static bool lock_registry(struct sn_nic *nic, bool lock)
{
	return sn_lease_lock_registry(&engine_of(nic)->lease, lock);
}

static void flush(struct sn_nic *nic)
{
	sn_progress_transmit(engine_of(nic), true);
}

static const struct sn_nic_ops nic_ops = {
	.flush = flush,
	.lock_registry = lock_registry,
	.random = draw_random,
	.is_range_held = is_range_held,
	.request_heartbeat = sn_engine_request_heartbeat,
	.read_heartbeat = sn_engine_read_heartbeat,
	.count_overloads = sn_engine_count_overloads,
	.find_other_user = find_other_user,
	.join_group = sn_engine_join_group,
	.leave_group = sn_engine_leave_group,
};

static void print_sentence(struct sn_log *log, const char *sentence)
{
	sn_report(sn_container_of(log, struct sn_engine, log)->host->settings.log, "%s", sentence);
}

static void report_finding(struct sn_nic *nic)
{
	const char *path = engine_of(nic)->host->settings.findings;
	int err = sn_report_finding(path);

	if (err)
		sn_say(&nic->subject, SN_QUIET,
		       "softnic run cannot be told of that, through %s: %s", path, strerror(err));
}

void sn_engine_disconnect(struct sn_engine *engine)
{
	engine->nic.owed_acks = (struct sn_owed_acks){ 0 };
	sn_shm_close(&engine->shm);
	sn_udp_close(&engine->udp);
	sn_capture_close(&engine->capture);
	sn_doorbell_close(&engine->progress);
	sn_close(&engine->status_fd);
	current_port_is_down = false;
	sn_lease_drop(&engine->lease);
}

static int start_faults(struct sn_engine *engine, struct sn_why *why)
{
	static const struct sn_faults_ops ops = { .tap = record, .port_event = raise_port_event };
	const struct sn_fault_rules *rules = &engine->host->fault_rules;

	if (!rules->count)
		return 0;
	engine->faults = malloc(sizeof(*engine->faults));
	if (!engine->faults) {
		sn_why_set(why, "out of memory");
		return ENOMEM;
	}
	engine->nic.now_ns = sn_clock_ns();
	sn_faults_init(engine->faults, &engine->nic, rules, &ops);
	return 0;
}

static void discard(struct sn_engine *engine)
{
	if (engine->faults)
		sn_faults_free(engine->faults);
	free(engine->faults);
	if (engine->check.nic)
		sn_check_free(&engine->check);
	sn_nic_free(&engine->nic);
	free(engine->allocation);
}

static int connect_link(struct sn_engine *engine, struct sn_why *why)
{
	const char *pcap_path = engine->host->settings.pcap;

	if (pcap_path[0] && !sn_capture_open(&engine->capture, pcap_path, &engine->lease, why))
		return EIO;
	if (pcap_path[0])
		engine->nic_ops.tap = tap;
	engine->nic.range = engine->lease.range;
	sn_udp_init(&engine->udp, &engine->nic, &engine->lease);
	engine->nic.cm.registry = &engine->lease.board->registry;
	engine->nic.refusals = &engine->lease.board->refusals;
	engine->nic.owed_acks.records = engine->lease.board->ranges[engine->lease.range].owed_acks;
	engine->nic.cm.guid = engine->host->guid;
	sn_shm_init(&engine->shm, &engine->nic, &engine->lease, &engine->udp.link);
	engine->udp.shm = &engine->shm;
	sn_shm_open(&engine->shm, engine->host->settings.link == SN_LINK_AUTO);
	sn_relay_link_init(&engine->relay, engine->shm.key ? &engine->shm.link : &engine->udp.link,
			   &engine->udp);
	engine->nic.link = &engine->relay.link;
	sn_nic_init(&engine->nic);
	sn_status_listen(engine);

	int err = start_faults(engine, why);

	if (!err)
		err = sn_doorbell_open(engine, why);
	return err ? err : sn_progress_start(engine, why);
}

static int start(struct sn_engine *engine, const struct sn_host *host, struct sn_why *why)
{
	const struct sn_settings *settings = &host->settings;

	pthread_mutex_init(&engine->lock, NULL);
	engine->host = host;
	sn_list_init(&engine->users);
	engine->progress.doorbell_fd = engine->progress.kick_fd = engine->status_fd = -1;
	engine->log.verbosity = sn_settings_verbosity(settings);
	engine->log.print = print_sentence;
	engine->nic_ops = nic_ops;
	engine->nic = (struct sn_nic){ .ops = &engine->nic_ops,
				       .memory = &sn_process_memory,
				       .profile = sn_settings_profile(settings),
				       .seed = settings->seed,
				       .min_timeout_ns = settings->min_timeout_ns,
				       .gids = &host->gids,
				       .subject.log = &engine->log };
	if (settings->check)
		sn_check_init(&engine->check, &engine->nic, report_finding);
	engine->lease = (struct sn_lease){
		.daemon_path = host->daemon_path,
		.named_port = sn_settings_port(settings),
		.needs_named_port = settings->port || host->gids.netdev_index,
		.needs_short_qpns = engine->nic.profile->is_efa,
		.netdev_index = host->gids.netdev_index,
		.run_key = settings->run_key,
	};

	int err = sn_lease_take(&engine->lease, why);

	if (err)
		return err;
	err = connect_link(engine, why);
	if (err)
		sn_engine_disconnect(engine);
	return err;
}

/* Early, so that a child's engine is isolated before the provider's other fork handlers run. */
__attribute__((constructor(101))) static void hook_process(void)
{
	sn_fork_install(&current);
	at_quick_exit(sn_engine_on_exit);
}

/*
 * calloc(), unlike aligned_alloc(), leaves untouched the pages of buffers that traffic never needs.
 * Memory from mmap() would hide all that the engine points to from leak checkers.
 * The engine shares no page with other data, which a forked child might lack.
 */
static struct sn_engine *allocate(void)
{
	const size_t alignment = getpagesize();
	char *allocation = calloc(1, sizeof(struct sn_engine) + 2 * alignment);

	if (!allocation)
		return NULL;

	struct sn_engine *engine = (void *)(allocation + -(uintptr_t)allocation % alignment);

	engine->allocation = current_allocation = allocation;
	return engine;
}

static struct sn_engine *create(const struct sn_host *host)
{
	static struct sn_why last_failure;
	struct sn_why why = { "out of memory" };
	struct sn_engine *engine = allocate();
	unsigned int plugged = sn_stdio_plug();
	int err = engine ? start(engine, host, &why) : ENOMEM;

	sn_stdio_unplug(plugged);
	if (!err)
		return engine;
	/* Middleware tries several times. */
	if (strcmp(why.text, last_failure.text) != 0)
		sn_report(host->settings.log, "%s", why.text);
	last_failure = why;
	if (engine)
		discard(engine);
	errno = err;
	return NULL;
}

struct sn_engine *sn_engine_get(const struct sn_host *host)
{
	struct sn_visit visit = sn_visit_begin();

	sn_become_owner();
	sn_process_lock(SN_LOCK_CURRENT_ENGINE);
	if (!current)
		current = create(host);

	struct sn_engine *engine = current;

	if (engine)
		engine->user_count++;
	else
		visit.saved_errno = errno;
	sn_process_unlock(SN_LOCK_CURRENT_ENGINE);
	sn_visit_end(visit);
	return engine;
}

struct sn_engine *sn_engine_current(void)
{
	return current;
}

bool sn_process_port_is_down(void)
{
	return current_port_is_down;
}

static void note_counters(struct sn_engine *engine)
{
	const struct {
		const char *name;
		uint64_t value;
	} counters[] = {
#define SN_COUNTER_ROW(name) { #name, engine->nic.counters.name },
		SN_COUNTERS(SN_COUNTER_ROW)
#undef SN_COUNTER_ROW
			{ "host_unclaimed", engine->lease.board->unclaimed_datagrams },
	};
	const size_t longest_bytes = 64;
	char text[SN_LINE_BYTES] = "";

	for (size_t i = 0; i < SN_ARRAY_SIZE(counters); i++) {
		if (!counters[i].value && i)
			continue;
		if (strlen(text) > sizeof(text) - longest_bytes) {
			sn_note(&engine->nic, "counters:%s", text);
			text[0] = '\0';
		}
		snprintf(text + strlen(text), sizeof(text) - strlen(text), " %s=%" PRIu64,
			 counters[i].name, counters[i].value);
	}
	sn_note(&engine->nic, "counters:%s", text);
}

void sn_engine_check_events(struct sn_engine *engine, struct sn_engine_user *user, const char *when)
{
	uint32_t count = user->count_unacknowledged(user);

	if (count)
		sn_check_warn(&engine->check, &engine->nic.subject, SN_WARN_EVENTS_LEFT,
			      "not acknowledged by %s: %u of the events that were read. Destroying "
			      "their CQ, QP or SRQ would hang; call ibv_ack_cq_events or "
			      "ibv_ack_async_event",
			      when, count);
}

static void check_what_is_left(struct sn_engine *engine)
{
	const char *when = "the program's exit";
	struct sn_census census = sn_check_census(&engine->nic);

	sn_list_for_each(node, &engine->users)
		sn_engine_check_events(engine, sn_container_of(node, struct sn_engine_user, node),
				       when);
	sn_check_left(&engine->check, &census, &(struct sn_census){ 0 }, when);
}

/* With the lock held. */
static void take_leave(struct sn_engine *engine)
{
	bool is_first = !engine->progress.ending;

	sn_progress_end(engine);
	sn_tally_publish(engine->lease.board, engine->lease.range, &engine->nic.counters);
	sn_log_release_held(&engine->log);
	if (engine->nic.check)
		check_what_is_left(engine);
	if (is_first && engine->log.verbosity == SN_VERBOSE)
		note_counters(engine);
}

void sn_engine_put(struct sn_engine *engine)
{
	struct sn_visit visit = sn_visit_begin();

	sn_process_lock(SN_LOCK_CURRENT_ENGINE);
	if (!--engine->user_count) {
		if (!engine->inherited) {
			sn_progress_stop(engine);
			take_leave(engine);
			sn_engine_disconnect(engine);
			current = NULL;
			sn_fork_wait_for_readers();
		}
		discard(engine);
	}
	sn_process_unlock(SN_LOCK_CURRENT_ENGINE);
	sn_visit_end(visit);
}

/* By the wall clock, as TSan does not know pthread_mutex_clocklock(). */
static struct timespec exit_deadline(void)
{
	return sn_timespec(sn_read_clock_ns(CLOCK_REALTIME) + EXIT_PATIENCE_NS);
}

static bool lock_soon(pthread_mutex_t *lock)
{
	struct timespec until = exit_deadline();

	return !pthread_mutex_timedlock(lock, &until);
}

static bool lock_at_exit(void)
{
	struct timespec until = exit_deadline();

	return sn_is_owner() && sn_process_lock_until(SN_LOCK_CURRENT_ENGINE, &until);
}

void sn_engine_end_thread(void)
{
	if (!lock_at_exit())
		return;
	if (current && lock_soon(&current->lock)) {
		pthread_mutex_unlock(&current->lock);
		sn_progress_stop(current);
	}
	sn_process_unlock(SN_LOCK_CURRENT_ENGINE);
}

/* Call @action on the engine, unless there is none or its lock cannot be had soon. */
static void act_before_end(void (*action)(struct sn_engine *engine))
{
	if (!lock_at_exit())
		return;
	if (current) {
		current->lock_waiters++;
		if (lock_soon(&current->lock)) {
			action(current);
			pthread_mutex_unlock(&current->lock);
		}
		current->lock_waiters--;
	}
	sn_process_unlock(SN_LOCK_CURRENT_ENGINE);
}

void sn_engine_on_exit(void)
{
	act_before_end(take_leave);
}

static void flush_for_exec(struct sn_engine *engine)
{
	sn_progress_flush(engine);
	sn_tally_publish(engine->lease.board, engine->lease.range, &engine->nic.counters);
}

void sn_engine_before_exec(void)
{
	struct sn_visit visit = sn_visit_begin();

	act_before_end(flush_for_exec);
	sn_visit_end(visit);
}
