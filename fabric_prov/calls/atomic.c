/* Atomics. Each form of the call becomes one sf_call, with its operands in one buffer. */
#include "fabric_prov/calls/calls.h"
#include "fabric_prov/calls/post.h"
#include "fabric_prov/protocol/atomic_ops.h"

/* A list of arrays whose elements have the call's datatype. */
struct arrays {
	const struct fi_ioc *ioc;
	size_t count;
};

#define NONE ((struct arrays){ NULL, 0 })
#define LIST(ioc, count) ((struct arrays){ (ioc), (count) })
#define ONE(buf, count) LIST((&(struct fi_ioc){ (void *)(buf), (count) }), 1)

/*
 * Return the size of one element, or 0 if the calls of @family do not support @op on @datatype.
 * @family is 0, FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC.
 */
static size_t element_bytes(enum fi_datatype datatype, enum fi_op op, uint64_t family)
{
	if ((family == FI_COMPARE_ATOMIC) != (op >= FI_CSWAP) || (!family && op == FI_ATOMIC_READ))
		return 0;
	return sf_atomic_size(datatype, op);
}

/*
 * Convert @arrays, whose elements have @size bytes, to @iov. Returns the total length, or SIZE_MAX
 * if there are more than @iov_limit arrays.
 */
static size_t to_iov(struct iovec *iov, struct arrays arrays, size_t size, size_t iov_limit)
{
	if (arrays.count > iov_limit)
		return SIZE_MAX;
	for (size_t i = 0; i < arrays.count; i++)
		iov[i] = (struct iovec){ arrays.ioc[i].addr,
					 MIN(arrays.ioc[i].count, UINT32_MAX) * size };
	return sf_iov_bytes(iov, arrays.count);
}

/* Copy @arrays to @to. Returns false if they are too many, or do not hold exactly @len bytes. */
static bool gather_operands(char *to, struct arrays arrays, size_t size, size_t len,
			    size_t iov_limit)
{
	struct iovec iov[SF_MAX_IOV];

	if (to_iov(iov, arrays, size, iov_limit) != len)
		return false;
	sf_iov_gather(to, iov, arrays.count, 0, len);
	return true;
}

static ssize_t post_atomic(struct fid_ep *ep, uint64_t family, const struct fi_msg_atomic *msg,
			   struct arrays compares, struct arrays results, uint64_t flags)
{
	size_t size = element_bytes(msg->datatype, msg->op, family),
	       limit = ((struct sf_ctx *)ep)->tx.iov_limit;
	struct arrays values = LIST(msg->msg_iov, msg->iov_count);
	struct fi_rma_iov targets[SF_MAX_IOV];
	struct iovec iov[SF_MAX_IOV];
	char operands[2 * SF_ATOMIC_BYTES];

	if (!size)
		return sf_warn_error(FI_EOPNOTSUPP, "this call has no operation %d on datatype %d",
				     msg->op, msg->datatype);

	size_t len = to_iov(iov, family ? results : values, size, limit),
	       lists = sf_atomic_operands(msg->op);

	if (len == SIZE_MAX || msg->rma_iov_count > SF_MAX_IOV)
		return sf_warn_error(FI_EINVAL, "an atomic has more vectors than the limit");
	if (len > SF_ATOMIC_BYTES)
		return sf_warn_error(FI_EMSGSIZE, "the atomic has %zu bytes, and the limit is %d",
				     len, SF_ATOMIC_BYTES);
	if ((lists > 0 && !gather_operands(operands, values, size, len, limit)) ||
	    (lists > 1 && !gather_operands(operands + len, compares, size, len, limit)))
		return sf_warn_error(FI_EINVAL,
				     "an atomic's operands and results differ in number");
	for (size_t i = 0; i < msg->rma_iov_count; i++)
		targets[i] = (struct fi_rma_iov){ msg->rma_iov[i].addr,
						  MIN(msg->rma_iov[i].count, UINT32_MAX) * size,
						  msg->rma_iov[i].key };

