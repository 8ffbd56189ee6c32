/*
 * A program that asks for an RDMA netlink socket gets a NETLINK_USERSOCK one. That kind may send
 * to itself, so we put the answers in its queue, and every way of polling or receiving just works.
 * Only sending needs hooks; one that we missed would fail at once, as no kernel listens there.
 */
#include "verbs_provider/preload/preload.h"

#include <errno.h>
#include <rdma/rdma_netlink.h>
#include <string.h>
#include <sys/socket.h>

#include "verbs_provider/preload/nldev.h"

enum {
	MAX_REQUEST_BYTES = 1024,
	QUEUE_BYTES = 4 << 20
};

static atomic_bool has_stand_in;

SN_EXPORT int socket(int domain, int type, int protocol)
{
	if (domain != AF_NETLINK || protocol != NETLINK_RDMA)
		return SN_NEXT(socket)(domain, type, protocol);
	has_stand_in = true;
	return SN_NEXT(socket)(domain, type, NETLINK_USERSOCK);
}

static bool has_option(int fd, int name, int expected)
{
	int value = -1;
	socklen_t len = sizeof(value);

	return !getsockopt(fd, SOL_SOCKET, name, &value, &len) && value == expected;
}

/* Whether this send is an RDMA netlink request. If so, it has been answered, with this @result. */
static bool intercept(int fd, const struct iovec *parts, size_t part_count, ssize_t *result)
{
	union {
		struct nlmsghdr header;
		uint8_t bytes[MAX_REQUEST_BYTES];
	} request;
	size_t len_bytes = 0;

	/* Most sends end here, without a system call. */
	if (!has_stand_in || !part_count || parts[0].iov_len < NLMSG_HDRLEN || !parts[0].iov_base)
		return false;
	memcpy(&request.header, parts[0].iov_base, NLMSG_HDRLEN);
	if (RDMA_NL_GET_CLIENT(request.header.nlmsg_type) != RDMA_NL_NLDEV ||
	    request.header.nlmsg_len > MAX_REQUEST_BYTES ||
	    !has_option(fd, SO_DOMAIN, AF_NETLINK) ||
	    !has_option(fd, SO_PROTOCOL, NETLINK_USERSOCK))
		return false;

	for (size_t i = 0; i < part_count; len_bytes += parts[i++].iov_len)
		if (parts[i].iov_len && len_bytes < sizeof(request))
			memcpy(request.bytes + len_bytes, parts[i].iov_base,
			       sn_min(parts[i].iov_len, sizeof(request) - len_bytes));

	/* The whole answer is queued before the program reads any of it. */
	int queue_bytes = QUEUE_BYTES;

	setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &queue_bytes, sizeof(queue_bytes));

	int err = NLMSG_OK(&request.header, len_bytes) ? sn_nldev_answer(fd, &request.header)
						       : EINVAL;

	*result = err ? -1 : (ssize_t)len_bytes;
	if (err)
		errno = err;
	return true;
}

SN_EXPORT ssize_t sendmsg(int fd, const struct msghdr *header, int flags)
{
	ssize_t result;

	if (header && intercept(fd, header->msg_iov, header->msg_iovlen, &result))
		return result;
	return SN_NEXT(sendmsg)(fd, header, flags);
}

SN_EXPORT ssize_t sendto(int fd, const void *bytes, size_t len_bytes, int flags,
			 __CONST_SOCKADDR_ARG to, socklen_t to_len)
{
	ssize_t result;

	if (intercept(fd, &(struct iovec){ (void *)bytes, len_bytes }, 1, &result))
		return result;
	return SN_NEXT(sendto)(fd, bytes, len_bytes, flags, to, to_len);
}

SN_EXPORT ssize_t send(int fd, const void *bytes, size_t len_bytes, int flags)
{
	ssize_t result;

	if (intercept(fd, &(struct iovec){ (void *)bytes, len_bytes }, 1, &result))
		return result;
	return SN_NEXT(send)(fd, bytes, len_bytes, flags);
}
