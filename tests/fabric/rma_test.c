/* RMA, remote CQ data and atomics, against a target that makes no calls. */
#include "tests/fabric/fixture.h"

static const size_t sizes[] = { 0, 1, 16384, 16385, BUFFER_BYTES };

static void writes_and_reads_of_every_size(void **state)
{
	open_both_sides();
	for (size_t i = 0; i < COUNT(sizes); i++) {
		ok(fi_write(a.ep, a.bytes, sizes[i], NULL, PEER, 0, KEY, NULL));
		assert_int_equal(expect_completion(a.tx).flags, FI_RMA | FI_WRITE);
		expect_bytes(sizes[i]);
		ok(fi_read(b.ep, b.bytes, sizes[i], NULL, PEER, 0, KEY, NULL));
		assert_int_equal(expect_completion(b.tx).flags, FI_RMA | FI_READ);
		expect_bytes(sizes[i]);
	}
}

static void basic_registration_takes_addresses_and_our_keys(void **state)
{
	hints->domain_attr->mr_mode = MR_BASIC;
	open_both_sides();

	struct fi_rma_iov halves[] = { { (uintptr_t)b.bytes, 50000, fi_mr_key(b.mr) },
				       { (uintptr_t)b.bytes + 50000, 30000, fi_mr_key(b.mr) } };
	struct iovec iov = { a.bytes, 80000 };

	assert_int_not_equal(fi_mr_key(b.mr), KEY);
	ok(fi_writemsg(a.ep, &(struct fi_msg_rma){ &iov, NULL, 1, PEER, halves, 2, NULL, 0 }, 0));
	expect_completion(a.tx);
	expect_bytes(iov.iov_len);
}

