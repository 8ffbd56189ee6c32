#include "tests/harness/sim/cm.h"

#include <arpa/inet.h>

static struct cm_id *id_of(struct sn_cm_id *core)
{
	return sn_container_of(core, struct cm_id, core);
}

static void record_event(struct sn_cm_id *core, enum sn_cm_event_type type, int status,
			 const struct sn_cm_message *cause)
{
	struct cm_id *id = id_of(core);

	require(id->event_count < SN_ARRAY_SIZE(id->events), "an id has too many events");
	id->events[id->event_count++] =
		(struct cm_event){ type, status, core->nic->now_ns,
				   cause ? *cause : (struct sn_cm_message){ 0 } };
}

static int create_request_id(struct sn_cm_id *listener, struct sn_cm_id **id)
{
	struct cm_fabric *fabric = id_of(listener)->fabric;
	struct sim_node *node = sn_container_of(listener->nic, struct sim_node, nic);

	if (fabric->spawn_err)
		return fabric->spawn_err;
	fabric->server = cm_id_new(fabric, node - fabric->sim->nodes, listener->space);
	*id = &fabric->server->core;
	return 0;
}

static unsigned int count_copies(struct sim_cm_filter *filter, const struct sn_packet *packet)
{
	struct cm_fabric *fabric = sn_container_of(filter, struct cm_fabric, filter);
	struct sn_cm_message message;

	assert_null(sn_cm_parse(&message, packet));
	fabric->last[message.kind] = message;

	unsigned int earlier = fabric->sent[message.kind]++;

	return earlier < fabric->to_lose[message.kind] ? 0 : 1 + fabric->to_repeat[message.kind];
}

struct cm_fabric *cm_fabric_new(struct sim *sim)
{
	struct cm_fabric *fabric = must_alloc(sizeof(*fabric));

	fabric->sim = sim;
	fabric->filter.count_copies = count_copies;
	sim->cm_filter = &fabric->filter;
	for_each_row(node, sim->nodes)
		node->nic.cm.guid = 0x1000 + (node - sim->nodes);
	return fabric;
}

static void assert_all_free(struct sn_registry *registry)
{
	sn_registry_for_each(record, registry) {
		assert_int_equal(record->local_id | record->flags, 0);
		assert_int_equal(sn_record_teardown(record)->count, 0);
	}
}

void cm_fabric_free(struct cm_fabric *fabric)
{
	for (unsigned int i = 0; i < fabric->id_count; i++) {
		cm_destroy(fabric->ids[i]);
		free(fabric->ids[i]);
	}
	for_each_row(node, fabric->sim->nodes) {
		struct sn_cm *cm = &node->nic.cm;

		assert_int_equal(cm->ids.count + cm->timers.count, 0);
		if (cm->registry)
			assert_all_free(cm->registry);
		free(cm->registry);
	}
	fabric->sim->cm_filter = NULL;
	free(fabric);
}

int cm_setup(void **state)
{
	*state = cm_fabric_new(sim_new(1));
	return 0;
}

int cm_teardown(void **state)
{
	struct cm_fabric *fabric = *state;
	void *sim = fabric->sim;

	for (unsigned int i = 0; i < fabric->id_count; i++)
		assert_no_event(fabric->ids[i]);
	cm_fabric_free(fabric);
	return sim_teardown(&sim);
}

struct cm_fabric *cm_restart(void **state)
{
	cm_teardown(state);
	cm_setup(state);
	return *state;
}

struct sn_cm_address cm_address(const char *ip, uint16_t port)
{
	struct sn_cm_address address = { .family = strchr(ip, ':') ? AF_INET6 : AF_INET,
					 .port = port };

	assert_int_equal(inet_pton(address.family, ip, &address.ip), 1);
	if (address.family == AF_INET)
		address.ip = sn_addr_from_ipv4(&address.ip);
	return address;
}

struct cm_id *cm_id_new(struct cm_fabric *fabric, unsigned int node, enum sn_port_space space)
{
	static const struct sn_cm_id_ops ops = { record_event, create_request_id };
	struct sn_nic *nic = &fabric->sim->nodes[node].nic;

	require(fabric->id_count < CM_MAX_IDS, "too many ids");
	/* A registry has megabytes, so only a node that uses one gets it. */
	if (!nic->cm.registry)
		nic->cm.registry = must_alloc(sizeof(*nic->cm.registry));

	struct cm_id *id = must_alloc(sizeof(*id));

	id->fabric = fabric;
	fabric->ids[fabric->id_count++] = id;
	assert_int_equal(sn_cm_id_init(&id->core, nic, space, &ops), 0);
	return id;
}

