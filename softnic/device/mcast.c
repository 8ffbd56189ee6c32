#include "softnic/device/mcast.h"

#include "softnic/device/device.h"
#include "softnic/host/membership.h"

int sn_engine_join_group(struct sn_nic *nic, const struct in6_addr *addr)
{
	struct sn_engine *engine = sn_container_of(nic, struct sn_engine, nic);

	if (engine->inherited)
		return -EIO;

	unsigned int plugged = sn_stdio_plug();
	int fd = sn_membership_open(addr, engine->lease.port, nic->gids->netdev_index);

	if (fd == -EADDRINUSE)
		fd = sn_lease_join_group(&engine->lease, addr);
	fd = sn_fd_keep(fd);
	sn_stdio_unplug(plugged);
	sn_fd_mark_for_child(fd);
	if (fd >= 0)
		sn_membership_hear_all(engine->udp.fd, true);
	return fd;
}

void sn_engine_leave_group(struct sn_nic *nic, int handle)
{
	struct sn_engine *engine = sn_container_of(nic, struct sn_engine, nic);

	if (engine->inherited)
		return;
	sn_close(&handle);
	if (!nic->group_count)
		sn_membership_hear_all(engine->udp.fd, false);
}
