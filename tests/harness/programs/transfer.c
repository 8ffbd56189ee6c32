#include "tests/harness/programs/transfer.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/harness/verbs/deadline.h"
#include "tests/harness/verbs/pattern.h"

enum {
	MAX_WORDS = 32 << 10,
	WAIT_MS = 25000,
	CANCEL_POLL_MS = 5,
	ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		 IBV_ACCESS_REMOTE_ATOMIC
};

/*
 * Each side registers one region. It starts uninitialized, and @unset stays so, as the padding of a
 * struct would.
 */
struct region {
	uint64_t counter;
	_Atomic uint64_t answered_rounds;
	uint64_t unset;
	uint64_t written[MAX_WORDS], sent[MAX_WORDS], answer[MAX_WORDS];
};

#define AT(field) offsetof(struct region, field)

struct remote_region {
	uint64_t va, rkey;
};

struct connection {
	struct transfer *transfer;
	struct transfer_result result;
	struct rdma_event_channel *events;
	struct rdma_cm_id *listener, *id;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct region *region;
	struct remote_region peer;
};

#define check_that(condition, ...)              \
	do {                                    \
		if (!(condition))               \
			test_fail(__VA_ARGS__); \
	} while (0)

/* Returns false, so that the caller can end the transfer with it. */
static bool set_outcome(struct connection *conn, enum transfer_outcome outcome)
{
	conn->result.outcome = outcome;
	return false;
}

static bool record_result(struct connection *conn, bool failed, const char *call)
{
	if (failed)
		conn->result = (struct transfer_result){ TRANSFER_CALL_FAILED, call, errno };
	return !failed;
}

#define DO(call) record_result(conn, call, #call)
#define MAKE(field, call) record_result(conn, !(conn->field = (call)), #call)

static void check_deadline(const struct connection *conn, struct deadline deadline,
			   const char *awaited)
{
	check_that(!deadline_has_passed(deadline),
		   "timed out waiting for %s, at stage %d and round %u", awaited,
		   (int)conn->transfer->stage, (unsigned int)conn->transfer->rounds_done);
}

/*
 * Return the length of a round's arrays. Most are short, so that every step of a round gets its
 * share of the time.
 */
static size_t words_in(uint64_t round)
{
	uint64_t drawn = random_next(&round);

	return 1 + (drawn >> 32) % (MAX_WORDS >> drawn % 12);
}

/* @kind is the offset of @words in the region, so that each array has its own data. */
static void fill_words(uint64_t *words, uint32_t round, uint64_t kind)
{
	pattern_fill(pattern_from_seed(kind << 32 | round), 0, (uint8_t *)words,
		     words_in(round) * 8);
}

static void check_words(const uint64_t *words, uint32_t round, uint64_t kind)
{
	char what[64];

	snprintf(what, sizeof(what), "the array at %d in round %u", (int)kind, round);
	pattern_check(what, pattern_from_seed(kind << 32 | round), 0, (const uint8_t *)words,
		      words_in(round) * 8);
}

static bool is_rejection(enum rdma_cm_event_type type)
{
	return type == RDMA_CM_EVENT_REJECTED || type == RDMA_CM_EVENT_CONNECT_ERROR;
}

