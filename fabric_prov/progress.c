/*
 * Who moves the data. A program that polls does it itself, and the domain's thread only tells it
 * when timers are due. Once the program stops, the thread arms the verbs CQs and takes over.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "fabric_prov/protocol/protocol.h"

#define GLANCE_MS 2 /* how often the thread checks that the program still polls */
#define IDLE_MS 500
#define SPIN_NS 100000 /* before a blocking call sleeps */

static size_t poll_endpoints(struct sf_domain *domain)
{
	size_t count = 0;

	sf_list_for_each(struct sf_ep, ep, &domain->endpoints, node)
		count += sf_link_poll(ep->link);
	return count;
}

/* Says whether a link waits on a short timer. */
static bool do_chores(struct sf_domain *domain)
{
	uint64_t now_ns = sf_now_ns();
	bool soon = false;

	domain->chores_due = false;
	sf_list_for_each(struct sf_ep, ep, &domain->endpoints, node) {
		if (ep->name_fd >= 0)
			sf_name_answer(ep->name_fd, &ep->link->name);
		sf_peers_review(ep, now_ns);
		soon |= ep->link->ops->tick(ep->link, now_ns);
	}
	return soon;
}

void sf_progress_notify(struct sf_domain *domain)
{
	if (atomic_load_explicit(&domain->sleepers, memory_order_relaxed))
		pthread_cond_broadcast(&domain->changed);
}

void sf_progress(struct sf_domain *domain)
{
	atomic_store_explicit(&domain->polled, true, memory_order_relaxed);
	if (poll_endpoints(domain))
		sf_progress_notify(domain);
	if (atomic_load_explicit(&domain->chores_due, memory_order_relaxed))
		do_chores(domain);
}

void sf_progress_wake(struct sf_domain *domain)
{
	eventfd_write(domain->wake_fd, 1);
}

/* Gives the time for which no completion can go unnoticed. */
static int arm(struct sf_domain *domain)
{
	int sleep_ms = IDLE_MS;
	struct ibv_cq *cq;
	void *context;

	while (!ibv_get_cq_event(domain->channel, &cq, &context))
		ibv_ack_cq_events(cq, 1);
	sf_list_for_each(struct sf_ep, ep, &domain->endpoints, node)
		if (!ep->link->cq->channel || ibv_req_notify_cq(ep->link->cq, 0))
			sleep_ms = 1;
	return sleep_ms;
}

/* Gives the time for which the thread may then sleep. */
static int take_turn(struct sf_domain *domain)
{
	int sleep_ms = 0;

	sf_lock(domain);
	if (!poll_endpoints(domain)) {
		sleep_ms = arm(domain);
		if (poll_endpoints(domain))
			sleep_ms = 0;
	}
	if (do_chores(domain))
		sleep_ms = MIN(sleep_ms, GLANCE_MS);
	sf_progress_notify(domain);
	sf_unlock(domain);
	return sleep_ms;
}

static void *run(void *arg)
{
	struct sf_domain *domain = arg;
	struct pollfd fds[] = { { domain->wake_fd, POLLIN, 0 }, { domain->epoll_fd, POLLIN, 0 } };
	eventfd_t wakes;

	pthread_setname_np(pthread_self(), "softnic-fi");
	while (!domain->stopping) {
		if (atomic_exchange(&domain->polled, false) && !domain->sleepers) {
			domain->chores_due = true;
			poll(fds, 1, GLANCE_MS);
		} else {
			poll(fds, 2, take_turn(domain));
		}
		if (fds[0].revents)
			eventfd_read(domain->wake_fd, &wakes);
	}
	return NULL;
}

int sf_progress_watch(struct sf_domain *domain, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return epoll_ctl(domain->epoll_fd, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

/* The program's signals are for its own threads. A fault has nowhere else to go. */
static int spawn(struct sf_domain *domain)
{
	sigset_t blocked, before;

	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);

	int error = pthread_create(&domain->thread, NULL, run, domain);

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

int sf_progress_start(struct sf_domain *domain)
{
	int fd = domain->channel->fd, error;

	domain->wake_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	domain->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (domain->wake_fd < 0 || domain->epoll_fd < 0 ||
	    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK))
		error = -errno;
	else
		error = sf_progress_watch(domain, fd) ?: spawn(domain);
	if (!error)
		return 0;
	close_descriptors(domain);
	return sf_refuse(-error, "cannot start the progress thread: %s", strerror(-error));
}

void sf_progress_stop(struct sf_domain *domain)
{
	domain->stopping = true;
	sf_progress_wake(domain);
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
	domain->sleepers++;
	sf_progress_wake(domain);
	while (!ready(arg) && sf_cond_wait(&domain->changed, &domain->lock, until_ns))
		continue;
	domain->sleepers--;
	return ready(arg);
}
