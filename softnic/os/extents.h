/*
 * The table of pinned pages. A pin is a run of extents, almost always of one, and each extent says
 * where some of the pin's pages are now. A hook finds extents by their present address, and an
 * access finds them by the address at which they were registered.
 *
 * There are two locks, and the holder of either has its signals blocked. @change_lock comes first.
 * It is held while a call changes the mapping of pinned pages, and while the NIC uses a pin that
 * such a call has altered. @lock guards the table itself. It is never held across a call on the
 * program's memory, because that may wait for a userfaultfd monitor that registers memory.
 */
#ifndef SOFTNIC_OS_EXTENTS_H
#define SOFTNIC_OS_EXTENTS_H

#include "softnic/os/syscall.h"
#include "softnic/util/dma.h"
#include "softnic/util/list.h"

struct sn_pin {
	/* The extents that an access must look up. With none, every page is at its own address. */
	_Atomic uint64_t altered_count;
	/* The sn_thread_tag of the thread that is accessing the pages without a lock, or NULL. */
	const void *_Atomic accessor;
	struct sn_intervals extents; /* by @origin */
	uint64_t epoch;
};

/* Only its address is used, to tell threads apart. */
extern __thread char sn_thread_tag __attribute__((tls_model("initial-exec")));

struct sn_extent {
	struct sn_interval place;  /* where the pages are; in the table unless they are lost */
	struct sn_interval origin; /* where they were */
	struct sn_pin *pin;	 /* NULL for pages that preserve.h has set aside during a change */
	struct sn_list node;	 /* while it is selected for a change, or set aside */
	const char *unmapped_by; /* the call that took the pages from their origin, or NULL */
	enum sn_dma_result loss; /* SN_DMA_DONE unless the pages are lost */
	uint32_t backing_page_bytes; /* if they are in a mapping of ours, its page size; else 0 */
	bool was_moved;		     /* set aside, and no longer at their origin */
	bool is_protected;	     /* they may not be both readable and writable */
	bool has_protection_key;
	bool is_vacated; /* selected, and the kernel has already given @place to a new mapping */
	bool is_altered; /* counted in the pin's @altered_count */
};

/* A child process finds all of this zeroed: it has no pinned pages, and both locks are free. */
struct sn_extent_table {
	struct sn_futex_lock change_lock;
	struct sn_futex_lock lock;
	_Atomic uint64_t pin_count;
	uint64_t epoch; /* differs from that of every pin which the process inherited */
	struct sn_intervals places;
	struct sn_extent *unused; /* linked by node.next */

	/* preserve.c */
	_Atomic unsigned int mapping_calls;
	_Atomic bool has_hole;
	uint64_t reserved_bytes;
};

/* NULL until sn_extents_start() has succeeded. */
extern struct sn_extent_table *_Atomic sn_extents;

/* Make the table, unless it exists. Returns false for lack of memory. A hook must not call this. */
bool sn_extents_start(void);

/* Whether the process has any pin. Needs no lock. */
static inline bool sn_extents_exist(void)
{
	struct sn_extent_table *table = sn_extents;

	return table && table->pin_count;
}

static inline bool sn_extent_is_selected(const struct sn_extent *extent)
{
	return extent->pin && !sn_list_is_empty(&extent->node);
}

/* The rest need the table's @lock. */

/* Add an extent of @pin, which may be NULL. Returns NULL for lack of memory. */
struct sn_extent *sn_extent_add(struct sn_pin *pin, struct sn_range origin, uint64_t place_start);

/* Remove @extent. If its pages are in a mapping of ours, unmap those that no other extent has. */
void sn_extent_remove(struct sn_extent *extent);

/* Bring the pin's @altered_count up to date, after any field of @extent has changed. */
void sn_extent_recount(struct sn_extent *extent);

/* Record that the pages of @extent are now at @place_start. */
void sn_extent_move(struct sn_extent *extent, uint64_t place_start);

/* Record that the pages of @extent are gone, so that each access ends in @loss. */
void sn_extent_lose(struct sn_extent *extent, enum sn_dma_result loss);

/*
 * Split the extents of pins so that none crosses an end of @range. The caller also holds
 * @change_lock, or has found a selected extent, which shows that a change holds it. An extent that
 * cannot be split, for lack of memory, is lost.
 */
void sn_extents_split(struct sn_range range);

/* The first extent whose place overlaps @range, or NULL. */
struct sn_extent *sn_extents_first(struct sn_range range);

/* The next such extent after @extent, which may be NULL. */
struct sn_extent *sn_extents_next(struct sn_extent *extent, struct sn_range range);

/* Visit each extent that overlaps @range. The body may lose it, or move it out of @range. */
#define sn_for_each_extent(extent, range)                                           \
	for (struct sn_extent * (extent) = sn_extents_first(range), *extent##_next; \
	     extent##_next = sn_extents_next(extent, range), (extent); (extent) = extent##_next)

#endif
