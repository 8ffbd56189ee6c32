/* The handler of each command, which calls the connection manager and writes the response. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "softnic/device/device.h"
#include "softnic/device/interfaces.h"
#include "verbs_provider/ucma/af_ib.h"
#include "verbs_provider/ucma/command.h"
#include "verbs_provider/ucma/convert.h"

enum {
	MAX_BACKLOG = 1024,
	MAX_MCASTS_PER_ID = SN_UCMA_OUR_HANDLE / SN_REGISTRY_RECORDS,
	FIRST_USER_PORT = 1024,
	MAX_ACK_TIMEOUT = 31,
	QUERY_ADDR = 0,
	QUERY_PATH = 1,
	QUERY_GID = 2,
	EVENT_USER = 18,
	EVENT_INTERNAL = 19,
};

/* Copy @response to the library's buffer, which is shorter in an older library. Returns 0. */
static int write_response(const struct sn_ucma_command *command, uint64_t response_addr,
			  const void *response, size_t len_bytes)
{
	memcpy((void *)(uintptr_t)response_addr, response, sn_min(len_bytes, command->header.out));
	return 0;
}

static int write_response_u32(const struct sn_ucma_command *command, uint64_t response_addr,
			      uint32_t number)
{
	return write_response(command, response_addr, &number, sizeof(number));
}

static struct sn_nic *nic_of(const struct sn_ucma_command *command)
{
	return command->id ? command->id->core.nic : &command->channel->devices[0]->nic;
}

static int create_id(struct sn_ucma_command *command)
{
	command->id = sn_ucma_id_new(command->channel, nic_of(command), command->create.ps);
	if (!command->id)
		return errno;
	command->id->uid = command->create.uid;
	command->id->core.is_ib_space = command->is_ib_space;
	sn_ucma_create_kernel_id(command);
	return write_response_u32(command, command->create.response, command->id->handle);
}

static int destroy_id(struct sn_ucma_command *command)
{
	uint32_t reported = command->id->events_reported + command->kernel_events_reported;

	sn_ucma_id_free(command->id);
	return write_response_u32(command, command->destroy.response, reported);
}

static int migrate_id(struct sn_ucma_command *command)
{
	sn_ucma_id_migrate(command->id, command->channel);
	return write_response_u32(command, command->migrate.response,
				  command->id->events_reported + command->kernel_events_reported);
}

static int check_privileged_port(const struct sn_ucma_command *command,
				 const struct sn_cm_address *address)
{
	if (address->port && address->port < FIRST_USER_PORT && geteuid())
		return sn_refuse(nic_of(command), EACCES,
				 "rdma_cm: port %u is below %d, and needs root", address->port,
				 FIRST_USER_PORT);
	return 0;
}

static int bind_ip(struct sn_ucma_command *command)
{
	struct sn_cm_address address = sn_ucma_read_address(&command->bind.addr);
	int err = address.family ? check_privileged_port(command, &address) : EINVAL;

	if (!err)
		err = sn_ucma_move_to_chosen_device(command);
	if (!err)
		err = sn_cm_bind(&command->id->core, &address);
	if (!err)
		command->id->ib_service = command->ib_service;
	return err;
}

static int resolve_ip(struct sn_ucma_command *command)
{
	struct sn_cm_address src = sn_ucma_read_address(&command->resolve.src_addr);
	struct sn_cm_address dst = sn_ucma_read_address(&command->resolve.dst_addr);
	int err = dst.family ? check_privileged_port(command, &src) : EINVAL;

	if (!err)
		err = sn_ucma_move_to_chosen_device(command);
	if (!err)
		err = sn_cm_resolve_address(&command->id->core, &src, &dst,
					    command->resolve.timeout_ms * SN_MS_NS);
	if (!err)
		command->id->ib_service = command->ib_service;
	return err;
}

static int resolve_route(struct sn_ucma_command *command)
{
	return sn_cm_resolve_route(&command->id->core);
}

/*
 * librdmacm sends this command whenever an id has got a device. The program may then look the id's
 * GID up in the port's table, as ibv_create_ah_from_wc() does.
 */
