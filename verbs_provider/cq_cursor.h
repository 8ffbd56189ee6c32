/* Polling an extended CQ, from ibv_start_poll() to ibv_end_poll(), one completion at a time. */
#ifndef VERBS_PROVIDER_CQ_CURSOR_H
#define VERBS_PROVIDER_CQ_CURSOR_H

#include "verbs_provider/objects.h"

/* The wc_flags of ibv_create_cq_ex() whose fields the ibv_wc_read_*() calls can return. */
#define SN_CURSOR_FIELDS                                                         \
	((uint64_t)IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | \
	 IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)

/*
 * Initialize the cursor lock and the polling functions of @cq. This overwrites all of cq->ex, so
 * call it before any other field of that is set.
 */
void sn_cq_cursor_init(struct sn_verbs_cq *cq);

#endif
