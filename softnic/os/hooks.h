/*
 * How the program's memory calls reach memory_calls.h.
 *
 * libc's wrappers are patched, not interposed. free(), heap trimming and a thread's exit call them
 * from inside libc, where no interposed symbol is seen. And Open MPI patches the first munmap()
 * that it finds: if that were ours, its registration cache would miss free().
 *
 * UCX, Open MPI and libfabric patch the same wrappers, before or after us. Their patch wins, and
 * ends in syscall(), which the preload passes on to us. So does tcmalloc.
 */
#ifndef SOFTNIC_OS_HOOKS_H
#define SOFTNIC_OS_HOOKS_H

/*
 * Install whichever hooks are missing. Call it before each registration, since another library may
 * have removed its own patch; it then costs a few loads. It may take the dynamic linker's lock, so
 * the caller holds none of ours. Returns 0, or the errno for which libc could not be patched.
 */
int sn_memory_hooks_install(void);

#endif
