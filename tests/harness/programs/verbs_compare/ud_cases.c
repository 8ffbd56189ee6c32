/* The UD cases: single datagrams with replies, and a burst. */
#include <endian.h>
#include <stdlib.h>
#include <sys/param.h>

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

struct station {
	struct endpoint *endpoint;
	struct buffer buffer;
	struct ibv_ah *ah;
	uint64_t random; /* in step on both sides */
};

static struct station station_open(const struct turn *turn, uint32_t depth)
{
	struct endpoint_config config = { .depth = depth, .datagram = true };
	struct ibv_ah_attr path = link_path_to_peer(turn->link);
	struct station station = { .endpoint = endpoint_open(turn->link, config),
				   .random = turn->seed };

	station.ah = must_exist("ibv_create_ah", ibv_create_ah(turn->link->pd, &path));
	return station;
}

static void station_close(struct station *station)
{
	channel_barrier(&station->endpoint->link->channel);
	endpoint_expect_idle(station->endpoint);
	endpoint_close(station->endpoint);
	must_succeed("ibv_destroy_ah", ibv_destroy_ah(station->ah));
	buffer_free(&station->buffer);
}

static void turn_to(const char *role, const struct datagram *datagram)
{
	fail_set_step("%s of UD SEND%s, size %u, %u SGEs, datagram %u", role,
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
static void prepare(struct station *station, struct datagram *datagram, bool is_sender)
{
	struct pattern data = pattern_from_seed(datagram->id);
	struct layout *layout = &datagram->layout;

	layout_place(layout, &station->buffer, shape_of(datagram, is_sender),
		     datagram->id + is_sender);
	if (is_sender) {
		layout_fill(layout, 0, datagram->len_bytes, data);
		return;
	}
	layout_fill(layout, 0, GRH_BYTES, layout->guard);
	layout_fill(layout, GRH_BYTES, datagram->len_bytes, pattern_inverse(data));
	layout_fill(layout, GRH_BYTES + datagram->len_bytes, datagram->spare_bytes, layout->guard);
	endpoint_post_receive(station->endpoint, datagram->id, layout);
}

static void post(struct endpoint *endpoint, const struct datagram *datagram, struct ibv_ah *ah)
{
	struct ibv_sge sges[LINK_MAX_SGE];
	struct ibv_send_wr wr = {
		.wr_id = datagram->id,
		.sg_list = sges,
		.num_sge = layout_sges(&datagram->layout, sges),
		.opcode = datagram->has_immediate ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.imm_data = htobe32(datagram->number),
		.wr.ud = { .ah = ah,
			   .remote_qpn = endpoint->peer_qpn,
			   .remote_qkey = ENDPOINT_QKEY },
	};

	turn_to("sender", datagram);
	endpoint_post_send(endpoint, &wr);
}

static void await_sent(struct endpoint *endpoint, const struct datagram *datagram)
{
	turn_to("sender", datagram);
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

	turn_to("receiver", datagram);
	wc = queue_expect(&endpoint->receives, endpoint->qp, datagram->id, IBV_WC_RECV);
	expect_immediate(&wc, datagram->has_immediate, datagram->number);
	expect_equal("byte_len", GRH_BYTES + datagram->len_bytes, wc.byte_len);
	expect_equal("src_qp", endpoint->peer_qpn, wc.src_qp);
	expect_equal("GRH in wc_flags", IBV_WC_GRH, wc.wc_flags & IBV_WC_GRH);

	layout_read(layout, grh, GRH_BYTES);
	grh_check(endpoint->link, grh, datagram->len_bytes, datagram->has_immediate);
	layout_check("data", layout, GRH_BYTES, datagram->len_bytes,
		     pattern_from_seed(datagram->id));
	layout_check("unused end of the receive", layout, GRH_BYTES + datagram->len_bytes,
		     datagram->spare_bytes, layout->guard);
	layout_check_guards(layout);
	return wc;
}

static struct datagram random_datagram(struct station *station, uint32_t len_bytes,
				       bool has_immediate, uint32_t max_sge)
{
	struct datagram datagram = { .len_bytes = len_bytes, .has_immediate = has_immediate };

	datagram.id = random_next(&station->random);
	datagram.number = random_next(&station->random);
	datagram.spare_bytes = random_between(&station->random, 0, 1) * GRH_BYTES;
	datagram.send_sges = random_between(&station->random, 1, max_sge);
	datagram.receive_sges = random_between(&station->random, 1, max_sge);
	return datagram;
}

static void ask(struct station *station, const struct datagram *request,
		const struct datagram *reply)
{
	struct ibv_grh grh;

	post(station->endpoint, request, station->ah);
	await_sent(station->endpoint, request);
	await_received(station->endpoint, reply, &grh);
}

/* The reply's path comes from the request's completion and header alone. */
static void answer(struct endpoint *endpoint, const struct datagram *request,
		   const struct datagram *reply)
{
	struct ibv_grh grh;
	struct ibv_wc wc = await_received(endpoint, request, &grh);
	struct ibv_ah *ah =
		must_exist("ibv_create_ah_from_wc",
			   ibv_create_ah_from_wc(endpoint->link->pd, &wc, &grh, LINK_PORT));

	post(endpoint, reply, ah);
	await_sent(endpoint, reply);
	must_succeed("ibv_destroy_ah", ibv_destroy_ah(ah));
}

static void exchange(struct station *station, bool leads, uint32_t len_bytes, bool has_immediate,
		     uint32_t max_sge)
{
	const struct link *link = station->endpoint->link;
	struct datagram request = random_datagram(station, len_bytes, has_immediate, max_sge);
	struct datagram reply = random_datagram(station, len_bytes, !has_immediate, max_sge);

	buffer_reset(&station->buffer, link,
		     layout_footprint(shape_of(&request, leads)) +
			     layout_footprint(shape_of(&reply, !leads)));
	prepare(station, &request, leads);
	prepare(station, &reply, !leads);
	channel_barrier(&link->channel);
	if (leads)
		ask(station, &request, &reply);
	else
		answer(station->endpoint, &request, &reply);
}

const char *case_ud(const struct turn *turn)
{
	const struct link *link = turn->link;
	const uint32_t sizes[] = { 0, 1, 2, 3, 4, 40, 101, link->mtu_bytes - 1, link->mtu_bytes };
	struct station station = station_open(turn, 1);

	for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++) {
		uint32_t len_bytes = MIN(sizes[i], link->options.size_bytes);

		for (int has_immediate = 0; has_immediate < 2; has_immediate++) {
			exchange(&station, turn->leads, len_bytes, has_immediate, 1);
			exchange(&station, turn->leads, len_bytes, has_immediate, link->max_sge);
		}
	}
	station_close(&station);
	return NULL;
}

/* The datagrams are numbered from 0, so that a loss shows as a gap in the immediate data. */
static void prepare_burst(struct station *station, struct datagram *burst, bool is_sender)
{
	const struct link *link = station->endpoint->link;
	size_t size_bytes = 0;

	for (uint32_t i = 0; i < BURST_DATAGRAMS; i++) {
		burst[i] = random_datagram(station, link->mtu_bytes, true, 1);
		burst[i].number = i;
		size_bytes += layout_footprint(shape_of(&burst[i], is_sender));
	}
	buffer_reset(&station->buffer, link, size_bytes);
	for (uint32_t i = 0; i < BURST_DATAGRAMS; i++)
		prepare(station, &burst[i], is_sender);
	channel_barrier(&link->channel);
}

static void send_burst(struct station *station, const struct datagram *burst)
{
	for (uint32_t i = 0; i < BURST_DATAGRAMS; i++)
		post(station->endpoint, &burst[i], station->ah);
	for (uint32_t i = 0; i < BURST_DATAGRAMS; i++)
		await_sent(station->endpoint, &burst[i]);
}

/* The receiver polls during the first burst, and makes no call until the second has been sent. */
const char *case_ud_burst(const struct turn *turn)
{
	struct datagram *burst = must_alloc(BURST_DATAGRAMS, sizeof(*burst));
	struct station station = station_open(turn, BURST_DATAGRAMS);
	struct ibv_grh grh;

	for (int receiver_idles = 0; receiver_idles < 2; receiver_idles++) {
		prepare_burst(&station, burst, turn->leads);
		if (turn->leads)
			send_burst(&station, burst);
		if (receiver_idles)
			channel_barrier(&turn->link->channel);
		for (uint32_t i = 0; !turn->leads && i < BURST_DATAGRAMS; i++)
			await_received(station.endpoint, &burst[i], &grh);
	}
	station_close(&station);
	free(burst);
	return NULL;
}
