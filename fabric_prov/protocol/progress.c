/*
 * While the program polls, its own calls make all progress, and the domain's thread only tells them
 * when to run the timers. Once the program stops polling, the thread arms the verbs CQs and makes
 * progress itself.
 */
#include "fabric_prov/protocol/progress.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "fabric_prov/protocol/protocol.h"

/* The thread checks this often whether the program still polls. */
#define POLL_CHECK_MS 2
#define IDLE_MS 500
/* A blocking call polls for this long before it sleeps. */
#define SPIN_NS 100000

/* Poll each link once, and return the number of completions. A failed CQ counts as one. */
static size_t poll_endpoints(struct sf_domain *domain)
{
	size_t count = 0;

	sf_list_for_each(struct sf_ep, ep, &domain->endpoints, node) {
		int completions = ep->has_failed ? 0 : sf_link_poll(ep->link);

		/* A lost device flushes nothing, so the CQ fails once it is empty. */
		if (!completions && domain->has_lost_device && !ep->has_failed)
			completions = -1;
		if (completions < 0)
			sf_ep_fail(ep);
		else if (completions)
			sf_peers_resume(ep);
		count += completions < 0 ? 1 : completions;
	}
	return count;
}

/*
 * Answer name lookups, and run the timers of all peers and links. Returns whether a link has a
 * timer pending, which must then be checked again within milliseconds.
 */
static bool run_timers(struct sf_domain *domain)
{
	uint64_t now_ns = sf_now_ns();
	bool has_short_timer = false;

	domain->timers_due = false;
	sf_list_for_each(struct sf_ep, ep, &domain->endpoints, node) {
		if (ep->name_fd >= 0)
			sf_name_answer(ep->name_fd, &ep->link->name);
		if (ep->has_failed)
			continue;
		sf_peers_run_timers(ep, now_ns);
		has_short_timer |= sf_link_run_timers(ep->link, now_ns);
	}
	return has_short_timer;
}

void sf_progress(struct sf_domain *domain)
{
	atomic_store_explicit(&domain->polled, true, memory_order_relaxed);
	if (poll_endpoints(domain))
		sf_domain_notify_waiters(domain);
	if (atomic_load_explicit(&domain->timers_due, memory_order_relaxed))
		run_timers(domain);
}

/*
 * Request an event from each verbs CQ. Returns how many milliseconds the thread may sleep, which is
 * only 1 if some CQ cannot give events.
 */
static int arm_cqs(struct sf_domain *domain)
{
	int sleep_ms = IDLE_MS;
	struct ibv_cq *cq;
	void *context;

	while (!ibv_get_cq_event(domain->channel, &cq, &context))
		ibv_ack_cq_events(cq, 1);
	sf_list_for_each(struct sf_ep, ep, &domain->endpoints, node)
		if (!ep->has_failed &&
		    (!ep->link->cq->channel || ibv_req_notify_cq(ep->link->cq, 0)))
			sleep_ms = 1;
	return sleep_ms;
}

/* Make progress once, and return how many milliseconds the thread may then sleep. */
static int progress_in_background(struct sf_domain *domain)
{
	int sleep_ms = 0;

	sf_lock(domain);
	if (!poll_endpoints(domain)) {
		sleep_ms = arm_cqs(domain);
		/* A completion that arrived just before the CQs were armed gives no event. */
		if (poll_endpoints(domain))
			sleep_ms = 0;
	}
	if (run_timers(domain))
		sleep_ms = MIN(sleep_ms, POLL_CHECK_MS);
	sf_domain_notify_waiters(domain);
	sf_unlock(domain);
	return sleep_ms;
}

/* Read and acknowledge the async events. Returns false if the device is lost. */
static bool read_async_events(struct sf_domain *domain)
{
	struct ibv_async_event event;

	while (!ibv_get_async_event(domain->verbs, &event)) {
		ibv_ack_async_event(&event);
		if (event.event_type == IBV_EVENT_DEVICE_FATAL)
			return false;
	}
	return errno == EAGAIN || errno == EINTR;
}

static void lose_device(struct sf_domain *domain)
{
	sf_warn("%s has had a fatal error or was removed; close the domain, and open it again",
		domain->device->name);
	/* The channel of a removed device is always ready, and would keep the thread awake. */
	epoll_ctl(domain->epoll_fd, EPOLL_CTL_DEL, domain->channel->fd, NULL);
	sf_lock(domain);
	domain->has_lost_device = true;
	sf_unlock(domain);
}

static void *progress_thread(void *arg)
{
	struct sf_domain *domain = arg;
	struct pollfd fds[] = { { domain->wake_fd, POLLIN, 0 },
				{ domain->verbs->async_fd, POLLIN, 0 },
				{ domain->epoll_fd, POLLIN, 0 } };
	eventfd_t wakes;

	pthread_setname_np(pthread_self(), "softnic-fi");
	while (!domain->stopping) {
		if (atomic_exchange(&domain->polled, false) && !domain->waiters) {
			domain->timers_due = true;
			poll(fds, 2, POLL_CHECK_MS);
		} else {
			poll(fds, 3, progress_in_background(domain));
		}
		if (fds[0].revents)
			eventfd_read(domain->wake_fd, &wakes);
		if (fds[1].revents && !read_async_events(domain)) {
			lose_device(domain);
			fds[1].fd = -1;
		}
	}
	return NULL;
}

int sf_progress_add_fd(struct sf_domain *domain, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return epoll_ctl(domain->epoll_fd, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

/*
 * Start the thread with signals blocked, so that the program's own threads receive them. SIGSEGV
 * and SIGBUS stay unblocked, because only the thread that causes one can handle it.
 */
static int start_thread(struct sf_domain *domain)
{
	sigset_t blocked, before;

	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);

	int error = pthread_create(&domain->thread, NULL, progress_thread, domain);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return -error;
}

static void close_descriptors(struct sf_domain *domain)
{
	if (domain->wake_fd >= 0)
		close(domain->wake_fd);
	if (domain->epoll_fd >= 0)
		close(domain->epoll_fd);
}

static int make_nonblocking(int fd)
{
	return fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

int sf_progress_start(struct sf_domain *domain)
{
	int fd = domain->channel->fd, error;

	domain->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	domain->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (domain->wake_fd < 0 || domain->epoll_fd < 0 || make_nonblocking(fd) ||
	    make_nonblocking(domain->verbs->async_fd))
		error = -errno;
	else
		error = sf_progress_add_fd(domain, fd) ?: start_thread(domain);
	if (!error)
		return 0;
	close_descriptors(domain);
	return sf_warn_error(-error, "cannot start the progress thread: %s", strerror(-error));
}

void sf_progress_stop(struct sf_domain *domain)
{
	domain->stopping = true;
	sf_domain_wake_thread(domain);
	pthread_join(domain->thread, NULL);
	close_descriptors(domain);
}

bool sf_progress_until(struct sf_domain *domain, bool (*ready)(void *), void *arg, int timeout_ms)
{
	if (ready(arg))
		return true;

	uint64_t until_ns = sf_deadline_ns(timeout_ms),
		 spin_ns = MIN(until_ns, sf_now_ns() + SPIN_NS);

	do {
		sf_progress(domain);
		if (ready(arg))
			return true;
	} while (sf_now_ns() < spin_ns);
	if (!timeout_ms)
		return false;
	domain->waiters++;
	sf_domain_wake_thread(domain);
	while (!ready(arg) && sf_cond_wait(&domain->changed, &domain->lock, until_ns))
		continue;
	domain->waiters--;
	return ready(arg);
}
