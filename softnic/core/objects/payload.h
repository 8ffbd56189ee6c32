/* Reading the payload of a send WQE, for any transport. */
#ifndef SOFTNIC_CORE_OBJECTS_PAYLOAD_H
#define SOFTNIC_CORE_OBJECTS_PAYLOAD_H

#include "softnic/core/objects/qp.h"

/*
 * Copy the payload of the UD send @wqe, which has just been posted to @qp, into the QP's slot
 * @slot. That is below the send queue's depth, and no other pending WQE may have it.
 *
 * Hardware reads a datagram within microseconds of its post, and UCX counts on that: it reuses the
 * buffer of a connection request as soon as the peer's own request arrives. Here a datagram may
 * wait much longer, for a receiver that is off its core. If the copy fails, the payload is read
 * when it leaves.
 */
void sn_payload_copy_early(struct sn_qp *qp, struct sn_send_wqe *wqe, uint32_t slot);

/*
 * Copy @len_bytes of the payload of @wqe, from @offset_bytes on, to @to. Returns false, with the
 * cause in @why, if a key or a range is wrong.
 */
bool sn_payload_read(const struct sn_qp *qp, const struct sn_send_wqe *wqe, uint32_t offset_bytes,
		     uint32_t len_bytes, uint8_t *to, struct sn_why *why);

#endif