void cm_destroy(struct cm_id *id)
{
	if (!id->destroyed)
		sn_cm_id_free(&id->core);
	id->destroyed = true;
}

int cm_bind(struct cm_id *id, const char *ip, uint16_t port)
{
	struct sn_cm_address address = cm_address(ip, port);

	return sn_cm_bind(&id->core, &address);
}

void cm_resolve(struct cm_id *id, const char *ip, uint16_t port)
{
	struct sn_cm_address none = { 0 }, dst = cm_address(ip, port);

	assert_int_equal(sn_cm_resolve_address(&id->core, &none, &dst, SN_SECOND_NS), 0);
	assert_event(id, ADDR_RESOLVED, 0);
	assert_int_equal(sn_cm_resolve_route(&id->core), 0);
	assert_event(id, ROUTE_RESOLVED, 0);
}

void cm_deliver(struct cm_fabric *fabric)
{
	sim_run_for(fabric->sim, SN_MS_NS);
}

void cm_prepare(struct cm_fabric *fabric, enum sn_port_space space)
{
	fabric->listener = cm_id_new(fabric, 1, space);
	assert_int_equal(cm_bind(fabric->listener, "::", CM_PORT), 0);
	assert_int_equal(sn_cm_listen(&fabric->listener->core), 0);
	fabric->client = cm_id_new(fabric, 0, space);
	cm_resolve(fabric->client, "192.0.2.2", CM_PORT);
}

void cm_connect(struct cm_fabric *fabric)
{
	struct sn_cm_message param = { .qpn = CM_CLIENT_QPN };

	assert_int_equal(sn_cm_connect(&fabric->client->core, &param), 0);
	cm_deliver(fabric);
}

void cm_accept(struct cm_fabric *fabric)
{
	struct sn_cm_message param = { .qpn = CM_SERVER_QPN };

	assert_int_equal(sn_cm_accept(&fabric->server->core, &param), 0);
	cm_deliver(fabric);
}

void cm_establish(struct cm_fabric *fabric)
{
	assert_int_equal(sn_cm_establish(&fabric->client->core), 0);
	cm_deliver(fabric);
}

void cm_disconnect(struct cm_id *id)
{
	assert_int_equal(sn_cm_disconnect(&id->core), 0);
	cm_deliver(id->fabric);
}

void cm_bring_to(struct cm_fabric *fabric, enum sn_cm_state state)
{
	cm_prepare(fabric, SN_SPACE_TCP);
	cm_connect(fabric);
	assert_event(fabric->server, CONNECT_REQUEST, 0);
	if (state == SN_CM_REQ_SENT)
		return;
	cm_accept(fabric);
	assert_event(fabric->client, CONNECT_RESPONSE, 0);
	if (state == SN_CM_REP_RECEIVED)
		return;
	cm_establish(fabric);
	assert_event(fabric->server, ESTABLISHED, 0);
}

const struct cm_event *cm_expect_event(struct cm_id *id, enum sn_cm_event_type type, int status,
				       const char *file, int line)
{
	require(id && id->events_read < id->event_count, "%s:%d: no event", file, line);

	const struct cm_event *event = &id->events[id->events_read++];

	require(event->type == type && event->status == status,
		"%s:%d: the event is %d with status %d, not %d with %d", file, line, event->type,
		event->status, type, status);
	return event;
}

void cm_inject_packet(struct cm_fabric *fabric, unsigned int from, unsigned int to,
		      const struct sn_packet *packet)
{
	struct sim_node *nodes = fabric->sim->nodes;
	struct sn_ip_udp_info ip_udp = { .src = nodes[from].gids.gids[SIM_IPV4].addr,
					 .dst = nodes[to].gids.gids[SIM_IPV4].addr,
					 .dst_port = SN_ROCE_PORT };
	uint8_t bytes[SN_MAX_PACKET_BYTES];

	sim_inject_bytes(&nodes[to], ip_udp, bytes, sim_forge(bytes, &ip_udp, packet));
	cm_deliver(fabric);
}

void cm_inject(struct cm_fabric *fabric, unsigned int from, unsigned int to,
	       const struct sn_cm_message *message)
{
	struct sn_packet packet = sn_cm_packet(0);
	uint8_t mad[SN_MAD_BYTES];

	sn_cm_encode(mad, message);
	packet.payload = mad;
	packet.encap = sn_gids_are_ib(&fabric->sim->nodes[from].gids) ? SN_ENCAP_IB : 0;
	cm_inject_packet(fabric, from, to, &packet);
}
