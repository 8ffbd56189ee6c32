/*
 * A host that does not answer delays no other peer. The tests stand in for the verbs that wait for
 * ARP, and hold such a call until other transfers have completed. No packet goes to a dead host.
 */
#include <unistd.h>

#include "tests/fabric/internals.h"

enum {
	DEAD_HOSTS = 2,
	PEERS_PER_HOST = 64,
	/* A message of this length takes one large tx_entry on every device. */
	PACKET_BYTES = 4096,
	/* The GID of a dead host starts with this byte, which no unicast address does. */
	DEAD_PREFIX = 0xff,
};

enum call {
	NO_CALL,
	CREATE_AH,
	MOVE_TO_RTR
};

static _Atomic enum call next_timeout; /* The next such call of a times out. */
static struct ibv_context *_Atomic verbs_of_a;
static atomic_bool holds_calls;
static atomic_uint held_count;

static int wait_for_arp(void)
{
	held_count++;
	for (int ms = 0; ms < TIMEOUT_MS && holds_calls; ms++)
		usleep(1000);
	held_count--;
	return errno = ETIMEDOUT;
}

static bool times_out(const struct ibv_context *verbs, enum call call)
{
	return verbs == verbs_of_a && atomic_compare_exchange_strong(&next_timeout, &call, NO_CALL);
}

EXPORTED struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	if (attr->grh.dgid.raw[0] != DEAD_PREFIX && !times_out(pd->context, CREATE_AH))
		return REAL_1_1(ibv_create_ah)(pd, attr);
	wait_for_arp();
	return NULL;
}

EXPORTED int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	if (mask & IBV_QP_AV && times_out(qp->context, MOVE_TO_RTR))
		return wait_for_arp();
	return REAL_1_1(ibv_modify_qp)(qp, attr, mask);
}

static void await_held_calls(unsigned count)
{
	for (int ms = 0; ms < TIMEOUT_MS && held_count != count; ms++)
		usleep(1000);
	assert_int_equal(held_count, count);
}

static fi_addr_t insert_dead_peer(int host, int peer)
{
	struct sf_name name = link_of(&b)->name;
	fi_addr_t addr;

	name.gid[0] = DEAD_PREFIX;
	name.gid[1] = host;
	name.qpn += peer;
	assert_int_equal(fi_av_insert(a.av, &name, 1, &addr, 0, NULL), 1);
	return addr;
}

static void one_timeout_of_an_address_handle_does_not_end_a_peer(void **state)
{
	open_both_sides();
	verbs_of_a = link_of(&a)->domain->verbs;
	next_timeout = CREATE_AH;
	transfer_message(100);
	assert_int_equal(next_timeout, NO_CALL);
}

/* a connects to itself. An SRD QP has no such move, so on EFA nothing is held. */
static void a_move_to_rtr_that_times_out_delays_no_other_peer_and_is_repeated(void **state)
{
	open_both_sides();

	unsigned move_count = !link_of(&a)->domain->device->has_srd;

	verbs_of_a = link_of(&a)->domain->verbs;
	next_timeout = MOVE_TO_RTR;
	holds_calls = true;
	ok(fi_inject(a.ep, a.bytes, 1, insert_address(&a, a.ep)));
	await_held_calls(move_count);
	transfer_message(BUFFER_BYTES);
	assert_int_equal(held_count, move_count);
	holds_calls = false;
	ok(fi_recv(a.ep, b.bytes, 1, NULL, FI_ADDR_UNSPEC, NULL));
	expect_completion(a.rx);
	expect_bytes(1);
}

static const struct sf_link_ops *real_ops;
static struct sf_tx_entry *unanswered[SF_LINK_TX_ENTRIES];
static size_t unanswered_count;

/* A dead peer counts as connected, as if its host had died after the handshake. */
static void connect_at_once(struct sf_link *link, struct sf_link_peer *peer)
{
	real_ops->connect(link, peer);
	if (peer->name.gid[0] == DEAD_PREFIX)
		link->callbacks->connected(peer, 1);
}

static int send_or_hold(struct sf_link *link, struct sf_link_peer *peer, struct sf_tx_entry *entry,
			size_t len)
{
	if (peer->name.gid[0] != DEAD_PREFIX)
		return real_ops->send(link, peer, entry, len);
	unanswered[unanswered_count++] = entry;
	return 0;
}

static void dead_hosts_leave_the_lock_and_send_buffers_to_a_live_one(void **state)
{
	static struct sf_link_ops ops;

	open_both_sides();

	struct sf_link *link = link_of(&a);

	sf_lock(link->domain);
	real_ops = link->ops;
	ops = *real_ops;
	ops.connect = connect_at_once;
	ops.send = send_or_hold;
	link->ops = &ops;
	sf_unlock(link->domain);
	holds_calls = true;
	for (int i = 0; i < DEAD_HOSTS * PEERS_PER_HOST; i++) {
		fi_addr_t addr = insert_dead_peer(i / PEERS_PER_HOST, i);

		ok(fi_send(a.ep, a.bytes, PACKET_BYTES, NULL, addr, NULL));
		ok(fi_send(a.ep, a.bytes, PACKET_BYTES, NULL, addr, NULL));
	}
	await_held_calls(DEAD_HOSTS);
	transfer_message(PACKET_BYTES);
	transfer_message(100000);
	assert_int_equal(held_count, DEAD_HOSTS);
	holds_calls = false;
	sf_lock(link->domain);
	while (unanswered_count)
		link->callbacks->tx_completed(unanswered[--unanswered_count], SF_PEER_LOST);
	sf_unlock(link->domain);
	for (int i = 0; i < 2 * DEAD_HOSTS * PEERS_PER_HOST; i++)
		expect_error(a.tx, FI_ECONNABORTED, "stopped answering");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		fixture_test(one_timeout_of_an_address_handle_does_not_end_a_peer),
		fixture_test(a_move_to_rtr_that_times_out_delays_no_other_peer_and_is_repeated),
		fixture_test(dead_hosts_leave_the_lock_and_send_buffers_to_a_live_one),
	};

	return fixture_run(tests, COUNT(tests), argv + 1);
}
