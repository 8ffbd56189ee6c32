/* What becomes of the ids of a device that is lost. */
#include "softnic/core/cm/exchange.h"

/* Linux destroys the id behind the program's back, and keeps only its handle and its events. */
static void remove_id(struct sn_cm_id *id)
{
	struct sn_cm_message teardown;

	if (sn_cm_teardown_message(id, &teardown))
		sn_cm_send_and_flush(id, &teardown);
	sn_cm_set_state(id, SN_CM_CLOSED);
	id->record->flags = 0;
	id->is_removed = true;
	sn_cm_raise_event(id, SN_CM_EVENT_DEVICE_REMOVAL, 0);
}

void sn_cm_remove_ids(struct sn_nic *nic)
{
	for (uint32_t i = 0; i < nic->cm.ids.capacity; i++) {
		struct sn_cm_id *id = nic->cm.ids.slots[i].value;

		if (id && id->on_device && !id->is_removed)
			remove_id(id);
	}
}

void sn_cm_forget_teardowns(struct sn_nic *nic)
{
	for (uint32_t i = 0; i < nic->cm.ids.capacity; i++) {
		const struct sn_cm_id *id = nic->cm.ids.slots[i].value;

		if (id)
			sn_record_set_teardown(id->record, &(struct sn_teardown_mads){ 0 });
	}
}
