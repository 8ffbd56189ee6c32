/*
 * The table of pinned pages, which all devices of the process share. A pin is a sequence of
 * extents, and almost always has just one. Each extent records where some of the pin's pages are
 * mapped now. A hook finds extents by their present address, and an access finds them by the
 * address at which they were registered. The extents of different pins may overlap.
 *
 * There are two locks, and the holder of either has its signals blocked. @change_lock is taken
 * first. It is held while a call changes the mapping of pinned pages, and while a NIC uses a pin
 * that such a call has altered. @lock protects the table itself. It is never held across a system
 * call on the program's memory, because that call may wait for a userfaultfd monitor that registers
 * memory. A thread that holds either lock takes no device's lock.
 */
#ifndef SOFTNIC_OS_EXTENTS_H
#define SOFTNIC_OS_EXTENTS_H

#include "softnic/os/syscall.h"
#include "softnic/util/dma.h"
#include "softnic/util/list.h"

struct sn_pin {
	/* The number of altered extents. While it is 0, an access needs no lookup and no lock. */
	_Atomic uint64_t altered_count;
	/* The sn_thread_tag of the thread that is accessing the pages without a lock, or NULL. */
	const void *_Atomic accessor;
	struct sn_intervals extents; /* by @origin */
	uint64_t epoch;
};

/* The address of this variable identifies a thread. Its value is not used. */
extern __thread char sn_thread_tag __attribute__((tls_model("initial-exec")));

struct sn_extent {
	struct sn_interval place;    /* where the pages are now; in the table unless lost */
	struct sn_interval origin;   /* where the pages were registered */
	struct sn_pin *pin;	     /* NULL for pages that a change has preserved */
	struct sn_list node;	     /* on a change's list of selected or preserved extents */
	const char *unmapped_by;     /* the call that unmapped the origin, or NULL */
	enum sn_dma_result loss;     /* SN_DMA_DONE unless the pages are lost */
	uint32_t backing_page_bytes; /* the page size if softnic made the mapping; else 0 */
	bool was_moved;		     /* the pages were preserved by moving them */
	bool is_protected;	     /* the pages may lack PROT_READ or PROT_WRITE */
	bool has_protection_key;
	bool is_vacated; /* selected, and the kernel has already given @place to a new mapping */
	bool is_altered; /* counted in the pin's @altered_count */
};

/* A child process finds this table zeroed, so it has no pinned pages and both locks are free. */
struct sn_extent_table {
	struct sn_futex_lock change_lock;
	struct sn_futex_lock lock;
	_Atomic uint64_t pin_count;
	uint64_t epoch; /* differs from the epoch of every pin that the process inherited */
	struct sn_intervals places;
	struct sn_extent *unused; /* the free list, linked by node.next */

	/* These belong to preserve.c. */
	_Atomic unsigned int mapping_calls;
	_Atomic bool has_hole;
	uint64_t reserved_bytes;
};

/* The process's table. It is NULL until sn_extents_start() has succeeded. */
extern struct sn_extent_table *_Atomic sn_extents;

/* Create the table if needed. Returns false for lack of memory. A hook must not call this. */
bool sn_extents_start(void);

/* Whether the process has any pin. Needs no lock. */
static inline bool sn_extents_exist(void)
{
	struct sn_extent_table *table = sn_extents;

	return table && table->pin_count;
}

/* Whether a change has selected @extent. The caller holds the table's lock. */
static inline bool sn_extent_is_selected(const struct sn_extent *extent)
{
	return extent->pin && !sn_list_is_empty(&extent->node);
}

/*
 * Add an extent of @pin, which may be NULL, for the pages that were registered at @origin and are
 * now at @place_start. The caller holds the table's lock. Returns NULL for lack of memory.
 */
struct sn_extent *sn_extent_add(struct sn_pin *pin, struct sn_range origin, uint64_t place_start);

/*
 * Remove and free @extent. If softnic made the mapping that holds its pages, unmap those that no
 * other extent uses. The caller holds the table's lock.
 */
void sn_extent_remove(struct sn_extent *extent);

/*
 * Update the @altered_count of the pin of @extent, after any field of @extent has changed. The
 * caller holds the table's lock.
 */
void sn_extent_recount(struct sn_extent *extent);

/* Record that the pages of @extent are now at @place_start. The caller holds the table's lock. */
void sn_extent_move(struct sn_extent *extent, uint64_t place_start);

/*
 * Record that the pages of @extent are gone, so that every access to them returns @loss. The caller
 * holds the table's lock.
 */
void sn_extent_lose(struct sn_extent *extent, enum sn_dma_result loss);

/*
 * Split the extents of all pins so that none crosses either end of @range. An extent that cannot be
 * split, for lack of memory, is lost.
 *
 * The caller holds the table's lock. It also holds the change lock, or has found a selected extent,
 * which proves that a change holds that lock.
 */
void sn_extents_split(struct sn_range range);

/*
 * Return the first extent whose pages now overlap @range, or NULL. The caller holds the table's
 * lock.
 */
struct sn_extent *sn_extents_first(struct sn_range range);

/*
 * Return the next extent after @extent whose pages now overlap @range. Returns NULL if there is
 * none, or if @extent is NULL. The caller holds the table's lock.
 */
struct sn_extent *sn_extents_next(struct sn_extent *extent, struct sn_range range);

/* Loop over the extents that overlap @range. The body may lose @extent or move it out of @range. */
#define sn_for_each_extent(extent, range)                                           \
	for (struct sn_extent * (extent) = sn_extents_first(range), *extent##_next; \
	     extent##_next = sn_extents_next(extent, range), (extent); (extent) = extent##_next)

#endif
