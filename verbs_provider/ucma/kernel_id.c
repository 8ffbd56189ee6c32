/*
 * Real devices stay usable beside softnic's. If the kernel has an rdma_cm, each new id also gets an
 * id there, its kernel id. The kernel serves an id whose address belongs to a real device, unless
 * --netdev names that interface. softnic serves an id with any other address, and a wildcard
 * listens on both.
 */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softnic/device/interfaces.h"
#include "softnic/host/addresses.h"
#include "verbs_provider/ops.h"
#include "verbs_provider/ucma/command.h"
#include "verbs_provider/ucma/convert.h"

enum {
	BOTH_SIDES = SN_UCMA_OURS | SN_UCMA_KERNELS
};

int sn_ucma_forward_to_kernel(const struct sn_ucma_command *command)
{
	struct sn_ucma_command copy = *command;

	if (command->channel->kernel_fd < 0)
		return ENOENT;
	if (command->header.cmd == RDMA_USER_CM_CMD_MIGRATE_ID) {
		const struct sn_ucma_channel *from = sn_ucma_find_channel((int)command->migrate.fd);

		copy.migrate.fd = from ? from->kernel_fd : -1;
	}
	return syscall(SYS_write, command->channel->kernel_fd, &copy,
		       sizeof(copy.header) + copy.header.in) < 0
		       ? errno
		       : 0;
}

static int kernel_create_id(struct sn_ucma_channel *channel, uint16_t space, uint64_t uid,
			    uint32_t *handle)
{
	return sn_ucma_forward_to_kernel(&(struct sn_ucma_command){
		.header = { RDMA_USER_CM_CMD_CREATE_ID, sizeof(struct rdma_ucm_create_id),
			    sizeof(*handle) },
		.create = { .uid = uid, .response = (uintptr_t)handle, .ps = space },
		.channel = channel });
}

static int kernel_destroy_id(struct sn_ucma_channel *channel, uint32_t handle, uint32_t *reported)
{
	return sn_ucma_forward_to_kernel(&(struct sn_ucma_command){
		.header = { RDMA_USER_CM_CMD_DESTROY_ID, sizeof(struct rdma_ucm_destroy_id),
			    sizeof(*reported) },
		.destroy = { .response = (uintptr_t)reported, .id = handle },
		.channel = channel });
}

static int kernel_bind_id(struct sn_ucma_channel *channel, uint32_t handle,
			  struct sockaddr_in6 address)
{
	return sn_ucma_forward_to_kernel(&(struct sn_ucma_command){
		.header = { RDMA_USER_CM_CMD_BIND_IP, sizeof(struct rdma_ucm_bind_ip), 0 },
		.bind = { .addr = address, .id = handle },
		.channel = channel });
}

void sn_ucma_create_kernel_id(struct sn_ucma_command *command)
{
	struct sn_ucma_id *id = command->id;

	id->has_kernel_id = !kernel_create_id(command->channel, command->create.ps, id->uid,
					      &id->kernel_handle);
	if (id->has_kernel_id)
		id->sides = BOTH_SIDES;
}

static int forward_to_kernel_id(struct sn_ucma_command *command)
{
	uint32_t handle = *command->handle;

	*command->handle = command->id->kernel_handle;

	int err = sn_ucma_forward_to_kernel(command);

	*command->handle = handle;
	return err;
}

static bool is_named_by_netdev(const struct sn_cm_address *address)
{
	return sn_config.settings.netdev_count &&
	       sn_find_address_owner(&sn_config, &address->ip, address->scope_id);
}

/* Find who serves @address. A kernel id can bind to it only if a real device has it. */
static unsigned int side_of_address(const struct sn_ucma_command *command,
				    struct sn_cm_address address)
{
	uint32_t scratch = 0, reported;

	if (!address.family || sn_addr_is_loopback(&address.ip) || is_named_by_netdev(&address) ||
	    kernel_create_id(command->channel, SN_SPACE_TCP, 0, &scratch))
		return SN_UCMA_OURS;
	address.port = 0;

