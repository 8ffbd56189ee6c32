/*
 * The interface between the preload and the provider. The preload is in every process and may
 * depend on libc alone, so it loads the provider only when a program asks for RDMA.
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

/* Every path that softnic adds to sysfs starts with this. */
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

/* Set @path to the file @name in the folder of the library that contains the address @addr. */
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
	SN_FIRST_NETLINK_INDEX = 0x40000000,
	SN_NETLINK_INDEXES = 0x20000000
};

/*
 * Return the netlink index of the device @index after @ended_outages. A device that comes back must
 * have a new one, because that is what makes librdmacm open it again.
 */
static inline uint32_t sn_netlink_index(unsigned int index, uint32_t ended_outages)
{
	return SN_FIRST_NETLINK_INDEX +
	       (ended_outages * SN_MAX_DEVICES + index) % SN_NETLINK_INDEXES;
}

/* The codes of a port's physical state. */
enum {
	SN_PHYS_DISABLED = 3,
	SN_PHYS_LINK_UP = 5
};

enum {
	SN_TEXT_BYTES = 64
};

/* A folder, file or link in sysfs. */
struct sn_node {
	char path[124];
	mode_t mode;
};

/* What RDMA netlink reports about one device. */
struct sn_tree_device {
	const char *name;
	const char *interface; /* the one that the port is on */
	uint64_t guid;
	uint16_t lid, sm_lid; /* 0 unless the port is InfiniBand */
};

/* What a reading of the devices' state has found. */
struct sn_tree_reading {
	bool may_have_changed; /* Some file may have another text than at the last reading. */
	int next_ms; /* when to read again even if nothing is announced, or -1 for never */
};

/* The sysfs nodes and the netlink attributes of all the devices. It never changes. */
struct sn_tree {
	const struct sn_node *nodes;
	size_t count;
	unsigned int device_count;
	struct sn_tree_device devices[SN_MAX_DEVICES];
	uint8_t node_type;    /* enum ibv_node_type, whose values are the kernel's */
	const char *protocol; /* what RDMA netlink reports as the protocol, or NULL */
	/*
	 * Write a file's present text, or a link's target, to @text, which has SN_TEXT_BYTES.
	 * Returns 0 or an errno.
	 */
	int (*show)(const struct sn_node *node, char *text);
	/*
	 * The program is opening @path, which is resolved and need not exist. Returns 0, or an
	 * errno with which the open must fail. This keeps errno.
	 */
	int (*on_open)(const char *path);
	/* Whether the port of the device @index is down. */
	bool (*is_port_down)(unsigned int index);
	/* Return the netlink index of the device @index, or 0 if it is removed. This keeps errno.
	 */
	uint32_t (*netlink_index)(unsigned int index);
	/* Whether @node is the top folder of a device that is removed. This keeps errno. */
	bool (*is_removed)(const struct sn_node *node);
	/*
	 * Read the counters of all devices, and with @includes_ports their ports and GIDs too. From
	 * then on, show() and is_removed() give the last reading. Only softnic-sysfs calls
	 * this.
	 */
	struct sn_tree_reading (*read_state)(bool includes_ports);
};

/* Return the node of @tree whose path is exactly @path, or NULL. */
static inline const struct sn_node *sn_tree_find(const struct sn_tree *tree, const char *path)
{
	for (size_t i = 0; i < tree->count; i++)
		if (!strcmp(tree->nodes[i].path, path))
			return &tree->nodes[i];
	return NULL;
}

struct nlmsghdr;

/* How the provider answers a request of RDMA netlink. */
struct sn_netlink_answer {
	const struct nlmsghdr *start; /* the header and the first attributes of each message */
	void (*queue)(void *context, struct nlmsghdr *message);
	void *context;
};

/* The functions that the preload calls in the provider. */
struct sn_provider {
	/* Pass on the variables that the program started with, and the CLOCK_MONOTONIC time of that
	 * start. This precedes every other call. */
	void (*set_start)(const char *saved_variables, uint64_t started_ns);
	/*
	 * Register with libibverbs, if the process has loaded it, because devices are being listed.
	 * Returns false if the devices must be left out, whose cause has then been printed.
	 */
	bool (*register_driver)(void);
	/*
	 * RDMA netlink is being opened. Returns whether that is for an ibv_get_device_list() that a
	 * rule makes fail. This keeps errno.
	 */
	bool (*must_fail_device_list)(void);
	/* Return the devices' sysfs tree, or NULL if the settings are wrong and there are none. */
	const struct sn_tree *(*tree)(void);
	/*
	 * Queue the messages that count or list the objects which the host's processes have on the
	 * device @index. Returns 0 or an errno, which is EOPNOTSUPP for a list that softnic lacks.
	 */
	int (*answer_resources)(unsigned int index, const struct sn_netlink_answer *answer);
	/*
	 * If @fd is a context's command descriptor or an rdma_cm channel, carry out this write(),
	 * set *@result and errno, and return true. Otherwise return false.
	 */
	bool (*write_command)(int fd, const void *bytes, size_t len_bytes, ssize_t *result);
	/*
	 * Return a new rdma_cm channel, or -1 with errno set. The channel takes over @kernel_fd,
	 * which is the kernel's channel or -1. Without devices, this returns @kernel_fd.
	 */
	int (*open_cm)(int kernel_fd);
	/* Whether @fd is an rdma_cm channel of softnic. */
	bool (*is_cm)(int fd);
	/* Whether @fd is a context's async_fd or a completion channel. This keeps errno. */
	bool (*is_event_fd)(int fd);
	/* The program is about to close the descriptors @first to @last, whatever they are. */
	void (*on_close)(unsigned int first, unsigned int last);
	/* Return the lowest of softnic's own descriptors from @first to @last, or -1. */
	int (*first_kept_fd)(unsigned int first, unsigned int last);
	/* Move softnic's own @fd away before a dup2() onto it, as sn_vacate_fd() describes. */
	int (*vacate_fd)(int fd, int replacement);
	/*
	 * If softnic's fault handler has the signal @number, carry out this sigaction() behind that
	 * handler and return true. Otherwise return false.
	 */
	bool (*chain_handler)(int number, const struct sigaction *action, struct sigaction *before);
	/* A thread of this process is about to get a real-time policy, or has just got one. */
	void (*before_realtime)(void);
	/* The preload's fork handlers call these three, in the roles of pthread_atfork(). */
	void (*before_fork)(void);
	void (*after_fork_in_parent)(void);
	void (*after_fork_in_child)(void);
	/* Whether the system call @number may affect registered memory. */
	bool (*wants_memory_call)(long number);
	/* Make such a system call, and preserve the registered pages that it would take away. */
	long (*memory_call)(long number, const long args[6]);
	/* Memory may have been unmapped by a call that no hook sees. */
	void (*after_unseen_unmapping)(void);
	/* This thread is changing its signal mask. */
	void (*on_signal_mask)(void);
	/* The process is ending through _exit(), which runs no destructor. */
	void (*on_exit)(void);
	/* The process is about to exec, so send whatever the devices hold back. */
	void (*before_exec)(void);
	const struct sn_efa_calls *efa;
};

/* The provider's one exported symbol. */
#define SN_PROVIDER_SYMBOL "softnic_provider"

#endif
