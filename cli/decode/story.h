/*
 * What the decoder knows of a capture. It is learnt in three steps:
 *
 *   reader.c	keeps each packet's headers in a spool, and survey.c sorts them into flows
 *   pairing.c	joins the flows into connections, on the evidence of the whole capture
 *   follow.c	replays each connection, and finds its operations and problems
 *
 * text.c, json.c and html.c then tell it. A packet is named by its index in the spool.
 */
#ifndef CLI_DECODE_STORY_H
#define CLI_DECODE_STORY_H

#include <stdio.h>

#include "cli/decode/spool.h"
#include "wire/batch.h"
#include "wire/cm.h"

#define SN_NONE UINT32_MAX

enum {
	SN_MAX_FLOWS = 1 << 16, /* and as many connections */
	SN_MAX_CHOICES = 64,
	/* PSNs further apart than this are not of one connection. */
	SN_FAR_PSNS = 1 << 16,
	/* The longest headers. */
	SN_KEPT_BYTES =
		SN_BTH_BYTES + SN_DETH_BYTES + SN_CHUNK_BYTES + SN_RETH_BYTES + SN_IMM_BYTES,
};

enum sn_transport {
	SN_TRANSPORT_UNKNOWN,
	SN_TRANSPORT_RC,
	SN_TRANSPORT_UC,
	SN_TRANSPORT_UD,
	SN_TRANSPORT_SRD,
};

enum sn_verb {
	SN_VERB_SEND,
	SN_VERB_SEND_IMM,
	SN_VERB_SEND_INV,
	SN_VERB_WRITE,
	SN_VERB_WRITE_IMM,
	SN_VERB_READ,
	SN_VERB_COMPARE_SWAP,
	SN_VERB_FETCH_ADD,
	SN_VERB_COUNT
};

enum sn_outcome {
	SN_NO_OPERATION,
	SN_SENT, /* by a transport that has no answers */
	SN_COMPLETED,
	SN_REFUSED,
	SN_UNANSWERED,
};

/* One message. It is kept with the earliest of its packets. */
struct sn_deed {
	uint32_t head, tail; /* its packets with the lowest and the highest PSN */
	uint32_t answer;     /* the packet that settled it, or SN_NONE */
	uint32_t packets;    /* of a READ, the responses */
	uint32_t resent;
	uint32_t bytes;
	uint8_t verb;
	uint8_t outcome;
	bool partial : 1; /* the capture lacks some of it */
	bool unsized : 1; /* @bytes is only a lower bound */
	bool blamed : 1;  /* a problem is about it */
};

/* A packet, as the spool holds it. */
struct sn_digest {
	int64_t time_ns; /* since the first frame */
	uint64_t frame;
	uint32_t flow;
	uint32_t talk; /* in the spool of CM messages, or SN_NONE */
	uint32_t icrc;
	uint16_t len_bytes;
	uint16_t captured_bytes;
	uint16_t src_port;
	uint16_t ip_id;
	uint16_t vlan;
	uint8_t tos;
	uint8_t ttl;
	uint8_t verdict;   /* enum sn_icrc_verdict */
	uint8_t sightings; /* of the same bytes, shortly before */
	bool unsized;	   /* the first of a batch that was cut: its length is not known */
	bool resent;
	uint8_t headers[SN_KEPT_BYTES];
	struct sn_deed deed;
};

struct sn_talk {
	uint8_t mad[SN_MAD_BYTES];
	uint32_t captured_bytes;
	uint32_t connection; /* its index */
	uint8_t side;
};

struct sn_key {
	struct in6_addr src, dst;
	uint32_t space; /* what the two numbers are */
	uint32_t number, src_number;
};

struct sn_psn_range {
	bool any;
	int64_t low, high; /* not wrapped */
};

/* The packets from one host to one QP. They name no sender, unless they are datagrams. */
struct sn_flow {
	struct sn_key key;
	uint32_t index;
	enum sn_transport transport;
	struct sn_connection *connection;
	uint8_t side; /* of its sender */
	bool fetches; /* it has READ or atomic requests */
	uint16_t src_port;
	uint32_t first_packet;
	uint32_t packets;
	uint32_t sound_packets; /* without a wrong ICRC */
	uint32_t mtu_bytes;
	uint32_t read_psns; /* the most that its last READ may take */
	struct sn_psn_range requests, responses;
};

/* One QP of a connection, and what it did as the requester. */
struct sn_side {
	struct in6_addr addr;
	uint32_t qpn;  /* or SN_NONE */
	uint32_t port; /* rdma_cm's, or SN_NONE */
	struct sn_flow *flow;
	struct sn_stream *stream; /* while the connection is followed */
	uint64_t packets;
	uint64_t resent;
	uint64_t bytes;
	uint64_t verbs[SN_VERB_COUNT];
	uint64_t timed;
	int64_t least_ns, most_ns;
	double total_ns;
};

enum sn_pairing {
	SN_UNPAIRED,
	SN_PAIRED_BY_CM,
	SN_PAIRED_BY_HEADER,
	SN_PAIRED_BY_PSN,
	SN_PAIRED_BY_GUESS,
};

