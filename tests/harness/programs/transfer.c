#include "tests/harness/programs/transfer.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
	MAX_WORDS = 32 << 10,
	TIMEOUT_SECONDS = 25,
	GLANCE_MS = 5,
	ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		 IBV_ACCESS_REMOTE_ATOMIC
};

/* Each side has one. It starts unset, and @unset stays so, as the padding of a struct would. */
struct region {
	uint64_t counter;
	_Atomic uint64_t answered_rounds;
	uint64_t unset;
	uint64_t written[MAX_WORDS], sent[MAX_WORDS], answer[MAX_WORDS];
};

#define AT(field) offsetof(struct region, field)

struct door {
	uint64_t va, rkey;
};

struct party {
	struct transfer *transfer;
	struct transfer_result result;
	time_t deadline;
	struct rdma_event_channel *events;
	struct rdma_cm_id *listener, *id;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_mr *mr;
	struct region *region;
	struct door peer;
};

#define insist(condition, ...)              \
	do {                                \
		if (!(condition)) {         \
			warnx(__VA_ARGS__); \
			abort();            \
		}                           \
	} while (0)

static bool ends(struct party *party, enum transfer_outcome end)
{
	party->result.end = end;
	return false;
}

static bool went_well(struct party *party, bool failed, const char *call)
{
	if (failed)
		party->result = (struct transfer_result){ TRANSFER_CALL_FAILED, call, errno };
	return !failed;
}

#define DO(call) went_well(party, call, #call)
#define MAKE(field, call) went_well(party, !(party->field = (call)), #call)

static void be_patient(struct party *party)
{
	party->deadline = time(NULL) + TIMEOUT_SECONDS;
}

static void check_time(const struct party *party, const char *what)
{
	insist(time(NULL) < party->deadline, "waited in vain for %s, at stage %d and round %u",
	       what, (int)party->transfer->stage, (unsigned int)party->transfer->rounds_done);
}

static bool is_ready(int fd, int within_ms)
{
	return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, within_ms) == 1;
}

/* The tests build this file alone, as a user's program, so it has a generator of its own. */
static uint64_t draw(uint64_t *seed)
{
	*seed = *seed * 6364136223846793005U + 1442695040888963407U;
	return *seed ^ *seed >> 32;
}

/* Mostly short, so that every step of a round has its share of the time. */
static size_t words_in(uint64_t round)
{
	uint64_t drawn = draw(&round);

	return 1 + (drawn >> 32) % (MAX_WORDS >> drawn % 12);
}

static void fill(uint64_t *words, uint32_t round, uint64_t kind)
{
	uint64_t seed = kind << 32 | round;

	for (size_t i = 0, count = words_in(round); i < count; i++)
		words[i] = draw(&seed);
}

static void check(const uint64_t *words, uint32_t round, uint64_t kind)
{
	uint64_t seed = kind << 32 | round;

	for (size_t i = 0, count = words_in(round); i < count; i++)
		insist(words[i] == draw(&seed), "word %zu at offset %d is wrong in round %u", i,
		       (int)kind, round);
}

static bool is_refusal(enum rdma_cm_event_type type)
{
	return type == RDMA_CM_EVENT_REJECTED || type == RDMA_CM_EVENT_CONNECT_ERROR;
}

static bool hear(struct party *party, enum rdma_cm_event_type wanted)
{
	struct rdma_cm_event *event;

	for (be_patient(party); !is_ready(party->events->fd, GLANCE_MS);) {
		if (wanted == RDMA_CM_EVENT_CONNECT_REQUEST && party->transfer->is_cancelled)
			return ends(party, TRANSFER_NO_REQUEST);
		check_time(party, rdma_event_str(wanted));
	}
	if (!DO(rdma_get_cm_event(party->events, &event)))
		return false;

	enum rdma_cm_event_type type = event->event;

	if (type == RDMA_CM_EVENT_CONNECT_REQUEST)
		party->id = event->id;
	if (type == RDMA_CM_EVENT_ESTABLISHED && !party->listener)
		memcpy(&party->peer, event->param.conn.private_data, sizeof(party->peer));
	errno = -event->status;

	/* librdmacm opens the device only now, and reports a failure so. */
	bool has_device = went_well(party, type == RDMA_CM_EVENT_ADDR_ERROR, "rdma_resolve_addr");

	rdma_ack_cm_event(event);
	if (!has_device)
		return false;
	if (type == wanted)
		return true;
	/* A server that ends before the RTU has come rejects a client that is already established.
	 */
	insist(is_refusal(type) && (wanted == RDMA_CM_EVENT_ESTABLISHED ||
				    (!party->listener && !party->transfer->rounds_done)),
	       "%s came, not %s", rdma_event_str(type), rdma_event_str(wanted));
	return ends(party, TRANSFER_REJECTED);
}

