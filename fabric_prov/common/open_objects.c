#include "fabric_prov/common/open_objects.h"

#define VISIT_TIMEOUT_MS 100

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sf_list fabrics = { &fabrics, &fabrics }, domains = { &domains, &domains };

static void lock_lists(void)
{
	pthread_mutex_lock(&lock);
}

static void unlock_lists(void)
{
	pthread_mutex_unlock(&lock);
}

/*
 * The child shares the parent's verbs contexts, so closing an endpoint there, as an exit handler
 * may, would destroy the parent's QPs. It also lacks the thread that may have held a domain's lock.
 */
static void disown_objects(void)
{
	sf_list_for_each(struct sf_domain, domain, &domains, node) {
		pthread_mutex_init(&domain->lock, NULL);
		domain->is_inherited = true;
		domain->waiters = 0;
		sf_list_remove(&domain->node);
	}
	sf_list_for_each(struct sf_fabric, fabric, &fabrics, node) {
		fabric->is_inherited = true;
		sf_list_remove(&fabric->node);
	}
	unlock_lists();
}

static void add_fork_handlers(void)
{
	sf_warn_if(pthread_atfork(lock_lists, unlock_lists, disown_objects), "prepare for a fork");
}

static void add_node(struct sf_list *list, struct sf_list *node)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, add_fork_handlers);
	lock_lists();
	sf_list_append(list, node);
	unlock_lists();
}

void sf_open_objects_add_fabric(struct sf_fabric *fabric)
{
	add_node(&fabrics, &fabric->node);
}

void sf_open_objects_add_domain(struct sf_domain *domain)
{
	add_node(&domains, &domain->node);
}

void sf_open_objects_remove(struct sf_list *node)
{
	lock_lists();
	sf_list_remove(node);
	unlock_lists();
}

struct fid_fabric *sf_open_fabric_of(const struct sf_device *device,
				     const struct fid_fabric *wanted)
{
	struct fid_fabric *found = NULL;

	lock_lists();
	sf_list_for_each(struct sf_fabric, fabric, &fabrics, node)
		if (!found && (!wanted || wanted == &fabric->fid) &&
		    !strcmp(fabric->name, device->network.name))
			found = &fabric->fid;
	unlock_lists();
	return found;
}

struct fid_domain *sf_open_domain_of(const struct sf_device *device,
				     const struct fid_domain *wanted)
{
	struct fid_domain *found = NULL;

	lock_lists();
	sf_list_for_each(struct sf_domain, domain, &domains, node)
		if (!found && (!wanted || wanted == &domain->fid) &&
		    !strcmp(domain->device->name, device->name))
			found = &domain->fid;
	unlock_lists();
	return found;
}

/* The thread that holds the lock may itself wait for the lists, so the wait must end. */
static bool lock_in_time(struct sf_domain *domain)
{
	uint64_t until_ns = sf_deadline_ns(VISIT_TIMEOUT_MS);

	while (pthread_mutex_trylock(&domain->lock)) {
		if (sf_now_ns() >= until_ns)
			return false;
		sched_yield();
	}
	return true;
}

bool sf_visit_other_domains(const struct sf_domain *own, bool (*visit)(struct sf_domain *domain))
{
	bool result = false;

	lock_lists();
	sf_list_for_each(struct sf_domain, domain, &domains, node)
		if (domain != own && lock_in_time(domain)) {
			result |= visit(domain);
			sf_unlock(domain);
		}
	unlock_lists();
	return result;
}
