/* Utilities for every file of the provider: settings, logging, the clock, vectors and lists. */
#ifndef FABRIC_PROV_COMMON_BASE_H
#define FABRIC_PROV_COMMON_BASE_H

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_eq.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

#define SF_ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define SF_CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define SF_NS_PER_MS UINT64_C(1000000)

/* The provider as libfabric knows it. fi_prov_ini() fills in the entry points. */
extern struct fi_provider sf_provider;

/* The FI_SOFTNIC_* variables. They are read once, when libfabric loads the provider. */
extern struct sf_settings {
	char *device, *fabric;
	int gid_index, service_level, traffic_class; /* -1 lets the provider choose. */
	int pkey;				     /* 0 lets the provider choose. */
	int strict_hints;
	int connect_timeout_s, peer_timeout_s;
	int rdma;
	int mr_cache;
} sf_settings;

/* Return FI_SOFTNIC_CONNECT_TIMEOUT in nanoseconds. A negative setting counts as 0. */
static inline uint64_t sf_connect_timeout_ns(void)
{
	return MAX(sf_settings.connect_timeout_s, 0) * (1000 * SF_NS_PER_MS);
}

/* Return FI_SOFTNIC_PEER_TIMEOUT in nanoseconds. A negative setting counts as 0. */
static inline uint64_t sf_peer_timeout_ns(void)
{
	return MAX(sf_settings.peer_timeout_s, 0) * (1000 * SF_NS_PER_MS);
}

