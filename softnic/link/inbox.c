/* Reading the socket directly, which needs no other thread and so no wake-up. */
#include "softnic/link/io.h"

static void prepare(struct sn_inbox *inbox, int i)
{
	struct sn_inbox_slot *slot = &inbox->slots[i];

	slot->data = (struct iovec){ inbox->bytes[i], sizeof(inbox->bytes[i]) };
	inbox->messages[i].msg_hdr = (struct msghdr){ .msg_name = &slot->sender,
						      .msg_namelen = sizeof(slot->sender),
						      .msg_iov = &slot->data,
						      .msg_iovlen = 1,
						      .msg_control = slot->control,
						      .msg_controllen = sizeof(slot->control) };
}

void sn_inbox_init(struct sn_inbox *inbox)
{
	for (int i = 0; i < SN_IO_RECEIVES; i++)
		prepare(inbox, i);
}

unsigned int sn_inbox_read(struct sn_inbox *inbox, int udp_fd, struct sn_io_sink *sink)
{
	int count = recvmmsg(udp_fd, inbox->messages, SN_IO_RECEIVES, MSG_DONTWAIT, NULL);

	for (int i = 0; i < count; i++) {
		sink->take(sink, &inbox->messages[i].msg_hdr, inbox->messages[i].msg_len);
		prepare(inbox, i);
	}
	return count < 0 ? 0 : count;
}
