/* The background thread, which does the NIC's work when the program does not. */
#include <errno.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softnic/daemon/tally.h"
#include "softnic/engine/engine.h"
#include "softnic/host/clock.h"
#include "softnic/transport/schedule.h"

#define TICK_NS SN_MS_NS

/* A program that called this lately is taken to be at it still. We may have taken its core. */
#define PRESENT_NS (100 * SN_US_NS)

/* A program that has not called for this long is only a target, and its core may be free. */
#define PASSIVE_NS (10 * SN_MS_NS)

/* For such a program we stay awake this long after a packet, which spares the sender a wake-up. */
#define SPIN_NS (50 * SN_US_NS)

/* How long the ACK of a WRITE may wait for the program's reply, and how rarely in vain. */
#define REPLY_NS (100 * SN_US_NS)
#define WRONG_GUESS_NS (20 * SN_MS_NS)

/* How often to ask whether the program's threads have all ended, which must end the process. */
#define ROLL_CALL_NS SN_SECOND_NS

enum {
	RELAYS_AT_ONCE = 64,
	ABSENCE_STEP = 4,
	MAX_ABSENCE = 128
};

void sn_progress_kick(struct sn_progress *progress)
{
	if (progress->wake_ns && progress->kick_fd >= 0)
		eventfd_write(progress->kick_fd, 1);
	progress->wake_ns = 0;
}

static int ring_on(const struct sn_progress *progress, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return epoll_ctl(progress->doorbell_fd, EPOLL_CTL_ADD, fd, &event);
}

/* Traffic needs no daemon, so the lock is free while we find another. */
static void replace_daemon(struct sn_engine *engine)
{
	struct sn_lease renewed = engine->lease;
	struct sn_why why;

	epoll_ctl(engine->progress.doorbell_fd, EPOLL_CTL_DEL, renewed.daemon_fd, NULL);
	engine->lease.daemon_fd = -1;
	sn_progress_unlock(engine);

	unsigned int plugged = sn_stdio_plug();
	int err = sn_lease_renew(&renewed, &why);

	sn_stdio_unplug(plugged);
	sn_progress_lock(engine);
	engine->lease.daemon_fd = renewed.daemon_fd;
	if (err || ring_on(&engine->progress, renewed.daemon_fd))
		sn_explain(&engine->nic,
			   "the host daemon died, and this process goes on without one: %s",
			   err ? why.text : strerror(errno));
	else
		sn_note(&engine->nic, "the host daemon died, and another has taken its place");
}

static void answer_doorbell(struct sn_engine *engine)
{
	struct sn_relay relay;
	eventfd_t kicks;
	int err = 0;

	eventfd_read(engine->progress.kick_fd, &kicks);
	for (int i = 0; i < RELAYS_AT_ONCE && !(err = sn_lease_receive(&engine->lease, &relay));
	     i++)
		sn_udp_take_relayed(&engine->udp, &relay);
	sn_progress_transmit(engine, true);
	if (err == EPIPE)
		replace_daemon(engine);
}

static bool was_within(uint64_t when_ns, uint64_t span_ns, uint64_t now_ns)
{
	return when_ns + span_ns > now_ns;
}

/*
 * A WRITE that comes while nobody polls may be what the program is spinning on, and a parked
 * thread would let it lie. So each counts against parking, and more than a poll counts for it.
 */
static void choose_mode(struct sn_engine *engine, bool was_polling, bool one_sided)
{
	struct sn_progress *progress = &engine->progress;

	if (one_sided && !was_polling)
		progress->absence = sn_min(progress->absence + ABSENCE_STEP, MAX_ABSENCE);
	else if (was_polling && progress->absence)
		progress->absence--;

	if (progress->parked)
		progress->parked =
			was_within(progress->last_call_ns, PRESENT_NS, engine->nic.now_ns);
	else
		progress->parked = was_polling && !progress->absence;
}

