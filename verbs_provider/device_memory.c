/* The verbs of device memory. Here it is ordinary memory, to which the program has no pointer. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "softnic/util/dma_copy.h"
#include "verbs_provider/region.h"

/* ConnectX allocates device memory in blocks, and copies it by the word. */
enum {
	BLOCK_BYTES = 64,
	WORD_BYTES = 4
};

struct sn_verbs_dm {
	struct ibv_dm ibv;
	struct sn_object object;
	uint8_t *bytes;
	size_t len_bytes;
};

static size_t whole_blocks(size_t len_bytes)
{
	return (len_bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

static bool dm_covers(const struct sn_verbs_dm *dm, uint64_t offset, size_t len_bytes)
{
	return offset <= dm->len_bytes && len_bytes <= dm->len_bytes - offset;
}

#define OUTSIDE \
	"%s: the %zu byte%s at offset %" PRIu64 " %s not within the device memory's %zu byte%s"
#define OUTSIDE_ARGS(verb, dm, offset, len)                                                \
	verb, len, sn_plural_s(len), offset, sn_plural(len, "is", "are"), (dm)->len_bytes, \
		sn_plural_s((dm)->len_bytes)

/* Only a mistake takes the device's lock, as a copy is on the data path. */
static int check_copy(const struct sn_verbs_dm *dm, uint64_t offset, size_t len_bytes,
		      const char *verb)
{
	struct sn_device *device = sn_device_of(dm->ibv.context);
	bool is_inside = dm_covers(dm, offset, len_bytes);

	if (is_inside && (offset | len_bytes) % WORD_BYTES == 0)
		return 0;
	sn_device_enter(device);
	if (is_inside)
		sn_log_warn(&device->nic,
			    "%s: the offset is %" PRIu64
			    " and the length %zu; both must be multiples of 4",
			    verb, offset, len_bytes);
	else
		sn_log_warn(&device->nic, OUTSIDE, OUTSIDE_ARGS(verb, dm, offset, len_bytes));
	sn_device_leave(device);
	return is_inside ? EINVAL : EFAULT;
}

static int copy_to_dm(struct ibv_dm *ibv, uint64_t offset, const void *from, size_t len_bytes)
{
	struct sn_verbs_dm *dm = (struct sn_verbs_dm *)ibv;
	int err = check_copy(dm, offset, len_bytes, "ibv_memcpy_to_dm");

	if (!err)
		sn_dma_copy_to(dm->bytes + offset, from, len_bytes);
	return err;
}

static int copy_from_dm(void *to, struct ibv_dm *ibv, uint64_t offset, size_t len_bytes)
{
	struct sn_verbs_dm *dm = (struct sn_verbs_dm *)ibv;
	int err = check_copy(dm, offset, len_bytes, "ibv_memcpy_from_dm");

	if (!err)
		sn_dma_copy_from(to, dm->bytes + offset, len_bytes);
	return err;
}

/* Middleware tries for device memory and does without it, so a lack of it gets a held explanation.
 */
static int validate_allocation(struct sn_nic *nic, const struct ibv_alloc_dm_attr *attr)
{
	uint32_t max_bytes = nic->profile->max_dm_bytes;

	if (!max_bytes) {
		sn_log_hold(nic->subject.log, SN_TOPIC_MR, 0,
			    "ibv_alloc_dm: the device has no memory of its own; use ibv_reg_mr");
		return EOPNOTSUPP;
	}
	if (attr->comp_mask)
		return sn_refuse(nic, EINVAL, "ibv_alloc_dm: comp_mask is %#x, and must be 0",
				 attr->comp_mask);
	if (!attr->length || attr->length > max_bytes)
		return sn_refuse(
			nic, EINVAL,
			"ibv_alloc_dm: the length is %zu; the device allows 1 to max_dm_size, %u",
			attr->length, max_bytes);
	if (attr->log_align_req >= 32 || 1U << attr->log_align_req > max_bytes)
		return sn_refuse(nic, EINVAL,
				 "ibv_alloc_dm: log_align_req is %u, which asks for more than "
				 "max_dm_size, %u",
				 attr->log_align_req, max_bytes);
	if (nic->dm_bytes + whole_blocks(attr->length) > max_bytes) {
		sn_log_hold(nic->subject.log, SN_TOPIC_MR, 0,
			    "ibv_alloc_dm: the length is %zu, and %" PRIu64
			    " of the device's %u bytes %s in use",
			    attr->length, nic->dm_bytes, max_bytes,
			    sn_plural(nic->dm_bytes, "is", "are"));
		return ENOMEM;
	}
	return 0;
}

static int init_dm(struct sn_verbs_dm *dm, struct ibv_context *context,
		   const struct ibv_alloc_dm_attr *attr)
{
	struct sn_nic *nic = &sn_device_of(context)->nic;
	int err = validate_allocation(nic, attr);

	if (err)
		return err;
	dm->bytes = aligned_alloc(BLOCK_BYTES, whole_blocks(attr->length));
	if (!dm->bytes)
		return sn_refuse(nic, ENOMEM, "ibv_alloc_dm: out of memory");
	memset(dm->bytes, 0, attr->length);
	dm->len_bytes = attr->length;
	dm->object.public_handle = &dm->ibv.handle;
	dm->ibv.comp_mask = IBV_DM_MASK_HANDLE;
	dm->ibv.context = context;
	dm->ibv.memcpy_to_dm = copy_to_dm;
	dm->ibv.memcpy_from_dm = copy_from_dm;
	nic->dm_count++;
	nic->dm_bytes += whole_blocks(dm->len_bytes);
	return 0;
}

static int destroy_dm(struct sn_object *object)
{
	struct sn_verbs_dm *dm = sn_container_of(object, struct sn_verbs_dm, object);
	struct sn_nic *nic = &sn_device_of(dm->ibv.context)->nic;

	if (object->needed_by)
		return sn_refuse(nic, EBUSY,
				 "ibv_free_dm: %u %s this device memory; deregister %s first",
				 object->needed_by,
				 sn_plural(object->needed_by, "MR still uses", "MRs still use"),
				 sn_plural(object->needed_by, "it", "them"));
	nic->dm_count--;
	nic->dm_bytes -= whole_blocks(dm->len_bytes);
	free(dm->bytes);
	return 0;
}

struct ibv_dm *sn_verbs_alloc_dm(struct ibv_context *context, struct ibv_alloc_dm_attr *attr)
{
	struct sn_verbs_dm *dm = sn_object_begin(context, sizeof(*dm), SN_CALL_ALLOC_DM);

	if (!dm)
		return NULL;
	return sn_object_finish(context, dm, &dm->object, destroy_dm, init_dm(dm, context, attr));
}

int sn_verbs_free_dm(struct ibv_dm *dm)
{
	return sn_object_destroy(dm->context, &((struct sn_verbs_dm *)dm)->object, SN_CALL_FREE_DM);
}

static int init_dm_region(struct sn_verbs_mr *mr, struct ibv_pd *pd, struct sn_verbs_dm *dm,
			  uint64_t offset, size_t len_bytes, unsigned int access)
{
	struct sn_nic *nic = sn_pd_of(pd)->nic;

	if (!dm || dm->ibv.context != pd->context)
		return sn_refuse(nic, EINVAL, "ibv_reg_dm_mr: dm is NULL, or of another context");
	if (!dm_covers(dm, offset, len_bytes))
		return sn_refuse(nic, EINVAL, OUTSIDE,
				 OUTSIDE_ARGS("ibv_reg_dm_mr", dm, offset, len_bytes));
	mr->object.needs[0] = &dm->object;
	return sn_region_init(mr, pd,
			      &(struct sn_mr){ .pd = sn_pd_of(pd),
					       .kind = SN_MR_DEVICE_MEMORY,
					       .addr = dm->bytes + offset,
					       .len_bytes = len_bytes,
					       .access = access });
}

struct ibv_mr *sn_verbs_reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset,
				  size_t len_bytes, unsigned int access)
{
	struct sn_verbs_mr *mr = sn_object_begin(pd->context, sizeof(*mr), SN_CALL_REG_DM_MR);

	if (!mr)
		return NULL;

	int err = init_dm_region(mr, pd, (struct sn_verbs_dm *)dm, offset, len_bytes, access);

	return sn_object_finish(pd->context, mr, &mr->object, sn_region_destroy, err);
}
