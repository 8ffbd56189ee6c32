/*
 * A program that asks for an RDMA netlink socket gets a NETLINK_USERSOCK socket as a stand-in. Such
 * a socket may send to itself, so the preload queues the answers on it, and polling and receiving
 * need no hooks. The kernel does not listen on that protocol, so a request fails with ECONNREFUSED,
 * and the hooks act only on that failure. The kernel has read the message by then, so its pointers
 * are valid.
 */
#include "verbs_provider/preload/preload.h"

#include <errno.h>
#include <rdma/rdma_netlink.h>
#include <string.h>
#include <sys/socket.h>

#include "verbs_provider/preload/nldev.h"

enum {
	MAX_REQUEST_BYTES = 1024,
	QUEUE_BYTES = 4 << 20,
	/* Netlink ignores SO_RCVLOWAT, so this value tells our sockets from the program's own. */
	STAND_IN_LOW_WATER = 0x534e
};

static atomic_bool has_stand_in;

_Thread_local bool sn_is_failing_device_list;

SN_EXPORT int socket(int domain, int type, int protocol)
{
	if (domain != AF_NETLINK || protocol != NETLINK_RDMA)
		return SN_NEXT(socket)(domain, type, protocol);

	int saved_errno = errno;
	const struct sn_provider *provider = sn_provider_load();

	sn_is_failing_device_list = provider && provider->must_fail_device_list();
	if (sn_is_failing_device_list)
		return sn_fail(EPROTONOSUPPORT);
	errno = saved_errno;
	has_stand_in = true;

	int fd = SN_NEXT(socket)(domain, type, NETLINK_USERSOCK);

	if (fd >= 0)
		setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){ STAND_IN_LOW_WATER }, sizeof(int));
	return fd;
}

static bool has_option(int fd, int name, int expected)
{
	int value = -1;
	socklen_t len = sizeof(value);

	return !getsockopt(fd, SOL_SOCKET, name, &value, &len) && value == expected;
}

/* Whether the send on @fd that has just returned @result was for RDMA netlink. Keeps errno. */
static bool was_nldev_request(ssize_t result, int fd)
{
	if (result >= 0 || errno != ECONNREFUSED || !has_stand_in)
		return false;

	bool is_stand_in = has_option(fd, SO_DOMAIN, AF_NETLINK) &&
			   has_option(fd, SO_RCVLOWAT, STAND_IN_LOW_WATER);

	errno = ECONNREFUSED;
	return is_stand_in;
}

/* Queue the answer to the request in @parts. Returns the result of the send. */
SN_SLOW_PATH static ssize_t answer_request(int fd, const struct iovec *parts, size_t part_count,
					   int errno_before)
{
	union {
		struct nlmsghdr header;
		uint8_t bytes[MAX_REQUEST_BYTES];
	} request = { 0 };
	size_t len_bytes = 0;

	for (size_t i = 0; i < part_count; len_bytes += parts[i++].iov_len)
		if (parts[i].iov_len && len_bytes < sizeof(request))
			memcpy(request.bytes + len_bytes, parts[i].iov_base,
			       sn_min(parts[i].iov_len, sizeof(request) - len_bytes));
	if (RDMA_NL_GET_CLIENT(request.header.nlmsg_type) != RDMA_NL_NLDEV ||
	    request.header.nlmsg_len > MAX_REQUEST_BYTES)
		return sn_fail(ECONNREFUSED);
	if (!NLMSG_OK(&request.header, len_bytes))
		return sn_fail(EINVAL);

	/* The whole answer is queued before the program reads any of it. */
	setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ QUEUE_BYTES }, sizeof(int));

	int err = sn_nldev_answer(fd, &request.header);

	errno = errno_before;
	return err ? sn_fail(err) : (ssize_t)len_bytes;
}

SN_EXPORT ssize_t sendmsg(int fd, const struct msghdr *header, int flags)
{
	int errno_before = errno;
	ssize_t result = SN_NEXT(sendmsg)(fd, header, flags);

	if (!was_nldev_request(result, fd))
		return result;
	return answer_request(fd, header->msg_iov, header->msg_iovlen, errno_before);
}

SN_EXPORT ssize_t sendto(int fd, const void *bytes, size_t len_bytes, int flags,
			 __CONST_SOCKADDR_ARG to, socklen_t to_len)
{
	int errno_before = errno;
	ssize_t result = SN_NEXT(sendto)(fd, bytes, len_bytes, flags, to, to_len);

	if (!was_nldev_request(result, fd))
		return result;
	return answer_request(fd, &(struct iovec){ (void *)bytes, len_bytes }, 1, errno_before);
}

SN_EXPORT ssize_t send(int fd, const void *bytes, size_t len_bytes, int flags)
{
	int errno_before = errno;
	ssize_t result = SN_NEXT(send)(fd, bytes, len_bytes, flags);

	if (!was_nldev_request(result, fd))
		return result;
	return answer_request(fd, &(struct iovec){ (void *)bytes, len_bytes }, 1, errno_before);
}