	struct sf_call call = { .kind = FI_ATOMIC | (family ? FI_READ : FI_WRITE),
				.flags = flags,
				.iov = iov,
				.count = results.count,
				.addr = msg->addr,
				.context = msg->context,
				.data = msg->data,
				.targets = targets,
				.target_count = msg->rma_iov_count,
				.operands = operands,
				.operand_bytes = lists * len,
				.atomic_bytes = len,
				.datatype = msg->datatype,
				.atomic_op = msg->op };

	return sf_post_transmit(ep, &call);
}

/* Post an atomic on one remote array, which takes the length of the local arrays. */
static ssize_t post_atomic_single(struct fid_ep *ep, uint64_t family, struct arrays values,
				  struct arrays compares, struct arrays results, fi_addr_t peer,
				  uint64_t addr, uint64_t key, enum fi_datatype datatype,
				  enum fi_op op, void *context, uint64_t flags)
{
	struct fi_rma_ioc target = { addr, SIZE_MAX, key };
	struct fi_msg_atomic msg = { values.ioc, NULL,	   values.count, peer,	  &target,
				     1,		 datatype, op,		 context, 0 };

	return post_atomic(ep, family, &msg, compares, results, flags);
}

int sf_query_atomic(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
		    struct fi_atomic_attr *attr, uint64_t flags)
{
	if (flags && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC)
		return flags & FI_TAGGED ? -FI_EOPNOTSUPP : -FI_EBADFLAGS;

	size_t size = element_bytes(datatype, op, flags);

	if (size && attr)
		*attr = (struct fi_atomic_attr){ SF_ATOMIC_BYTES / size, size };
	return size ? 0 : -FI_EOPNOTSUPP;
}

static int query_max_count(enum fi_datatype datatype, enum fi_op op, uint64_t family, size_t *count)
{
	size_t size = element_bytes(datatype, op, family);

	if (size && count)
		*count = SF_ATOMIC_BYTES / size;
	return size ? 0 : -FI_EOPNOTSUPP;
}

static ssize_t atomic_write(struct fid_ep *ep, const void *buf, size_t count, void *desc,
			    fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			    enum fi_op op, void *context)
{
	return post_atomic_single(ep, 0, ONE(buf, count), NONE, NONE, peer, addr, key, datatype, op,
				  context, SF_USE_OP_FLAGS);
}

static ssize_t atomic_writev(struct fid_ep *ep, const struct fi_ioc *ioc, void **desc, size_t count,
			     fi_addr_t peer, uint64_t addr, uint64_t key, enum fi_datatype datatype,
			     enum fi_op op, void *context)
{
	return post_atomic_single(ep, 0, LIST(ioc, count), NONE, NONE, peer, addr, key, datatype,
				  op, context, SF_USE_OP_FLAGS);
}

static ssize_t atomic_writemsg(struct fid_ep *ep, const struct fi_msg_atomic *msg, uint64_t flags)
{
	return post_atomic(ep, 0, msg, NONE, NONE, flags);
}

static int atomic_writevalid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op,
			     size_t *count)
{
	return query_max_count(datatype, op, 0, count);
}

static ssize_t atomic_readwrite(struct fid_ep *ep, const void *buf, size_t count, void *desc,
				void *result, void *result_desc, fi_addr_t peer, uint64_t addr,
				uint64_t key, enum fi_datatype datatype, enum fi_op op,
				void *context)
{
	return post_atomic_single(ep, FI_FETCH_ATOMIC, ONE(buf, count), NONE, ONE(result, count),
				  peer, addr, key, datatype, op, context, SF_USE_OP_FLAGS);
}

