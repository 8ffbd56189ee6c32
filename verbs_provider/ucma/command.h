/* One command of librdmacm's, on its way to our connection manager, to the kernel's, or to both. */
#ifndef VERBS_PROVIDER_UCMA_COMMAND_H
#define VERBS_PROVIDER_UCMA_COMMAND_H

#include "verbs_provider/ucma/channel.h"

/* Newer than some of the kernel headers that we build with. */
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
	/* As it was written. What an older library leaves out is zero. */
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
	};

	struct sn_ucma_channel *channel;
	struct sn_ucma_id *id;
	uint32_t *handle; /* in the body above; NULL for a command that has none */
	uint32_t kernel_events_reported;
	unsigned int device_index; /* of the device that the command binds or routes its id to */
};

struct sn_ucma_handler {
	/* Called with both locks. Returns 0 or an errno. */
	int (*run)(struct sn_ucma_command *command);
	size_t handle_at; /* in struct sn_ucma_command, or 0 */
};

extern const struct sn_ucma_handler sn_ucma_handlers[SN_UCMA_COMMANDS];

/* Pass @command to the kernel as it is. Returns 0 or an errno. */
int sn_ucma_forward(const struct sn_ucma_command *command);

/* Give a new id a twin in the kernel, if that has an rdma_cm. */
void sn_ucma_create_kernel_id(struct sn_ucma_command *command);

/*
 * Let the twin of the command's id do its part, and settle whose the id is once it has an address.
 * Returns 0 or an errno, and in @ours_too whether our side still has to run the command.
 */
int sn_ucma_run_kernel_id(struct sn_ucma_command *command, bool *ours_too);

#endif
