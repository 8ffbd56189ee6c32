/*
 * softnic status finds why a program is stuck. Each run of it takes a while, so one run checks many
 * QPs.
 */
#include <jansson.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/harness/verbs/cm.h"

static struct end ends[32];
static unsigned int end_count;
static json_t *report;

/* Run softnic status --json, and return the part about this process. */
static json_t *read_status(void)
{
	char *argv[] = { "softnic", "status", "--json", NULL };
	posix_spawn_file_actions_t actions;
	int fd = memfd_create("status", 0);
	json_t *process;
	size_t i;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO);
	assert_int_equal(posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ), 0);
	assert_int_equal(child_wait(pid), 0);
	posix_spawn_file_actions_destroy(&actions);
	lseek(fd, 0, SEEK_SET);
	json_decref(report);
	report = json_loadfd(fd, 0, NULL);
	close(fd);
	assert_int_equal(json_integer_value(json_object_get(report, "version")), 1);
	json_array_foreach(json_object_get(report, "processes"), i,
			   process) if (json_integer_value(json_object_get(process, "pid")) ==
					getpid()) return process;
	require(false, "this process is not listed");
}

static json_int_t number(json_t *object, const char *part, const char *field)
{
	json_t *value = json_object_get(part ? json_object_get(object, part) : object, field);

	require(json_is_integer(value), "there is no number %s", field);
	return json_integer_value(value);
}

static const char *text(json_t *object, const char *field)
{
	const char *value = json_string_value(json_object_get(object, field));

	require(value, "there is no text %s", field);
	return value;
}

static json_t *qp_of(json_t *process, const struct end *end)
{
	json_t *qp;
	size_t i;

	json_array_foreach(json_object_get(process, "qps"), i,
			   qp) if (number(qp, NULL, "qpn") == end->qp->qp_num) return qp;
	require(false, "QP %#x is not listed", end->qp->qp_num);
}

/* Fail unless @object has a reason of the given severity and code that contains the given words. */
static void expect_reason(json_t *object, const char *gravity, const char *code, const char *words)
{
	json_t *reason;
	size_t i;

	json_array_foreach(json_object_get(object, "reasons"), i,
			   reason) if (!strcmp(text(reason, "gravity"), gravity) &&
				       !strcmp(text(reason, "code"), code) &&
				       strstr(text(reason, "text"), words)) return;
	fail_msg("no reason %s has '%s' in %s", code, words, json_dumps(object, JSON_COMPACT));
}

/* Open two more ends, in INIT. */
static struct end *new_ends(struct fixture *fixture, const struct end_options *options)
{
	require(end_count + 2 <= SN_ARRAY_SIZE(ends), "too many ends");
	end_open(&ends[end_count++], fixture->pd, options);
	end_open(&ends[end_count++], fixture->pd, options);
	return &ends[end_count - 2];
}

static struct end *new_pair(struct fixture *fixture, const struct end_options *options)
{
	struct end *pair = new_ends(fixture, options);

	end_connect(&pair[0], end_address(&pair[1]));
	end_connect(&pair[1], end_address(&pair[0]));
	return pair;
}

static void close_ends(void)
{
	while (end_count)
		end_close(&ends[--end_count]);
}

static void post_unsignaled(struct end *pair, int count)
{
	struct address to = end_address(&pair[1]);
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE, .wr.rdma = { to.va, to.rkey } },
			   *bad;

	while (count--)
		assert_int_equal(ibv_post_send(pair->qp, &wr, &bad), 0);
}

static void set_state(struct end *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	assert_int_equal(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE), 0);
}

