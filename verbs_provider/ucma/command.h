/*
 * One command of librdmacm. It goes to softnic's connection manager, to the kernel's, or to both.
 */
#ifndef VERBS_PROVIDER_UCMA_COMMAND_H
#define VERBS_PROVIDER_UCMA_COMMAND_H

#include "verbs_provider/caller.h"
#include "verbs_provider/ucma/channel.h"

/* This command is newer than some of the kernel headers that softnic builds with. */
enum {
	SN_UCMA_CMD_WRITE_EVENT = 24,
	SN_UCMA_COMMANDS
};

struct sn_ucma_write_event {
	uint32_t id;
	uint32_t reserved;
	uint32_t event;
	uint32_t status;
	uint64_t arg;
	uint8_t room[sizeof(struct rdma_ucm_ud_param)];
};

struct sn_ucma_command {
	/* The bytes that librdmacm wrote. Fields that an older library leaves out are zero. */
	struct rdma_ucm_cmd_hdr header;
	union {
		struct rdma_ucm_create_id create;
		struct rdma_ucm_destroy_id destroy;
		struct rdma_ucm_bind_ip bind;
		struct rdma_ucm_resolve_ip resolve;
		struct rdma_ucm_resolve_route resolve_route;
		struct rdma_ucm_query query;
		struct rdma_ucm_connect connect;
		struct rdma_ucm_listen listen;
		struct rdma_ucm_accept accept;
		struct rdma_ucm_reject reject;
		struct rdma_ucm_disconnect disconnect;
		struct rdma_ucm_init_qp_attr qp_attr;
		struct rdma_ucm_get_event get_event;
		struct rdma_ucm_set_option option;
		struct rdma_ucm_notify notify;
		struct rdma_ucm_join_ip_mcast join;
		struct rdma_ucm_migrate_id migrate;
		struct sn_ucma_write_event write_event;
		/* sn_ucma_convert_to_ip_command() turns these into those above. */
		struct rdma_ucm_bind bind_any;
		struct rdma_ucm_resolve_addr resolve_any;
		struct rdma_ucm_join_mcast join_any;
	};

	struct sn_ucma_channel *channel;
	struct sn_ucma_id *id;
	uint32_t *handle; /* the id's handle in the union above; NULL if the command has none */
	uint32_t kernel_events_reported; /* the kernel id's count, for a destroy or a migrate */
	unsigned int device_index; /* the device that sn_ucma_prepare_devices() chose for the id */
	bool is_ib_space; /* it creates an id of RDMA_PS_IB, which is kept in another port space */
	uint64_t ib_service; /* an AF_IB address's service ID without its port; 0 for an IP address
			      */
	struct sn_caller caller; /* zeroed unless the process has rules for calls */
};

struct sn_ucma_handler {
	/* The caller holds the channels' lock and those of the devices. Returns 0 or an errno. */
	int (*run)(struct sn_ucma_command *command);
	size_t handle_offset; /* of the id's handle in struct sn_ucma_command, or 0 for none */
};

/* The handlers by command number. A command that softnic lacks has no @run. */
extern const struct sn_ucma_handler sn_ucma_handlers[SN_UCMA_COMMANDS];

/*
 * If @command is a bind, a resolve or a listen, choose the device for its id, and open each device
 * that it needs. A wildcard listener needs all. The caller has set the command's id, and holds the
 * channels' lock and the locks of the channel's devices. The devices' locks are released while a
 * device is opened. Returns 0, or the errno of a device that cannot start.
 */
int sn_ucma_prepare_devices(struct sn_ucma_command *command);

/*
 * Move the id of @command to the device that sn_ucma_prepare_devices() chose. The caller holds the
 * locks of the channel's devices. Returns 0 or ENOMEM.
 */
int sn_ucma_move_to_chosen_device(const struct sn_ucma_command *command);

/*
 * Pass @command, which has its id and its devices, through the check of call_check.h. The caller
 * holds the locks of the channel's devices. Returns 0 or an errno. If the failure is one that Linux
 * reports later, this queues its event and sets *@has_failed_by_event; the command must not run.
 */
int sn_ucma_check_command(struct sn_ucma_command *command, bool *has_failed_by_event);

/*
 * Return whether the process has rules for calls, after taking any new ones through the devices of
 * @channel. The caller holds the channels' lock, and no device's lock.
 */
bool sn_ucma_has_call_rules(const struct sn_ucma_channel *channel);

/*
 * Write @command to the kernel's channel, with its handle unchanged. The caller holds the channels'
 * lock. Returns 0, the kernel's errno, or ENOENT if the channel has no kernel side.
 */
int sn_ucma_forward_to_kernel(const struct sn_ucma_command *command);

/*
 * Give the new id of the CREATE_ID @command a kernel id: an id in the kernel's rdma_cm that serves
 * it if a real device has its address. If the kernel makes none, the id is softnic's alone. The
 * caller holds the channels' lock.
 */
void sn_ucma_create_kernel_id(struct sn_ucma_command *command);

/*
 * Run @command on the kernel id of its id, if the kernel has a part in it. A command that gives the
 * id an address also decides whether softnic or the kernel serves the id from then on. The caller
 * holds the channels' lock and the locks of the channel's devices.
 *
 * Returns 0 or an errno. The caller sets *@is_also_ours, and this clears it if softnic's handler
 * must not run.
 */
int sn_ucma_run_on_kernel_id(struct sn_ucma_command *command, bool *is_also_ours);

#endif
