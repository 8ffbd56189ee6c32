#include "verbs_provider/channel.h"

#include <inttypes.h>
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>
#include <string.h>

#include "softnic/os/descriptors.h"
#include "softnic/os/owner.h"
#include "softnic/os/threads.h"
#include "verbs_provider/objects.h"

/* A hang is reported only after this time, as another thread may be about to poll or to arm. */
#define HANG_TIMEOUT_NS (2 * SN_SECOND_NS)

/* To find out whether a channel is being read, a file in /proc is read for each thread. */
enum {
	READER_CHECKS_PER_SECOND = 8
};

struct channel {
	struct sn_list node;
	struct sn_context *context;
	uint64_t token; /* its entry in idle_tokens; 0 while it has a CQ */
	struct sn_event_pipe pipe;
	struct sn_list cqs;
	uint64_t explained_ns; /* the time of the oldest completion at the last warning */
};

struct create_command {
	struct ib_uverbs_cmd_hdr header;
	struct ib_uverbs_create_comp_channel body;
};

static struct channel *channel_of(struct sn_list *node)
{
	return sn_container_of(node, struct channel, node);
}

/*
 * A channel that has no CQ publishes a token here, at the index of the program's descriptor. The
 * token is a serial number in the high 32 bits and softnic's descriptor in the low 32. Whoever
 * removes the token owns that descriptor, so close() can release it without any device's lock.
 */
static _Atomic uint64_t idle_tokens[SN_MAX_FD];
static atomic_uint tokens_below;

static void close_by_token(uint64_t token)
{
	if (token)
		sn_close(&(int){ (int)(uint32_t)token });
}

void sn_channels_on_close(unsigned int first, unsigned int last)
{
	for (unsigned int fd = first; fd <= last && fd < tokens_below; fd++)
		if (idle_tokens[fd] && sn_is_owner())
			close_by_token(atomic_exchange(&idle_tokens[fd], 0));
}

/*
 * Publish a token for @channel. If an older token is still there, its channel was closed by a raw
 * system call, and softnic's end of that channel is closed now.
 */
static void publish_token(struct channel *channel)
{
	static atomic_uint serial;
	int fd = channel->pipe.read_fd;

	if (fd >= SN_MAX_FD)
		return;
	channel->token = (uint64_t)(serial++ % UINT32_MAX + 1) << 32 | channel->pipe.write_fd;
	sn_raise_to(&tokens_below, fd + 1);
	close_by_token(atomic_exchange(&idle_tokens[fd], channel->token));
}

/*
 * Remove the token of @channel. If close() has removed it first, softnic's descriptor is closed,
 * and the channel's events are never delivered.
 */
static void reclaim_token(struct channel *channel)
{
	uint64_t token = channel->token;

	if (token &&
	    !atomic_compare_exchange_strong(&idle_tokens[channel->pipe.read_fd], &token, 0))
		channel->pipe.write_fd = -1;
	channel->token = 0;
}

static bool is_destroyed(const struct channel *channel)
{
	return channel->token && idle_tokens[channel->pipe.read_fd] != channel->token;
}

static void free_channel(struct channel *channel)
{
	struct sn_map *channel_of_fd = &channel->context->channel_of_fd;

	if (sn_map_get(channel_of_fd, channel->pipe.read_fd) == channel)
		sn_map_remove(channel_of_fd, channel->pipe.read_fd);
	reclaim_token(channel);
	sn_list_remove(&channel->node);
	sn_event_pipe_free(&channel->pipe);
	free(channel);
}

void sn_channels_end(struct sn_context *context)
{
	sn_list_for_each(node, &context->channels) {
		struct channel *channel = channel_of(node);
		bool had_token = channel->token;

		/* With the token, a close() in another thread could take the descriptor meanwhile.
		 */
		reclaim_token(channel);
		if (channel->pipe.write_fd < 0 && had_token) {
			free_channel(channel);
			continue;
		}
		sn_event_pipe_end(&channel->pipe);
		if (had_token)
			publish_token(channel);
	}
}

void sn_channels_free(struct sn_context *context)
{
	sn_list_for_each(node, &context->channels)
		free_channel(channel_of(node));
	sn_map_free(&context->channel_of_fd);
}

/*
 * Store @fd, the new number of softnic's descriptor, in the token of @channel if it has one.
 * Returns false if close() has removed the token.
 */
static bool renumber_token(struct channel *channel, int fd)
{
	uint64_t token = channel->token, renumbered = token >> 32 << 32 | fd;

	if (!token)
		return true;
	if (!atomic_compare_exchange_strong(&idle_tokens[channel->pipe.read_fd], &token,
					    renumbered))
		return false;
	channel->token = renumbered;
	return true;
}

void sn_channels_renumber(struct sn_context *context, struct sn_fd_move *move)
{
	sn_list_for_each(node, &context->channels) {
		struct channel *channel = channel_of(node);

		if (channel->pipe.write_fd == move->from && renumber_token(channel, move->to))
			sn_fd_renumber(move, &channel->pipe.write_fd);
	}
}

