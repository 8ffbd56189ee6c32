/* The options reach a program whatever it does to its environment, and its output harms nothing. */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "config.h"
#include "tests/harness/verbs/cm.h"

/* The option under test. The default profile has another vendor. */
#define VARIABLE "SOFTNIC_PROFILE"
#define PROFILE "efa"

enum {
	AMAZON = 0x1d0f
};

static void clear(void)
{
	must(clearenv());
}

static void unset(void)
{
	must(unsetenv(VARIABLE));
}

static void replace_the_array(void)
{
	static char *another[] = { "LANG=C", NULL };

	environ = another;
}

/* A daemon does this to make room for its title in ps. */
static void overwrite_the_strings(void)
{
	for (char **entry = environ; *entry; entry++)
		memset(*entry, ' ', strlen(*entry));
}

static void choose_another(void)
{
	must(clearenv() || setenv(VARIABLE, "default", true));
}

static void make_empty(void)
{
	must(setenv(VARIABLE, "", true));
}

static const struct change {
	void (*apply)(void);
	bool keeps_option;
} changes[] = {
	{ clear, true },
	{ unset, true },
	{ replace_the_array, true },
	{ overwrite_the_strings, true },
	{ choose_another, false },
	{ make_empty, false },
};

/* The main function of a program that has started with the option. */
static int change_and_open(const struct change *change)
{
	struct ibv_device_attr attr;

	change->apply();
	must(ibv_query_device(open_softnic(), &attr));
	return (attr.vendor_id == AMAZON) != change->keeps_option;
}

static void start_with_the_option(void *change)
{
	char number[] = { (char)('0' + ((const struct change *)change - changes)), '\0' };

	must(setenv(VARIABLE, PROFILE, true));
	must(execl("/proc/self/exe", "environment_test", number, NULL));
}

static void an_option_holds_until_the_program_gives_its_variable_a_value(NO_STATE)
{
	for_each_row(change, changes)
		require(!child_wait(child_start(start_with_the_option, (void *)change)),
			"change %td had the wrong effect", change - changes);
}

#if SN_HAS_LIBFABRIC
#include <rdma/fabric.h>

/* Only this test loads libfabric, because some of its dependencies are slow to start. */
static void find_the_provider_without_its_variable(void *arg)
{
	void *libfabric = dlopen("libfabric.so.1", RTLD_NOW);
	struct fi_info *found;

	(void)arg;
	assert_non_null(libfabric);

	__typeof__(&fi_getinfo) getinfo = dlsym(libfabric, "fi_getinfo");
	__typeof__(&fi_freeinfo) freeinfo = dlsym(libfabric, "fi_freeinfo");

	clear();
	abort_on_failure();
	must(setenv("FI_PROVIDER", "softnic", true));
	assert_int_equal(getinfo(FI_VERSION(1, 17), NULL, NULL, 0, NULL, &found), 0);
	assert_string_equal(found->fabric_attr->prov_name, "softnic");
	assert_null(getenv("FI_PROVIDER_PATH"));
	freeinfo(found);
}

static void libfabric_finds_the_provider_after_the_environment_is_cleared(NO_STATE)
{
	child_run(find_the_provider_without_its_variable, NULL);
}
#endif

static void provoke_an_explanation(void)
{
	sigset_t pending;

	assert_int_equal(ibv_query_port(open_softnic(), 2, &(struct ibv_port_attr){ 0 }), EINVAL);
	must(sigpending(&pending));
	assert_true(sigisemptyset(&pending));
}

static void explain_to_a_pipe_without_a_reader(void *arg)
{
	int ends[2];

	(void)arg;
	signal(SIGPIPE, SIG_DFL);
	must(pipe(ends) || close(ends[0]) || dup2(ends[1], STDERR_FILENO) < 0);
	provoke_an_explanation();
	capture_stderr();
}

static void explain_to_a_log_at_its_limit(void *arg)
{
	const rlim_t limit_bytes = 1024ULL * MIB; /* the device's shared memory counts too */
	int fd = open("full.log", O_WRONLY | O_CREAT, 0600);

	(void)arg;
	must(fd < 0 || ftruncate(fd, limit_bytes) || setenv("SOFTNIC_LOG", "full.log", true));
	must(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ limit_bytes, limit_bytes }));
	provoke_an_explanation();
	expect_explanation("the only port is 1");
	must(unlink("full.log"));
}

static void an_explanation_that_cannot_be_written_raises_no_signal(NO_STATE)
{
	child_run(explain_to_a_pipe_without_a_reader, NULL);
	child_run(explain_to_a_log_at_its_limit, NULL);
}

static void query_the_gid_under_file_size_limits(void *arg)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = ibv_open_device(devices[0]);
	union ibv_gid expected, gid;
	struct rlimit before;

	(void)arg;
	assert_non_null(context);
	must(ibv_query_gid(context, 1, 0, &expected) || getrlimit(RLIMIT_FSIZE, &before));
	/* A limit of 8 bytes would cut the text short without a signal. */
	for (rlim_t limit_bytes = 0; limit_bytes <= 8; limit_bytes += 8) {
		must(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ limit_bytes, before.rlim_max }));

		int err = ibv_query_gid(context, 1, 0, &gid);

		must(setrlimit(RLIMIT_FSIZE, &before) || err);
		assert_memory_equal(&gid, &expected, sizeof(gid));
	}
	must(ibv_close_device(context));
	ibv_free_device_list(devices);
}

static void sysfs_is_readable_under_any_file_size_limit(NO_STATE)
{
	child_run(query_the_gid_under_file_size_limits, NULL);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		NO_DEVICE_TEST(an_option_holds_until_the_program_gives_its_variable_a_value),
#if SN_HAS_LIBFABRIC
		NO_DEVICE_TEST(libfabric_finds_the_provider_after_the_environment_is_cleared),
#endif
		NO_DEVICE_TEST(an_explanation_that_cannot_be_written_raises_no_signal),
		NO_DEVICE_TEST(sysfs_is_readable_under_any_file_size_limit),
	};

	if (argc > 1)
		return change_and_open(&changes[argv[1][0] - '0']);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
