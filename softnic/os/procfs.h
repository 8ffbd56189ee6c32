/* The process's own mappings and memory, as the kernel shows them. All of it is safe in a hook. */
#ifndef SOFTNIC_OS_PROCFS_H
#define SOFTNIC_OS_PROCFS_H

#include "softnic/util/intervals.h"

struct sn_mapping {
	struct sn_range range;
	bool is_shared;
	bool is_writable;
	uint64_t offset_bytes; /* of its start, in its file */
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

/* Open the list. If the system refuses that, it is empty. */
void sn_maps_open(struct sn_maps *maps);

/*
 * Set @mapping to the one that holds @addr, or else to the next above it. Returns false if there is
 * none. @addr must not be lower than in the call before.
 */
bool sn_maps_find(struct sn_maps *maps, uint64_t addr, struct sn_mapping *mapping);

/*
 * As sn_maps_find() for the start of @pages, but only @mapping's is_shared and range are set, and
 * the range may be just @pages. An older kernel then rarely has to print every lower mapping.
 * If the list could not be opened, this still finds a mapping of ordinary pages that holds the
 * start of @pages.
 */
bool sn_maps_find_sharing(struct sn_maps *maps, struct sn_range pages, struct sn_mapping *mapping);

/* Close what sn_maps_open() opened. */
void sn_maps_close(struct sn_maps *maps);

/*
 * Open /proc/self/mem, whose offsets are addresses and which ignores the protection of private
 * pages. Returns a descriptor for SYS_pread64, SYS_pwrite64 and SYS_close, or -errno.
 */
long sn_proc_mem_open(void);

/* Copy @len_bytes from @addr, whatever their protection. Returns false if they are not mapped. */
bool sn_read_own_memory(void *to, uint64_t addr, size_t len_bytes);

#endif
