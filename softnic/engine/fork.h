/* What fork() does to the process's engine. */
#ifndef SOFTNIC_ENGINE_FORK_H
#define SOFTNIC_ENGINE_FORK_H

#include "softnic/engine/engine.h"

/*
 * Register the fork handlers, once for the process. *@engine is the process's engine or NULL, and
 * @lock guards that pointer. In a child, the engine is marked as inherited and *@engine is NULL.
 */
void sn_fork_install(pthread_mutex_t *lock, struct sn_engine **engine);

#endif