static bool equip(struct party *party)
{
	struct rdma_cm_id *id = party->id;

	if (!MAKE(region, malloc(sizeof(struct region))) ||
	    !MAKE(mr, ibv_reg_mr(id->pd, party->region, sizeof(struct region), ACCESS)) ||
	    !MAKE(channel, ibv_create_comp_channel(id->verbs)) ||
	    !MAKE(cq, ibv_create_cq(id->verbs, 4, NULL, party->channel, 0)))
		return false;
	party->region->counter = 0;
	party->region->answered_rounds = 0;

	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC,
					 .send_cq = party->cq,
					 .recv_cq = party->cq,
					 .cap = { 1, 1, 1, 1, 0 } };

	return DO(rdma_create_qp(id, id->pd, &attr));
}

static struct transfer_result leave(struct party *party)
{
	if (party->id && party->id->qp)
		rdma_destroy_qp(party->id);
	insist(!party->cq || !ibv_destroy_cq(party->cq), "cannot destroy the CQ");
	insist(!party->channel || !ibv_destroy_comp_channel(party->channel), "or its channel");
	insist(!party->mr || !ibv_dereg_mr(party->mr), "cannot deregister");
	free(party->region);
	insist(!party->id || !rdma_destroy_id(party->id), "cannot destroy the id");
	insist(!party->listener || !rdma_destroy_id(party->listener), "or the listener");
	if (party->events)
		rdma_destroy_event_channel(party->events);
	return party->result;
}

static void sleep_on_cq(struct party *party)
{
	struct pollfd either[] = { { party->channel->fd, POLLIN, 0 },
				   { party->listener ? party->events->fd : -1, POLLIN, 0 } };
	struct ibv_cq *cq;
	void *context;

	if (poll(either, 2, TIMEOUT_SECONDS * 1000) > 0 && either[0].revents &&
	    !ibv_get_cq_event(party->channel, &cq, &context))
		ibv_ack_cq_events(cq, 1);
}

/* Returns false if the peer has left. A server has sent nothing, and learns that from rdma_cm. */
static bool complete(struct party *party, struct ibv_wc *wc)
{
	bool sleeps = party->listener || !party->transfer->client_spins;

	for (be_patient(party);; check_time(party, "a completion")) {
		bool has_event = party->listener && is_ready(party->events->fd, 0);

		insist(!sleeps || !ibv_req_notify_cq(party->cq, 0), "cannot arm the CQ");
		if (ibv_poll_cq(party->cq, 1, wc))
			break;
		if (has_event)
			return hear(party, RDMA_CM_EVENT_DISCONNECTED) &&
			       ends(party, TRANSFER_PEER_LEFT);
		if (sleeps)
			sleep_on_cq(party);
	}
	if (wc->status == IBV_WC_SUCCESS)
		return true;
	insist(wc->status == IBV_WC_RETRY_EXC_ERR || wc->status == IBV_WC_WR_FLUSH_ERR, "%s",
	       ibv_wc_status_str(wc->status));
	return hear(party, RDMA_CM_EVENT_DISCONNECTED) && ends(party, TRANSFER_PEER_LEFT);
}

/* Between the same place in the two regions. */
static bool request(struct party *party, enum ibv_wr_opcode opcode, size_t at, size_t words,
		    bool is_last)
{
	struct ibv_sge sge = { (uintptr_t)party->region + at, words * 8, party->mr->lkey };
	struct ibv_send_wr *bad, wr = { .opcode = opcode,
					.sg_list = &sge,
					.num_sge = 1,
					.send_flags = IBV_SEND_SIGNALED,
					.imm_data = is_last,
					.wr.rdma = { party->peer.va + at, party->peer.rkey } };
	struct ibv_wc wc;

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.compare_add = 1;
		wr.wr.atomic.rkey = party->peer.rkey;
	}
	return DO(ibv_post_send(party->id->qp, &wr, &bad)) && complete(party, &wc);
}

static bool ask(struct party *party, uint32_t round, bool is_last)
{
	struct region *region = party->region;
	size_t words = words_in(round);

	fill(region->written, round, AT(written));
	if (!request(party, IBV_WR_RDMA_WRITE, AT(unset), 1 + words, false))
		return false;
	memset(region->written, 0, words * 8);
	if (!request(party, IBV_WR_RDMA_READ, AT(written), words, false) ||
	    !request(party, IBV_WR_ATOMIC_FETCH_AND_ADD, AT(counter), 1, false))
		return false;
	check(region->written, round, AT(written));
	insist(region->counter == round, "the counter is wrong in round %u", round);
	fill(region->sent, round, AT(sent));
	return request(party, IBV_WR_SEND_WITH_IMM, AT(sent), words, is_last);
}

