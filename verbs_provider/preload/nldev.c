#include "verbs_provider/preload/preload.h"

#include "verbs_provider/preload/nldev.h"

#include <errno.h>
#include <net/if.h>
#include <rdma/rdma_netlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "config.h"
#include "verbs_provider/preload/tree.h"

/* The kernel fills a dump's datagrams up to the size of the buffer that reads them. */
enum {
	DATAGRAM_BYTES = 4096,
	PORT_DOWN = 1,
	PORT_ACTIVE = 4,
	UVERBS_ABI = 1,
	CM_ABI = 4
};

struct message {
	struct nlmsghdr header;
	uint8_t body[256];
};

struct exchange {
	int fd;
	struct sockaddr_nl requester;
	const struct nlmsghdr *request;
	int err;
};

static void queue_message(struct exchange *exchange, struct nlmsghdr *message)
{
	message->nlmsg_pid = exchange->requester.nl_pid;
	if (syscall(SYS_sendto, exchange->fd, message, message->nlmsg_len, MSG_DONTWAIT,
		    &exchange->requester, sizeof(exchange->requester)) < 0)
		exchange->err = ENOBUFS;
}

static bool is_dump(const struct nlmsghdr *request)
{
	return (request->nlmsg_flags & NLM_F_DUMP) == NLM_F_DUMP;
}

static struct message new_message(const struct nlmsghdr *request, uint16_t type)
{
	return (struct message){ .header = { .nlmsg_len = NLMSG_HDRLEN,
					     .nlmsg_type = type,
					     .nlmsg_flags = is_dump(request) ? NLM_F_MULTI : 0,
					     .nlmsg_seq = request->nlmsg_seq } };
}

static void append_bytes(struct message *message, const void *bytes, size_t len_bytes)
{
	memcpy(message->body + message->header.nlmsg_len - NLMSG_HDRLEN, bytes, len_bytes);
	message->header.nlmsg_len += NLA_ALIGN(len_bytes);
}

static void put_attribute(struct message *message, uint16_t type, const void *value,
			  size_t len_bytes)
{
	append_bytes(message, &(struct nlattr){ NLA_HDRLEN + len_bytes, type }, NLA_HDRLEN);
	append_bytes(message, value, len_bytes);
}

