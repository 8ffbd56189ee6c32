#include "softnic/daemon/teardown.h"

#include <stdlib.h>

#include "softnic/core/cm/exchange.h"
#include "softnic/host/relay_packet.h"
#include "softnic/host/udp_socket.h"
#include "softnic/link/udp/cmsg.h"
#include "softnic/os/clock.h"
#include "wire/bytes.h"
#include "wire/icrc.h"

#define REFILL_NS (2 * SN_MS_NS)

enum {
	CONNECTIONS_PER_REFILL = 64
};

/* An rdma_cm connection whose device has gone, and whose peer is on another host. */
struct connection {
	struct sn_list node;
	uint32_t local_id;
	struct sn_route route;
	struct sn_teardown_mads teardown_mads;
	unsigned int retries_left;
	bool was_paced;
	uint64_t resend_at_ns;
};

static struct connection *first_connection(const struct sn_list *list)
{
	return sn_list_is_empty(list) ? NULL : sn_container_of(list->next, struct connection, node);
}

void sn_teardown_init(struct sn_teardown *teardown, const struct sn_reuseport *reuseport)
{
	teardown->reuseport = reuseport;
	sn_list_init(&teardown->ready);
	sn_list_init(&teardown->waiting);
}

static void send_by(int fd, const struct sn_route *route, const struct sn_relay *packet)
{
	struct sn_tx_msghdr tx_msghdr = { .data = { (void *)packet->packet, packet->len_bytes } };
	struct msghdr header;

	sn_tx_msghdr_fill(&tx_msghdr, &header, route, packet->ip_udp.dst_port, 0);
	sendmsg(fd, &header, MSG_DONTWAIT);
}

void sn_teardown_send(const struct sn_reuseport *reuseport, const struct sn_route *route,
		      const struct sn_relay *packet)
{
	/* Only a socket that is bound to an interface keeps an IPv6 packet on it. */
	int fd = sn_addr_is_ipv4(&route->dst) ? -1 : sn_socket_open_on_interface(route->ifindex);

	if (fd < 0) {
		send_by(reuseport->sockets[0], route, packet);
		return;
	}

	struct sn_relay resealed = *packet;

	resealed.ip_udp.src_port = sn_socket_port(fd);
	sn_icrc_seal(&resealed.ip_udp, resealed.packet, resealed.len_bytes);
	send_by(fd, route, &resealed);
	sn_close(&fd);
}

static void send_teardown_mads(const struct sn_reuseport *reuseport, const struct sn_route *route,
			       const struct sn_teardown_mads *teardown_mads)
{
	struct sn_packet header = sn_cm_packet(SN_DAEMON_PSN);
	struct sn_relay packet;

	for (size_t i = 0; i < sn_teardown_mad_count(teardown_mads); i++) {
		sn_relay_build(reuseport->port, route, &header, teardown_mads->messages[i],
			       &packet);
		sn_teardown_send(reuseport, route, &packet);
	}
}

static bool ends_in_dreq(const struct sn_teardown_mads *teardown_mads)
{
	size_t last = sn_teardown_mad_count(teardown_mads) - 1;

	return sn_get16(teardown_mads->messages[last] + SN_MAD_KIND_AT) == SN_CM_DREQ;
}

static void free_connection(struct sn_teardown *teardown, struct connection *connection)
{
	teardown->paced_count -= connection->was_paced;
	sn_map_remove(&teardown->by_id, connection->local_id);
	sn_list_remove(&connection->node);
	free(connection);
}

/* Send the MADs of the first ready connection. Returns false if there is none, or no credit. */
static bool send_next_connection(struct sn_teardown *teardown, uint64_t now_ns)
{
	struct connection *connection = first_connection(&teardown->ready);

	if (now_ns >= teardown->refill_at_ns) {
		teardown->refill_at_ns = now_ns + REFILL_NS;
		teardown->credits = CONNECTIONS_PER_REFILL;
	}
	if (!connection || !teardown->credits)
		return false;
	teardown->credits--;
	send_teardown_mads(teardown->reuseport, &connection->route, &connection->teardown_mads);
	if (!connection->retries_left--) {
		free_connection(teardown, connection);
		return true;
	}
	connection->resend_at_ns = now_ns + sn_timeout_ns(SN_CM_RESPONSE_TIMEOUT);
	sn_list_remove(&connection->node);
	sn_list_append(&teardown->waiting, &connection->node);
	return true;
}

void sn_teardown_add(struct sn_teardown *teardown, const struct sn_record *record)
{
	const struct sn_teardown_mads *teardown_mads = sn_record_teardown(record);

	if (!teardown_mads->count)
		return;

	struct connection *connection = malloc(sizeof(*connection));

	if (!connection || sn_map_get(&teardown->by_id, record->local_id) ||
	    sn_map_put(&teardown->by_id, record->local_id, connection)) {
		free(connection);
		send_teardown_mads(teardown->reuseport, &record->route, teardown_mads);
		return;
	}
	*connection =
		(struct connection){ .local_id = record->local_id,
				     .route = record->route,
				     .teardown_mads = *teardown_mads,
				     .retries_left =
					     ends_in_dreq(teardown_mads) ? SN_CM_MAX_RETRIES : 0 };
	sn_list_init(&connection->node);

	bool is_next = sn_list_is_empty(&teardown->ready);

	sn_list_append(&teardown->ready, &connection->node);
	if (is_next && send_next_connection(teardown, sn_clock_ns()))
		return;
	connection->was_paced = true;
	teardown->paced_count++;
}

bool sn_teardown_handle_drep(struct sn_teardown *teardown, const struct sn_cm_message *message,
			     const struct in6_addr *sender)
{
	struct connection *connection = sn_map_get(&teardown->by_id, message->remote_id);

	if (!connection || message->kind != SN_CM_DREP ||
	    !sn_addr_equal(sender, &connection->route.dst))
		return false;
	free_connection(teardown, connection);
	return true;
}

uint64_t sn_teardown_send_due(struct sn_teardown *teardown)
{
	uint64_t now_ns = sn_clock_ns();
	struct connection *oldest;

	while ((oldest = first_connection(&teardown->waiting)) && oldest->resend_at_ns <= now_ns) {
		sn_list_remove(&oldest->node);
		sn_list_append(&teardown->ready, &oldest->node);
	}
	while (send_next_connection(teardown, now_ns))
		;
	if (!sn_list_is_empty(&teardown->ready))
		return teardown->refill_at_ns;
	oldest = first_connection(&teardown->waiting);
	return oldest ? oldest->resend_at_ns : SN_NEVER;
}

void sn_teardown_clear(struct sn_teardown *teardown)
{
	sn_list_for_each(node, &teardown->ready)
		free_connection(teardown, sn_container_of(node, struct connection, node));
	sn_list_for_each(node, &teardown->waiting)
		free_connection(teardown, sn_container_of(node, struct connection, node));
}
