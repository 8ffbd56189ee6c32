/*
 * Memory that goes away under an MR with no hook to see it, and the order of stores. cmocka sets
 * its own SIGSEGV handler around each test and the NIC sets one only once, so each case runs in a
 * child, and this process never registers memory.
 */
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/sim/expect.h"

enum {
	PAGES = 4,
	HANDLED_STATUS = 42
};

/* Returns the child's wait status. */
static int in_child(void (*earlier_handler)(int), void (*scenario)(struct sim *sim))
{
	int status;

	fflush(NULL);

	pid_t child = fork();

	if (!child) {
		void *sim;

		setenv("CMOCKA_TEST_ABORT", "1", 1);
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
		signal(SIGSEGV, earlier_handler);
		signal(SIGBUS, earlier_handler);
		sim_setup(&sim);
		scenario(sim);
		_exit(0);
	}
	assert_true(child > 0);
	assert_int_equal(waitpid(child, &status, 0), child);
	return status;
}

/* Put new pages in the end's MR. They map the file @fd, or are anonymous if @fd is -1. */
static uint8_t *register_pages(struct sim_end *end, int fd)
{
	size_t len_bytes = PAGES * getpagesize();
	uint8_t *pages = mmap(NULL, len_bytes, PROT_READ | PROT_WRITE,
			      fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);

	sn_mr_free(&end->mr);
	end->mr = (struct sn_mr){ &end->pd, pages, len_bytes, (uintptr_t)pages,
				  .access = SIM_ALL_ACCESS };
	assert_int_equal(sn_mr_init(&end->mr), 0);
	return pages;
}

static void use_unmapped_memory(struct sim *sim)
{
	static const struct {
		enum ibv_wr_opcode opcode;
		bool remote;
		enum ibv_wc_status status;
	} rows[] = {
		{ IBV_WR_RDMA_WRITE, true, IBV_WC_REM_ACCESS_ERR },
		{ IBV_WR_RDMA_READ, true, IBV_WC_REM_ACCESS_ERR },
		{ IBV_WR_ATOMIC_FETCH_AND_ADD, true, IBV_WC_REM_ACCESS_ERR },
		{ IBV_WR_SEND, true, IBV_WC_REM_OP_ERR },
		{ IBV_WR_SEND, false, IBV_WC_LOC_PROT_ERR },
		{ IBV_WR_RDMA_READ, false, IBV_WC_LOC_PROT_ERR },
	};

	for_each_row(row, rows) {
		sim_use_pair(sim, .type = IBV_QPT_RC);

		uint8_t *pages = register_pages(row->remote ? sim->b : sim->a, -1);

		post_receive(sim->b, getpagesize(), 8);
		post(sim->a, row->opcode, .len_bytes = 8,
		     .local_at = row->remote ? 0 : getpagesize(),
		     .remote_at = row->remote ? getpagesize() : 0);
		assert_int_equal(munmap(pages + getpagesize(), getpagesize()), 0);
		sim_run_until_idle(sim);
		assert_completed(sim->a, row->status);
		assert_logged(sim, "unmapped", "hardware would use the old pages");
	}
}

static void an_unmapped_mr_fails_the_request_and_not_the_process(NO_STATE)
{
	assert_int_equal(in_child(SIG_DFL, use_unmapped_memory), 0);
}

static void write_to_a_truncated_file(struct sim *sim)
{
	int fd = memfd_create("region", 0);

	assert_int_equal(ftruncate(fd, PAGES * getpagesize()), 0);
	register_pages(sim->b, fd);
	assert_int_equal(ftruncate(fd, 0), 0);
	post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 8);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_REM_ACCESS_ERR);
}

static void so_does_a_truncated_file(NO_STATE)
{
	assert_int_equal(in_child(SIG_DFL, write_to_a_truncated_file), 0);
}

/* A fault in the middle of a packet shows which of its bytes had been stored. */
static void write_into_a_protected_page(struct sim *sim)
{
	for (uint32_t stored_bytes = 1; stored_bytes < 1000; stored_bytes += 111) {
		uint8_t *read_only = register_pages(sim->b, -1) + getpagesize();

		assert_int_equal(mprotect(read_only, getpagesize(), PROT_READ), 0);
		sim_connect(sim->a, sim->b);
		post(sim->a, IBV_WR_RDMA_WRITE, .len_bytes = 1024,
		     .remote_at = getpagesize() - stored_bytes);
		sim_run_until_idle(sim);
		assert_completed(sim->a, IBV_WC_REM_ACCESS_ERR);
		assert_memory_equal(read_only - stored_bytes, sim->a->memory, stored_bytes);
	}
}

static void no_byte_is_stored_before_those_below_it(NO_STATE)
{
	assert_int_equal(in_child(SIG_DFL, write_into_a_protected_page), 0);
}

static volatile sig_atomic_t faulting_on_purpose;

static void fault_in_the_program(struct sim *sim)
{
	volatile uint8_t *pages = register_pages(sim->a, -1);

	assert_int_equal(mprotect((void *)pages, getpagesize(), PROT_NONE), 0);
	post(sim->a, IBV_WR_SEND, .len_bytes = 8);
	sim_run_until_idle(sim);
	assert_completed(sim->a, IBV_WC_LOC_PROT_ERR);
	faulting_on_purpose = true;
	pages[0] = 1;
}

static void exit_on_fault(int signal_number)
{
	_exit(signal_number == SIGSEGV && faulting_on_purpose ? HANDLED_STATUS : 1);
}

static void the_programs_handler_gets_its_own_faults_and_no_other(NO_STATE)
{
	int status = in_child(exit_on_fault, fault_in_the_program);

	assert_true(WIFEXITED(status));
	assert_int_equal(WEXITSTATUS(status), HANDLED_STATUS);
}

static void raise_sigbus(__attribute__((unused)) struct sim *sim)
{
	raise(SIGBUS);
}

static void without_a_handler_a_signal_has_its_usual_effect(NO_STATE)
{
	assert_int_equal(WTERMSIG(in_child(SIG_DFL, fault_in_the_program)), SIGSEGV);
	assert_int_equal(WTERMSIG(in_child(SIG_IGN, fault_in_the_program)), SIGSEGV);
	assert_int_equal(WTERMSIG(in_child(SIG_DFL, raise_sigbus)), SIGBUS);
	assert_int_equal(in_child(SIG_IGN, raise_sigbus), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		PLAIN_TEST(an_unmapped_mr_fails_the_request_and_not_the_process),
		PLAIN_TEST(so_does_a_truncated_file),
		PLAIN_TEST(no_byte_is_stored_before_those_below_it),
		PLAIN_TEST(the_programs_handler_gets_its_own_faults_and_no_other),
		PLAIN_TEST(without_a_handler_a_signal_has_its_usual_effect),
	};

	return cmocka_run_group_tests_name("memory", tests, NULL, NULL);
}