#define PUT(message, attribute, type, value) \
	put_attribute(message, RDMA_NLDEV_##attribute, &(type){ value }, sizeof(type))
#define PUT_TEXT(message, attribute, text) \
	put_attribute(message, RDMA_NLDEV_##attribute, text, strlen(text) + 1)

/* End the answer as the kernel would: with DONE, an error, an acknowledgement or nothing. */
static void finish_answer(struct exchange *exchange, int err)
{
	const struct nlmsghdr *request = exchange->request;
	struct message last =
		new_message(request, is_dump(request) && !err ? NLMSG_DONE : NLMSG_ERROR);

	if (last.header.nlmsg_type == NLMSG_DONE) {
		append_bytes(&last, &err, sizeof(err));
	} else if (err || request->nlmsg_flags & NLM_F_ACK) {
		last.header.nlmsg_flags = NLM_F_CAPPED;
		append_bytes(&last, &(struct nlmsgerr){ -err, *request }, sizeof(struct nlmsgerr));
	} else {
		return;
	}
	queue_message(exchange, &last.header);
}

/* Pass on one datagram of the kernel's. Returns -1 while more follow, and then 0 or an errno. */
static int relay_datagram(struct exchange *exchange, struct nlmsghdr *message, ssize_t len_bytes)
{
	for (; NLMSG_OK(message, len_bytes); message = NLMSG_NEXT(message, len_bytes)) {
		if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR)
			return -*(int *)NLMSG_DATA(message);
		queue_message(exchange, message);
	}
	return -1;
}

/* Ask the kernel, and pass on all but the end of its answer. Returns 0 or an errno. */
static int relay_to_kernel(struct exchange *exchange)
{
	int kernel = syscall(SYS_socket, AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA);
	struct nlmsghdr *datagram = malloc(DATAGRAM_BYTES);
	int err = -1;

	if (kernel < 0)
		err = EPROTONOSUPPORT;
	else if (!datagram)
		err = ENOMEM;
	else if (syscall(SYS_sendto, kernel, exchange->request, exchange->request->nlmsg_len, 0,
			 NULL, 0) < 0)
		err = errno;
	/* The kernel answers during our calls, so an empty socket means the answer is complete. */
	while (err < 0) {
		ssize_t len_bytes = recv(kernel, datagram, DATAGRAM_BYTES, MSG_DONTWAIT);

		err = len_bytes > 0 ? relay_datagram(exchange, datagram, len_bytes) : 0;
	}
	free(datagram);
	if (kernel >= 0)
		close(kernel);
	return err;
}

/* The value of a 32-bit attribute, or 0 if the request has none of that @type. */
static uint32_t find_u32(const struct nlmsghdr *request, uint16_t type)
{
	const uint8_t *bytes = (const uint8_t *)request;
	struct {
		struct nlattr header;
		uint32_t value;
	} attribute;

	for (size_t at = NLMSG_HDRLEN; at + sizeof(attribute) <= request->nlmsg_len;
	     at += sn_max(NLA_ALIGN(attribute.header.nla_len), NLA_HDRLEN)) {
		memcpy(&attribute, bytes + at, sizeof(attribute));
		if (attribute.header.nla_type == type)
			return attribute.value;
	}
	return 0;
}

/* Start a message about the device @index. */
static struct message new_device_message(const struct nlmsghdr *request, unsigned int index)
{
	struct message message = new_message(request, request->nlmsg_type);
	const char *name = sn_tree()->devices[index].name;

	PUT(&message, ATTR_DEV_INDEX, uint32_t, sn_tree()->netlink_index(index));
	put_attribute(&message, RDMA_NLDEV_ATTR_DEV_NAME, name, strlen(name) + 1);
	return message;
}

static void describe_device(struct exchange *exchange, unsigned int index)
{
	if (!sn_provider_load()->register_driver() || !sn_tree()->netlink_index(index))
		return;

	struct message message = new_device_message(exchange->request, index);
	uint64_t guid = sn_tree()->devices[index].guid;

	PUT(&message, ATTR_PORT_INDEX, uint32_t, 1);
	PUT_TEXT(&message, ATTR_FW_VERSION, PACKAGE_VERSION);
	PUT(&message, ATTR_NODE_GUID, uint64_t, guid);
	PUT(&message, ATTR_SYS_IMAGE_GUID, uint64_t, guid);
	PUT(&message, ATTR_DEV_NODE_TYPE, uint8_t, sn_tree()->node_type);
	if (sn_tree()->protocol)
		PUT_TEXT(&message, ATTR_DEV_PROTOCOL, sn_tree()->protocol);
	queue_message(exchange, &message.header);
}

static int describe_port(struct exchange *exchange, unsigned int index)
{
	const struct nlmsghdr *request = exchange->request;
	struct message message = new_device_message(request, index);
	const char *interface = sn_tree()->devices[index].interface;
	bool is_down = sn_tree()->is_port_down(index);

	if (!is_dump(request) && find_u32(request, RDMA_NLDEV_ATTR_PORT_INDEX) != 1)
		return EINVAL;
	PUT(&message, ATTR_PORT_INDEX, uint32_t, 1);
	PUT(&message, ATTR_PORT_STATE, uint8_t, is_down ? PORT_DOWN : PORT_ACTIVE);
	PUT(&message, ATTR_PORT_PHYS_STATE, uint8_t, is_down ? SN_PHYS_DISABLED : SN_PHYS_LINK_UP);
	if (sn_tree()->devices[index].sm_lid) {
		PUT(&message, ATTR_SUBNET_PREFIX, uint64_t, UINT64_C(0xfe80) << 48);
		PUT(&message, ATTR_LID, uint32_t, sn_tree()->devices[index].lid);
		PUT(&message, ATTR_SM_LID, uint32_t, sn_tree()->devices[index].sm_lid);
		PUT(&message, ATTR_LMC, uint8_t, 0);
	}
	/* Only RoCE's drivers give the kernel an interface for their ports. */
	if (sn_tree()->protocol && !strcmp(sn_tree()->protocol, "roce")) {
		PUT(&message, ATTR_NDEV_INDEX, uint32_t, if_nametoindex(interface));
		put_attribute(&message, RDMA_NLDEV_ATTR_NDEV_NAME, interface,
			      strlen(interface) + 1);
	}
	queue_message(exchange, &message.header);
	return 0;
}

static void describe_chardev(struct exchange *exchange, const char *name, uint64_t abi)
{
	struct message message = new_message(exchange->request, exchange->request->nlmsg_type);

	/* Device number 0 stops libibverbs from comparing it with the node's, and from waiting. */
	PUT(&message, ATTR_CHARDEV, uint64_t, 0);
	PUT(&message, ATTR_CHARDEV_ABI, uint64_t, abi);
	put_attribute(&message, RDMA_NLDEV_ATTR_CHARDEV_NAME, name, strlen(name) + 1);
	queue_message(exchange, &message.header);
}

static void describe_system(struct exchange *exchange)
{
	struct message message = new_message(exchange->request, exchange->request->nlmsg_type);

	/* The kernel pins no pages for softnic, so a program needs no ibv_fork_init(). */
	PUT(&message, SYS_ATTR_COPY_ON_FORK, uint8_t, 1);
	queue_message(exchange, &message.header);
}

static bool is_about_resources(int command)
{
	return (command >= RDMA_NLDEV_CMD_RES_GET && command <= RDMA_NLDEV_CMD_RES_PD_GET) ||
	       command == RDMA_NLDEV_CMD_RES_CTX_GET || command == RDMA_NLDEV_CMD_RES_SRQ_GET;
}

static void queue_for_provider(void *exchange, struct nlmsghdr *message)
{
	queue_message(exchange, message);
}

static int describe_resources(struct exchange *exchange, unsigned int index)
{
	struct message start = new_device_message(exchange->request, index);

	return sn_provider_load()->answer_resources(
		index, &(struct sn_netlink_answer){ &start.header, queue_for_provider, exchange });
}

static int answer_for_our_device(struct exchange *exchange, int command, uint32_t netlink_index)
{
	unsigned int index = netlink_index % SN_MAX_DEVICES;
	char node_name[32];

	if (index >= sn_tree()->device_count || sn_tree()->netlink_index(index) != netlink_index)
		return EINVAL;
	snprintf(node_name, sizeof(node_name), SN_UVERBS_PREFIX "%s",
		 sn_tree()->devices[index].name);
	if (command == RDMA_NLDEV_CMD_PORT_GET)
		return describe_port(exchange, index);
	if (is_about_resources(command))
		return describe_resources(exchange, index);
	if (command == RDMA_NLDEV_CMD_GET)
		describe_device(exchange, index);
	else if (command == RDMA_NLDEV_CMD_GET_CHARDEV)
		describe_chardev(exchange, node_name, UVERBS_ABI);
	else if (!is_dump(exchange->request))
		return EOPNOTSUPP;
	return 0;
}

static int answer_with_kernel(struct exchange *exchange, int command)
{
	const struct nlmsghdr *request = exchange->request;

	if (command == RDMA_NLDEV_CMD_GET_CHARDEV &&
	    memmem(request, request->nlmsg_len, SN_CM_NAME, sizeof(SN_CM_NAME))) {
		describe_chardev(exchange, SN_CM_NAME, CM_ABI);
		return 0;
	}

	int err = relay_to_kernel(exchange);

	/* softnic's devices go last, so that a real device stays the default. */
	if (command == RDMA_NLDEV_CMD_GET && is_dump(exchange->request)) {
		for (unsigned int index = 0; index < sn_tree()->device_count; index++)
			describe_device(exchange, index);
		return 0;
	}
	if (err != EPROTONOSUPPORT)
		return err;
	if (command == RDMA_NLDEV_CMD_SYS_GET)
		describe_system(exchange);
	else if (!is_dump(exchange->request))
		return EOPNOTSUPP;
	return 0;
}

int sn_nldev_answer(int fd, const struct nlmsghdr *request)
{
	struct exchange exchange = { .fd = fd,
				     .requester.nl_family = AF_NETLINK,
				     .request = request };
	struct sockaddr *requester = (struct sockaddr *)&exchange.requester;
	socklen_t len = sizeof(exchange.requester);
	int command = RDMA_NL_GET_OP(request->nlmsg_type);

	/* A socket gets its address when it first sends, unless it was bound. */
	(void)!bind(fd, requester, len);
	if (getsockname(fd, requester, &len))
		return errno;

	uint32_t index = find_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX);

	if (index - SN_FIRST_NETLINK_INDEX < SN_NETLINK_INDEXES)
		finish_answer(&exchange, answer_for_our_device(&exchange, command, index));
	else
		finish_answer(&exchange, answer_with_kernel(&exchange, command));
	return exchange.err;
}