static bool await_cm_event(struct connection *conn, enum rdma_cm_event_type wanted)
{
	struct deadline deadline = deadline_after(WAIT_MS);
	struct rdma_cm_event *event;

	while (!is_readable(conn->events->fd, CANCEL_POLL_MS)) {
		if (wanted == RDMA_CM_EVENT_CONNECT_REQUEST && conn->transfer->is_cancelled)
			return set_outcome(conn, TRANSFER_NO_REQUEST);
		check_deadline(conn, deadline, rdma_event_str(wanted));
	}
	if (!DO(rdma_get_cm_event(conn->events, &event)))
		return false;

	enum rdma_cm_event_type type = event->event;

	if (type == RDMA_CM_EVENT_CONNECT_REQUEST)
		conn->id = event->id;
	if (type == RDMA_CM_EVENT_ESTABLISHED && !conn->listener)
		memcpy(&conn->peer, event->param.conn.private_data, sizeof(conn->peer));
	errno = -event->status;

	/* librdmacm opens the device only now, and reports a failure to do so as ADDR_ERROR. */
	bool has_device =
		record_result(conn, type == RDMA_CM_EVENT_ADDR_ERROR, "rdma_resolve_addr");

	rdma_ack_cm_event(event);
	if (!has_device)
		return false;
	if (type == wanted)
		return true;
	/*
	 * A server that ends before the RTU has come rejects a client that is already established.
	 */
	check_that(is_rejection(type) && (wanted == RDMA_CM_EVENT_ESTABLISHED ||
					  (!conn->listener && !conn->transfer->rounds_done)),
		   "%s came, not %s", rdma_event_str(type), rdma_event_str(wanted));
	return set_outcome(conn, TRANSFER_REJECTED);
}

static bool create_resources(struct connection *conn)
{
	struct rdma_cm_id *id = conn->id;

	if (!MAKE(region, malloc(sizeof(struct region))) ||
	    !MAKE(mr, ibv_reg_mr(id->pd, conn->region, sizeof(struct region), ACCESS)) ||
	    !MAKE(channel, ibv_create_comp_channel(id->verbs)) ||
	    !MAKE(cq, ibv_create_cq(id->verbs, 4, NULL, conn->channel, 0)))
		return false;
	conn->region->counter = 0;
	conn->region->answered_rounds = 0;

	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC,
					 .send_cq = conn->cq,
					 .recv_cq = conn->cq,
					 .cap = { 1, 1, 1, 1, 0 } };

	return DO(rdma_create_qp(id, id->pd, &attr));
}

static struct transfer_result free_connection(struct connection *conn)
{
	if (conn->id && conn->id->qp)
		rdma_destroy_qp(conn->id);
	check_that(!conn->cq || !ibv_destroy_cq(conn->cq), "cannot destroy the CQ");
	check_that(!conn->channel || !ibv_destroy_comp_channel(conn->channel),
		   "cannot destroy the completion channel");
	check_that(!conn->mr || !ibv_dereg_mr(conn->mr), "cannot deregister the MR");
	free(conn->region);
	check_that(!conn->id || !rdma_destroy_id(conn->id), "cannot destroy the id");
	check_that(!conn->listener || !rdma_destroy_id(conn->listener),
		   "cannot destroy the listener");
	if (conn->events)
		rdma_destroy_event_channel(conn->events);
	return conn->result;
}

static void sleep_on_cq(struct connection *conn)
{
	struct pollfd either[] = { { conn->channel->fd, POLLIN, 0 },
				   { conn->listener ? conn->events->fd : -1, POLLIN, 0 } };
	struct ibv_cq *cq;
	void *context;

	if (poll(either, 2, WAIT_MS) > 0 && either[0].revents &&
	    !ibv_get_cq_event(conn->channel, &cq, &context))
		ibv_ack_cq_events(cq, 1);
}

/*
 * Returns false if the peer has left. The server has no send request that could fail, so it learns
 * that from rdma_cm.
 */
