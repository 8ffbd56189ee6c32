#include "softnic/link/udp/udp.h"
#include "softnic/host/udp_socket.h"

static bool has_routable_ipv6(const struct sn_gid_table *table)
{
	for (const struct sn_gid *gid = table->gids; gid < table->gids + table->count; gid++)
		if (table->netdev_index && gid->ifindex == table->netdev_index &&
		    !sn_addr_is_ipv4(&gid->addr) && !IN6_IS_ADDR_LINKLOCAL(&gid->addr) &&
		    !sn_addr_is_loopback(&gid->addr))
			return true;
	return false;
}

void sn_udp_open_ipv6_socket(struct sn_udp *udp)
{
	if (udp->ipv6_fd >= 0 || !has_routable_ipv6(udp->nic->gids))
		return;
	udp->ipv6_fd = sn_fd_keep(sn_socket_open_on_interface(udp->nic->gids->netdev_index));
	if (udp->ipv6_fd >= 0)
		udp->ipv6_port = sn_socket_port(udp->ipv6_fd);
	else
		sn_log_verbose(udp->nic,
			       "IPv6 packets may leave by another interface than --netdev "
			       "names, as no socket can be bound to it: %m");
}

void sn_udp_init(struct sn_udp *udp, struct sn_nic *nic, const struct sn_lease *lease)
{
	udp->nic = nic;
	udp->lease = lease;
	udp->fd = lease->udp_fd;
	udp->ipv6_fd = -1;
	sn_udp_open_ipv6_socket(udp);
	sn_udp_init_sending(udp);
	sn_udp_init_receiving(udp);
}

void sn_udp_close(struct sn_udp *udp)
{
	if (udp->io)
		udp->io->close(udp->io);
	udp->io = NULL;
	if (udp->nic)
		sn_close(&udp->ipv6_fd);
}

void sn_udp_renumber(struct sn_udp *udp, struct sn_fd_move *move)
{
	sn_fd_renumber(move, &udp->fd);
	sn_fd_renumber(move, &udp->ipv6_fd);
	if (udp->io)
		udp->io->renumber(udp->io, move);
}
