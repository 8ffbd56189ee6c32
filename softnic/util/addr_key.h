/* The key of an address in a table that processes share, where a key of 0 marks a free entry. */
#ifndef SOFTNIC_UTIL_ADDR_KEY_H
#define SOFTNIC_UTIL_ADDR_KEY_H

#include <netinet/in.h>
#include <string.h>

#include "softnic/util/random.h"
#include "softnic/util/util.h"

/* Return a hash of @addr and @number that is never 0. */
static inline uint64_t sn_addr_key(const struct in6_addr *addr, uint64_t number)
{
	uint64_t words[3] = { [2] = number }, key = 0;

	memcpy(words, addr, sizeof(*addr));
	for (size_t i = 0; i < SN_ARRAY_SIZE(words); i++)
		key = sn_random_next(&(uint64_t){ key ^ words[i] });
	return key ? key : 1;
}

#endif