	int err = kernel_bind_id(command->channel, scratch, sn_ucma_write_address(&address));

	kernel_destroy_id(command->channel, scratch, &reported);
	return err ? SN_UCMA_OURS : SN_UCMA_KERNELS;
}

/*
 * Return the source address that the host's routes give for @to. Its family is 0 without a route.
 */
static struct sn_cm_address source_towards(const struct sockaddr_in6 *to)
{
	struct sn_cm_address dst = sn_ucma_read_address(to), src = dst;

	if (sn_find_source_address(&dst.ip, dst.scope_id, &src.ip))
		src.family = 0;
	return src;
}

static unsigned int sides_after_command(const struct sn_ucma_command *command)
{
	bool binds = command->header.cmd == RDMA_USER_CM_CMD_BIND_IP;
	struct sn_cm_address src =
		sn_ucma_read_address(binds ? &command->bind.addr : &command->resolve.src_addr);

	if (!binds && command->header.cmd != RDMA_USER_CM_CMD_RESOLVE_IP)
		return BOTH_SIDES;
	if (src.family && !sn_addr_is_unspecified(&src.ip))
		return side_of_address(command, src);
	return binds ? BOTH_SIDES
		     : side_of_address(command, source_towards(&command->resolve.dst_addr));
}

/* Run a bind or a listen in the kernel, and bind our id to the address and the port that it got. */
static int bind_wildcard_on_both_sides(struct sn_ucma_command *command)
{
	struct rdma_ucm_query_route_resp route = { 0 };
	struct sn_ucma_id *id = command->id;
	int err = forward_to_kernel_id(command);

	if (!err)
		err = sn_ucma_forward_to_kernel(&(struct sn_ucma_command){
			.header = { RDMA_USER_CM_CMD_QUERY_ROUTE, sizeof(struct rdma_ucm_query),
				    sizeof(route) },
			.query = { .response = (uintptr_t)&route, .id = id->kernel_handle },
			.channel = command->channel });
	if (err)
		return err;

	struct sn_cm_address address = sn_ucma_read_address(&route.src_addr);

	return id->core.state == SN_CM_IDLE ? sn_cm_bind(&id->core, &address) : 0;
}

/*
 * Both commands answer with a count of events. Save the kernel's, to which the handler adds ours.
 */
static int migrate_or_destroy(struct sn_ucma_command *command)
{
	struct sn_ucma_command copy = *command;

	if (command->header.cmd == RDMA_USER_CM_CMD_DESTROY_ID)
		return kernel_destroy_id(command->channel, command->id->kernel_handle,
					 &command->kernel_events_reported);
	copy.migrate.id = command->id->kernel_handle;
	copy.migrate.response = (uintptr_t)&command->kernel_events_reported;
	return sn_ucma_forward_to_kernel(&copy);
}

int sn_ucma_run_on_kernel_id(struct sn_ucma_command *command, bool *is_also_ours)
{
	struct sn_ucma_id *id = command->id;
	uint32_t cmd = command->header.cmd;
	unsigned int sides = id->sides == BOTH_SIDES ? sides_after_command(command) : id->sides;
	int err = 0;

	if (cmd == RDMA_USER_CM_CMD_DESTROY_ID || cmd == RDMA_USER_CM_CMD_MIGRATE_ID)
		return migrate_or_destroy(command);
	*is_also_ours = sides & SN_UCMA_OURS;
	if (sides == BOTH_SIDES &&
	    (cmd == RDMA_USER_CM_CMD_BIND_IP || cmd == RDMA_USER_CM_CMD_LISTEN)) {
		*is_also_ours = cmd == RDMA_USER_CM_CMD_LISTEN;
		err = bind_wildcard_on_both_sides(command);
	} else if (sides == SN_UCMA_KERNELS ||
		   (sides == BOTH_SIDES && cmd == RDMA_USER_CM_CMD_SET_OPTION)) {
		err = forward_to_kernel_id(command);
	}
	if (!err)
		id->sides = sides;
	return err;
}
