#include "tests/fabric/mock_port.h"

/* The other subnet's prefix has this byte set, which the default prefix has clear. */
#define SUBNET_BYTE 7

struct mock mock;
static struct verbs_context real;

void mock_forget_paths(void)
{
	mock.paths = mock.global_paths = 0;
	mock.ports = mock.pkey_indexes = mock.gid_indexes = mock.service_levels = 0;
	mock.class_ones = mock.class_zeros = 0;
}

static int query_device(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
			struct ibv_device_attr_ex *attr, size_t len)
{
	int error = real.query_device_ex(context, input, attr, len);

	attr->orig_attr.phys_port_cnt += mock.has_second_port;
	attr->orig_attr.vendor_part_id = mock.part_id ?: attr->orig_attr.vendor_part_id;
	return error;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
		      size_t len)
{
	int error = real.query_port(context, 1, attr, len);

	attr->flags |= mock.requires_grh ? IBV_QPF_GRH_REQUIRED : 0;
	return error;
}

static int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		     struct ibv_sge *sges, uint32_t count)
{
	return mock.prefetch_error ?: real.advise_mr(pd, advice, flags, sges, count);
}

/* These verbs are inline functions, which call through the context. */
EXPORTED struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = REAL(ibv_open_device)(device);
	struct verbs_context *ops = context ? verbs_get_ctx(context) : NULL;

	if (!ops)
		return context;
	if (!real.query_port)
		real = *ops;
	ops->query_device_ex = query_device;
	ops->query_port = query_port;
	ops->advise_mr = advise_mr;
	return context;
}

EXPORTED int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	int error = REAL(ibv_query_gid)(context, 1, index, gid);

	gid->raw[SUBNET_BYTE] |= mock.is_in_other_subnet;
	return error;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): libibverbs has chosen the name. */
EXPORTED int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
			       struct ibv_gid_entry *entry, uint32_t flags, size_t len)
{
	int error = REAL(_ibv_query_gid_ex)(context, 1, index, entry, flags, len);

	if (mock.starts_link_local && index < 2)
		entry->gid.global.subnet_prefix = htobe64(0xfe80ULL << 48);
	return error;
}

/* Record @path, and return the path that the real device needs. */
static struct ibv_ah_attr record_path(struct ibv_ah_attr path)
{
	mock.paths++;
	mock.global_paths += path.is_global;
	mock.ports |= 1U << path.port_num;
	mock.gid_indexes |= 1U << path.grh.sgid_index;
	mock.service_levels |= 1U << path.sl;
	mock.class_ones |= path.grh.traffic_class;
	mock.class_zeros |= (uint8_t)~path.grh.traffic_class;
	path.port_num = 1;
	if (mock.is_in_other_subnet)
		path.grh.dgid.raw[SUBNET_BYTE] = 0;
	return path;
}

EXPORTED struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ibv_ah_attr path = record_path(*attr);

	return REAL(ibv_create_ah)(pd, &path);
}

EXPORTED int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct ibv_qp_attr copy = *attr;

	if (mask & IBV_QP_AV)
		copy.ah_attr = record_path(attr->ah_attr);
	if (mask & IBV_QP_PKEY_INDEX)
		mock.pkey_indexes |= 1U << attr->pkey_index;
	if (mask & IBV_QP_PORT)
		mock.ports |= 1U << attr->port_num;
	copy.port_num = 1;
	return REAL(ibv_modify_qp)(qp, &copy, mask);
}
