/*
 * The check that every verb and rdma_cm command passes before it changes anything. It applies the
 * rules of fail,verb=. Each function returns 0, or the errno with which the call must fail, and has
 * then explained the failure.
 */
#ifndef VERBS_PROVIDER_CALL_CHECK_H
#define VERBS_PROVIDER_CALL_CHECK_H

#include "softnic/device/device.h"
#include "softnic/device/rules.h"
#include "verbs_provider/caller.h"

/*
 * Check @call, which @caller has made on @device. The caller holds the device's lock. Every check
 * of a call that has a device ends here, if the device has fault rules.
 */
SN_COLD int sn_call_check_from(struct sn_device *device, enum sn_call call,
			       const struct sn_caller *caller);

/*
 * Check @call on @device, whose lock the caller holds. The call must be one of SN_COUNT_ALWAYS.
 * This is for the data path, because it is one test unless the device has fault rules.
 */
static inline int sn_call_check(struct sn_device *device, enum sn_call call)
{
	return device->nic.has_faults ? sn_call_check_from(device, call, &(struct sn_caller){ 0 })
				      : 0;
}

/*
 * Take the lock as sn_device_enter() does, and apply the rules to @call. The lock is held even on
 * failure.
 */
int sn_call_enter_device(struct sn_device *device, enum sn_call call);

/* Do what sn_call_enter_device() does, and also refuse @call if @context has lost its device. */
int sn_call_enter(struct ibv_context *context, enum sn_call call);

/* Check @call on @context, for a caller that holds no lock. A failure is also stored in errno. */
int sn_call_check_unlocked(struct ibv_context *context, enum sn_call call);

/* Do the work of sn_call_check_poll(), under the lock of @device. */
SN_COLD int sn_call_lock_and_check_poll(struct sn_device *device, enum sn_call call);

/*
 * Check the polling @call on @device, for a caller that does not hold its lock. This takes the lock
 * only if the process has rules for calls, or if the host's rules have just changed.
 */
static inline int sn_call_check_poll(struct sn_device *device, enum sn_call call)
{
	bool may_fail = sn_device_port_is_outdated(&device->port) ||
			sn_process_rules_have(SN_FAULT_FAIL_CALL);

	return may_fail ? sn_call_lock_and_check_poll(device, call) : 0;
}

/* Check @call, which @caller has made and which concerns no device. Any lock may be held. */
int sn_call_check_without_device(enum sn_call call, const struct sn_caller *caller);

/*
 * Check @call, which a program may make before it has opened any device. Without one, this asks the
 * host daemon for the rules of `softnic fault`. The caller holds no lock. errno is kept.
 */
int sn_call_check_before_devices(enum sn_call call);

#endif
