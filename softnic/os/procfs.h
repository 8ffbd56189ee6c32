/*
 * The process's own mappings and memory, as /proc shows them. A hook may call every function here.
 */
#ifndef SOFTNIC_OS_PROCFS_H
#define SOFTNIC_OS_PROCFS_H

#include "softnic/util/intervals.h"

struct sn_mapping {
	struct sn_range range;
	bool is_shared;
	bool is_writable;
	uint64_t offset_bytes; /* the offset of its start in its file */
	uint64_t inode;
	uint32_t device_major;
	uint32_t device_minor;
};

/* An open /proc/self/maps. It is small, because a hook may run on a signal stack. */
struct sn_maps {
	long fd;
	bool is_read_as_text; /* the kernel is older than 6.11, and has no PROCMAP_QUERY */
	struct sn_mapping latest;
	uint16_t text_at;
	uint16_t text_bytes;
	char text[512];
};

/* Open the list of the process's mappings. If the system refuses that, the list is empty. */
void sn_maps_open(struct sn_maps *maps);

/*
 * Set @mapping to the mapping that contains @addr, or else to the next one above it. Returns false
 * if there is none. @addr must not be lower than in the previous call on @maps.
 */
bool sn_maps_find(struct sn_maps *maps, uint64_t addr, struct sn_mapping *mapping);

/*
 * Find out whether the mapping at the start of @pages, or else the next one above it, is shared.
 * Only the is_shared and range of @mapping are set, and the range may be limited to @pages. Returns
 * false if there is no mapping. @pages must not start lower than in the previous call on @maps.
 *
 * On a kernel without PROCMAP_QUERY this is faster than sn_maps_find(), because it rarely reads the
 * text of all lower mappings. If the list could not be opened, it still finds a mapping of ordinary
 * pages that contains the start of @pages.
 */
bool sn_maps_find_sharing(struct sn_maps *maps, struct sn_range pages, struct sn_mapping *mapping);

/* Close the list that sn_maps_open() has opened. */
void sn_maps_close(struct sn_maps *maps);

/*
 * Return true if @pages lie in one private mapping. This opens no file, so it is much faster than
 * sn_maps_open(). A result of false proves nothing.
 */
bool sn_pages_are_private(struct sn_range pages);

/*
 * Open /proc/self/mem, whose offsets are addresses and which ignores the protection of private
 * pages. Returns a descriptor for SYS_pread64, SYS_pwrite64 and SYS_close, or -errno.
 */
long sn_proc_mem_open(void);

/*
 * Copy @len_bytes from @addr to @to, whatever their protection. Returns false if they are not all
 * mapped, or if the system allows no way to read them.
 */
bool sn_read_own_memory(void *to, uint64_t addr, size_t len_bytes);

#endif
