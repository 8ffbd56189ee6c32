#include "softnic/os/procfs.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#include "softnic/os/syscall.h"
#include "softnic/os/valgrind.h"

/* An address in the main thread's stack, which lies above the other mappings. */
extern void *__libc_stack_end;

/* The start of Linux's struct procmap_query, which the headers of Debian 12 lack. */
struct vma_query {
	uint64_t size_bytes, flags, addr;
	uint64_t vma_start, vma_end, vma_flags, vma_page_bytes, vma_offset_bytes, inode;
	uint32_t device_major, device_minor;
};

enum {
	FULL_QUERY_BYTES = 104,
	QUERY_VMA_WRITABLE = 0x02,
	QUERY_VMA_SHARED = 0x08,
	QUERY_COVERING_OR_NEXT = 0x10
};

#define VMA_QUERY _IOC(_IOC_READ | _IOC_WRITE, 'f', 17, FULL_QUERY_BYTES)

/* The files in /proc/self are empty once the main thread has ended. */
#define OWN_FILE(name) "/proc/thread-self/" name

void sn_maps_open(struct sn_maps *maps)
{
	maps->fd = sn_syscall(SYS_openat, AT_FDCWD, OWN_FILE("maps"), O_RDONLY | O_CLOEXEC);
	/* valgrind warns of each ioctl that it does not know. */
	maps->is_read_as_text = RUNNING_ON_VALGRIND;
	maps->latest.range.end = 0;
	maps->text_at = maps->text_bytes = 0;
}

void sn_maps_close(struct sn_maps *maps)
{
	if (maps->fd >= 0)
		sn_syscall(SYS_close, maps->fd);
}

/* Return the next character of the file, or 0 at its end. */
static char next_char(struct sn_maps *maps)
{
	if (maps->text_at == maps->text_bytes) {
		long got_bytes = sn_syscall(SYS_read, maps->fd, maps->text, sizeof(maps->text));

		if (got_bytes <= 0)
			return 0;
		maps->text_at = 0;
		maps->text_bytes = got_bytes;
	}
	return maps->text[maps->text_at++];
}

/* Read a number in @base, and consume the character that follows it. */
static uint64_t next_number(struct sn_maps *maps, unsigned int base)
{
	uint64_t number = 0;

	for (char c; ((c = next_char(maps)) >= '0' && c <= '9') || (c >= 'a' && c <= 'f');)
		number = number * base + (c <= '9' ? c - '0' : c - 'a' + 10);
	return number;
}

/* A line is "START-END rwxs OFFSET MAJOR:MINOR INODE PATH". */
static bool read_maps_line(struct sn_maps *maps, struct sn_mapping *mapping)
{
	char c;

	mapping->range.start = next_number(maps, 16);
	mapping->range.end = next_number(maps, 16);
	mapping->is_shared = mapping->is_writable = false;
	while ((c = next_char(maps)) && c != ' ') {
		mapping->is_shared |= c == 's';
		mapping->is_writable |= c == 'w';
	}
	mapping->offset_bytes = next_number(maps, 16);
	mapping->device_major = next_number(maps, 16);
	mapping->device_minor = next_number(maps, 16);
	mapping->inode = next_number(maps, 10);
	while ((c = next_char(maps)) && c != '\n')
		continue;
	return c;
}

static long query_mapping(struct sn_maps *maps, uint64_t addr)
{
	struct vma_query query = { sizeof(query), QUERY_COVERING_OR_NEXT, .addr = addr };
	long result = sn_syscall(SYS_ioctl, maps->fd, VMA_QUERY, &query);

	maps->latest = (struct sn_mapping){ .range = { query.vma_start, query.vma_end },
					    .is_shared = query.vma_flags & QUERY_VMA_SHARED,
					    .is_writable = query.vma_flags & QUERY_VMA_WRITABLE,
					    .offset_bytes = query.vma_offset_bytes,
					    .inode = query.inode,
					    .device_major = query.device_major,
					    .device_minor = query.device_minor };
	return result;
}

/* Bring @latest up to @addr, if the kernel answers queries. Returns false if the list ends. */
static bool try_query(struct sn_maps *maps, uint64_t addr)
{
	if (maps->fd < 0)
		return false;
	if (!maps->is_read_as_text && maps->latest.range.end <= addr) {
		long result = query_mapping(maps, addr);

		if (result == -ENOENT)
			return false;
		maps->is_read_as_text = result < 0;
	}
	return true;
}

