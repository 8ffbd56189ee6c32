/*
 * Registered memory that was unmapped. An access then faults, unless something else has been mapped
 * there since, which is the usual case: free() and malloc() do that. To see it, we mark the first
 * and the last page of a region with mlock(). A new mapping lacks the mark, and msync() tells.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softnic/check/check.h"
#include "softnic/objects/mw.h"

/* A quarter of the usual ulimit -l. The rest is the program's. */
enum {
	MAX_MARKED_BYTES = 2 << 20
};

/* MRs may share a page. */
struct sn_marked_page {
	struct sn_addr_entry entry; /* its number is the page's address */
	uint32_t user_count;
	uint32_t generation; /* rises when a later mapping is marked */
};

static uintptr_t page_of(const void *addr)
{
	return (uintptr_t)addr & -(uintptr_t)getpagesize();
}

static bool is_locked(uintptr_t page)
{
	return syscall(SYS_msync, page, 1, MS_ASYNC | MS_INVALIDATE) && errno == EBUSY;
}

/* The sanitizers make mlock() do nothing, and a huge page takes no lock. */
static bool lock(uintptr_t page)
{
	return !syscall(SYS_mlock, page, 1) && is_locked(page);
}

/* NULL if it cannot be marked. A lock of the program's own might go at any time. */
static struct sn_marked_page *mark_anew(struct sn_check *check, uintptr_t page)
{
	if (check->marked_pages.count >= (uint32_t)(MAX_MARKED_BYTES / getpagesize()) ||
	    is_locked(page))
		return NULL;

	struct sn_marked_page *marked = calloc(1, sizeof(*marked));

	if (!marked)
		return NULL;
	marked->entry.number = page;
	if (lock(page) && !sn_addr_map_put(&check->marked_pages, &marked->entry))
		return marked;
	syscall(SYS_munlock, page, 1);
	free(marked);
	return NULL;
}

static struct sn_page_mark mark(struct sn_check *check, uintptr_t page)
{
	struct sn_addr_entry *entry = sn_addr_map_get(&check->marked_pages, &in6addr_any, page);
	struct sn_marked_page *marked = entry ? sn_container_of(entry, struct sn_marked_page, entry)
					      : mark_anew(check, page);

	if (entry && !is_locked(page)) {
		marked->generation++;
		if (!lock(page))
			marked = NULL;
	}
	if (!marked)
		return (struct sn_page_mark){ 0 };
	marked->user_count++;
	return (struct sn_page_mark){ marked, marked->generation };
}

static void unmark(struct sn_check *check, struct sn_page_mark *mark)
{
	struct sn_marked_page *marked = mark->page;

	mark->page = NULL;
	if (!marked || --marked->user_count)
		return;
	syscall(SYS_munlock, marked->entry.number, 1);
	sn_addr_map_remove(&check->marked_pages, &marked->entry);
	free(marked);
}

static uintptr_t last_page_of(const struct sn_mr *mr)
{
	return page_of(mr->addr + mr->len_bytes - 1);
}

static int64_t pinned_bytes(const struct sn_mr *mr)
{
	return (int64_t)(last_page_of(mr) - page_of(mr->addr)) + getpagesize();
}

/* On-demand paging pins nothing, and follows the address as we do. */
static bool is_pinned(const struct sn_mr *mr)
{
	return !(mr->access & IBV_ACCESS_ON_DEMAND);
}

void sn_check_registered(struct sn_mr *mr, const char *verb)
{
	struct sn_check *check = mr->pd->nic->check;

	if (!is_pinned(mr))
		return;
	mr->marks[0] = mark(check, page_of(mr->addr));
	mr->marks[1] = mark(check, last_page_of(mr));
	sn_check_pin(check, pinned_bytes(mr), verb);
}

void sn_check_deregistered(struct sn_mr *mr)
{
	struct sn_check *check = mr->pd->nic->check;

	if (!is_pinned(mr))
		return;
	unmark(check, &mr->marks[0]);
	unmark(check, &mr->marks[1]);
	sn_check_pin(check, -pinned_bytes(mr), "ibv_dereg_mr");
}

static bool is_lost(struct sn_page_mark mark)
{
	return mark.page &&
	       (mark.generation != mark.page->generation || !is_locked(mark.page->entry.number));
}

/* With one mark lost, part of the region went, and we know only of that one page. */
static bool was_remapped(const struct sn_mr *mr, const uint8_t *addr, size_t len_bytes)
{
	if (page_of(addr) == page_of(mr->addr) && mr->marks[0].page)
		return is_lost(mr->marks[0]);
	if (page_of(addr + len_bytes - 1) == last_page_of(mr))
		return is_lost(mr->marks[1]);
	return is_lost(mr->marks[0]) && is_lost(mr->marks[1]);
}

void sn_check_accessed(const struct sn_mr *holder, const uint8_t *addr, size_t len_bytes,
		       bool faulted)
{
	const struct sn_mr *mr =
		holder->is_window ? sn_container_of(holder, struct sn_mw, view)->mr : holder;
	struct sn_nic *nic = mr->pd->nic;

	if (nic->check->is_peeking || !is_pinned(mr) ||
	    !(faulted || was_remapped(mr, addr, len_bytes)))
		return;
	sn_check_find(nic->check, &nic->subject, "memory-unmapped",
		      "the NIC was asked for %zu bytes at %p, in the MR of lkey %#x and rkey %#x, "
		      "whose memory was %s since ibv_reg_mr. Hardware would use the old pages; "
		      "call ibv_dereg_mr before free() or munmap()",
		      len_bytes, addr, mr->lkey, mr->rkey,
		      faulted ? "unmapped or protected" : "unmapped and mapped again");
}
