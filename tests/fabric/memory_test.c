/* Tests of when the provider pins the program's memory, and of what a fork does to its objects. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/fabric/spy.h"

enum {
	MEDIUM_BYTES = 64 << 10
};

static void open_and_spy(void)
{
	open_both_sides();
	spy_start();
}

/* Returns @count, or 0 on a link that has no RDMA read and so copies everything. */
static size_t with_rdma(size_t count)
{
	return link_of(&a)->max_read_bytes ? count : 0;
}

static void a_region_with_descriptors_is_pinned_once_and_read_by_rdma(void **state)
{
	offer_descriptors();
	open_and_spy();
	assert_int_equal(a.info->domain_attr->mr_mode, FI_MR_ALLOCATED | FI_MR_LOCAL);
	for (int i = 0; i < 3; i++)
		transfer_with_descriptors(MEDIUM_BYTES);
	ok(fi_read(b.ep, b.bytes, MEDIUM_BYTES, fi_mr_desc(b.mr), PEER, 0, KEY, NULL));
	expect_completion(b.tx);
	expect_bytes(MEDIUM_BYTES);
	assert_int_equal(spy.pins, with_rdma(2));
	assert_int_equal(spy.reads, with_rdma(4));
	assert_int_equal(spy.deregistrations, 0);
	ok(fi_close(&a.mr->fid));
	a.mr = NULL;
	assert_int_equal(spy.deregistrations, with_rdma(1));
}

static void *map_anew(void *addr, size_t len, int fd)
{
	void *memory =
		mmap(addr, len, PROT_READ | PROT_WRITE,
		     (addr ? MAP_FIXED : 0) | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED),
		     fd, 0);

	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

static void transfer_between(const void *from, void *from_desc, void *to, void *to_desc, size_t len)
{
	ok(fi_recv(b.ep, to, len, to_desc, FI_ADDR_UNSPEC, NULL));
	ok(fi_send(a.ep, from, len, from_desc, PEER, NULL));
	expect_completion(a.tx);
	assert_int_equal(expect_completion(b.rx).len, len);
	ok(memcmp(from, to, len));
}

static void without_mr_allocated_a_region_may_be_mapped_anew(void **state)
{
	char *from = map_anew(NULL, BUFFER_BYTES, -1), *to = map_anew(NULL, BUFFER_BYTES, -1);
	struct fid_mr *source, *sink;

	hints->domain_attr->mr_mode = FI_MR_LOCAL;
	open_and_spy();
	ok(fi_mr_reg(a.domain, from, BUFFER_BYTES, FI_SEND, 0, 0, 0, &source, NULL));
	ok(fi_mr_reg(b.domain, to, BUFFER_BYTES, FI_RECV, 0, 0, 0, &sink, NULL));
	for (int round = 1; round <= 2; round++) {
		memset(map_anew(from, BUFFER_BYTES, -1), round, BUFFER_BYTES);
		map_anew(to, BUFFER_BYTES, -1);
		transfer_between(from, fi_mr_desc(source), to, fi_mr_desc(sink), BUFFER_BYTES);
	}
	assert_int_equal(spy.pins, with_rdma(4));
	ok(fi_close(&source->fid));
	ok(fi_close(&sink->fid));
	ok(munmap(from, BUFFER_BYTES));
	ok(munmap(to, BUFFER_BYTES));
}

static void without_descriptors_only_the_largest_buffers_are_pinned(void **state)
{
	open_and_spy();

	size_t least = link_of(&a)->domain->device->has_srd ? 1 << 20 : 256 << 10;

	transfer_message(least - 1);
	assert_int_equal(spy.pins + spy.reads, 0);
	transfer_message(least);
	assert_int_equal(spy.pins, with_rdma(2));
	assert_int_equal(spy.reads, with_rdma(1));
	assert_int_equal(spy.deregistrations, spy.pins);
	assert_int_equal(spy.on_demand_mrs, 0);
}

static void unmatched_sends_pin_nothing(void **state)
{
	open_and_spy();
	for (int tag = 0; tag < 2; tag++)
		ok(fi_tsend(a.ep, a.bytes, BUFFER_BYTES, NULL, PEER, tag, NULL));
	transfer_message(1);
	assert_int_equal(spy.pins, 0);
	for (int tag = 0; tag < 2; tag++) {
		ok(fi_trecv(b.ep, b.bytes, BUFFER_BYTES, NULL, FI_ADDR_UNSPEC, tag, 0, NULL));
		expect_completion(b.rx);
		expect_completion(a.tx);
		expect_bytes(BUFFER_BYTES);
	}
	assert_int_equal(spy.reads, with_rdma(2));
}

