/*
 * A change is one call of the program's, such as munmap(), that alters the mapping of pinned pages.
 * From the beginning of a change to its end, no NIC accesses those pages, and other changes wait.
 *
 * A change selects the extents in its ranges when it begins, and deselects each one when it has
 * recorded what the call did to it.
 */
#ifndef SOFTNIC_OS_CHANGE_H
#define SOFTNIC_OS_CHANGE_H

#include "softnic/os/extents.h"

struct sn_change {
	const char *call_name;
	struct sn_range ranges[2]; /* whole pages; either may be empty */
	uint64_t signal_mask;
	struct sn_list selected;  /* the extents in @ranges that are still to be updated */
	struct sn_list preserved; /* the pages that preserve.h has copied, moved or aliased */
};

/*
 * Begin a change, by the call @call_name, to the pages of @first and @second. Returns false if none
 * of them is pinned, and the caller then does not call sn_change_end(). Otherwise it returns true
 * once no thread is accessing those pages, with the change lock held and signals blocked.
 */
bool sn_change_begin(struct sn_change *change, const char *call_name, struct sn_range first,
		     struct sn_range second);

/*
 * End @change, release the change lock and restore the signal mask. Extents that the change has not
 * updated stay as they were.
 */
void sn_change_end(struct sn_change *change);

/*
 * Record that the kernel has given @range to a new mapping. Returns whether @range has pinned pages
 * that no change has selected.
 *
 * If another thread's change has selected pages there, calls on the new mapping will not wait for
 * that change. The change may itself be waiting for this thread to read a userfaultfd.
 */
bool sn_change_mark_vacated(struct sn_range range);

/*
 * Set @run to the first contiguous run of selected pages in @range. Returns false if there is none.
 * The caller has begun a change.
 */
bool sn_change_find_run(struct sn_range range, struct sn_range *run);

/* Deselect the extents in @range, because the call leaves their pages where they are. */
void sn_change_skip(struct sn_range range);

/*
 * Record that the selected pages of @range now start at @new_start, which is outside @range, and
 * deselect them. @backing_page_bytes is the page size of the new mapping if softnic made it, or 0
 * if the mapping is the program's.
 */
void sn_change_relocate(struct sn_change *change, struct sn_range range, uint64_t new_start,
			uint32_t backing_page_bytes);

/*
 * Record that the selected pages of @range are gone, and deselect them. Every later access to them
 * returns @loss.
 */
void sn_change_lose(struct sn_change *change, struct sn_range range, enum sn_dma_result loss);

/*
 * Record that the selected pages of @range have the protection @prot, and deselect them. Unless
 * @key is -1, it is their new protection key.
 */
void sn_change_protect(struct sn_range range, int prot, int key);

#endif
