/*
 * The hooks that route the program's memory calls to memory_calls.h.
 *
 * libc's wrappers are patched, not interposed, for two reasons. free(), heap trimming and a
 * thread's exit call them from inside libc, which bypasses an interposed symbol. And Open MPI
 * patches the first munmap() that it finds: if that were softnic's, its registration cache would
 * miss free().
 *
 * UCX, Open MPI and libfabric patch the same wrappers, before or after softnic does. Their patch
 * takes precedence and ends in syscall(), which the preload passes to memory_calls.h. tcmalloc also
 * calls syscall().
 */
#ifndef SOFTNIC_OS_HOOKS_H
#define SOFTNIC_OS_HOOKS_H

/*
 * Install the hooks that are missing. Returns 0, or the errno with which patching libc failed.
 *
 * Call it before each registration, because another library may have removed its own patch. If no
 * hook is missing, it costs a few loads. It may take the dynamic linker's lock, so the caller must
 * hold none of softnic's locks.
 */
int sn_memory_hooks_install(void);

#endif