static bool fetch_answer(struct party *party, uint32_t round)
{
	for (time_t until = time(NULL) + TIMEOUT_SECONDS;
	     party->region->answered_rounds <= round;) {
		insist(time(NULL) < until, "round %u got no answer", round);
		if (!request(party, IBV_WR_RDMA_READ, AT(answered_rounds), 1, false))
			return false;
	}
	if (!request(party, IBV_WR_RDMA_READ, AT(answer), words_in(round), false))
		return false;
	check(party->region->answer, round, AT(answer));
	return true;
}

static struct sockaddr_in address_of(const struct transfer *transfer)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(transfer->port),
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

static const struct rdma_conn_param terms = {
	.responder_resources = 1, .initiator_depth = 1, .retry_count = 7, .rnr_retry_count = 7
};

static bool dial(struct party *party)
{
	struct sockaddr_in address = address_of(party->transfer);
	struct rdma_conn_param param = terms;

	party->transfer->stage = TRANSFER_CLIENT_STARTING;
	if (!MAKE(events, rdma_create_event_channel()) ||
	    !DO(rdma_create_id(party->events, &party->id, NULL, RDMA_PS_TCP)) ||
	    !DO(rdma_resolve_addr(party->id, NULL, (struct sockaddr *)&address, 1000)) ||
	    !hear(party, RDMA_CM_EVENT_ADDR_RESOLVED) || !DO(rdma_resolve_route(party->id, 1000)) ||
	    !hear(party, RDMA_CM_EVENT_ROUTE_RESOLVED) || !equip(party))
		return false;
	party->transfer->stage = TRANSFER_CONNECTING;
	return DO(rdma_connect(party->id, &param)) && hear(party, RDMA_CM_EVENT_ESTABLISHED);
}

struct transfer_result transfer_run_client(struct transfer *transfer)
{
	struct party *party = &(struct party){ .transfer = transfer };
	bool is_last = false;

	if (!dial(party))
		return leave(party);
	transfer->stage = TRANSFER_CONNECTED;
	for (uint32_t round = 0; !is_last; transfer->rounds_done = ++round) {
		is_last = round + 1 >= transfer->rounds;
		if (!ask(party, round, is_last) || !fetch_answer(party, round))
			return leave(party);
	}
	if (DO(rdma_disconnect(party->id)) && hear(party, RDMA_CM_EVENT_DISCONNECTED))
		ends(party, TRANSFER_DONE);
	return leave(party);
}

static bool offer_receive(struct party *party)
{
	struct ibv_sge sge = { (uintptr_t)party->region->sent, MAX_WORDS * 8, party->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	return DO(ibv_post_recv(party->id->qp, &wr, &bad));
}

static bool accept_request(struct party *party)
{
	struct rdma_conn_param param = terms;

	if (!equip(party) || !offer_receive(party))
		return false;
	param.private_data = &(struct door){ (uintptr_t)party->region, party->mr->rkey };
	param.private_data_len = sizeof(struct door);
	return DO(rdma_accept(party->id, &param));
}

static bool pick_up(struct party *party)
{
	struct sockaddr_in address = address_of(party->transfer);

	party->transfer->stage = TRANSFER_SERVER_STARTING;
	if (!MAKE(events, rdma_create_event_channel()) ||
	    !DO(rdma_create_id(party->events, &party->listener, NULL, RDMA_PS_TCP)) ||
	    !DO(rdma_bind_addr(party->listener, (struct sockaddr *)&address)) ||
	    !DO(rdma_listen(party->listener, 1)))
		return false;
	party->transfer->stage = TRANSFER_LISTENING;
	if (party->transfer->on_listening)
		party->transfer->on_listening();
	if (!hear(party, RDMA_CM_EVENT_CONNECT_REQUEST))
		return false;
	if (accept_request(party))
		return hear(party, RDMA_CM_EVENT_ESTABLISHED);
	/* As in Linux, a request that is withdrawn before it is accepted has no event, only this.
	 */
	return party->result.err == EINVAL && ends(party, TRANSFER_REJECTED);
}

struct transfer_result transfer_run_server(struct transfer *transfer)
{
	struct party *party = &(struct party){ .transfer = transfer };
	struct ibv_wc wc = { 0 };

	if (!pick_up(party))
		return leave(party);
	for (uint32_t round = 0; !wc.imm_data; round++) {
		if (!complete(party, &wc) || !offer_receive(party))
			return leave(party);
		insist(wc.byte_len == words_in(round) * 8, "the length is wrong in round %u",
		       round);
		check(party->region->sent, round, AT(sent));
		check(party->region->written, round, AT(written));
		fill(party->region->answer, round, AT(answer));
		party->region->answered_rounds = round + 1;
	}
	if (hear(party, RDMA_CM_EVENT_DISCONNECTED) && DO(rdma_disconnect(party->id)))
		ends(party, TRANSFER_DONE);
	return leave(party);
}
