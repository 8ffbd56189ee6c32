/* Polling an extended CQ, from ibv_start_poll() to ibv_end_poll(), one completion at a time. */
#ifndef VERBS_PROVIDER_CQ_CURSOR_H
#define VERBS_PROVIDER_CQ_CURSOR_H

#include "verbs_provider/objects.h"

/* The wc_flags of ibv_create_cq_ex() whose fields the ibv_wc_read_*() calls can return. */
#define SN_CURSOR_FIELDS                                                         \
	((uint64_t)IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | \
	 IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)

/* The wc_flags that mlx5 accepts besides. Their fields are 0 on the QPs that softnic has. */
#define SN_CURSOR_EMPTY_FIELDS \
	((uint64_t)IBV_WC_EX_WITH_CVLAN | IBV_WC_EX_WITH_FLOW_TAG | IBV_WC_EX_WITH_TM_INFO)

/*
 * Initialize the cursor lock and the polling functions of @cq. This overwrites all of cq->ex, so
 * call it before any other field of that is set. Reading a field that @wc_flags does not name
 * works, but is explained as a mistake.
 */
void sn_cq_cursor_init(struct sn_verbs_cq *cq, uint64_t wc_flags);

/*
 * Explain that the program has called @reader on @cq, which was created without @flag. This takes
 * the device's lock.
 */
void sn_cq_explain_unrequested(struct sn_verbs_cq *cq, const char *reader, const char *flag);

#endif
