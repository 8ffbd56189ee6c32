/*
 * While the program polls, its own calls make all progress, and the domain's thread only tells them
 * when to run the timers. Once the program stops polling, the thread arms the verbs CQs and makes
 * progress itself.
 */
#include "fabric_prov/protocol/progress.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "fabric_prov/protocol/cm.h"

/* The thread checks this often whether the program still polls. */
#define POLL_CHECK_MS 2
#define IDLE_MS 500
/* A blocking call polls for this long before it sleeps. */
#define SPIN_NS 100000

/* Poll each link once, and return the number of completions. A failed link counts as one. */
static size_t poll_links(struct sf_domain *domain)
{
	size_t count = 0;

	sf_list_for_each(struct sf_link, link, &domain->links, node) {
		if (link->has_stopped)
			continue;

		int completions = sf_link_poll(link);

		/* A lost device flushes nothing, so the CQ fails once it is empty. */
		if (completions < 0 || (!completions && domain->has_lost_device)) {
			sf_endpoints_fail(link);
			completions = 1;
		}
		count += completions;
	}
	return count;
}

/* Returns whether @ep has a timer that must be checked again within milliseconds. */
static bool run_endpoint_timers(struct sf_ep *ep, uint64_t now_ns)
{
	if (ep->is_closed) {
		sf_ep_free_if_idle(ep);
		return false;
	}
	if (ep->cm)
		sf_cm_run_timers(ep->cm, now_ns);
	if (ep->link->has_stopped)
		return false;
	sf_peers_run_timers(ep, now_ns);
	return sf_ep_run_lookups(ep, now_ns);
}

/*
 * Serve the sockets, and run the timers of all links and endpoints. Returns whether a timer is
 * pending that must be checked again within milliseconds.
 */
static bool run_timers(struct sf_domain *domain)
{
	bool has_short_timer = false;

	domain->timers_due = false;
	if (domain->has_sockets)
		sf_watches_serve(domain->epoll_fd);

	uint64_t now_ns = sf_now_ns();

	sf_list_for_each(struct sf_link, link, &domain->links, node)
		has_short_timer |= !link->has_stopped && sf_link_run_timers(link, now_ns);
	sf_list_for_each(struct sf_ep, ep, &domain->endpoints, node)
		has_short_timer |= run_endpoint_timers(ep, now_ns);
	return has_short_timer;
}

void sf_progress(struct sf_domain *domain)
{
	if (domain->is_inherited)
		return;
	atomic_store_explicit(&domain->polled, true, memory_order_relaxed);
	if (poll_links(domain))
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
	sf_list_for_each(struct sf_link, link, &domain->links, node)
		if (!link->has_stopped && (!link->cq->channel || ibv_req_notify_cq(link->cq, 0)))
			sleep_ms = 1;
	return sleep_ms;
}

/* Make progress once, and return how many milliseconds the thread may then sleep. */
static int progress_in_background(struct sf_domain *domain)
{
	int sleep_ms = 0;

	sf_lock(domain);
	if (!poll_links(domain)) {
		sleep_ms = arm_cqs(domain);
		/* A completion that arrived just before the CQs were armed gives no event. */
		if (poll_links(domain))
			sleep_ms = 0;
	}
	if (run_timers(domain))
		sleep_ms = MIN(sleep_ms, POLL_CHECK_MS);
	sf_domain_notify_waiters(domain);
	sf_unlock(domain);
	return sleep_ms;
}

/*
 * Handle the async events. Returns false if the device is lost. The caller holds the lock, because
 * destroying an object waits until its events have been acknowledged.
 */
static bool handle_async_events(struct sf_domain *domain)
{
	struct ibv_async_event event;

	while (!ibv_get_async_event(domain->verbs, &event)) {
		/* The handler may destroy the event's QP. */
		ibv_ack_async_event(&event);
		if (event.event_type == IBV_EVENT_DEVICE_FATAL)
			return false;
		sf_link_handle_event(domain, &event);
	}
	return errno == EAGAIN || errno == EINTR;
}

/* Returns false if the device is lost. */
static bool read_async_fd(struct sf_domain *domain)
{
	sf_lock(domain);

	bool works = handle_async_events(domain);

	domain->has_lost_device = !works;
	sf_unlock(domain);
	if (!works)
		sf_warn("%s has had a fatal error or was removed; close the domain, and open it "
			"again",
			domain->device->name);
	return works;
}

static void *progress_thread(void *arg)
{
	enum {
		WAKE,
		ASYNC,
		CHANNEL,
		SOCKETS,
		FD_COUNT
	};
	struct sf_domain *domain = arg;
	struct pollfd fds[FD_COUNT] = { { domain->wake_fd, POLLIN, 0 },
					{ domain->verbs->async_fd, POLLIN, 0 },
					{ domain->channel->fd, POLLIN, 0 },
					{ domain->epoll_fd, POLLIN, 0 } };
	eventfd_t wakes;

	pthread_setname_np(pthread_self(), "softnic-fi");
	while (!domain->stopping) {
		if (atomic_exchange(&domain->polled, false) && !domain->waiters) {
			domain->timers_due = true;
			poll(fds, CHANNEL, POLL_CHECK_MS);
		} else {
			poll(fds, FD_COUNT, progress_in_background(domain));
		}
		if (fds[WAKE].revents)
			eventfd_read(domain->wake_fd, &wakes);
		/* The descriptors of a removed device are always ready. */
		if (fds[ASYNC].revents && !read_async_fd(domain))
			fds[ASYNC].fd = fds[CHANNEL].fd = -1;
	}
	return NULL;
}

int sf_progress_watch(struct sf_domain *domain, struct sf_watch *watch, uint32_t events,
		      void (*on_ready)(struct sf_watch *watch))
{
	domain->has_sockets = true;
	return sf_watch_start(watch, domain->epoll_fd, events, on_ready);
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
		error = -sf_start_thread(&domain->thread, progress_thread, domain);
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
	if (domain->is_inherited)
		return false;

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
