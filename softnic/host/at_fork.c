#include "softnic/host/at_fork.h"

#include "softnic/host/owner.h"

static struct sn_fork_handlers *first, *last;

void sn_at_fork(struct sn_fork_handlers *handlers)
{
	handlers->earlier = last;
	*(last ? &last->later : &first) = handlers;
	last = handlers;
}

void sn_run_before_fork(void)
{
	for (const struct sn_fork_handlers *each = last; each; each = each->earlier)
		if (each->before)
			each->before();
}

void sn_run_in_parent(void)
{
	for (const struct sn_fork_handlers *each = first; each; each = each->later)
		if (each->in_parent)
			each->in_parent();
}

void sn_run_in_child(void)
{
	sn_become_owner();
	for (const struct sn_fork_handlers *each = first; each; each = each->later)
		if (each->in_child)
			each->in_child();
}
