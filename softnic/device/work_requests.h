/* Matching a device's work requests against the process's rules of fail,status=. */
#ifndef SOFTNIC_DEVICE_WORK_REQUESTS_H
#define SOFTNIC_DEVICE_WORK_REQUESTS_H

#include "softnic/core/objects/injection.h"

/*
 * Count @request of the device of @nic in the process's rules, and fill in @injection if one hits
 * it. The caller holds the device's lock, and the device has rules.
 */
void sn_device_match_work_request(struct sn_nic *nic, const struct sn_work_request *request,
				  struct sn_injection *injection);

#endif