enum sn_handshake {
	SN_HANDSHAKE_UNSEEN,
	SN_HANDSHAKE_REQUESTED,
	SN_HANDSHAKE_ACCEPTED,
	SN_HANDSHAKE_ESTABLISHED,
	SN_HANDSHAKE_RESOLVED,
	SN_HANDSHAKE_REJECTED,
	SN_HANDSHAKE_DISCONNECTED,
};

struct sn_connection {
	uint32_t index;
	uint32_t number; /* from 1, in the order of their first packets */
	uint32_t first_packet;
	enum sn_transport transport;
	enum sn_pairing pairing;
	enum sn_handshake cm_state;
	bool chosen;
	uint32_t mtu_bytes; /* or 0 */
	uint32_t problems;
	int64_t start_ns, end_ns;
	struct sn_side sides[2]; /* the first is the one that began */
};

/* A packet, read back. */
struct sn_seen {
	uint32_t index;
	struct sn_digest record;
	struct sn_packet packet;
	unsigned int flags; /* of its opcode */
	const char *flaw;   /* why it does not parse */
	bool is_foreign;    /* the opcode is lawful, but not in our table */
	bool has_headers;   /* none of them is cut */
	struct sn_flow *flow;
	struct sn_connection *connection; /* or NULL */
	uint8_t side;
};

/* What the capture holds besides RoCE, and what it lacks. */
struct sn_census {
	uint64_t frames, other_frames, cut_frames, roce_v1_frames;
	uint64_t pauses, fragments, unreachables;
	uint64_t batches, cut_batches;
	uint64_t copies;
	uint64_t unfollowed; /* past a limit */
	uint64_t sound_packets;
	uint16_t other_port; /* that has RoCE too */
	/* These count only the chosen connections. */
	uint64_t packets, cut_packets, cut_headers, foreign_packets;
	uint64_t missed; /* acknowledged, but not captured */
	uint64_t duplicate_responses;
	uint64_t operations, talks;
};

struct sn_decode_options {
	const char *path;
	uint16_t port;
	bool all, packets, nameless;
	uint32_t qpns[SN_MAX_CHOICES], qpn_count;
	uint32_t numbers[SN_MAX_CHOICES], number_count;
};

struct sn_story {
	const struct sn_decode_options *options;
	const char *link_name;
	int64_t epoch_ns, end_ns;
	int64_t first_ns, last_ns; /* of the chosen packets */
	char damage[300];	   /* why the reading ended early */
	bool ends_mid_packet;
	struct sn_census census;
	uint32_t multiplicity; /* how often the capture shows each packet */

	struct sn_spool records, talks, problems;
	struct sn_flow **flows;
	struct sn_connection **connections; /* by index */
	struct sn_connection **chosen;	    /* by number */
	uint32_t flow_count, connection_count, chosen_count;
	void *index; /* survey.c's */
	/* What all streams hold together. */
	size_t window_items, slot_sets;
};

/* Ends the command, with the cause, unless the capture has a story. */
void sn_story_learn(struct sn_story *story, const struct sn_decode_options *options);
void sn_story_free(struct sn_story *story);

/* Fill in what follows from @seen->record. */
void sn_seen_parse(struct sn_seen *seen);

void sn_story_packet(struct sn_story *story, uint32_t index, struct sn_seen *seen);
int64_t sn_story_time_ns(struct sn_story *story, uint32_t index);

/* Go to the next packet that is chosen, and is no copy. Start with an index of SN_NONE. */
bool sn_story_next(struct sn_story *story, struct sn_seen *seen);

#define sn_story_for_each(seen, story) \
	for (struct sn_seen seen = { .index = SN_NONE }; sn_story_next(story, &(seen));)

/* Read the CM message of a packet that has one. Returns how many bytes of it were captured. */
uint32_t sn_story_talk(struct sn_story *story, const struct sn_seen *seen,
		       struct sn_cm_message *message);

/* Whether a CM message that was captured up to @bytes has a field. */
#define sn_cm_has(message, bytes, field) \
	(sn_cm_field_end((message)->kind, offsetof(struct sn_cm_message, field)) - 1 < (bytes))

/* Whether its service ID is one of rdma_cm's, with a port in it. */
static inline bool sn_cm_has_port(const struct sn_cm_message *message)
{
	return message->service_id >> 24 == 1;
}

static inline bool sn_seen_is_cut(const struct sn_seen *seen)
{
	return seen->record.captured_bytes < seen->record.len_bytes || seen->record.unsized;
}

/* The steps. */
void sn_read_capture(struct sn_story *story);
void sn_pair_flows(struct sn_story *story);
void sn_follow_connections(struct sn_story *story);

/* The ways to tell it. */
void sn_tell_text(FILE *out, struct sn_story *story);
void sn_tell_json(FILE *out, struct sn_story *story, bool packets);
void sn_tell_html(const char *path, struct sn_story *story);

/* Ends the command if the page would replace a capture. */
void sn_check_html_path(const char *path);

#endif
