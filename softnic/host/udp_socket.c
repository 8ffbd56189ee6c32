#include "softnic/host/udp_socket.h"

#include <errno.h>
#include <linux/filter.h>
#include <netinet/udp.h>
#include <unistd.h>

#include "softnic/core/cm/registry.h"
#include "softnic/host/membership.h"

enum {
	KIND_AT = SN_BTH_BYTES + SN_DETH_BYTES + SN_MAD_KIND_AT,
	IDS_AT = SN_BTH_BYTES + SN_DETH_BYTES + SN_MAD_HEADER_BYTES,
	PRELUDE_STEPS = 13
};

static const struct option {
	int level, name, value;
	bool optional;
} options[] = {
	/* The kernel limits these to net.core.rmem_max and wmem_max. */
	{ SOL_SOCKET, SO_RCVBUF, SN_SOCKET_BUFFER_BYTES, false },
	{ SOL_SOCKET, SO_SNDBUF, SN_SOCKET_BUFFER_BYTES, false },
	/* The ICRC covers DF and the IP ID. With DF set, an unconnected socket's IP ID is 0. */
	{ SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO, false },
	/* The ICRC needs a packet's destination address, and a UD receive its TTL and TOS too. */
	{ SOL_IP, IP_RECVTTL, 1, false },
	{ SOL_IP, IP_RECVTOS, 1, false },
	{ SOL_IPV6, IPV6_V6ONLY, 0, false },
	{ SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO, false },
	{ SOL_IPV6, IPV6_RECVPKTINFO, 1, false },
	{ SOL_IPV6, IPV6_RECVHOPLIMIT, 1, false },
	{ SOL_IPV6, IPV6_RECVTCLASS, 1, false },
	{ SOL_IP, IP_MULTICAST_TTL, SN_DEFAULT_TTL, false },
	{ SOL_IPV6, IPV6_MULTICAST_HOPS, SN_DEFAULT_TTL, false },
	/* The GRH that softnic builds has no flow label, so the packet must have none. */
	{ SOL_IPV6, IPV6_AUTOFLOWLABEL, 0, true },
	/* RoCE devices send no UDP checksum, over IPv6 either. */
	{ SOL_UDP, UDP_NO_CHECK6_RX, 1, true },
	{ SOL_UDP, UDP_GRO, 1, true },
};

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static int configure_and_bind(int fd, bool ipv6, uint16_t port, bool first)
{
	struct sockaddr_in6 any6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
	struct sockaddr_in any4 = { .sin_family = AF_INET, .sin_port = htons(port) };

	for (const struct option *o = options; o < options + SN_ARRAY_SIZE(options); o++)
		if ((ipv6 || o->level != SOL_IPV6) && set_option(fd, o->level, o->name, o->value) &&
		    !o->optional)
			return -1;
	sn_membership_receive_all(fd, false);
	/* On an IPv6 socket, IPV6_RECVPKTINFO serves both families. */
	if (!ipv6 && set_option(fd, SOL_IP, IP_PKTINFO, 1))
		return -1;
	/*
	 * The first socket binds without SO_REUSEPORT, so that it cannot join the reuseport group
	 * of another program.
	 */
	if (set_option(fd, SOL_SOCKET, SO_REUSEPORT, !first) ||
	    (ipv6 ? bind(fd, (struct sockaddr *)&any6, sizeof(any6))
		  : bind(fd, (struct sockaddr *)&any4, sizeof(any4))))
		return -1;
	return set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1);
}

int sn_socket_open(uint16_t port, bool first)
{
	int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool ipv6 = fd >= 0 || errno != EAFNOSUPPORT;

	if (!ipv6)
		fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd >= 0 && configure_and_bind(fd, ipv6, port, first)) {
		int err = errno;

		close(fd);
		errno = err;
		return -1;
	}
	return fd;
}

uint16_t sn_socket_port(int fd)
{
	struct sockaddr_in6 name = { 0 }; /* The port has the same offset in sockaddr_in. */
	socklen_t len = sizeof(name);

	getsockname(fd, (struct sockaddr *)&name, &len);
	return ntohs(name.sin6_port);
}

static int attach_program(int fd, int kind, struct sock_filter *code, size_t count)
{
	struct sock_fprog program = { .len = count, .filter = code };

	return setsockopt(fd, SOL_SOCKET, kind, &program, sizeof(program)) ? errno : 0;
}

int sn_socket_steer(int fd, const uint32_t socket_of[SN_QPN_BLOCKS])
{
	/*
	 * The program sees the UDP payload, and returns a socket's index. A load past the end
	 * returns 0, which is the daemon's socket. sn_cm_steering_block() must agree with it.
	 */
	struct sock_filter code[PRELUDE_STEPS + 2 * SN_QPN_BLOCKS + 1] = {
		BPF_STMT(BPF_LD | BPF_H | BPF_ABS, SN_DEST_QPN_AT),
		/*
		 * That loaded the QPN's top 16 bits, which for a short QPN are its block already.
		 */
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, SN_LAST_SHORT_QPN_BLOCK, 0, 1),
		BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, SN_QPN_BLOCK_SHIFT - SN_SHORT_QPN_BLOCK_SHIFT),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 9),
		/*
		 * Block 0 means QP1. A CM request goes to the daemon. In any other CM message, the
		 * receiver's communication ID begins with its block.
		 */
		BPF_STMT(BPF_LD | BPF_H | BPF_ABS, KIND_AT),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SN_CM_SIDR_REP, 5, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SN_CM_REQ, 1, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SN_CM_SIDR_REQ, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, 0),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, IDS_AT + 4),
		BPF_STMT(BPF_JMP | BPF_JA, 1),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, IDS_AT),
		BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, SN_CM_ID_BLOCK_SHIFT),
	};
	size_t count = PRELUDE_STEPS;

	for (uint32_t qpn_block = 0; qpn_block < SN_QPN_BLOCKS; qpn_block++) {
		if (!socket_of[qpn_block])
			continue;
		code[count++] =
			(struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, qpn_block, 0, 1);
		code[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, socket_of[qpn_block]);
	}
	code[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0);
	return attach_program(fd, SO_ATTACH_REUSEPORT_CBPF, code, count);
}

int sn_socket_filter_interface(int fd, unsigned int netdev_index)
{
	/* The program returns how many bytes to keep, counted from the UDP header. */
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_IFINDEX),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SN_LOOPBACK_IFINDEX, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, netdev_index, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SN_UDP_BYTES),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
	};

	return attach_program(fd, SO_ATTACH_FILTER, code, SN_ARRAY_SIZE(code));
}

int sn_socket_discard_all(int fd)
{
	struct sock_filter keep_nothing = BPF_STMT(BPF_RET | BPF_K, 0);

	return attach_program(fd, SO_ATTACH_FILTER, &keep_nothing, 1);
}

int sn_socket_open_on_interface(unsigned int netdev_index)
{
	int fd = sn_socket_open(0, true);

	if (fd >= 0 && (sn_socket_discard_all(fd) ||
			set_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, (int)netdev_index))) {
		close(fd);
		return -1;
	}
	return fd;
}
