/*
 * Preserving pinned pages before a call removes them from their address, so that their MRs can
 * still reach them.
 *
 * Shared pages get a second mapping, so that stores still reach their file. Private pages are
 * copied. Nobody else can see them once the call is done, and a copy leaves the program's mapping,
 * its mlock() state and its userfaultfd as the call expects them. Only large ranges, and pages that
 * cannot be read, are moved instead.
 */
#ifndef SOFTNIC_OS_PRESERVE_H
#define SOFTNIC_OS_PRESERVE_H

#include "softnic/os/change.h"

/* What a call does to the pages of its range. */
enum sn_removal {
	SN_UNMAPS,	    /* they leave the address space, as by munmap() */
	SN_DROPS_PRIVATE,   /* private ones are freed and shared ones stay, as by MADV_DONTNEED */
	SN_DROPS_FROM_FILE, /* they are removed from their file, as by MADV_REMOVE */
	SN_MAY_UNMAP,	    /* as SN_UNMAPS, but the mapping must stay intact until the call */
};

/*
 * Return the address at which a call that removes @range should be split, so that only a part of
 * its pinned pages is copied at a time. That is the end of @range, unless the range is large and
 * its pages cannot be moved.
 */
uint64_t sn_preserve_piece_end(struct sn_range range);

/*
 * Copy, move or alias the selected pages of @range, before the call that has the effect @removal is
 * made. Pages for which that fails are lost in sn_preserve_finish().
 */
void sn_preserve_pages(struct sn_change *change, struct sn_range range, enum sn_removal removal);

/*
 * Unmap the placeholder mappings at the old addresses of the pages that @change has moved. Returns
 * whether there were any.
 */
bool sn_preserve_unmap_moved(struct sn_change *change);

/*
 * Handle a call that has made a shared mapping with the protection @prot. Where it maps the same
 * pages that were preserved, the extents stay at their address. Call this before
 * sn_preserve_finish().
 */
void sn_preserve_skip_mapped_again(struct sn_change *change, int prot);

/*
 * Update the extents of @range after the call. If it @took_effect, they now refer to the preserved
 * pages, and those that could not be preserved are lost. If it failed, moved pages are moved back,
 * except where the call unmapped the range before it failed.
 */
void sn_preserve_finish(struct sn_change *change, struct sn_range range, bool took_effect);

/*
 * Call this before a system call in which the kernel chooses an address. Moving shared huge pages
 * briefly leaves a hole in the program's range, and this waits until there is no such hole.
 */
void sn_preserve_before_mapping(void);

/* Call this after the system call that sn_preserve_before_mapping() preceded. */
void sn_preserve_after_mapping(void);

/*
 * Copy all private pages from now on, because the program has a userfaultfd, which would report
 * each move.
 */
void sn_preserve_disable_moves(void);

#endif
