/*
 * The jump is one instruction, which is written by one store. Its range is limited, so it leads to
 * a trampoline in a nearby page, which holds the full address.
 *
 * Another thread may have been preempted between any two instructions, so the jump must replace
 * only one. If the first instruction is too short, the jump replaces a later one in the prologue,
 * and the trampoline undoes the instructions before it.
 */
#include "softnic/os/patch.h"

#include <sys/mman.h>

#include "softnic/os/procfs.h"
#include "softnic/os/syscall.h"
#include "softnic/os/valgrind.h"

typedef uint64_t unaligned_word __attribute__((aligned(1), may_alias));
typedef uint32_t instruction_word __attribute__((aligned(1), may_alias));

struct trampoline {
	uint64_t undo_code;
	uint64_t code;
	const void *target;
};

/* Where the jump goes, and the code that undoes the instructions before it. */
struct site {
	uint8_t *code;
	uint64_t undo_code;
};

#if defined(__x86_64__)

#define REACH_BYTES (INT64_C(1) << 30)
#define LANDING_PAD 0xfa1e0ff3U			     /* endbr64 */
#define TRAMPOLINE_CODE UINT64_C(0xcccc0000000225ff) /* jmp *2(%rip) */
#define NOPS UINT64_C(0x9090909090909090)

static bool is_jump(const uint8_t *code)
{
	return code[0] == 0xe9 || code[0] == 0xcc ||   /* jmp; int3 */
	       (code[0] == 0xff && code[1] == 0x25) || /* jmp *N(%rip) */
	       (code[0] == 0x48 && code[1] == 0xb8) || /* UCX's movabs to %rax */
	       (code[0] == 0x49 && code[1] == 0xbb);   /* the others' movabs to %r11 */
}

/* Whether @code is an instruction of 5 bytes or more, of those that libc's wrappers start with. */
static bool has_room_for_jump(const uint8_t *code)
{
	uint32_t word = *(const instruction_word *)code;

	return (word & 0xf8) == 0xb8 ||		/* mov $N,%eax, or to another register */
	       (word & 0xffffff) == 0xc1f741 || /* test $N,%r9d */
	       word == 0x2444894c ||		/* mov %r8,N(%rsp) */
	       word == 0x048b4864;		/* mov %fs:N,%rax */
}

/* Advance @site past short instructions that keep the arguments. Returns false at any other. */
static bool skip_instruction(struct site *site)
{
	uint32_t word = *(const instruction_word *)site->code;

	if ((word & 0xfffff7) == 0xca8941) { /* mov %ecx,%r10d; mov %rcx,%r10 */
		site->code += 3;
	} else if (word == 0x74fff983) { /* cmp $-1,%ecx; je, to pkey_mprotect()'s mprotect() */
		site->code += 5;
	} else if ((word & 0xffffff) == 0x45894c) { /* mov %r8,N(%rbp) */
		site->code += 4;
	} else if (word == 0xe5894855 && site->undo_code == NOPS) { /* push %rbp; mov %rsp,%rbp */
		site->code += 4;
		site->undo_code = NOPS << 8 | 0x5d; /* pop %rbp */
	} else if ((word & 0xffffff) == 0xec8348 && site->undo_code >> 32 == NOPS >> 32) {
		/* sub $N,%rsp, which add $N,%rsp undoes */
		site->code += 4;
		site->undo_code = site->undo_code << 32 | (word & 0xff000000) | 0xc48348;
	} else {
		return false;
	}
	return true;
}

/* In a prologue that is not known here, the jump has to cover several instructions at @entry. */
static struct site find_site(uint8_t *entry)
{
	struct site site = { entry, NOPS };

	while (!is_jump(site.code) && !has_room_for_jump(site.code))
		if (!skip_instruction(&site))
			return (struct site){ entry, NOPS };
	return site;
}

/* The 8 bytes of code @old, with a jump by @distance_bytes at their start. */
static uint64_t with_jump(uint64_t old, int64_t distance_bytes)
{
	const int jump_bytes = 5;

	return old >> 8 * jump_bytes << 8 * jump_bytes |
	       (uint64_t)(uint32_t)(distance_bytes - jump_bytes) << 8 | 0xe9;
}

#elif defined(__aarch64__)

#define REACH_BYTES (INT64_C(120) << 20)
#define LANDING_PAD 0xd503245fU			     /* bti c */
#define TRAMPOLINE_CODE UINT64_C(0xd61f020058000050) /* ldr x16, .+8; br x16 */
#define NOPS UINT64_C(0xd503201fd503201f)

