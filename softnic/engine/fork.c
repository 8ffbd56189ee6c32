#include "softnic/engine/fork.h"

#include <poll.h>
#include <unistd.h>

#include "softnic/host/at_fork.h"

enum {
	OWNER_WAIT_MS = 100
};

static pthread_mutex_t *current_lock;
static struct sn_engine **current;

/* Under current_lock. A signal handler has called fork() in the middle of a verb. */
static bool is_inside_verb;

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

static void before_fork(void)
{
	pthread_mutex_lock(current_lock);

	struct sn_engine *engine = *current;

	if (!engine)
		return;

	struct sn_visit visit = sn_visit_begin();

	is_inside_verb = is_held_by_caller(&engine->lock);
	sn_visit_end(visit);
	if (is_inside_verb)
		return;
	sn_engine_enter(engine);
	engine->forking_thread = pthread_self();
}

static void after_fork_in_parent(void)
{
	struct sn_engine *engine = *current;

	if (engine && !is_inside_verb) {
		engine->forking_thread = 0;
		sn_engine_leave(engine);
	}
	pthread_mutex_unlock(current_lock);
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
		if (is_inside_verb)
			pthread_mutex_init(&engine->lock, NULL);
		else
			sn_progress_unlock(engine);
	}
	*current = NULL;
	pthread_mutex_unlock(current_lock);
}

void sn_fork_install(pthread_mutex_t *lock, struct sn_engine **engine)
{
	static struct sn_fork_handlers handlers = { .before = before_fork,
						    .in_parent = after_fork_in_parent,
						    .in_child = after_fork_in_child };

	current_lock = lock;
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
