/* Which call of librdmacm a command belongs to, and how an injected failure reaches the program. */
#include <errno.h>

#include "verbs_provider/call_check.h"
#include "verbs_provider/ucma/command.h"

/* Return the call that writes @command, or SN_CALLS if the command is never failed. */
static enum sn_call call_of_command(const struct sn_ucma_command *command)
{
	switch (command->header.cmd) {
	case RDMA_USER_CM_CMD_CREATE_ID:
		return SN_CALL_CM_CREATE_ID;
	case RDMA_USER_CM_CMD_DESTROY_ID:
		return SN_CALL_CM_DESTROY_ID;
	case RDMA_USER_CM_CMD_MIGRATE_ID:
		return SN_CALL_CM_MIGRATE_ID;
	case RDMA_USER_CM_CMD_SET_OPTION:
		return SN_CALL_CM_SET_OPTION;
	case RDMA_USER_CM_CMD_BIND_IP:
		return SN_CALL_CM_BIND_ADDR;
	case RDMA_USER_CM_CMD_RESOLVE_IP:
		return SN_CALL_CM_RESOLVE_ADDR;
	case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
		return SN_CALL_CM_RESOLVE_ROUTE;
	case RDMA_USER_CM_CMD_INIT_QP_ATTR:
		return SN_CALL_CM_INIT_QP_ATTR;
	case RDMA_USER_CM_CMD_LISTEN:
		return SN_CALL_CM_LISTEN;
	case RDMA_USER_CM_CMD_CONNECT:
		return SN_CALL_CM_CONNECT;
	case RDMA_USER_CM_CMD_ACCEPT:
		return command->accept.conn_param.valid ? SN_CALL_CM_ACCEPT : SN_CALL_CM_ESTABLISH;
	case RDMA_USER_CM_CMD_REJECT:
		return SN_CALL_CM_REJECT;
	case RDMA_USER_CM_CMD_NOTIFY:
		return SN_CALL_CM_NOTIFY;
	case RDMA_USER_CM_CMD_DISCONNECT:
		return SN_CALL_CM_DISCONNECT;
	case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
		return SN_CALL_CM_JOIN_MULTICAST;
	default:
		return SN_CALLS;
	}
}

/* A bind or a resolve belongs to the device that it is about to move the id to. */
static struct sn_device *device_of_command(const struct sn_ucma_command *command, enum sn_call call)
{
	if (!command->id || call == SN_CALL_CM_BIND_ADDR || call == SN_CALL_CM_RESOLVE_ADDR)
		return command->channel->devices[command->device_index];
	return sn_device_of_nic(command->id->core.nic);
}

/* Return the event by which Linux reports that @call has timed out, or -1 if it waits for nothing.
 */
static int timeout_event_of(enum sn_call call)
{
	switch (call) {
	case SN_CALL_CM_RESOLVE_ADDR:
		return SN_CM_EVENT_ADDR_ERROR;
	case SN_CALL_CM_RESOLVE_ROUTE:
		return SN_CM_EVENT_ROUTE_ERROR;
	case SN_CALL_CM_CONNECT:
		return SN_CM_EVENT_UNREACHABLE;
	default:
		return -1;
	}
}

int sn_ucma_check_command(struct sn_ucma_command *command, bool *has_failed_by_event)
{
	enum sn_call call = call_of_command(command);

	if (call == SN_CALLS || (command->id && !(command->id->sides & SN_UCMA_OURS)))
		return 0;

	int err = sn_call_check_from(device_of_command(command, call), call, &command->caller);

	if (err != ETIMEDOUT || timeout_event_of(call) < 0)
		return err;
	*has_failed_by_event = true;
	return sn_ucma_event_add(command->id, timeout_event_of(call), -err) ? 0 : ENOMEM;
}

bool sn_ucma_has_call_rules(const struct sn_ucma_channel *channel)
{
	/* Entering a device takes any new rules of `softnic fault`. */
	if (!sn_ucma_is_inherited(channel)) {
		sn_ucma_enter_devices(channel);
		sn_ucma_leave_devices(channel);
	}
	return sn_process_rules_have(SN_FAULT_FAIL_CALL);
}
