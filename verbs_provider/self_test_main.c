/*
 * softnic-self-test LIBIBVERBS: check that a libibverbs treats a provider as private_abi.c expects.
 *
 * It registers a driver that only records its calls, lists and opens the preload's device, and
 * checks that each verb reaches the right operation with the right arguments. It needs no daemon
 * and sends nothing. Verbs that verbs.h inlines are left out: they call the provider directly, so
 * their signatures are public, and the layout probe has found their slots.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "softnic/host/names.h"
#include "verbs_provider/private_abi.h"
#include "verbs_provider/self_test.h"

enum {
	MAX_ARGUMENTS = 6,
	TIME_LIMIT_SECONDS = 20
};

/* Each of these arguments fills 64 bits. ANY matches an argument that libibverbs chooses. */
#define ADDRESS ((void *)0x100000001000)
#define LENGTH 0x200002000
#define IOVA 0x300003000
#define ANY UINTPTR_MAX

static void *library;
static int verdict_fd, event_fds[2];
static const char *volatile step = "dlopen";

static struct {
	const char *operation;
	uintptr_t arguments[MAX_ARGUMENTS];
	void *result;
} last_call;

/* A signal handler may call this. */
static _Noreturn void finish(const char *first, const char *second)
{
	(void)!write(verdict_fd, first, strlen(first));
	(void)!write(verdict_fd, second, strlen(second));
	(void)!write(verdict_fd, "\n", 1);
	_exit(strcmp(first, SN_SELF_TEST_PASSED) != 0);
}

static void on_signal(int number)
{
	finish(step, number == SIGALRM ? " hangs" : " crashes");
}

static void require(bool condition)
{
	if (!condition)
		finish(step, " has changed");
}

/* clang-format off */
#define OPERATIONS(X) \
	X(free_context) X(query_device_ex) X(query_port) X(async_event) X(alloc_pd) X(dealloc_pd) \
	X(reg_mr) X(reg_mr_ex) X(rereg_mr) X(reg_dmabuf_mr) X(dereg_mr) X(create_ah) X(destroy_ah) \
	X(create_cq) X(create_cq_ex) X(resize_cq) X(cq_event) X(destroy_cq) \
	X(create_srq) X(modify_srq) X(query_srq) X(destroy_srq) \
	X(create_qp) X(modify_qp) X(query_qp) X(query_qp_data_in_order) X(destroy_qp) \
	X(attach_mcast) X(detach_mcast)
/* clang-format on */

#define DEFINE_RECORDER(op)                                                                       \
	static void *record_##op(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, \
				 uintptr_t f)                                                     \
	{                                                                                         \
		last_call.operation = #op;                                                        \
		memcpy(last_call.arguments, (uintptr_t[]){ a, b, c, d, e, f },                    \
		       sizeof(last_call.arguments));                                              \
		return last_call.result;                                                          \
	}
#define LIST_RECORDER(op) .op = (void *)record_##op,

OPERATIONS(DEFINE_RECORDER)

static int open_context(struct ibv_context *context)
{
	context->async_fd = event_fds[0];
	return 0;
}

static const struct sn_driver recorder = { .context_bytes = sizeof(struct ibv_context),
					   .open_context = open_context,
					   .ops = { OPERATIONS(LIST_RECORDER) } };

static void *begin_step(const char *verb)
{
	void *function = dlsym(library, verb);

	step = verb;
	last_call.operation = "";
	require(function);
	return function;
}

/* The upper bits of a register that holds a narrow argument are undefined. */
static void expect_call(const char *operation, const uintptr_t *expected, size_t count)
{
	require(!strcmp(last_call.operation, operation));
	for (size_t i = 0; i < count; i++) {
		uintptr_t actual = last_call.arguments[i];

		require(expected[i] == ANY ||
			expected[i] == (expected[i] <= UINT8_MAX ? (uint8_t)actual : actual));
	}
	last_call.result = NULL;
}

#define VERB(name) ((__typeof__(&(name)))begin_step(#name))
#define WORD(value) ((uintptr_t)(value))
#define EXPECT(op, ...)                                \
	expect_call(#op, (uintptr_t[]){ __VA_ARGS__ }, \
		    SN_ARRAY_SIZE(((uintptr_t[]){ __VA_ARGS__ })))

/*
 * Return the zeroed object that the next operation creates. The provider keeps its own members
 * behind these @size bytes, so a libibverbs that touches more must crash here.
 */
static void *next_object(size_t size)
{
	size_t page_bytes = getpagesize();
	char *pages = mmap(NULL, 2 * page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED || mprotect(pages, page_bytes, PROT_READ | PROT_WRITE))
		finish("out of memory", "");
	return last_call.result = pages + page_bytes - size;
}

