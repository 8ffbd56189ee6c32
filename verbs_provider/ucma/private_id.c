#include "verbs_provider/ucma/private_id.h"

#include <rdma/rdma_cma.h>
#include <stdatomic.h>

/* The start of the private structure, which has not changed since release 35. */
struct cm_id {
	struct rdma_cm_id public;
	void *device_and_connect_data[2];
	size_t connect_bytes;
	atomic_int events_acknowledged;
};

int sn_ucma_unacked_events(uint64_t uid, uint32_t reported)
{
	struct cm_id *id = (struct cm_id *)(uintptr_t)uid;

	/* librdmacm itself acknowledges the event that a synchronous id holds. */
	return (int)reported - id->events_acknowledged - !!id->public.event;
}