static int query_route(struct sn_ucma_command *command)
{
	const struct sn_cm_id *id = &command->id->core;
	struct rdma_ucm_query_route_resp route = sn_ucma_write_route(id);

	if (id->on_device)
		sn_interfaces_list_gid(sn_device_of_nic(id->nic)->config, &id->src.ip);
	return write_response(command, command->query.response, &route, sizeof(route));
}

static int query_path(struct sn_ucma_command *command)
{
	struct {
		uint32_t path_count, reserved;
		struct ib_path_rec_data path;
	} response = { 0 };

	response.path_count = sn_ucma_write_path_record(&response.path, command->id);
	return write_response(command, command->query.response, &response, sizeof(response));
}

static int query_id(struct sn_ucma_command *command)
{
	struct rdma_ucm_query_addr_resp response;
	uint32_t option = command->query.option;

	if (option == QUERY_PATH)
		return query_path(command);
	if (option != QUERY_ADDR && option != QUERY_GID)
		return ENOSYS;
	sn_ucma_write_addresses(&response, command->id, option == QUERY_GID);
	return write_response(command, command->query.response, &response, sizeof(response));
}

static int connect_id(struct sn_ucma_command *command)
{
	struct sn_cm_message conn_param = sn_ucma_read_conn_param(&command->connect.conn_param);

	if (command->id->ib_service && !sn_cm_is_datagram(&command->id->core))
		sn_ucma_split_private_data(&conn_param);
	return sn_cm_connect(&command->id->core, &conn_param);
}

static int listen_id(struct sn_ucma_command *command)
{
	uint32_t backlog = command->listen.backlog;

	command->id->backlog_left = backlog && backlog < MAX_BACKLOG ? backlog : MAX_BACKLOG;

	/* A bind or a resolve that failed may have left the id on another device. */
	int err = sn_ucma_move_to_chosen_device(command);

	return err ? err : sn_ucma_id_listen(command->id);
}

/* The active side sends ACCEPT too, without parameters, to say that its QP is ready. */
static int accept_id(struct sn_ucma_command *command)
{
	struct sn_cm_message conn_param = sn_ucma_read_conn_param(&command->accept.conn_param);

	if (!command->accept.conn_param.valid)
		return sn_cm_establish(&command->id->core);

	int err = sn_cm_accept(&command->id->core, &conn_param);

	if (!err)
		command->id->uid = command->accept.uid;
	return err;
}

static int reject_id(struct sn_ucma_command *command)
{
	const struct rdma_ucm_reject *reject = &command->reject;
	struct sn_cm_message conn_param =
		sn_ucma_read_private_data(reject->private_data, reject->private_data_len);

	conn_param.reason = reject->reason;
	return sn_cm_reject(&command->id->core, &conn_param);
}

static int disconnect_id(struct sn_ucma_command *command)
{
	return sn_cm_disconnect(&command->id->core);
}

static int init_qp_attr(struct sn_ucma_command *command)
{
	struct ibv_qp_attr attr;
	unsigned int mask = 0;
	int err = sn_cm_qp_attr(&command->id->core, command->qp_attr.qp_state, &attr, &mask);

	if (err)
		return err;

	struct ib_uverbs_qp_attr response = sn_ucma_write_qp_attr(&attr, mask);

	return write_response(command, command->qp_attr.response, &response, sizeof(response));
}

static int get_event(struct sn_ucma_command *command)
{
	struct sn_list *events = &command->channel->events;

	if (sn_list_is_empty(events))
		return EAGAIN;

	struct sn_ucma_event *event = sn_container_of(events->next, struct sn_ucma_event, node);

	write_response(command, command->get_event.response, &event->response,
		       sizeof(event->response));
	event->id->events_reported++;
	if (event->mcast)
		event->mcast->events_reported++;
	if (event->request)
		event->id->backlog_left++;
	sn_ucma_event_free(event);
	return 0;
}