bool sn_maps_find(struct sn_maps *maps, uint64_t addr, struct sn_mapping *mapping)
{
	if (!try_query(maps, addr))
		return false;
	while (maps->latest.range.end <= addr)
		if (!read_maps_line(maps, &maps->latest))
			return false;
	*mapping = maps->latest;
	return true;
}

/*
 * Ask to grow the @old_bytes at @addr in place, over the main thread's stack, which cannot succeed.
 * Returns the errno: EFAULT unless they lie in one mapping, EINVAL or EFAULT for huge pages, EINVAL
 * if @old_bytes is 0 and the mapping is private, and otherwise ENOMEM.
 */
static long mremap_grow_errno(uint64_t addr, uint64_t old_bytes)
{
	uint64_t stack = sn_page_floor((uintptr_t)__libc_stack_end);

	if (addr + old_bytes >= stack)
		return EFAULT;

	long err = -sn_syscall(SYS_mremap, addr, old_bytes, stack + sn_page_bytes - addr, 0);

	/* A locked mapping meets its limit first. */
	return err == EAGAIN ? ENOMEM : err;
}

/* Describe @pages, if they lie in one mapping of ordinary pages. */
static bool probe_mapping(struct sn_range pages, struct sn_mapping *mapping)
{
	static char private_byte;

	/*
	 * An emulator may return other errors, so first probe a page that is known to be private.
	 */
	if (RUNNING_ON_VALGRIND ||
	    mremap_grow_errno(sn_page_floor((uintptr_t)&private_byte), 0) != EINVAL ||
	    mremap_grow_errno(pages.start, sn_range_bytes(pages)) != ENOMEM)
		return false;

	long err = mremap_grow_errno(pages.start, 0);

	*mapping = (struct sn_mapping){ .range = pages, .is_shared = err == ENOMEM };
	return err == ENOMEM || err == EINVAL;
}

bool sn_pages_are_private(struct sn_range pages)
{
	struct sn_mapping mapping;

	return probe_mapping(pages, &mapping) && !mapping.is_shared;
}

/* Describe the part of @pages that lies in the same mapping as their first page. */
static bool probe_first_mapping(struct sn_range pages, struct sn_mapping *mapping)
{
	uint64_t inside_end = pages.start, outside_end = pages.end + sn_page_bytes;

	for (uint64_t end = pages.end; end > inside_end;
	     end = sn_page_floor(inside_end + (outside_end - inside_end) / 2)) {
		struct sn_mapping found;

		if (probe_mapping((struct sn_range){ pages.start, end }, &found)) {
			*mapping = found;
			inside_end = end;
		} else {
			outside_end = end;
		}
	}
	return inside_end > pages.start;
}

bool sn_maps_find_sharing(struct sn_maps *maps, struct sn_range pages, struct sn_mapping *mapping)
{
	if (maps->fd < 0)
		return probe_first_mapping(pages, mapping);
	if (!try_query(maps, pages.start))
		return false;
	return (maps->latest.range.end <= pages.start && probe_mapping(pages, mapping)) ||
	       sn_maps_find(maps, pages.start, mapping);
}

long sn_proc_mem_open(void)
{
	return sn_syscall(SYS_openat, AT_FDCWD, OWN_FILE("mem"), O_RDWR | O_CLOEXEC);
}

/* process_vm_readv() comes first, since a process that changed its user cannot open the file. */
bool sn_read_own_memory(void *to, uint64_t addr, size_t len_bytes)
{
	long fd = -1, got_bytes = 1;
	size_t at = 0;

	for (; at < len_bytes && got_bytes > 0; at += got_bytes > 0 ? got_bytes : 0) {
		struct iovec local = { (char *)to + at, len_bytes - at };
		struct iovec remote = { (void *)(addr + at), len_bytes - at };

		got_bytes = sn_syscall(SYS_process_vm_readv, sn_syscall(SYS_gettid), &local, 1,
				       &remote, 1);
		if (got_bytes <= 0 && fd < 0)
			fd = sn_proc_mem_open();
		if (got_bytes <= 0)
			got_bytes = sn_syscall(SYS_pread64, fd, local.iov_base, local.iov_len,
					       remote.iov_base);
	}
	if (fd >= 0)
		sn_syscall(SYS_close, fd);
	return at == len_bytes;
}
