/*
 * Hooks for the calls that give a thread a real-time policy. The background threads must get a
 * higher priority before the call, because afterwards neither they nor the caller may get a core.
 */
#include "verbs_provider/preload/preload.h"

#include <pthread.h>

#include "softnic/os/scheduling.h"

/*
 * Tell the provider if the thread @tid, where 0 is any thread of this process, gets a real-time
 * @policy.
 */
static void notify_policy_change(pid_t tid, int policy)
{
	const struct sn_provider *provider = sn_provider_if_loaded();
	int saved_errno = errno;

	if (provider && sn_is_realtime_policy(policy) && sn_is_own_thread(tid))
		provider->before_realtime();
	errno = saved_errno;
}

void sn_after_policy_change(pid_t tid)
{
	int saved_errno = errno;

	if (sn_provider_if_loaded())
		notify_policy_change(tid, sched_getscheduler(tid));
	errno = saved_errno;
}

#if __GLIBC_PREREQ(2, 41)
SN_EXPORT int sched_setattr(pid_t tid, struct sched_attr *attr, unsigned int flags)
{
	int result = SN_NEXT(sched_setattr)(tid, attr, flags);

	if (!result)
		sn_after_policy_change(tid);
	return result;
}
#endif

SN_EXPORT int sched_setscheduler(pid_t tid, int policy, const struct sched_param *param)
{
	notify_policy_change(tid, policy);
	return SN_NEXT(sched_setscheduler)(tid, policy, param);
}

SN_EXPORT int pthread_setschedparam(pthread_t thread, int policy, const struct sched_param *param)
{
	notify_policy_change(0, policy);
	return SN_NEXT(pthread_setschedparam)(thread, policy, param);
}

/* The policy that @attr, which may be NULL, gives a new thread. SCHED_OTHER if it is inherited. */
static int explicit_policy(const pthread_attr_t *attr)
{
	int inheritance, policy;

	if (!attr || pthread_attr_getinheritsched(attr, &inheritance) ||
	    inheritance != PTHREAD_EXPLICIT_SCHED || pthread_attr_getschedpolicy(attr, &policy))
		return SCHED_OTHER;
	return policy;
}

SN_EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attr,
			     void *(*start)(void *arg), void *arg)
{
	notify_policy_change(0, explicit_policy(attr));
	return SN_NEXT(pthread_create)(thread, attr, start, arg);
}
