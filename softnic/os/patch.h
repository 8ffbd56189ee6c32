/* Replacing a function by a jump in its prologue, on x86-64 and arm64. */
#ifndef SOFTNIC_OS_PATCH_H
#define SOFTNIC_OS_PATCH_H

#include "softnic/util/util.h"

/*
 * Whether @function already has a jump or a breakpoint in its prologue. The jump may be softnic's,
 * or that of UCX, Open MPI or libfabric.
 */
bool sn_is_patched(const void *function);

/*
 * Make every call of @function, which is not yet patched, go to @replacement instead. Other threads
 * may be calling it meanwhile, but none may be patching. Returns 0 or an errno.
 */
int sn_patch(void *function, const void *replacement);

#endif
