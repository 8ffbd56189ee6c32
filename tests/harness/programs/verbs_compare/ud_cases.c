/* The UD cases: single datagrams with replies, and a burst. */
#include <endian.h>
#include <stdlib.h>
#include <sys/param.h>

#include "tests/harness/client_server/report.h"
#include "tests/harness/programs/verbs_compare/cases.h"
#include "tests/harness/programs/verbs_compare/grh.h"
#include "tests/harness/verbs/fail.h"

enum {
	BURST_DATAGRAMS = 2000,
};

/* One message, which both sides describe alike. */
struct datagram {
	uint64_t id;	 /* its wr_id on both sides, and the seed of its data */
	uint32_t number; /* its immediate data, if it has any */
	uint32_t len_bytes, spare_bytes;
	uint32_t send_sges, receive_sges;
	bool has_immediate;
	struct layout layout;
};

struct ud_side {
	struct endpoint *endpoint;
	struct buffer buffer;
	struct ibv_ah *ah;
	uint64_t random; /* in step on both sides */
};

static struct ud_side ud_side_open(const struct case_params *params, uint32_t depth)
{
	struct endpoint_config config = { .depth = depth, .datagram = true };
	struct ibv_ah_attr path = side_path_to_peer(params->side);
	struct ud_side ud = { .endpoint = endpoint_open(params->side, config),
			      .random = params->seed };

	ud.ah = must_exist("ibv_create_ah", ibv_create_ah(params->side->pd, &path));
	return ud;
}

static void ud_side_close(struct ud_side *ud)
{
	oob_barrier(&ud->endpoint->side->oob);
	endpoint_expect_idle(ud->endpoint);
	endpoint_close(ud->endpoint);
	must_succeed("ibv_destroy_ah", ibv_destroy_ah(ud->ah));
	buffer_free(&ud->buffer);
}

static void describe_step(const char *role, const struct datagram *datagram)
{
	report_set_step("%s of UD SEND%s, size %u, %u SGEs, datagram %u", role,
			datagram->has_immediate ? "_WITH_IMM" : "", datagram->len_bytes,
			datagram->layout.count, datagram->number);
}

static struct shape shape_of(const struct datagram *datagram, bool is_sender)
{
	if (is_sender)
		return (struct shape){ datagram->len_bytes, datagram->send_sges, false };
	return (struct shape){ GRH_BYTES + datagram->len_bytes + datagram->spare_bytes,
			       datagram->receive_sges, false };
}

/* Gives the sender its data, and posts the receiver's receive. */
static void prepare_datagram(struct ud_side *ud, struct datagram *datagram, bool is_sender)
{
	struct pattern data = pattern_from_seed(datagram->id);
	struct layout *layout = &datagram->layout;

	layout_place(layout, &ud->buffer, shape_of(datagram, is_sender), datagram->id + is_sender);
	if (is_sender) {
		layout_fill(layout, 0, datagram->len_bytes, data);
		return;
	}
	layout_fill(layout, 0, GRH_BYTES, layout->guard);
	layout_fill(layout, GRH_BYTES, datagram->len_bytes, pattern_inverse(data));
	layout_fill(layout, GRH_BYTES + datagram->len_bytes, datagram->spare_bytes, layout->guard);
	endpoint_post_receive(ud->endpoint, datagram->id, layout);
}

static void post_one_datagram(struct endpoint *endpoint, const struct datagram *datagram,
			      struct ibv_ah *ah)
{
	struct ibv_sge sges[SIDE_MAX_SGE];
	struct ibv_send_wr wr = {
		.wr_id = datagram->id,
		.sg_list = sges,
		.num_sge = layout_sges(&datagram->layout, sges),
		.opcode = datagram->has_immediate ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = htobe32(datagram->number),
		.wr.ud = { .ah = ah, .remote_qpn = endpoint->peer_qpn, .remote_qkey = QKEY },
	};

	describe_step("sender", datagram);
	endpoint_post_send(endpoint, &wr);
}

static void await_sent(struct endpoint *endpoint, const struct datagram *datagram)
{
	describe_step("sender", datagram);
	queue_expect(&endpoint->sends, endpoint->qp, datagram->id, IBV_WC_SEND);
	layout_check("source", &datagram->layout, 0, datagram->len_bytes,
		     pattern_from_seed(datagram->id));
	layout_check_guards(&datagram->layout);
}

static struct ibv_wc await_received(struct endpoint *endpoint, const struct datagram *datagram,
				    struct ibv_grh *grh)
{
	const struct layout *layout = &datagram->layout;
	struct ibv_wc wc;

	describe_step("receiver", datagram);
	wc = queue_expect(&endpoint->receives, endpoint->qp, datagram->id, IBV_WC_RECV);
	expect_immediate(&wc, datagram->has_immediate, datagram->number);
	expect_equal("byte_len", GRH_BYTES + datagram->len_bytes, wc.byte_len);
	expect_equal("src_qp", endpoint->peer_qpn, wc.src_qp);
	expect_equal("GRH in wc_flags", IBV_WC_GRH, wc.wc_flags & IBV_WC_GRH);

	layout_read(layout, grh, GRH_BYTES);
	grh_check(endpoint->side, grh, datagram->len_bytes, datagram->has_immediate);
	layout_check("data", layout, GRH_BYTES, datagram->len_bytes,
		     pattern_from_seed(datagram->id));
	layout_check("unused end of the receive", layout, GRH_BYTES + datagram->len_bytes,
		     datagram->spare_bytes, layout->guard);
	layout_check_guards(layout);
	return wc;
}

