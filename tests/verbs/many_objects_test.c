/* Many objects at once. Nothing may be left behind, and no call may cost more as they add up. */
#include <malloc.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/harness/verbs/cm.h"

enum {
	CHANNELS = 300,
	CQS = 20000,
	QPS = 10000,
	IDS = 50000,
	/* If each call scanned the events of all ids, this many would outlast the watchdog. */
	MIGRATIONS = 100000,
	RECV_CALLS_PER_OBJECT = 4,
	CYCLES = 200,
	/* This allows for the allocator's caches, and for hash tables that have grown. */
	HEAP_SLACK_BYTES = 64 * KIB
};

static _Thread_local unsigned int recv_calls;

/* The provider takes events back with recv(), and this definition comes before libc's. */
SN_EXPORT ssize_t recv(int fd, void *bytes, size_t len_bytes, int flags)
{
	recv_calls++;
	return recvfrom(fd, bytes, len_bytes, flags, NULL, NULL);
}

static size_t heap_bytes(void)
{
	struct mallinfo2 info = mallinfo2();

	return info.uordblks + info.hblkhd;
}

static struct ibv_comp_channel *new_comp_channel(struct ibv_context *context)
{
	struct ibv_comp_channel *channel = ibv_create_comp_channel(context);

	require(channel, "ibv_create_comp_channel: %s", strerror(errno));
	return channel;
}

static struct ibv_cq *new_cq(struct ibv_context *context, int entries,
			     struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq = ibv_create_cq(context, entries, NULL, channel, 0);

	require(cq, "ibv_create_cq: %s", strerror(errno));
	return cq;
}

/*
 * Return a QP in ERR, on which a receive completes at once. If it has an SRQ, it has raised an
 * asynchronous event.
 */
static struct ibv_qp *new_failed_qp(struct ibv_pd *pd, struct ibv_cq *cq, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_UD,
					 .send_cq = cq,
					 .recv_cq = cq,
					 .srq = srq,
					 .cap.max_recv_wr = 1 };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	require(qp, "ibv_create_qp: %s", strerror(errno));
	assert_int_equal(
		ibv_modify_qp(qp, &attr,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY),
		0);
	attr.qp_state = IBV_QPS_ERR;
	assert_int_equal(ibv_modify_qp(qp, &attr, IBV_QP_STATE), 0);
	return qp;
}

static void destroyed_channels_leave_no_descriptor_at_once_and_no_memory_soon(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_comp_channel *channels[CHANNELS];
	unsigned int descriptors = count_descriptors();
	size_t before_bytes = heap_bytes();

	for_each_row(channel, channels) {
		*channel = new_comp_channel(fixture->context);
		if ((channel - channels) % 2)
			assert_int_equal(ibv_destroy_cq(new_cq(fixture->context, 1, *channel)), 0);
	}
	for_each_row(channel, channels)
		assert_int_equal(ibv_destroy_comp_channel(*channel), 0);
	assert_int_equal(count_descriptors(), descriptors);
	await(heap_bytes() < before_bytes + HEAP_SLACK_BYTES, "%zu bytes are left",
	      heap_bytes() - before_bytes);
}

static void a_channel_that_a_bare_system_call_closed_ends_with_its_number(void **state)
{
	struct fixture *fixture = *state;
	unsigned int descriptors = count_descriptors();
	struct ibv_comp_channel *lost = new_comp_channel(fixture->context);

	assert_int_equal(syscall(SYS_close, lost->fd), 0);

	struct ibv_comp_channel *next = new_comp_channel(fixture->context);

	assert_int_equal(next->fd, lost->fd);
	free(lost);
	assert_int_equal(ibv_destroy_comp_channel(next), 0);
	assert_int_equal(count_descriptors(), descriptors);
}

/* Every third object stays, and must still get its event, in order. */
static bool stays(int index)
{
	return index % 3 == 1;
}

static void many_cqs_are_destroyed_with_an_unread_event(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_comp_channel *channel = new_comp_channel(fixture->context);
	static struct ibv_cq *cqs[CQS];
	struct ibv_recv_wr wr = { 0 }, *bad;
	struct ibv_cq *cq;
	void *cq_context;

	for_each_row(each, cqs) {
		struct ibv_qp *qp = new_failed_qp(
			fixture->pd, *each = new_cq(fixture->context, 1, channel), NULL);

		assert_int_equal(ibv_req_notify_cq(*each, 0), 0);
		assert_int_equal(ibv_post_recv(qp, &wr, &bad), 0);
		assert_int_equal(ibv_destroy_qp(qp), 0);
	}
	recv_calls = 0;
	for (int i = 0; i < CQS; i++)
		if (!stays(i))
			assert_int_equal(ibv_destroy_cq(cqs[i]), 0);
	assert_in_range(recv_calls, 1, RECV_CALLS_PER_OBJECT * CQS);
	for (int i = 0; i < CQS; i++) {
		if (!stays(i))
			continue;
		assert_true(is_readable(channel->fd, 0));
		assert_int_equal(ibv_get_cq_event(channel, &cq, &cq_context), 0);
		assert_ptr_equal(cq, cqs[i]);
	}
	assert_false(is_readable(channel->fd, 0));
	for (int i = 0; i < CQS; i++) {
		if (stays(i)) {
			ibv_ack_cq_events(cqs[i], 1);
			assert_int_equal(ibv_destroy_cq(cqs[i]), 0);
		}
	}
	assert_int_equal(ibv_destroy_comp_channel(channel), 0);
}

