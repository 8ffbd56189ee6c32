#include "softnic/os/hooks.h"

#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "softnic/os/extents.h"
#include "softnic/os/memory_calls.h"
#include "softnic/os/patch.h"
#include "softnic/os/preserve.h"

/* libc's record of the break, which sbrk() reads. */
extern void *__curbrk;

/* The allocator interface of ASan, TSan and the other sanitizers, if the program uses one. */
int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const void *, size_t),
					      void (*on_free)(const void *)) __attribute__((weak));
int __sanitizer_get_ownership(const void *block) __attribute__((weak));
size_t __sanitizer_get_allocated_size(const void *block) __attribute__((weak));

enum {
	/* A sanitizer gives each larger block a mapping of its own. */
	MAX_POOLED_BLOCK_BYTES = 128 << 10,
	/* From UCX's ucm/api/ucm.h. */
	UCM_EVENT_VM_UNMAPPED = 1 << 17,
	UCM_EVENT_FLAG_NO_INSTALL = 1 << 24
};

#define CALL(number, ...) sn_memory_call(number, (const long[6]){ __VA_ARGS__ })

static long hook_mmap(long addr, long len_bytes, int prot, int flags, int fd, long offset_bytes)
{
	return CALL(SYS_mmap, addr, len_bytes, prot, flags, fd, offset_bytes);
}

static int hook_munmap(long addr, long len_bytes)
{
	return (int)CALL(SYS_munmap, addr, len_bytes);
}

/* On x86-64 and arm64, a variadic argument is passed in the same way as a named one. */
static long hook_mremap(long addr, long old_bytes, long new_bytes, int flags, long new_addr)
{
	return CALL(SYS_mremap, addr, old_bytes, new_bytes, flags,
		    flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? new_addr : 0);
}

static int hook_madvise(long addr, long len_bytes, int advice)
{
	return (int)CALL(SYS_madvise, addr, len_bytes, advice);
}

static long hook_process_madvise(int pid_fd, long vectors, long count, int advice, int flags)
{
	return CALL(SYS_process_madvise, pid_fd, vectors, count, advice, flags);
}

static int hook_mprotect(long addr, long len_bytes, int prot)
{
	return (int)CALL(SYS_mprotect, addr, len_bytes, prot);
}

static int hook_pkey_mprotect(long addr, long len_bytes, int prot, int key)
{
	return (int)CALL(key == -1 ? SYS_mprotect : SYS_pkey_mprotect, addr, len_bytes, prot, key);
}

static int hook_remap_file_pages(long addr, long len_bytes, int prot, long page, int flags)
{
	return (int)CALL(SYS_remap_file_pages, addr, len_bytes, prot, page, flags);
}

static long hook_shmat(int id, long addr, int flags)
{
	return CALL(SYS_shmat, id, addr, flags);
}

static int hook_shmdt(long addr)
{
	return (int)CALL(SYS_shmdt, addr);
}

static int hook_brk(uintptr_t end)
{
	__curbrk = (void *)CALL(SYS_brk, (long)end);
	if ((uintptr_t)__curbrk >= end)
		return 0;
	errno = ENOMEM;
	return -1;
}

static struct hook {
	const char *name;
	const void *replacement;
	void *function;
} hooks[] = {
#define HOOK(name)                       \
	{                                \
#name, hook_##name, NULL \
	}
	HOOK(brk),	     HOOK(madvise),	    HOOK(mmap),
	HOOK(mprotect),	     HOOK(mremap),	    HOOK(munmap),
	HOOK(pkey_mprotect), HOOK(process_madvise), HOOK(remap_file_pages),
	HOOK(shmat),	     HOOK(shmdt),
#undef HOOK
};

static void *libc_sbrk;

static void on_sanitizer_malloc(const void *block, size_t len_bytes)
{
	(void)block;
	(void)len_bytes;
}

