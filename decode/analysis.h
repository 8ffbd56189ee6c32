/*
 * What the decoder knows of a capture. It is learnt in three steps:
 *
 *   reader.c	keeps each packet's headers in a spool, and survey.c sorts them into flows
 *   pairing.c	joins the flows into connections, on the evidence of the whole capture
 *   follow.c	replays each connection, and finds its operations and problems
 *
 * text.c, json.c and html.c then tell it. A packet is named by its index in the spool.
 */
#ifndef DECODE_ANALYSIS_H
#define DECODE_ANALYSIS_H

#include <stdio.h>

#include "decode/decode.h"
#include "decode/fatal.h"
#include "decode/spool.h"
#include "wire/batch.h"
#include "wire/cm.h"

#define DEC_NONE UINT32_MAX

enum {
	/* PSNs further apart than this are not of one connection. */
	DEC_FAR_PSNS = 1 << 16,
	/* The longest headers. */
	DEC_KEPT_BYTES =
		SN_BTH_BYTES + SN_DETH_BYTES + SN_CHUNK_BYTES + SN_RETH_BYTES + SN_IMM_BYTES,
};

enum dec_transport {
	DEC_TRANSPORT_UNKNOWN,
	DEC_TRANSPORT_RC,
	DEC_TRANSPORT_UC,
	DEC_TRANSPORT_UD,
	DEC_TRANSPORT_SRD,
};

enum dec_verb {
	DEC_VERB_SEND,
	DEC_VERB_SEND_IMM,
	DEC_VERB_SEND_INV,
	DEC_VERB_WRITE,
	DEC_VERB_WRITE_IMM,
	DEC_VERB_READ,
	DEC_VERB_COMPARE_SWAP,
	DEC_VERB_FETCH_ADD,
	DEC_VERB_COUNT
};

enum dec_outcome {
	DEC_NO_OPERATION,
	DEC_SENT, /* by a transport that has no answers */
	DEC_COMPLETED,
	DEC_REFUSED,
	DEC_UNANSWERED,
};

/* One message. It is kept with the earliest of its packets. */
struct dec_operation {
	uint32_t head, tail; /* its packets with the lowest and the highest PSN */
	uint32_t answer;     /* the packet that settled it, or DEC_NONE */
	uint32_t packets;    /* of a READ, the responses */
	uint32_t resent;
	uint32_t bytes;
	uint8_t verb;
	uint8_t outcome;
	bool partial : 1;      /* the capture lacks some of it */
	bool size_unknown : 1; /* @bytes is only a lower bound */
	bool has_problem : 1;  /* a problem is about it */
};

/* A packet, as the spool holds it. */
struct dec_record {
	int64_t time_ns; /* since the first frame */
	uint64_t frame;
	uint32_t flow;
	uint32_t cm_index; /* in the spool of CM messages, or DEC_NONE */
	uint32_t icrc;
	uint16_t len_bytes;
	uint16_t captured_bytes;
	uint16_t src_port;
	uint16_t ip_id;
	uint16_t vlan;
	uint8_t tos;
	uint8_t ttl;
	uint8_t icrc_verdict; /* enum sn_icrc_verdict */
	uint8_t repeats;      /* of the same bytes, shortly before */
	bool size_unknown;    /* the first of a batch that was cut: its length is not known */
	bool resent;
	uint8_t headers[DEC_KEPT_BYTES];
	struct dec_operation op;
};

struct dec_cm_record {
	uint8_t mad[SN_MAD_BYTES];
	uint32_t captured_bytes;
	uint32_t connection; /* its index */
	uint8_t side;
};

struct dec_key {
	struct in6_addr src, dst;
	uint32_t space; /* what the two numbers are */
	uint32_t number, src_number;
};

struct dec_psn_range {
	bool any;
	int64_t low, high; /* not wrapped */
};

/* The packets from one host to one QP. They name no sender, unless they are datagrams. */
struct dec_flow {
	struct dec_key key;
	uint32_t index;
	enum dec_transport transport;
	struct dec_connection *connection;
	uint8_t side;	    /* of its sender */
	bool has_rd_atomic; /* it has READ or atomic requests */
	uint16_t src_port;
	uint32_t first_packet;
	uint32_t packets;
	uint32_t intact_packets; /* without a wrong ICRC */
	uint32_t mtu_bytes;
	uint32_t read_psns; /* the most that its last READ may take */
	struct dec_psn_range requests, responses;
};

/* One QP of a connection, and what it did as the requester. */
struct dec_side {
	struct in6_addr addr;
	uint32_t qpn;  /* or DEC_NONE */
	uint32_t port; /* rdma_cm's, or DEC_NONE */
	struct dec_flow *flow;
	struct dec_stream *stream; /* while the connection is followed */
	uint64_t packets;
	uint64_t resent;
	uint64_t bytes;
	uint64_t verbs[DEC_VERB_COUNT];
	uint64_t latency_count;
	int64_t min_latency_ns, max_latency_ns;
	double total_latency_ns;
};

