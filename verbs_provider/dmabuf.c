/*
 * ibv_reg_dmabuf_mr(). Any descriptor that can be mapped serves as a dma-buf, and the NIC reaches
 * it through a mapping of its own.
 */
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "verbs_provider/region.h"

#define VERB "ibv_reg_dmabuf_mr"

static void unmap_dmabuf(const struct sn_mr *region)
{
	size_t lead_bytes = (uintptr_t)region->addr % getpagesize();

	munmap(region->addr - lead_bytes, lead_bytes + region->len_bytes);
}

static bool check_range(const struct sn_mr *region, const struct stat *file, uint64_t offset,
			struct sn_why *why)
{
	/* A character device has no size, so only mmap() can refuse its range. */
	uint64_t size_bytes = S_ISCHR(file->st_mode) ? INT64_MAX : (uint64_t)file->st_size;

	if (!region->len_bytes)
		return sn_because(why, "the length is 0");
	if (offset > size_bytes || region->len_bytes > size_bytes - offset)
		return sn_because(why,
				  "the %" PRIu64 " byte%s at offset %" PRIu64
				  " %s not within the descriptor's %" PRIu64 " byte%s",
				  region->len_bytes, sn_plural_s(region->len_bytes), offset,
				  sn_plural(region->len_bytes, "is", "are"), size_bytes,
				  sn_plural_s(size_bytes));
	if (offset % getpagesize() != region->iova % getpagesize())
		return sn_because(why,
				  "iova %#" PRIx64 " and offset %#" PRIx64
				  " must have the same offset in their page",
				  region->iova, offset);
	return true;
}

/*
 * Map the bytes of @region from @offset of @fd, and set its address. Returns 0, or an errno with
 * the cause in @why.
 */
static int map_dmabuf(struct sn_mr *region, int fd, uint64_t offset, struct sn_why *why)
{
	size_t lead_bytes = offset % getpagesize();
	int protection = PROT_READ | (sn_access_is_writable(region->access) ? PROT_WRITE : 0);
	struct stat file;

	if (fstat(fd, &file)) {
		sn_why_set(why, "descriptor %d is not open", fd);
		return EBADF;
	}
	if (!check_range(region, &file, offset, why))
		return EINVAL;

	uint8_t *pages = mmap(NULL, lead_bytes + region->len_bytes, protection, MAP_SHARED, fd,
			      (off_t)(offset - lead_bytes));

	if (pages != MAP_FAILED) {
		region->addr = pages + lead_bytes;
		return 0;
	}

	int err = errno;

	sn_why_set(why,
		   "descriptor %d cannot be mapped%s (%s), and softnic reaches a dma-buf only that "
		   "way",
		   fd, protection & PROT_WRITE ? " for writing" : "", strerror(err));
	return err == ENOMEM ? ENOMEM : EINVAL;
}

static int destroy_dmabuf_mr(struct sn_object *object)
{
	int err = sn_region_destroy(object);

	if (!err)
		unmap_dmabuf(&sn_container_of(object, struct sn_verbs_mr, object)->core);
	return err;
}

static struct ibv_mr *register_mapping(struct ibv_pd *pd, const struct sn_mr *region, int fd,
				       int err, const struct sn_why *why)
{
	struct sn_verbs_mr *mr = sn_object_begin(pd->context, sizeof(*mr), SN_CALL_REG_DMABUF_MR);

	if (!mr)
		return NULL;
	/* Middleware passes -1 to learn from the errno whether the verb exists, which needs no
	 * explanation. */
	if (err && fd >= 0)
		sn_log_warn(region->pd->nic, VERB ": %s", why->text);
	if (!err)
		err = sn_region_init(mr, pd, region);
	mr->abi.type = SN_ABI_MR_DMABUF;
	return sn_object_finish(pd->context, mr, &mr->object, destroy_dmabuf_mr, err);
}

struct ibv_mr *sn_verbs_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t len_bytes,
				      uint64_t iova, int fd, int access)
{
	struct sn_mr region = { .pd = sn_pd_of(pd),
				.kind = SN_MR_DMABUF,
				.len_bytes = len_bytes,
				.iova = iova,
				.access = access };
	struct sn_why why;
	int err = map_dmabuf(&region, fd, offset, &why);
	struct ibv_mr *mr = register_mapping(pd, &region, fd, err, &why);

	if (!mr && !err) {
		err = errno;
		unmap_dmabuf(&region);
		errno = err;
	}
	return mr;
}
