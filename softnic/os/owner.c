#include "softnic/os/owner.h"

#include <pthread.h>
#include <unistd.h>

static _Atomic pid_t owner;

bool sn_is_owner(void)
{
	return owner == getpid();
}

void sn_become_owner(void)
{
	owner = getpid();
}

__attribute__((constructor(101))) static void hook_fork(void)
{
	sn_become_owner();
	pthread_atfork(NULL, NULL, sn_become_owner);
}
