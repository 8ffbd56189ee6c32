/* Reading the socket directly, which needs no other thread and so no wake-up. */
#include "softnic/link/udp/io.h"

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

static int read_one(struct sn_inbox *inbox, int udp_fd)
{
	ssize_t len_bytes = recvmsg(udp_fd, &inbox->messages[0].msg_hdr, MSG_DONTWAIT);

	inbox->messages[0].msg_len = len_bytes;
	return len_bytes >= 0;
}

unsigned int sn_inbox_read(struct sn_inbox *inbox, int udp_fd, struct sn_io_sink *sink)
{
	/* What comes after a silence most often comes alone, and somebody is waiting for it. */
	int count = inbox->found_some
			    ? recvmmsg(udp_fd, inbox->messages, SN_IO_RECEIVES, MSG_DONTWAIT, NULL)
			    : read_one(inbox, udp_fd);

	inbox->found_some = count > 0;
	for (int i = 0; i < count; i++) {
		sink->take(sink, &inbox->messages[i].msg_hdr, inbox->messages[i].msg_len);
		prepare(inbox, i);
	}
	return count < 0 ? 0 : count;
}
