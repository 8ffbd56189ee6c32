#include "tests/harness/verbs/work.h"

static struct ibv_sge sge_of(const struct end *end, uint32_t len_bytes)
{
	return (struct ibv_sge){ (uintptr_t)end->buffer, len_bytes, end->mr->lkey };
}

int try_post(struct end *end, struct ibv_send_wr wr, uint32_t len_bytes)
{
	struct ibv_sge sge = sge_of(end, len_bytes);
	struct ibv_send_wr *bad;

	wr.sg_list = &sge;
	wr.num_sge = 1;
	wr.send_flags |= IBV_SEND_SIGNALED;
	return ibv_post_send(end->qp, &wr, &bad);
}

void post_recv(struct end *end, uint32_t len_bytes)
{
	struct ibv_sge sge = sge_of(end, len_bytes);
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	if (end->qp->srq)
		assert_int_equal(ibv_post_srq_recv(end->qp->srq, &wr, &bad), 0);
	else
		assert_int_equal(ibv_post_recv(end->qp, &wr, &bad), 0);
}

void post_send(struct end *end, uint32_t len_bytes, unsigned int flags)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND, .send_flags = flags };

	assert_int_equal(try_post(end, wr, len_bytes), 0);
}

void post_datagram(struct end *end, struct ibv_ah *ah, uint32_t qpn, uint32_t len_bytes)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND, .wr.ud = { ah, qpn, QKEY } };

	assert_int_equal(try_post(end, wr, len_bytes), 0);
}

void post_remote(struct end *end, enum ibv_wr_opcode opcode, struct address to, uint32_t len_bytes)
{
	struct ibv_send_wr wr = { .opcode = opcode, .wr.rdma = { to.va, to.rkey } };

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.compare_add = 1;
		wr.wr.atomic.rkey = to.rkey;
	}
	assert_int_equal(try_post(end, wr, len_bytes), 0);
}

struct ibv_wc expect_completion(struct end *end, enum ibv_wc_status status)
{
	int64_t end_ms = now_ms() + TIMEOUT_MS;
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(end->cq, 1, &wc)))
		require(now_ms() < end_ms, "no completion came for QP %#x", end->qp->qp_num);
	assert_int_equal(count, 1);
	assert_string_equal(ibv_wc_status_str(wc.status), ibv_wc_status_str(status));
	assert_int_equal(wc.qp_num, end->qp->qp_num);
	return wc;
}

void exchange(struct end *from, struct end *to, uint32_t len_bytes, unsigned int flags)
{
	static __thread uint64_t seed;

	seed += from->qp->qp_num;
	random_fill(&seed, from->buffer, len_bytes);
	post_recv(to, len_bytes);
	post_send(from, len_bytes, flags);
	assert_int_equal(expect_completion(to, IBV_WC_SUCCESS).byte_len, len_bytes);
	expect_completion(from, IBV_WC_SUCCESS);
	assert_memory_equal(to->buffer, from->buffer, len_bytes);
}

void expect_cq_event(struct end *end)
{
	struct ibv_comp_channel *channel = end->cq->channel;
	struct ibv_cq *cq;
	void *cq_context;

	require(is_readable(channel->fd, TIMEOUT_MS), "no completion event came");
	assert_int_equal(ibv_get_cq_event(channel, &cq, &cq_context), 0);
	assert_ptr_equal(cq, end->cq);
	assert_ptr_equal(cq_context, end);
}

struct ibv_async_event expect_async_event(struct ibv_context *context, enum ibv_event_type type)
{
	struct ibv_async_event event;

	require(is_readable(context->async_fd, TIMEOUT_MS), "no event came: %s",
		ibv_event_type_str(type));
	assert_int_equal(ibv_get_async_event(context, &event), 0);
	assert_string_equal(ibv_event_type_str(event.event_type), ibv_event_type_str(type));
	return event;
}

void expect_filled(const uint8_t *bytes, size_t len_bytes, uint8_t value)
{
	for (size_t at = 0; at < len_bytes; at++)
		require(bytes[at] == value, "byte %zu is %#x, not %#x", at, bytes[at], value);
}
