/* Tagged messages. Each form of the call becomes one sf_call. */
#include "fabric_prov/calls/calls.h"
#include "fabric_prov/calls/post.h"

static ssize_t post_tagged_receive(struct fid_ep *ep, const struct iovec *iov, void **desc,
				   size_t count, fi_addr_t addr, uint64_t tag, uint64_t ignore,
				   void *context, uint64_t flags)
{
	struct sf_call call = { .kind = FI_TAGGED | FI_RECV,
				.flags = flags,
				.iov = iov,
				.desc = desc,
				.count = count,
				.addr = addr,
				.context = context,
				.tag = tag,
				.ignore = ignore };

	return sf_post_receive(ep, &call);
}

static ssize_t post_tagged_send(struct fid_ep *ep, const struct iovec *iov, void **desc,
				size_t count, fi_addr_t addr, uint64_t tag, uint64_t data,
				void *context, uint64_t flags)
{
	struct sf_call call = { .kind = FI_TAGGED | FI_SEND,
				.flags = flags,
				.iov = iov,
				.desc = desc,
				.count = count,
				.addr = addr,
				.context = context,
				.tag = tag,
				.data = data };

	return sf_post_transmit(ep, &call);
}

static ssize_t tagged_recv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t addr,
			   uint64_t tag, uint64_t ignore, void *context)
{
	return post_tagged_receive(ep, SF_SINGLE_IOV(buf, len), &desc, 1, addr, tag, ignore,
				   context, SF_USE_OP_FLAGS);
}

static ssize_t tagged_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t addr, uint64_t tag, uint64_t ignore, void *context)
{
	return post_tagged_receive(ep, iov, desc, count, addr, tag, ignore, context,
				   SF_USE_OP_FLAGS);
}

static ssize_t tagged_recvmsg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return post_tagged_receive(ep, msg->msg_iov, msg->desc, msg->iov_count, msg->addr, msg->tag,
				   msg->ignore, msg->context, flags);
}

static ssize_t tagged_send(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			   fi_addr_t addr, uint64_t tag, void *context)
{
	return post_tagged_send(ep, SF_SINGLE_IOV(buf, len), &desc, 1, addr, tag, 0, context,
				SF_USE_OP_FLAGS);
}

static ssize_t tagged_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t addr, uint64_t tag, void *context)
{
	return post_tagged_send(ep, iov, desc, count, addr, tag, 0, context, SF_USE_OP_FLAGS);
}

static ssize_t tagged_sendmsg(struct fid_ep *ep, const struct fi_msg_tagged *msg, uint64_t flags)
{
	return post_tagged_send(ep, msg->msg_iov, msg->desc, msg->iov_count, msg->addr, msg->tag,
				msg->data, msg->context, flags);
}

static ssize_t tagged_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t addr,
			     uint64_t tag)
{
	return post_tagged_send(ep, SF_SINGLE_IOV(buf, len), NULL, 1, addr, tag, 0, NULL,
				SF_INJECT_FLAGS);
}

static ssize_t tagged_senddata(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			       uint64_t data, fi_addr_t addr, uint64_t tag, void *context)
{
	return post_tagged_send(ep, SF_SINGLE_IOV(buf, len), &desc, 1, addr, tag, data, context,
				SF_USE_OP_FLAGS | FI_REMOTE_CQ_DATA);
}

static ssize_t tagged_injectdata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
				 fi_addr_t addr, uint64_t tag)
{
	return post_tagged_send(ep, SF_SINGLE_IOV(buf, len), NULL, 1, addr, tag, data, NULL,
				SF_INJECT_FLAGS | FI_REMOTE_CQ_DATA);
}

struct fi_ops_tagged sf_tagged_ops = {
	.size = sizeof(sf_tagged_ops),
	.recv = tagged_recv,
	.recvv = tagged_recvv,
	.recvmsg = tagged_recvmsg,
	.send = tagged_send,
	.sendv = tagged_sendv,
	.sendmsg = tagged_sendmsg,
	.inject = tagged_inject,
	.senddata = tagged_senddata,
	.injectdata = tagged_injectdata,
};