/* Write one line to libfabric's log, which FI_LOG_LEVEL filters. */
#define sf_warn(...) sf_log(FI_LOG_WARN, __VA_ARGS__)
#define sf_log(level, format, ...) \
	FI_LOG(&sf_provider, level, FI_LOG_CORE, format "\n", ##__VA_ARGS__)

/* Log a warning, and evaluate to the negated @error for the caller to return. */
#define sf_warn_error(error, ...)     \
	({                            \
		sf_warn(__VA_ARGS__); \
		-(error);             \
	})

/* Log "cannot @what" with the text of errno. Returns -errno, or -EIO if errno is 0. */
int sf_warn_errno(const char *what);

/* Log "cannot @what" if @error, which a verb has returned, is not 0. Returns @error. */
int sf_warn_if(int error, const char *what);

/* Return the words @one if @count is 1, and otherwise @many, for a message that gives @count. */
static inline const char *sf_plural(uint64_t count, const char *one, const char *many)
{
	return count == 1 ? one : many;
}

/* Return the ending of a regular noun that follows @count, as in "%u byte%s". */
static inline const char *sf_plural_s(uint64_t count)
{
	return sf_plural(count, "", "s");
}

#define SF_TOSTR_BYTES 512

/* Format the value at @pointer as fi_tostr() does. The text is valid in the enclosing block. */
#define sf_tostr(pointer, type) \
	fi_tostr_r((char[SF_TOSTR_BYTES]){ 0 }, SF_TOSTR_BYTES, pointer, type)

/*
 * Return -FI_ENOSYS. libfabric calls through its tables without checking for NULL, so every
 * unsupported operation points here, through SF_ENOSYS.
 */
ssize_t sf_enosys(void);
#define SF_ENOSYS ((void *)sf_enosys)

/* An initializer for the struct fi_ops of an object. */
#define SF_FID_OPS(on_close, on_bind, on_control)                                      \
	{                                                                              \
		.size = sizeof(struct fi_ops), .close = (on_close), .bind = (on_bind), \
		.control = (on_control), .ops_open = SF_ENOSYS, .ops_set = SF_ENOSYS   \
	}

/* Return the time of CLOCK_MONOTONIC. */
uint64_t sf_now_ns(void);

/* Return the time that lies @timeout_ms from now. A negative timeout never expires. */
uint64_t sf_deadline_ns(int timeout_ms);

/* Return the milliseconds that are left until @until_ns, rounded up, as a timeout for poll(). */
int sf_ms_until(uint64_t until_ns);

/*
 * Start a thread that calls @function(@arg), and that leaves signals to the program's own threads.
 * Returns 0 or an errno.
 */
int sf_start_thread(pthread_t *thread, void *(*function)(void *), void *arg);

/* Initialize @cond so that its timed waits use the clock of sf_now_ns(). */
void sf_cond_init(pthread_cond_t *cond);

/*
 * Wait on @cond, which sf_cond_init() has initialized. The caller holds @lock. Returns false if the
 * wait ended because the time reached @until_ns.
 */
bool sf_cond_wait(pthread_cond_t *cond, pthread_mutex_t *lock, uint64_t until_ns);

/* Return a random number from the kernel, or the clock's low bits if the kernel has none ready. */
uint32_t sf_random(void);

/*
 * Copy as much of @text as fits into the @len bytes at @buf, with a terminator, and return @buf.
 * Returns @text itself if @buf is NULL or @len is 0, as libfabric's strerror calls do.
 */
const char *sf_copy_text(const char *text, char *buf, size_t len);

/*
 * Copy as many of the @size bytes at @from as fit into the *@to_bytes at @to, which may be NULL,
 * and set *@to_bytes to @size. Returns false if the copy is incomplete.
 */
bool sf_copy_out(void *to, size_t *to_bytes, const void *from, size_t size);

/*
 * Give a reader of an error entry the @len bytes at @bytes, through the entry's fields @err_data
 * and
 * @err_data_bytes. They are copied if @may_have_buffer is set and the reader has passed a buffer,
 * and otherwise they must stay valid until the next read.
 */
void sf_give_err_data(void **err_data, size_t *err_data_bytes, bool may_have_buffer, void *bytes,
		      size_t len);

/* Implement fi_control() for a queue that has @wait_obj, and with FI_WAIT_FD the descriptor @fd. */
int sf_report_wait_object(int command, void *arg, enum fi_wait_obj wait_obj, int fd);

/* Return the total length of the vectors. An overflow gives SIZE_MAX, which fails every limit. */
size_t sf_iov_bytes(const struct iovec *iov, size_t count);

/* Copy @len bytes, from @offset bytes into the vectors, to @to. Stops at the vectors' end. */
void sf_iov_gather(void *to, const struct iovec *iov, size_t count, size_t offset, size_t len);

/* Copy @len bytes from @from to @offset bytes into the vectors. Stops at the vectors' end. */
void sf_iov_scatter(const struct iovec *iov, size_t count, size_t offset, const void *from,
		    size_t len);

/* The head or a node of a circular, doubly linked list. A node in no list points to itself. */
struct sf_list {
	struct sf_list *next, *prev;
};

/* Make @list an empty list, or a node that is in no list. */
static inline void sf_list_init(struct sf_list *list)
{
	list->next = list->prev = list;
}

/* Return whether @list is an empty list, or a node that is in no list. */
static inline bool sf_list_empty(const struct sf_list *list)
{
	return list->next == list;
}

/* Add @node, which must be in no list, at the tail of @list. If @list is a node, add before it. */
static inline void sf_list_append(struct sf_list *list, struct sf_list *node)
{
	*node = (struct sf_list){ .next = list, .prev = list->prev };
	list->prev->next = node;
	list->prev = node;
}

/* Remove @node from its list. An initialized node that is in no list is left as it is. */
static inline void sf_list_remove(struct sf_list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	sf_list_init(node);
}

/* Loop over @list. The body may remove or free the current @item, but no other item. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type or a declared name cannot have parentheses. */
#define sf_list_for_each(type, item, list, member)                                   \
	for (type *item = SF_CONTAINER_OF((list)->next, type, member), *item##_next; \
	     &item->member != (list) &&                                              \
	     (item##_next = SF_CONTAINER_OF(item->member.next, type, member), true); \
	     item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
