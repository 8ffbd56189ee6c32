/*
 * What the preload asks of the provider. The preload lands in every process and needs libc alone,
 * so it loads the provider only when a program asks for RDMA.
 */
#ifndef VERBS_PROVIDER_ENTRY_H
#define VERBS_PROVIDER_ENTRY_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define SN_DEVICE_NAME "softnic0"
#define SN_UVERBS_NAME "uverbs-softnic0"
#define SN_CM_NAME "rdma_cm"
#define SN_DEVICE_SYSFS "/sys/class/infiniband/" SN_DEVICE_NAME

/* The files of one installation lie side by side. */
#define SN_PRELOAD_FILE "libsoftnic-preload.so"
#define SN_PROVIDER_FILE "libsoftnic-verbs.so"
#define SN_DAEMON_FILE "softnic-daemon"

/* The kernel's indexes count up from 0. */
enum {
	SN_DEVICE_INDEX = 0x40000000
};

struct sn_provider {
	/*
	 * Devices are being listed: register with libibverbs, if the process has it. Returns the
	 * node GUID, or 0 after saying why the device must be left out.
	 */
	uint64_t (*announce)(void);
	/* A descriptor that reads as the file @path below SN_DEVICE_SYSFS, or -1 with errno set. */
	int (*open_attribute)(const char *path, int flags);
	/*
	 * Whether @fd is a device's command descriptor. If so, this was write(), with its @result.
	 */
	bool (*write_command)(int fd, const void *bytes, size_t len_bytes, ssize_t *result);
	/* A new rdma_cm channel, or -1 with errno set. It takes over the real one, @kernel_fd, or
	 * -1. */
	int (*open_cm)(int kernel_fd);
	bool (*is_cm)(int fd);
	/* The program is about to close @fd, which may be anything. */
	void (*on_close)(int fd);
	void (*on_exit)(void);
};

/* The provider's one exported symbol. */
#define SN_PROVIDER_SYMBOL "softnic_provider"

#endif
