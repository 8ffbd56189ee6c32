/*
 * The provider's fork handlers. The provider is loaded late, so pthread_atfork() would run the
 * program's own handlers while ours hold every lock, and in a child before ours. The preload
 * registers these three before main() instead, and they call all of the provider's.
 */
#ifndef SOFTNIC_HOST_AT_FORK_H
#define SOFTNIC_HOST_AT_FORK_H

/* Any of the three functions may be NULL. */
struct sn_fork_handlers {
	void (*before)(void);
	void (*in_parent)(void);
	void (*in_child)(void);
	struct sn_fork_handlers *earlier, *later; /* set by sn_at_fork() */
};

/*
 * Like pthread_atfork(), but only for constructors: @before functions run from the last that was
 * added to the first, and the others from the first to the last. @handlers must stay valid.
 */
void sn_at_fork(struct sn_fork_handlers *handlers);

/* Call every handler of one kind. In a child, the process first becomes the owner of our state. */
void sn_run_before_fork(void);
void sn_run_in_parent(void);
void sn_run_in_child(void);

#endif
