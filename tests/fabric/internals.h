/* For tests that reach into the provider's structures, or stand in for the verbs that it calls. */
#ifndef TESTS_FABRIC_INTERNALS_H
#define TESTS_FABRIC_INTERNALS_H

#include <dlfcn.h>

#include "fabric_prov/protocol/protocol.h"
#include "tests/fabric/fixture.h"

/* Such a function replaces a library's, if the program is linked with -export-dynamic. */
#define EXPORTED __attribute__((visibility("default")))

/* The function that was replaced. REAL_1_1() asks for the version IBVERBS_1.1 of a verb. */
#define REAL(name) ((typeof(name) *)dlsym(RTLD_NEXT, #name))
#define REAL_1_1(name) ((typeof(name) *)dlvsym(RTLD_NEXT, #name, "IBVERBS_1.1"))

/* Return the link of the open endpoint of @side. */
static inline struct sf_link *link_of(const struct side *side)
{
	return ((struct sf_ep *)side->ep)->link;
}

#endif