static uint64_t next_wake_ns(const struct sn_engine *engine, bool may_spin)
{
	const struct sn_progress *progress = &engine->progress;
	uint64_t now_ns = engine->nic.now_ns;

	if (progress->parked)
		return now_ns + TICK_NS;
	if (may_spin && was_within(progress->last_packet_ns, SPIN_NS, now_ns) &&
	    !was_within(progress->last_call_ns, PASSIVE_NS, now_ns))
		return now_ns;
	return sn_max(sn_min(sn_nic_deadline_ns(&engine->nic),
			     progress->reply_due_ns ? progress->reply_due_ns : SN_NEVER),
		      now_ns);
}

static void sleep_unlocked(struct sn_engine *engine, bool may_spin, uint64_t until_ns)
{
	struct sn_progress *progress = &engine->progress;
	struct sn_io *io = engine->udp.io;
	uint64_t wake_ns = sn_min(next_wake_ns(engine, may_spin), until_ns);
	uint64_t timeout_ns = wake_ns - engine->nic.now_ns;

	progress->wake_ns = timeout_ns ? wake_ns : 0;
	io->watch(io, !progress->parked);
	sn_progress_unlock(engine);
	io->sleep(io, timeout_ns);
	if (!timeout_ns && engine->lock_waiters)
		sched_yield();
	sn_progress_lock(engine);
	progress->wake_ns = 0;
}

/*
 * A program that called a moment ago, and now gets a lone WRITE, is probably spinning on its
 * memory in order to reply. Sending the ACK now would keep it off the core, and wake the peer
 * twice.
 */
static void guess_reply(struct sn_engine *engine, bool had_held, bool lone_write)
{
	struct sn_progress *progress = &engine->progress;
	uint64_t now_ns = engine->nic.now_ns;

	if (had_held)
		progress->next_guess_ns = now_ns + WRONG_GUESS_NS;
	progress->reply_due_ns = 0;
	if (lone_write && now_ns >= progress->next_guess_ns &&
	    was_within(progress->last_call_ns, PRESENT_NS, now_ns))
		progress->reply_due_ns = now_ns + REPLY_NS;
}

static void work(struct sn_engine *engine)
{
	struct sn_progress *progress = &engine->progress;
	struct sn_nic *nic = &engine->nic;
	bool was_polling = was_within(progress->last_waiting_ns, PRESENT_NS, nic->now_ns);
	bool was_parked = progress->parked;
	bool had_held = progress->reply_due_ns && sn_nic_holds_acks(nic);
	uint64_t one_sided_before = nic->one_sided_packets;
	struct sn_io_news news = engine->udp.io->collect(engine->udp.io, &engine->udp.sink);

	if (news.datagrams)
		progress->last_packet_ns = nic->now_ns;
	/* Decide before the work, which takes time, and again for what it turns out to be. */
	if (was_parked)
		choose_mode(engine, was_polling, false);
	sn_progress_receive(engine);

	uint64_t one_sided = nic->one_sided_packets - one_sided_before;

	guess_reply(engine, had_held, one_sided == 1);
	sn_progress_transmit(engine, progress->reply_due_ns);
	if (!sn_nic_holds_acks(nic))
		progress->reply_due_ns = 0;
	if (!was_parked)
		choose_mode(engine, was_polling, one_sided);
	else if (one_sided && !progress->parked)
		progress->absence = MAX_ABSENCE; /* parking has just cost the program a tick */
	if (news.doorbell)
		answer_doorbell(engine);
}

/*
 * Since Linux 6.12 a thread that asks for short slices takes the core at once when it wakes.
 * Without that, a packet waits milliseconds behind a program that spins. Older kernels ignore it.
 */
static void ask_for_short_slices(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t runtime_ns, deadline_ns, period_ns;
	} attr = { 0 };

	if (syscall(SYS_sched_getattr, 0, &attr, sizeof(attr), 0) || attr.policy != SCHED_OTHER)
		return;
	attr.runtime_ns = 100 * SN_US_NS;
	syscall(SYS_sched_setattr, 0, &attr, 0);
}

static struct sn_io *open_io(struct sn_engine *engine, struct sn_why *why)
{
	enum sn_io_choice choice = engine->host->settings.io;
	int udp_fd = engine->lease.fds[SN_FD_UDP], doorbell_fd = engine->progress.doorbell_fd;
	struct sn_io *io = choice == SN_IO_SOCKETS ? NULL : sn_io_uring_open(udp_fd, doorbell_fd);

