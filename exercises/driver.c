#include "driver.h"

#include <signal.h>
#include <stdarg.h>
#include <unistd.h>

enum {
	INLINE_BYTES = 256,
};

struct driver_counts driver_counts;
void (*driver_before_send)(const struct ibv_send_wr *wr);

static struct ibv_context_ops device_ops;
static unsigned short random_state[3];
static char current_call[200]; /* a whole line, or empty between calls */
static unsigned int polled_sends;
static volatile sig_atomic_t last_send_is_unsignaled;

static void write_line(const char *line)
{
	if (write(STDERR_FILENO, line, strlen(line)) < 0)
		_exit(EXIT_FAILURE);
}

/* The check sends SIGTERM when the time is up. */
static void report_signal(int signal_number)
{
	write_line(current_call);
	if (signal_number == SIGTERM && last_send_is_unsignaled)
		write_line("The last request lacks IBV_SEND_SIGNALED, so it gets no completion.\n");
	raise(signal_number);
}

static void report_exit(int status, void *unused)
{
	(void)unused;
	write_line(current_call);
	if (current_call[0] && status == EXIT_SUCCESS) {
		write_line("The function called exit(0). It must return to the driver.\n");
		_exit(EXIT_FAILURE);
	}
}

struct options driver_start(int argc, char **argv)
{
	static const int fatal_signals[] = { SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGTERM };
	const struct sigaction action = { .sa_handler = report_signal, .sa_flags = SA_RESETHAND };
	const char *seed = getenv("SOFTNIC_SEED");
	struct options options = start_lesson(argc, argv);

	random_state[0] = seed ? strtoul(seed, NULL, 0) : 0;
	for (size_t i = 0; i < sizeof(fatal_signals) / sizeof(fatal_signals[0]); i++)
		sigaction(fatal_signals[i], &action, NULL);
	on_exit(report_exit, NULL);
	options.inline_bytes = INLINE_BYTES;
	return options;
}

/* The function of libibverbs would return NULL for the driver's QPs, and its caller would crash. */
struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	(void)qp;
	give_up("this QP was not created for the ibv_wr_*() calls; post with ibv_post_send()");
}

static int watch_post_send(struct ibv_qp *qp, struct ibv_send_wr *list,
			   struct ibv_send_wr **refused)
{
	int err;

	for (const struct ibv_send_wr *wr = list; wr && driver_before_send; wr = wr->next)
		driver_before_send(wr);
	err = device_ops.post_send(qp, list, refused);
	for (const struct ibv_send_wr *wr = list; wr && !(err && wr == *refused); wr = wr->next) {
		last_send_is_unsignaled = !(wr->send_flags & IBV_SEND_SIGNALED);
		driver_counts.sends++;
		driver_counts.signaled_sends += !last_send_is_unsignaled;
	}
	return err;
}

static int watch_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *list,
			   struct ibv_recv_wr **refused)
{
	int err = device_ops.post_recv(qp, list, refused);

	for (const struct ibv_recv_wr *wr = list; wr && !(err && wr == *refused); wr = wr->next)
		driver_counts.receives++;
	return err;
}

static int watch_poll_cq(struct ibv_cq *cq, int capacity, struct ibv_wc *wcs)
{
	int count = device_ops.poll_cq(cq, capacity, wcs);

	for (int i = 0; i < count; i++) {
		DRIVER_EXPECT(wcs[i].status == IBV_WC_SUCCESS, "a request ended in \"%s\"",
			      ibv_wc_status_str(wcs[i].status));
		if (wcs[i].opcode & IBV_WC_RECV)
			driver_counts.receives--;
		else
			polled_sends++;
	}
	return count;
}

/* ibv_post_send(), ibv_post_recv() and ibv_poll_cq() are inline calls through this table. */
void driver_watch(struct side *side)
{
	struct ibv_context_ops *ops = &side->context->ops;

	device_ops = *ops;
	ops->post_send = watch_post_send;
	ops->post_recv = watch_post_recv;
	ops->poll_cq = watch_poll_cq;
}

void driver_begin_call(const char *format, ...)
{
	char call[160];
	va_list args;

	va_start(args, format);
	vsnprintf(call, sizeof(call), format, args);
	va_end(args);
	snprintf(current_call, sizeof(current_call), "This happened in %s.\n", call);
	driver_counts.sends = driver_counts.signaled_sends = polled_sends = 0;
}

void driver_end_call(void)
{
	DRIVER_EXPECT(!last_send_is_unsignaled,
		      "the last request lacks IBV_SEND_SIGNALED, so the function cannot know that "
		      "the request has finished");
	DRIVER_EXPECT(polled_sends == driver_counts.signaled_sends,
		      "the function returned before it had polled the completion of every signaled "
		      "request; a request's buffer belongs to the NIC until then");
	current_call[0] = '\0';
}

void driver_reject(const char *format, ...)
{
	char hint[400];
	va_list args;

	va_start(args, format);
	vsnprintf(hint, sizeof(hint), format, args);
	va_end(args);
	give_up(hint);
}

uint32_t driver_random(uint32_t low, uint32_t high)
{
	return low + nrand48(random_state) % (high - low + 1);
}

void driver_fill(void *to, size_t len_bytes)
{
	for (size_t i = 0; i < len_bytes; i++)
		((uint8_t *)to)[i] = driver_random(0, UINT8_MAX);
}

uint64_t driver_remote_addr(const void *memory)
{
	return (uintptr_t)memory | UINT64_C(1) << 55;
}

struct ibv_mr *driver_register(struct side *side, void *memory, size_t len_bytes, int access)
{
	uint64_t addr = access ? driver_remote_addr(memory) : (uintptr_t)memory;
	struct ibv_mr *mr =
		ibv_reg_mr_iova(side->pd, memory, len_bytes, addr, IBV_ACCESS_LOCAL_WRITE | access);

	require(mr, "the driver cannot register memory");
	return mr;
}

void driver_deregister(struct ibv_mr *mr)
{
	require(!ibv_dereg_mr(mr), "the driver cannot deregister memory");
}

void driver_post_receive(struct side *side, size_t offset, uint32_t len_bytes)
{
	struct ibv_sge sge = { (uintptr_t)side->buffer + offset, len_bytes, side->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *refused;

	require(!ibv_post_recv(side->qp, &wr, &refused), "the driver cannot post a receive");
}

void driver_post_send(struct side *side, struct ibv_send_wr wr, uint32_t len_bytes)
{
	struct ibv_sge sge = { (uintptr_t)side->buffer, len_bytes, side->mr->lkey };
	struct ibv_send_wr *refused;

	wr.send_flags = IBV_SEND_SIGNALED;
	wr.sg_list = &sge;
	wr.num_sge = 1;
	require(!ibv_post_send(side->qp, &wr, &refused), "the driver cannot post a send");
}

struct ibv_wc driver_await_reply(struct side *side)
{
	struct ibv_wc first = await_completion(side->cq, IBV_WC_SUCCESS);
	struct ibv_wc second = await_completion(side->cq, IBV_WC_SUCCESS);

	return first.opcode & IBV_WC_RECV ? first : second;
}
