/*
 * Failover. A cluster's hosts often have two NICs, on two separate networks that are called rails.
 * A QP belongs to one NIC, so it is the program that must move its traffic when a cable is pulled.
 *
 *   It learns of its own cable from IBV_EVENT_PORT_ERR. It learns of any other only when a request
 *   has used up its retries.
 *
 *   It cannot know whether that request arrived. So it sends the block again on the other rail, and
 *   the receiver tells a repeat by the block's number.
 *
 *   A QP in ERR stays there, so moving back takes a new connection.
 *
 * The sender ends once it has left rail 0 and come back. Without operands, one process plays both
 * ends, on DEVICE and the device after it.
 *
 * Build: cc -o failover failover.c common.c -libverbs -lrdmacm -pthread
 * Run:   softnic run --devices 2 -- ./failover [-d DEVICE] [-g GID_INDEX]
 *        or in a lab, ./failover receive on h2, and ./failover send h2 h2-1 on h1
 *        Then pull a cable and plug it in again, with: softnic link softnic0 down|up
 */
#include "common.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

enum {
	RAILS = 2,
	SERVICE = 18520,
	BLOCK_INTERVAL_MS = 100,
	MAX_BLOCKS = TIMEOUT_MS / BLOCK_INTERVAL_MS,
	BLOCKS_AFTER_RETURN = 2,
	RESOLVE_TIMEOUT_MS = 1000,
	ACK_TIMEOUT = 14, /* 4.096 us * 2^14, or 67 ms for each of 8 tries */
};

struct block {
	uint32_t number; /* in network byte order */
	uint8_t is_last;
	uint8_t data[251];
};

/* One end of the connection over one rail. */
struct rail {
	struct rdma_cm_id *id; /* NULL while there is no connection, and no attempt at one */
	struct ibv_mr *mr;
	struct block block;
	/* Only the sender uses these. */
	struct sockaddr_storage peer;
	struct ibv_context *context; /* NULL until rdma_cm has chosen the device */
	bool is_connected;
	bool is_port_down;
};

struct host {
	struct rdma_event_channel *channel;
	struct rail rails[RAILS];
};

static uint8_t expected_byte(uint32_t number, size_t at)
{
	return number * 7 + at;
}

/* Takes the next event, if there is one. Its private data is cut down to *@first_byte. */
static bool take_event(struct host *host, struct rdma_cm_event *copy, uint8_t *first_byte)
{
	struct rdma_cm_event *event;

	if (!is_readable(host->channel->fd, 0) || rdma_get_cm_event(host->channel, &event))
		return false;
	*copy = *event;
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		*first_byte = *(const uint8_t *)event->param.conn.private_data;
	rdma_ack_cm_event(event);
	return true;
}

/* librdmacm supplies the protection domain and the CQs. */
static void create_qp(struct rail *rail)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};

	require(!rdma_create_qp(rail->id, NULL, &attr), "cannot create a queue pair");
	rail->mr =
		ibv_reg_mr(rail->id->pd, &rail->block, sizeof(rail->block), IBV_ACCESS_LOCAL_WRITE);
	require(rail->mr, "cannot register memory");
}

static void close_rail(struct rail *rail)
{
	if (rail->mr) {
		rdma_destroy_qp(rail->id);
		ibv_dereg_mr(rail->mr);
	}
	if (rail->id)
		rdma_destroy_id(rail->id);
	rail->id = NULL;
	rail->mr = NULL;
	rail->is_connected = false;
}

static void close_host(struct host *host)
{
	for (int i = 0; i < RAILS; i++)
		close_rail(&host->rails[i]);
	rdma_destroy_event_channel(host->channel);
}

/* The receiver needs to know nothing of cables. It accepts whichever rail the sender connects. */

struct receiver {
	struct host host;
	struct rdma_cm_id *listener;
	bool has_block[MAX_BLOCKS];
	uint32_t count, repeats;
	uint32_t total; /* 0 until the last block has come */
};

