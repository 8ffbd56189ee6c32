/*
 * Completion channels. Polling a CQ is the quickest way to learn of a completion, but it keeps a
 * core busy. A channel is a file descriptor on which a thread can sleep instead.
 *
 *   ibv_req_notify_cq()   arms the CQ: its next completion puts one event on the channel
 *   ibv_get_cq_event()    takes that event, which names the CQ and holds no completion
 *   ibv_ack_cq_events()   acknowledges it, or else ibv_destroy_cq() would wait for ever
 *
 * Build: cc -o comp_channel comp_channel.c common.c -libverbs -pthread
 * Run:   softnic run -- ./comp_channel [-d DEVICE] [-g GID_INDEX]
 */
#include "common.h"

#include <pthread.h>
#include <time.h>
#include <unistd.h>

enum {
	ANY_COMPLETION = 0,
	SOLICITED_ONLY = 1,
	BURST = 3,
	PAUSE_MS = 20,
};

static void open_receiver(struct side *side, struct options options)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = 1, .max_recv_wr = BURST, .max_recv_sge = 1 },
	};
	struct ibv_comp_channel *channel;

	open_side_without_queues(side, options);
	channel = ibv_create_comp_channel(side->context);
	require(channel, "cannot create a completion channel");
	side->cq = ibv_create_cq(side->context, 1 + BURST, NULL, channel, 0);
	require(side->cq, "cannot create a completion queue");
	attr.send_cq = attr.recv_cq = side->cq;
	side->qp = ibv_create_qp(side->pd, &attr);
	require(side->qp, "cannot create a queue pair");
}

static void close_receiver(struct side *side)
{
	struct ibv_comp_channel *channel = side->cq->channel;

	require(!ibv_destroy_qp(side->qp) && !ibv_destroy_cq(side->cq) &&
			!ibv_destroy_comp_channel(channel),
		"cannot destroy the queues");
	close_side_without_queues(side);
}

static void arm(struct ibv_cq *cq, int solicited_only)
{
	require(!ibv_req_notify_cq(cq, solicited_only), "cannot arm the CQ");
}

/* ibv_get_cq_event() would sleep by itself. poll() adds a timeout, and could watch sockets too. */
static void await_event(struct ibv_cq *cq)
{
	struct ibv_cq *event_cq;
	void *cq_context;

	require(is_readable(cq->channel->fd, TIMEOUT_MS), "no event came");
	require(!ibv_get_cq_event(cq->channel, &event_cq, &cq_context) && event_cq == cq,
		"cannot read the event");
	ibv_ack_cq_events(cq, 1);
}

/*
 * This is the loop to copy. A completion that comes just before the arming may give no event, so
 * the loop polls once more between arming and sleeping. An event may also find the CQ empty.
 */
static struct ibv_wc sleep_until_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int count;

	while ((count = ibv_poll_cq(cq, 1, &wc)) == 0) {
		arm(cq, ANY_COMPLETION);
		count = ibv_poll_cq(cq, 1, &wc);
		if (count)
			break;
		await_event(cq);
	}
	require(count == 1, "cannot poll the completion queue");
	require(wc.status == IBV_WC_SUCCESS, ibv_wc_status_str(wc.status));
	return wc;
}

/* Sends @messages with @flags. Each must give a completion, and all together @events events. */
static void count_events(struct side *sender, struct side *receiver, const char *label,
			 int messages, unsigned int flags, int events)
{
	for (int i = 0; i < messages; i++) {
		post_number_receive(receiver, i);
		send_number(sender, i, flags);
	}
	for (int i = 0; i < events; i++)
		await_event(receiver->cq);
	for (int i = 0; i < messages; i++)
		await_completion(receiver->cq, IBV_WC_SUCCESS);
	require(!is_readable(receiver->cq->channel->fd, 0), "there is an event too many");
	printf("%-40s%12d%8d\n", label, messages, events);
}

static void *send_slowly(void *sender)
{
	for (int number = 1; number <= BURST; number++) {
		usleep(PAUSE_MS * 1000);
		send_number(sender, number, 0);
	}
	return NULL;
}

static double thread_cpu_ms(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * 1e3 + used.tv_nsec / 1e6;
}

static void receive_asleep(struct side *sender, struct side *receiver)
{
	double start_ms = now_ms(), start_cpu_ms = thread_cpu_ms();
	pthread_t thread;

	for (int i = 0; i < BURST; i++)
		post_number_receive(receiver, i);
	require(!pthread_create(&thread, NULL, send_slowly, sender), "cannot start a thread");
	for (uint64_t number = 1; number <= BURST; number++) {
		struct ibv_wc wc = sleep_until_completion(receiver->cq);

		require(*number_at(receiver, wc.wr_id) == number, "the wrong number arrived");
	}
	printf("\nReceiver: waited %.0f ms for %d messages, and used %.1f ms of CPU time.\n",
	       now_ms() - start_ms, BURST, thread_cpu_ms() - start_cpu_ms);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	struct options options = start_lesson(argc, argv);
	struct side sender, receiver;

	open_side(&sender, options, IBV_QPT_RC);
	open_receiver(&receiver, options);
	connect_sides(&sender, &receiver);

	printf("%-40s%12s%8s\n", "The receiver's CQ", "completions", "events");
	count_events(&sender, &receiver, "Not armed", 1, 0, 0);
	arm(receiver.cq, ANY_COMPLETION);
	count_events(&sender, &receiver, "Armed once", BURST, 0, 1);
	arm(receiver.cq, SOLICITED_ONLY);
	count_events(&sender, &receiver, "Armed for solicited, plain SEND", 1, 0, 0);
	count_events(&sender, &receiver, "Armed for solicited, solicited SEND", 1,
		     IBV_SEND_SOLICITED, 1);

	receive_asleep(&sender, &receiver);

	close_side(&sender);
	close_receiver(&receiver);
	return EXIT_SUCCESS;
}
