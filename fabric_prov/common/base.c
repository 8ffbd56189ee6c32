/* The provider's global state, the clock, threads, and copying to and from vectors. */
#include "fabric_prov/common/base.h"

#include <signal.h>
#include <stdio.h>
#include <sys/random.h>
#include <time.h>

struct fi_provider sf_provider = { .version = FI_VERSION(0, 1), .name = "softnic" };

struct sf_settings sf_settings = {
	.gid_index = -1,
	.service_level = -1,
	.traffic_class = -1,
	.connect_timeout_s = 20,
	.peer_timeout_s = 30,
	.rdma = true,
};

ssize_t sf_enosys(void)
{
	return -FI_ENOSYS;
}

int sf_warn_errno(const char *what)
{
	int error = errno ?: EIO;

	return sf_warn_error(error, "cannot %s: %s", what, strerror(error));
}

int sf_warn_if(int error, const char *what)
{
	if (error)
		sf_warn("cannot %s: %s", what, strerror(error));
	return error;
}

uint64_t sf_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * SF_NS_PER_MS + now.tv_nsec;
}

void sf_cond_init(pthread_cond_t *cond)
{
	pthread_condattr_t attr;

	pthread_condattr_init(&attr);
	pthread_condattr_setclock(&attr, CLOCK_MONOTONIC);
	pthread_cond_init(cond, &attr);
	pthread_condattr_destroy(&attr);
}

uint64_t sf_deadline_ns(int timeout_ms)
{
	return timeout_ms < 0 ? INT64_MAX : sf_now_ns() + timeout_ms * SF_NS_PER_MS;
}

int sf_ms_until(uint64_t until_ns)
{
	uint64_t now_ns = sf_now_ns();

	return now_ns < until_ns ? MIN(howmany(until_ns - now_ns, SF_NS_PER_MS), INT32_MAX) : 0;
}

/* SIGSEGV and SIGBUS stay unblocked, because only the thread that causes one can handle it. */
int sf_start_thread(pthread_t *thread, void *(*function)(void *), void *arg)
{
	sigset_t blocked, before;

	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);

	int error = pthread_create(thread, NULL, function, arg);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return error;
}

bool sf_cond_wait(pthread_cond_t *cond, pthread_mutex_t *lock, uint64_t until_ns)
{
	struct timespec until = { until_ns / (1000 * SF_NS_PER_MS),
				  until_ns % (1000 * SF_NS_PER_MS) };

	return pthread_cond_timedwait(cond, lock, &until) != ETIMEDOUT;
}

uint32_t sf_random(void)
{
	uint32_t value;

	if (getrandom(&value, sizeof(value), GRND_NONBLOCK) != sizeof(value))
		value = sf_now_ns();
	return value;
}

const char *sf_copy_text(const char *text, char *buf, size_t len)
{
	if (!buf || !len)
		return text;
	snprintf(buf, len, "%s", text);
	return buf;
}

bool sf_copy_out(void *to, size_t *to_bytes, const void *from, size_t size)
{
	size_t len = to ? MIN(*to_bytes, size) : 0;

	if (len)
		memcpy(to, from, len);
	*to_bytes = size;
	return len == size;
}

void sf_give_err_data(void **err_data, size_t *err_data_bytes, bool may_have_buffer, void *bytes,
		      size_t len)
{
	/* An entry that the program uses again still points to the buffer of the provider. */
	if (may_have_buffer && *err_data_bytes && *err_data && *err_data != bytes) {
		*err_data_bytes = MIN(*err_data_bytes, len);
		memcpy(*err_data, bytes, *err_data_bytes);
	} else {
		*err_data = len ? bytes : NULL;
		*err_data_bytes = len;
	}
}

int sf_report_wait_object(int command, void *arg, enum fi_wait_obj wait_obj, int fd)
{
	if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)arg = wait_obj;
	else if (command != FI_GETWAIT)
		return -FI_ENOSYS;
	else if (wait_obj != FI_WAIT_FD)
		return sf_warn_error(FI_ENODATA,
				     "only a queue opened with FI_WAIT_FD has a wait object");
	else
		*(int *)arg = fd;
	return 0;
}

size_t sf_iov_bytes(const struct iovec *iov, size_t count)
{
	size_t sum = 0;

	for (size_t i = 0; i < count; i++)
		if (__builtin_add_overflow(sum, iov[i].iov_len, &sum))
			return SIZE_MAX;
	return sum;
}

static void copy_iov(const struct iovec *iov, size_t count, size_t offset, char *flat, size_t len,
		     bool to_iov)
{
	for (size_t i = 0; i < count && len; i++) {
		if (offset >= iov[i].iov_len) {
			offset -= iov[i].iov_len;
			continue;
		}

		char *piece = (char *)iov[i].iov_base + offset;
		size_t part = MIN(len, iov[i].iov_len - offset);

		memcpy(to_iov ? piece : flat, to_iov ? flat : piece, part);
		flat += part;
		len -= part;
		offset = 0;
	}
}

void sf_iov_gather(void *to, const struct iovec *iov, size_t count, size_t offset, size_t len)
{
	copy_iov(iov, count, offset, to, len, false);
}

void sf_iov_scatter(const struct iovec *iov, size_t count, size_t offset, const void *from,
		    size_t len)
{
	copy_iov(iov, count, offset, (char *)from, len, true);
}