static void post_receive(struct rail *rail)
{
	struct ibv_sge sge = { (uintptr_t)&rail->block, sizeof(rail->block), rail->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *refused;

	require(!ibv_post_recv(rail->id->qp, &wr, &refused), "cannot post a receive");
}

static void receive_block(struct receiver *receiver, struct rail *rail)
{
	struct ibv_wc wc;

	if (!rail->id || ibv_poll_cq(rail->id->recv_cq, 1, &wc) != 1 || wc.status != IBV_WC_SUCCESS)
		return;

	uint32_t number = ntohl(rail->block.number);

	require(number < MAX_BLOCKS, "a block has a wrong number");
	for (size_t at = 0; at < sizeof(rail->block.data); at++)
		require(rail->block.data[at] == expected_byte(number, at),
			"a block has wrong data");
	++*(receiver->has_block[number] ? &receiver->repeats : &receiver->count);
	receiver->has_block[number] = true;
	if (rail->block.is_last)
		receiver->total = number + 1;
	post_receive(rail);
}

/* The old connection's DREQ was lost with its cable, so a new request is the first sign of its end.
 */
static void accept_rail(struct receiver *receiver, struct rdma_cm_id *id, uint8_t index)
{
	struct rail *rail = &receiver->host.rails[index % RAILS];

	receive_block(receiver, rail);
	close_rail(rail);
	rail->id = id;
	create_qp(rail);
	post_receive(rail);
	require(!rdma_accept(id, &(struct rdma_conn_param){ .rnr_retry_count = 7 }),
		"cannot accept");
}

static void start_receiver(struct receiver *receiver, uint16_t service)
{
	struct sockaddr_in6 any = { .sin6_family = AF_INET6, .sin6_port = htons(service) };

	receiver->host.channel = rdma_create_event_channel();
	require(receiver->host.channel, "no RDMA device; start this with 'softnic run --'");
	require(!rdma_create_id(receiver->host.channel, &receiver->listener, NULL, RDMA_PS_TCP) &&
			!rdma_set_option(receiver->listener, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY,
					 &(int){ 0 }, sizeof(int)) &&
			!rdma_bind_addr(receiver->listener, (struct sockaddr *)&any) &&
			!rdma_listen(receiver->listener, RAILS),
		"cannot listen");
}

static void *run_receiver(void *arg)
{
	struct receiver *receiver = arg;
	double deadline_ms = now_ms() + 2 * TIMEOUT_MS;

	for (bool has_ended = false; !has_ended; usleep(1000)) {
		struct rdma_cm_event event = { .event = RDMA_CM_EVENT_ESTABLISHED };
		uint8_t index = 0;

		require(now_ms() < deadline_ms, "the sender did not finish");
		if (take_event(&receiver->host, &event, &index) &&
		    event.event == RDMA_CM_EVENT_CONNECT_REQUEST)
			accept_rail(receiver, event.id, index);
		for (int i = 0; i < RAILS; i++)
			receive_block(receiver, &receiver->host.rails[i]);
		has_ended = receiver->total && event.event == RDMA_CM_EVENT_DISCONNECTED;
	}
	require(receiver->count == receiver->total, "a block is missing");
	printf("Receiver: all %u blocks are right, and %u came twice.\n", receiver->count,
	       receiver->repeats);
	rdma_destroy_id(receiver->listener);
	close_host(&receiver->host);
	return NULL;
}

/* The sender keeps both rails connected, without ever blocking on one. */

static void start_connecting(struct host *sender, struct rail *rail)
{
	require(!rdma_create_id(sender->channel, &rail->id, rail, RDMA_PS_TCP) &&
			!rdma_set_option(rail->id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT,
					 &(uint8_t){ ACK_TIMEOUT }, sizeof(uint8_t)) &&
			!rdma_resolve_addr(rail->id, NULL, (struct sockaddr *)&rail->peer,
					   RESOLVE_TIMEOUT_MS),
		"cannot start to connect");
}

static void handle_cm_event(struct host *sender, const struct rdma_cm_event *event)
{
	struct rail *rail = event->id->context;
	uint8_t index = rail - sender->rails;
	struct rdma_conn_param param = { .private_data = &index,
					 .private_data_len = 1,
					 .retry_count = 7,
					 .rnr_retry_count = 7 };

	if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED) {
		rail->context = rail->id->verbs;
		require(!rdma_resolve_route(rail->id, RESOLVE_TIMEOUT_MS),
			"cannot resolve a route");
	} else if (event->event == RDMA_CM_EVENT_ROUTE_RESOLVED) {
		create_qp(rail);
		require(!rdma_connect(rail->id, &param), "cannot connect");
	} else if (event->event == RDMA_CM_EVENT_ESTABLISHED) {
		rail->is_connected = true;
		printf("Sender: rail %u is connected, on %s.\n", index,
		       rail->context->device->name);
	} else {
		close_rail(rail);
	}
}

static void handle_port_event(struct rail *rail)
{
	struct ibv_async_event event;

	if (!rail->context || !is_readable(rail->context->async_fd, 0) ||
	    ibv_get_async_event(rail->context, &event))
		return;
	ibv_ack_async_event(&event);
	if (event.event_type != IBV_EVENT_PORT_ERR && event.event_type != IBV_EVENT_PORT_ACTIVE)
		return;
	printf("Sender: %s got the event \"%s\".\n", rail->context->device->name,
	       ibv_event_type_str(event.event_type));
	rail->is_port_down = event.event_type == IBV_EVENT_PORT_ERR;
	if (rail->is_port_down)
		close_rail(rail);
}

static void handle_events(struct host *sender)
{
	struct rdma_cm_event event;
	uint8_t unused;

	for (int i = 0; i < RAILS; i++)
		handle_port_event(&sender->rails[i]);
	while (take_event(sender, &event, &unused))
		handle_cm_event(sender, &event);
	usleep(1000);
}

/* Reconnects each rail whose port is up, and handles events until the next block is due. */
static void maintain_rails(struct host *sender)
{
	for (struct rail *rail = sender->rails; rail < sender->rails + RAILS; rail++)
		if (!rail->id && !rail->is_port_down)
			start_connecting(sender, rail);
	for (double until_ms = now_ms() + BLOCK_INTERVAL_MS; now_ms() < until_ms;)
		handle_events(sender);
}