/* The descriptors are a stray pointer, and those of a closed region and of other memory. */
static void a_wrong_descriptor_is_ignored(void **state)
{
	static char elsewhere[MEDIUM_BYTES];
	struct fid_mr *closed, *other;

	offer_descriptors();
	open_and_spy();
	ok(fi_mr_reg(a.domain, a.bytes, BUFFER_BYTES, FI_SEND, 0, 1, 0, &closed, NULL));
	ok(fi_mr_reg(a.domain, elsewhere, sizeof(elsewhere), FI_SEND, 0, 2, 0, &other, NULL));

	void *descs[] = { MAP_FAILED, &hints, fi_mr_desc(closed), fi_mr_desc(other) };

	ok(fi_close(&closed->fid));
	for (size_t i = 0; i < COUNT(descs); i++) {
		transfer_between(a.bytes, descs[i], b.bytes, descs[i], MEDIUM_BYTES);
		expect_bytes(MEDIUM_BYTES);
	}
	ok(fi_close(&other->fid));
	assert_int_equal(spy.pins, 0);
}

/* Linux refuses to pin such a mapping for writing, unless the file is in memory. */
static void a_shared_mapping_of_a_file_takes_a_large_message(void **state)
{
	FILE *file = tmpfile();

	assert_non_null(file);
	ok(ftruncate(fileno(file), BUFFER_BYTES));

	void *memory = map_anew(NULL, BUFFER_BYTES, fileno(file));

	open_both_sides();
	transfer_between(a.bytes, NULL, memory, NULL, BUFFER_BYTES);
	ok(munmap(memory, BUFFER_BYTES));
	assert_int_equal(pread(fileno(file), b.bytes, BUFFER_BYTES, 0), BUFFER_BYTES);
	expect_bytes(BUFFER_BYTES);
	ok(fclose(file));
}

static void a_buffer_that_either_end_cannot_pin_is_copied(void **state)
{
	static const int refusals[] = { IBV_ACCESS_REMOTE_READ, IBV_ACCESS_LOCAL_WRITE };

	open_and_spy();
	for (size_t i = 0; i < COUNT(refusals); i++) {
		spy.refused_access = refusals[i];
		transfer_message(BUFFER_BYTES);
	}
	assert_int_equal(spy.reads, 0);
}

static void nothing_is_pinned_where_a_fork_would_take_the_pages(void **state)
{
	spy.fork_is_unsafe = true;
	offer_descriptors();
	open_and_spy();
	transfer_with_descriptors(BUFFER_BYTES);
	assert_int_equal(spy.pins + spy.reads, 0);
}

/* A failed assertion must not continue the test program in the child. */
#define child_expects(call, result) ((call) == (result) ? (void)0 : _exit(__LINE__ % 255 + 1))

