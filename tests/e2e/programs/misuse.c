/*
 * misuse NAME: a small program for each finding and warning of --check, and for what is nearly one.
 * tests/e2e/check_test.sh runs them. Each exits with 0, but for the last two, which hang.
 */
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/harness/verbs/cm.h"
#include "tests/harness/verbs/memory.h"

static struct fixture fixture;
static struct end *const a = &fixture.a, *const b = &fixture.b;

static struct address swap_addresses(int fd, struct address own)
{
	assert_int_equal(write(fd, &own, sizeof(own)), sizeof(own));
	assert_int_equal(read(fd, &own, sizeof(own)), sizeof(own));
	return own;
}

static struct address connect_through(int fd)
{
	end_open(a, fixture.pd, NULL);

	struct address peer = swap_addresses(fd, end_address(a));

	end_connect(a, peer);
	return swap_addresses(fd, end_address(a));
}

/* The child answers one message, and is killed when its parent ends. */
static void answer_one_message(void *fd)
{
	fixture_open(&fixture);
	connect_through(*(int *)fd);
	post_recv(a, 64);
	while (!ibv_poll_cq(a->cq, 1, &(struct ibv_wc){ 0 }))
		sleep_ms(1);
	post_send(a, 64, 0);
	pause();
}

static struct address connect_to_child(void)
{
	int fds[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds), 0);
	child_start(answer_one_message, &fds[1]);
	return connect_through(fds[0]);
}

static void post_unsignaled(struct address to, enum ibv_wr_opcode opcode)
{
	struct ibv_sge sge = { (uintptr_t)a->buffer, 64, a->mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge, .num_sge = 1, .opcode = opcode, .wr.rdma = { to.va, to.rkey }
	};

	assert_int_equal(ibv_post_send(a->qp, &wr, &bad), 0);
}

static void changed_at_once(void)
{
	post_remote(a, IBV_WR_RDMA_WRITE, connect_to_child(), BUFFER_BYTES);
	a->buffer[BUFFER_BYTES - 1] = 1;
	expect_completion(a, IBV_WC_SUCCESS);
}

static void changed_before_the_poll(void)
{
	post_remote(a, IBV_WR_RDMA_WRITE, connect_to_child(), 64);
	sleep_ms(50);
	a->buffer[0] = 1;
	expect_completion(a, IBV_WC_SUCCESS);
}

static void changed_towards_itself(void)
{
	fixture_connect_pair(&fixture, NULL, NULL);
	post_remote(a, IBV_WR_RDMA_WRITE, end_address(b), 64);
	sleep_ms(50);
	a->buffer[0] = 1;
	expect_completion(a, IBV_WC_SUCCESS);
}

static void changed_while_no_receive_is_posted(void)
{
	fixture_connect_pair(&fixture, NULL, NULL);
	post_send(a, 64, 0);
	sleep_ms(20);
	a->buffer[0] = 1;
	post_recv(b, 64);
	expect_completion(a, IBV_WC_SUCCESS);
}

static void changed_after_an_unsignaled_write(void)
{
	struct address peer = connect_to_child();

	post_unsignaled(peer, IBV_WR_RDMA_WRITE);
	/* This is acknowledged after the first, and its completion is not yet polled. */
	post_remote(a, IBV_WR_RDMA_WRITE, peer, 1);
	sleep_ms(300);
	a->buffer[63] = 1;
	expect_completion(a, IBV_WC_SUCCESS);
}

static void changed_after_the_poll(void)
{
	struct address peer = connect_to_child();

	for (int i = 0; i < 100; i++) {
		a->buffer[0] = i;
		post_unsignaled(peer, IBV_WR_RDMA_WRITE);
		post_remote(a, IBV_WR_RDMA_WRITE, peer, BUFFER_BYTES);
		expect_completion(a, IBV_WC_SUCCESS);
	}
}

static void changed_after_the_reply(void)
{
	struct address peer = connect_to_child();

	post_recv(a, 64);
	post_unsignaled(peer, IBV_WR_SEND);
	assert_int_equal(expect_completion(a, IBV_WC_SUCCESS).opcode, IBV_WC_RECV);
	a->buffer[0] = 1;
	post_remote(a, IBV_WR_RDMA_WRITE, peer, 64);
	expect_completion(a, IBV_WC_SUCCESS);
}

