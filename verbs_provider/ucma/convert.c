#include "verbs_provider/ucma/convert.h"

#include <endian.h>
#include <string.h>

#include "softnic/device/device.h"
#include "verbs_provider/entry.h"

/* In a path record, this selector says that a value is exact and not a bound. */
enum {
	SELECTOR_EXACTLY = 2
};

struct sn_cm_address sn_ucma_read_address(const struct sockaddr_in6 *from)
{
	struct sn_cm_address address = { .family = from->sin6_family,
					 .port = ntohs(from->sin6_port) };

	if (address.family == AF_INET) {
		address.ip = sn_addr_from_ipv4((const char *)from +
					       offsetof(struct sockaddr_in, sin_addr));
	} else if (address.family == AF_INET6) {
		address.ip = from->sin6_addr;
		address.scope_id = from->sin6_scope_id;
	} else {
		address.family = 0;
	}
	return address;
}

struct sockaddr_in6 sn_ucma_write_address(const struct sn_cm_address *address)
{
	struct sockaddr_in6 to = { .sin6_family = address->family,
				   .sin6_port = htons(address->port) };

	if (address->family == AF_INET) {
		memcpy((char *)&to + offsetof(struct sockaddr_in, sin_addr),
		       &address->ip.s6_addr32[3], sizeof(struct in_addr));
	} else {
		to.sin6_addr = address->ip;
		to.sin6_scope_id = address->scope_id;
	}
	return to;
}

struct sn_cm_message sn_ucma_read_private_data(const uint8_t *private_data, uint8_t private_bytes)
{
	struct sn_cm_message conn_param = { .private_bytes = private_bytes };

	memcpy(conn_param.private_data, private_data,
	       sn_min(private_bytes, sizeof(conn_param.private_data)));
	return conn_param;
}

struct sn_cm_message sn_ucma_read_conn_param(const struct rdma_ucm_conn_param *param)
{
	struct sn_cm_message conn_param =
		sn_ucma_read_private_data(param->private_data, param->private_data_len);

	conn_param.qpn = param->qp_num & SN_24_BITS;
	conn_param.srq = !!param->srq;
	conn_param.responder_resources = param->responder_resources;
	conn_param.initiator_depth = param->initiator_depth;
	conn_param.flow_control = !!param->flow_control;
	conn_param.retry_count = param->retry_count;
	conn_param.rnr_retry_count = param->rnr_retry_count;
	return conn_param;
}

struct ib_uverbs_ah_attr sn_ucma_write_path(const struct ibv_ah_attr *path)
{
	struct ib_uverbs_ah_attr to = { .grh = { .sgid_index = path->grh.sgid_index,
						 .hop_limit = path->grh.hop_limit,
						 .traffic_class = path->grh.traffic_class },
					.dlid = path->dlid,
					.src_path_bits = path->src_path_bits,
					.is_global = path->is_global,
					.port_num = path->port_num };

	memcpy(to.grh.dgid, path->grh.dgid.raw, sizeof(to.grh.dgid));
	return to;
}

struct ib_uverbs_qp_attr sn_ucma_write_qp_attr(const struct ibv_qp_attr *attr, unsigned int mask)
{
	return (struct ib_uverbs_qp_attr){
		.qp_attr_mask = mask,
		.qp_state = attr->qp_state,
		.path_mtu = attr->path_mtu,
		.qkey = attr->qkey,
		.rq_psn = attr->rq_psn,
		.sq_psn = attr->sq_psn,
		.dest_qp_num = attr->dest_qp_num,
		.qp_access_flags = attr->qp_access_flags,
		.ah_attr = sn_ucma_write_path(&attr->ah_attr),
		.pkey_index = attr->pkey_index,
		.max_rd_atomic = attr->max_rd_atomic,
		.max_dest_rd_atomic = attr->max_dest_rd_atomic,
		.min_rnr_timer = attr->min_rnr_timer,
		.port_num = attr->port_num,
		.timeout = attr->timeout,
		.retry_cnt = attr->retry_cnt,
		.rnr_retry = attr->rnr_retry,
	};
}

struct rdma_ucm_query_route_resp sn_ucma_write_route(const struct sn_cm_id *id)
{
	struct rdma_ucm_query_route_resp route = { .src_addr = sn_ucma_write_address(&id->src),
						   .dst_addr = sn_ucma_write_address(&id->dst) };
	struct ib_user_path_rec *path = &route.ib_route[0];

	if (!id->on_device)
		return route;
	route.node_guid = htobe64(id->nic->cm.guid);
	route.ibdev_index = sn_netlink_index(sn_device_of_nic(id->nic)->config->index,
					     sn_device_of_nic(id->nic)->ended_outages);
	route.port_num = 1;
	route.num_paths = id->state >= SN_CM_ROUTE_RESOLVED;
	*path = (struct ib_user_path_rec){ .reversible = 1,
					   .mtu = id->qp.path_mtu,
					   .dlid = htobe16(id->path.dlid),
					   .slid = htobe16(sn_gids_lid(id->nic->gids)),
					   .pkey = htobe16(sn_cm_pkey(id)),
					   .hop_limit = id->path.grh.hop_limit,
					   .traffic_class = id->route.tos,
					   .numb_path = 1,
					   .mtu_selector = SELECTOR_EXACTLY,
					   .rate_selector = SELECTOR_EXACTLY,
					   .packet_life_time_selector = SELECTOR_EXACTLY,
					   .packet_life_time = sn_max(id->qp.timeout, 1) - 1 };

	struct in6_addr sgid = sn_cm_sgid(id), dgid = sn_cm_dgid(id);

	memcpy(path->sgid, &sgid, sizeof(sgid));
	memcpy(path->dgid, &dgid, sizeof(dgid));
	return route;
}

void sn_ucma_write_event_params(struct rdma_ucm_event_resp *response, const struct sn_cm_id *id,
				const struct sn_cm_message *cause)
{
	struct rdma_ucm_conn_param *conn = &response->param.conn;
	struct rdma_ucm_ud_param *ud = &response->param.ud;

	if (sn_cm_is_datagram(id)) {
		*ud = (struct rdma_ucm_ud_param){ .qp_num = cause->qpn,
						  .qkey = cause->qkey,
						  .private_data_len = cause->private_bytes };
		if (response->event == SN_CM_EVENT_ESTABLISHED)
			ud->ah_attr = sn_ucma_write_path(&id->path);
		memcpy(ud->private_data, cause->private_data, cause->private_bytes);
		return;
	}
	/* The peer's initiator depth is this side's responder resources, and vice versa. */
	*conn = (struct rdma_ucm_conn_param){ .qp_num = cause->qpn,
					      .private_data_len = cause->private_bytes,
					      .srq = cause->srq,
					      .responder_resources = cause->initiator_depth,
					      .initiator_depth = cause->responder_resources,
					      .flow_control = cause->flow_control,
					      .retry_count = cause->retry_count,
					      .rnr_retry_count = cause->rnr_retry_count };
	memcpy(conn->private_data, cause->private_data, cause->private_bytes);
}