static void a_send_does_not_pass_a_write(void **state)
{
	open_both_sides();
	ok(fi_recv(b.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	ok(fi_write(a.ep, a.bytes, BUFFER_BYTES, NULL, PEER, 0, KEY, NULL));
	ok(fi_inject(a.ep, NULL, 0, PEER));
	expect_completion(b.rx);
	expect_bytes(BUFFER_BYTES);
}

static void expect_cq_data(uint64_t data, size_t len)
{
	struct fi_cq_tagged_entry entry = expect_completion(b.rx);

	expect_bytes(len);
	assert_int_equal(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	assert_int_equal(entry.data, data);
	assert_int_equal(entry.len, len);
	assert_null(entry.op_context);
}

/* This function makes COUNT(sizes) + 2 writes. */
static void write_with_and_without_data(void)
{
	open_both_sides();
	ok(fi_recv(b.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	for (size_t i = 0; i < COUNT(sizes); i++) {
		ok(fi_writedata(a.ep, a.bytes, sizes[i], NULL, ~i, PEER, 0, KEY, NULL));
		expect_cq_data(~i, sizes[i]);
		expect_completion(a.tx);
	}
	ok(fi_inject_writedata(a.ep, a.bytes, 64, 9, PEER, 0, KEY));
	expect_cq_data(9, 64);
	ok(fi_write(a.ep, a.bytes, 64, NULL, PEER, 0, KEY, &a));
	assert_ptr_equal(expect_completion(a.tx).op_context, &a);
	expect_empty(b.rx);
	assert_int_equal(fi_rx_size_left(b.ep), b.info->rx_attr->size - 1);
}

static void cq_data_gives_one_completion_without_rma_event(void **state)
{
	write_with_and_without_data();
	assert_int_equal(fi_cntr_read(b.remote_writes), 0);
}

static void rma_event_counts_both_kinds_of_write(void **state)
{
	hints->caps |= FI_RMA_EVENT;
	write_with_and_without_data();
	ok(fi_cntr_wait(b.remote_writes, COUNT(sizes) + 2, TIMEOUT_MS));
	assert_int_equal(fi_cntr_wait(b.remote_writes, COUNT(sizes) + 3, 1), -FI_ETIMEDOUT);
}

static void cq_data_waits_for_a_target_that_does_not_read_its_cq(void **state)
{
	enum {
		SENDS = 20,
		ENTRIES = 50
	};

	hints->tx_attr->size = SENDS + 1;
	hints->rx_attr->size = ENTRIES;
	open_both_sides();
	for (int i = 0; i < ENTRIES + SENDS; i++) {
		ok(fi_writedata(a.ep, a.bytes, 8, NULL, i, PEER, 0, KEY, NULL));
		if (i < ENTRIES)
			expect_completion(a.tx);
	}
	/* This write is answered at once, so any answer to the earlier ones would precede it. */
	ok(fi_write(a.ep, a.bytes, 8, NULL, PEER, 0, KEY, &a));
	assert_ptr_equal(expect_completion(a.tx).op_context, &a);
	assert_int_equal(fi_tx_size_left(a.ep), 1);
	for (int i = 0; i < SENDS / 2; i++) {
		assert_int_equal(expect_completion(b.rx).data, i);
		expect_completion(a.tx);
	}
	expect_empty(a.tx);
	close_side(&b);
	for (int i = 0; i < SENDS / 2; i++)
		expect_completion(a.tx);
}

static void strict_hints_refuse_a_wait_on_a_counter_without_wait_object(void **state)
{
	struct fid_cntr *cntr;

	open_domain(&a);
	ok(fi_cntr_open(a.domain, &(struct fi_cntr_attr){ .wait_obj = FI_WAIT_NONE }, &cntr, NULL));
	assert_int_equal(fi_cntr_wait(cntr, 1, 1),
			 getenv("FI_SOFTNIC_STRICT_HINTS") ? -FI_EINVAL : -FI_ETIMEDOUT);
	ok(fi_close(&cntr->fid));
}

static void cq_data_size_is_8_for_any_hint_unless_strict(void **state)
{
	bool strict = getenv("FI_SOFTNIC_STRICT_HINTS");
	struct fi_info *info;

	for (int i = 0; i < 2 * 9; i++) {
		hints->domain_attr->cq_data_size = i % 9;
		hints->caps |= i < 9 ? 0 : FI_RMA_EVENT;
		ok(get_info(&info));
		assert_int_equal(info->domain_attr->cq_data_size, strict && !i ? 0 : 8);
		fi_freeinfo(info);
	}
	hints->domain_attr->cq_data_size = 9;
	assert_int_equal(get_info(&info), -FI_ENODATA);
}

static void atomics_fetch_the_old_value_and_store_the_new(void **state)
{
	static const struct {
		enum fi_op op;
		int32_t compare, after;
	} rows[] = {
		{ FI_MIN, 0, -6 },	 { FI_MAX, 0, 12 },	    { FI_SUM, 0, 6 },
		{ FI_PROD, 0, -72 },	 { FI_LOR, 0, 1 },	    { FI_LAND, 0, 1 },
		{ FI_LXOR, 0, 0 },	 { FI_BOR, 0, -2 },	    { FI_BAND, 0, 8 },
		{ FI_BXOR, 0, -10 },	 { FI_ATOMIC_READ, 0, 12 }, { FI_ATOMIC_WRITE, 0, -6 },
		{ FI_CSWAP, 12, -6 },	 { FI_CSWAP, 11, 12 },	    { FI_CSWAP_NE, 11, -6 },
		{ FI_CSWAP_LE, 12, -6 }, { FI_CSWAP_LT, 12, 12 },   { FI_CSWAP_GE, 11, 12 },
		{ FI_CSWAP_GT, 13, -6 }, { FI_MSWAP, 7, 10 },
	};
	const int32_t before = 12, operand = -6;

	open_both_sides();
	for (size_t i = 0; i < COUNT(rows); i++) {
		int32_t old = 0;

		memcpy(b.bytes, &before, sizeof(before));
		if (rows[i].op >= FI_CSWAP)
			ok(fi_compare_atomic(a.ep, &operand, 1, NULL, &rows[i].compare, NULL, &old,
					     NULL, PEER, 0, KEY, FI_INT32, rows[i].op, NULL));
		else
			ok(fi_fetch_atomic(a.ep, &operand, 1, NULL, &old, NULL, PEER, 0, KEY,
					   FI_INT32, rows[i].op, NULL));
		expect_completion(a.tx);
		assert_int_equal(old, before);
		assert_memory_equal(b.bytes, &rows[i].after, sizeof(before));
	}
}

static void an_atomic_takes_as_many_elements_as_atomicvalid_reports(void **state)
{
	size_t most = 0;

	open_both_sides();
	ok(fi_atomicvalid(a.ep, FI_UINT8, FI_SUM, &most));
	assert_int_equal(fi_atomicvalid(a.ep, FI_DOUBLE, FI_BOR, NULL), -FI_EOPNOTSUPP);
	assert_int_equal(
		fi_atomic(a.ep, a.bytes, most + 1, NULL, PEER, 0, KEY, FI_UINT8, FI_SUM, NULL),
		-FI_EMSGSIZE);
	ok(fi_atomic(a.ep, a.bytes, most, NULL, PEER, 0, KEY, FI_UINT8, FI_SUM, NULL));
	expect_completion(a.tx);
	expect_bytes(most);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		fixture_test(writes_and_reads_of_every_size),
		fixture_test(basic_registration_takes_addresses_and_our_keys),
		fixture_test(a_send_does_not_pass_a_write),
		fixture_test(cq_data_gives_one_completion_without_rma_event),
		fixture_test(rma_event_counts_both_kinds_of_write),
		fixture_test(cq_data_waits_for_a_target_that_does_not_read_its_cq),
		fixture_test(strict_hints_refuse_a_wait_on_a_counter_without_wait_object),
		fixture_test(cq_data_size_is_8_for_any_hint_unless_strict),
		fixture_test(atomics_fetch_the_old_value_and_store_the_new),
		fixture_test(an_atomic_takes_as_many_elements_as_atomicvalid_reports),
	};

	return fixture_run(tests, COUNT(tests), argv + 1);
}
