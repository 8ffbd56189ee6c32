/* Reading the socket directly, which involves no other thread and so needs no wakeup. */
#include "softnic/link/udp/io.h"

static void reset_slot(struct sn_rx_buffers *rx_buffers, int i)
{
	struct sn_rx_slot *slot = &rx_buffers->slots[i];

	slot->data = (struct iovec){ rx_buffers->bytes[i], sizeof(rx_buffers->bytes[i]) };
	rx_buffers->messages[i].msg_hdr =
		(struct msghdr){ .msg_name = &slot->sender,
				 .msg_namelen = sizeof(slot->sender),
				 .msg_iov = &slot->data,
				 .msg_iovlen = 1,
				 .msg_control = slot->control,
				 .msg_controllen = sizeof(slot->control) };
}

void sn_rx_buffers_init(struct sn_rx_buffers *rx_buffers)
{
	for (int i = 0; i < SN_IO_RECEIVES; i++)
		reset_slot(rx_buffers, i);
}

static int read_one(struct sn_rx_buffers *rx_buffers, int udp_fd)
{
	ssize_t len_bytes = recvmsg(udp_fd, &rx_buffers->messages[0].msg_hdr, MSG_DONTWAIT);

	rx_buffers->messages[0].msg_len = len_bytes;
	return len_bytes >= 0;
}

unsigned int sn_rx_buffers_read(struct sn_rx_buffers *rx_buffers, int udp_fd,
				struct sn_io_sink *sink)
{
	/*
	 * The first datagram after a pause usually comes alone and is being waited for, so read it
	 * with recvmsg(), which is faster.
	 */
	int count = rx_buffers->was_readable ? recvmmsg(udp_fd, rx_buffers->messages,
							SN_IO_RECEIVES, MSG_DONTWAIT, NULL)
					     : read_one(rx_buffers, udp_fd);

	rx_buffers->was_readable = count > 0;
	for (int i = 0; i < count; i++) {
		sink->receive(sink, &rx_buffers->messages[i].msg_hdr,
			      rx_buffers->messages[i].msg_len);
		reset_slot(rx_buffers, i);
	}
	return count < 0 ? 0 : count;
}
