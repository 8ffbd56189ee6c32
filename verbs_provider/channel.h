/*
 * Completion channels. libibverbs tells no provider of them: it asks the kernel for one with a
 * write() on the command descriptor, and destroys it with a bare close().
 */
#ifndef VERBS_PROVIDER_CHANNEL_H
#define VERBS_PROVIDER_CHANNEL_H

#include "verbs_provider/context.h"

/* struct sn_provider's write_command. */
bool sn_channel_write_command(int fd, const void *bytes, size_t len_bytes, ssize_t *result);

/*
 * The program is about to close the descriptors from @first to @last. Close our end of each channel
 * among them that has no CQ. It takes no lock and frees nothing, as a signal handler may call it.
 */
void sn_channels_on_close(unsigned int first, unsigned int last);

/* The rest need the device's lock. The first returns NULL for a closed or foreign channel. */
struct sn_event_pipe *sn_channel_pipe(struct sn_context *context,
				      const struct ibv_comp_channel *channel);
void sn_channels_free(struct sn_context *context);
void sn_channels_renumber(struct sn_context *context, struct sn_fd_move *move);

/* @node is a CQ's channel_node. Removing the last CQ may free @pipe, if it was closed before. */
void sn_channel_add_cq(struct sn_event_pipe *pipe, struct sn_list *node);
void sn_channel_remove_cq(struct sn_event_pipe *pipe, struct sn_list *node);

/*
 * Call this once a second. It frees the channels that were closed, and says so if a thread sleeps
 * in ibv_get_cq_event() beside completions that can raise no event.
 */
void sn_channels_housekeep(struct sn_context *context);

#endif