static void run_in_child(void (*function)(void))
{
	int status;
	pid_t child = fork();

	assert_true(child >= 0);
	if (!child) {
		alarm(TIMEOUT_MS / 1000);
		function();
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static void use_and_close_side(struct side *side)
{
	void *objects[] = { side->ep, side->mr, side->remote_writes, side->sends, side->tx,
			    side->rx, side->av, side->domain,	     side->fabric };
	struct fi_cq_tagged_entry entry;
	struct fid_ep *ep;

	child_expects(fi_send(side->ep, NULL, 0, NULL, PEER, NULL), -FI_EOPBADSTATE);
	child_expects(fi_cq_read(side->rx, &entry, 1), -FI_EOPBADSTATE);
	child_expects(fi_cq_sread(side->tx, &entry, 1, NULL, -1), -FI_EOPBADSTATE);
	child_expects(fi_trywait(side->fabric, &(struct fid *){ &side->rx->fid }, 1),
		      -FI_EOPBADSTATE);
	child_expects(fi_cancel(&side->ep->fid, side), -FI_EOPBADSTATE);
	child_expects(fi_av_remove(side->av, &(fi_addr_t){ PEER }, 1, 0), -FI_EOPBADSTATE);
	child_expects(fi_endpoint(side->domain, side->info, &ep, NULL), -FI_EOPBADSTATE);
	for (size_t i = 0; i < COUNT(objects); i++)
		child_expects(fi_close(objects[i]), 0);
}

static void use_and_close_both_sides(void)
{
	struct fi_info *info;

	child_expects(get_info(&info), 0);
	child_expects(info->domain_attr->domain || info->fabric_attr->fabric, false);
	fi_freeinfo(info);
	use_and_close_side(&a);
	use_and_close_side(&b);
}

static void a_child_that_uses_and_closes_endpoints_harms_no_one(void **state)
{
	offer_descriptors();
	open_both_sides();
	transfer_with_descriptors(MEDIUM_BYTES);
	ok(fi_trecv(b.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 1, 0, &b));
	run_in_child(use_and_close_both_sides);
	transfer_with_descriptors(MEDIUM_BYTES);
	ok(fi_tinject(a.ep, NULL, 0, PEER, 1));
	assert_ptr_equal(expect_completion(b.rx).op_context, &b);
}

static struct fid_eq *eq;
static struct fid_pep *listener;

static void use_and_close_listener(void)
{
	struct fi_eq_cm_entry entry;
	uint32_t event;

	child_expects(fi_eq_read(eq, &event, &entry, sizeof(entry), 0), -FI_EOPBADSTATE);
	child_expects(fi_listen(listener), -FI_EOPBADSTATE);
	child_expects(fi_close(&listener->fid), 0);
	child_expects(fi_close(&eq->fid), 0);
	child_expects(fi_close(&a.fabric->fid), 0);
}

static void a_child_that_closes_a_passive_endpoint_leaves_it_listening(void **state)
{
	struct sockaddr_storage name;
	struct fi_eq_cm_entry entry;
	size_t len = sizeof(name);
	uint32_t event;

	hints->ep_attr->type = FI_EP_MSG;
	ok(fi_getinfo(FI_VERSION(1, 17), "127.0.0.1", NULL, FI_SOURCE, hints, &a.info));
	open_domain(&a);
	ok(fi_eq_open(a.fabric, &(struct fi_eq_attr){ .wait_obj = FI_WAIT_FD }, &eq, NULL));
	ok(fi_passive_ep(a.fabric, a.info, &listener, NULL));
	ok(fi_pep_bind(listener, &eq->fid, 0));
	ok(fi_listen(listener));
	ok(fi_getname(&listener->fid, &name, &len));
	run_in_child(use_and_close_listener);
	a.tx = open_cq(&a);
	ok(fi_endpoint(a.domain, a.info, &a.ep, NULL));
	ok(fi_ep_bind(a.ep, &eq->fid, 0));
	ok(fi_ep_bind(a.ep, &a.tx->fid, FI_TRANSMIT | FI_RECV));
	ok(fi_connect(a.ep, &name, NULL, 0));
	assert_int_equal(fi_eq_sread(eq, &event, &entry, sizeof(entry), TIMEOUT_MS, 0),
			 sizeof(entry));
	assert_int_equal(event, FI_CONNREQ);
	ok(fi_reject(listener, entry.info->handle, NULL, 0));
	fi_freeinfo(entry.info);
	ok(fi_close(&a.ep->fid));
	a.ep = NULL;
	ok(fi_close(&listener->fid));
	ok(fi_close(&eq->fid));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		spy_test(a_region_with_descriptors_is_pinned_once_and_read_by_rdma),
		spy_test(without_mr_allocated_a_region_may_be_mapped_anew),
		spy_test(without_descriptors_only_the_largest_buffers_are_pinned),
		spy_test(unmatched_sends_pin_nothing),
		spy_test(a_wrong_descriptor_is_ignored),
		spy_test(a_shared_mapping_of_a_file_takes_a_large_message),
		spy_test(a_buffer_that_either_end_cannot_pin_is_copied),
		spy_test(nothing_is_pinned_where_a_fork_would_take_the_pages),
		spy_test(a_child_that_uses_and_closes_endpoints_harms_no_one),
		spy_test(a_child_that_closes_a_passive_endpoint_leaves_it_listening),
	};

	return fixture_run(tests, COUNT(tests), argv + 1);
}