static void what_is_wrong_with_a_peer_is_named(void **state)
{
	struct fixture *fixture = *state;
	struct end *rnr = new_pair(fixture, NULL), *unready = new_ends(fixture, NULL);
	struct end *crossed = new_ends(fixture, NULL), *failed = new_pair(fixture, NULL);
	struct end *both_wait = new_pair(fixture, NULL), *sound = new_pair(fixture, NULL);

	post_send(&rnr[0], 64, 0);
	end_connect(&unready[0], end_address(&unready[1]));
	post_send(&unready[0], 64, 0);
	end_connect(&crossed[0], end_address(&crossed[1]));
	end_connect(&crossed[1], end_address(&rnr[0]));
	post_send(&crossed[0], 64, 0);
	post_recv(&failed[0], 64);
	set_state(&failed[1], IBV_QPS_ERR);
	post_recv(&both_wait[0], 64);
	post_recv(&both_wait[1], 64);
	exchange(&sound[0], &sound[1], 3000, 0);
	sleep_ms(20);

	json_t *process = read_status(), *qp = qp_of(process, &sound[0]);

	expect_reason(qp_of(process, &rnr[0]), "stuck", "peer_has_no_receive", "of status_test[");
	expect_reason(qp_of(process, &rnr[1]), "stuck", "no_receive", "RNR NAK");
	expect_reason(qp_of(process, &unready[0]), "stuck", "peer_silent", ": it is in INIT");
	expect_reason(qp_of(process, &unready[1]), "waits", "not_connected", "in INIT");
	expect_reason(qp_of(process, &crossed[0]), "stuck", "peer_silent", "its dest_qp_num is");
	expect_reason(qp_of(process, &failed[0]), "stuck", "peer_absent", "it is in ERR");
	expect_reason(qp_of(process, &failed[1]), "stuck", "qp_error", "in ERR");
	expect_reason(qp_of(process, &both_wait[0]), "waits", "no_message", "both ends");
	assert_string_equal(text(qp_of(process, &rnr[0]), "activity"), "stuck");

	assert_int_equal(json_array_size(json_object_get(qp, "reasons")), 0);
	assert_string_equal(text(qp, "activity"), "idle");
	assert_string_equal(text(qp, "state"), "RTS");
	assert_int_equal(number(qp, "peer", "qpn"), sound[1].qp->qp_num);
	assert_int_equal(number(qp, "peer", "pid"), getpid());
	assert_int_equal(number(qp, "transport", "next_psn"), FIRST_PSN + 3);
	assert_int_equal(number(qp, "transport", "sent_packets"), 3);
	assert_int_equal(number(qp_of(process, &sound[1]), "transport", "expected_psn"),
			 FIRST_PSN + 3);
	assert_int_equal(number(qp, "sends", "posted"), 1);
	assert_int_equal(number(qp_of(process, &rnr[0]), "sends", "pending"), 1);
	assert_true(number(process, "counters", "rnr_naks_seen") > 0);

	post_recv(&rnr[1], 64);
	expect_completion(&rnr[0], IBV_WC_SUCCESS);
	close_ends();
}

static struct end *pair_with_channels(struct fixture *fixture)
{
	struct end *pair = new_pair(
		fixture,
		&(struct end_options){ .channel = ibv_create_comp_channel(fixture->context) });

	post_recv(&pair[1], 64);
	return pair;
}

static void deliver(struct end *pair)
{
	post_send(&pair[0], 64, 0);
	expect_completion(&pair[0], IBV_WC_SUCCESS);
}

static void *destroy_cq(void *cq)
{
	ibv_destroy_cq(cq);
	return NULL;
}

