/* The tables of libfabric's data transfer calls, which every endpoint and context points to. */
#ifndef FABRIC_PROV_CALLS_CALLS_H
#define FABRIC_PROV_CALLS_CALLS_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

extern struct fi_ops_msg sf_msg_ops;
extern struct fi_ops_tagged sf_tagged_ops;
extern struct fi_ops_rma sf_rma_ops;
extern struct fi_ops_atomic sf_atomic_ops;

/*
 * Implement fi_query_atomic(): store the size and the largest number of elements in @attr, which
 * may be NULL. Needs no lock. Returns 0, -FI_EOPNOTSUPP if the operation is not supported, or
 * -FI_EBADFLAGS.
 */
int sf_query_atomic(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
		    struct fi_atomic_attr *attr, uint64_t flags);

#endif
