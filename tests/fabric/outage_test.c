/*
 * QPs and CQs fail. The tests reach the provider's QPs through its structures, and
 * stand in for the verbs that report events, so they run on any device.
 */
#include <poll.h>
#include <unistd.h>

#include "tests/harness/random.h"
/* The fixture comes later, because its a and b would be shadowed by parameters above. */
#include "fabric_prov/link/rc.h"
#include "tests/fabric/internals.h"
#include "tests/fabric/stream.h"

#define await(condition)                                                \
	do {                                                            \
		for (int ms = 0; ms < TIMEOUT_MS && !(condition); ms++) \
			usleep(1000);                                   \
		assert_true(condition);                                 \
	} while (0)

/* Return the QP that carries the messages of @side, or its hellos. The caller holds the lock. */
static struct ibv_qp *qp_of(const struct side *side, bool is_for_hellos)
{
	struct sf_link *link = link_of(side);
	const struct sf_rc *rc = (struct sf_rc *)link;

	if (is_for_hellos || link->domain->device->has_srd)
		return ((struct sf_ud *)link)->qp;
	return rc->peer_count && rc->peers[0] ? rc->peers[0]->qp : NULL;
}

static void fail_qp(const struct side *side, bool is_for_hellos)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	sf_lock(link_of(side)->domain);

	struct ibv_qp *qp = qp_of(side, is_for_hellos);
	int error = qp ? ibv_modify_qp(qp, &attr, IBV_QP_STATE) : 0;

	sf_unlock(link_of(side)->domain);
	ok(error);
}

/* A QP fails either after some more completions, or while the last failure is being repaired. */
static void stream_with_failures(uint64_t seed, int failure_count)
{
	open_both_sides();
	streams_start(random_next(&seed));
	for (int i = 0; i < failure_count; i++) {
		if (random_percent(&seed, 50))
			streams_run(random_between(&seed, 1, 40));
		else
			streams_run_for(random_below(&seed, 15000));
		fail_qp(random_percent(&seed, 50) ? &a : &b, random_percent(&seed, 30));
	}
	streams_finish();
	close_side(&a);
	close_side(&b);
}

static void transfers_happen_once_and_in_order_although_qps_fail(void **state)
{
	stream_with_failures(0, 6);
}

/* OUTAGE_SEEDS gives the number of seeds for a longer run. */
static void slow_transfers_happen_once_and_in_order_for_many_seeds(void **state)
{
	for (long seed = 1; seed <= strtol(getenv("OUTAGE_SEEDS") ?: "8", NULL, 0); seed++) {
		print_message("seed %ld\n", seed);
		stream_with_failures(seed, 12);
	}
}

/* The event that the progress thread of event_domain reads next. */
static struct ibv_async_event faked_event;
static struct sf_domain *_Atomic event_domain;
static _Thread_local bool has_faked_event;
static struct ibv_qp *_Atomic watched_qp; /* Its IBV_EVENT_QP_LAST_WQE_REACHED is withheld. */
static atomic_bool has_withheld_event, has_seen_last_wqe;

EXPORTED int poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
	struct sf_domain *domain = event_domain;
	int ready = REAL(poll)(fds, count, domain ? 0 : timeout_ms);

	for (nfds_t i = 0; domain && ready >= 0 && i < count; i++)
		if (pthread_equal(pthread_self(), domain->thread) &&
		    fds[i].fd == domain->verbs->async_fd && !fds[i].revents) {
			fds[i].revents = POLLIN;
			ready++;
		}
	return ready;
}

EXPORTED int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	struct sf_domain *domain = event_domain;

	has_faked_event = domain && pthread_equal(pthread_self(), domain->thread);
	if (has_faked_event) {
		*event = faked_event;
		event_domain = NULL;
		return 0;
	}

	int result = REAL_1_1(ibv_get_async_event)(context, event);

	if (result || event->event_type != IBV_EVENT_QP_LAST_WQE_REACHED)
		return result;
	has_seen_last_wqe = true;
	if (event->element.qp != watched_qp)
		return 0;
	REAL_1_1(ibv_ack_async_event)(event);
	has_withheld_event = true;
	errno = EAGAIN;
	return -1;
}

EXPORTED void ibv_ack_async_event(struct ibv_async_event *event)
{
	if (!has_faked_event)
		REAL_1_1(ibv_ack_async_event)(event);
}

EXPORTED int ibv_destroy_qp(struct ibv_qp *qp)
{
	if (qp == watched_qp)
		watched_qp = NULL;
	return REAL_1_1(ibv_destroy_qp)(qp);
}

