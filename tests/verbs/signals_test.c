/*
 * Faults in registered memory, and the program's own signals. cmocka replaces the SIGSEGV handler
 * around every test, so each case runs in a child, and this process never opens the device.
 */
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/verbs/memory.h"

/* Each way to lose memory here bypasses the hooks, which would otherwise keep the pages. */
#define UNMAPPED "were unmapped or protected in a way that softnic cannot see"

/* Unlike munmap(), this keeps the addresses taken, so nothing else can be mapped there. */
static void protect(struct end *end)
{
	assert_int_equal(unhooked_syscall()(SYS_mprotect, end->buffer, BUFFER_BYTES, PROT_NONE), 0);
}

static void unmap(struct end *end)
{
	assert_int_equal(unhooked_syscall()(SYS_munmap, end->buffer, BUFFER_BYTES), 0);
	end->buffer = NULL;
}

/* Touching a page past the end of its file raises SIGBUS. */
static void replace_with_an_empty_file(struct end *end)
{
	int fd = memfd_create("empty", 0);

	assert_int_equal(unhooked_syscall()(SYS_mmap, end->buffer, BUFFER_BYTES, READ_WRITE,
					    MAP_SHARED | MAP_FIXED, fd, 0L),
			 (uintptr_t)end->buffer);
	close(fd);
}

static const struct loss {
	void (*take_away)(struct end *end);
	enum ibv_wr_opcode opcode;
} losses[] = {
	{ unmap, IBV_WR_RDMA_WRITE },
	{ unmap, IBV_WR_RDMA_READ },
	{ unmap, IBV_WR_ATOMIC_FETCH_AND_ADD },
	{ protect, IBV_WR_RDMA_WRITE },
	{ replace_with_an_empty_file, IBV_WR_RDMA_WRITE },
};

static void hit_lost_memory(const struct loss *loss, bool by_background_thread)
{
	struct fixture fixture;

	fixture_open(&fixture);
	fixture_connect_pair(&fixture, NULL, NULL);
	for (int i = 0; i < 200; i++)
		exchange(&fixture.a, &fixture.b, 64, 0);
	loss->take_away(&fixture.b);
	post_remote(&fixture.a, loss->opcode, end_address(&fixture.b), sizeof(uint64_t));
	if (by_background_thread)
		assert_true(is_readable(fixture.context->async_fd, TIMEOUT_MS));
	expect_completion(&fixture.a, IBV_WC_REM_ACCESS_ERR);
	expect_explanation(UNMAPPED);
	expect_explanation("REM_ACCESS_ERR");
	fixture_close(&fixture);
}

static void hit_each_kind_of_lost_memory(void *arg)
{
	(void)arg;
	for_each_row(loss, losses) {
		hit_lost_memory(loss, false);
		hit_lost_memory(loss, true);
	}
}

static void a_peer_that_hits_lost_memory_gets_an_access_error(NO_STATE)
{
	assert_int_equal(child_wait(child_start(hit_each_kind_of_lost_memory, NULL)), 0);
}

static void send_from_lost_memory(void *arg)
{
	struct fixture fixture;

	(void)arg;
	fixture_open(&fixture);
	fixture_connect_pair(&fixture, NULL, NULL);
	protect(&fixture.a);
	post_recv(&fixture.b, 64);
	post_send(&fixture.a, 64, 0);
	expect_completion(&fixture.a, IBV_WC_LOC_PROT_ERR);
	expect_explanation(UNMAPPED);
}

static void a_send_from_lost_memory_is_a_protection_error(NO_STATE)
{
	assert_int_equal(child_wait(child_start(send_from_lost_memory, NULL)), 0);
}

static sigjmp_buf recovery;
static void *volatile fault_address;

static void on_fault(int number, siginfo_t *info, void *context)
{
	(void)number;
	(void)context;
	fault_address = info->si_addr;
	siglongjmp(recovery, 1);
}