static int set_option(struct sn_ucma_command *command)
{
	const struct rdma_ucm_set_option *option = &command->option;
	const void *value = (const void *)(uintptr_t)option->optval;
	bool is_flag = option->optname == RDMA_OPTION_ID_REUSEADDR ||
		       option->optname == RDMA_OPTION_ID_AFONLY;
	size_t len_bytes = is_flag ? sizeof(int) : sizeof(uint8_t);
	struct sn_cm_id *id = &command->id->core;

	if (option->level != RDMA_OPTION_ID || option->optname > RDMA_OPTION_ID_ACK_TIMEOUT)
		return sn_refuse(id->nic, ENOSYS,
				 "rdma_set_option: there is no option %u at level %u",
				 option->optname, option->level);
	if (option->optlen != len_bytes || !value)
		return sn_refuse(id->nic, EINVAL,
				 "rdma_set_option: optlen is %u; option %u takes %s",
				 option->optlen, option->optname, is_flag ? "an int" : "a uint8_t");
	if (option->optname == RDMA_OPTION_ID_REUSEADDR)
		return sn_cm_set_reuseaddr(id, *(const int *)value);
	if (option->optname == RDMA_OPTION_ID_AFONLY)
		return sn_cm_set_afonly(id, *(const int *)value);
	if (option->optname == RDMA_OPTION_ID_TOS) {
		id->tos = *(const uint8_t *)value;
		return 0;
	}
	if (sn_cm_is_datagram(id))
		return sn_refuse(id->nic, EINVAL, "rdma_set_option: only RC has an ACK timeout");
	id->ack_timeout = sn_min(*(const uint8_t *)value, MAX_ACK_TIMEOUT);
	id->has_ack_timeout = true;
	return 0;
}

static int notify_id(struct sn_ucma_command *command)
{
	if (command->notify.event != IBV_EVENT_COMM_EST)
		return sn_refuse(nic_of(command), EINVAL,
				 "rdma_notify takes only IBV_EVENT_COMM_EST");
	return sn_cm_notify_established(&command->id->core);
}

static struct sn_ucma_mcast *find_mcast(const struct sn_ucma_id *id, uint32_t handle)
{
	sn_list_for_each(node, &id->mcast_groups)
		if (sn_container_of(node, struct sn_ucma_mcast, node)->handle == handle)
			return sn_container_of(node, struct sn_ucma_mcast, node);
	return NULL;
}

/* Returns 0 if the id has no handle left. */
static uint32_t new_mcast_handle(struct sn_ucma_id *id)
{
	for (int tries = 0; tries < MAX_MCASTS_PER_ID; tries++) {
		uint32_t handle = SN_UCMA_OUR_HANDLE | id->handle |
				  id->join_count++ % MAX_MCASTS_PER_ID * SN_REGISTRY_RECORDS;

		if (id->join_count <= MAX_MCASTS_PER_ID || !find_mcast(id, handle))
			return handle;
	}
	return 0;
}

static int join_mcast(struct sn_ucma_command *command)
{
	struct sn_cm_address address = sn_ucma_read_address(&command->join.addr);
	struct sn_ucma_id *id = command->id;
	struct ibv_ah_attr path;

	if (command->ib_service)
		address.family = AF_IB;

	int err = sn_cm_find_mcast_path(&id->core, &address, &path);

	if (err)
		return err;

	uint32_t handle = new_mcast_handle(id);

	if (!handle)
		return sn_refuse(id->core.nic, ENOMEM,
				 "rdma_join_multicast: the id is in %d groups, which is the limit",
				 MAX_MCASTS_PER_ID);

	struct sn_ucma_mcast *mcast = malloc(sizeof(*mcast));
	struct sn_ucma_event *event =
		mcast ? sn_ucma_event_add(id, SN_CM_EVENT_MULTICAST_JOIN, 0) : NULL;

	if (!event) {
		free(mcast);
		return ENOMEM;
	}
	*mcast = (struct sn_ucma_mcast){ .handle = handle };
	sn_list_init(&mcast->node);
	sn_list_append(&id->mcast_groups, &mcast->node);
	event->mcast = mcast;
	mcast->join_event = event;
	event->response.uid = command->join.uid;
	event->response.id = mcast->handle;
	event->response.param.ud = (struct rdma_ucm_ud_param){
		.qp_num = SN_24_BITS, .qkey = id->core.qp.qkey, .ah_attr = sn_ucma_write_path(&path)
	};
	return write_response_u32(command, command->join.response, mcast->handle);
}

