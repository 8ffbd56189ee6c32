/* The provider's side of struct sn_provider, and what the provider does when the process exits. */
#include "verbs_provider/entry.h"

#include <stdlib.h>

#include "softnic/device/exit.h"
#include "softnic/os/at_fork.h"
#include "softnic/os/environment.h"
#include "softnic/os/guard.h"
#include "softnic/os/memory_calls.h"
#include "softnic/os/report.h"
#include "softnic/os/valgrind.h"
#include "verbs_provider/channel.h"
#include "verbs_provider/command_fds.h"
#include "verbs_provider/efa.h"
#include "verbs_provider/event_fds.h"
#include "verbs_provider/ops.h"
#include "verbs_provider/renumber.h"
#include "verbs_provider/resources.h"
#include "verbs_provider/self_test.h"
#include "verbs_provider/sysfs.h"
#include "verbs_provider/ucma/ucma.h"

struct sn_process_config sn_config;

static void set_start(const char *saved_variables, uint64_t started_ns)
{
	sn_environment_set_saved(saved_variables);
	sn_config.started_ns = started_ns;
}

static void load_config(void)
{
	struct sn_why why;

	sn_path_beside(sn_config.daemon_path, &sn_config, SN_DAEMON_FILE);
	if (!sn_process_config_load(&sn_config, &why))
		sn_report(sn_config.settings.log, "%s", why.text);
}

static bool has_devices(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load_config);
	return sn_config.device_count;
}

static bool register_driver(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static enum sn_registration registration = SN_ABI_ABSENT;
	struct sn_why why;

	if (!has_devices())
		return false;
	pthread_mutex_lock(&lock);
	if (registration == SN_ABI_ABSENT) {
		registration = sn_abi_register(&sn_driver, sn_self_test_passes, &why);
		if (registration == SN_ABI_REFUSED)
			sn_report(sn_config.settings.log, "%s", why.text);
	}

	bool refused = registration == SN_ABI_REFUSED;

	pthread_mutex_unlock(&lock);
	return !refused;
}

static bool must_fail_device_list(void)
{
	return has_devices() && sn_call_check_before_devices(SN_CALL_GET_DEVICE_LIST);
}

static const struct sn_tree *get_sysfs_tree(void)
{
	return has_devices() ? sn_sysfs_tree() : NULL;
}

static int open_cm(int kernel_fd)
{
	if (!has_devices())
		return kernel_fd;

	int err = sn_call_check_before_devices(SN_CALL_CM_CREATE_EVENT_CHANNEL);

	if (!err)
		return sn_ucma_open(kernel_fd);
	sn_close(&kernel_fd);
	errno = err;
	return -1;
}

static bool write_command(int fd, const void *bytes, size_t len_bytes, ssize_t *result)
{
	return sn_ucma_write(fd, bytes, len_bytes, result) ||
	       (sn_is_command_fd(fd) && sn_channel_write_command(fd, bytes, len_bytes, result));
}

static void on_close(unsigned int first, unsigned int last)
{
	sn_command_fds_remove(first, last);
	sn_channels_on_close(first, last);
	sn_ucma_close(first, last);
}

static void end_threads_after_destructors(int status, void *arg)
{
	(void)status;
	(void)arg;
	sn_devices_end_threads();
}

__attribute__((destructor)) static void finish_devices_at_exit(void)
{
	sn_devices_on_exit();
	/* Valgrind's leak check would report the memory of a thread that still runs. */
	if (RUNNING_ON_VALGRIND)
		on_exit(end_threads_after_destructors, NULL);
}

SN_EXPORT const struct sn_provider softnic_provider = {
	.set_start = set_start,
	.register_driver = register_driver,
	.must_fail_device_list = must_fail_device_list,
	.tree = get_sysfs_tree,
	.answer_resources = sn_resources_answer,
	.write_command = write_command,
	.open_cm = open_cm,
	.is_cm = sn_ucma_is_channel,
	.is_event_fd = sn_is_event_fd,
	.on_close = on_close,
	.first_kept_fd = sn_fd_first_kept,
	.vacate_fd = sn_vacate_fd,
	.chain_handler = sn_guard_chain,
	.before_realtime = sn_progress_before_realtime,
	.before_fork = sn_run_before_fork,
	.after_fork_in_parent = sn_run_in_parent,
	.after_fork_in_child = sn_run_in_child,
	.wants_memory_call = sn_memory_call_is_needed,
	.memory_call = sn_memory_call,
	.after_unseen_unmapping = sn_memory_find_unmapped,
	.on_signal_mask = sn_guard_forget_mask,
	.on_exit = sn_devices_on_exit,
	.before_exec = sn_devices_before_exec,
	.efa = &sn_efa_calls,
};
