/*
 * Feeds clients' messages and stray packets to a daemon that runs in this process on a private
 * port.
 */
#include <stdlib.h>
#include <unistd.h>

#include "softnic/daemon/server.h"
#include "softnic/os/credentials.h"
#include "tests/fuzz/input.h"
#include "wire/icrc.h"

enum {
	CLIENTS = 4,
	MAX_STEPS = 32,
	NAMED_PORT = 47910
};

static struct sn_server server;
static struct sn_unix_name name;

static void start_daemon(void)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	name = sn_daemon_name(sn_outer_uid(geteuid()), NAMED_PORT, "");
	if (bind(fd, (struct sockaddr *)&name.addr, name.len) || listen(fd, SOMAXCONN))
		abort();
	sn_server_init(&server, fd, NAMED_PORT);
}

static void reconnect(int *fd)
{
	sn_close(fd);
	*fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (connect(*fd, (struct sockaddr *)&name.addr, name.len))
		abort();
}

static void send_hello(int fd, struct input *input)
{
	struct sn_hello hellos[2] = { { .version = SN_PROTOCOL_VERSION } };
	uint8_t choice = take_byte(input);

	take_changes(input, hellos, sizeof(hellos[0]));
	sn_message_send(fd, hellos, choice & 1 ? choice % sizeof(hellos) : sizeof(hellos[0]), &fd,
			choice >> 7);
}

/* What a client sends after its hello. */
static void relay_packet(int fd, struct input *input)
{
	struct sn_relay relay = { .len_bytes = SN_CM_PACKET_BYTES };
	struct sn_packet packet = sn_cm_packet(0);

	sn_cm_encode(sn_packet_encode(relay.packet, &packet),
		     &(struct sn_cm_message){ .kind = SN_CM_DREQ });

	size_t len_bytes = sn_relay_bytes(&relay);

	take_changes(input, &relay, len_bytes);
	sn_message_send(fd, &relay, len_bytes, NULL, 0);
}

static void send_packet(struct input *input)
{
	struct sockaddr_in to = {
		AF_INET, htons(server.reuseport.port), { htonl(INADDR_LOOPBACK) }, { 0 }
	};
	struct sn_packet packet = sn_cm_packet(0);
	uint8_t bytes[SN_CM_PACKET_BYTES] = { 0 };
	uint8_t *mad = sn_packet_encode(bytes, &packet);
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	sn_cm_encode(mad, &(struct sn_cm_message){
				  .kind = SN_CM_REQ +
					  take_byte(input) % (SN_CM_SIDR_REP - SN_CM_REQ + 1) });
	take_changes(input, bytes, sizeof(bytes));
	sendto(fd, bytes, sizeof(bytes) - take_byte(input) / 250, 0, (struct sockaddr *)&to,
	       sizeof(to));
	close(fd);
}

static void run_daemon(void)
{
	for (int i = 0; i < CLIENTS; i++)
		sn_server_run_once(&server, false);
}

/* Whatever came before, a valid hello message gets a block of QP numbers. */
static void expect_service(int *fd)
{
	struct sn_hello hello = { .version = SN_PROTOCOL_VERSION };
	struct sn_hello_reply reply;

	reconnect(fd);
	sn_message_send(*fd, &hello, sizeof(hello), NULL, 0);
	run_daemon();
	if (sn_message_receive(*fd, &reply, sizeof(reply), NULL, 0, MSG_DONTWAIT) !=
		    sizeof(reply) ||
	    reply.error || reply.qpn_block < SN_FIRST_QPN_BLOCK)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len_bytes)
{
	struct input input = { bytes, len_bytes };
	int fds[CLIENTS] = { -1, -1, -1, -1 };

	if (!name.len)
		start_daemon();
	for (int step = 0; input.left_bytes && step < MAX_STEPS; step++) {
		uint8_t choice = take_byte(&input);
		int *fd = &fds[choice % CLIENTS];

		if (choice & 4 || *fd < 0)
			reconnect(fd);
		if (choice & 8)
			send_hello(*fd, &input);
		if (choice & 16 && server.reuseport.socket_count)
			send_packet(&input);
		if (choice & 32)
			relay_packet(*fd, &input);
		run_daemon();
	}
	expect_service(fds);
	for (int i = 0; i < CLIENTS; i++)
		sn_close(&fds[i]);
	run_daemon();
	return 0;
}