static void what_is_wrong_with_queues_and_events_is_named(void **state)
{
	struct fixture *fixture = *state;
	struct end *full = new_pair(fixture, &(struct end_options){ .depth = 4 });
	struct end *unsignaled = new_pair(fixture, NULL), *unpolled = new_pair(fixture, NULL);
	struct end *unarmed = pair_with_channels(fixture), *late = pair_with_channels(fixture);
	struct end *unread = pair_with_channels(fixture),
		   *idle_unarmed = pair_with_channels(fixture);
	struct end *unacked = pair_with_channels(fixture);
	pthread_t destroyer;

	assert_int_equal(ibv_req_notify_cq(unacked[1].cq, false), 0);
	deliver(unacked);
	expect_cq_event(&unacked[1]);
	assert_int_equal(ibv_destroy_qp(unacked[1].qp), 0);
	unacked[1].qp = NULL;
	assert_int_equal(pthread_create(&destroyer, NULL, destroy_cq, unacked[1].cq), 0);
	post_unsignaled(full, 4);
	post_unsignaled(unsignaled, 3);
	post_recv(&unpolled[1], 64);
	deliver(unpolled);
	deliver(unarmed);
	deliver(late);
	assert_int_equal(ibv_req_notify_cq(late[1].cq, false), 0);
	assert_int_equal(ibv_req_notify_cq(unread[1].cq, false), 0);
	deliver(unread);
	expect_explanation("ibv_destroy_cq waits for ibv_ack_cq_events");

	json_t *process = read_status();

	expect_reason(qp_of(process, full), "stuck", "only_unsignaled", "full of 4 unsignaled");
	expect_reason(qp_of(process, unsignaled), "waits", "only_unsignaled",
		      "it ends with 3 sends");
	expect_reason(qp_of(process, &unpolled[1]), "stuck", "completions_unpolled", "holds 1 ");
	expect_reason(qp_of(process, &unarmed[1]), "stuck", "cq_not_armed", "ibv_req_notify_cq");
	expect_reason(qp_of(process, &late[1]), "stuck", "cq_armed_late", "before it was armed");
	expect_reason(qp_of(process, &unread[1]), "stuck", "completions_unpolled", "its channel");
	expect_reason(qp_of(process, &idle_unarmed[1]), "waits", "cq_not_armed", "will not wake");
	expect_reason(process, "stuck", "events_unacknowledged", "ibv_ack_cq_events");

	ibv_ack_cq_events(unacked[1].cq, 1);
	pthread_join(destroyer, NULL);
	unacked[1].cq = NULL;
	close_ends();
}

static void stop_when_connected(void *arg)
{
	struct address *addresses = arg;
	struct fixture fixture;

	fixture_open(&fixture);
	end_open(&fixture.a, fixture.pd, NULL);
	end_connect(&fixture.a, addresses[0]);
	addresses[1] = end_address(&fixture.a);
	raise(SIGSTOP);
}

static void a_stopped_peer_is_named_and_then_a_dead_one(void **state)
{
	struct fixture *fixture = *state;
	struct address *addresses = map_shared(2 * sizeof(*addresses));

	end_open(&fixture->a, fixture->pd, NULL);
	addresses[0] = end_address(&fixture->a);

	pid_t child = child_start(stop_when_connected, addresses);

	assert_true(WIFSTOPPED(child_wait(child)));
	end_connect(&fixture->a, addresses[1]);
	post_recv(&fixture->a, 64);
	expect_reason(qp_of(read_status(), &fixture->a), "stuck", "peer_absent",
		      "its process is stopped");
	kill(child, SIGKILL);
	child_wait(child);
	expect_reason(qp_of(read_status(), &fixture->a), "stuck", "peer_absent", "it has ended");
	munmap(addresses, 2 * sizeof(*addresses));
}

static void a_request_that_nobody_accepts_is_named(void **state)
{
	struct cm_fixture *cm = *state;
	unsigned int stuck = 0;
	json_t *id;
	size_t i;

	cm->listener = listen_at(cm->server_channel, "127.0.0.1", 0);
	cm->client = request_connection(cm->client_channel, "127.0.0.1", port_of(cm->listener));
	cm_fixture_get_request(cm);

	json_t *ids = json_object_get(read_status(), "cm_ids");

	json_array_foreach(ids, i, id)
	{
		if (!strcmp(text(id, "state"), "LISTENING")) {
			assert_int_equal(number(id, "local", "port"), port_of(cm->listener));
			continue;
		}
		stuck++;
		expect_reason(id, "stuck", "handshake",
			      strcmp(text(id, "state"), "REQ_SENT") ? "neither rdma_accept"
								    : "not answered rdma_connect");
	}
	assert_int_equal(json_array_size(ids), 3);
	assert_int_equal(stuck, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		DEVICE_TEST(what_is_wrong_with_a_peer_is_named),
		DEVICE_TEST(what_is_wrong_with_queues_and_events_is_named),
		DEVICE_TEST(a_stopped_peer_is_named_and_then_a_dead_one),
		CM_TEST(a_request_that_nobody_accepts_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
