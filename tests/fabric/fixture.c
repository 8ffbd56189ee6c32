#include "tests/fabric/fixture.h"

#include <fnmatch.h>

struct fi_info *hints;
struct side a, b;

static bool is_selected(const char *name, char **patterns)
{
	for (; *patterns; patterns++) {
		bool excludes = **patterns == '!';

		if (!fnmatch(*patterns + excludes, name, 0) == excludes)
			return false;
	}
	return true;
}

int fixture_run(const struct CMUnitTest *tests, size_t count, char **patterns)
{
	struct CMUnitTest *chosen = calloc(count, sizeof(*chosen));
	size_t chosen_count = 0;

	for (size_t i = 0; i < count; i++)
		if (is_selected(tests[i].name, patterns))
			chosen[chosen_count++] = tests[i];

	int failures = _cmocka_run_group_tests("fabric", chosen, chosen_count, NULL, NULL);

	free(chosen);
	return failures;
}

int fixture_setup(void **state)
{
	memset(&a, 0, sizeof(a));
	memset(&b, 0, sizeof(b));
	for (size_t i = 0; i < BUFFER_BYTES; i++)
		a.bytes[i] = 1 + (i + i / 251) % 255;
	hints = fi_allocinfo();
	hints->fabric_attr->prov_name = strdup("softnic");
	hints->ep_attr->type = FI_EP_RDM;
	hints->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC;
	return 0;
}

int fixture_teardown(void **state)
{
	close_side(&a);
	close_side(&b);
	fi_freeinfo(hints);
	return 0;
}

int get_info(struct fi_info **info)
{
	return fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, info);
}

struct fid_cq *open_cq(struct side *side)
{
	struct fi_cq_attr attr = { .format = side->format ?: FI_CQ_FORMAT_TAGGED,
				   .wait_obj = FI_WAIT_FD };
	struct fid_cq *cq = NULL;

	ok(fi_cq_open(side->domain, &attr, &cq, NULL));
	return cq;
}

void open_domain(struct side *side)
{
	if (!side->info)
		ok(get_info(&side->info));
	ok(fi_fabric(side->info->fabric_attr, &side->fabric, NULL));
	ok(fi_domain(side->fabric, side->info, &side->domain, NULL));
	ok(fi_av_open(side->domain, &(struct fi_av_attr){ .rx_ctx_bits = RX_CTX_BITS }, &side->av,
		      NULL));
	ok(fi_mr_reg(side->domain, side->bytes, BUFFER_BYTES, FI_REMOTE_READ | FI_REMOTE_WRITE, 0,
		     KEY, 0, &side->mr, NULL));
}

void open_side(struct side *side)
{
	open_domain(side);
	side->tx = open_cq(side);
	side->rx = open_cq(side);
	ok(fi_cntr_open(side->domain, &(struct fi_cntr_attr){ .wait_obj = FI_WAIT_UNSPEC },
			&side->remote_writes, NULL));
	ok(fi_cntr_open(side->domain, &(struct fi_cntr_attr){ .wait_obj = FI_WAIT_UNSPEC },
			&side->sends, NULL));
	ok(fi_endpoint(side->domain, side->info, &side->ep, NULL));
	ok(fi_ep_bind(side->ep, &side->av->fid, 0));
	ok(fi_ep_bind(side->ep, &side->tx->fid, FI_TRANSMIT | side->bind_flags));
	ok(fi_ep_bind(side->ep, &side->rx->fid, FI_RECV));
	ok(fi_ep_bind(side->ep, &side->remote_writes->fid, FI_REMOTE_WRITE));
	ok(fi_ep_bind(side->ep, &side->sends->fid, FI_SEND));
	ok(fi_enable(side->ep));
}

void close_side(struct side *side)
{
	void *objects[] = { side->ep, side->mr, side->remote_writes, side->sends, side->tx,
			    side->rx, side->av, side->domain,	     side->fabric };

	for (size_t i = 0; i < COUNT(objects); i++)
		if (objects[i])
			ok(fi_close(objects[i]));
	fi_freeinfo(side->info);
	memset(side, 0, offsetof(struct side, bytes));
}

fi_addr_t insert_address(struct side *to, struct fid_ep *ep)
{
	char name[FI_NAME_MAX];
	size_t len = sizeof(name);
	fi_addr_t addr = FI_ADDR_NOTAVAIL;

	ok(fi_getname(&ep->fid, name, &len));
	assert_int_equal(fi_av_insert(to->av, name, 1, &addr, 0, NULL), 1);
	return addr;
}

void open_both_sides(void)
{
	open_side(&a);
	open_side(&b);
	assert_int_equal(insert_address(&a, b.ep), PEER);
	assert_int_equal(insert_address(&b, a.ep), PEER);
}

struct fi_cq_tagged_entry expect_completion(struct fid_cq *cq)
{
	struct fi_cq_tagged_entry entry = { 0 };
	struct fi_cq_err_entry error = { 0 };
	ssize_t result = fi_cq_sread(cq, &entry, 1, NULL, TIMEOUT_MS);

	if (result == -FI_EAVAIL && fi_cq_readerr(cq, &error, 0) == 1)
		fail_msg("%s", fi_cq_strerror(cq, error.prov_errno, error.err_data, NULL, 0));
	assert_int_equal(result, 1);
	return entry;
}

struct fi_cq_err_entry expect_error(struct fid_cq *cq, int error, const char *words)
{
	struct fi_cq_tagged_entry entry;
	struct fi_cq_err_entry found = { 0 };

	assert_int_equal(fi_cq_sread(cq, &entry, 1, NULL, TIMEOUT_MS), -FI_EAVAIL);
	assert_int_equal(fi_cq_readerr(cq, &found, 0), 1);
	assert_int_equal(found.err, error);
	assert_non_null(
		strstr(fi_cq_strerror(cq, found.prov_errno, found.err_data, NULL, 0), words));
	return found;
}

void expect_empty(struct fid_cq *cq)
{
	struct fi_cq_tagged_entry entry;

	assert_int_equal(fi_cq_read(cq, &entry, 1), -FI_EAGAIN);
}

void expect_bytes(size_t len)
{
	ok(memcmp(a.bytes, b.bytes, len));
	if (len < BUFFER_BYTES)
		assert_int_equal(b.bytes[len], 0);
	memset(b.bytes, 0, len);
}

void transfer_message(size_t len)
{
	ok(fi_recv(b.ep, b.bytes, BUFFER_BYTES, NULL, FI_ADDR_UNSPEC, &b));
	ok(fi_send(a.ep, a.bytes, len, NULL, PEER, &a));
	assert_ptr_equal(expect_completion(a.tx).op_context, &a);

	struct fi_cq_tagged_entry entry = expect_completion(b.rx);

	assert_ptr_equal(entry.op_context, &b);
	assert_int_equal(entry.flags, FI_MSG | FI_RECV);
	assert_int_equal(entry.len, len);
	expect_bytes(len);
}
