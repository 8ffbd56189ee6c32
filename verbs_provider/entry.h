/*
 * What the preload asks of the provider. The preload lands in every process and needs libc alone,
 * so it loads the provider only when a program asks for RDMA.
 */
#ifndef VERBS_PROVIDER_ENTRY_H
#define VERBS_PROVIDER_ENTRY_H

#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/types.h>

#include "softnic/host/names.h"

/* A device's node in /dev/infiniband is named by this prefix and the device's name. */
#define SN_UVERBS_PREFIX "uverbs-"
#define SN_CM_NAME "rdma_cm"

/* Every path of ours in sysfs starts so. */
#define SN_SYSFS_CLASS "/sys/class/infiniband"

/* The index of the device whose node has the name @name, or -1 if that is no such name. */
static inline int sn_uverbs_index(const char *name)
{
	const char prefix[] = SN_UVERBS_PREFIX SN_DEVICE_PREFIX;

	if (strncmp(name, prefix, strlen(prefix)) != 0)
		return -1;

	const char *digit = name + strlen(prefix);

	return *digit >= '0' && *digit < '0' + SN_MAX_DEVICES && !digit[1] ? *digit - '0' : -1;
}

/* The path of the file @name beside the library that has the variable at @addr. */
static inline void sn_path_beside(char path[PATH_MAX], const void *addr, const char *name)
{
	Dl_info self = { .dli_fname = "" };

	dladdr(addr, &self);

	const char *slash = strrchr(self.dli_fname, '/');

	snprintf(path, PATH_MAX, "%.*s%s", slash ? (int)(slash + 1 - self.dli_fname) : 0,
		 self.dli_fname, name);
}

/* The netlink index of softnic0, which the others follow. The kernel's count up from 0. */
enum {
	SN_FIRST_NETLINK_INDEX = 0x40000000
};

enum {
	SN_TEXT_BYTES = 64
};

/* A folder, file or link in sysfs. */
struct sn_node {
	char path[124];
	mode_t mode;
};

/* What netlink says of one device. */
struct sn_tree_device {
	const char *name;
	const char *interface; /* the one that the port is on */
	uint64_t guid;
};

/* All of them. It never changes. */
struct sn_tree {
	const struct sn_node *nodes;
	size_t count;
	unsigned int device_count;
	struct sn_tree_device devices[SN_MAX_DEVICES];
	uint8_t node_type;    /* enum ibv_node_type, whose values are the kernel's */
	const char *protocol; /* what RDMA netlink reports as the protocol, or NULL */
	/* A file's present text or a link's target, in SN_TEXT_BYTES. Returns 0 or an errno. */
	int (*show)(const struct sn_node *node, char *text);
	/* The program opens @path, which is resolved and need not exist. It keeps errno. */
	void (*on_open)(const char *path);
};

static inline const struct sn_node *sn_tree_find(const struct sn_tree *tree, const char *path)
{
	for (size_t i = 0; i < tree->count; i++)
		if (!strcmp(tree->nodes[i].path, path))
			return &tree->nodes[i];
	return NULL;
}

struct sn_provider {
	/* sn_environment_set_saved(). It comes before any call that reads the options. */
	void (*set_saved_variables)(const char *saved);
	/*
	 * Devices are being listed: register with libibverbs, if the process has it. Returns false,
	 * after printing the cause, if the devices must be left out.
	 */
	bool (*announce)(void);
	/* NULL if the device must be left out. */
	const struct sn_tree *(*tree)(void);
	/*
	 * Whether @fd is a device's command descriptor. If so, this was write(), with its @result.
	 */
	bool (*write_command)(int fd, const void *bytes, size_t len_bytes, ssize_t *result);
	/* A new rdma_cm channel, or -1 with errno set. It takes over @kernel_fd, unless -1. */
	int (*open_cm)(int kernel_fd);
	bool (*is_cm)(int fd);
	/* The program is about to close these descriptors, which may be anything. */
	void (*on_close)(unsigned int first, unsigned int last);
	/* The lowest of these that is the NIC's own, or -1. */
	int (*first_kept_fd)(unsigned int first, unsigned int last);
	/* sn_vacate_fd(), for one of those that dup2() is about to replace. */
	int (*vacate_fd)(int fd, int replacement);
	/* Whether the guard has this signal. If so, this was sigaction(), and it succeeded. */
	bool (*chain_handler)(int number, const struct sigaction *action, struct sigaction *before);
	/* A thread of this process is about to get a real-time policy, or has just got one. */
	void (*before_realtime)(void);
	/* The three arguments of pthread_atfork(). */
	void (*before_fork)(void);
	void (*after_fork_in_parent)(void);
	void (*after_fork_in_child)(void);
	/* Whether the system call @number concerns registered memory. If so, the next makes it. */
	bool (*wants_memory_call)(long number);
	long (*memory_call)(long number, const long args[6]);
	/* Memory may have been unmapped by a call that no hook sees. */
	void (*after_unseen_unmapping)(void);
	/* This thread is changing its signal mask. */
	void (*on_signal_mask)(void);
	void (*on_exit)(void);
	void (*before_exec)(void);
	const struct sn_efa_calls *efa;
};

/* The provider's one exported symbol. */
#define SN_PROVIDER_SYMBOL "softnic_provider"

#endif
