#include "softnic/link/udp/udp.h"

void sn_udp_init(struct sn_udp *udp, struct sn_nic *nic, const struct sn_lease *lease)
{
	udp->nic = nic;
	udp->lease = lease;
	udp->fd = lease->fds[SN_FD_UDP];
	sn_udp_init_sending(udp);
	sn_udp_init_receiving(udp);
}

void sn_udp_close(struct sn_udp *udp)
{
	if (udp->io)
		udp->io->close(udp->io);
	udp->io = NULL;
}
