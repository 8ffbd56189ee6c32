#include "softnic/host/lab_captures.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "softnic/core/qpn.h"
#include "softnic/host/lab_file.h"
#include "softnic/os/mapped_file.h"
#include "softnic/util/addr_key.h"

#define CAPTURES_FILE SN_LAB_FOLDER "/captures"

enum {
	/* This is enough for two addresses on each rail of the largest lab. */
	SENDERS_PER_ROW = 1024,
	/* The row after those of the QPN blocks has each pair of an address and a file. */
	ANY_BLOCK = SN_QPN_BLOCKS,
	RECENT_PACKETS = 1 << 16
};

struct sender {
	_Atomic uint64_t key; /* It is 0 until the entry is taken, and then stays. */
	_Atomic uint64_t identity;
};

/* Only the pages in use cost memory. */
struct sn_lab_captures {
	struct sender senders[ANY_BLOCK + 1][SENDERS_PER_ROW];
	/* These hold the keys of packets, and a new packet replaces the one at its index. */
	_Atomic uint64_t daemon_acks[RECENT_PACKETS];
	_Atomic uint64_t multicasts[RECENT_PACKETS];
};

int sn_lab_captures_create(void)
{
	return sn_lab_file_create(CAPTURES_FILE, sizeof(struct sn_lab_captures));
}

struct sn_lab_captures *sn_lab_captures_map(void)
{
	return sn_file_map(CAPTURES_FILE, sizeof(struct sn_lab_captures));
}

void sn_lab_captures_unmap(struct sn_lab_captures *captures)
{
	if (captures)
		munmap(captures, sizeof(*captures));
}

/* A row fills from its start. With @adds, a missing @key takes the first free entry. */
static struct sender *find_sender(struct sender *row, uint64_t key, bool adds)
{
	for (struct sender *sender = row; sender < row + SENDERS_PER_ROW; sender++) {
		uint64_t found = sender->key;

		if (!found && !adds)
			break;
		if ((!found && atomic_compare_exchange_strong(&sender->key, &found, key)) ||
		    found == key)
			return sender;
	}
	return NULL;
}

static void set_identity(struct sender *sender, uint64_t identity)
{
	if (sender)
		sender->identity = identity;
}

void sn_lab_captures_add_sender(struct sn_lab_captures *captures, const struct in6_addr *src,
				uint32_t qpn_block, uint64_t identity)
{
	if (!captures)
		return;
	set_identity(find_sender(captures->senders[qpn_block], sn_addr_key(src, 0), true),
		     identity);
	set_identity(find_sender(captures->senders[ANY_BLOCK], sn_addr_key(src, identity), true),
		     identity);
}

void sn_lab_captures_forget_senders(struct sn_lab_captures *captures,
				    const struct sn_gid_table *gids, uint32_t qpn_block)
{
	for (unsigned int i = 0; captures && i < gids->count; i++)
		set_identity(find_sender(captures->senders[qpn_block],
					 sn_addr_key(&gids->gids[i].addr, 0), false),
			     0);
}

bool sn_lab_captures_has_sender(struct sn_lab_captures *captures, const struct in6_addr *src,
				uint32_t src_qpn, uint64_t identity)
{
	if (!captures)
		return false;

	const struct sender *sender =
		find_sender(captures->senders[src_qpn ? sn_qpn_block(src_qpn) : ANY_BLOCK],
			    sn_addr_key(src, src_qpn ? 0 : identity), false);

	return sender && sender->identity == identity;
}

/* A QP has one pending ACK, so the ACKs for the QPs of one device never replace each other. */
static _Atomic uint64_t *ack_entry(struct sn_lab_captures *captures, const struct in6_addr *src,
				   const struct sn_packet *ack, uint64_t *key)
{
	*key = sn_addr_key(src, (uint64_t)ack->dest_qpn << 32 | ack->psn);
	return &captures->daemon_acks[(sn_addr_key(src, 0) + ack->dest_qpn) % RECENT_PACKETS];
}

void sn_lab_captures_add_daemon_ack(struct sn_lab_captures *captures, const struct in6_addr *src,
				    const struct sn_packet *ack)
{
	uint64_t key;

	if (!captures)
		return;

	_Atomic uint64_t *entry = ack_entry(captures, src, ack, &key);

	*entry = key;
}

bool sn_lab_captures_take_daemon_ack(struct sn_lab_captures *captures, const struct in6_addr *src,
				     const struct sn_packet *packet)
{
	uint64_t key;

	if (!captures || packet->opcode != SN_OP_ACK)
		return false;

	_Atomic uint64_t *entry = ack_entry(captures, src, packet, &key);

	return *entry == key && atomic_compare_exchange_strong(entry, &key, 0);
}

/* A QP's packets take consecutive entries, so a receiver may be RECENT_PACKETS behind another. */
bool sn_lab_captures_claim_multicast(struct sn_lab_captures *captures, const struct in6_addr *src,
				     const struct sn_packet *packet, uint64_t identity)
{
	uint64_t key = sn_addr_key(src, identity ^ (uint64_t)packet->src_qpn << 40) + packet->psn;

	return !captures ||
	       atomic_exchange(&captures->multicasts[key % RECENT_PACKETS], key) != key;
}
