#include "softnic/device/loss.h"

#include "softnic/device/device.h"
#include "softnic/device/outage.h"

static void abandon_qps(struct sn_nic *nic)
{
	for (uint32_t i = 0; i < nic->qps.capacity; i++)
		if (nic->qps.slots[i].value)
			sn_qp_abandon(nic->qps.slots[i].value);
}

/* The last ACKs, and after a removal the DREQs, leave before the NIC's @loss stops all packets. */
static void lose_device(struct sn_device *device, enum sn_loss loss)
{
	struct sn_nic *nic = &device->nic;

	abandon_qps(nic);
	if (loss == SN_LOSS_REMOVAL)
		sn_cm_remove_ids(nic);
	sn_cm_forget_teardowns(nic);
	sn_progress_transmit(device, false);
	nic->loss = loss;
	sn_list_for_each(node, &device->clients) {
		struct sn_device_client *client = sn_device_client_at(node);

		client->lose_device(client, loss);
	}
}

static void lose_and_explain(struct sn_device *device, enum sn_loss loss)
{
	struct sn_nic *nic = &device->nic;

	if (loss <= nic->loss)
		return;
	if (loss == SN_LOSS_FATAL)
		sn_log_warn(
			nic,
			"%s: a fatal error of the device is injected. It raises "
			"IBV_EVENT_DEVICE_FATAL, and no work request will complete or be flushed",
			nic->loss_source);
	else
		sn_log_warn(nic,
			    "%s: the removal of the device is injected. It raises "
			    "IBV_EVENT_DEVICE_FATAL and RDMA_CM_EVENT_DEVICE_REMOVAL, and no work "
			    "request will complete or be flushed",
			    nic->loss_source);
	lose_device(device, loss);
}

/* A driver recovers from a fatal error by removing the device and adding it again. */
static void recover_device(struct sn_device *device, const struct sn_outage *outage)
{
	struct sn_nic *nic = &device->nic;

	/* A process that was stopped may have missed the whole outage. */
	lose_and_explain(device, outage->ended_loss);
	sn_log_warn(nic,
		    "%s: the device is back, and can be opened again. Its old contexts and rdma_cm "
		    "ids stay dead",
		    nic->loss_source);
	if (nic->loss != SN_LOSS_REMOVAL)
		lose_device(device, SN_LOSS_REMOVAL);
	nic->loss = SN_LOSS_NONE;
}

void sn_device_follow_outage(struct sn_device *device)
{
	struct sn_faults *faults = device->faults;
	struct sn_nic *nic = &device->nic;

	if (device->inherited)
		return;

	bool is_at_limit = faults && sn_faults_are_past_packet_limit(faults);
	struct sn_outage outage =
		sn_outage_update(sn_device_controls(device), device->config->index,
				 is_at_limit ? faults->sent_packets : 0);

	if (faults)
		sn_faults_watch_outage(faults, outage.next_change_ns, outage.packet_limit);
	nic->loss_source = outage.source;
	/* A device that is starting has nothing to lose, and the call that fails explains that. */
	if (device->udp.io && device->ended_outages != outage.ended_count)
		recover_device(device, &outage);
	if (device->udp.io)
		lose_and_explain(device, outage.loss);
	nic->loss = outage.loss;
	device->ended_outages = outage.ended_count;
}
