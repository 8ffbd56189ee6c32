#include "verbs_provider/private_abi.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "softnic/os/procfs.h"
#include "verbs_provider/entry.h"

typedef void (*any_function)(void);

/* The private structures that have not changed since release 35. */
struct match_entry {
	uint64_t zeros[3]; /* a zeroed entry ends a table */
};

struct sysfs_device {
	void *links_and_data[4];
	unsigned int flags;
	char uverbs_name[IBV_SYSFS_NAME_MAX];
	dev_t node;
};

struct device {
	struct ibv_device ibv;
	const struct device_ops *ops;
	atomic_int references;
	void *links[2];
	struct sysfs_device *sysfs;
	uint64_t core_support;
	uint64_t room[16];
};

struct device_ops {
	const char *name;
	uint32_t min_abi, max_abi;
	const struct match_entry *match_table;
	const void *static_providers;
	bool (*match_device)(struct sysfs_device *sysfs);
	void *(*alloc_context)(struct ibv_device *device, int cmd_fd, void *private_data);
	void *import_context;
	struct device *(*alloc_device)(struct sysfs_device *sysfs);
	void (*uninit_device)(struct device *device);
};

/* The source of these ABIs was read. Any other needs the self-test, which checks the signatures. */
static const int known_abis[] = { 34, 57, 59, 64, 65 };

enum {
	OLDEST_RELEASE = 37, /* the first that opens a device which has no sysfs entry */
	OLDEST_ABI = 34,
	HIGHEST_ABI = 255,
	MAX_SLOTS = 192,
	PROBE_CONTEXT_BYTES = 8192,
	QP_IS_EXTENDED = 1 << 1, /* in the private comp_mask */
};

/* Written once, before libibverbs can call us. */
static struct {
	void *handle;
	void (*register_driver)(const struct device_ops *ops);
	void *(*new_context)(struct ibv_device *device, int cmd_fd, size_t size,
			     void *private_part_offset, uint32_t driver_id);
	void (*set_ops)(void *private_context, const any_function *slots);
	void (*uninit_context)(void *private_context);
	int (*dontfork_range)(void *base, size_t size);

	const struct sn_driver *driver;
	size_t public_offset;  /* of the ibv_context, which ends the private one */
	size_t qp_mask_offset; /* it follows the ibv_qp_ex, which grows */
	any_function slots[MAX_SLOTS];
} library;

/* The probe's table of operations has a different stub in each slot, which records that it ran. */
static int slot_that_ran;
static char *probe_base;

#define DEFINE_STUB(octal)               \
	static long stub_##octal(void)   \
	{                                \
		slot_that_ran = (octal); \
		return 0;                \
	}
#define LIST_STUB(octal) (any_function) stub_##octal,
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define LOW_HALF(X, n) EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3)
#define HIGH_HALF(X, n) EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define SIXTY_FOUR(X, n) LOW_HALF(X, n) HIGH_HALF(X, n)
#define ALL_STUBS(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01) SIXTY_FOUR(X, 02)

ALL_STUBS(DEFINE_STUB)

static const any_function stubs[MAX_SLOTS] = { ALL_STUBS(LIST_STUB) };

static void *libibverbs_symbol(const char *name)
{
	return dlsym(library.handle, name);
}

static void call_free_context(struct ibv_context *context)
{
	((int (*)(struct ibv_context *))libibverbs_symbol("ibv_close_device"))(context);
}

static void call_query_port(struct ibv_context *context)
{
	struct ibv_port_attr attr;

	((int (*)(struct ibv_context *, uint8_t, void *))libibverbs_symbol("ibv_query_port"))(
		context, 1, &attr);
}

static void call_data_in_order(struct ibv_context *context)
{
	struct ibv_qp qp = { .context = context };

	((int (*)(struct ibv_qp *, enum ibv_wr_opcode, uint32_t))libibverbs_symbol(
		"ibv_query_qp_data_in_order"))(&qp, IBV_WR_RDMA_WRITE, 0);
}

static void call_create_cq_ex(struct ibv_context *context)
{
	ibv_create_cq_ex(context, &(struct ibv_cq_init_attr_ex){ .cqe = 1 });
}

static void call_reg_dmabuf_mr(struct ibv_context *context)
{
	struct ibv_mr *(*reg)(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int) =
		libibverbs_symbol("ibv_reg_dmabuf_mr");

	reg(&(struct ibv_pd){ .context = context }, 0, 0, 0, -1, 0);
}

/* With IBV_ACCESS_ON_DEMAND, libibverbs leaves its fork protection alone. */
static void call_reg_mr_ex(struct ibv_context *context)
{
	sn_abi_reg_mr_ex *reg = libibverbs_symbol("ibv_reg_mr_ex");

	if (reg)
		reg(&(struct ibv_pd){ .context = context },
		    &(struct sn_abi_mr_attr){ .access = IBV_ACCESS_ON_DEMAND });
}

