#include "softnic/os/procfs.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#include "softnic/daemon/valgrind.h"
#include "softnic/os/syscall.h"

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

/* Returns 0 at the end of the file. */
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

/* Reads the character after the number too. */
static uint64_t next_number(struct sn_maps *maps, unsigned int base)
{
	uint64_t number = 0;

	for (char c; ((c = next_char(maps)) >= '0' && c <= '9') || (c >= 'a' && c <= 'f');)
		number = number * base + (c <= '9' ? c - '0' : c - 'a' + 10);
	return number;
}

/* A line is "START-END rwxs OFFSET MAJOR:MINOR INODE PATH". */
static bool read_line(struct sn_maps *maps, struct sn_mapping *mapping)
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

bool sn_maps_find(struct sn_maps *maps, uint64_t addr, struct sn_mapping *mapping)
{
	if (maps->fd < 0)
		return false;
	if (!maps->is_read_as_text && maps->latest.range.end <= addr) {
		long result = query_mapping(maps, addr);

		if (result == -ENOENT)
			return false;
		maps->is_read_as_text = result < 0;
	}
	while (maps->latest.range.end <= addr)
		if (!read_line(maps, &maps->latest))
			return false;
	*mapping = maps->latest;
	return true;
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
