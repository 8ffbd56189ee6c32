/* Between the structs of the kernel's interface and the connection manager's. */
#ifndef VERBS_PROVIDER_UCMA_CONVERT_H
#define VERBS_PROVIDER_UCMA_CONVERT_H

#include "verbs_provider/ucma/channel.h"

/* @from may hold a sockaddr_in. The family is 0 unless it is AF_INET or AF_INET6. */
struct sn_cm_address sn_ucma_read_address(const struct sockaddr_in6 *from);
struct sockaddr_in6 sn_ucma_write_address(const struct sn_cm_address *address);

/* @private_bytes may exceed the message, whose call then refuses it. */
struct sn_cm_message sn_ucma_read_private(const uint8_t *private_data, uint8_t private_bytes);
struct sn_cm_message sn_ucma_read_conn_param(const struct rdma_ucm_conn_param *param);

struct ib_uverbs_ah_attr sn_ucma_write_path(const struct ibv_ah_attr *path);
struct ib_uverbs_qp_attr sn_ucma_write_qp_attr(const struct ibv_qp_attr *attr, unsigned int mask);
struct rdma_ucm_query_route_resp sn_ucma_describe_route(const struct sn_cm_id *id);

void sn_ucma_describe_cause(struct rdma_ucm_event_resp *response, const struct sn_cm_id *id,
			    const struct sn_cm_message *cause);

#endif
