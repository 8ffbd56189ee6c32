#include "softnic/device/fork.h"

#include <linux/futex.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softnic/os/at_fork.h"

enum {
	OWNER_WAIT_MS = 100
};

static struct sn_engine *_Atomic *current;

/* The threads that are using *current without SN_LOCK_CURRENT_ENGINE. */
static _Atomic unsigned int readers;

/* How many process-wide locks this thread's fork() has skipped, as a signal handler's may. */
static __thread unsigned int skipped_locks __attribute__((tls_model("initial-exec")));

/* What a child must not free, as it may lack pages of the heap. Leak checkers find it here. */
__attribute__((used)) static struct {
	struct sn_io *io;
	struct sn_pcap_file *capture_file;
} abandoned;

/*
 * glibc records a mutex's owner a few instructions after taking it, and erases it before letting
 * go. A mutex that stays locked without an owner is ours, and was interrupted at such a point.
 */
static bool is_held_by_caller(pthread_mutex_t *lock)
{
	for (int ms = 0; ms < OWNER_WAIT_MS; ms++) {
		pid_t owner = __atomic_load_n(&lock->__data.__owner, __ATOMIC_RELAXED);

		if (owner)
			return owner == gettid();
		if (!pthread_mutex_trylock(lock)) {
			pthread_mutex_unlock(lock);
			return false;
		}
		poll(NULL, 0, 1);
	}
	return true;
}

bool sn_caller_holds_engine_lock(void)
{
	readers++;

	struct sn_engine *engine = *current;
	bool holds = engine && is_held_by_caller(&engine->lock);

	/*
	 * The signal may have come while this thread owed the next waiter its wakeup. That waiter
	 * may hold a process-wide lock, which we are about to wait for.
	 */
	if (engine && !holds)
		syscall(SYS_futex, &engine->lock.__data.__lock, FUTEX_WAKE_PRIVATE, 1, 0, 0, 0);
	readers--;
	return holds;
}

void sn_fork_wait_for_readers(void)
{
	while (readers)
		poll(NULL, 0, 1);
}

/* The engine that this thread's fork() locks, or NULL. */
static struct sn_engine *engine_to_lock(void)
{
	return skipped_locks <= SN_LOCK_CURRENT_ENGINE ? *current : NULL;
}

static void before_fork(void)
{
	struct sn_visit visit = sn_visit_begin();
	bool holds_engine_lock = sn_caller_holds_engine_lock();

	sn_visit_end(visit);
	skipped_locks = sn_process_locks_before_fork(holds_engine_lock);

	struct sn_engine *engine = engine_to_lock();

	if (engine) {
		sn_engine_enter(engine);
		engine->forking_thread = pthread_self();
	}
}

static void after_fork_in_parent(void)
{
	struct sn_engine *engine = engine_to_lock();

	if (engine) {
		engine->forking_thread = 0;
		sn_engine_leave(engine);
	}
	sn_process_locks_after_fork(skipped_locks, false);
}

static uint8_t *refuse_packet(struct sn_link *link, const struct sn_route *route,
			      const struct sn_packet *packet, struct sn_envelope *envelope)
{
	(void)link;
	(void)route;
	(void)packet;
	(void)envelope;
	return NULL;
}

/* Cut every way from a child's copy of @engine to the parent, its peers and the host. */
static void isolate(struct sn_engine *engine)
{
	static struct sn_link no_link = { .reserve = refuse_packet };
	struct sn_visit visit = sn_visit_begin();

	engine->inherited = true;
	no_link.buffer_bytes = engine->udp.link.buffer_bytes;
	engine->nic.link = &no_link;
	engine->nic.refusals = NULL;
	/* A child may destroy its copies in any order, and a finding would fail the whole run. */
	engine->nic.check = NULL;
	abandoned.io = engine->udp.io;
	abandoned.capture_file = engine->capture.file;
	engine->udp.io = NULL;
	engine->capture.file = NULL;
	sn_fd_close_marked();
	sn_engine_disconnect(engine);
	sn_visit_end(visit);
}

/* The child may open the device for itself. This touches no memory on the heap but the engine. */
static void after_fork_in_child(void)
{
	struct sn_engine *engine = *current;

	if (engine) {
		isolate(engine);
		engine->lock_waiters = 0;
		engine->forking_thread = 0;
		if (engine_to_lock())
			sn_progress_unlock(engine);
		else
			pthread_mutex_init(&engine->lock, NULL);
	}
	*current = NULL;
	readers = 0;
	sn_process_locks_after_fork(skipped_locks, true);
}

void sn_fork_install(struct sn_engine *_Atomic *engine)
{
	static struct sn_fork_handlers handlers = { .before = before_fork,
						    .in_parent = after_fork_in_parent,
						    .in_child = after_fork_in_child };

	current = engine;
	sn_at_fork(&handlers);
}

int sn_fork_refuse_poll(struct sn_engine *engine)
{
	sn_engine_enter(engine);
	sn_explain(&engine->nic,
		   "ibv_poll_cq: the CQ belongs to the parent of this forked process; open the "
		   "device after fork()");
	sn_engine_leave(engine);
	errno = EIO;
	return -EIO;
}
