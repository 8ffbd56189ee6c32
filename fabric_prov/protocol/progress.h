/*
 * Progress: polling a domain's links and running their timers, in the program's thread or its own.
 */
#ifndef FABRIC_PROV_PROTOCOL_PROGRESS_H
#define FABRIC_PROV_PROTOCOL_PROGRESS_H

#include "fabric_prov/common/domain.h"
#include "fabric_prov/common/watch.h"

/*
 * Create the progress thread of @domain and its descriptors. domain->channel must exist. Returns 0,
 * or a negative errno after it has closed the descriptors again.
 */
int sf_progress_start(struct sf_domain *domain);

/*
 * Join the progress thread and close its descriptors. The caller must not hold the domain's lock.
 */
void sf_progress_stop(struct sf_domain *domain);

/*
 * Have progress call @on_ready when the socket of @watch has @events. The caller holds the domain's
 * lock, and so does that call. Returns 0 or a negative errno.
 */
int sf_progress_watch(struct sf_domain *domain, struct sf_watch *watch, uint32_t events,
		      void (*on_ready)(struct sf_watch *watch));

/*
 * Poll each link of @domain once, and run the timers if they are due. This counts as polling by the
 * program, so the progress thread leaves the links alone for the next 2 to 4 ms. The caller holds
 * the domain's lock.
 */
void sf_progress(struct sf_domain *domain);

/*
 * Make progress until @ready(@arg) is true or @timeout_ms have passed. A negative timeout never
 * expires. Returns the last result of @ready.
 *
 * The caller holds the domain's lock. The function polls for 100 microseconds and then sleeps,
 * during which it releases the lock. It calls @ready with the lock held.
 */
bool sf_progress_until(struct sf_domain *domain, bool (*ready)(void *), void *arg, int timeout_ms);

#endif