struct sn_event_pipe *sn_channel_pipe(struct sn_context *context,
				      const struct ibv_comp_channel *channel)
{
	struct channel *ours = sn_map_get(&context->channel_of_fd, channel->fd);

	return channel->context == &context->ibv && ours && !is_destroyed(ours) ? &ours->pipe
										: NULL;
}

void sn_channel_add_cq(struct sn_event_pipe *pipe, struct sn_list *node)
{
	struct channel *channel = sn_container_of(pipe, struct channel, pipe);

	reclaim_token(channel);
	sn_list_append(&channel->cqs, node);
}

void sn_channel_remove_cq(struct sn_event_pipe *pipe, struct sn_list *node)
{
	struct channel *channel = sn_container_of(pipe, struct channel, pipe);

	sn_list_remove(node);
	if (!sn_list_is_empty(&channel->cqs))
		return;
	/* The program may have closed the descriptor while CQs were still using the channel. */
	if (pipe->write_fd >= 0 && sn_event_pipe_has_reader(pipe))
		publish_token(channel);
	else
		free_channel(channel);
}

/*
 * Warn if a thread waits on @channel for an event that cannot come. Returns whether it had to read
 * /proc to find that out.
 */
static bool explain_hang(struct sn_nic *nic, struct channel *channel)
{
	uint64_t oldest_ns = nic->now_ns;
	uint32_t unpolled = 0;

	sn_list_for_each(node, &channel->cqs) {
		const struct sn_cq *cq =
			&sn_container_of(node, struct sn_verbs_cq, channel_node)->core;

		if (cq->arming != SN_CQ_UNARMED)
			return false;
		unpolled += sn_cq_count(cq);
		oldest_ns = sn_min(oldest_ns, sn_cq_oldest_ns(cq));
	}
	if (nic->now_ns - oldest_ns < HANG_TIMEOUT_NS || oldest_ns == channel->explained_ns ||
	    sn_event_pipe_has_unread(&channel->pipe))
		return false;
	if (!sn_is_being_read(channel->pipe.read_fd))
		return true;
	channel->explained_ns = oldest_ns;
	sn_log_warn(nic,
		    "ibv_get_cq_event will not return: no CQ of its channel is armed, and %u %s "
		    "unpolled, the oldest for %" PRIu64
		    " s. Call ibv_req_notify_cq at first and after each event, and then poll until "
		    "the CQ is empty",
		    unpolled, sn_plural(unpolled, "completion is", "completions are"),
		    (nic->now_ns - oldest_ns) / SN_SECOND_NS);
	return true;
}

void sn_channels_housekeep(struct sn_context *context)
{
	struct sn_list *last_checked = NULL;
	int checks = 0;

	sn_list_for_each(node, &context->channels) {
		if (is_destroyed(channel_of(node))) {
			free_channel(channel_of(node));
		} else if (checks < READER_CHECKS_PER_SECOND &&
			   explain_hang(&context->device->nic, channel_of(node))) {
			checks++;
			last_checked = node;
		}
	}
	/* Move the list's head, so that the next round begins where this one ran out of checks. */
	if (checks == READER_CHECKS_PER_SECOND) {
		sn_list_remove(&context->channels);
		sn_list_prepend(last_checked, &context->channels);
	}
}

/*
 * Add @channel, and replace an earlier channel that had the same descriptor. Returns 0 or ENOMEM.
 */
static int add_channel(struct sn_context *context, struct channel *channel)
{
	struct channel *earlier = sn_map_get(&context->channel_of_fd, channel->pipe.read_fd);

	channel->context = context;
	sn_list_init(&channel->cqs);
	sn_list_init(&channel->node);
	sn_list_append(&context->channels, &channel->node);
	publish_token(channel);
	if (earlier && is_destroyed(earlier))
		free_channel(earlier);
	return sn_map_set(&context->channel_of_fd, channel->pipe.read_fd, channel);
}

static int open_channel(struct sn_context *context, uint32_t *fd)
{
	struct channel *channel = calloc(1, sizeof(*channel));
	int err = channel ? sn_event_pipe_init(&channel->pipe, context->device->nic.subject,
					       sizeof(struct ib_uverbs_comp_event_desc),
					       sn_completion_event_list)
			  : ENOMEM;

	if (err) {
		free(channel);
		return err;
	}

	int read_fd = channel->pipe.read_fd;

	err = add_channel(context, channel);
	if (err) {
		free_channel(channel);
		sn_close(&read_fd);
		return err;
	}
	*fd = read_fd;
	return 0;
}

static int create_channel(struct sn_context *context, uint32_t *fd)
{
	int err = open_channel(context, fd);

	return err ? sn_refuse(&context->device->nic, err, "ibv_create_comp_channel: %s",
			       strerror(err))
		   : 0;
}

bool sn_channel_write_command(int fd, const void *bytes, size_t len_bytes, ssize_t *result)
{
	struct create_command command;

	/*
	 * Any write() may come here, even in a signal handler, so check the bytes before locking.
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

	int err = sn_call_enter(&context->ibv, SN_CALL_CREATE_COMP_CHANNEL);

	if (!err)
		err = create_channel(context, &response->fd);
	sn_device_leave(context->device);
	*result = sn_fail_with(err) ? -1 : (ssize_t)len_bytes;
	return true;
}
