#include "verbs_provider/channel.h"

#include <rdma/ib_user_verbs.h>
#include <stdlib.h>
#include <string.h>

struct channel {
	struct sn_list node;
	struct sn_event_pipe pipe;
};

struct create_command {
	struct ib_uverbs_cmd_hdr header;
	struct ib_uverbs_create_comp_channel body;
};

static struct channel *channel_of(struct sn_list *node)
{
	return sn_container_of(node, struct channel, node);
}

static void free_channel(struct channel *channel)
{
	sn_list_remove(&channel->node);
	sn_event_pipe_free(&channel->pipe);
	free(channel);
}

void sn_channels_free(struct sn_context *context)
{
	sn_list_for_each(node, &context->channels)
		free_channel(channel_of(node));
}

struct sn_event_pipe *sn_channel_pipe(struct sn_context *context,
				      const struct ibv_comp_channel *channel)
{
	struct sn_event_pipe *newest = NULL;

	/* A destroyed channel that a forked child keeps open may have had the same number. */
	sn_list_for_each(node, &context->channels)
		if (channel->context == &context->ibv &&
		    channel_of(node)->pipe.read_fd == channel->fd)
			newest = &channel_of(node)->pipe;
	return newest;
}

static int create_channel(struct sn_context *context, uint32_t *fd)
{
	/* This is when we learn which earlier ones were destroyed, and close our ends of them. */
	sn_list_for_each(node, &context->channels)
		if (sn_event_pipe_is_closed(&channel_of(node)->pipe))
			free_channel(channel_of(node));

	struct channel *channel = malloc(sizeof(*channel));
	int err = channel ? sn_event_pipe_init(&channel->pipe,
					       sizeof(struct ib_uverbs_comp_event_desc))
			  : ENOMEM;

	if (err) {
		free(channel);
		return sn_refuse(&context->engine->nic, err, "ibv_create_comp_channel: %s",
				 strerror(err));
	}
	sn_list_init(&channel->node);
	sn_list_append(&context->channels, &channel->node);
	*fd = channel->pipe.read_fd;
	return 0;
}

bool sn_channel_write_command(int fd, const void *bytes, size_t len_bytes, ssize_t *result)
{
	struct create_command command;

	/*
	 * Every write() of the program comes here, a signal handler's too, so look before locking.
	 */
	if (len_bytes != sizeof(command) || !bytes)
		return false;
	memcpy(&command, bytes, sizeof(command));
	if (command.header.command != IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL ||
	    command.header.in_words != sizeof(command) / 4)
		return false;

	struct sn_context *context = sn_context_find(fd);
	struct ib_uverbs_create_comp_channel_resp *response =
		(void *)(uintptr_t)command.body.response;

	if (!context)
		return false;
	sn_engine_enter(context->engine);

	int err = create_channel(context, &response->fd);

	sn_engine_leave(context->engine);
	*result = sn_fail_with(err) ? -1 : (ssize_t)len_bytes;
	return true;
}
