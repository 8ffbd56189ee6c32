#include "tests/harness/verbs/memory.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>

int pair_setup(void **state)
{
	fixture_setup(state);

	struct fixture *fixture = *state;

	fixture_connect_pair(fixture, NULL, NULL);
	/* The background thread maps the ring now, not later into a range that a test has freed. */
	post_remote(&fixture->a, IBV_WR_RDMA_WRITE, end_address(&fixture->b), 8);
	expect_completion(&fixture->a, IBV_WC_SUCCESS);
	return 0;
}

struct ibv_mr *register_filled(struct fixture *fixture, void *addr, size_t len_bytes)
{
	require(addr, "no memory");
	memset(addr, OLD_BYTE, len_bytes);
	return register_memory(fixture->pd, addr, len_bytes, FULL_ACCESS | IBV_ACCESS_MW_BIND);
}

struct address address_in(const struct ibv_mr *mr, size_t offset_bytes)
{
	return (struct address){ .rkey = mr->rkey, .va = (uintptr_t)mr->addr + offset_bytes };
}

static void complete_remote(struct fixture *fixture, enum ibv_wr_opcode opcode, struct address at,
			    uint32_t len_bytes)
{
	post_remote(&fixture->a, opcode, at, len_bytes);
	expect_completion(&fixture->a, IBV_WC_SUCCESS);
}

void expect_peer_reads(struct fixture *fixture, struct address at, uint8_t value)
{
	memset(fixture->a.buffer, ~value, PROBE_BYTES);
	complete_remote(fixture, IBV_WR_RDMA_READ, at, PROBE_BYTES);
	expect_filled(fixture->a.buffer, PROBE_BYTES, value);
}

void peer_writes(struct fixture *fixture, struct address at)
{
	memset(fixture->a.buffer, PEER_BYTE, PROBE_BYTES);
	complete_remote(fixture, IBV_WR_RDMA_WRITE, at, PROBE_BYTES);
}

void expect_old_pages(struct fixture *fixture, struct address at)
{
	const uint64_t *found = (const uint64_t *)fixture->a.buffer;

	expect_peer_reads(fixture, at, OLD_BYTE);
	for (uint64_t i = 0; i < 2; i++) {
		complete_remote(fixture, IBV_WR_ATOMIC_FETCH_AND_ADD, at, sizeof(*found));
		assert_int_equal(*found, OLD_BYTE * UINT64_C(0x0101010101010101) + i);
	}
	peer_writes(fixture, at);
	expect_peer_reads(fixture, at, PEER_BYTE);
}

void expect_stale(const char *call)
{
	const char *line = expect_explanation("stale MR: ");

	assert_contains(line, call);
	expect_silence();
}

bool is_mapped(const void *addr)
{
	unsigned char is_present;

	return !mincore((void *)((uintptr_t)addr & -(uintptr_t)getpagesize()), 1, &is_present);
}

long (*unhooked_syscall(void))(long number, ...)
{
	void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);

	require(libc, "%s", dlerror());
	return dlsym(libc, "syscall");
}