enum dec_pairing {
	DEC_UNPAIRED,
	DEC_PAIRED_BY_CM,
	DEC_PAIRED_BY_HEADER,
	DEC_PAIRED_BY_PSN,
	DEC_PAIRED_BY_GUESS,
};

enum dec_handshake {
	DEC_HANDSHAKE_UNSEEN,
	DEC_HANDSHAKE_REQUESTED,
	DEC_HANDSHAKE_ACCEPTED,
	DEC_HANDSHAKE_ESTABLISHED,
	DEC_HANDSHAKE_RESOLVED,
	DEC_HANDSHAKE_REJECTED,
	DEC_HANDSHAKE_DISCONNECTED,
};

struct dec_connection {
	uint32_t index;
	uint32_t number; /* from 1, in the order of their first packets */
	uint32_t first_packet;
	enum dec_transport transport;
	enum dec_pairing pairing;
	enum dec_handshake cm_state;
	bool selected;
	uint32_t mtu_bytes; /* or 0 */
	uint32_t problems;
	int64_t start_ns, end_ns;
	struct dec_side sides[2]; /* the first is the one that began */
};

/* A packet, read back. */
struct dec_packet {
	uint32_t index;
	struct dec_record record;
	struct sn_packet parsed;
	unsigned int flags;	 /* of its opcode */
	const char *parse_error; /* why it does not parse */
	bool is_unsupported;	 /* the opcode is lawful, but not in our table */
	bool has_headers;	 /* none of them is cut */
	struct dec_flow *flow;
	struct dec_connection *connection; /* or NULL */
	uint8_t side;
};

/* What the capture holds besides RoCE, and what it lacks. */
struct dec_counts {
	uint64_t frames, other_frames, cut_frames, roce_v1_frames;
	uint64_t pauses, fragments, unreachables;
	uint64_t batches, cut_batches;
	uint64_t copies;
	uint64_t untracked; /* past a limit */
	uint64_t intact_packets;
	uint16_t other_port; /* that has RoCE too */
	/* These count only the chosen connections. */
	uint64_t packets, cut_packets, cut_headers, unsupported_packets;
	uint64_t missed; /* acknowledged, but not captured */
	uint64_t duplicate_responses;
	uint64_t operations, cm_messages;
};

struct dec_analysis {
	const struct dec_options *options;
	const char *link_name;
	int64_t epoch_ns, end_ns;
	int64_t first_ns, last_ns; /* of the chosen packets */
	char read_error[300];	   /* why the reading ended early */
	bool ends_mid_packet;
	struct dec_counts counts;
	uint32_t multiplicity; /* how often the capture shows each packet */

	struct dec_spool records, cm_records, problems;
	struct dec_flow **flows;
	struct dec_connection **connections; /* by index */
	struct dec_connection **selected;    /* by number */
	uint32_t flow_count, connection_count, selected_count;
	void *index; /* survey.c's */
	/* What all streams hold together. */
	size_t outstanding_capacity, srd_streams;
};

/* Ends the command, with the cause, unless the capture has a story. */
void dec_analyse(struct dec_analysis *analysis, const struct dec_options *options);
void dec_analysis_free(struct dec_analysis *analysis);

/* Fill in what follows from @seen->record. */
void dec_packet_parse(struct dec_packet *packet);

void dec_packet_load(struct dec_analysis *analysis, uint32_t index, struct dec_packet *packet);
int64_t dec_packet_time_ns(struct dec_analysis *analysis, uint32_t index);

/* Go to the next packet that is chosen, and is no copy. Start with an index of DEC_NONE. */
bool dec_packet_next(struct dec_analysis *analysis, struct dec_packet *packet);

#define dec_for_each_packet(packet, analysis)                  \
	for (struct dec_packet packet = { .index = DEC_NONE }; \
	     dec_packet_next(analysis, &(packet));)

/* Read the CM message of a packet that has one. Returns how many bytes of it were captured. */
uint32_t dec_cm_load(struct dec_analysis *analysis, const struct dec_packet *packet,
		     struct sn_cm_message *message);

/* Whether a CM message that was captured up to @bytes has a field. */
#define dec_cm_has(message, bytes, field) \
	(sn_cm_field_end((message)->kind, offsetof(struct sn_cm_message, field)) - 1 < (bytes))

/* Whether its service ID is one of rdma_cm's, with a port in it. */
static inline bool dec_cm_has_port(const struct sn_cm_message *message)
{
	return message->service_id >> 24 == 1;
}

static inline bool dec_packet_is_cut(const struct dec_packet *packet)
{
	return packet->record.captured_bytes < packet->record.len_bytes ||
	       packet->record.size_unknown;
}

/* The steps. */
void dec_read_capture(struct dec_analysis *analysis);
void dec_pair_flows(struct dec_analysis *analysis);
void dec_replay_connections(struct dec_analysis *analysis);

/* The ways to tell it. */
void dec_write_text(FILE *out, struct dec_analysis *analysis);
void dec_write_json(FILE *out, struct dec_analysis *analysis, bool packets);
void dec_write_html(const char *path, struct dec_analysis *analysis);

#endif
