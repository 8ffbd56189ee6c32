/* The two sockets through which a device receives its peers' rings and is woken from sleep. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "softnic/link/shm/shm.h"

enum {
	MAX_MESSAGES_PER_READ = 2 * SN_QPN_BLOCKS,
	SETUP_TRIES = 16,
	SETUP_WAIT_MS = 1
};

/* The message that carries a new ring's descriptor. */
struct ring_setup {
	struct sn_shm_peer sender;
	/* The receiver's, which shows that the sender can read the host's shared memory. */
	uint64_t secret;
	uint64_t salt;
	uint64_t size_bytes;
};

/* The name contains the random key, so that no other program can bind it beforehand. */
static struct sn_unix_name socket_name(const char *kind, struct sn_shm_peer peer)
{
	char name[48];

	snprintf(name, sizeof(name), "softnic.%s.%u.%08x", kind, peer.qpn_block, peer.key);
	return sn_abstract_name(name);
}

static uint64_t random_64_bits(struct sn_nic *nic)
{
	return (uint64_t)nic->ops->random(nic) << 32 | nic->ops->random(nic);
}

static int open_control_socket(struct sn_shm *shm, struct sn_shm_peer self)
{
	struct sn_unix_name name = socket_name("control", self);

	shm->control_fd = sn_fd_keep(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
	if (shm->control_fd < 0 || bind(shm->control_fd, (struct sockaddr *)&name.addr, name.len))
		return errno;
	sn_lease_block(shm->lease, self.qpn_block)->control_secret = random_64_bits(shm->nic);
	return 0;
}

static int open_setup_socket(struct sn_shm *shm, struct sn_shm_peer self)
{
	struct sn_unix_name name = socket_name("setup", self);

	shm->setup_fd =
		sn_fd_keep(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
	if (shm->setup_fd < 0 || bind(shm->setup_fd, (struct sockaddr *)&name.addr, name.len) ||
	    listen(shm->setup_fd, SOMAXCONN))
		return errno;
	return 0;
}

void sn_shm_open(struct sn_shm *shm, bool uses_rings)
{
	struct sn_shm_peer self = { shm->lease->qpn_block, shm->nic->ops->random(shm->nic) | 1 };
	int err = open_control_socket(shm, self);

	if (!err && uses_rings)
		err = open_setup_socket(shm, self);
	if (err) {
		sn_log_verbose(shm->nic, "shared memory is off, so UDP is used: %s", strerror(err));
		sn_close(&shm->control_fd);
		sn_close(&shm->setup_fd);
		return;
	}
	sn_lease_block(shm->lease, self.qpn_block)->control_key = self.key;
	if (uses_rings)
		sn_lease_block(shm->lease, self.qpn_block)->ring_key = shm->key = self.key;
}

/* Returns 0 or an errno. */
static int send_empty_datagram(int fd, const struct sn_unix_name *to)
{
	return sendto(fd, "", 0, MSG_DONTWAIT, (const struct sockaddr *)&to->addr, to->len) ? errno
											    : 0;
}

bool sn_shm_send_wakeup(struct sn_shm_peer peer, int from_fd)
{
	struct sn_unix_name name = socket_name("control", peer);
	int err = send_empty_datagram(from_fd, &name);

	if (err != EAGAIN)
		return !err;

	/*
	 * Unread wakeups count against their sender's buffer, so many stopped peers can fill that
	 * of @from_fd. If a new socket finds no room either, the peer has wakeups to read already.
	 */
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	err = fd < 0 ? errno : send_empty_datagram(fd, &name);
	sn_close(&fd);
	return !err || err == EAGAIN;
}

void sn_shm_wake(struct sn_shm *shm, uint32_t qpn_block)
{
	sn_shm_send_wakeup(
		(struct sn_shm_peer){ qpn_block,
				      sn_lease_block(shm->lease, qpn_block)->control_key },
		shm->control_fd);
}

/*
 * Map the ring in @fd. Returns NULL unless the file has the right size and is sealed against
 * shrinking, so that the peer cannot make an access fault.
 */
static struct sn_ring *map_ring(int fd, uint64_t size_bytes)
{
	if (size_bytes < SN_SHM_MIN_RING_BYTES || size_bytes > SN_SHM_MAX_RING_BYTES ||
	    size_bytes & (size_bytes - 1))
		return NULL;

	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status) ||
	    (size_t)status.st_size != sn_ring_footprint(size_bytes))
		return NULL;

	void *ring = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return ring == MAP_FAILED ? NULL : ring;
}

