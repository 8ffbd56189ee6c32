/* How rings get from one process to another, and how a sleeping one is woken. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "softnic/link/shm/shm.h"

enum {
	CALLS_AT_ONCE = 2 * SN_RANGES
};

/* It comes with the ring's descriptor. A knock is an empty message. */
struct offer {
	struct sn_shm_peer sender;
	uint64_t secret; /* the receiver's, which only its own user can read */
	uint64_t salt;
	uint64_t size_bytes;
};

/* The key is in the name, so nobody can take the name beforehand. */
static struct sn_unix_name door_of(struct sn_shm_peer peer)
{
	char name[48];

	snprintf(name, sizeof(name), "softnic.door.%u.%08x", peer.range, peer.key);
	return sn_abstract_name(name);
}

static uint64_t draw_64_bits(struct sn_nic *nic)
{
	return (uint64_t)nic->ops->random(nic) << 32 | nic->ops->random(nic);
}

static int open_door(struct sn_shm *shm, struct sn_shm_peer self)
{
	struct sn_unix_name name = door_of(self);

	shm->door_fd = sn_fd_keep(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
	if (shm->door_fd < 0 || bind(shm->door_fd, (struct sockaddr *)&name.addr, name.len))
		return errno;
	sn_shm_entry(shm, self.range)->door_secret = draw_64_bits(shm->nic);
	return 0;
}

void sn_shm_open(struct sn_shm *shm, bool shares)
{
	struct sn_shm_peer self = { shm->lease->range, shm->nic->ops->random(shm->nic) | 1 };
	int err = open_door(shm, self);

	if (err) {
		sn_note(shm->nic, "shared memory is off, so UDP is used: %s", strerror(err));
		sn_close(&shm->door_fd);
		return;
	}
	sn_shm_entry(shm, self.range)->door_key = self.key;
	if (shares)
		sn_shm_entry(shm, self.range)->ring_key = shm->key = self.key;
}

bool sn_shm_knock(struct sn_shm_peer peer, int from_fd)
{
	struct sn_unix_name name = door_of(peer);

	return !sendto(from_fd, "", 0, MSG_DONTWAIT, (struct sockaddr *)&name.addr, name.len);
}

void sn_shm_wake(struct sn_shm *shm, uint32_t range)
{
	sn_shm_knock((struct sn_shm_peer){ range, sn_shm_entry(shm, range)->door_key },
		     shm->door_fd);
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

int sn_shm_offer_ring(struct sn_shm *shm, struct sn_shm_outlet *outlet)
{
	/* Anybody may take the name of a process that has ended. */
	if (!sn_lease_is_range_held(shm->lease, outlet->peer.range))
		return ESRCH;

	struct sn_ring_map *map = &outlet->writer.map;
	struct sn_unix_name name = door_of(outlet->peer);
	struct offer offer = { .sender = { shm->lease->range, shm->key },
			       .secret = sn_shm_entry(shm, outlet->peer.range)->door_secret,
			       .salt = draw_64_bits(shm->nic),
			       .size_bytes = map->size_bytes };
	int fd = sn_shared_file_create("softnic-ring", sn_ring_footprint(map->size_bytes));

	map->salt = offer.salt;
	map->ring = fd < 0 ? NULL : map_ring(fd, map->size_bytes);

	int err = map->ring ? sn_message_send_to(shm->door_fd, &name, &offer, sizeof(offer), &fd, 1)
			    : errno;

	sn_close(&fd);
	if (err && map->ring)
		sn_shm_drop_outlet(shm, outlet);
	return err;
}

/* Senders see that on the board, and turn to UDP. What was in the ring is lost. */
static void stop_sharing(struct sn_shm *shm)
{
	sn_explain(shm->nic,
		   "a peer's first packets are lost, for lack of a descriptor or memory for its "
		   "ring, and UDP is used from now on. RC sends them again, and UC and UD do not");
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

		if (len == sizeof(offer) &&
		    offer.secret == sn_shm_entry(shm, shm->lease->range)->door_secret)
			take_offer(shm, &offer, fd);
		sn_close(&fd);
		if (len < 0)
			return;
	}
}