static struct datagram random_datagram(struct ud_side *ud, uint32_t len_bytes, bool has_immediate,
				       uint32_t max_sge)
{
	struct datagram datagram = { .len_bytes = len_bytes, .has_immediate = has_immediate };

	datagram.id = random_next(&ud->random);
	datagram.number = random_next(&ud->random);
	datagram.spare_bytes = random_between(&ud->random, 0, 1) * GRH_BYTES;
	datagram.send_sges = random_between(&ud->random, 1, max_sge);
	datagram.receive_sges = random_between(&ud->random, 1, max_sge);
	return datagram;
}

static void send_request(struct ud_side *ud, const struct datagram *request,
			 const struct datagram *reply)
{
	struct ibv_grh grh;

	post_one_datagram(ud->endpoint, request, ud->ah);
	await_sent(ud->endpoint, request);
	await_received(ud->endpoint, reply, &grh);
}

/* The reply's path comes from the request's completion and header alone. */
static void send_reply(struct endpoint *endpoint, const struct datagram *request,
		       const struct datagram *reply)
{
	struct ibv_grh grh;
	struct ibv_wc wc = await_received(endpoint, request, &grh);
	struct ibv_ah *ah =
		must_exist("ibv_create_ah_from_wc",
			   ibv_create_ah_from_wc(endpoint->side->pd, &wc, &grh, DEVICE_PORT));

	post_one_datagram(endpoint, reply, ah);
	await_sent(endpoint, reply);
	must_succeed("ibv_destroy_ah", ibv_destroy_ah(ah));
}

static void exchange_datagrams(struct ud_side *ud, bool is_initiator, uint32_t len_bytes,
			       bool has_immediate, uint32_t max_sge)
{
	const struct side *side = ud->endpoint->side;
	struct datagram request = random_datagram(ud, len_bytes, has_immediate, max_sge);
	struct datagram reply = random_datagram(ud, len_bytes, !has_immediate, max_sge);

	buffer_reset(&ud->buffer, side->pd, side->access,
		     layout_footprint(shape_of(&request, is_initiator)) +
			     layout_footprint(shape_of(&reply, !is_initiator)));
	prepare_datagram(ud, &request, is_initiator);
	prepare_datagram(ud, &reply, !is_initiator);
	oob_barrier(&side->oob);
	if (is_initiator)
		send_request(ud, &request, &reply);
	else
		send_reply(ud->endpoint, &request, &reply);
}

const char *case_ud(const struct case_params *params)
{
	const struct side *side = params->side;
	const uint32_t sizes[] = { 0, 1, 2, 3, 4, 40, 101, side->mtu_bytes - 1, side->mtu_bytes };
	struct ud_side ud = ud_side_open(params, 1);

	for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++) {
		uint32_t len_bytes = MIN(sizes[i], side->options.size_bytes);

		for (int has_immediate = 0; has_immediate < 2; has_immediate++) {
			exchange_datagrams(&ud, params->is_initiator, len_bytes, has_immediate, 1);
			exchange_datagrams(&ud, params->is_initiator, len_bytes, has_immediate,
					   side->max_sge);
		}
	}
	ud_side_close(&ud);
	return NULL;
}

/* The datagrams are numbered from 0, so that a loss shows as a gap in the immediate data. */
static void prepare_burst(struct ud_side *ud, struct datagram *burst, bool is_sender)
{
	const struct side *side = ud->endpoint->side;
	size_t size_bytes = 0;

	for (uint32_t i = 0; i < BURST_DATAGRAMS; i++) {
		burst[i] = random_datagram(ud, side->mtu_bytes, true, 1);
		burst[i].number = i;
		size_bytes += layout_footprint(shape_of(&burst[i], is_sender));
	}
	buffer_reset(&ud->buffer, side->pd, side->access, size_bytes);
	for (uint32_t i = 0; i < BURST_DATAGRAMS; i++)
		prepare_datagram(ud, &burst[i], is_sender);
	oob_barrier(&side->oob);
}

static void send_burst(struct ud_side *ud, const struct datagram *burst)
{
	for (uint32_t i = 0; i < BURST_DATAGRAMS; i++)
		post_one_datagram(ud->endpoint, &burst[i], ud->ah);
	for (uint32_t i = 0; i < BURST_DATAGRAMS; i++)
		await_sent(ud->endpoint, &burst[i]);
}

/* The receiver polls during the first burst, and makes no call until the second has been sent. */
const char *case_ud_burst(const struct case_params *params)
{
	struct datagram *burst = must_exist("calloc", calloc(BURST_DATAGRAMS, sizeof(*burst)));
	struct ud_side ud = ud_side_open(params, BURST_DATAGRAMS);
	struct ibv_grh grh;

	for (int receiver_idles = 0; receiver_idles < 2; receiver_idles++) {
		prepare_burst(&ud, burst, params->is_initiator);
		if (params->is_initiator)
			send_burst(&ud, burst);
		if (receiver_idles)
			oob_barrier(&params->side->oob);
		for (uint32_t i = 0; !params->is_initiator && i < BURST_DATAGRAMS; i++)
			await_received(ud.endpoint, &burst[i], &grh);
	}
	ud_side_close(&ud);
	free(burst);
	return NULL;
}