/* Returns 0 or an errno. A peer that accepts before the message is there refuses it with EPIPE. */
static int pass_ring(struct sn_shm_peer peer, const struct ring_setup *ring_setup, int ring_fd)
{
	struct sn_unix_name name = socket_name("setup", peer);
	int err = EPIPE;

	for (int i = 0; i < SETUP_TRIES && (err == EPIPE || err == ECONNRESET); i++) {
		int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

		if (fd < 0 || connect(fd, (struct sockaddr *)&name.addr, name.len))
			err = errno;
		else
			err = sn_message_send(fd, ring_setup, sizeof(*ring_setup), &ring_fd, 1);
		sn_close(&fd);
	}
	return err;
}

int sn_shm_set_up_ring(struct sn_shm *shm, struct sn_shm_tx_ring *tx_ring)
{
	/* Any program can bind the name of a device that has gone, and would then get the ring. */
	if (!sn_lease_is_block_held(shm->lease, tx_ring->peer.qpn_block))
		return ESRCH;

	struct sn_ring_map *map = &tx_ring->writer.map;
	struct ring_setup ring_setup = {
		.sender = { shm->lease->qpn_block, shm->key },
		.secret = sn_lease_block(shm->lease, tx_ring->peer.qpn_block)->control_secret,
		.salt = random_64_bits(shm->nic),
		.size_bytes = map->size_bytes
	};
	int fd = sn_shared_file_create("softnic-ring", sn_ring_footprint(map->size_bytes));

	map->salt = ring_setup.salt;
	map->ring = fd < 0 ? NULL : map_ring(fd, map->size_bytes);

	int err = map->ring ? pass_ring(tx_ring->peer, &ring_setup, fd) : errno;

	sn_close(&fd);
	if (err && map->ring)
		sn_shm_drop_tx_ring(shm, tx_ring);
	return err;
}

/*
 * Stop using rings, because one could not be mapped. Senders see the cleared key in the host's
 * shared memory and change to UDP. The packets in that ring are lost.
 */
static void stop_sharing(struct sn_shm *shm)
{
	sn_log_warn(shm->nic,
		    "a peer's first packets are lost, for lack of a descriptor or memory for its "
		    "ring, and UDP is used from now on. RC sends them again, and UC and UD do not");
	sn_shm_flush(shm);
	sn_lease_own_block(shm->lease)->ring_key = shm->key = 0;
}

static void accept_ring(struct sn_shm *shm, const struct ring_setup *ring_setup, int fd)
{
	struct sn_ring *ring =
		sn_shm_make_room_for_rx_ring(shm) ? map_ring(fd, ring_setup->size_bytes) : NULL;

	if (!ring) {
		stop_sharing(shm);
		return;
	}
	shm->rx_rings[shm->rx_ring_count++] = (struct sn_shm_rx_ring){
		.reader = { .map = { ring, ring_setup->salt, ring_setup->size_bytes },
			    .ip_udp = { .src_port = shm->lease->port,
					.dst_port = shm->lease->port,
					.ttl = SN_DEFAULT_TTL } },
		.peer = { ring_setup->sender.qpn_block % SN_QPN_BLOCKS, ring_setup->sender.key },
	};
}

/*
 * The sender writes right after it has connected, but may lose its core in between. After the
 * shutdown its message has either arrived or will be refused, and then it connects again.
 */
static void read_ring_setup(struct sn_shm *shm, int connection_fd)
{
	struct pollfd readable = { connection_fd, POLLIN, 0 };
	struct ring_setup ring_setup;
	int fd;

	if (sn_peer_uid(connection_fd) == geteuid())
		poll(&readable, 1, SETUP_WAIT_MS);
	shutdown(connection_fd, SHUT_RD);

	ssize_t len = sn_message_receive(connection_fd, &ring_setup, sizeof(ring_setup), &fd, 1,
					 MSG_DONTWAIT);

	if (len == sizeof(ring_setup) &&
	    ring_setup.secret == sn_lease_own_block(shm->lease)->control_secret)
		accept_ring(shm, &ring_setup, fd);
	sn_close(&fd);
}

void sn_shm_accept_rings(struct sn_shm *shm)
{
	struct pollfd pending = { shm->setup_fd, POLLIN, 0 };

	/* Without a free descriptor, accept4() fails even if no connection waits. */
	for (int i = 0; shm->setup_fd >= 0 && i < MAX_MESSAGES_PER_READ && poll(&pending, 1, 0) > 0;
	     i++) {
		int fd = accept4(shm->setup_fd, NULL, NULL, SOCK_CLOEXEC);

		if (fd < 0) {
			stop_sharing(shm);
			sn_close(&shm->setup_fd);
			return;
		}
		read_ring_setup(shm, fd);
		close(fd);
	}
}

void sn_shm_read_control(struct sn_shm *shm)
{
	char byte;

	for (int i = 0;
	     i < MAX_MESSAGES_PER_READ && recv(shm->control_fd, &byte, 1, MSG_DONTWAIT) >= 0; i++)
		continue;
}
