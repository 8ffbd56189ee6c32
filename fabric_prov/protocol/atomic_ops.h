/*
 * The arithmetic of each atomic operation on each datatype. The operations are atomic because the
 * target holds its domain's lock.
 */
#ifndef FABRIC_PROV_PROTOCOL_ATOMIC_OPS_H
#define FABRIC_PROV_PROTOCOL_ATOMIC_OPS_H

#include <stddef.h>

/*
 * Return the size of one element of the fi_datatype @datatype, or 0 if the fi_op @op is not defined
 * for it or either value is unknown. Needs no lock.
 */
size_t sf_atomic_size(unsigned datatype, unsigned op);

/*
 * Return how many arrays a request with the fi_op @op carries: 0 for FI_ATOMIC_READ, 2 for a
 * comparing operation, and otherwise 1. Needs no lock.
 */
size_t sf_atomic_operands(unsigned op);

/*
 * Apply @op to each element in the @len bytes at @values. @operands holds @len bytes of operands,
 * followed for a comparing operation by @len bytes to compare. sf_atomic_size() must accept
 * @datatype and @op, and its result must divide @len. The buffers need no alignment.
 */
void sf_atomic_apply(unsigned datatype, unsigned op, char *values, const char *operands,
		     size_t len);

#endif
