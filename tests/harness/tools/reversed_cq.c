/*
 * A preload that makes RC look unordered: each poll returns a QP's completions last first. It
 * creates the file "reversed" once a received packet has passed another.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdatomic.h>
#include <unistd.h>

static int (*_Atomic real_poll)(struct ibv_cq *cq, int count, struct ibv_wc *wcs);

static void reverse(struct ibv_wc *first, struct ibv_wc *last)
{
	static atomic_flag told = ATOMIC_FLAG_INIT;

	for (; first < last; first++, last--) {
		struct ibv_wc wc = *first;

		*first = *last;
		*last = wc;
		if (first->wc_flags & last->wc_flags & IBV_WC_WITH_IMM &&
		    !atomic_flag_test_and_set(&told))
			close(creat("reversed", 0666));
	}
}

static int poll_reversed(struct ibv_cq *cq, int count, struct ibv_wc *wcs)
{
	int got = real_poll(cq, count, wcs);

	for (int start = 0, end = 1; end <= got; end++)
		if (end == got || wcs[end].qp_num != wcs[start].qp_num) {
			reverse(&wcs[start], &wcs[end - 1]);
			start = end;
		}
	return got;
}

__attribute__((visibility("default"))) struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	typeof(ibv_alloc_pd) *real = dlsym(RTLD_NEXT, "ibv_alloc_pd");

	if (context->ops.poll_cq != poll_reversed) {
		real_poll = context->ops.poll_cq;
		context->ops.poll_cq = poll_reversed;
	}
	return real(context);
}
