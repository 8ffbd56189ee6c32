#include "tests/harness/verbs/raw_peer.h"

#include <sys/socket.h>
#include <unistd.h>

#include "wire/icrc.h"

enum {
	NIC_HOST = 1,
	DESCRIPTORS_TO_SEARCH = 1024
};

static int option_of(int fd, int name)
{
	int value = 0;

	getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){ sizeof(value) });
	return value;
}

struct nic_socket find_nic_socket(void)
{
	for (int fd = 0;; fd++) {
		/* Both families have the port at one place, and a wildcard of zeros. */
		union {
			struct sockaddr_in ipv4;
			struct sockaddr_in6 ipv6;
		} name = { .ipv6 = { 0 } };

		require(fd < DESCRIPTORS_TO_SEARCH, "the NIC has no UDP socket");
		if (option_of(fd, SO_PROTOCOL) == IPPROTO_UDP && option_of(fd, SO_REUSEPORT) &&
		    !getsockname(fd, (struct sockaddr *)&name, &(socklen_t){ sizeof(name) }) &&
		    !name.ipv4.sin_addr.s_addr)
			return (struct nic_socket){ ntohs(name.ipv4.sin_port),
						    option_of(fd, SO_RCVBUF) };
	}
}

static struct sockaddr_in loopback(uint8_t host, uint16_t port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr = htonl(IN_LOOPBACKNET << 24 | host) };
}

static struct in6_addr ipv4_mapped(uint8_t host)
{
	struct sockaddr_in addr = loopback(host, 0);

	return sn_addr_from_ipv4(&addr.sin_addr);
}

static uint8_t host_of(const struct raw_peer *raw_peer)
{
	return raw_peer->gid.raw[15];
}

static struct sn_ip_udp_info ip_udp_between(uint8_t from, uint8_t to, uint16_t port)
{
	return (struct sn_ip_udp_info){
		.src = ipv4_mapped(from), .dst = ipv4_mapped(to), .src_port = port, .dst_port = port
	};
}

void raw_peer_open(struct raw_peer *raw_peer, uint8_t host, uint16_t port)
{
	struct sockaddr_in name = loopback(host, port);
	struct in6_addr gid = ipv4_mapped(host);
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	/* The NIC's sockets have the wildcard, so this one wins its address and takes no other. */
	require(fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){ 1 }, sizeof(int)) &&
			!bind(fd, (struct sockaddr *)&name, sizeof(name)),
		"cannot bind 127.0.0.%u:%u: %s", host, port, strerror(errno));
	*raw_peer = (struct raw_peer){ .fd = fd, .port = port };
	memcpy(&raw_peer->gid, &gid, sizeof(gid));
}

void raw_peer_close(struct raw_peer *raw_peer)
{
	close(raw_peer->fd);
}

size_t raw_peer_build(struct raw_peer *raw_peer, struct sn_packet packet, uint8_t fill)
{
	struct sn_ip_udp_info ip_udp = ip_udp_between(host_of(raw_peer), NIC_HOST, raw_peer->port);
	size_t len_bytes = sn_packet_bytes(&packet);

	packet.pkey = packet.pkey ? packet.pkey : SN_DEFAULT_PKEY;
	memset(sn_packet_encode(raw_peer->bytes, &packet), fill, packet.payload_bytes);
	sn_icrc_seal(&ip_udp, raw_peer->bytes, len_bytes);
	return len_bytes;
}

bool raw_peer_has_valid_prefix(const struct raw_peer *raw_peer, size_t len_bytes)
{
	struct sn_icrc_cache cache = { 0 };

	while (len_bytes--) {
		struct sn_ip_udp_info ip_udp =
			ip_udp_between(host_of(raw_peer), NIC_HOST, raw_peer->port);

		if (sn_icrc_recover(&cache, &ip_udp, raw_peer->bytes, len_bytes))
			return true;
	}
	return false;
}

void raw_peer_send(struct raw_peer *raw_peer, size_t len_bytes)
{
	struct sockaddr_in to = loopback(NIC_HOST, raw_peer->port);

	assert_int_equal(sendto(raw_peer->fd, raw_peer->bytes, len_bytes, 0, (struct sockaddr *)&to,
				sizeof(to)),
			 len_bytes);
}

struct sn_packet raw_peer_receive(struct raw_peer *raw_peer)
{
	struct sn_ip_udp_info ip_udp = ip_udp_between(NIC_HOST, host_of(raw_peer), raw_peer->port);
	struct sn_icrc_cache cache = { 0 };
	struct sn_packet packet;

	require(is_readable(raw_peer->fd, TIMEOUT_MS), "the NIC did not answer");

	ssize_t len_bytes = recv(raw_peer->fd, raw_peer->bytes, sizeof(raw_peer->bytes), 0);

	require(len_bytes > 0, "recv: %s", strerror(errno));

	const char *flaw = sn_packet_parse(&packet, raw_peer->bytes, len_bytes);

	require(!flaw, "the answer is malformed: %s", flaw);
	assert_true(sn_icrc_recover(&cache, &ip_udp, raw_peer->bytes, len_bytes));
	return packet;
}
