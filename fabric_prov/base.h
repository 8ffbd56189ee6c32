/* What every file of the provider uses: lists, the clock, logging and vectors. */
#ifndef FABRIC_PROV_BASE_H
#define FABRIC_PROV_BASE_H

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

#define SF_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SF_OWNER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define SF_MS UINT64_C(1000000)

extern struct fi_provider sf_provider;

/* Read once, when libfabric loads the provider. */
extern struct sf_settings {
	char *device;
	int gid_index; /* -1 to choose one */
	int strict_hints;
	int connect_timeout_s;
	int rdma;
	int mr_cache;
} sf_settings;

static inline uint64_t sf_connect_timeout_ns(void)
{
	return MAX(sf_settings.connect_timeout_s, 0) * (1000 * SF_MS);
}

#define sf_warn(...) sf_log(FI_LOG_WARN, __VA_ARGS__)
#define sf_log(level, format, ...) \
	FI_LOG(&sf_provider, level, FI_LOG_CORE, format "\n", ##__VA_ARGS__)

/* Logs why, and gives -error. */
#define sf_refuse(error, ...)         \
	({                            \
		sf_warn(__VA_ARGS__); \
		-(error);             \
	})

/* libfabric's names for a value of an enum fi_type, valid within the enclosing block. */
#define SF_NAMES_BYTES 512
#define sf_names(pointer, type) \
	fi_tostr_r((char[SF_NAMES_BYTES]){ 0 }, SF_NAMES_BYTES, pointer, type)

/* libfabric calls through its tables unchecked, so what we lack needs an entry too. */
ssize_t sf_enosys(void);
#define SF_ENOSYS ((void *)sf_enosys)
#define SF_FID_OPS(on_close, on_bind, on_control)                                      \
	{                                                                              \
		.size = sizeof(struct fi_ops), .close = (on_close), .bind = (on_bind), \
		.control = (on_control), .ops_open = SF_ENOSYS, .ops_set = SF_ENOSYS   \
	}

uint64_t sf_now_ns(void);
/* A negative time is no limit. */
uint64_t sf_deadline_ns(int timeout_ms);
void sf_cond_init(pthread_cond_t *cond);
/* False once the deadline has passed. */
bool sf_cond_wait(pthread_cond_t *cond, pthread_mutex_t *lock, uint64_t until_ns);

uint32_t sf_random(void);

/* Gives the caller a copy of text if it brought a buffer, as the strerror calls do. */
const char *sf_tell(const char *text, char *buf, size_t len);

/* Copies as much as fits, and sets *room to the whole size. False if it was cut. */
bool sf_copy_out(void *to, size_t *room, const void *from, size_t size);

/* Saturates, so that a sum that overflows fails every limit. */
size_t sf_iov_bytes(const struct iovec *iov, size_t count);
void sf_iov_gather(void *to, const struct iovec *iov, size_t count, size_t offset, size_t len);
void sf_iov_scatter(const struct iovec *iov, size_t count, size_t offset, const void *from,
		    size_t len);

/* A ring. A node that is in no list points to itself. */
struct sf_list {
	struct sf_list *next, *prev;
};

static inline void sf_list_init(struct sf_list *list)
{
	list->next = list->prev = list;
}

static inline bool sf_list_empty(const struct sf_list *list)
{
	return list->next == list;
}

static inline void sf_list_append(struct sf_list *list, struct sf_list *node)
{
	*node = (struct sf_list){ .next = list, .prev = list->prev };
	list->prev->next = node;
	list->prev = node;
}

static inline void sf_list_remove(struct sf_list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	sf_list_init(node);
}

/* The body may remove the item, and no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type and a declared name take none */
#define sf_list_for_each(type, item, list, member)                            \
	for (type *item = SF_OWNER((list)->next, type, member), *item##_next; \
	     &item->member != (list) &&                                       \
	     (item##_next = SF_OWNER(item->member.next, type, member), true); \
	     item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
