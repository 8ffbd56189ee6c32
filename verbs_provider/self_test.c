#include "verbs_provider/self_test.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "softnic/host/protocol.h"
#include "softnic/host/spawn.h"
#include "softnic/os/credentials.h"
#include "softnic/os/environment.h"
#include "softnic/os/libc_state.h"
#include "verbs_provider/entry.h"

enum {
	CAUSE_BYTES = 90
};

static long number_in(const char *variable)
{
	const char *text = sn_getenv(variable);

	return text ? strtol(text, NULL, 10) : 0;
}

/* The test must find our preload, and whatever the program's libibverbs depends on. */
static char *format_library_path(const char *program, const char *library)
{
	const char *inherited = getenv("LD_LIBRARY_PATH");
	char *text;

	if (asprintf(&text, "LD_LIBRARY_PATH=%s:%s%s%s", dirname(strdupa(program)),
		     dirname(strdupa(library)), inherited && inherited[0] ? ":" : "",
		     inherited ? inherited : "") < 0)
		return NULL;
	return text;
}

/*
 * Of the run's options the test gets only the interfaces, without which it may have no device. No
 * daemon has its port, so it meets no rule of `softnic fault` either.
 */
static int run_test(const char *library, int abi, int output_fd)
{
	const char *netdevs = sn_getenv("SOFTNIC_NETDEV");
	char program[PATH_MAX], tested_abi[64], netdev_option[256];

	sn_path_beside(program, (const void *)sn_self_test_passes, SN_SELF_TEST_FILE);
	snprintf(tested_abi, sizeof(tested_abi), SN_TESTED_ABI_VARIABLE "=%d", abi);
	snprintf(netdev_option, sizeof(netdev_option), "SOFTNIC_NETDEV=%s", netdevs ? netdevs : "");

	char *argv[] = { program, (char *)library, NULL };
	char *variables[] = { format_library_path(program, library),
			      tested_abi,
			      netdev_option,
			      "SOFTNIC_PORT=1",
			      ("LD_PRELOAD=" SN_PRELOAD_FILE),
			      "ASAN_OPTIONS=verify_asan_link_order=0",
			      NULL };
	int err = variables[0] ? sn_run_hidden(argv, variables, output_fd) : ENOMEM;

	free(variables[0]);
	return err;
}

/* Returns whether the test has passed, and otherwise sets @cause. */
static bool try_library(const char *library, int abi, char cause[CAUSE_BYTES])
{
	int output_fd = memfd_create(SN_SELF_TEST_FILE, MFD_CLOEXEC);
	int err = output_fd < 0 ? errno : run_test(library, abi, output_fd);
	ssize_t len = output_fd < 0 ? 0 : pread(output_fd, cause, CAUSE_BYTES - 1, 0);

	cause[len < 0 ? 0 : len] = '\0';
	cause[strcspn(cause, "\n")] = '\0';
	if (err)
		snprintf(cause, CAUSE_BYTES, "cannot run " SN_SELF_TEST_FILE ": %s", strerror(err));
	else if (!cause[0])
		snprintf(cause, CAUSE_BYTES, SN_SELF_TEST_FILE " gave no verdict");
	if (output_fd >= 0)
		close(output_fd);
	return !strcmp(cause, SN_SELF_TEST_PASSED);
}

bool sn_self_test_passes(const char *path, int abi, struct sn_why *why)
{
	char cause[CAUSE_BYTES];

	if (number_in(SN_TESTED_ABI_VARIABLE) == abi)
		return true;
	/* A filter that came after `softnic run` may kill this process for creating another. */
	if ((long)sn_count_seccomp_filters() > number_in(SN_SECCOMP_FILTERS_VARIABLE))
		return sn_because(
			why,
			"the program's seccomp filter may forbid the self-test of "
			"rdma-core's new private ABI %d, so " SN_FIRST_DEVICE_NAME
			" is left out; if softnic doctor passes, set " SN_TESTED_ABI_VARIABLE "=%d",
			abi, abi);

	struct sn_call_guard guard = sn_call_guard_begin();
	unsigned int reserved_fds = sn_stdio_fds_reserve();
	bool has_passed = try_library(path, abi, cause);

	sn_stdio_fds_release(reserved_fds);
	sn_call_guard_end(guard);
	return has_passed ||
	       sn_because(
		       why,
		       "%.100s (private ABI %d) fails the self-test (%s), so " SN_FIRST_DEVICE_NAME
		       " is left out; use an older rdma-core, or a newer softnic",
		       path, abi, cause);
}
