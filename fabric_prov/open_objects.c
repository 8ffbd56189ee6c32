#include "fabric_prov/open_objects.h"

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
