/* Patching libc's memory calls while a thread is anywhere inside them. */
#include <signal.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "softnic/os/patch.h"
#include "softnic/os/syscall.h"
#include "tests/harness/test.h"

enum {
	REPLACED = 42,
	MAX_STEPS = 8
};

typedef int wrapper(long a, long b, long c, long d, long e, long f);

/* brk() is left out, because it has no argument for which it fails. */
static const char *const names[] = {
	"madvise", "mmap",	    "mprotect",	       "mremap", "munmap",
	"shmat",   "pkey_mprotect", "process_madvise", "shmdt",	 "remap_file_pages"
};

static wrapper *function;

static int replacement(long a, long b, long c, long d, long e, long f)
{
	return a == -1 && !b && c == 1 && d == 2 && e == 3 && !f ? REPLACED : 0;
}

/* Each of the wrappers refuses these arguments. */
static int call_function(void)
{
	return function(-1, 0, 1, 2, 3, 0);
}

static void patch_function(void)
{
	if (sn_is_patched(function) || sn_patch(function, replacement))
		_exit(2);
}

/* Run @body in a child, whose libc it may patch. */
static void expect_in_child(bool (*body)(void), const char *name)
{
	pid_t child = fork();
	int status;

	if (!child) {
		signal(SIGILL, SIG_DFL);
		signal(SIGSEGV, SIG_DFL);
		signal(SIGBUS, SIG_DFL);
		_exit(!body());
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	if (status)
		fail_msg("the child that patched %s has the status %#x", name, status);
}

static bool patch_between_calls(void)
{
	int before = call_function();

	patch_function();
	return before == -1 && sn_is_patched(function) && call_function() == REPLACED;
}

static void a_patched_function_passes_its_arguments_on(NO_STATE)
{
	for (size_t i = 0; i < SN_ARRAY_SIZE(names); i++) {
		function = sn_libc_symbol(names[i]);
		if (function)
			expect_in_child(patch_between_calls, names[i]);
	}
}

#ifdef __x86_64__

enum {
	TRAP_FLAG = 0x100
};

static int steps_left;

/* A wrapper as compilers build it with frame pointers and landing pads. */
wrapper framed_wrapper;
__asm__(".pushsection .text; .balign 64; framed_wrapper:"
	"endbr64; push %rbp; mov %rsp,%rbp; sub $0x50,%rsp; mov %r8,-0x10(%rbp);"
	"mov %fs:0x28,%rax; mov $-1,%eax; leave; ret; .popsection");

static void start_stepping(int number, siginfo_t *info, void *context)
{
	(void)number;
	(void)info;
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
}

static void on_step(int number, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	static bool has_entered;

	(void)number;
	(void)info;
	has_entered |= registers[REG_RIP] == (greg_t)function;
	if (has_entered && !steps_left--) {
		patch_function();
		registers[REG_EFL] &= ~TRAP_FLAG;
	}
}

static bool patch_during_call(void)
{
	struct sigaction action = { .sa_sigaction = on_step, .sa_flags = SA_SIGINFO };

	sigaction(SIGTRAP, &action, NULL);
	action.sa_sigaction = start_stepping;
	sigaction(SIGUSR1, &action, NULL);
	raise(SIGUSR1);

	int result = call_function();

	return (result == -1 || result == REPLACED) && call_function() == REPLACED;
}

static void patch_at_each_step(wrapper *chosen, const char *name)
{
	function = chosen;
	for (steps_left = 0; function && steps_left < MAX_STEPS; steps_left++)
		expect_in_child(patch_during_call, name);
}

static void a_thread_resumes_safely_at_any_instruction(NO_STATE)
{
	for (size_t i = 0; i < SN_ARRAY_SIZE(names); i++)
		patch_at_each_step(sn_libc_symbol(names[i]), names[i]);
	patch_at_each_step(framed_wrapper, "a wrapper with a frame pointer");
}

#endif

int main(void)
{
	const struct CMUnitTest tests[] = {
		PLAIN_TEST(a_patched_function_passes_its_arguments_on),
#ifdef __x86_64__
		PLAIN_TEST(a_thread_resumes_safely_at_any_instruction),
#endif
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
