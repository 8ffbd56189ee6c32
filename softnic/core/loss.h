/* The ways in which a program can lose its device. docs/faults.md says what the program sees. */
#ifndef SOFTNIC_CORE_LOSS_H
#define SOFTNIC_CORE_LOSS_H

/* Each value includes the effects of those before it. */
enum sn_loss {
	SN_LOSS_NONE,
	SN_LOSS_FATAL,	/* the firmware has crashed, and the device is still listed */
	SN_LOSS_REMOVAL /* the device is unplugged, or its driver has removed it to reset it */
};

/* Return what has happened to a device in @loss, as in "the device has been removed". */
static inline const char *sn_loss_phrase(enum sn_loss loss)
{
	return loss == SN_LOSS_FATAL ? "has had a fatal error" : "has been removed";
}

#endif