static void check_queries(struct ibv_context *context)
{
	struct ib_uverbs_async_event_desc sent = { 1, IBV_EVENT_PORT_ACTIVE, 0 };
	struct ibv_async_event event;
	struct ibv_device_attr device;
	struct ibv_port_attr port;

	require(!VERB(ibv_query_device)(context, &device));
	EXPECT(query_device_ex, WORD(context), 0, WORD(&device), sizeof(device));
	require(!VERB(ibv_query_port)(context, 1, (void *)&port));
	EXPECT(query_port, WORD(context), 1, ANY);
	require(write(event_fds[1], &sent, sizeof(sent)) == sizeof(sent));
	require(!VERB(ibv_get_async_event)(context, &event));
	EXPECT(async_event, WORD(context), WORD(&event));
}

static void check_mr(struct ibv_pd *pd)
{
	int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ;
	int changes = IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_PD |
		      IBV_REREG_MR_CHANGE_ACCESS;
	struct ibv_mr *mr = next_object(sizeof(struct sn_abi_mr));

	require(VERB(ibv_reg_mr_iova2)(pd, ADDRESS, LENGTH, IOVA, access) == mr);
	EXPECT(reg_mr, WORD(pd), WORD(ADDRESS), LENGTH, IOVA, access);
	require(mr->pd == pd && mr->context == pd->context && mr->length == LENGTH);
	require(!VERB(ibv_rereg_mr)(mr, changes, pd, ADDRESS, LENGTH, access));
	EXPECT(rereg_mr, WORD(mr), changes, WORD(pd), WORD(ADDRESS), LENGTH, access);
	require(!VERB(ibv_dereg_mr)(mr));
	EXPECT(dereg_mr, WORD(mr));
	require(!VERB(ibv_reg_dmabuf_mr)(pd, WORD(ADDRESS), LENGTH, IOVA, 9, access));
	EXPECT(reg_dmabuf_mr, WORD(pd), WORD(ADDRESS), LENGTH, IOVA, 9, access);
}

/* Only release 59 and later have this verb. */
static void check_extended_mr(struct ibv_pd *pd)
{
	struct sn_abi_mr_attr attr = { LENGTH, .comp_mask = SN_ABI_MR_HAS_ADDR, .addr = ADDRESS };

	if (!dlsym(library, "ibv_reg_mr_ex"))
		return;

	sn_abi_reg_mr_ex *reg = begin_step("ibv_reg_mr_ex");
	struct ibv_mr *mr = next_object(sizeof(struct sn_abi_mr));

	require(reg(pd, &attr) == mr);
	EXPECT(reg_mr_ex, WORD(pd), ANY);
	require(mr->addr == ADDRESS && mr->length == LENGTH);
}

static void check_ah(struct ibv_pd *pd)
{
	struct ibv_ah_attr attr = { .port_num = 1 };
	struct ibv_ah *ah = next_object(sizeof(*ah));

	require(VERB(ibv_create_ah)(pd, &attr) == ah);
	EXPECT(create_ah, WORD(pd), WORD(&attr));
	require(ah->pd == pd && ah->context == pd->context);
	require(!VERB(ibv_destroy_ah)(ah));
	EXPECT(destroy_ah, WORD(ah));
}

static void check_cq(struct ibv_context *context)
{
	struct ibv_comp_channel channel = { .context = context, .fd = event_fds[0] };
	struct ibv_cq *cq = next_object(sizeof(*cq)), *signalled;
	struct ib_uverbs_comp_event_desc sent = { WORD(cq) };
	void *cq_context;

	require(VERB(ibv_create_cq)(context, 11, ADDRESS, &channel, 3) == cq);
	EXPECT(create_cq, WORD(context), 11, WORD(&channel), 3);
	require(cq->context == context && cq->channel == &channel && cq->cq_context == ADDRESS);
	require(!VERB(ibv_resize_cq)(cq, 13));
	EXPECT(resize_cq, WORD(cq), 13);
	require(write(event_fds[1], &sent, sizeof(sent)) == sizeof(sent));
	require(!VERB(ibv_get_cq_event)(&channel, &signalled, &cq_context));
	EXPECT(cq_event, WORD(cq));
	require(!VERB(ibv_destroy_cq)(cq));
	EXPECT(destroy_cq, WORD(cq));
}

/* This verb is inlined, but reaches the provider through a function of libibverbs. */
static void check_extended_cq(struct ibv_context *context)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = 11, .cq_context = ADDRESS };
	struct ibv_cq_ex *cq = next_object(sizeof(*cq));

	step = "ibv_create_cq_ex";
	require(ibv_create_cq_ex(context, &attr) == cq);
	EXPECT(create_cq_ex, WORD(context), WORD(&attr));
	require(cq->context == context && cq->cq_context == ADDRESS);
}

