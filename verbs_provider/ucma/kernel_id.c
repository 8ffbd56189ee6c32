/*
 * Real devices stay usable beside ours. Where the kernel has an rdma_cm, each new id gets a twin
 * there. An address that a real device has makes the id the kernel's, unless --netdev names its
 * interface; any other makes it ours; and a wildcard listens on both.
 */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softnic/host/addresses.h"
#include "verbs_provider/ops.h"
#include "verbs_provider/ucma/command.h"
#include "verbs_provider/ucma/convert.h"

enum {
	BOTH = SN_UCMA_OURS | SN_UCMA_KERNELS
};

int sn_ucma_forward(const struct sn_ucma_command *command)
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

static int create(struct sn_ucma_channel *channel, uint16_t space, uint64_t uid, uint32_t *handle)
{
	return sn_ucma_forward(&(struct sn_ucma_command){
		.header = { RDMA_USER_CM_CMD_CREATE_ID, sizeof(struct rdma_ucm_create_id),
			    sizeof(*handle) },
		.create = { .uid = uid, .response = (uintptr_t)handle, .ps = space },
		.channel = channel });
}

static int destroy(struct sn_ucma_channel *channel, uint32_t handle, uint32_t *reported)
{
	return sn_ucma_forward(&(struct sn_ucma_command){
		.header = { RDMA_USER_CM_CMD_DESTROY_ID, sizeof(struct rdma_ucm_destroy_id),
			    sizeof(*reported) },
		.destroy = { .response = (uintptr_t)reported, .id = handle },
		.channel = channel });
}

static int bind_to(struct sn_ucma_channel *channel, uint32_t handle, struct sockaddr_in6 address)
{
	return sn_ucma_forward(&(struct sn_ucma_command){
		.header = { RDMA_USER_CM_CMD_BIND_IP, sizeof(struct rdma_ucm_bind_ip), 0 },
		.bind = { .addr = address, .id = handle },
		.channel = channel });
}

void sn_ucma_create_kernel_id(struct sn_ucma_command *command)
{
	struct sn_ucma_id *id = command->id;

	id->has_kernel_id =
		!create(command->channel, command->create.ps, id->uid, &id->kernel_handle);
	if (id->has_kernel_id)
		id->sides = BOTH;
}

static int forward_to_kernel_id(struct sn_ucma_command *command)
{
	uint32_t handle = *command->handle;

	*command->handle = command->id->kernel_handle;

	int err = sn_ucma_forward(command);

	*command->handle = handle;
	return err;
}

static bool is_named_by_netdev(const struct sn_cm_address *address)
{
	return sn_config.settings.netdev_count &&
	       sn_find_address_owner(&sn_config, &address->ip, address->scope_id);
}

/* Only a real device lets a scratch id of the kernel's bind to an address. */
static unsigned int side_of(const struct sn_ucma_command *command, struct sn_cm_address address)
{
	uint32_t scratch = 0, reported;

	if (!address.family || sn_addr_is_loopback(&address.ip) || is_named_by_netdev(&address) ||
	    create(command->channel, SN_SPACE_TCP, 0, &scratch))
		return SN_UCMA_OURS;
	address.port = 0;

	int err = bind_to(command->channel, scratch, sn_ucma_write_address(&address));

	destroy(command->channel, scratch, &reported);
	return err ? SN_UCMA_OURS : SN_UCMA_KERNELS;
}

/* The source address that the host's routes give. It has no family if there is no route. */
static struct sn_cm_address source_towards(const struct sockaddr_in6 *to)
{
	struct sn_cm_address dst = sn_ucma_read_address(to), src = dst;

	if (sn_find_source_address(&dst.ip, dst.scope_id, &src.ip))
		src.family = 0;
	return src;
}

static unsigned int side_after(const struct sn_ucma_command *command)
{
	bool binds = command->header.cmd == RDMA_USER_CM_CMD_BIND_IP;
	struct sn_cm_address src =
		sn_ucma_read_address(binds ? &command->bind.addr : &command->resolve.src_addr);

	if (!binds && command->header.cmd != RDMA_USER_CM_CMD_RESOLVE_IP)
		return BOTH;
	if (src.family && !sn_addr_is_unspecified(&src.ip))
		return side_of(command, src);
	return binds ? BOTH : side_of(command, source_towards(&command->resolve.dst_addr));
}

/* The kernel picks a wildcard's port, if the program did not, and our side takes the same. */
static int bind_both(struct sn_ucma_command *command)
{
	struct rdma_ucm_query_route_resp route = { 0 };
	struct sn_ucma_id *id = command->id;
	int err = forward_to_kernel_id(command);

	if (!err)
		err = sn_ucma_forward(&(struct sn_ucma_command){
			.header = { RDMA_USER_CM_CMD_QUERY_ROUTE, sizeof(struct rdma_ucm_query),
				    sizeof(route) },
			.query = { .response = (uintptr_t)&route, .id = id->kernel_handle },
			.channel = command->channel });
	if (err)
		return err;

	struct sn_cm_address address = sn_ucma_read_address(&route.src_addr);

	return id->core.state == SN_CM_IDLE ? sn_cm_bind(&id->core, &address) : 0;
}

/* These two answer with a count of events, to which our side adds its own. */
static int move_or_destroy(struct sn_ucma_command *command)
{
	struct sn_ucma_command copy = *command;

	if (command->header.cmd == RDMA_USER_CM_CMD_DESTROY_ID)
		return destroy(command->channel, command->id->kernel_handle,
			       &command->kernel_events_reported);
	copy.migrate.id = command->id->kernel_handle;
	copy.migrate.response = (uintptr_t)&command->kernel_events_reported;
	return sn_ucma_forward(&copy);
}

int sn_ucma_run_kernel_id(struct sn_ucma_command *command, bool *ours_too)
{
	struct sn_ucma_id *id = command->id;
	uint32_t name = command->header.cmd;
	unsigned int sides = id->sides == BOTH ? side_after(command) : id->sides;
	int err = 0;

	if (name == RDMA_USER_CM_CMD_DESTROY_ID || name == RDMA_USER_CM_CMD_MIGRATE_ID)
		return move_or_destroy(command);
	*ours_too = sides & SN_UCMA_OURS;
	if (sides == BOTH &&
	    (name == RDMA_USER_CM_CMD_BIND_IP || name == RDMA_USER_CM_CMD_LISTEN)) {
		*ours_too = name == RDMA_USER_CM_CMD_LISTEN;
		err = bind_both(command);
	} else if (sides == SN_UCMA_KERNELS ||
		   (sides == BOTH && name == RDMA_USER_CM_CMD_SET_OPTION)) {
		err = forward_to_kernel_id(command);
	}
	if (!err)
		id->sides = sides;
	return err;
}
