#include "verbs_provider/lost_device.h"

#include <string.h>

#include "softnic/device/loss.h"
#include "softnic/device/outage.h"
#include "softnic/os/report.h"
#include "verbs_provider/channel.h"
#include "verbs_provider/entry.h"

/* As in Linux, a removal raises its own event even after a fatal error. */
void sn_context_lose_device(struct sn_device_client *client, enum sn_loss loss)
{
	struct sn_context *context = sn_container_of(client, struct sn_context, client);

	if (context->loss >= loss)
		return;
	context->loss = loss;
	sn_event_pipe_push(&context->async_events, NULL, IBV_EVENT_DEVICE_FATAL);
	if (loss != SN_LOSS_REMOVAL)
		return;
	sn_event_pipe_end(&context->async_events);
	sn_channels_end(context);
}

int sn_context_refuse_if_lost(struct sn_context *context, enum sn_call call)
{
	struct sn_nic *nic = &context->device->nic;

	if (!context->loss || sn_call_traits[call].group != SN_CALLS_OF_SETUP)
		return 0;
	return sn_refuse(nic, EIO,
			 "%s fails with EIO: the context's device %s, which was injected by %s%s",
			 sn_call_traits[call].name, sn_loss_phrase(context->loss), nic->loss_source,
			 nic->loss ? "" : ". The device is back, so open it again");
}

/* Programs try again and again until a device is back. *@explained starts at 0. */
static bool is_first_in_outage(_Atomic uint32_t *explained, uint32_t ended_outages)
{
	return atomic_exchange(explained, ended_outages + 1) != ended_outages + 1;
}

int sn_device_refuse_open_if_lost(struct sn_device *device)
{
	static _Atomic uint32_t explained[SN_MAX_DEVICES];
	struct sn_nic *nic = &device->nic;

	/* A rule's time may have come before the background thread has woken. */
	sn_device_follow_outage(device);
	if (!nic->loss)
		return 0;

	int err = nic->loss == SN_LOSS_FATAL ? EIO : ENODEV;

	if (is_first_in_outage(&explained[device->config->index], device->ended_outages))
		sn_log_warn(
			nic,
			"ibv_open_device fails with %s: the device %s, which was injected by %s",
			strerrorname_np(err), sn_loss_phrase(nic->loss), nic->loss_source);
	return err;
}

uint32_t sn_listed_netlink_index(unsigned int index)
{
	static _Atomic uint32_t explained[SN_MAX_DEVICES];
	const struct sn_settings *settings = &sn_config.settings;
	struct sn_outage outage = sn_outage_query(index);

	if (outage.loss != SN_LOSS_REMOVAL)
		return sn_netlink_index(index, outage.ended_count);

	struct sn_call_guard guard = sn_call_guard_begin();

	if (sn_settings_verbosity(settings) != SN_QUIET &&
	    is_first_in_outage(&explained[index], outage.ended_count))
		sn_report(settings->log, "%s is not listed: its removal was injected by %s",
			  sn_config.devices[index].name, outage.source);
	sn_call_guard_end(guard);
	return 0;
}