	if (io)
		return io;
	if (choice == SN_IO_URING) {
		sn_why_set(why, "--io uring: this system refuses io_uring, or its kernel is older "
				"than 6.0 (%m); use --io auto or --io sockets");
		return NULL;
	}
	if (choice == SN_IO_AUTO)
		sn_note(&engine->nic, "io_uring is refused (%m), so plain sockets are used");
	io = sn_io_sockets_open(udp_fd, doorbell_fd);
	if (!io)
		sn_why_set(why, "out of memory");
	return io;
}

static void serve(struct sn_engine *engine)
{
	struct sn_progress *progress = &engine->progress;
	cpu_set_t cores;
	bool may_spin = !sched_getaffinity(0, sizeof(cores), &cores) && CPU_COUNT(&cores) > 1;
	uint64_t roll_call_ns = engine->nic.now_ns + ROLL_CALL_NS;

	while (!progress->stopping) {
		sleep_unlocked(engine, may_spin, roll_call_ns);
		work(engine);
		sn_tally_publish(engine->lease.board, engine->lease.range, &engine->nic.counters);
		if (engine->nic.now_ns < roll_call_ns)
			continue;
		roll_call_ns = engine->nic.now_ns + ROLL_CALL_NS;
		if (!progress->parked && sn_is_last_thread())
			break;
	}
}

struct launch {
	struct sn_engine *engine;
	struct sn_why *why;
	int err;
	sem_t done;
};

/* The back end is made here, since closing a ring interrupts every thread that has touched it. */
static void *run(void *arg)
{
	struct launch *launch = arg;
	struct sn_engine *engine = launch->engine;
	const struct sn_lease *lease = &engine->lease;

	pthread_setname_np(pthread_self(), "softnic");
	ask_for_short_slices();
	sn_progress_lock(engine);
	engine->udp.io = open_io(engine, launch->why);
	launch->err = engine->udp.io ? 0 : errno;
	if (engine->udp.io)
		sn_note(&engine->nic, "QP numbers from %#08x, on UDP port %u%s, through %s",
			lease->range << SN_RANGE_SHIFT, lease->port,
			lease->port == lease->named_port ? "" : " (4791 is taken)",
			engine->udp.io->name);
	sem_post(&launch->done);
	if (engine->udp.io)
		serve(engine);
	sn_progress_unlock(engine);
	return NULL;
}

int sn_progress_open(struct sn_progress *progress, int daemon_fd, struct sn_why *why)
{
	progress->doorbell_fd = epoll_create1(EPOLL_CLOEXEC);
	progress->kick_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (progress->doorbell_fd >= 0 && progress->kick_fd >= 0 &&
	    !ring_on(progress, progress->kick_fd) && !ring_on(progress, daemon_fd))
		return 0;

	int err = errno;

	sn_why_set(why, "cannot make the NIC's descriptors: %m");
	return err;
}

int sn_progress_start(struct sn_engine *engine, struct sn_why *why)
{
	struct launch launch = { .engine = engine, .why = why };
	sigset_t blocked, before;

	sem_init(&launch.done, 0, 0);
	/* The thread takes none of the program's signals. Its own faults must reach the guard. */
	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);

	int err = pthread_create(&engine->progress.thread, NULL, run, &launch);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (err) {
		sn_why_set(why, "cannot start the NIC's thread: %s", strerror(err));
		return err;
	}
	TEMP_FAILURE_RETRY(sem_wait(&launch.done));
	if (launch.err)
		pthread_join(engine->progress.thread, NULL);
	return launch.err;
}

void sn_progress_stop(struct sn_engine *engine)
{
	sn_progress_lock(engine);
	engine->progress.stopping = true;
	sn_progress_kick(&engine->progress);
	sn_progress_unlock(engine);
	pthread_join(engine->progress.thread, NULL);
}

void sn_progress_close(struct sn_progress *progress)
{
	sn_close(&progress->doorbell_fd);
	sn_close(&progress->kick_fd);
}
