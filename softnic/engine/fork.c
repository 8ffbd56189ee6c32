#include "softnic/engine/fork.h"

#include "softnic/engine/groups.h"

static pthread_mutex_t *current_lock;
static struct sn_engine **current;

static void before_fork(void)
{
	pthread_mutex_lock(current_lock);
	if (*current) {
		sn_engine_enter(*current);
		(*current)->forking_thread = pthread_self();
	}
}

static void after_fork_in_parent(void)
{
	if (*current) {
		(*current)->forking_thread = 0;
		sn_engine_leave(*current);
	}
	pthread_mutex_unlock(current_lock);
}

/* The child may open the device for itself. What it inherited must not speak for the parent. */
static void after_fork_in_child(void)
{
	if (*current) {
		(*current)->inherited = true;
		(*current)->lock_waiters = 0;
		(*current)->forking_thread = 0;
		sn_engine_disown_groups(&(*current)->nic);
		sn_engine_disconnect(*current);
		sn_progress_unlock(*current);
	}
	*current = NULL;
	pthread_mutex_unlock(current_lock);
}

void sn_fork_install(pthread_mutex_t *lock, struct sn_engine **engine)
{
	current_lock = lock;
	current = engine;
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
