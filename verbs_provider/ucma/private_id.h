/* What softnic reads from the private part of librdmacm's ids, which has no installed header. */
#ifndef VERBS_PROVIDER_UCMA_PRIVATE_ID_H
#define VERBS_PROVIDER_UCMA_PRIVATE_ID_H

#include <stdint.h>

/*
 * Return how many of the @reported events of a librdmacm id the program has not acknowledged. @uid
 * is the address of that id, which must still be allocated.
 */
int sn_ucma_unacked_events(uint64_t uid, uint32_t reported);

#endif
