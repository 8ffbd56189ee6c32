/*
 * Which device an id belongs on. An id starts on the first device, and a bind or a resolve moves it
 * to the device that its address or its route picks. If none fits, the id goes to the first device,
 * whose connection manager then explains the failure.
 */
#include "softnic/device/interfaces.h"
#include "verbs_provider/ops.h"
#include "verbs_provider/ucma/command.h"
#include "verbs_provider/ucma/convert.h"

static bool is_resolve(const struct sn_ucma_command *command)
{
	return command->header.cmd == RDMA_USER_CM_CMD_RESOLVE_IP;
}

/* The id's source address, or else the one that @command gives it. The family is 0 for none. */
static struct sn_cm_address source_address(const struct sn_ucma_command *command)
{
	if (command->id->core.state != SN_CM_IDLE)
		return command->id->core.src;
	if (command->header.cmd == RDMA_USER_CM_CMD_LISTEN)
		return (struct sn_cm_address){ 0 };
	return sn_ucma_read_address(is_resolve(command) ? &command->resolve.src_addr
							: &command->bind.addr);
}

static bool is_wildcard(const struct sn_cm_address *address)
{
	return !address->family || sn_addr_is_unspecified(&address->ip);
}

static bool does_source_pick_device(const struct sn_ucma_command *command,
				    const struct sn_cm_address *src)
{
	if (is_wildcard(src))
		return false;
	/* Under --netdev, as in Linux, a loopback source leaves the choice to the destination. */
	if (is_resolve(command) && sn_config.settings.netdev_count)
		return !sn_addr_is_loopback(&src->ip);
	return true;
}

static bool can_change_device(const struct sn_cm_id *id)
{
	return sn_config.device_count > 1 && !id->on_device && id->state <= SN_CM_BOUND;
}

/* Return the index of the device for a bind, a resolve or a listen from the source @src. */
static unsigned int choose_device(const struct sn_ucma_command *command,
				  const struct sn_cm_address *src)
{
	const struct sn_cm_id *id = &command->id->core;
	const struct sn_device_config *device = NULL;

	if (!can_change_device(id))
		return sn_device_of_nic(id->nic)->config->index;
	if (does_source_pick_device(command, src)) {
		device = sn_find_address_owner(&sn_config, &src->ip, src->scope_id);
	} else if (is_resolve(command)) {
		struct sn_cm_address dst = sn_ucma_read_address(&command->resolve.dst_addr);

		device = sn_find_device_towards(&sn_config, &dst.ip, dst.scope_id);
	}
	return device ? device->index : 0;
}

/* Give @channel the devices of @device_mask that it lacks. The caller holds its devices' locks. */
static int open_missing_devices(struct sn_ucma_channel *channel, unsigned int device_mask)
{
	if (!(device_mask & ~sn_ucma_device_mask(channel)))
		return 0;
	/* The command's id stays valid, because freeing it needs the channels' lock. */
	sn_ucma_leave_devices(channel);

	int err = sn_ucma_open_devices(channel, device_mask);

	sn_ucma_enter_devices(channel);
	return err;
}

int sn_ucma_prepare_devices(struct sn_ucma_command *command)
{
	bool is_bind = command->header.cmd == RDMA_USER_CM_CMD_BIND_IP;
	bool is_listen = command->header.cmd == RDMA_USER_CM_CMD_LISTEN;

	if (!(is_bind || is_listen || is_resolve(command)) || !(command->id->sides & SN_UCMA_OURS))
		return 0;
	/* The program may have added an address just now. */
	for (unsigned int i = 0; i < SN_MAX_DEVICES; i++)
		if (command->channel->devices[i])
			sn_device_follow_interfaces(command->channel->devices[i]);

	struct sn_cm_address src = source_address(command);

	command->device_index = choose_device(command, &src);
	/* Only a running device rejects the request that a client sends by the wrong interface. */
	if (is_listen && (is_wildcard(&src) || sn_config.settings.netdev_count))
		return open_missing_devices(command->channel, (1U << sn_config.device_count) - 1);
	return open_missing_devices(command->channel, 1U << command->device_index);
}

int sn_ucma_move_to_chosen_device(const struct sn_ucma_command *command)
{
	struct sn_nic *nic = &command->channel->devices[command->device_index]->nic;

	return nic == command->id->core.nic ? 0 : sn_cm_id_move(&command->id->core, nic);
}
