/*
 * Setting pinned pages aside before a call takes them from their address.
 *
 * Shared pages get a second mapping, so that they still reach their file. Private pages are copied:
 * nobody else can see them once the call is done, and a copy leaves the program's mapping, its
 * locks and its userfaultfd exactly as the call expects them. Only large ranges, and pages that
 * cannot be read, are moved instead.
 */
#ifndef SOFTNIC_OS_PRESERVE_H
#define SOFTNIC_OS_PRESERVE_H

#include "softnic/os/change.h"

/* What a call does to the pages of its range. */
enum sn_removal {
	SN_UNMAPS,	    /* they leave the address space, as by munmap() */
	SN_DROPS_PRIVATE,   /* private ones are freed and shared ones stay, as by MADV_DONTNEED */
	SN_DROPS_FROM_FILE, /* their file forgets them, as by MADV_REMOVE */
	SN_MAY_UNMAP,	    /* as SN_UNMAPS, but the mapping must stay intact until the call */
};

/*
 * Where a call that removes @range should stop for now, so that only a piece of its pinned pages is
 * copied at a time. Returns the end of @range unless it is large and its pages cannot be moved.
 */
uint64_t sn_preserve_piece_end(struct sn_range range);

/* Set aside the selected pages of @range, before the call is made. */
void sn_preserve_pages(struct sn_change *change, struct sn_range range, enum sn_removal removal);

/* Unmap what stands in for the pages that were moved. Returns whether there were any. */
bool sn_preserve_unmap_moved(struct sn_change *change);

/*
 * The call has made a shared mapping with the protection @prot. Where that shows the very pages
 * that were set aside, leave the extents at their address. This comes before sn_preserve_finish().
 */
void sn_preserve_skip_mapped_again(struct sn_change *change, int prot);

/*
 * After the call: if it @took_effect, point the extents of @range at the pages that were set aside,
 * and lose those for which that had failed. If not, put back whatever was moved, except where the
 * call has unmapped the range before it failed.
 */
void sn_preserve_finish(struct sn_change *change, struct sn_range range, bool took_effect);

/*
 * Bracket each call in which the kernel chooses an address. Moving shared huge pages leaves a hole
 * in the program's range for a moment, which such a call must not get.
 */
void sn_preserve_before_mapping(void);
void sn_preserve_after_mapping(void);

/* The program has a userfaultfd, which would report each move. Copy all private pages from now. */
void sn_preserve_disable_moves(void);

#endif
