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
	struct ibv_wc wc =
		cq_await(end->cq, (struct cq_wait){ .mode = CQ_SPIN, .awaited = "a completion" });

	assert_string_equal(ibv_wc_status_str(wc.status), ibv_wc_status_str(status));
	assert_int_equal(wc.qp_num, end->qp->qp_num);
	return wc;
}

void exchange(struct end *from, struct end *to, uint32_t len_bytes, unsigned int flags)
{
	static __thread uint64_t seed;
	struct pattern data = pattern_from_seed(random_next(&seed) + from->qp->qp_num);

	pattern_fill(data, 0, from->buffer, len_bytes);
	post_recv(to, len_bytes);
	post_send(from, len_bytes, flags);
	assert_int_equal(expect_completion(to, IBV_WC_SUCCESS).byte_len, len_bytes);
	expect_completion(from, IBV_WC_SUCCESS);
	pattern_check("the source", data, 0, from->buffer, len_bytes);
	pattern_check("the received data", data, 0, to->buffer, len_bytes);
}

void expect_cq_event(struct end *end)
{
	require(is_readable(end->cq->channel->fd, TIMEOUT_MS), "no completion event came");
	assert_ptr_equal(end->cq->cq_context, end);
	cq_read_event(end->cq);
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
