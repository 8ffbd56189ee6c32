/*
 * The io_uring back end. A request belongs to the thread that submitted it, and closing a ring
 * interrupts every thread that has used it, so only the background thread uses the rings. The
 * waiting ring has a multishot receive into provided buffers, and a poll of the wakeup descriptor.
 * The sending ring has sends, which are complete when uring_send() returns.
 */
#include <errno.h>
#include <liburing.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "softnic/link/udp/io.h"
#include "softnic/os/clock.h"
#include "softnic/os/descriptors.h"

enum tag {
	TAG_RECEIVE = 1,
	TAG_WAKEUP,
	TAG_CANCEL
};

enum {
	BUFFER_GROUP = 0,
	WAITING_RING_ENTRIES = 2 * SN_IO_RECEIVES,
	/* Room for a sockaddr_in6, rounded so that the control messages after it are aligned. */
	NAME_BYTES = 32,
	BUFFER_BYTES = sizeof(struct io_uring_recvmsg_out) + NAME_BYTES + SN_IO_CONTROL_BYTES +
		       SN_IO_DATAGRAM_BYTES,
};

/*
 * The provided buffers. They are mapped apart from the heap, because the kernel pins the ring's
 * page.
 */
struct provided {
	struct io_uring_buf ring[SN_IO_RECEIVES];
	_Alignas(64) uint8_t buffers[SN_IO_RECEIVES][BUFFER_BYTES];
};

struct uring {
	struct sn_io io;
	pthread_t owner;
	int udp_fd;
	int wakeup_fd;
	struct io_uring sending;
	struct io_uring waiting;
	struct provided *provided;
	struct msghdr layout; /* It tells the kernel how to divide a buffer. */
	bool wakeup_armed;
	bool cancelling;
	bool is_arming; /* The receive is queued, but not yet submitted. */

	/* The program may forbid io_uring_enter() at any time. The back end then uses ppoll(). */
	bool is_refused;
	bool wants_socket;
	struct sn_io_events polled_events;
};

static struct uring *uring_of(struct sn_io *io)
{
	return sn_container_of(io, struct uring, io);
}

static bool is_refusal(int result)
{
	return result == -EPERM || result == -EACCES || result == -ENOSYS;
}

/* The sends are linked, so that they leave in order and stop at the first failure. */
static int uring_send(struct sn_io *io, struct mmsghdr *messages, unsigned int count)
{
	struct uring *uring = uring_of(io);
	struct io_uring_cqe *cqe;
	unsigned int head, sent = 0;
	int err = 0;

	if (!pthread_equal(uring->owner, pthread_self()) || uring->is_refused)
		return sn_io_send_directly(uring->udp_fd, messages, count);
	for (unsigned int i = 0; i < count; i++) {
		struct io_uring_sqe *sqe = io_uring_get_sqe(&uring->sending);

		io_uring_prep_sendmsg(sqe, uring->udp_fd, &messages[i].msg_hdr, MSG_DONTWAIT);
		io_uring_sqe_set_flags(sqe, i + 1 < count ? IOSQE_IO_LINK : 0);
	}
	/* The kernel reads @messages until all are complete, so nothing may end this wait early. */
	do
		err = io_uring_submit_and_wait(&uring->sending, count);
	while (io_uring_cq_ready(&uring->sending) < count &&
	       (err >= 0 || err == -EINTR || err == -EAGAIN));
	if (io_uring_cq_ready(&uring->sending) < count) {
		uring->sending.sq.sqe_tail = uring->sending.sq.sqe_head = *uring->sending.sq.ktail =
			*uring->sending.sq.khead;
		return is_refusal(err) ? sn_io_send_directly(uring->udp_fd, messages, count) : err;
	}
	io_uring_for_each_cqe(&uring->sending, head, cqe)
	{
		sent += cqe->res >= 0;
		if (cqe->res < 0 && cqe->res != -ECANCELED)
			err = cqe->res;
	}
	io_uring_cq_advance(&uring->sending, count);
	return sent ? (int)sent : err;
}

