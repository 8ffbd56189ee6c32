/* Untagged messages. Each form of the call becomes one sf_call. */
#include "fabric_prov/calls/calls.h"
#include "fabric_prov/calls/post.h"

static ssize_t post_msg_receive(struct fid_ep *ep, const struct iovec *iov, void **desc,
				size_t count, fi_addr_t addr, void *context, uint64_t flags)
{
	struct sf_call call = { .kind = FI_MSG | FI_RECV,
				.flags = flags,
				.iov = iov,
				.desc = desc,
				.count = count,
				.addr = addr,
				.context = context };

	return sf_post_receive(ep, &call);
}

static ssize_t post_msg_send(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			     fi_addr_t addr, uint64_t data, void *context, uint64_t flags)
{
	struct sf_call call = { .kind = FI_MSG | FI_SEND,
				.flags = flags,
				.iov = iov,
				.desc = desc,
				.count = count,
				.addr = addr,
				.context = context,
				.data = data };

	return sf_post_transmit(ep, &call);
}

static ssize_t msg_recv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t addr,
			void *context)
{
	return post_msg_receive(ep, SF_SINGLE_IOV(buf, len), &desc, 1, addr, context,
				SF_USE_OP_FLAGS);
}

static ssize_t msg_recvv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t addr, void *context)
{
	return post_msg_receive(ep, iov, desc, count, addr, context, SF_USE_OP_FLAGS);
}

static ssize_t msg_recvmsg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	return post_msg_receive(ep, msg->msg_iov, msg->desc, msg->iov_count, msg->addr,
				msg->context, flags);
}

static ssize_t msg_send(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t addr,
			void *context)
{
	return post_msg_send(ep, SF_SINGLE_IOV(buf, len), &desc, 1, addr, 0, context,
			     SF_USE_OP_FLAGS);
}

static ssize_t msg_sendv(struct fid_ep *ep, const struct iovec *iov, void **desc, size_t count,
			 fi_addr_t addr, void *context)
{
	return post_msg_send(ep, iov, desc, count, addr, 0, context, SF_USE_OP_FLAGS);
}

static ssize_t msg_sendmsg(struct fid_ep *ep, const struct fi_msg *msg, uint64_t flags)
{
	return post_msg_send(ep, msg->msg_iov, msg->desc, msg->iov_count, msg->addr, msg->data,
			     msg->context, flags);
}

static ssize_t msg_inject(struct fid_ep *ep, const void *buf, size_t len, fi_addr_t addr)
{
	return post_msg_send(ep, SF_SINGLE_IOV(buf, len), NULL, 1, addr, 0, NULL, SF_INJECT_FLAGS);
}

static ssize_t msg_senddata(struct fid_ep *ep, const void *buf, size_t len, void *desc,
			    uint64_t data, fi_addr_t addr, void *context)
{
	return post_msg_send(ep, SF_SINGLE_IOV(buf, len), &desc, 1, addr, data, context,
			     SF_USE_OP_FLAGS | FI_REMOTE_CQ_DATA);
}

static ssize_t msg_injectdata(struct fid_ep *ep, const void *buf, size_t len, uint64_t data,
			      fi_addr_t addr)
{
	return post_msg_send(ep, SF_SINGLE_IOV(buf, len), NULL, 1, addr, data, NULL,
			     SF_INJECT_FLAGS | FI_REMOTE_CQ_DATA);
}

struct fi_ops_msg sf_msg_ops = {
	.size = sizeof(sf_msg_ops),
	.recv = msg_recv,
	.recvv = msg_recvv,
	.recvmsg = msg_recvmsg,
	.send = msg_send,
	.sendv = msg_sendv,
	.sendmsg = msg_sendmsg,
	.inject = msg_inject,
	.senddata = msg_senddata,
	.injectdata = msg_injectdata,
};
