/* How rings get from one process to another, and how a sleeping one is woken. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "softnic/link/shm.h"

enum {
	CALLS_AT_ONCE = 2 * SN_RANGES
};

/* It comes with the ring's descriptor. A knock is an empty message. */
struct offer {
	struct sn_shm_peer sender;
	uint64_t salt;
	uint64_t size_bytes;
};

/* The key is in the name, so nobody can take the name beforehand. */
static struct sn_unix_name door_of(const struct sn_shm *shm, struct sn_shm_peer peer)
{
	char suffix[32];

	snprintf(suffix, sizeof(suffix), ".door.%u.%08x", peer.range, peer.key);
	return sn_daemon_name(shm->lease->named_port, suffix);
}

static int open_door(struct sn_shm *shm, struct sn_shm_peer self)
{
	struct sn_unix_name name = door_of(shm, self);
	int on = 1;

	shm->door_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (shm->door_fd < 0 ||
	    setsockopt(shm->door_fd, SOL_SOCKET, SO_PASSCRED, &on, sizeof(on)) ||
	    bind(shm->door_fd, (struct sockaddr *)&name.addr, name.len))
		return errno;
	return 0;
}

void sn_shm_open(struct sn_shm *shm)
{
	struct sn_shm_peer self = { shm->lease->range, shm->nic->ops->random(shm->nic) | 1 };
	int err = open_door(shm, self);

	if (err) {
		sn_note(shm->nic, "shared memory is off, so UDP is used: %s", strerror(err));
		sn_close(&shm->door_fd);
		return;
	}
	sn_shm_entry(shm, self.range)->ring_key = shm->key = self.key;
}

void sn_shm_knock(const struct sn_shm *shm, struct sn_shm_peer peer)
{
	struct sn_unix_name name = door_of(shm, peer);

	/* If its queue is full, it has been woken. */
	sendto(shm->door_fd, "", 0, MSG_DONTWAIT, (struct sockaddr *)&name.addr, name.len);
}

/* Sealed against shrinking, it cannot be made to fault. */
static struct sn_ring *map_ring(int fd, uint64_t size_bytes)
{
	if (size_bytes != SN_SHM_LARGE_RING_BYTES && size_bytes != SN_SHM_SMALL_RING_BYTES)
		return NULL;

	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status) ||
	    (size_t)status.st_size != sn_ring_footprint(size_bytes))
		return NULL;

	void *ring = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return ring == MAP_FAILED ? NULL : ring;
}

bool sn_shm_offer_ring(struct sn_shm *shm, struct sn_shm_outlet *outlet)
{
	struct sn_nic *nic = shm->nic;
	struct sn_unix_name name = door_of(shm, outlet->peer);
	struct offer offer = { { shm->lease->range, shm->key },
			       (uint64_t)nic->ops->random(nic) << 32 | nic->ops->random(nic),
			       outlet->writer.map.size_bytes };
	int fd = sn_shared_file_create("softnic-ring", sn_ring_footprint(offer.size_bytes));

	if (fd >= 0)
		outlet->writer.map.ring = map_ring(fd, offer.size_bytes);
	outlet->writer.map.salt = offer.salt;

	int err = outlet->writer.map.ring
			  ? sn_message_send_to(shm->door_fd, &name, &offer, sizeof(offer), &fd, 1)
			  : errno;

	sn_close(&fd);
	if (err)
		sn_note(nic,
			"cannot share memory with the process of the QPs from %#08x, so UDP is "
			"used: %s",
			outlet->peer.range << SN_RANGE_SHIFT, strerror(err));
	if (err && outlet->writer.map.ring)
		sn_shm_drop_outlet(shm, outlet);
	return outlet->writer.map.ring;
}

/* Senders see that on the board, and turn to UDP. What was in the ring is lost. */
static void stop_sharing(struct sn_shm *shm)
{
	sn_note(shm->nic, "cannot take over a peer's shared memory, so UDP is used from now on");
	sn_shm_flush(shm);
	sn_shm_entry(shm, shm->lease->range)->ring_key = shm->key = 0;
}

static void take_offer(struct sn_shm *shm, const struct offer *offer, int fd)
{
	sn_shm_sweep(shm);

	struct sn_ring *ring =
		shm->inlet_count < SN_RANGES ? map_ring(fd, offer->size_bytes) : NULL;

	if (!ring) {
		stop_sharing(shm);
		return;
	}
	shm->inlets[shm->inlet_count++] = (struct sn_shm_inlet){
		.reader = { .map = { ring, offer->salt, offer->size_bytes },
			    .envelope = { .src_port = shm->lease->port,
					  .dst_port = shm->lease->port,
					  .ttl = SN_DEFAULT_TTL } },
		.peer = { offer->sender.range % SN_RANGES, offer->sender.key },
	};
}

void sn_shm_answer_door(struct sn_shm *shm)
{
	for (int i = 0; shm->door_fd >= 0 && i < CALLS_AT_ONCE; i++) {
		struct offer offer;
		int fd;
		ssize_t len = sn_message_receive(shm->door_fd, &offer, sizeof(offer), &fd, 1,
						 MSG_DONTWAIT);

		if (len == sizeof(offer))
			take_offer(shm, &offer, fd);
		sn_close(&fd);
		if (len < 0 && errno != EACCES)
			return;
	}
}