/* A sanitizer unmaps by raw system calls, but calls this function for each free(). */
static void on_sanitizer_free(const void *block)
{
	if (!sn_extents_exist() || !__sanitizer_get_ownership(block))
		return;

	size_t len_bytes = __sanitizer_get_allocated_size(block);

	if (len_bytes > MAX_POOLED_BLOCK_BYTES)
		sn_memory_will_unmap(sn_pages_of((uintptr_t)block, len_bytes), "free");
}

/*
 * Look for a userfaultfd that the program created before the provider was loaded. The preload's
 * syscall() reports only the later ones.
 */
static void find_earlier_userfaultfd(void)
{
	DIR *fds = opendir("/proc/thread-self/fd");

	if (!fds)
		return;
	for (const struct dirent *entry; (entry = readdir(fds));) {
		char target[32] = "";

		if (readlinkat(dirfd(fds), entry->d_name, target, sizeof(target) - 1) > 0 &&
		    !strcmp(target, "anon_inode:[userfaultfd]"))
			sn_preserve_disable_moves();
	}
	closedir(fds);
}

static void init_hooks(void)
{
	find_earlier_userfaultfd();
	for (size_t i = 0; i < SN_ARRAY_SIZE(hooks); i++)
		hooks[i].function = sn_libc_symbol(hooks[i].name);
	libc_sbrk = sn_libc_symbol("sbrk");
	if (__sanitizer_install_malloc_and_free_hooks && __sanitizer_get_ownership &&
	    __sanitizer_get_allocated_size)
		__sanitizer_install_malloc_and_free_hooks(on_sanitizer_malloc, on_sanitizer_free);
}

struct ucm_unmapped {
	void *addr;
	size_t len_bytes;
};

/*
 * UCX calls this before it unmaps a range. Only the top of the heap needs handling here, because
 * UCX unmaps every other range through syscall().
 */
static void on_ucm_unmapped(int type, const struct ucm_unmapped *event, void *arg)
{
	uintptr_t start = (uintptr_t)event->addr, end = start + event->len_bytes;

	(void)type;
	(void)arg;
	if (end == (uintptr_t)__curbrk)
		sn_memory_will_unmap(
			(struct sn_range){ sn_page_ceiling(start), sn_page_ceiling(end) }, "brk");
}

/*
 * Ask UCX to report unmappings. A patched sbrk() shows that UCX's hooks are active, because no
 * other library patches it. UCX moves the break by a system call in assembly.
 */
static void subscribe_to_ucx(void)
{
	static _Atomic bool has_tried;

	if (has_tried || !libc_sbrk || !sn_is_patched(libc_sbrk) ||
	    atomic_exchange(&has_tried, true))
		return;

	void *ucm = dlopen("libucm.so.0", RTLD_LAZY | RTLD_NOLOAD);
	int (*set_handler)(int events, int priority, const void *callback, void *arg) =
		ucm ? dlsym(ucm, "ucm_set_event_handler") : NULL;

	if (set_handler)
		set_handler(UCM_EVENT_VM_UNMAPPED | UCM_EVENT_FLAG_NO_INSTALL, 0, on_ucm_unmapped,
			    NULL);
}

static int patch_once(const struct hook *hook)
{
	uint64_t signal_mask = sn_signals_block();

	sn_futex_lock(&sn_extents->lock);

	int err = sn_is_patched(hook->function) ? 0 : sn_patch(hook->function, hook->replacement);

	sn_futex_unlock(&sn_extents->lock);
	sn_signals_restore(signal_mask);
	return err;
}

int sn_memory_hooks_install(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static _Atomic int failure;
	int saved_errno = errno;

	if (!sn_extents_start())
		return ENOMEM;
	pthread_once(&once, init_hooks);
	for (size_t i = 0; i < SN_ARRAY_SIZE(hooks) && !failure; i++)
		if (hooks[i].function && !sn_is_patched(hooks[i].function))
			failure = patch_once(&hooks[i]);
	subscribe_to_ucx();
	errno = saved_errno;
	return failure;
}