#define OP_NAME_AND_OFFSET(op) #op, offsetof(struct sn_verbs_ops, op)
#define IN_PUBLIC(op, field)                                                         \
	{                                                                            \
		OP_NAME_AND_OFFSET(op),                                              \
			.mirror = (ptrdiff_t)offsetof(struct ibv_context, ops.field) \
	}
#define IN_COMPAT(op) IN_PUBLIC(op, _compat_##op)
#define IN_EXTENDED(op)                                                              \
	{                                                                            \
		OP_NAME_AND_OFFSET(op),                                              \
			.mirror = (ptrdiff_t)offsetof(struct verbs_context, op) -    \
				  (ptrdiff_t)offsetof(struct verbs_context, context) \
	}

/* libibverbs mirrors most slots in a public field. For the rest, we call and see which stub ran. */
static const struct locator {
	const char *name;
	size_t ops_offset; /* in struct sn_verbs_ops */
	ptrdiff_t mirror;  /* from the ibv_context */
	void (*call)(struct ibv_context *context);
	bool optional;
} locators[] = {
	{ OP_NAME_AND_OFFSET(free_context), .call = call_free_context },
	{ OP_NAME_AND_OFFSET(query_port), .call = call_query_port },
	/* Only on x86 does libibverbs ask the provider. */
	{ OP_NAME_AND_OFFSET(query_qp_data_in_order), .call = call_data_in_order,
	  .optional = true },
	{ OP_NAME_AND_OFFSET(create_cq_ex), .call = call_create_cq_ex },
	{ OP_NAME_AND_OFFSET(reg_dmabuf_mr), .call = call_reg_dmabuf_mr },
	{ OP_NAME_AND_OFFSET(reg_mr_ex), .call = call_reg_mr_ex, .optional = true },
	IN_EXTENDED(query_device_ex),
	IN_EXTENDED(query_rt_values),
	IN_EXTENDED(alloc_td),
	IN_EXTENDED(dealloc_td),
	IN_EXTENDED(alloc_parent_domain),
	IN_EXTENDED(advise_mr),
	IN_EXTENDED(create_qp_ex),
	IN_EXTENDED(open_xrcd),
	IN_EXTENDED(alloc_dm),
	IN_EXTENDED(free_dm),
	IN_EXTENDED(reg_dm_mr),
	IN_COMPAT(rereg_mr),
	IN_COMPAT(resize_cq),
	IN_PUBLIC(alloc_mw, alloc_mw),
	IN_PUBLIC(dealloc_mw, dealloc_mw),
	IN_PUBLIC(bind_mw, bind_mw),
	IN_COMPAT(async_event),
	IN_COMPAT(alloc_pd),
	IN_COMPAT(dealloc_pd),
	IN_COMPAT(reg_mr),
	IN_COMPAT(dereg_mr),
	IN_COMPAT(create_ah),
	IN_COMPAT(destroy_ah),
	IN_COMPAT(create_cq),
	IN_COMPAT(destroy_cq),
	IN_COMPAT(cq_event),
	IN_COMPAT(create_qp),
	IN_COMPAT(destroy_qp),
	IN_COMPAT(modify_qp),
	IN_COMPAT(query_qp),
	IN_COMPAT(attach_mcast),
	IN_COMPAT(detach_mcast),
	IN_COMPAT(create_srq),
	IN_EXTENDED(create_srq_ex),
	IN_COMPAT(destroy_srq),
	IN_COMPAT(modify_srq),
	IN_COMPAT(query_srq),
	IN_PUBLIC(post_srq_recv, post_srq_recv),
	IN_PUBLIC(poll_cq, poll_cq),
	IN_PUBLIC(req_notify_cq, req_notify_cq),
	IN_PUBLIC(post_send, post_send),
	IN_PUBLIC(post_recv, post_recv),
};

_Static_assert(SN_ARRAY_SIZE(locators) * sizeof(any_function) == sizeof(struct sn_verbs_ops),
	       "every operation needs a locator");

static any_function function_at(const void *base, ptrdiff_t offset)
{
	any_function function;

	memcpy(&function, (const char *)base + offset, sizeof(function));
	return function;
}

static int locate_slot(const struct locator *locator, struct ibv_context *context)
{
	slot_that_ran = -1;
	if (locator->call) {
		locator->call(context);
		return slot_that_ran;
	}
	for (int slot = 0; slot < MAX_SLOTS; slot++)
		if (function_at(context, locator->mirror) == stubs[slot])
			return slot;
	return -1;
}

