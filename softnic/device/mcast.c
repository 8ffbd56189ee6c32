#include "softnic/device/mcast.h"

#include "softnic/device/device.h"
#include "softnic/host/membership.h"

int sn_device_join_mcast(struct sn_nic *nic, const struct in6_addr *addr)
{
	struct sn_device *device = sn_device_of_nic(nic);

	if (device->inherited)
		return -EIO;

	unsigned int reserved_fds = sn_stdio_fds_reserve();
	int fd = sn_membership_open(addr, device->lease.port, nic->gids->netdev_index);

	if (fd == -EADDRINUSE)
		fd = sn_lease_join_mcast(&device->lease, addr);
	fd = sn_fd_keep(fd);
	sn_stdio_fds_release(reserved_fds);
	sn_fd_mark_for_child(fd);
	if (fd >= 0)
		sn_membership_receive_all(device->udp.fd, true);
	return fd;
}

void sn_device_leave_mcast(struct sn_nic *nic, int handle)
{
	struct sn_device *device = sn_device_of_nic(nic);

	if (device->inherited)
		return;
	sn_close(&handle);
	if (!nic->mcast_count)
		sn_membership_receive_all(device->udp.fd, false);
}
