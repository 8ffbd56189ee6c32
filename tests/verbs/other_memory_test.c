/* MRs of device memory, of dma-bufs and of mapped files. */
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "tests/harness/verbs/buffer.h"
#include "tests/harness/verbs/cm.h"

enum {
	DM_ACCESS = FULL_ACCESS | IBV_ACCESS_ZERO_BASED,
	FILE_BYTES = 256 * KIB,
	IOVA = 1 << 30
};

static void expect_refusal(const void *made, int err, const char *words)
{
	assert_null(made);
	assert_int_equal(errno, err);
	expect_explanation(words);
}

static struct ibv_dm *allocate(struct fixture *fixture, size_t len_bytes)
{
	return ibv_alloc_dm(fixture->context, &(struct ibv_alloc_dm_attr){ .length = len_bytes });
}

static void request(struct fixture *fixture, enum ibv_wr_opcode opcode, const struct ibv_mr *mr,
		    uint64_t va, enum ibv_wc_status status)
{
	post_remote(&fixture->a, opcode, (struct address){ .rkey = mr->rkey, .va = va }, 8);
	expect_completion(&fixture->a, status);
}

static void a_peer_reaches_device_memory_by_its_offset(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_dm *dm = allocate(fixture, KIB);
	struct ibv_mr *mr = ibv_reg_dm_mr(fixture->pd, dm, 64, 64, DM_ACCESS);
	uint64_t word = 41;

	assert_non_null(mr);
	fixture_connect_pair(fixture, NULL, NULL);
	assert_int_equal(ibv_memcpy_to_dm(dm, 72, &word, 8), 0);
	request(fixture, IBV_WR_ATOMIC_FETCH_AND_ADD, mr, 8, IBV_WC_SUCCESS);
	assert_memory_equal(fixture->a.buffer, &word, 8);
	assert_int_equal(ibv_memcpy_from_dm(&word, dm, 72, 8), 0);
	assert_int_equal(word, 42);
	assert_int_equal(ibv_free_dm(dm), EBUSY);
	expect_explanation("1 MR still uses");
	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0),
			 IBV_REREG_MR_ERR_CMD);
	expect_explanation("cannot change");
	assert_int_equal(ibv_dereg_mr(mr), 0);
	assert_int_equal(ibv_free_dm(dm), 0);
}

static void device_memory_has_connectxs_limits(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_device_attr_ex attr;
	uint64_t word;

	assert_int_equal(ibv_query_device_ex(fixture->context, NULL, &attr), 0);
	expect_refusal(allocate(fixture, 0), EINVAL, "the length is 0");
	expect_refusal(allocate(fixture, attr.max_dm_size + 1), EINVAL, "max_dm_size");

	struct ibv_dm *dm = allocate(fixture, 100);

	assert_null(allocate(fixture, attr.max_dm_size - 100));
	assert_int_equal(errno, ENOMEM);
	assert_int_equal(ibv_memcpy_from_dm(&word, dm, 2, 4), EINVAL);
	expect_explanation("multiples of 4");
	assert_int_equal(ibv_memcpy_from_dm(&word, dm, UINT64_MAX - 3, 8), EFAULT);
	expect_explanation("are not within");
	expect_refusal(ibv_reg_dm_mr(fixture->pd, dm, 0, 100, FULL_ACCESS), EINVAL, "ZERO_BASED");
	expect_refusal(ibv_reg_dm_mr(fixture->pd, dm, 4, 100, DM_ACCESS), EINVAL, "are not within");
	expect_refusal(ibv_reg_dm_mr(fixture->pd, dm, 0, 100, DM_ACCESS | IBV_ACCESS_MW_BIND),
		       EINVAL, "only ibv_reg_mr takes");
	assert_int_equal(ibv_free_dm(dm), 0);
	/* Closing the device frees these two. */
	assert_non_null(
		ibv_reg_dm_mr(fixture->pd, allocate(fixture, attr.max_dm_size), 0, 8, DM_ACCESS));
}

static int sized(int fd)
{
	must(fd < 0 || ftruncate(fd, FILE_BYTES));
	return fd;
}

static void a_memfd_serves_as_a_dmabuf(void **state)
{
	struct fixture *fixture = *state;
	const uint64_t offset = 64 * KIB + 16;
	int fd = sized(memfd_create("dmabuf", 0)), kept_fd = dup(fd);
	struct ibv_mr *mr = ibv_reg_dmabuf_mr(fixture->pd, offset, KIB, IOVA + 16, fd, FULL_ACCESS);
	uint8_t bytes[8];

	assert_non_null(mr);
	must(close(fd));
	fixture_connect_pair(fixture, NULL, NULL);
	memset(fixture->a.buffer, 0xab, 8);
	request(fixture, IBV_WR_RDMA_WRITE, mr, IOVA + 24, IBV_WC_SUCCESS);
	assert_int_equal(pread(kept_fd, bytes, 8, offset + 8), 8);
	expect_filled(bytes, 8, 0xab);
	assert_int_equal(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0),
			 IBV_REREG_MR_ERR_INPUT);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	must(close(kept_fd));
}

