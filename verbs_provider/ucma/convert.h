/* Conversions between the structs of the kernel's ucma interface and the connection manager's. */
#ifndef VERBS_PROVIDER_UCMA_CONVERT_H
#define VERBS_PROVIDER_UCMA_CONVERT_H

#include "verbs_provider/ucma/channel.h"

/* Convert @from, which may hold a sockaddr_in. Any family but AF_INET and AF_INET6 becomes 0. */
struct sn_cm_address sn_ucma_read_address(const struct sockaddr_in6 *from);

/* Convert @address to a sockaddr_in6, which holds a sockaddr_in if the family is AF_INET. */
struct sockaddr_in6 sn_ucma_write_address(const struct sn_cm_address *address);

/*
 * Return a message that has only this private data. If @private_bytes is more than a message holds,
 * the data is cut but the length is kept, so that the connection manager refuses it.
 */
struct sn_cm_message sn_ucma_read_private_data(const uint8_t *private_data, uint8_t private_bytes);

/* Return a message with the fields and the private data of @param. */
struct sn_cm_message sn_ucma_read_conn_param(const struct rdma_ucm_conn_param *param);

/* Convert @path to the kernel's form. */
struct ib_uverbs_ah_attr sn_ucma_write_path(const struct ibv_ah_attr *path);

/* Convert @attr, whose valid fields are @mask, to the response of an INIT_QP_ATTR. */
struct ib_uverbs_qp_attr sn_ucma_write_qp_attr(const struct ibv_qp_attr *attr, unsigned int mask);

/*
 * Return the response of a QUERY_ROUTE: the addresses of @id, and its device and path if it has a
 * device. librdmacm sets id->verbs from it. The caller holds the lock of the id's device.
 */
struct rdma_ucm_query_route_resp sn_ucma_write_route(const struct sn_cm_id *id);

/*
 * Fill in the parameters and the private data of the event @response of @id, from the message
 * @cause. The event's type must already be set.
 */
void sn_ucma_write_event_params(struct rdma_ucm_event_resp *response, const struct sn_cm_id *id,
				const struct sn_cm_message *cause);

#endif