static bool await_completion(struct connection *conn, struct ibv_wc *wc)
{
	bool sleeps = conn->listener || !conn->transfer->client_spins;
	struct deadline deadline = deadline_after(WAIT_MS);

	for (;; check_deadline(conn, deadline, "a completion")) {
		bool has_event = conn->listener && is_readable(conn->events->fd, 0);

		check_that(!sleeps || !ibv_req_notify_cq(conn->cq, 0), "cannot arm the CQ");
		if (ibv_poll_cq(conn->cq, 1, wc))
			break;
		if (has_event)
			return await_cm_event(conn, RDMA_CM_EVENT_DISCONNECTED) &&
			       set_outcome(conn, TRANSFER_PEER_LEFT);
		if (sleeps)
			sleep_on_cq(conn);
	}
	if (wc->status == IBV_WC_SUCCESS)
		return true;
	check_that(wc->status == IBV_WC_RETRY_EXC_ERR || wc->status == IBV_WC_WR_FLUSH_ERR, "%s",
		   ibv_wc_status_str(wc->status));
	return await_cm_event(conn, RDMA_CM_EVENT_DISCONNECTED) &&
	       set_outcome(conn, TRANSFER_PEER_LEFT);
}

/* Run one request between the offset @at of the local region and the same offset of the peer's. */
static bool post_and_await(struct connection *conn, enum ibv_wr_opcode opcode, size_t at,
			   size_t words, bool is_last)
{
	struct ibv_sge sge = { (uintptr_t)conn->region + at, words * 8, conn->mr->lkey };
	struct ibv_send_wr *bad, wr = { .opcode = opcode,
					.sg_list = &sge,
					.num_sge = 1,
					.send_flags = IBV_SEND_SIGNALED,
					.imm_data = is_last,
					.wr.rdma = { conn->peer.va + at, conn->peer.rkey } };
	struct ibv_wc wc;

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.compare_add = 1;
		wr.wr.atomic.rkey = conn->peer.rkey;
	}
	return DO(ibv_post_send(conn->id->qp, &wr, &bad)) && await_completion(conn, &wc);
}

static bool send_round(struct connection *conn, uint32_t round, bool is_last)
{
	struct region *region = conn->region;
	size_t words = words_in(round);

	fill_words(region->written, round, AT(written));
	if (!post_and_await(conn, IBV_WR_RDMA_WRITE, AT(unset), 1 + words, false))
		return false;
	memset(region->written, 0, words * 8);
	if (!post_and_await(conn, IBV_WR_RDMA_READ, AT(written), words, false) ||
	    !post_and_await(conn, IBV_WR_ATOMIC_FETCH_AND_ADD, AT(counter), 1, false))
		return false;
	check_words(region->written, round, AT(written));
	check_that(region->counter == round, "the counter is wrong in round %u", round);
	fill_words(region->sent, round, AT(sent));
	return post_and_await(conn, IBV_WR_SEND_WITH_IMM, AT(sent), words, is_last);
}

static bool read_answer(struct connection *conn, uint32_t round)
{
	struct deadline deadline = deadline_after(WAIT_MS);

	while (conn->region->answered_rounds <= round) {
		check_deadline(conn, deadline, "the answer");
		if (!post_and_await(conn, IBV_WR_RDMA_READ, AT(answered_rounds), 1, false))
			return false;
	}
	if (!post_and_await(conn, IBV_WR_RDMA_READ, AT(answer), words_in(round), false))
		return false;
	check_words(conn->region->answer, round, AT(answer));
	return true;
}

static struct sockaddr_in address_of(const struct transfer *transfer)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(transfer->port),
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

static const struct rdma_conn_param conn_defaults = {
	.responder_resources = 1, .initiator_depth = 1, .retry_count = 7, .rnr_retry_count = 7
};

static bool connect_to_server(struct connection *conn)
{
	struct sockaddr_in address = address_of(conn->transfer);
	struct rdma_conn_param param = conn_defaults;

	conn->transfer->stage = TRANSFER_CLIENT_STARTING;
	if (!MAKE(events, rdma_create_event_channel()) ||
	    !DO(rdma_create_id(conn->events, &conn->id, NULL, RDMA_PS_TCP)) ||
	    !DO(rdma_resolve_addr(conn->id, NULL, (struct sockaddr *)&address, 1000)) ||
	    !await_cm_event(conn, RDMA_CM_EVENT_ADDR_RESOLVED) ||
	    !DO(rdma_resolve_route(conn->id, 1000)) ||
	    !await_cm_event(conn, RDMA_CM_EVENT_ROUTE_RESOLVED) || !create_resources(conn))
		return false;
	conn->transfer->stage = TRANSFER_CONNECTING;
	return DO(rdma_connect(conn->id, &param)) &&
	       await_cm_event(conn, RDMA_CM_EVENT_ESTABLISHED);
}