/* Every instruction is as long as the jump. */
static struct site find_site(uint8_t *entry)
{
	return (struct site){ entry, NOPS };
}

/* Other libraries load an address in up to four instructions, and then branch to the register. */
static bool is_jump(const uint8_t *code)
{
	const instruction_word *words = (const instruction_word *)code;
	bool found = words[0] >> 26 == 0x05 || words[0] >> 21 == 0x6a1; /* b; brk */

	for (int i = 1; i <= 4; i++)
		found |= (words[i] & 0xfffffc1f) == 0xd61f0000; /* br */
	return found;
}

static uint64_t with_jump(uint64_t old, int64_t distance_bytes)
{
	return old >> 32 << 32 | 0x14000000 | (distance_bytes / 4 & 0x3ffffff);
}

#endif

#ifdef REACH_BYTES

enum {
	PLACES_TRIED = 64
};

/* An indirect call must still meet the landing pad, where the processor enforces that. */
static struct site patch_site(const void *function)
{
	return find_site((uint8_t *)function +
			 (*(const instruction_word *)function == LANDING_PAD ? 4 : 0));
}

bool sn_is_patched(const void *function)
{
	return is_jump(patch_site(function).code);
}

static bool is_in_reach(uintptr_t from, uintptr_t to)
{
	return to - from + REACH_BYTES < 2 * REACH_BYTES;
}

/*
 * Map a page of code within a jump's range of @site, below it if possible. Returns NULL on failure.
 */
static struct trampoline *map_trampolines(uintptr_t site)
{
	for (int i = 0; i < 2 * PLACES_TRIED; i++) {
		int64_t step = i < PLACES_TRIED ? -i : i - PLACES_TRIED;
		long addr = sn_syscall(
			SYS_mmap, sn_page_floor(site + step * (REACH_BYTES / PLACES_TRIED)),
			sn_page_bytes, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1);

		if (addr < 0)
			break;
		if (is_in_reach(site, addr))
			return (struct trampoline *)addr;
		sn_syscall(SYS_munmap, addr, sn_page_bytes);
	}
	return NULL;
}

/* Write code through /proc/self/mem, as a debugger does, where a policy forbids writable code. */
static long store_by_proc_mem(void *site, uint64_t code)
{
	long fd = sn_proc_mem_open();

	if (fd < 0)
		return fd;

	long result = sn_syscall(SYS_pwrite64, fd, &code, sizeof(code), site);

	sn_syscall(SYS_close, fd);
	return result;
}

/*
 * Functions are aligned to 16 bytes, so a store up to 8 bytes into one lies in one cache line.
 * Returns 0 or an errno.
 */
static int store_code(void *site, uint64_t code)
{
	struct sn_range pages = sn_pages_of((uintptr_t)site, sizeof(code));
	long result = sn_syscall(SYS_mprotect, pages.start, sn_range_bytes(pages),
				 PROT_READ | PROT_WRITE | PROT_EXEC);

	if (result) {
		result = store_by_proc_mem(site, code);
	} else {
		*(volatile unaligned_word *)site = code;
		sn_syscall(SYS_mprotect, pages.start, sn_range_bytes(pages), PROT_READ | PROT_EXEC);
	}
	__builtin___clear_cache(site, (char *)site + sizeof(code));
	VALGRIND_DISCARD_TRANSLATIONS(site, sizeof(code));
	return result < 0 ? (int)-result : 0;
}

int sn_patch(void *function, const void *replacement)
{
	static struct trampoline *trampolines;
	static size_t used_count;
	struct site site = patch_site(function);

	if (!trampolines || used_count == sn_page_bytes / sizeof(*trampolines) ||
	    !is_in_reach((uintptr_t)site.code, (uintptr_t)trampolines)) {
		trampolines = map_trampolines((uintptr_t)site.code);
		used_count = 0;
	}
	if (!trampolines)
		return ENOMEM;

	struct trampoline *trampoline = &trampolines[used_count++];
	int err = store_code(&trampoline->undo_code, site.undo_code);

	if (!err)
		err = store_code(&trampoline->code, TRAMPOLINE_CODE);
	if (!err)
		err = store_code(&trampoline->target, (uintptr_t)replacement);
	if (!err)
		err = store_code(site.code, with_jump(*(unaligned_word *)site.code,
						      (intptr_t)trampoline - (intptr_t)site.code));
	return err;
}

#else

bool sn_is_patched(const void *function)
{
	(void)function;
	return false;
}

int sn_patch(void *function, const void *replacement)
{
	(void)function;
	(void)replacement;
	return ENOSYS;
}

#endif