/* Returns whether the receiver has acknowledged the block. Otherwise the rail is closed. */
static bool send_block(struct host *sender, struct rail *rail, uint32_t number, bool is_last)
{
	struct ibv_sge sge = { (uintptr_t)&rail->block, sizeof(rail->block), rail->mr->lkey };
	struct ibv_send_wr *refused, wr = { .opcode = IBV_WR_SEND,
					    .send_flags = IBV_SEND_SIGNALED,
					    .sg_list = &sge,
					    .num_sge = 1 };
	struct ibv_wc wc = { .status = IBV_WC_WR_FLUSH_ERR };

	rail->block = (struct block){ .number = htonl(number), .is_last = is_last };
	for (size_t at = 0; at < sizeof(rail->block.data); at++)
		rail->block.data[at] = expected_byte(number, at);
	require(!ibv_post_send(rail->id->qp, &wr, &refused), "cannot post a send");
	while (rail->is_connected && !ibv_poll_cq(rail->id->send_cq, 1, &wc))
		handle_events(sender);
	if (wc.status == IBV_WC_SUCCESS)
		return true;
	if (rail->is_connected)
		printf("Sender: block %u ended in \"%s\".\n", number, ibv_wc_status_str(wc.status));
	close_rail(rail);
	return false;
}

static void run_sender(struct host *sender)
{
	double deadline_ms = now_ms() + TIMEOUT_MS;
	struct rail *first = &sender->rails[0], *second = &sender->rails[1], *used = NULL;
	uint32_t number = 0, last_number = MAX_BLOCKS;

	sender->channel = rdma_create_event_channel();
	require(sender->channel, "no RDMA device; start this with 'softnic run --'");
	while (!first->is_connected || !second->is_connected) {
		require(now_ms() < deadline_ms, "cannot connect both rails");
		maintain_rails(sender);
	}
	while (number <= last_number) {
		struct rail *rail = first->is_connected ? first : second;

		require(now_ms() < deadline_ms, "rail 0 did not fail and come back within 30 s");
		if (rail->is_connected && rail != used) {
			printf("Sender: from block %u on, the data takes rail %d.\n", number,
			       rail == second);
			if (used == second)
				last_number = number + BLOCKS_AFTER_RETURN - 1;
			used = rail;
		}
		if (rail->is_connected && send_block(sender, rail, number, number == last_number))
			number++;
		maintain_rails(sender);
	}
	printf("Sender: all %u blocks are acknowledged.\n", number);
	close_host(sender);
}

static void look_up_peer(struct rail *rail, const char *name, uint16_t service)
{
	struct addrinfo *found;
	char port[8];

	snprintf(port, sizeof(port), "%u", service);
	require(!getaddrinfo(name, port, NULL, &found), "cannot find a host of that name");
	memcpy(&rail->peer, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
}

/* Makes the addresses of the chosen device and of the next one the sender's peers. */
static void look_up_own_addresses(struct host *sender, struct options options, uint16_t service)
{
	struct ibv_device **devices = ibv_get_device_list(NULL), **device = devices;

	while (device && *device && options.device && strcmp((*device)->name, options.device) != 0)
		device++;
	require(device && device[0] && device[1],
		"two devices are needed; start this with 'softnic run --devices 2 --'");
	for (int i = 0; i < RAILS; i++) {
		struct ibv_context *context = ibv_open_device(device[i]);
		char name[INET6_ADDRSTRLEN];
		union ibv_gid gid;

		require(context && !ibv_query_gid(context, PORT, options.gid_index, &gid) &&
				gid.global.interface_id,
			"the device has no GID at that index; ibv_devinfo -v lists them");
		if (IN6_IS_ADDR_V4MAPPED((struct in6_addr *)&gid))
			inet_ntop(AF_INET, gid.raw + 12, name, sizeof(name));
		else
			inet_ntop(AF_INET6, gid.raw, name, sizeof(name));
		look_up_peer(&sender->rails[i], name, service);
		ibv_close_device(context);
	}
	ibv_free_device_list(devices);
}

int main(int argc, char **argv)
{
	bool only_receives = argc == 2 && !strcmp(argv[1], "receive");
	bool only_sends = argc == 2 + RAILS && !strcmp(argv[1], "send");
	struct options options = start_lesson(only_receives || only_sends ? 1 : argc, argv);
	static struct receiver receiver;
	static struct host sender;
	pthread_t thread;

	if (only_receives) {
		start_receiver(&receiver, SERVICE);
		run_receiver(&receiver);
	} else if (only_sends) {
		for (int i = 0; i < RAILS; i++)
			look_up_peer(&sender.rails[i], argv[2 + i], SERVICE);
		run_sender(&sender);
	} else {
		start_receiver(&receiver, 0);
		look_up_own_addresses(&sender, options,
				      ntohs(rdma_get_src_port(receiver.listener)));
		require(!pthread_create(&thread, NULL, run_receiver, &receiver),
			"cannot start a thread");
		run_sender(&sender);
		pthread_join(thread, NULL);
	}
	return EXIT_SUCCESS;
}
