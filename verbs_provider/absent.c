/*
 * The verb of XRC, which the device lacks. Middleware tries it and continues without it, so the
 * explanation is held back. It is printed at exit, unless the program has since created a QP.
 */
#include "verbs_provider/context.h"

struct ibv_xrcd *sn_verbs_open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	struct sn_device *device = sn_device_of(context);

	(void)attr;
	sn_device_enter(device);
	sn_log_hold(&device->log, SN_TOPIC_QP_TYPE, 0,
		    "ibv_open_xrcd: the device has no XRC; use RC with an SRQ");
	sn_device_leave(device);
	errno = EOPNOTSUPP;
	return NULL;
}
