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

static const struct way {
	const char *name;
	void (*leave)(int status); /* NULL to return from main() */
	bool destroys_qp;
} ways[] = {
	{ "_exit", _exit, false },	  { "_Exit", _Exit, false },
	{ "exit", exit, false },	  { "quick_exit", quick_exit, false },
	{ "return", NULL, false },	  { "destroy", NULL, true },
	{ "exec", leave_by_exec, false }, { "abort", leave_by_abort, false },
	{ "kill", leave_by_kill, false }, { "bare-exit", leave_by_system_call, false },
	{ "stop", leave_by_stop, false },
};

struct player {
	struct link link;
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

static const struct way *find_way(const char *name)
{
	if (!name)
		options_refuse("the server needs --how");
	for (size_t i = 0; i < sizeof(ways) / sizeof(ways[0]); i++)
		if (!strcmp(ways[i].name, name))
			return &ways[i];
	options_refuse("'%s' is no way to leave", name);
}

static void set_up(struct player *player, const struct options *options)
{
	struct shape shape = { .len_bytes = options->size_bytes };

	player->link = link_open(options);
	player->endpoint = endpoint_open(&player->link, (struct endpoint_config){ .depth = 1 });
	buffer_reset(&player->buffer, &player->link, 2 * layout_footprint(shape));
	layout_place(&player->outgoing, &player->buffer, shape, 0);
	layout_place(&player->incoming, &player->buffer, shape, 1);
	endpoint_post_receive(player->endpoint, link_is_client(&player->link), &player->incoming);
	channel_barrier(&player->link.channel);
	fail_set_case("the exchange");
}

static void tear_down(struct player *player)
{
	endpoint_close(player->endpoint);
	buffer_free(&player->buffer);
	link_close(&player->link);
}

static struct pattern data_of(const struct player *player, uint64_t number)
{
	return pattern_from_seed(player->link.options.seed + number);
}

static void send_message(struct player *player, uint64_t number)
{
	struct endpoint *endpoint = player->endpoint;
	struct ibv_sge sges[LINK_MAX_SGE];
	struct ibv_send_wr wr = {
		.wr_id = number,
		.sg_list = sges,
		.num_sge = layout_sges(&player->outgoing, sges),
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
	};

	layout_fill(&player->outgoing, 0, player->link.options.size_bytes, data_of(player, number));
	endpoint_post_send(endpoint, &wr);
	queue_expect(&endpoint->sends, endpoint->qp, number, IBV_WC_SEND);
}

static void await_message(struct player *player, uint64_t number)
{
	struct endpoint *endpoint = player->endpoint;
	struct ibv_wc wc = queue_expect(&endpoint->receives, endpoint->qp, number, IBV_WC_RECV);

	expect_equal("byte_len", player->link.options.size_bytes, wc.byte_len);
}

static void warm_up(struct player *player)
{
	fail_set_step("warming up");
	for (uint64_t number = 0; number < LAST_MESSAGE; number++) {
		if ((number % 2 == 0) == link_is_client(&player->link)) {
			send_message(player, number);
			continue;
		}
		await_message(player, number);
		layout_check("data", &player->incoming, 0, player->link.options.size_bytes,
			     data_of(player, number));
		endpoint_post_receive(player->endpoint, number + 2, &player->incoming);
	}
	fail_set_step("the last message");
}

static void run_client(struct player *player)
{
	/* Only the completion may decide: the server is meant to have gone by then. */
	player->endpoint->sends.watched = NULL;
	send_message(player, LAST_MESSAGE);
	puts("the last send completed with success");
	tear_down(player);
}

static void run_server(struct player *player, const struct way *way)
{
	await_message(player, LAST_MESSAGE);
	if (way->leave)
		way->leave(EXIT_SUCCESS);
	if (!way->destroys_qp)
		return;
	must_succeed("ibv_destroy_qp", ibv_destroy_qp(player->endpoint->qp));
	player->endpoint->qp = NULL;
	channel_await_peer_leaving(&player->link.channel);
	tear_down(player);
}

int main(int argc, char **argv)
{
	static const struct program program = { "how", 64, print_help };
	static struct player player; /* outlives main(), as its registered memory does */
	struct options options = options_parse(&program, argc, argv);
	const struct way *way =
		options.host && !options.own_value ? NULL : find_way(options.own_value);

	set_up(&player, &options);
	warm_up(&player);
	if (options.host)
		run_client(&player);
	else
		run_server(&player, way);
	return EXIT_SUCCESS;
}