static atomic_bool fails_before_rtr;

EXPORTED int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	if (mask & IBV_QP_AV && atomic_exchange(&fails_before_rtr, false))
		REAL_1_1(ibv_modify_qp)
	(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
	return REAL_1_1(ibv_modify_qp)(qp, attr, mask);
}

/* The device refuses the move with EINVAL, before any event has been read. SRD has no such move. */
static void a_qp_that_fails_during_the_first_connection_is_replaced(void **state)
{
	open_both_sides();
	fails_before_rtr = true;
	transfer_message(100);
	assert_int_equal(atomic_exchange(&fails_before_rtr, false),
			 link_of(&a)->domain->device->has_srd);
}

static void raise_event(const struct side *side, struct ibv_async_event event)
{
	faked_event = event;
	event_domain = link_of(side)->domain;
	sf_domain_wake_thread(link_of(side)->domain);
	await(!event_domain);
}

/*
 * EFA and older Soft-RoCE never send the event, so there the test checks only the transfer. The
 * pause is longer than the provider's wait on such a device.
 */
static void slow_qp_is_destroyed_only_after_its_last_wqe(void **state)
{
	has_seen_last_wqe = false;
	open_both_sides();
	transfer_message(1);
	fail_qp(&a, false);
	transfer_message(1);
	sf_lock(link_of(&a)->domain);
	watched_qp = has_seen_last_wqe ? qp_of(&a, false) : NULL;
	sf_unlock(link_of(&a)->domain);
	fail_qp(&a, false);
	ok(fi_inject(a.ep, a.bytes, 100, PEER));
	if (has_seen_last_wqe) {
		await(has_withheld_event);
		usleep(400000);
		assert_non_null(watched_qp);
		raise_event(&a, (struct ibv_async_event){ .element.qp = watched_qp,
							  .event_type =
								  IBV_EVENT_QP_LAST_WQE_REACHED });
		await(!watched_qp);
	}
	ok(fi_recv(b.ep, b.bytes, BUFFER_BYTES, NULL, FI_ADDR_UNSPEC, NULL));
	expect_completion(b.rx);
	expect_bytes(100);
}

/* EFA reports a QP in the error state as missing, and b cannot reset its QP while it is locked. */
static void slow_recovery_of_a_local_peer_is_waited_for(void **state)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	open_both_sides();
	transfer_message(1);
	sf_lock(link_of(&b)->domain);

	bool has_failed = ibv_modify_qp(qp_of(&b, true), &attr, IBV_QP_STATE) ||
			  fi_send(a.ep, a.bytes, 100, NULL, PEER, NULL);

	usleep(1000000);
	sf_unlock(link_of(&b)->domain);
	assert_false(has_failed);
	expect_completion(a.tx);
	ok(fi_recv(b.ep, b.bytes, BUFFER_BYTES, NULL, FI_ADDR_UNSPEC, NULL));
	expect_completion(b.rx);
	expect_bytes(100);
}

/* No receive is left to be flushed, so on EFA only a refused post shows b that its QP has failed.
 */
static void slow_failure_of_a_qp_without_receives_is_noticed(void **state)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	struct fi_cq_tagged_entry entry;
	int sent = 0;

	open_both_sides();
	transfer_message(1);
	sf_lock(link_of(&b)->domain);
	while (!fi_tsend(a.ep, NULL, 0, NULL, PEER, sent++, NULL) && sent <= SF_LINK_RECEIVES &&
	       fi_cq_sread(a.tx, &entry, 1, NULL, 200) == 1)
		continue;

	int error = ibv_modify_qp(qp_of(&b, false), &attr, IBV_QP_STATE);

	sf_unlock(link_of(&b)->domain);
	ok(error);
	expect_completion(a.tx);
	for (int i = 0; i < sent; i++) {
		ok(fi_trecv(b.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, UINT64_MAX, NULL));
		assert_int_equal(expect_completion(b.rx).tag, i);
	}
}

static bool are_datagram_receives_posted(const struct side *side)
{
	const struct sf_ud *ud = (struct sf_ud *)link_of(side);

	sf_lock(ud->link.domain);

	bool are_posted = !ud->failed_ns && ud->posted_count == ud->receives.count;

	sf_unlock(ud->link.domain);
	return are_posted;
}

/* While its domain is locked, b reposts nothing, so each send that completes has found a receive.
 */