static int leave_mcast(struct sn_ucma_command *command)
{
	struct sn_ucma_id *id = sn_ucma_id_find_by_low_bits(command->channel, command->destroy.id);
	struct sn_ucma_mcast *mcast = id ? find_mcast(id, command->destroy.id) : NULL;

	if (!mcast)
		return sn_ucma_forward_to_kernel(command);
	if (mcast->join_event)
		sn_ucma_event_free(mcast->join_event);
	write_response_u32(command, command->destroy.response, mcast->events_reported);
	sn_list_remove(&mcast->node);
	free(mcast);
	return 0;
}

static int write_event(struct sn_ucma_command *command)
{
	const struct sn_ucma_write_event *written = &command->write_event;

	if (written->event != EVENT_USER && written->event != EVENT_INTERNAL)
		return sn_refuse(nic_of(command), EINVAL,
				 "rdma_write_cm_event takes only RDMA_CM_EVENT_USER");

	struct sn_ucma_event *event =
		sn_ucma_event_add(command->id, written->event, (int)written->status);

	if (event)
		memcpy(&event->response.param, &written->arg, sizeof(written->arg));
	return event ? 0 : ENOMEM;
}

#define HANDLE_AT(member) offsetof(struct sn_ucma_command, member)

/* The missing commands are for AF_IB. They have been converted, or librdmacm avoids them. */
const struct sn_ucma_handler sn_ucma_handlers[SN_UCMA_COMMANDS] = {
	[RDMA_USER_CM_CMD_CREATE_ID] = { create_id, 0 },
	[RDMA_USER_CM_CMD_DESTROY_ID] = { destroy_id, HANDLE_AT(destroy.id) },
	[RDMA_USER_CM_CMD_BIND_IP] = { bind_ip, HANDLE_AT(bind.id) },
	[RDMA_USER_CM_CMD_RESOLVE_IP] = { resolve_ip, HANDLE_AT(resolve.id) },
	[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = { resolve_route, HANDLE_AT(resolve_route.id) },
	[RDMA_USER_CM_CMD_QUERY_ROUTE] = { query_route, HANDLE_AT(query.id) },
	[RDMA_USER_CM_CMD_QUERY] = { query_id, HANDLE_AT(query.id) },
	[RDMA_USER_CM_CMD_CONNECT] = { connect_id, HANDLE_AT(connect.id) },
	[RDMA_USER_CM_CMD_LISTEN] = { listen_id, HANDLE_AT(listen.id) },
	[RDMA_USER_CM_CMD_ACCEPT] = { accept_id, HANDLE_AT(accept.id) },
	[RDMA_USER_CM_CMD_REJECT] = { reject_id, HANDLE_AT(reject.id) },
	[RDMA_USER_CM_CMD_DISCONNECT] = { disconnect_id, HANDLE_AT(disconnect.id) },
	[RDMA_USER_CM_CMD_INIT_QP_ATTR] = { init_qp_attr, HANDLE_AT(qp_attr.id) },
	[RDMA_USER_CM_CMD_GET_EVENT] = { get_event, 0 },
	[RDMA_USER_CM_CMD_SET_OPTION] = { set_option, HANDLE_AT(option.id) },
	[RDMA_USER_CM_CMD_NOTIFY] = { notify_id, HANDLE_AT(notify.id) },
	[RDMA_USER_CM_CMD_JOIN_IP_MCAST] = { join_mcast, HANDLE_AT(join.id) },
	[RDMA_USER_CM_CMD_LEAVE_MCAST] = { leave_mcast, 0 },
	[RDMA_USER_CM_CMD_MIGRATE_ID] = { migrate_id, HANDLE_AT(migrate.id) },
	[SN_UCMA_CMD_WRITE_EVENT] = { write_event, HANDLE_AT(write_event.id) },
};
