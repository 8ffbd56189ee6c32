#include "verbs_provider/channel.h"

#include <inttypes.h>
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>
#include <string.h>

#include "verbs_provider/objects.h"

/* Another thread may be about to poll or to arm, which is no mistake. */
#define PATIENCE_NS (2 * SN_SECOND_NS)

struct channel {
	struct sn_list node;
	struct sn_event_pipe pipe;
	struct sn_list cqs;
	uint64_t explained_ns; /* the time of the completion whose neglect was last explained */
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
	sn_list_remove(&channel->cqs);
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

void sn_channel_add_cq(struct sn_event_pipe *pipe, struct sn_list *node)
{
	sn_list_append(&sn_container_of(pipe, struct channel, pipe)->cqs, node);
}

static void explain_hang(struct sn_nic *nic, struct channel *channel)
{
	uint64_t oldest_ns = nic->now_ns;
	uint32_t unpolled = 0;

	sn_list_for_each(node, &channel->cqs) {
		const struct sn_cq *cq =
			&sn_container_of(node, struct sn_verbs_cq, channel_node)->core;

		if (cq->arming != SN_CQ_UNARMED)
			return;
		unpolled += sn_cq_count(cq);
		oldest_ns = sn_min(oldest_ns, sn_cq_oldest_ns(cq));
	}
	if (nic->now_ns - oldest_ns < PATIENCE_NS || oldest_ns == channel->explained_ns ||
	    sn_event_pipe_has_unread(&channel->pipe) || !sn_is_being_read(channel->pipe.read_fd))
		return;
	channel->explained_ns = oldest_ns;
	sn_explain(nic,
		   "ibv_get_cq_event will not return: no CQ of its channel is armed, and %u "
		   "completions are unpolled, the oldest for %" PRIu64
		   " s. Call ibv_req_notify_cq at "
		   "first and after each event, and then poll until the CQ is empty",
		   unpolled, (nic->now_ns - oldest_ns) / SN_SECOND_NS);
}

void sn_channels_explain_hangs(struct sn_context *context)
{
	sn_list_for_each(node, &context->channels)
		explain_hang(&context->engine->nic, channel_of(node));
}

/* A program may close the descriptor alone, and its CQs still point to the pipe. */
static bool is_destroyed(const struct channel *channel)
{
	return sn_list_is_empty(&channel->cqs) && sn_event_pipe_is_closed(&channel->pipe);
}

static int create_channel(struct sn_context *context, uint32_t *fd)
{
	/* This is when we learn which earlier ones were destroyed, and close our ends of them. */
	sn_list_for_each(node, &context->channels)
		if (is_destroyed(channel_of(node)))
			free_channel(channel_of(node));

	struct channel *channel = calloc(1, sizeof(*channel));
	int err = channel ? sn_event_pipe_init(&channel->pipe, context->engine->nic.subject,
					       sizeof(struct ib_uverbs_comp_event_desc))
			  : ENOMEM;

	if (err) {
		free(channel);
		return sn_refuse(&context->engine->nic, err, "ibv_create_comp_channel: %s",
				 strerror(err));
	}
	sn_list_init(&channel->cqs);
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
