#include "fabric_prov/common/cm_message.h"

#include <sys/socket.h>

static const char magic[4] = { 'S', 'F', 'C', 'M' };

int sf_cm_message_init(struct sf_cm_message *message, enum sf_cm_kind kind,
		       const struct sf_name *sender, const void *data, size_t len)
{
	if (len && !data)
		return sf_warn_error(FI_EINVAL, "the connection data is NULL");
	len = MIN(len, SF_CM_DATA_BYTES);
	*message = (struct sf_cm_message){ .version = SF_PROTOCOL_VERSION,
					   .kind = kind,
					   .data_bytes = len };
	memcpy(message->magic, magic, sizeof(magic));
	if (sender)
		message->sender = *sender;
	sf_copy_out(message->data, &len, data, len);
	return 0;
}

/* The socket's buffer is empty, and so takes the whole message. */
int sf_cm_message_send(int fd, const struct sf_cm_message *message)
{
	ssize_t sent = send(fd, message, sizeof(*message), MSG_NOSIGNAL);

	return sent == sizeof(*message) ? 0 : sent < 0 ? -errno : -FI_EIO;
}

static bool is_valid(const struct sf_cm_message *message)
{
	return message->kind <= SF_CM_REJECT && message->data_bytes <= SF_CM_DATA_BYTES &&
	       (message->kind == SF_CM_REJECT || message->sender.qpn);
}

bool sf_cm_message_read(int fd, struct sf_cm_reader *reader, enum sf_err *err)
{
	struct sf_cm_message *message = &reader->message;
	ssize_t len = recv(fd, (char *)message + reader->received_bytes,
			   sizeof(*message) - reader->received_bytes, 0);

	*err = SF_REFUSED;
	if (len <= 0)
		return !len || (errno != EAGAIN && errno != EINTR);
	reader->received_bytes += len;
	if (reader->received_bytes <= offsetof(struct sf_cm_message, version))
		return false;
	*err = SF_BAD_PACKET;
	if (memcmp(message->magic, magic, sizeof(magic)) != 0)
		return true;
	/* A message of another version may have another length. */
	if (message->version != SF_PROTOCOL_VERSION)
		*err = SF_BAD_VERSION;
	else if (reader->received_bytes < sizeof(*message))
		return false;
	else if (is_valid(message))
		*err = SF_OK;
	return true;
}