static void *alloc_probe_context(struct ibv_device *device, int cmd_fd, void *private_data)
{
	void *base = library.new_context(device, cmd_fd, PROBE_CONTEXT_BYTES, NULL, 0);

	(void)private_data;
	if (base)
		library.set_ops(base, stubs);
	probe_base = base;
	return base;
}

void sn_abi_mark_extended(union sn_abi_qp *qp)
{
	memcpy(qp->room + library.qp_mask_offset, &(uint32_t){ QP_IS_EXTENDED }, sizeof(uint32_t));
}

static size_t wr_op_offset(enum sn_abi_wr_op op)
{
	return offsetof(struct ibv_qp_ex, wr_abort) + (op + 1) * sizeof(any_function);
}

bool sn_abi_has_wr_op(enum sn_abi_wr_op op)
{
	return wr_op_offset(op) < library.qp_mask_offset;
}

void sn_abi_set_wr_op(union sn_abi_qp *qp, enum sn_abi_wr_op op, any_function function)
{
	if (sn_abi_has_wr_op(op))
		memcpy(qp->room + wr_op_offset(op), &function, sizeof(function));
}

/* Find the private comp_mask of a QP, by marking each word behind the members that we fill in. */
static bool locate_qp_mask(void)
{
	struct ibv_qp_ex *(*to_extended)(struct ibv_qp * qp) = libibverbs_symbol("ibv_qp_to_qp_ex");

	for (size_t at = offsetof(struct ibv_qp_ex, wr_abort) + sizeof(any_function);
	     to_extended && at < sizeof(union sn_abi_qp); at += sizeof(uint32_t)) {
		union sn_abi_qp qp = { .room = { 0 } };

		library.qp_mask_offset = at;
		sn_abi_mark_extended(&qp);
		if (to_extended(&qp.ibv))
			return true;
	}
	return false;
}

/* Find the slot of each operation. Returns NULL, or the name of what could not be found. */
static const char *probe_layout(void)
{
	static const struct device_ops probe_ops = { .alloc_context = alloc_probe_context };
	struct device scratch = { .ops = &probe_ops, .references = 1 };
	struct ibv_context *context = ((struct ibv_context * (*)(struct ibv_device *))
					       libibverbs_symbol("ibv_open_device"))(&scratch.ibv);
	const char *missing = NULL;

	if (!context)
		return "a context";
	library.public_offset = (char *)context - probe_base;
	for (size_t i = 0; i < SN_ARRAY_SIZE(locators); i++) {
		int slot = locate_slot(&locators[i], context);

		if (slot >= 0)
			library.slots[slot] =
				function_at(&library.driver->ops, locators[i].ops_offset);
		else if (!locators[i].optional)
			missing = locators[i].name;
	}
	sn_abi_free_context(context);
	return locate_qp_mask() ? missing : "the mark of an extended QP";
}

void sn_abi_free_context(struct ibv_context *context)
{
	char *base = (char *)context - library.public_offset;

	library.uninit_context(base);
	free(base);
}

static void *alloc_context(struct ibv_device *device, int cmd_fd, void *private_data)
{
	char *base = library.new_context(
		device, cmd_fd, library.public_offset + library.driver->context_bytes, NULL, 0);

	(void)private_data;
	if (!base)
		return NULL;
	library.set_ops(base, library.slots);

	struct ibv_context *context = (struct ibv_context *)(base + library.public_offset);
	int err = library.driver->open_context(context);

	if (err) {
		sn_abi_free_context(context);
		errno = err;
		return NULL;
	}

	/* Every other pointer is into the middle of the context, which valgrind would call lost. */
	__attribute__((used)) static void *_Atomic context_allocations[64];

	context_allocations[(unsigned int)cmd_fd % SN_ARRAY_SIZE(context_allocations)] = base;
	return base;
}

static bool match_device(struct sysfs_device *sysfs)
{
	return sn_uverbs_index(sysfs->uverbs_name) >= 0;
}

static struct device *alloc_device(struct sysfs_device *sysfs)
{
	struct stat node;

	/* ibv_import_device() then recognises our descriptors, and gives EOPNOTSUPP, not ENODEV. */
	if (!sysfs->node && !stat("/dev/infiniband/" SN_UVERBS_PREFIX SN_FIRST_DEVICE_NAME, &node))
		sysfs->node = node.st_rdev;
	return calloc(1, sizeof(struct device));
}

static void uninit_device(struct device *device)
{
	free(device);
}

/* If a real device exists, libibverbs walks this table even though we match by function. */
static const struct match_entry no_matches[1];

static const struct device_ops device_ops = {
	.name = "softnic",
	.max_abi = UINT32_MAX,
	.match_table = no_matches,
	.match_device = match_device,
	.alloc_context = alloc_context,
	.alloc_device = alloc_device,
	.uninit_device = uninit_device,
};