static void changed_by_a_read_before_a_fence(void)
{
	fixture_connect_pair(&fixture, NULL, NULL);
	memset(b->buffer, 0xab, 64);
	post_recv(b, 64);
	post_remote(a, IBV_WR_RDMA_READ, end_address(b), 64);
	post_send(a, 64, IBV_SEND_FENCE);
	expect_completion(a, IBV_WC_SUCCESS);
	expect_completion(a, IBV_WC_SUCCESS);
}

static void unmapped(void)
{
	fixture_connect_pair(&fixture, NULL, NULL);
	munmap(b->buffer, BUFFER_BYTES);
	b->buffer = NULL;
	post_remote(a, IBV_WR_RDMA_WRITE, end_address(b), 64);
	expect_completion(a, IBV_WC_SUCCESS);
}

static void unmapped_unseen(void)
{
	fixture_connect_pair(&fixture, NULL, NULL);
	unhooked_syscall()(SYS_munmap, b->buffer, BUFFER_BYTES);
	b->buffer = NULL;
	post_remote(a, IBV_WR_RDMA_WRITE, end_address(b), 64);
	expect_completion(a, IBV_WC_REM_ACCESS_ERR);
}

static void discarded_in_the_middle(void)
{
	fixture_connect_pair(&fixture, NULL, NULL);
	assert_int_equal(madvise(b->buffer + BUFFER_BYTES / 2, 1, MADV_DONTNEED), 0);
	post_remote(a, IBV_WR_RDMA_WRITE, end_address(b), BUFFER_BYTES);
	expect_completion(a, IBV_WC_SUCCESS);
}

static void locked_and_protected(void)
{
	fixture_connect_pair(&fixture, NULL, NULL);
	assert_int_equal(mlock(a->buffer, 1) || munlock(a->buffer, BUFFER_BYTES), 0);
	assert_int_equal(mprotect(b->buffer, BUFFER_BYTES, PROT_READ), 0);
	exchange(a, b, 64, 0);
}

static void lkey_as_rkey(void)
{
	fixture_connect_pair(&fixture, NULL, NULL);
	b->mr->rkey = b->mr->lkey;
	post_remote(a, IBV_WR_RDMA_WRITE, end_address(b), 64);
	expect_completion(a, IBV_WC_SUCCESS);
}

static void rkey_as_lkey(void)
{
	fixture_connect_pair(&fixture, NULL, NULL);
	a->mr->lkey = a->mr->rkey;
	exchange(a, b, 64, 0);
}

