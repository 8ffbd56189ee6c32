/*
 * One call of the program's that changes the mapping of pinned pages. From the beginning of a
 * change to its end, the NIC stays off those pages and other changes wait.
 */
#ifndef SOFTNIC_OS_CHANGE_H
#define SOFTNIC_OS_CHANGE_H

#include "softnic/os/extents.h"

struct sn_change {
	const char *call_name;
	struct sn_range ranges[2]; /* whole pages; either may be empty */
	uint64_t signal_mask;
	struct sn_list selected; /* the extents that were in @ranges, and are still to be updated */
	struct sn_list preserved; /* the pages that preserve.h has set aside */
};

/*
 * Begin a change to the pages of @first and @second. Returns false if none of them is pinned, and
 * the change then needs no end. Otherwise it returns once no thread is accessing those pages.
 */
bool sn_change_begin(struct sn_change *change, const char *call_name, struct sn_range first,
		     struct sn_range second);

/* End the change. Extents that it has not updated stay as they were. */
void sn_change_end(struct sn_change *change);

/*
 * The kernel has given @range to a new mapping. If another thread's change has selected pages
 * there, no call on the new mapping waits for that change, which may itself be waiting for this
 * thread to read a userfaultfd. Returns whether @range has any other pinned pages.
 */
bool sn_change_mark_vacated(struct sn_range range);

/* Set @run to the first stretch of selected pages in @range. Returns false if there is none. */
bool sn_change_find_run(struct sn_range range, struct sn_range *run);

/* Each of the rest updates the selected extents in @range, and deselects them. */

/* The call leaves these pages where they are. */
void sn_change_skip(struct sn_range range);

/*
 * The pages now start at @new_start, which is outside @range. @backing_page_bytes is the page size
 * of the mapping of ours that they are in, or 0 if the mapping is the program's.
 */
void sn_change_relocate(struct sn_change *change, struct sn_range range, uint64_t new_start,
			uint32_t backing_page_bytes);

/* The pages are gone, and each access to them ends in @loss. */
void sn_change_lose(struct sn_change *change, struct sn_range range, enum sn_dma_result loss);

/* The pages have the protection @prot, and the protection key @key unless that is -1. */
void sn_change_protect(struct sn_range range, int prot, int key);

#endif