static void uring_arm(struct sn_io *io, bool socket_too)
{
	struct uring *uring = uring_of(io);
	struct io_uring_sqe *sqe;

	uring->wants_socket = socket_too;
	if (uring->is_refused)
		return;
	if (!uring->wakeup_armed && (sqe = io_uring_get_sqe(&uring->waiting))) {
		io_uring_prep_poll_add(sqe, uring->wakeup_fd, POLLIN);
		io_uring_sqe_set_data64(sqe, TAG_WAKEUP);
		uring->wakeup_armed = true;
	}
	if (socket_too == io->owns_socket || uring->cancelling)
		return;
	sqe = io_uring_get_sqe(&uring->waiting);
	if (sqe && socket_too) {
		io_uring_prep_recvmsg_multishot(sqe, uring->udp_fd, &uring->layout, 0);
		io_uring_sqe_set_flags(sqe, IOSQE_BUFFER_SELECT);
		io_uring_sqe_set_data64(sqe, TAG_RECEIVE);
		sqe->buf_group = BUFFER_GROUP;
		io->owns_socket = uring->is_arming = true;
	} else if (sqe) {
		io_uring_prep_cancel64(sqe, TAG_RECEIVE, 0);
		io_uring_sqe_set_data64(sqe, TAG_CANCEL);
		uring->cancelling = true;
	}
}

/*
 * Sleep after io_uring_enter() has been refused. A receive that was armed before the refusal goes
 * on until it runs out of buffers.
 */
static bool sleep_without_submitting(struct uring *uring, const struct timespec *timeout)
{
	bool polls_socket = uring->wants_socket && !uring->io.owns_socket;
	struct pollfd polled[] = { { uring->waiting.ring_fd, POLLIN, 0 },
				   { uring->wakeup_fd, POLLIN, 0 },
				   { polls_socket ? uring->udp_fd : -1, POLLIN, 0 } };

	ppoll(polled, SN_ARRAY_SIZE(polled), timeout, NULL);
	uring->polled_events =
		(struct sn_io_events){ .wakeup = polled[1].revents, .readable = polled[2].revents };
	return !(polled[0].revents & POLLNVAL);
}

/*
 * This waits in ppoll(), because a wait in io_uring_enter() would show as I/O wait in top, and
 * would block the other threads under valgrind.
 */
static bool uring_sleep(struct sn_io *io, uint64_t timeout_ns)
{
	struct uring *uring = uring_of(io);
	struct io_uring *ring = &uring->waiting;
	struct timespec timeout = sn_timespec(timeout_ns);
	struct pollfd polled = { ring->ring_fd, POLLIN, 0 };

	if (!uring->is_refused) {
		int result =
			timeout_ns ? io_uring_submit(ring) : io_uring_submit_and_get_events(ring);

		uring->is_refused = is_refusal(result);
		if (uring->is_refused && uring->is_arming)
			io->owns_socket = false;
		uring->is_arming = false;
		if (!uring->is_refused && !timeout_ns)
			return result != -EBADF;
	}
	if (uring->is_refused)
		return sleep_without_submitting(uring, &timeout);
	ppoll(&polled, 1, &timeout, NULL);
	return !(polled.revents & POLLNVAL);
}

static void provide_buffer(struct uring *uring, unsigned short id)
{
	struct io_uring_buf_ring *ring = (struct io_uring_buf_ring *)uring->provided->ring;

	io_uring_buf_ring_add(ring, uring->provided->buffers[id], BUFFER_BYTES, id,
			      io_uring_buf_ring_mask(SN_IO_RECEIVES), 0);
	io_uring_buf_ring_advance(ring, 1);
}

static void deliver_datagram(struct uring *uring, const struct io_uring_cqe *cqe,
			     struct sn_io_sink *sink)
{
	unsigned short id = cqe->flags >> IORING_CQE_BUFFER_SHIFT;
	struct io_uring_recvmsg_out *out =
		io_uring_recvmsg_validate(uring->provided->buffers[id], cqe->res, &uring->layout);

	if (out) {
		uint8_t *name = io_uring_recvmsg_name(out);
		struct iovec data = {
			io_uring_recvmsg_payload(out, &uring->layout),
			io_uring_recvmsg_payload_length(out, cqe->res, &uring->layout),
		};
		struct msghdr header = { .msg_name = name,
					 .msg_namelen = out->namelen,
					 .msg_iov = &data,
					 .msg_iovlen = 1,
					 .msg_control = name + NAME_BYTES,
					 .msg_controllen = out->controllen };

		sink->receive(sink, &header, data.iov_len);
	}
	provide_buffer(uring, id);
}

static struct sn_io_events uring_collect(struct sn_io *io, struct sn_io_sink *sink)
{
	struct uring *uring = uring_of(io);
	struct sn_io_events events = uring->polled_events;
	struct io_uring_cqe *cqe;
	unsigned int head, cqe_count = 0;