static ssize_t atomic_readwritev(struct fid_ep *ep, const struct fi_ioc *ioc, void **desc,
				 size_t count, struct fi_ioc *results, void **result_desc,
				 size_t result_count, fi_addr_t peer, uint64_t addr, uint64_t key,
				 enum fi_datatype datatype, enum fi_op op, void *context)
{
	return post_atomic_single(ep, FI_FETCH_ATOMIC, LIST(ioc, count), NONE,
				  LIST(results, result_count), peer, addr, key, datatype, op,
				  context, SF_USE_OP_FLAGS);
}

static ssize_t atomic_readwritemsg(struct fid_ep *ep, const struct fi_msg_atomic *msg,
				   struct fi_ioc *results, void **result_desc, size_t result_count,
				   uint64_t flags)
{
	return post_atomic(ep, FI_FETCH_ATOMIC, msg, NONE, LIST(results, result_count), flags);
}

static int atomic_readwritevalid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op,
				 size_t *count)
{
	return query_max_count(datatype, op, FI_FETCH_ATOMIC, count);
}

static ssize_t atomic_compwrite(struct fid_ep *ep, const void *buf, size_t count, void *desc,
				const void *compare, void *compare_desc, void *result,
				void *result_desc, fi_addr_t peer, uint64_t addr, uint64_t key,
				enum fi_datatype datatype, enum fi_op op, void *context)
{
	return post_atomic_single(ep, FI_COMPARE_ATOMIC, ONE(buf, count), ONE(compare, count),
				  ONE(result, count), peer, addr, key, datatype, op, context,
				  SF_USE_OP_FLAGS);
}

static ssize_t atomic_compwritev(struct fid_ep *ep, const struct fi_ioc *ioc, void **desc,
				 size_t count, const struct fi_ioc *compares, void **compare_desc,
				 size_t compare_count, struct fi_ioc *results, void **result_desc,
				 size_t result_count, fi_addr_t peer, uint64_t addr, uint64_t key,
				 enum fi_datatype datatype, enum fi_op op, void *context)
{
	return post_atomic_single(ep, FI_COMPARE_ATOMIC, LIST(ioc, count),
				  LIST(compares, compare_count), LIST(results, result_count), peer,
				  addr, key, datatype, op, context, SF_USE_OP_FLAGS);
}

static ssize_t atomic_compwritemsg(struct fid_ep *ep, const struct fi_msg_atomic *msg,
				   const struct fi_ioc *compares, void **compare_desc,
				   size_t compare_count, struct fi_ioc *results, void **result_desc,
				   size_t result_count, uint64_t flags)
{
	return post_atomic(ep, FI_COMPARE_ATOMIC, msg, LIST(compares, compare_count),
			   LIST(results, result_count), flags);
}

static int atomic_compwritevalid(struct fid_ep *ep, enum fi_datatype datatype, enum fi_op op,
				 size_t *count)
{
	return query_max_count(datatype, op, FI_COMPARE_ATOMIC, count);
}

static ssize_t atomic_inject(struct fid_ep *ep, const void *buf, size_t count, fi_addr_t peer,
			     uint64_t addr, uint64_t key, enum fi_datatype datatype, enum fi_op op)
{
	return post_atomic_single(ep, 0, ONE(buf, count), NONE, NONE, peer, addr, key, datatype, op,
				  NULL, SF_INJECT_FLAGS);
}

struct fi_ops_atomic sf_atomic_ops = {
	.size = sizeof(sf_atomic_ops),
	.write = atomic_write,
	.writev = atomic_writev,
	.writemsg = atomic_writemsg,
	.inject = atomic_inject,
	.readwrite = atomic_readwrite,
	.readwritev = atomic_readwritev,
	.readwritemsg = atomic_readwritemsg,
	.compwrite = atomic_compwrite,
	.compwritev = atomic_compwritev,
	.compwritemsg = atomic_compwritemsg,
	.writevalid = atomic_writevalid,
	.readwritevalid = atomic_readwritevalid,
	.compwritevalid = atomic_compwritevalid,
};