static void slow_reconnections_lose_no_receive(void **state)
{
	struct fi_cq_tagged_entry entry;
	int sent = 0;

	open_both_sides();
	streams_start(0);
	for (int i = 0; i < 60; i++) {
		streams_run(20);
		fail_qp(i % 2 ? &a : &b, i % 5 == 0);
	}
	streams_finish();
	fail_qp(&b, false);
	for (int i = 0; i < 2; i++) {
		ok(fi_recv(b.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
		ok(fi_send(a.ep, NULL, 0, NULL, PEER, NULL));
		expect_completion(a.tx);
		expect_completion(b.rx);
	}
	await(are_datagram_receives_posted(&a) && are_datagram_receives_posted(&b));
	sf_lock(link_of(&b)->domain);
	while (sent < SF_RC_RECEIVES && !fi_send(a.ep, NULL, 0, NULL, PEER, NULL) &&
	       fi_cq_sread(a.tx, &entry, 1, NULL, TIMEOUT_MS) == 1)
		sent++;
	sf_unlock(link_of(&b)->domain);
	assert_int_equal(sent, SF_RC_RECEIVES);
}

static void a_cq_error_ends_every_operation_of_its_endpoint(void **state)
{
	open_both_sides();
	transfer_message(1);
	ok(fi_recv(a.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	ok(fi_send(a.ep, a.bytes, BUFFER_BYTES, NULL, PEER, NULL));
	raise_event(&a, (struct ibv_async_event){ .element.cq = link_of(&a)->cq,
						  .event_type = IBV_EVENT_CQ_ERR });
	expect_error(a.tx, FI_EIO, "a verbs request failed");
	expect_error(a.rx, FI_EIO, "a verbs request failed");
	assert_int_equal(fi_send(a.ep, NULL, 0, NULL, insert_address(&a, a.ep), NULL), -FI_EIO);
}

enum {
	LATE_PACKETS = 10
};

static const struct sf_link_callbacks *real_callbacks;
static struct {
	_Alignas(struct sf_header) char bytes[SF_LINK_SMALL_TX_BYTES];
	size_t len;
} late_packets[LATE_PACKETS];
static size_t late_count;

static void hold_packet(struct sf_link_peer *peer, const void *packet, size_t len)
{
	if (late_count == LATE_PACKETS || len > SF_LINK_SMALL_TX_BYTES) {
		real_callbacks->received(peer, packet, len);
		return;
	}
	memcpy(late_packets[late_count].bytes, packet, len);
	late_packets[late_count++].len = len;
}

static void release_packets(struct sf_link_peer *peer, struct sf_final_counts counts)
{
	real_callbacks->disconnected(peer, counts);
	for (; late_count; late_count--)
		real_callbacks->received(peer, late_packets[late_count - 1].bytes,
					 late_packets[late_count - 1].len);
}

static void a_closing_hello_that_overtakes_packets_loses_no_message(void **state)
{
	static struct sf_link_callbacks callbacks;

	open_both_sides();
	sf_lock(link_of(&b)->domain);
	real_callbacks = link_of(&b)->callbacks;
	callbacks = *real_callbacks;
	callbacks.received = hold_packet;
	callbacks.disconnected = release_packets;
	link_of(&b)->callbacks = &callbacks;
	sf_unlock(link_of(&b)->domain);
	for (int i = 0; i < LATE_PACKETS; i++)
		ok(fi_inject(a.ep, a.bytes + i, 1, PEER));
	close_side(&a);
	for (int i = 0; i < LATE_PACKETS; i++) {
		ok(fi_recv(b.ep, b.bytes + i, 1, NULL, FI_ADDR_UNSPEC, NULL));
		expect_completion(b.rx);
	}
	expect_bytes(LATE_PACKETS);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		fixture_test(transfers_happen_once_and_in_order_although_qps_fail),
		fixture_test(slow_transfers_happen_once_and_in_order_for_many_seeds),
		fixture_test(slow_qp_is_destroyed_only_after_its_last_wqe),
		fixture_test(slow_recovery_of_a_local_peer_is_waited_for),
		fixture_test(slow_failure_of_a_qp_without_receives_is_noticed),
		fixture_test(slow_reconnections_lose_no_receive),
		fixture_test(a_qp_that_fails_during_the_first_connection_is_replaced),
		fixture_test(a_cq_error_ends_every_operation_of_its_endpoint),
		fixture_test(a_closing_hello_that_overtakes_packets_loses_no_message),
	};

	return fixture_run(tests, COUNT(tests), argv + 1);
}