static int find_library(struct dl_phdr_info *info, size_t size, void *found)
{
	const char *slash = strrchr(info->dlpi_name, '/');

	(void)size;
	if (strncmp(slash ? slash + 1 : info->dlpi_name, "libibverbs", strlen("libibverbs")) != 0)
		return 0;
	*(struct dl_phdr_info *)found = *info;
	return 1;
}

/* A relative name is wrong once the program has changed its folder, so ask the kernel then. */
static const char *absolute_path_of(const struct dl_phdr_info *info)
{
	static char path[PATH_MAX];
	struct sn_mapping mapping = { 0 };
	struct sn_maps maps;
	char link[64];

	if (info->dlpi_name[0] == '/')
		return info->dlpi_name;
	sn_maps_open(&maps);
	sn_maps_find(&maps, (uintptr_t)info->dlpi_phdr, &mapping);
	sn_maps_close(&maps);
	snprintf(link, sizeof(link), "/proc/self/map_files/%" PRIx64 "-%" PRIx64,
		 mapping.range.start, mapping.range.end);

	ssize_t len = readlink(link, path, sizeof(path) - 1);

	path[len < 0 ? 0 : len] = '\0';
	return len > 0 ? path : info->dlpi_name;
}

/* The ABI's number is part of one symbol's name. Returns 0 if there is none. */
static int find_abi(void)
{
	for (int abi = 1; abi <= HIGHEST_ABI; abi++) {
		char name[40];

		snprintf(name, sizeof(name), "verbs_register_driver_%d", abi);
		library.register_driver = libibverbs_symbol(name);
		if (library.register_driver)
			return abi;
	}
	return 0;
}

/* Return the release in the file's name, as 44 in libibverbs.so.1.14.44.0, or 0 if it has none. */
static int find_release(const char *path)
{
	char *real = realpath(path, NULL);
	const char *version = real ? strstr(strrchr(real, '/'), ".so.1.") : NULL;
	const char *release = version ? strchr(version + strlen(".so.1."), '.') : NULL;
	int number = release ? (int)strtol(release + 1, NULL, 10) : 0;

	free(real);
	return number;
}

static bool check_version(const char *path, sn_abi_test *test, struct sn_why *why)
{
	int abi = find_abi(), release = find_release(path);

	if (abi < OLDEST_ABI || (release && release < OLDEST_RELEASE))
		return sn_because(why,
				  "%.100s (release %d, private ABI %d) is not supported, "
				  "so " SN_FIRST_DEVICE_NAME
				  " is left out; use rdma-core %d to %d, or a newer softnic",
				  path, release, abi, OLDEST_RELEASE,
				  known_abis[SN_ARRAY_SIZE(known_abis) - 1]);
	for (size_t i = 0; i < SN_ARRAY_SIZE(known_abis); i++)
		if (abi == known_abis[i])
			return true;
	return !test || test(path, abi, why);
}

enum sn_registration sn_abi_register(const struct sn_driver *driver, sn_abi_test *test,
				     struct sn_why *why)
{
	struct dl_phdr_info info;

	/* The handle is never closed, so the library cannot leave with our driver on its list. */
	library.handle = dl_iterate_phdr(find_library, &info)
				 ? dlopen(info.dlpi_name, RTLD_NOW | RTLD_NOLOAD)
				 : NULL;
	if (!library.handle)
		return SN_ABI_ABSENT;

	const char *path = absolute_path_of(&info);

	if (!check_version(path, test, why))
		return SN_ABI_REFUSED;

	library.driver = driver;
	library.new_context = libibverbs_symbol("_verbs_init_and_alloc_context");
	library.set_ops = libibverbs_symbol("verbs_set_ops");
	library.uninit_context = libibverbs_symbol("verbs_uninit_context");
	library.dontfork_range = libibverbs_symbol("ibv_dontfork_range");

	const char *missing = library.new_context && library.set_ops && library.uninit_context
				      ? probe_layout()
				      : "its provider interface";

	if (missing) {
		sn_why_set(why,
			   "%.100s does not show %s, so " SN_FIRST_DEVICE_NAME
			   " is left out; use an unmodified rdma-core",
			   path, missing);
		return SN_ABI_REFUSED;
	}
	library.register_driver(&device_ops);
	return SN_ABI_REGISTERED;
}

static bool has_fork_protection;

/*
 * ibv_is_fork_initialized() says IBV_FORK_UNNEEDED either way. So ask libibverbs to protect a page
 * that no process can map, which fails only if it really calls madvise().
 */
static void probe_fork_protection(void)
{
	uintptr_t page_bytes = getpagesize();

	has_fork_protection =
		library.dontfork_range && library.dontfork_range((void *)(-2 * page_bytes), 1);
}

bool sn_abi_has_fork_protection(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, probe_fork_protection);
	return has_fork_protection;
}
