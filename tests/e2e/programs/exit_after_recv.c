/*
 * exit-after-recv: a server that leaves the moment it has polled its last receive must not fail the
 * client's send. A device that delays ACKs has to get the last one out however the process ends.
 * The ping-pongs that come first put such a device into its busy-polling state.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/harness/client_server/endpoint.h"
#include "tests/harness/client_server/report.h"
#include "tests/harness/verbs/fail.h"

enum {
	WARM_UP_ROUNDS = 500,
	LAST_MESSAGE = 2 * WARM_UP_ROUNDS, /* the client sends the even ones */
};

static void leave_by_exec(int status)
{
	execlp("true", "true", NULL);
	_exit(!status);
}

static void leave_by_abort(int status)
{
	(void)status;
	prctl(PR_SET_DUMPABLE, 0);
	abort();
}

static void leave_by_kill(int status)
{
	(void)status;
	raise(SIGKILL);
}

static void leave_by_stop(int status)
{
	(void)status;
	raise(SIGSTOP);
}

static void leave_by_system_call(int status)
{
	syscall(SYS_exit_group, status);
}

static const struct exit_method {
	const char *name;
	void (*leave)(int status); /* NULL to return from main() */
	bool destroys_qp;
} exit_methods[] = {
	{ "_exit", _exit, false },	  { "_Exit", _Exit, false },
	{ "exit", exit, false },	  { "quick_exit", quick_exit, false },
	{ "return", NULL, false },	  { "destroy", NULL, true },
	{ "exec", leave_by_exec, false }, { "abort", leave_by_abort, false },
	{ "kill", leave_by_kill, false }, { "bare-exit", leave_by_system_call, false },
	{ "stop", leave_by_stop, false },
};

struct ping_pong {
	struct side side;
	struct endpoint *endpoint;
	struct buffer buffer;
	struct layout outgoing, incoming;
};

static void print_help(void)
{
	puts("  -s BYTES         message size (64)\n"
	     "  --how WAY        how the server leaves: _exit, _Exit, exit, quick_exit, return,\n"
	     "                   exec, abort, kill, stop, bare-exit, or\n"
	     "                   destroy, which destroys the QP and sleeps until the client is "
	     "done.\n"
	     "                   The server needs it and the client ignores it.");
}

static const struct exit_method *find_exit_method(const char *name)
{
	if (!name)
		options_fail("the server needs --how");
	for (size_t i = 0; i < sizeof(exit_methods) / sizeof(exit_methods[0]); i++)
		if (!strcmp(exit_methods[i].name, name))
			return &exit_methods[i];
	options_fail("'%s' is no way to leave", name);
}

static void set_up(struct ping_pong *test, const struct options *options)
{
	struct shape shape = { .len_bytes = options->size_bytes };

	test->side = side_open(options);
	test->endpoint = endpoint_open(&test->side, (struct endpoint_config){ .depth = 1 });
	buffer_reset(&test->buffer, test->side.pd, test->side.access, 2 * layout_footprint(shape));
	layout_place(&test->outgoing, &test->buffer, shape, 0);
	layout_place(&test->incoming, &test->buffer, shape, 1);
	endpoint_post_receive(test->endpoint, side_is_client(&test->side), &test->incoming);
	oob_barrier(&test->side.oob);
	report_set_case("the exchange");
}

static void tear_down(struct ping_pong *test)
{
	endpoint_close(test->endpoint);
	buffer_free(&test->buffer);
	side_close(&test->side);
}

static struct pattern data_of(const struct ping_pong *test, uint64_t number)
{
	return pattern_from_seed(test->side.options.seed + number);
}

static void send_message(struct ping_pong *test, uint64_t number)
{
	struct endpoint *endpoint = test->endpoint;
	struct ibv_sge sges[SIDE_MAX_SGE];
	struct ibv_send_wr wr = {
		.wr_id = number,
		.sg_list = sges,
		.num_sge = layout_sges(&test->outgoing, sges),
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
	};

	layout_fill(&test->outgoing, 0, test->side.options.size_bytes, data_of(test, number));
	endpoint_post_send(endpoint, &wr);
	queue_expect(&endpoint->sends, endpoint->qp, number, IBV_WC_SEND);
}

static void await_message(struct ping_pong *test, uint64_t number)
{
	struct endpoint *endpoint = test->endpoint;
	struct ibv_wc wc = queue_expect(&endpoint->receives, endpoint->qp, number, IBV_WC_RECV);

	expect_equal("byte_len", test->side.options.size_bytes, wc.byte_len);
}

static void warm_up(struct ping_pong *test)
{
	report_set_step("warming up");
	for (uint64_t number = 0; number < LAST_MESSAGE; number++) {
		if ((number % 2 == 0) == side_is_client(&test->side)) {
			send_message(test, number);
			continue;
		}
		await_message(test, number);
		layout_check("data", &test->incoming, 0, test->side.options.size_bytes,
			     data_of(test, number));
		endpoint_post_receive(test->endpoint, number + 2, &test->incoming);
	}
	report_set_step("the last message");
}

static void run_client(struct ping_pong *test)
{
	/* Only the completion may decide: the server is meant to have gone by then. */
	test->endpoint->sends.wait.peer_fd = NULL;
	send_message(test, LAST_MESSAGE);
	puts("the last send completed with success");
	tear_down(test);
}

static void run_server(struct ping_pong *test, const struct exit_method *exit_method)
{
	await_message(test, LAST_MESSAGE);
	if (exit_method->leave)
		exit_method->leave(EXIT_SUCCESS);
	if (!exit_method->destroys_qp)
		return;
	must_succeed("ibv_destroy_qp", ibv_destroy_qp(test->endpoint->qp));
	test->endpoint->qp = NULL;
	oob_await_peer_leaving(&test->side.oob);
	tear_down(test);
}

int main(int argc, char **argv)
{
	static const struct program program = { "how", 64, print_help };
	static struct ping_pong test; /* outlives main(), as its registered memory does */
	struct options options = options_parse(&program, argc, argv);
	const struct exit_method *exit_method =
		options.host && !options.own_value ? NULL : find_exit_method(options.own_value);

	set_up(&test, &options);
	warm_up(&test);
	if (options.host)
		run_client(&test);
	else
		run_server(&test, exit_method);
	return EXIT_SUCCESS;
}