static void map_again(struct end *end)
{
	assert_ptr_equal(mmap(end->buffer, BUFFER_BYTES, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 end->buffer);
}

static void mapped_again(void)
{
	fixture_connect_pair(&fixture, NULL, NULL);
	map_again(a);
	memset(a->buffer, NEW_BYTE, 64);
	post_remote(a, IBV_WR_RDMA_WRITE, end_address(b), 64);
	expect_completion(a, IBV_WC_SUCCESS);
	expect_filled(b->buffer, 64, 0);
}

/* A second MR on the new pages does not make the first one sound. */
static void mapped_and_registered_again(void)
{
	fixture_connect_pair(&fixture, NULL, NULL);
	map_again(b);

	struct ibv_mr *fresh = ibv_reg_mr(fixture.pd, b->buffer, BUFFER_BYTES, FULL_ACCESS);
	struct address middle = end_address(b);

	middle.va += BUFFER_BYTES / 2;
	post_remote(a, IBV_WR_RDMA_WRITE, middle, 64);
	expect_completion(a, IBV_WC_SUCCESS);
	assert_int_equal(ibv_dereg_mr(fresh), 0);
}

/* A registration cache has a stale MR that nobody uses, and MRs that share pages. */
static void stale_but_unused(void)
{
	fixture_connect_pair(&fixture, NULL, NULL);

	struct ibv_mr *stale = a->mr;

	map_again(a);
	a->mr = ibv_reg_mr(fixture.pd, a->buffer, BUFFER_BYTES, FULL_ACCESS);
	exchange(a, b, BUFFER_BYTES, 0);
	assert_int_equal(ibv_dereg_mr(stale), 0);
	assert_int_equal(ibv_dereg_mr(ibv_reg_mr(fixture.pd, a->buffer, 8, FULL_ACCESS)), 0);
	exchange(a, b, BUFFER_BYTES, 0);
}

static void mapped_again_on_demand(void)
{
	fixture_connect_pair(&fixture, NULL, NULL);
	assert_int_equal(ibv_dereg_mr(a->mr), 0);
	a->mr = ibv_reg_mr(fixture.pd, a->buffer, BUFFER_BYTES, FULL_ACCESS | IBV_ACCESS_ON_DEMAND);
	map_again(a);
	exchange(a, b, 64, 0);
}

static void print_a_flushed_receive(void)
{
	end_open(a, fixture.pd, NULL);
	post_recv(a, 64);
	assert_int_equal(ibv_modify_qp(a->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
				       IBV_QP_STATE),
			 0);

	struct ibv_wc wc = expect_completion(a, IBV_WC_WR_FLUSH_ERR);

	printf("wr_id %" PRIu64 " vendor_err %x opcode %x byte_len %x wc_flags %x\n", wc.wr_id,
	       wc.vendor_err, wc.opcode, wc.byte_len, wc.wc_flags);
}

static void receives_overlap(void)
{
	end_open(a, fixture.pd, NULL);
	post_recv(a, 64);
	post_recv(a, 1);
}

static void receives_adjoin(void)
{
	end_open(a, fixture.pd, NULL);
	for (size_t i = 0; i < 8; i++) {
		struct ibv_sge sge = { (uintptr_t)a->buffer + 64 * i, 64, a->mr->lkey };
		struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

		assert_int_equal(ibv_post_recv(a->qp, &wr, &bad), 0);
	}
}

static void cq_too_small(void)
{
	end_open(a, fixture.pd, &(struct end_options){ .depth = 100, .cq_entries = 100 });
}

static struct ibv_qp *create_small_qp(struct ibv_cq *cq, struct ibv_srq *srq)
{
	return ibv_create_qp(fixture.pd, &(struct ibv_qp_init_attr){ .send_cq = cq,
								     .recv_cq = cq,
								     .srq = srq,
								     .qp_type = IBV_QPT_RC,
								     .cap = { 1, 1, 1, 1, 0 } });
}

/* A small CQ has served a large SRQ. Unless @keeps_srq, that QP is gone before another starts. */
static void use_cq_after_an_srq(bool keeps_srq)
{
	struct ibv_srq *srq =
		ibv_create_srq(fixture.pd, &(struct ibv_srq_init_attr){ .attr = { 1000, 1, 0 } });
	struct ibv_cq *small = ibv_create_cq(fixture.context, 16, NULL, NULL, 0);
	struct ibv_cq *large = ibv_create_cq(fixture.context, 2000, NULL, NULL, 0);
	struct ibv_qp *first = create_small_qp(small, srq), *other = create_small_qp(large, srq);
	struct ibv_qp *next = create_small_qp(small, NULL);

	assert_true(keeps_srq || !ibv_destroy_qp(first));
	assert_int_equal(
		ibv_modify_qp(next,
			      &(struct ibv_qp_attr){ .qp_state = IBV_QPS_INIT, .port_num = 1 },
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
		0);
	assert_true(!keeps_srq || !ibv_destroy_qp(first));
	assert_false(ibv_destroy_qp(next) || ibv_destroy_qp(other) || ibv_destroy_srq(srq) ||
		     ibv_destroy_cq(small) || ibv_destroy_cq(large));
}

static void cq_too_small_for_an_srq(void)
{
	use_cq_after_an_srq(true);
}

static void cq_outlives_an_srq(void)
{
	use_cq_after_an_srq(false);
}

static void probes_with_a_small_cq(void)
{
	a->cq = ibv_create_cq(fixture.context, 1, NULL, NULL, 0);
	a->qp = ibv_create_qp(fixture.pd, &(struct ibv_qp_init_attr){ .send_cq = a->cq,
								      .recv_cq = a->cq,
								      .qp_type = IBV_QPT_RC,
								      .cap = { 64, 64, 1, 1, 0 } });
	assert_non_null(a->qp);
}

/* Register 300 KiB twice. The first MR may be deregistered before the second is made. */
static void register_twice(bool keeps_first)
{
	static uint8_t bytes[300 * KIB];
	struct rlimit limit;

	assert_int_equal(getrlimit(RLIMIT_MEMLOCK, &limit), 0);
	limit.rlim_cur = sn_min(limit.rlim_max, 512 * (size_t)KIB);
	assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &limit), 0);

	struct ibv_mr *first = ibv_reg_mr(fixture.pd, bytes, sizeof(bytes), 0);

	if (!keeps_first)
		assert_int_equal(ibv_dereg_mr(first), 0);
	assert_int_equal(ibv_dereg_mr(ibv_reg_mr(fixture.pd, bytes, sizeof(bytes), 0)), 0);
	if (keeps_first)
		assert_int_equal(ibv_dereg_mr(first), 0);
}

static void above_memlock(void)
{
	register_twice(true);
}

