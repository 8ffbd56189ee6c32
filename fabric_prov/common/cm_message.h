/*
 * The messages that connect two FI_EP_MSG endpoints. They travel over TCP, because EFA has no
 * rdma_cm and a passive endpoint has no QP. These functions need no lock.
 */
#ifndef FABRIC_PROV_COMMON_CM_MESSAGE_H
#define FABRIC_PROV_COMMON_CM_MESSAGE_H

#include "fabric_prov/common/err.h"
#include "fabric_prov/common/limits.h"
#include "fabric_prov/common/name.h"

enum sf_cm_kind {
	SF_CM_REQUEST,
	SF_CM_ACCEPT,
	SF_CM_REJECT,
};

struct sf_cm_message {
	char magic[4];
	uint8_t version, kind;
	uint16_t data_bytes;
	struct sf_name sender; /* It is all zeros in SF_CM_REJECT. */
	char data[SF_CM_DATA_BYTES];
};

/* A message that is arriving. */
struct sf_cm_reader {
	struct sf_cm_message message;
	size_t received_bytes;
};

/*
 * Fill in @message, from the endpoint @sender, which may be NULL, and with the @len bytes at @data.
 * As fi_cm(3) requires, bytes beyond SF_CM_DATA_BYTES are dropped. Returns 0, or -FI_EINVAL if
 * @data is NULL and @len is not 0.
 */
int sf_cm_message_init(struct sf_cm_message *message, enum sf_cm_kind kind,
		       const struct sf_name *sender, const void *data, size_t len);

/* Send @message, which is the first on the connected socket @fd. Returns 0 or a negative errno. */
int sf_cm_message_send(int fd, const struct sf_cm_message *message);

/*
 * Read more of a message from @fd into @reader. Returns false if it needs more bytes. Otherwise it
 * stores in @err SF_OK, SF_REFUSED if the connection has ended, SF_BAD_VERSION or SF_BAD_PACKET.
 */
bool sf_cm_message_read(int fd, struct sf_cm_reader *reader, enum sf_err *err);

#endif
