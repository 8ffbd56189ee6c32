/* Completes one WRITE, and prints the time of its completion in microseconds since the epoch. */
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

#include "cli/doctor/own_qp.h"

int main(void)
{
	struct own_device device = open_own_device(find_own_device());
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED },
			   *bad;
	struct timeval now;
	struct ibv_wc wc;
	int count = 0;

	alarm(10);
	if (ibv_post_send(connect_own_qp(&device), &wr, &bad))
		err(1, "ibv_post_send");
	while (!count)
		count = ibv_poll_cq(device.cq, 1, &wc);
	gettimeofday(&now, NULL);
	if (count < 0 || wc.status)
		errx(1, "the WRITE failed");
	printf("%ld%06ld\n", now.tv_sec, now.tv_usec);
	return 0;
}