/* cmocka replaces the handler of SIGBUS around each test, so this must be the first to register. */
static void a_truncated_dmabuf_fails_the_request(void **state)
{
	struct fixture *fixture = *state;
	int fd = sized(memfd_create("dmabuf", 0));
	struct ibv_mr *mr = ibv_reg_dmabuf_mr(fixture->pd, 0, KIB, 0, fd, FULL_ACCESS);

	fixture_connect_pair(fixture, NULL, NULL);
	must(ftruncate(fd, 0) || close(fd));
	request(fixture, IBV_WR_RDMA_WRITE, mr, 0, IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(claim_all_explanations("which was truncated"), 2);
}

static void a_dmabuf_is_checked_as_the_kernel_does(void **state)
{
	struct ibv_pd *pd = ((struct fixture *)*state)->pd;
	int fd = sized(memfd_create("dmabuf", 0)), null_fd = open("/dev/null", O_RDWR);

	/* This is how middleware probes for the verb, so it gets no line. */
	assert_null(ibv_reg_dmabuf_mr(pd, 0, 0, 0, -1, 0));
	assert_int_equal(errno, EBADF);
	expect_silence();
	expect_refusal(ibv_reg_dmabuf_mr(pd, 0, 0, 0, fd, 0), EINVAL, "the length is 0");
	expect_refusal(ibv_reg_dmabuf_mr(pd, 8, FILE_BYTES, 8, fd, 0), EINVAL, "are not within");
	expect_refusal(ibv_reg_dmabuf_mr(pd, 8, 8, 0, fd, 0), EINVAL, "same offset in their page");
	expect_refusal(ibv_reg_dmabuf_mr(pd, 0, 8, 0, fd, IBV_ACCESS_ON_DEMAND), EINVAL,
		       "only ibv_reg_mr takes");
	expect_refusal(ibv_reg_dmabuf_mr(pd, 0, 8, 0, null_fd, 0), EINVAL, "cannot be mapped");
	must(close(fd) || close(null_fd));
	expect_refusal(ibv_reg_dmabuf_mr(pd, 0, 8, 0, fd, 0), EBADF, "is not open");
}

/* The file is mapped over the second half of a range, so that the search has to pass the first. */
static void register_file_in(struct ibv_pd *pd, const char *folder)
{
	char path[64];
	struct statfs system;

	snprintf(path, sizeof(path), "%s/mapped-XXXXXX", folder);

	int fd = sized(mkstemp(path));
	const size_t len_bytes = 2 * (size_t)FILE_BYTES;
	uint8_t *pages = map_pages(NULL, len_bytes, ANONYMOUS, -1);

	must(unlink(path) || fstatfs(fd, &system));
	map_pages(pages + FILE_BYTES, FILE_BYTES, MAP_SHARED | MAP_FIXED, fd);
	for (size_t at = 0; at < len_bytes; at += FILE_BYTES) {
		struct ibv_mr *mr = ibv_reg_mr(pd, pages + at, len_bytes - at, FULL_ACCESS);

		if (system.f_type == TMPFS_MAGIC)
			assert_true(mr && !ibv_dereg_mr(mr));
		else
			expect_refusal(mr, EFAULT, "a file on a disk");
	}
	must(ibv_dereg_mr(register_memory(pd, pages, FILE_BYTES, FULL_ACCESS)));
	must(ibv_dereg_mr(register_memory(pd, pages, len_bytes, IBV_ACCESS_REMOTE_READ)));
	must(ibv_dereg_mr(
		register_memory(pd, pages, len_bytes, FULL_ACCESS | IBV_ACCESS_ON_DEMAND)));
	map_pages(pages + FILE_BYTES, FILE_BYTES, MAP_PRIVATE | MAP_FIXED, fd);
	must(ibv_dereg_mr(register_memory(pd, pages, len_bytes, FULL_ACCESS)));
	must(munmap(pages, len_bytes) || close(fd));
}

static void a_shared_mapping_of_a_disk_file_cannot_be_pinned_for_writing(void **state)
{
	register_file_in(((struct fixture *)*state)->pd, ".");
	register_file_in(((struct fixture *)*state)->pd, "/dev/shm");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DEVICE_TEST(a_truncated_dmabuf_fails_the_request),
		DEVICE_TEST(a_peer_reaches_device_memory_by_its_offset),
		DEVICE_TEST(device_memory_has_connectxs_limits),
		DEVICE_TEST(a_memfd_serves_as_a_dmabuf),
		DEVICE_TEST(a_dmabuf_is_checked_as_the_kernel_does),
		DEVICE_TEST(a_shared_mapping_of_a_disk_file_cannot_be_pinned_for_writing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
