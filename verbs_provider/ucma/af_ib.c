#include "verbs_provider/ucma/af_ib.h"

#include <endian.h>
#include <errno.h>
#include <infiniband/ib.h>
#include <infiniband/sa.h>
#include <string.h>

#include "softnic/core/cm/address.h"
#include "softnic/device/interfaces.h"
#include "softnic/os/report.h"
#include "verbs_provider/ops.h"
#include "verbs_provider/ucma/convert.h"

enum {
	SPACE_IB = 0x013f,
	/* A service ID of rdma_cm is this bit, a port space and a port. */
	IP_SERVICE_BIT = 1 << 24,
	PORT_MASK = 0xffff,
	SELECTOR_SHIFT = 6,
	REVERSIBLE = 0x80,
};

static int refuse_gid(const struct in6_addr *gid, int err)
{
	const struct sn_settings *settings = &sn_config.settings;

	if (sn_settings_verbosity(settings) != SN_QUIET)
		sn_report(settings->log,
			  "rdma_cm: no port has the GID %s of this AF_IB address; `ibv_devinfo -v` "
			  "shows a port's GID",
			  sn_addr_text(gid).text);
	return err;
}

/* Convert @from to *@to. Returns 0, or @err if it is an AF_IB address that no port can have. */
static int convert_address(struct sn_ucma_command *command, const void *from,
			   struct sockaddr_in6 *to, int err)
{
	struct sn_cm_address address = sn_cm_wildcard_address(AF_INET);
	struct sockaddr_ib ib;
	struct in6_addr gid;

	memcpy(&ib, from, sizeof(ib));
	memcpy(to, from, sizeof(*to));
	if (ib.sib_family != AF_IB)
		return 0;
	memcpy(&gid, &ib.sib_addr, sizeof(gid));
	if (IN6_IS_ADDR_LOOPBACK(&gid))
		gid = sn_interfaces_gid(&sn_config.devices[0], 0).addr;
	if (!IN6_IS_ADDR_UNSPECIFIED(&gid) && !sn_addr_of_port_gid(&gid, &address.ip))
		return refuse_gid(&gid, err);
	address.port = be64toh(ib.sib_sid) & PORT_MASK;
	command->ib_service = (be64toh(ib.sib_sid) & ~(uint64_t)PORT_MASK) | IP_SERVICE_BIT;
	*to = sn_ucma_write_address(&address);
	return 0;
}

static void set_header(struct sn_ucma_command *command, uint32_t cmd, size_t len_bytes)
{
	command->header.cmd = cmd;
	command->header.in = len_bytes;
}

static int convert_bind(struct sn_ucma_command *command)
{
	struct rdma_ucm_bind_ip bind = { .id = command->bind_any.id };
	int err = convert_address(command, &command->bind_any.addr, &bind.addr, EADDRNOTAVAIL);

	command->bind = bind;
	set_header(command, RDMA_USER_CM_CMD_BIND_IP, sizeof(bind));
	return err;
}

static int convert_resolve(struct sn_ucma_command *command)
{
	const struct rdma_ucm_resolve_addr *any = &command->resolve_any;
	struct rdma_ucm_resolve_ip resolve = { .id = any->id, .timeout_ms = any->timeout_ms };
	int err = convert_address(command, &any->src_addr, &resolve.src_addr, EADDRNOTAVAIL);

	if (!err)
		err = convert_address(command, &any->dst_addr, &resolve.dst_addr, ENODEV);
	command->resolve = resolve;
	set_header(command, RDMA_USER_CM_CMD_RESOLVE_IP, sizeof(resolve));
	return err;
}

/* An AF_IB group keeps its multicast GID, in the place of an IPv6 address. */
static int convert_join(struct sn_ucma_command *command)
{
	const struct rdma_ucm_join_mcast *any = &command->join_any;
	struct rdma_ucm_join_ip_mcast join = { .response = any->response,
					       .uid = any->uid,
					       .id = any->id };
	struct sockaddr_ib ib;

	memcpy(&ib, &any->addr, sizeof(ib));
	memcpy(&join.addr, &any->addr, sizeof(join.addr));
	if (ib.sib_family == AF_IB) {
		join.addr = (struct sockaddr_in6){ .sin6_family = AF_INET6 };
		memcpy(&join.addr.sin6_addr, &ib.sib_addr, sizeof(ib.sib_addr));
		command->ib_service = IP_SERVICE_BIT;
	}
	command->join = join;
	set_header(command, RDMA_USER_CM_CMD_JOIN_IP_MCAST, sizeof(join));
	return 0;
}