static void many_qps_are_destroyed_with_an_unread_async_event(void **state)
{
	struct fixture *fixture = *state;
	struct ibv_srq *srq =
		ibv_create_srq(fixture->pd, &(struct ibv_srq_init_attr){ .attr.max_wr = 1 });
	struct ibv_cq *cq = new_cq(fixture->context, 1, NULL);
	static struct ibv_qp *qps[QPS];

	assert_non_null(srq);
	for_each_row(qp, qps)
		*qp = new_failed_qp(fixture->pd, cq, srq);
	recv_calls = 0;
	for (int i = QPS - 1; i >= 0; i--)
		if (!stays(i))
			assert_int_equal(ibv_destroy_qp(qps[i]), 0);
	assert_in_range(recv_calls, 1, RECV_CALLS_PER_OBJECT * QPS);
	for (int i = 0; i < QPS; i++) {
		if (!stays(i))
			continue;

		struct ibv_async_event event =
			expect_async_event(fixture->context, IBV_EVENT_QP_LAST_WQE_REACHED);

		assert_ptr_equal(event.element.qp, qps[i]);
		ibv_ack_async_event(&event);
	}
	assert_false(is_readable(fixture->context->async_fd, 0));
}

static void many_ids_move_and_are_destroyed_with_an_unread_event(void **state)
{
	struct cm_fixture *cm = *state;
	static struct rdma_cm_id *ids[IDS];

	for_each_row(id, ids) {
		/* One port space has too few free ports. */
		*id = new_id(cm->client_channel, (id - ids) % 2 ? RDMA_PS_TCP : RDMA_PS_UDP);
		must(rdma_resolve_addr(*id, NULL, address_of("127.0.0.1", 7001), TIMEOUT_MS));
	}
	for (int i = 0; i < MIGRATIONS; i++)
		must(rdma_migrate_id(ids[0], i % 2 ? cm->client_channel : cm->server_channel));
	for (int i = 0; i < IDS; i++) {
		if (stays(i))
			must(rdma_migrate_id(ids[i], cm->server_channel));
		else
			destroy_id(&ids[i]);
	}
	assert_false(is_readable(cm->client_channel->fd, 0));
	for (int i = 0; i < IDS; i++) {
		if (stays(i))
			assert_ptr_equal(
				expect_cm_event(cm->server_channel, ADDR_RESOLVED, 0).event.id,
				ids[i]);
		destroy_id(&ids[i]);
	}
}

/* Open the device once more, and close it with one of each object and with unread events. */
static void abandon_a_context(void)
{
	union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 239, 1, 2, 3 } };
	struct fixture fixture;

	fixture_open(&fixture);

	struct ibv_comp_channel *channel = new_comp_channel(fixture.context);
	struct ibv_srq *srq =
		ibv_create_srq(fixture.pd, &(struct ibv_srq_init_attr){ .attr.max_wr = 1 });

	fixture_connect_pair(&fixture, &(struct end_options){ .channel = channel }, NULL);
	assert_int_equal(ibv_req_notify_cq(fixture.a.cq, 0), 0);
	exchange(&fixture.a, &fixture.b, 64, 0);

	struct ibv_ah_attr route = end_route(&fixture.a, end_address(&fixture.a).gid);

	assert_non_null(ibv_create_ah(fixture.pd, &route));
	assert_int_equal(ibv_attach_mcast(new_failed_qp(fixture.pd, fixture.b.cq, srq), &group, 0),
			 0);
	fixture_close(&fixture);
	close(channel->fd);
	free(channel);
}

static void expect_contexts_to_leave_nothing(int cycles)
{
	abandon_a_context();

	unsigned int descriptors = count_descriptors();
	size_t before_bytes = heap_bytes();

	for (int cycle = 0; cycle < cycles; cycle++)
		abandon_a_context();
	assert_int_equal(count_descriptors(), descriptors);
	assert_in_range(heap_bytes(), 0, before_bytes + HEAP_SLACK_BYTES);
}

static void the_only_context_leaves_nothing(NO_STATE)
{
	expect_contexts_to_leave_nothing(CYCLES / 10);
}

static void a_second_context_leaves_nothing(NO_STATE)
{
	expect_contexts_to_leave_nothing(CYCLES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		NO_DEVICE_TEST(the_only_context_leaves_nothing),
		DEVICE_TEST(a_second_context_leaves_nothing),
		DEVICE_TEST(destroyed_channels_leave_no_descriptor_at_once_and_no_memory_soon),
		DEVICE_TEST(a_channel_that_a_bare_system_call_closed_ends_with_its_number),
		DEVICE_TEST(many_cqs_are_destroyed_with_an_unread_event),
		DEVICE_TEST(many_qps_are_destroyed_with_an_unread_async_event),
		CM_TEST(many_ids_move_and_are_destroyed_with_an_unread_event),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
