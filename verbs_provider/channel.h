/*
 * Completion channels. libibverbs does not call the provider for them. It asks the kernel for a
 * channel by a write() on the command descriptor, and destroys it by a plain close().
 */
#ifndef VERBS_PROVIDER_CHANNEL_H
#define VERBS_PROVIDER_CHANNEL_H

#include "verbs_provider/context.h"

/*
 * Handle the program's write() of @bytes to @fd, if that is the command to create a completion
 * channel on one of softnic's contexts. It then sets *@result to the result of write(), and returns
 * true. Otherwise it returns false. It takes the device's lock itself.
 */
bool sn_channel_write_command(int fd, const void *bytes, size_t len_bytes, ssize_t *result);

/*
 * Close softnic's end of each channel that has no CQ and whose descriptor is from @first to @last,
 * because the program is about to close those descriptors. It takes no lock and frees no memory,
 * because a signal handler may call it.
 */
void sn_channels_on_close(unsigned int first, unsigned int last);

/*
 * Return the pipe of @channel, or NULL if the channel was closed or belongs to another context. The
 * caller holds the device's lock.
 */
struct sn_event_pipe *sn_channel_pipe(struct sn_context *context,
				      const struct ibv_comp_channel *channel);

/* Call sn_event_pipe_end() on each channel of @context. The caller holds the device's lock. */
void sn_channels_end(struct sn_context *context);

/* Free all channels of @context. The caller holds the device's lock. */
void sn_channels_free(struct sn_context *context);

/* Apply @move to softnic's end of each channel of @context. The caller holds the device's lock. */
void sn_channels_renumber(struct sn_context *context, struct sn_fd_move *move);

/*
 * Add a CQ, by its channel_node @node, to the channel of @pipe. The caller holds the device's lock.
 */
void sn_channel_add_cq(struct sn_event_pipe *pipe, struct sn_list *node);

/*
 * Remove a CQ, by its channel_node @node, from the channel of @pipe. If it was the last CQ and the
 * program has closed the channel, this frees @pipe. The caller holds the device's lock.
 */
void sn_channel_remove_cq(struct sn_event_pipe *pipe, struct sn_list *node);

/*
 * Free the channels of @context that were closed. Also warn if a thread sleeps in
 * ibv_get_cq_event() while its CQs have completions and none is armed. Call it once a second, with
 * the device's lock held.
 */
void sn_channels_housekeep(struct sn_context *context);

#endif
