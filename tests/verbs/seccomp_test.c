/* A program may forbid a system call that only the NIC makes, at any time. */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/harness/seccomp.h"
#include "tests/harness/verbs/fixture.h"
#include "tests/harness/verbs/process.h"
#include "tests/harness/verbs/work.h"

enum {
	ROUNDS = 20
};

static void refuse_in_every_thread(unsigned int call)
{
	assert_int_equal(
		seccomp_filter_call(call, SECCOMP_RET_ERRNO | EPERM, SECCOMP_FILTER_FLAG_TSYNC), 0);
}

/* Each round needs the polling thread first, and then the background thread. */
static void forbid_io_uring_in_round(void *arg)
{
	const int forbidding_round = *(int *)arg;
	struct fixture fixture;

	if (forbidding_round < 0)
		refuse_in_every_thread(SYS_io_uring_enter);
	fixture_open(&fixture);
	fixture_connect_pair(&fixture, NULL, NULL);
	for (int round = 0; round < ROUNDS; round++) {
		_Atomic uint8_t *last = (_Atomic uint8_t *)&fixture.b.buffer[BUFFER_BYTES - 1];

		if (round == forbidding_round)
			refuse_in_every_thread(SYS_io_uring_enter);
		exchange(&fixture.a, &fixture.b, BUFFER_BYTES, 0);
		*last = 0;
		memset(fixture.a.buffer, 1, BUFFER_BYTES);
		post_remote(&fixture.a, IBV_WR_RDMA_WRITE, end_address(&fixture.b), BUFFER_BYTES);
		await(*last, "the WRITE did not land");
		expect_completion(&fixture.a, IBV_WC_SUCCESS);
	}
}

static void traffic_goes_on_when_io_uring_is_forbidden(NO_STATE)
{
	static const int rounds[] = { -1, 0, ROUNDS / 2 };

	for_each_row(round, rounds)
		assert_int_equal(child_wait(child_start(forbid_io_uring_in_round, (void *)round)),
				 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		NO_DEVICE_TEST(traffic_goes_on_when_io_uring_is_forbidden),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