struct transfer_result transfer_run_client(struct transfer *transfer)
{
	struct connection *conn = &(struct connection){ .transfer = transfer };
	bool is_last = false;

	if (!connect_to_server(conn))
		return free_connection(conn);
	transfer->stage = TRANSFER_CONNECTED;
	for (uint32_t round = 0; !is_last; transfer->rounds_done = ++round) {
		is_last = round + 1 >= transfer->rounds;
		if (!send_round(conn, round, is_last) || !read_answer(conn, round))
			return free_connection(conn);
	}
	if (DO(rdma_disconnect(conn->id)) && await_cm_event(conn, RDMA_CM_EVENT_DISCONNECTED))
		set_outcome(conn, TRANSFER_DONE);
	return free_connection(conn);
}

static bool post_receive(struct connection *conn)
{
	struct ibv_sge sge = { (uintptr_t)conn->region->sent, MAX_WORDS * 8, conn->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	return DO(ibv_post_recv(conn->id->qp, &wr, &bad));
}

static bool accept_request(struct connection *conn)
{
	struct rdma_conn_param param = conn_defaults;

	if (!create_resources(conn) || !post_receive(conn))
		return false;
	param.private_data = &(struct remote_region){ (uintptr_t)conn->region, conn->mr->rkey };
	param.private_data_len = sizeof(struct remote_region);
	return DO(rdma_accept(conn->id, &param));
}

static bool accept_client(struct connection *conn)
{
	struct sockaddr_in address = address_of(conn->transfer);

	conn->transfer->stage = TRANSFER_SERVER_STARTING;
	if (!MAKE(events, rdma_create_event_channel()) ||
	    !DO(rdma_create_id(conn->events, &conn->listener, NULL, RDMA_PS_TCP)) ||
	    !DO(rdma_bind_addr(conn->listener, (struct sockaddr *)&address)) ||
	    !DO(rdma_listen(conn->listener, 1)))
		return false;
	conn->transfer->stage = TRANSFER_LISTENING;
	if (conn->transfer->on_listening)
		conn->transfer->on_listening();
	if (!await_cm_event(conn, RDMA_CM_EVENT_CONNECT_REQUEST))
		return false;
	if (accept_request(conn))
		return await_cm_event(conn, RDMA_CM_EVENT_ESTABLISHED);
	/*
	 * As in Linux, a request that is withdrawn before it is accepted raises no event, and
	 * rdma_accept() fails with EINVAL.
	 */
	return conn->result.err == EINVAL && set_outcome(conn, TRANSFER_REJECTED);
}

struct transfer_result transfer_run_server(struct transfer *transfer)
{
	struct connection *conn = &(struct connection){ .transfer = transfer };
	struct ibv_wc wc = { 0 };

	if (!accept_client(conn))
		return free_connection(conn);
	for (uint32_t round = 0; !wc.imm_data; round++) {
		if (!await_completion(conn, &wc) || !post_receive(conn))
			return free_connection(conn);
		check_that(wc.byte_len == words_in(round) * 8, "the length is wrong in round %u",
			   round);
		check_words(conn->region->sent, round, AT(sent));
		check_words(conn->region->written, round, AT(written));
		fill_words(conn->region->answer, round, AT(answer));
		conn->region->answered_rounds = round + 1;
	}
	if (await_cm_event(conn, RDMA_CM_EVENT_DISCONNECTED) && DO(rdma_disconnect(conn->id)))
		set_outcome(conn, TRANSFER_DONE);
	return free_connection(conn);
}