int sn_ucma_convert_to_ip_command(struct sn_ucma_command *command)
{
	switch (command->header.cmd) {
	case RDMA_USER_CM_CMD_CREATE_ID:
		command->is_ib_space = command->create.ps == SPACE_IB;
		if (command->is_ib_space)
			command->create.ps =
				command->create.qp_type == IBV_QPT_UD ? SN_SPACE_UDP : SN_SPACE_TCP;
		return 0;
	case RDMA_USER_CM_CMD_BIND:
		return convert_bind(command);
	case RDMA_USER_CM_CMD_RESOLVE_ADDR:
		return convert_resolve(command);
	case RDMA_USER_CM_CMD_JOIN_MCAST:
		return convert_join(command);
	default:
		return 0;
	}
}

static uint64_t service_id_of(const struct sn_ucma_id *id, uint16_t port)
{
	return id->ib_service > IP_SERVICE_BIT ? id->ib_service | port
					       : sn_cm_service_id(id->core.space, port);
}

static uint16_t write_ib_address(void *to, const struct sn_ucma_id *id, struct in6_addr gid,
				 uint16_t port)
{
	struct sockaddr_ib ib = { .sib_family = AF_IB,
				  .sib_pkey = htobe16(sn_cm_pkey(&id->core)),
				  .sib_sid = htobe64(service_id_of(id, port)),
				  .sib_sid_mask = UINT64_MAX };

	if (id->core.on_device)
		memcpy(&ib.sib_addr, &gid, sizeof(gid));
	memcpy(to, &ib, sizeof(ib));
	return sizeof(ib);
}

static uint16_t write_ip_address(void *to, const struct sn_cm_address *address)
{
	struct sockaddr_in6 ip = sn_ucma_write_address(address);

	memcpy(to, &ip, sizeof(ip));
	if (!address->family)
		return 0;
	return address->family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(ip);
}

void sn_ucma_write_addresses(struct rdma_ucm_query_addr_resp *response, const struct sn_ucma_id *id,
			     bool as_gids)
{
	const struct sn_cm_id *core = &id->core;
	struct rdma_ucm_query_route_resp route = sn_ucma_write_route(core);

	*response = (struct rdma_ucm_query_addr_resp){ .node_guid = route.node_guid,
						       .port_num = route.port_num,
						       .pkey = route.ib_route[0].pkey,
						       .ibdev_index = route.ibdev_index };
	if (as_gids || id->ib_service) {
		response->src_size =
			write_ib_address(&response->src_addr, id, sn_cm_sgid(core), core->src.port);
		response->dst_size =
			write_ib_address(&response->dst_addr, id, sn_cm_dgid(core), core->dst.port);
	} else {
		response->src_size = write_ip_address(&response->src_addr, &core->src);
		response->dst_size = write_ip_address(&response->dst_addr, &core->dst);
	}
}

bool sn_ucma_write_path_record(struct ib_path_rec_data *data, const struct sn_ucma_id *id)
{
	struct rdma_ucm_query_route_resp route = sn_ucma_write_route(&id->core);
	const struct ib_user_path_rec *path = &route.ib_route[0];
	struct ibv_path_record record = {
		.service_id = htobe64(service_id_of(id, id->core.dst.port)),
		.dlid = path->dlid,
		.slid = path->slid,
		.flowlabel_hoplimit = htobe32(path->hop_limit),
		.tclass = path->traffic_class,
		.reversible_numpath = REVERSIBLE | path->numb_path,
		.pkey = path->pkey,
		.mtu = path->mtu_selector << SELECTOR_SHIFT | path->mtu,
		.rate = path->rate_selector << SELECTOR_SHIFT | IBV_RATE_100_GBPS,
		.packetlifetime =
			path->packet_life_time_selector << SELECTOR_SHIFT | path->packet_life_time,
	};

	memcpy(&record.dgid, path->dgid, sizeof(record.dgid));
	memcpy(&record.sgid, path->sgid, sizeof(record.sgid));
	*data = (struct ib_path_rec_data){ .flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY |
						    IBV_PATH_FLAG_BIDIRECTIONAL };
	memcpy(data->path_rec, &record, sizeof(record));
	return route.num_paths;
}

void sn_ucma_split_private_data(struct sn_cm_message *request)
{
	uint8_t *data = request->private_data;

	if (request->private_bytes > SN_CM_IP_HEADER_BYTES + sn_cm_private_limit(SN_CM_REQ))
		return;
	memcpy(request->ib_private_data, data, SN_CM_IP_HEADER_BYTES);
	request->private_bytes -= sn_min(request->private_bytes, SN_CM_IP_HEADER_BYTES);
	memmove(data, data + SN_CM_IP_HEADER_BYTES, request->private_bytes);
}

void sn_ucma_join_private_data(struct rdma_ucm_conn_param *param,
			       const struct sn_cm_message *request)
{
	memcpy(mempcpy(param->private_data, request->ib_private_data, SN_CM_IP_HEADER_BYTES),
	       request->private_data, request->private_bytes);
	param->private_data_len = SN_CM_IP_HEADER_BYTES + request->private_bytes;
}
