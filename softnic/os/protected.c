#include "softnic/os/protected.h"

#include <sys/mman.h>

#include "softnic/os/guard.h"
#include "softnic/os/procfs.h"
#include "softnic/os/syscall.h"

enum {
	LINE_BYTES = 64
};

/* Shared pages can be mapped a second time, with another protection. Private ones cannot. */
static bool transfer_by_alias(const struct sn_dma *dma, uintptr_t addr, size_t offset_bytes,
			      size_t len_bytes)
{
	long alias = sn_syscall(SYS_mremap, sn_page_floor(addr), 0, sn_page_bytes, MREMAP_MAYMOVE);
	int prot = PROT_READ | (dma->writes ? PROT_WRITE : 0);

	if (alias < 0)
		return false;

	bool is_done =
		(!sn_syscall(SYS_pkey_mprotect, alias, sn_page_bytes, prot, 0) ||
		 !sn_syscall(SYS_mprotect, alias, sn_page_bytes, prot)) &&
		sn_guard_transfer(dma, alias + addr % sn_page_bytes, offset_bytes, len_bytes);

	sn_syscall(SYS_munmap, alias, sn_page_bytes);
	return is_done;
}

/* The kernel's copy has no order, so each call moves one cache line, as a NIC does. */
static bool transfer_by_procfs(const struct sn_dma *dma, uintptr_t addr, size_t offset_bytes,
			       size_t len_bytes)
{
	_Alignas(LINE_BYTES) uint8_t line[LINE_BYTES];
	long fd = sn_proc_mem_open();
	bool is_done = true;

	for (size_t at = 0, part_bytes; is_done && at < len_bytes; at += part_bytes) {
		uint8_t *bytes = line + (addr + at) % LINE_BYTES;

		part_bytes = sn_min(len_bytes - at, line + LINE_BYTES - bytes);
		is_done = sn_syscall(SYS_pread64, fd, bytes, part_bytes, addr + at) > 0;
		if (is_done)
			dma->transfer(dma, bytes, offset_bytes + at, part_bytes);
		if (is_done && dma->writes)
			is_done = sn_syscall(SYS_pwrite64, fd, bytes, part_bytes, addr + at) > 0;
	}
	if (fd >= 0)
		sn_syscall(SYS_close, fd);
	return is_done;
}

/* Access the page directly, if its protection allows this access. */
static bool transfer_if_permitted(const struct sn_dma *dma, uintptr_t addr, size_t offset_bytes,
				  size_t len_bytes)
{
	int advice = dma->writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;

	return !sn_syscall(SYS_madvise, sn_page_floor(addr), sn_page_bytes, advice) &&
	       sn_guard_transfer(dma, addr, offset_bytes, len_bytes);
}

bool sn_protected_transfer(const struct sn_dma *dma, uintptr_t addr, size_t offset_bytes,
			   size_t len_bytes)
{
	for (size_t at = 0, part_bytes; at < len_bytes; at += part_bytes) {
		part_bytes = sn_min(len_bytes - at, sn_page_bytes - (addr + at) % sn_page_bytes);
		if (!transfer_if_permitted(dma, addr + at, offset_bytes + at, part_bytes) &&
		    !transfer_by_alias(dma, addr + at, offset_bytes + at, part_bytes) &&
		    !transfer_by_procfs(dma, addr + at, offset_bytes + at, part_bytes))
			return false;
	}
	return true;
}