/* The page is registered, so only who touches it tells this fault from one of the NIC's. */
static void fault_in_the_program(void *arg)
{
	static struct fixture fixture;

	(void)arg;
	fixture_open(&fixture);
	end_open(&fixture.a, fixture.pd, NULL);
	protect(&fixture.a);
	if (!sigsetjmp(recovery, true))
		*(volatile uint8_t *)fixture.a.buffer = 1;
	assert_ptr_equal(fault_address, fixture.a.buffer);
	fixture_close(&fixture);
}

static void handle_own_faults(void *arg)
{
	struct sigaction action = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO };

	sigaction(SIGSEGV, &action, NULL);
	for (int round = 0; round < 2; round++) {
		fault_in_the_program(arg);
		fault_address = NULL;
		hit_lost_memory(&losses[0], round);
		assert_null(fault_address);
	}
}

static void the_programs_handler_gets_its_own_faults_and_no_others(NO_STATE)
{
	assert_int_equal(child_wait(child_start(handle_own_faults, NULL)), 0);
}

static void on_plain_fault(int number)
{
	(void)number;
	siglongjmp(recovery, 1);
}

/* Python's subprocess does this before it calls exec. */
static int reset_handler(void *arg)
{
	(void)arg;
	return signal(SIGSEGV, SIG_DFL) == SIG_ERR;
}

static void set_handlers_late(void *arg)
{
	struct sigaction seen;

	hit_lost_memory(&losses[0], false);
	assert_ptr_equal(signal(SIGSEGV, on_plain_fault), SIG_DFL);
	assert_ptr_equal(__sysv_signal(SIGBUS, on_plain_fault), SIG_DFL);
	hit_each_kind_of_lost_memory(NULL);
	if (!sigsetjmp(recovery, true)) {
		raise(SIGBUS);
		fail_msg("the handler did not run");
	}
	assert_ptr_equal(signal(SIGBUS, SIG_DFL), SIG_DFL);
	handle_own_faults(arg);
	assert_int_equal(child_wait(child_vfork(reset_handler, NULL)), 0);
	assert_int_equal(sigaction(SIGSEGV, NULL, &seen), 0);
	assert_ptr_equal(seen.sa_sigaction, on_fault);
	fault_in_the_program(arg);
}

static void a_handler_that_is_set_after_registration_goes_behind_the_guard(NO_STATE)
{
	assert_int_equal(child_wait(child_start(set_handlers_late, NULL)), 0);
}

static void without_a_handler_the_programs_fault_is_fatal(NO_STATE)
{
	int status = child_wait(child_start(fault_in_the_program, NULL));

	assert_true(WIFSIGNALED(status));
	assert_int_equal(WTERMSIG(status), SIGSEGV);
}

/* A thread that left SIGUSR1 unblocked would take it, and its default action ends the process. */
static void wait_for_a_blocked_signal(void *arg)
{
	struct fixture fixture;
	sigset_t wanted;

	(void)arg;
	fixture_open(&fixture);
	sigemptyset(&wanted);
	sigaddset(&wanted, SIGUSR1);
	sigprocmask(SIG_BLOCK, &wanted, NULL);
	kill(getpid(), SIGUSR1);
	sleep_ms(20);
	assert_int_equal(sigtimedwait(&wanted, NULL, &(struct timespec){ 0 }), SIGUSR1);
}

static void the_background_thread_takes_no_signal_of_the_programs(NO_STATE)
{
	assert_int_equal(child_wait(child_start(wait_for_a_blocked_signal, NULL)), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		NO_DEVICE_TEST(a_peer_that_hits_lost_memory_gets_an_access_error),
		NO_DEVICE_TEST(a_send_from_lost_memory_is_a_protection_error),
		NO_DEVICE_TEST(the_programs_handler_gets_its_own_faults_and_no_others),
		NO_DEVICE_TEST(a_handler_that_is_set_after_registration_goes_behind_the_guard),
		NO_DEVICE_TEST(without_a_handler_the_programs_fault_is_fatal),
		NO_DEVICE_TEST(the_background_thread_takes_no_signal_of_the_programs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