static void within_memlock(void)
{
	register_twice(false);
}

static void left_at_exit(void)
{
	fixture_connect_pair(&fixture, NULL, NULL);
	exit(0);
}

static void left_at_close(void)
{
	end_open(a, fixture.pd, NULL);
	fixture_close(&fixture);
	exit(0);
}

/* Two events are read, one is acknowledged, and a third stays unread. */
static void events_left(void)
{
	fixture_connect_pair(
		&fixture, NULL,
		&(struct end_options){ .channel = ibv_create_comp_channel(fixture.context) });
	for (int i = 0; i < 3; i++) {
		assert_int_equal(ibv_req_notify_cq(b->cq, false), 0);
		exchange(a, b, 64, 0);
	}
	expect_cq_event(b);
	expect_cq_event(b);
	ibv_ack_cq_events(b->cq, 1);
	exit(0);
}

static void async_event_left(void)
{
	end_open(a, fixture.pd, NULL);
	end_open(b, fixture.pd, NULL);
	end_connect(a, end_address(b));
	end_to_rtr(b, end_address(a));
	exchange(a, b, 64, 0);
	expect_async_event(fixture.context, IBV_EVENT_COMM_EST);
	fixture_close(&fixture);
	exit(0);
}

static void empty_sge(void)
{
	fixture_connect_pair(&fixture, NULL, NULL);
	post_remote(a, IBV_WR_RDMA_WRITE, end_address(b), 0);
	expect_completion(a, IBV_WC_SUCCESS);
}

static void loopback(void)
{
	struct rdma_cm_id *id = listen_at(new_channel(), "127.0.0.1", 0);

	destroy_id(&id);
}

/* The first message raises an event, and the next two find the CQ unarmed. */
static void arm_only_once(void)
{
	fixture_connect_pair(
		&fixture, NULL,
		&(struct end_options){ .channel = ibv_create_comp_channel(fixture.context) });
	assert_int_equal(ibv_req_notify_cq(b->cq, false), 0);
	exchange(a, b, 64, 0);
	expect_cq_event(b);
	ibv_ack_cq_events(b->cq, 1);
	for (int i = 0; i < 2; i++) {
		post_recv(b, 64);
		post_send(a, 64, 0);
	}
}

static void sleeps_unarmed(void)
{
	arm_only_once();
	ibv_get_cq_event(b->cq->channel, &(struct ibv_cq *){ NULL }, &(void *){ NULL });
}

static void computes_unarmed(void)
{
	arm_only_once();
	puts("computing");
	fflush(stdout);
	pause();
}

#define CASE(function)              \
	{                           \
#function, function \
	}

static const struct {
	const char *name;
	void (*run)(void);
} cases[] = {
	CASE(changed_at_once),
	CASE(changed_before_the_poll),
	CASE(changed_towards_itself),
	CASE(changed_while_no_receive_is_posted),
	CASE(changed_after_an_unsignaled_write),
	CASE(changed_after_the_poll),
	CASE(changed_after_the_reply),
	CASE(changed_by_a_read_before_a_fence),
	CASE(unmapped),
	CASE(unmapped_unseen),
	CASE(discarded_in_the_middle),
	CASE(locked_and_protected),
	CASE(lkey_as_rkey),
	CASE(rkey_as_lkey),
	CASE(mapped_again),
	CASE(mapped_and_registered_again),
	CASE(stale_but_unused),
	CASE(mapped_again_on_demand),
	CASE(print_a_flushed_receive),
	CASE(receives_overlap),
	CASE(receives_adjoin),
	CASE(cq_too_small),
	CASE(cq_too_small_for_an_srq),
	CASE(cq_outlives_an_srq),
	CASE(probes_with_a_small_cq),
	CASE(above_memlock),
	CASE(within_memlock),
	CASE(left_at_exit),
	CASE(left_at_close),
	CASE(events_left),
	CASE(async_event_left),
	CASE(empty_sge),
	CASE(loopback),
	CASE(sleeps_unarmed),
	CASE(computes_unarmed),
};

int main(int argc, char **argv)
{
	abort_on_failure();
	alarm(WATCHDOG_SECONDS);
	for_each_row(one, cases) {
		if (argc != 2 || strcmp(argv[1], one->name) != 0)
			continue;
		fixture_open(&fixture);
		one->run();
		end_close(a);
		end_close(b);
		assert_int_equal(ibv_dealloc_pd(fixture.pd), 0);
		fixture_close(&fixture);
		return 0;
	}
	fputs("misuse: name one of its cases\n", stderr);
	return 2;
}