	io_uring_for_each_cqe(&uring->waiting, head, cqe)
	{
		if (cqe->user_data == TAG_WAKEUP) {
			uring->wakeup_armed = false;
			events.wakeup = true;
		} else if (cqe->user_data == TAG_CANCEL) {
			uring->cancelling = false;
		} else if (!(cqe->flags & IORING_CQE_F_MORE)) {
			io->owns_socket = false; /* It was cancelled, or ran out of buffers. */
		}
		if (cqe->flags & IORING_CQE_F_BUFFER) {
			deliver_datagram(uring, cqe, sink);
			events.datagrams++;
		}
		if (++cqe_count == WAITING_RING_ENTRIES)
			break;
	}
	io_uring_cq_advance(&uring->waiting, cqe_count);
	uring->polled_events = (struct sn_io_events){ 0 };
	return events;
}

static bool uring_has_completions(struct sn_io *io)
{
	return io_uring_cq_ready(&uring_of(io)->waiting);
}

/* A request in flight refers to the file and not to its number, so it is not affected. */
static void uring_renumber(struct sn_io *io, struct sn_fd_move *move)
{
	struct uring *uring = uring_of(io);

	sn_fd_renumber(move, &uring->udp_fd);
	sn_fd_renumber(move, &uring->wakeup_fd);
	if (sn_fd_renumber(move, &uring->sending.ring_fd))
		uring->sending.enter_ring_fd = move->to;
	if (sn_fd_renumber(move, &uring->waiting.ring_fd))
		uring->waiting.enter_ring_fd = move->to;
}

static void close_ring(struct io_uring *ring)
{
	int fd = ring->ring_fd;

	if (fd < 0)
		return;
	if (sn_fd_is_lost(fd))
		ring->ring_fd = -1;
	sn_fd_let_go(fd);
	io_uring_queue_exit(ring);
}

/* The background thread has ended, which cancelled its requests. */
static void uring_close(struct sn_io *io)
{
	struct uring *uring = uring_of(io);

	close_ring(&uring->sending);
	close_ring(&uring->waiting);
	if (uring->provided != MAP_FAILED)
		munmap(uring->provided, sizeof(*uring->provided));
	free(uring);
}

static int open_ring(struct io_uring *ring, unsigned int entries)
{
	/* Without COOP_TASKRUN each completion interrupts a core. */
	int err = io_uring_queue_init(entries, ring,
				      IORING_SETUP_COOP_TASKRUN | IORING_SETUP_SUBMIT_ALL);

	ring->ring_fd = ring->enter_ring_fd = err ? -1 : sn_fd_keep(ring->ring_fd);
	sn_fd_mark_for_child(ring->ring_fd);
	return -(err ? err : io_uring_ring_dontfork(ring));
}

/* A multishot recvmsg cannot be probed for. It came in Linux 6.0, as IORING_OP_SEND_ZC did. */
static bool has_multishot(struct io_uring *ring)
{
	struct io_uring_probe *probe = io_uring_get_probe_ring(ring);
	bool has = probe && io_uring_opcode_supported(probe, IORING_OP_SEND_ZC);

	io_uring_free_probe(probe);
	return has;
}

static int set_up_rings(struct uring *uring)
{
	int err = open_ring(&uring->sending, SN_IO_MAX_SENDS);

	if (!err)
		err = open_ring(&uring->waiting, WAITING_RING_ENTRIES);
	if (err)
		return err;
	if (!has_multishot(&uring->waiting))
		return EOPNOTSUPP;
	uring->provided = mmap(NULL, sizeof(*uring->provided), PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (uring->provided == MAP_FAILED)
		return errno;

	struct io_uring_buf_reg registration = { .ring_addr = (uintptr_t)uring->provided->ring,
						 .ring_entries = SN_IO_RECEIVES,
						 .bgid = BUFFER_GROUP };

	for (int id = 0; id < SN_IO_RECEIVES; id++)
		provide_buffer(uring, id);
	return -io_uring_register_buf_ring(&uring->waiting, &registration, 0);
}

struct sn_io *sn_io_uring_open(int udp_fd, int wakeup_fd)
{
	struct uring *uring = malloc(sizeof(*uring));

	if (!uring)
		return NULL;
	*uring = (struct uring){
		.io = { .name = "io_uring",
			.send = uring_send,
			.arm = uring_arm,
			.sleep = uring_sleep,
			.collect = uring_collect,
			.has_completions = uring_has_completions,
			.renumber = uring_renumber,
			.close = uring_close },
		.owner = pthread_self(),
		.udp_fd = udp_fd,
		.wakeup_fd = wakeup_fd,
		.sending.ring_fd = -1,
		.waiting.ring_fd = -1,
		.provided = MAP_FAILED,
		.layout = { .msg_namelen = NAME_BYTES, .msg_controllen = SN_IO_CONTROL_BYTES },
	};

	int err = set_up_rings(uring);

	if (err) {
		uring_close(&uring->io);
		errno = err;
		return NULL;
	}
	return &uring->io;
}
