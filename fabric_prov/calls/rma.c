/* RMA reads and writes. Each form of the call becomes one sf_call. */
#include "fabric_prov/calls/calls.h"
#include "fabric_prov/calls/post.h"

static ssize_t post_rma(struct fid_ep *ep, uint64_t direction, const struct fi_msg_rma *msg,
			uint64_t flags)
{
	struct sf_call call = { .kind = FI_RMA | direction,
				.flags = flags,
				.iov = msg->msg_iov,
				.desc = msg->desc,
				.count = msg->iov_count,
				.addr = msg->addr,
				.context = msg->context,
				.data = msg->data,
				.targets = msg->rma_iov,
				.target_count = msg->rma_iov_count };

	return sf_post_transmit(ep, &call);
}

/* Post an RMA on one remote vector, which takes the length of the local vectors. */
static ssize_t post_rma_single(struct fid_ep *ep, uint64_t direction, const struct iovec *iov,
			       void **desc, size_t count, fi_addr_t peer, uint64_t addr,
			       uint64_t key, uint64_t data, void *context, uint64_t flags)
{
	struct fi_rma_iov target = { addr, SIZE_MAX, key };

	return post_rma(ep, direction,
			&(struct fi_msg_rma){ iov, desc, count, peer, &target, 1, context, data },
			flags);
}

static ssize_t rma_read(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t peer,
			uint64_t addr, uint64_t key, void *context)
{
	return post_rma_single(ep, FI_READ, SF_SINGLE_IOV(buf, len), &desc, 1, peer, addr, key, 0,
			       context, SF_USE_OP_FLAGS);
}

static ssize_t rma_readv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	return post_rma_single(ep, FI_READ, iov, desc, count, peer, addr, key, 0, context,
			       SF_USE_OP_FLAGS);
}

static ssize_t rma_readmsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	return post_rma(ep, FI_READ, msg, flags);
}

static ssize_t rma_write(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t peer,
			 uint64_t addr, uint64_t key, void *context)
{
	return post_rma_single(ep, FI_WRITE, SF_SINGLE_IOV(buf, len), &desc, 1, peer, addr, key, 0,
			       context, SF_USE_OP_FLAGS);
}

static ssize_t rma_writev(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			  fi_addr_t peer, uint64_t addr, uint64_t key, void *context)
{
	return post_rma_single(ep, FI_WRITE, iov, desc, count, peer, addr, key, 0, context,
			       SF_USE_OP_FLAGS);
}

static ssize_t rma_writemsg(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	return post_rma(ep, FI_WRITE, msg, flags);
}

static ssize_t rma_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t peer,
			  uint64_t addr, uint64_t key)
{
	return post_rma_single(ep, FI_WRITE, SF_SINGLE_IOV(buf, len), NULL, 1, peer, addr, key, 0,
			       NULL, SF_INJECT_FLAGS);
}

static ssize_t rma_writedata(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			     uint64_t data, fi_addr_t peer, uint64_t addr, uint64_t key,
			     void *context)
{
	return post_rma_single(ep, FI_WRITE, SF_SINGLE_IOV(buf, len), &desc, 1, peer, addr, key,
			       data, context, SF_USE_OP_FLAGS | FI_REMOTE_CQ_DATA);
}

static ssize_t rma_injectdata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
			      fi_addr_t peer, uint64_t addr, uint64_t key)
{
	return post_rma_single(ep, FI_WRITE, SF_SINGLE_IOV(buf, len), NULL, 1, peer, addr, key,
			       data, NULL, SF_INJECT_FLAGS | FI_REMOTE_CQ_DATA);
}

struct fi_ops_rma sf_rma_ops = {
	.size = sizeof(sf_rma_ops),
	.read = rma_read,
	.readv = rma_readv,
	.readmsg = rma_readmsg,
	.write = rma_write,
	.writev = rma_writev,
	.writemsg = rma_writemsg,
	.inject = rma_inject,
	.writedata = rma_writedata,
	.injectdata = rma_injectdata,
};
