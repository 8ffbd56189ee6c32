#include "softnic/host/netlink.h"

#include <errno.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <stdlib.h>
#include <string.h>

#include "softnic/os/descriptors.h"

enum {
	LOWER_UP = 1 << 16, /* IFF_LOWER_UP, from a header that conflicts with libc's */
	MAX_DRAINED = 4096
};

int sn_netlink_open(uint32_t groups)
{
	const struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = groups };
	int fd = sn_fd_keep(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));

	if (fd >= 0 && bind(fd, (const void *)&address, sizeof(address))) {
		int err = errno;

		sn_close(&fd);
		errno = err;
	}
	return fd;
}

bool sn_netlink_drain(int fd)
{
	int count = 0;

	while (count < MAX_DRAINED && (recv(fd, NULL, 0, MSG_DONTWAIT) >= 0 || errno == ENOBUFS))
		count++;
	return count;
}

static void add_interface(struct nl_object *object, void *arg)
{
	struct sn_interface_list *list = arg;
	struct rtnl_link *link = (struct rtnl_link *)object;
	struct sn_interface *interface = &list->interfaces[list->interface_count++];
	unsigned int flags = rtnl_link_get_flags(link);

	*interface = (struct sn_interface){ .index = rtnl_link_get_ifindex(link),
					    .mtu_bytes = rtnl_link_get_mtu(link),
					    .is_up = flags & IFF_UP,
					    .has_carrier = flags & IFF_UP && flags & LOWER_UP };
	snprintf(interface->name, sizeof(interface->name), "%s", rtnl_link_get_name(link));
}

static void add_address(struct nl_object *object, void *arg)
{
	struct sn_interface_list *list = arg;
	struct rtnl_addr *entry = (struct rtnl_addr *)object;
	struct nl_addr *local = rtnl_addr_get_local(entry);
	struct sn_host_address address = { .interface = sn_interface_list_find(
						   list, rtnl_addr_get_ifindex(entry)) };
	int family = local && address.interface ? nl_addr_get_family(local) : AF_UNSPEC;

	if (family == AF_INET)
		address.addr = sn_addr_from_ipv4(nl_addr_get_binary_addr(local));
	else if (family == AF_INET6)
		memcpy(&address.addr, nl_addr_get_binary_addr(local), sizeof(address.addr));
	else
		return;
	list->addresses[list->address_count++] = address;
}

/* Return the errno for @result, which is 0 or a negative error code of libnl. */
static int errno_of_libnl(int result)
{
	switch (-result) {
	case NLE_SUCCESS:
		return 0;
	case NLE_NOMEM:
		return ENOMEM;
	case NLE_PERM:
		return EPERM;
	case NLE_NOACCESS:
		return EACCES;
	case NLE_BAD_SOCK:
		return EBADF;
	case NLE_INVAL:
		return EINVAL;
	case NLE_OPNOTSUPP:
		return EOPNOTSUPP;
	case NLE_AF_NOSUPPORT:
		return EAFNOSUPPORT;
	case NLE_BUSY:
		return EBUSY;
	case NLE_AGAIN:
	case NLE_DUMP_INTR:
		return EAGAIN;
	default:
		return EIO;
	}
}

/* Returns 0 or an errno. */
static int read_through(struct sn_interface_list *list, struct nl_sock *socket)
{
	struct nl_cache *links = NULL, *addresses = NULL;
	int err = errno_of_libnl(rtnl_link_alloc_cache(socket, AF_UNSPEC, &links));

	if (!err)
		err = errno_of_libnl(rtnl_addr_alloc_cache(socket, &addresses));
	if (!err) {
		list->interfaces = calloc(nl_cache_nitems(links) + 1, sizeof(*list->interfaces));
		list->addresses = calloc(nl_cache_nitems(addresses) + 1, sizeof(*list->addresses));
		err = list->interfaces && list->addresses ? 0 : ENOMEM;
	}
	if (!err) {
		nl_cache_foreach(links, add_interface, list);
		nl_cache_foreach(addresses, add_address, list);
	}
	nl_cache_free(addresses);
	nl_cache_free(links);
	return err;
}

/* libnl closes the descriptor that it is given, so it gets a copy. */
bool sn_interface_list_read(struct sn_interface_list *list, int query_fd)
{
	int fd = query_fd < 0 ? sn_netlink_open(0) : sn_fd_keep_copy(query_fd);
	struct nl_sock *socket = fd < 0 ? NULL : nl_socket_alloc();
	int err = fd < 0 ? errno : ENOMEM;

	if (socket)
		err = errno_of_libnl(nl_socket_set_fd(socket, NETLINK_ROUTE, fd));

	bool has_socket = socket && !err;

	*list = (struct sn_interface_list){ 0 };
	if (has_socket) {
		/* A query that failed may have left a part of its answer. */
		sn_netlink_drain(fd);
		err = read_through(list, socket);
		sn_fd_let_go(fd);
	} else {
		sn_close(&fd);
	}
	nl_socket_free(socket);
	if (err) {
		sn_interface_list_free(list);
		errno = err;
	}
	return !err;
}

void sn_interface_list_free(struct sn_interface_list *list)
{
	free(list->interfaces);
	free(list->addresses);
}

const struct sn_interface *sn_interface_list_find(const struct sn_interface_list *list,
						  unsigned int index)
{
	for (size_t i = 0; i < list->interface_count; i++)
		if (list->interfaces[i].index == index)
			return &list->interfaces[i];
	return NULL;
}