static void check_srq(struct ibv_pd *pd)
{
	struct ibv_srq_init_attr init = { .srq_context = ADDRESS };
	struct ibv_srq *srq = next_object(sizeof(*srq));

	require(VERB(ibv_create_srq)(pd, &init) == srq);
	EXPECT(create_srq, WORD(pd), WORD(&init));
	require(srq->pd == pd && srq->context == pd->context && srq->srq_context == ADDRESS);
	require(!VERB(ibv_modify_srq)(srq, &init.attr, IBV_SRQ_LIMIT));
	EXPECT(modify_srq, WORD(srq), WORD(&init.attr), IBV_SRQ_LIMIT);
	require(!VERB(ibv_query_srq)(srq, &init.attr));
	EXPECT(query_srq, WORD(srq), WORD(&init.attr));
	require(!VERB(ibv_destroy_srq)(srq));
	EXPECT(destroy_srq, WORD(srq));
}

static void check_qp(struct ibv_pd *pd)
{
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_UD };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT };
	struct ibv_qp *qp = next_object(sizeof(union sn_abi_qp));
	union ibv_gid gid = { .raw = { 0xff } };

	qp->context = pd->context;
	require(VERB(ibv_create_qp)(pd, &init) == qp);
	EXPECT(create_qp, WORD(pd), WORD(&init));
	require(!VERB(ibv_modify_qp)(qp, &attr, IBV_QP_STATE));
	EXPECT(modify_qp, WORD(qp), WORD(&attr), IBV_QP_STATE);
	require(qp->state == IBV_QPS_INIT);
	require(!VERB(ibv_query_qp)(qp, &attr, IBV_QP_PORT, &init));
	EXPECT(query_qp, WORD(qp), WORD(&attr), IBV_QP_PORT, WORD(&init));
	/* Only on x86 does libibverbs ask the provider. */
	VERB(ibv_query_qp_data_in_order)(qp, IBV_WR_RDMA_READ, 0);
	if (last_call.operation[0])
		EXPECT(query_qp_data_in_order, WORD(qp), IBV_WR_RDMA_READ, ANY);
	require(!VERB(ibv_attach_mcast)(qp, &gid, 17));
	EXPECT(attach_mcast, WORD(qp), WORD(&gid), 17);
	require(!VERB(ibv_detach_mcast)(qp, &gid, 17));
	EXPECT(detach_mcast, WORD(qp), WORD(&gid), 17);
	require(!VERB(ibv_destroy_qp)(qp));
	EXPECT(destroy_qp, WORD(qp));
}

static void check_objects(struct ibv_context *context)
{
	struct ibv_pd *pd = next_object(sizeof(*pd));

	require(VERB(ibv_alloc_pd)(context) == pd);
	EXPECT(alloc_pd, WORD(context));
	require(pd->context == context);
	check_mr(pd);
	check_extended_mr(pd);
	check_ah(pd);
	check_cq(context);
	check_extended_cq(context);
	check_srq(pd);
	check_qp(pd);
	require(!VERB(ibv_dealloc_pd)(pd));
	EXPECT(dealloc_pd, WORD(pd));
}

/* The recorder gets the device, because it has registered before the preload's provider. */
static struct ibv_context *open_device(void)
{
	struct ibv_device **at = VERB(ibv_get_device_list)(NULL);

	while (at && *at && strcmp((*at)->name, SN_FIRST_DEVICE_NAME) != 0)
		at++;
	require(at && *at);

	struct ibv_context *context = VERB(ibv_open_device)(*at);

	require(context && context->device == *at && context->async_fd == event_fds[0]);
	return context;
}

/* libibverbs may print warnings, so only the verdict goes to the original standard output. */
static void set_up_process(void)
{
	static const int signals[] = { SIGALRM, SIGSEGV, SIGBUS, SIGILL, SIGABRT };

	verdict_fd = dup(STDOUT_FILENO);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	for (size_t i = 0; i < SN_ARRAY_SIZE(signals); i++)
		signal(signals[i], on_signal);
	alarm(TIME_LIMIT_SECONDS);
	if (pipe(event_fds))
		finish("out of descriptors", "");
}

int main(int argc, char **argv)
{
	struct sn_why why;

	set_up_process();
	if (argc != 2)
		finish("only softnic's provider can run this program", "");
	library = dlopen(argv[1], RTLD_NOW);
	if (!library)
		finish(dlerror(), "");
	step = "the layout probe";
	if (sn_abi_register(&recorder, NULL, &why) != SN_ABI_REGISTERED)
		finish(step, " fails");

	struct ibv_context *context = open_device();

	check_queries(context);
	check_objects(context);
	require(!VERB(ibv_close_device)(context));
	EXPECT(free_context, WORD(context));
	finish(SN_SELF_TEST_PASSED, "");
}
