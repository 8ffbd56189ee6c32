/*
 * Everything that the decoder knows about a capture. It learns this in three steps:
 *
 *   reader.c   reads the files, merge.c stores the headers of each packet once in a spool, and
 *              flows.c sorts the packets into flows.
 *   pairing.c  pairs the flows into connections, using the evidence of the whole capture.
 *   replay.c   replays each connection, and finds its operations and problems.
 *
 * congestion.c reads the packets once more before the replay, and filter.c chooses what is shown.
 * text.c, json.c and html.c then write the report. Throughout the decoder, a packet is identified
 * by its index in the spool of records. Any function that allocates memory or uses a spool may call
 * dec_fatal().
 */
#ifndef DECODE_ANALYSIS_H
#define DECODE_ANALYSIS_H

#include <stdio.h>

#include "decode/decode.h"
#include "decode/fatal.h"
#include "decode/spool.h"
#include "wire/batch.h"
#include "wire/cm.h"

/* The value of an index, a QP number or a port that is absent or unknown. */
#define DEC_NONE UINT32_MAX

/* No requester times out this soon. */
#define DEC_DUPLICATE_NS (100 * (int64_t)SN_US_NS)

/* Disorder in a capture, or an unknown offset between its clocks, is expected to be below this. */
#define DEC_DISORDER_NS (10 * (int64_t)SN_MS_NS)

enum {
	/* Two PSNs that are further apart than this do not belong to one connection. */
	DEC_FAR_PSNS = 1 << 16,
	DEC_PERCENTILES = 4,
	/* A record keeps this many bytes, which is enough for the longest transport headers. */
	DEC_KEPT_BYTES =
		SN_BTH_BYTES + SN_DETH_BYTES + SN_CHUNK_BYTES + SN_RETH_BYTES + SN_IMM_BYTES,
};

enum dec_network {
	DEC_ROCE_V2,
	DEC_ROCE_V1,
	DEC_INFINIBAND,
	DEC_NETWORKS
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
	DEC_VERB_ATOMIC_WRITE,
	DEC_VERB_FLUSH,
	DEC_VERB_COUNT
};

enum dec_outcome {
	DEC_NO_OPERATION,
	DEC_SENT, /* The transport has no acknowledgements. */
	DEC_COMPLETED,
	DEC_REFUSED,
	DEC_UNANSWERED,
};

/* One SEND, WRITE, READ or atomic. It is stored in the record of its earliest packet. */
struct dec_operation {
	uint32_t head, tail; /* the packets with the lowest and the highest PSN */
	uint32_t answer;     /* the packet that completed or refused it, or DEC_NONE */
	uint32_t packets;    /* For a READ, this counts the responses. */
	uint32_t resent;
	uint32_t bytes;
	uint8_t verb;
	uint8_t outcome;
	bool partial : 1;      /* The capture lacks some of its packets. */
	bool size_unknown : 1; /* @bytes is only a lower bound. */
	bool has_problem : 1;  /* A problem refers to this operation. */
};

/* What a packet of InfiniBand or RoCEv1 has in place of the headers of IP and UDP. */
struct dec_native {
	uint8_t lrh[SN_LRH_BYTES];
	uint32_t flow_label : 20;
	uint32_t network : 2; /* enum dec_network */
	uint32_t has_grh : 1; /* The record's @tos and @ttl are its traffic class and hop limit. */
	uint32_t class_low_bits : 2; /* of the traffic class; @tos lacks them, as they are no ECN */
	uint32_t vcrc_verdict : 2;   /* enum sn_icrc_verdict */
	uint16_t grh_payload_bytes;
	uint16_t vcrc;
};

/* What the spool stores for one packet. */
struct dec_record {
	int64_t time_ns;   /* since the first frame */
	uint64_t frame;	   /* the frame's number in the capture, from 1 */
	uint32_t flow;	   /* an index into dec_analysis.flows */
	uint32_t cm_index; /* an index into dec_analysis.cm_records, or DEC_NONE */
	uint32_t icrc;
	uint16_t len_bytes;
	uint16_t captured_bytes;
	uint16_t src_port;
	uint16_t ip_id;
	uint16_t vlan;
	uint8_t tos;
	uint8_t ttl;
	uint8_t icrc_verdict; /* enum sn_icrc_verdict */
	/* An earlier packet that looks the same, though this may be a second sending; or DEC_NONE.
	 */
	uint32_t original;
	uint32_t points;	    /* a bit for each capture point that saw the packet */
	uint32_t transit_ns;	    /* from the first of these to the last */
	uint8_t point;		    /* the first, which gives the packet its frame and its time */
	uint8_t slow_from, slow_to; /* the two between which it took longest */
	bool has_copy : 1;	    /* It was captured more than once. */
	bool is_copy : 1;	    /* The replay found that it is only a copy of @original. */
	bool was_intact : 1;	    /* Its ICRC was still right at an earlier point. */
	/* The packet begins a batch that the snap length cut, so its length is unknown. */
	bool size_unknown : 1;
	bool is_later_in_batch : 1;
	bool resent : 1;
	uint8_t headers[DEC_KEPT_BYTES];
	struct dec_native native; /* all 0 for RoCEv2 */
	struct dec_operation op;  /* valid only if op.outcome is not DEC_NO_OPERATION */
};

/* A CM message, with the connection that it belongs to. */
struct dec_cm_record {
	uint8_t mad[SN_MAD_BYTES];
	uint32_t captured_bytes;
	uint32_t connection; /* an index into dec_analysis.connections */
	uint8_t side;	     /* the side that sent it */
};

/* The key of a flow, or of a connection, in the index that flows.c keeps. */
struct dec_key {
	struct in6_addr src, dst;
	uint32_t space; /* an enum dec_key_space, which says what the two numbers mean */
	uint32_t number, src_number;
	uint32_t tenant; /* the label of a tenant that is kept apart, or 0; see tenants.h */
};

/* The lowest and the highest of a set of PSNs. */
struct dec_psn_range {
	bool any;	   /* The set is not empty. */
	int64_t low, high; /* These do not wrap at 24 bits. */
};

/* The packets from one host to one QP. Only a datagram also names the QP that sent it. */
struct dec_flow {
	struct dec_key key;
	uint32_t index;
	enum dec_transport transport;
	struct dec_connection *connection;
	uint8_t side;	    /* the side of @connection that sends the packets */
	bool has_rd_atomic; /* The flow has READ or atomic requests. */
	uint16_t src_port;
	uint32_t first_packet;
	uint32_t packets;
	uint32_t intact_packets; /* the packets whose ICRC is right or was not captured */
	uint32_t mtu_bytes;
	uint32_t read_psns; /* the most PSNs that any of its READs may take */
	struct dec_psn_range requests, responses;
	uint32_t label, other_label; /* of its first packet, and another that it has had; or 0 */
	uint32_t first_own_packet, last_packet; /* @first_packet may be a CM message. */
	int64_t last_ns;
	struct dec_flow *successor; /* for restarts.c */
	/* These are of its first frame. A MAC address that the frame lacks is all zeros. */
	uint8_t src_mac[SN_MAC_BYTES], dst_mac[SN_MAC_BYTES];
	bool has_vlan;
	uint8_t vlan_priority;
	uint16_t slid, dlid; /* 0 unless it is native InfiniBand */
};

/* One QP of a connection. Apart from @packets, the totals cover what it did as the requester. */
struct dec_side {
	struct in6_addr addr;
	uint32_t qpn;		   /* or DEC_NONE */
	uint32_t port;		   /* the rdma_cm port, or DEC_NONE */
	struct dec_flow *flow;	   /* the packets that this side sends, or NULL */
	struct dec_stream *stream; /* exists only during the replay */
	uint64_t packets;
	uint64_t resent;
	uint64_t bytes;
	bool size_unknown; /* @bytes is only a lower bound. */
	uint64_t verbs[DEC_VERB_COUNT];
	uint64_t latency_count;
	int64_t min_latency_ns, max_latency_ns;
	double total_latency_ns;
	int64_t percentiles_ns[DEC_PERCENTILES];
	/* The last PSNs, if the capture shows their answers and the requester never got them. */
	uint32_t first_unanswered_psn, unanswered_psns;
	uint64_t marked, cnps; /* among all packets that it sent */
};

/* The evidence on which the two sides of a connection were paired. */
enum dec_pairing {
	DEC_UNPAIRED,
	DEC_PAIRED_BY_CM,
	DEC_PAIRED_BY_HEADER,
	DEC_PAIRED_BY_PSN,
	DEC_PAIRED_BY_GUESS,
};

/* How far the CM exchange of a connection got. The state only ever increases. */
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
	uint32_t number; /* from 1, in the order of the connections' first packets */
	uint32_t first_packet;
	enum dec_transport transport;
	uint32_t label; /* its tenant's, or 0 if the capture shows no other tenant */
	enum dec_pairing pairing;
	enum dec_handshake cm_state;
	bool has_skewed_clocks; /* Its two directions have different clocks. */
	bool selected;		/* It passes the filters. */
	uint32_t mtu_bytes;	/* or 0 if it is unknown */
	uint32_t problems;
	int64_t start_ns, end_ns;
	struct dec_side sides[2]; /* Side 0 began the connection. */
};

/* A packet's record, with its parsed headers and its place in a connection. */
struct dec_packet {
	uint32_t index;
	struct dec_record record;
	struct sn_packet parsed;
	/* the opcode's enum sn_op_flag bits, or 0 if @parse_error is set */
	unsigned int flags;
	const char *parse_error; /* why the packet is invalid, or NULL */
	bool is_unsupported;	 /* The opcode is legal, but the decoder does not analyse it. */
	bool has_headers;	 /* All of its transport headers were captured. */
	struct dec_flow *flow;
	struct dec_connection *connection; /* or NULL */
	uint8_t side;
};

/* Counts of what the capture holds, including other traffic, and of what it lacks. */
struct dec_counts {
	uint64_t frames, other_frames, cut_frames;
	uint64_t by_network[DEC_NETWORKS]; /* the frames that hold each */
	uint64_t mads;			   /* management datagrams, apart from those of the CM */
	uint64_t wrong_vcrcs;
	uint64_t pauses, fragments, unreachables;
	uint64_t batches, cut_batches;
	uint64_t copies;
	uint64_t local_copies;	  /* those of @copies that one capture point shows again */
	uint64_t doubtful_copies; /* those of them that may be second sendings */
	uint64_t untracked;	  /* packets that were skipped because a table was full */
	uint64_t intact_packets;
	uint16_t other_port; /* another UDP port that carries RoCE, or 0 */
	/* The remaining members count only the selected connections. */
	uint64_t packets, cut_packets, cut_headers, unsupported_packets;
	uint64_t missed; /* packets that were acknowledged but not captured */
	uint64_t duplicate_responses;
	uint64_t late; /* RC requests that came after a later one, with no NAK and only once */
	uint64_t one_way_connections; /* RC connections of which only one side has packets */
	uint64_t missing_on_uc, late_on_uc;
	uint64_t early_answers; /* operations whose answer is stamped before their request */
	uint64_t operations, cm_messages;
};

/* What ties the clock of a capture point to that of its reference. */
enum dec_clock {
	DEC_CLOCK_OWN, /* The point is its own reference. */
	DEC_CLOCK_TWO_WAY,
	DEC_CLOCK_ONE_WAY,
};

/* A capture point, which is one interface of one file. */
struct dec_point {
	uint32_t file; /* from 0 */
	uint32_t interface;
	uint64_t frames;
	bool has_packets; /* Some of its frames are RoCE or InfiniBand. */
	uint64_t unseen;  /* the selected packets that only other points saw */
	uint64_t missed;  /* those of them that are delivered requests, and that it should have seen
			   */
	/* Its earliest and latest frame, by its own clock, since the first frame that was read. */
	int64_t first_ns, last_ns;
	enum dec_clock clock;
	uint32_t reference;
	double offset_ns, error_ns; /* how far its clock is ahead at @first_ns, give or take */
	double drift;		    /* the nanoseconds that it gains in a nanosecond */
};

struct dec_analysis {
	const struct dec_options *options;
	const char *link_name;
	int64_t epoch_ns, end_ns;
	int64_t first_ns, last_ns; /* the times of the first and the last selected packet */
	char read_error[300];	   /* why reading stopped early, or empty */
	bool ends_mid_packet;
	struct dec_counts counts;
	uint32_t damaged_file;	/* the file of @read_error or @ends_mid_packet */
	uint64_t intact_frames; /* how many frames that file has before the damage */

	struct dec_point points[DEC_MAX_POINTS];
	uint32_t point_count;
	int64_t shift_ns; /* from the first frame that was read to @epoch_ns */
	struct dec_paths *paths;
	struct dec_hop *hops;	   /* see points.h */
	uint32_t *latest_sendings; /* the table of trace.c */

	struct dec_congestion *congestion;
	/* filter.c sets these members. */
	bool hides_unconnected, applies_window;
	uint32_t hidden_problems;

	struct dec_spool latencies;
	struct dec_spool records, cm_records, problems;
	struct dec_flow **flows;
	struct dec_connection **connections; /* all connections, by index */
	struct dec_connection **selected;    /* the selected connections, by number */
	uint32_t flow_count, connection_count, selected_count;
	bool has_tenants; /* Some flows are kept apart by their labels. */
	bool may_restart; /* dec_may_restart() was true of some packet. */
	void *index;	  /* the tsearch() tree of flows.c */
	/* These totals over all streams bound the memory that the replay uses. */
	size_t outstanding_capacity, srd_streams;
};

/*
 * Read and analyse the capture at @options->path, and fill in @analysis.
 *
 * @options must outlive @analysis. Calls dec_fatal() if the capture is unreadable or has no RoCE
 * packet, or if no connection matches the filters.
 */
void dec_analyse(struct dec_analysis *analysis, const struct dec_options *options);

/* Free everything that dec_analyse() allocated for @analysis. */
void dec_analysis_free(struct dec_analysis *analysis);

/* Parse the headers in @packet->record, and set the members from @parsed to @has_headers. */
void dec_packet_parse(struct dec_packet *packet);

/* Fill in @packet from the record at @index, which must exist. */
void dec_packet_load(struct dec_analysis *analysis, uint32_t index, struct dec_packet *packet);

/* Return the time of the packet at @index, counted from the capture's first frame. */
int64_t dec_packet_time_ns(struct dec_analysis *analysis, uint32_t index);

/*
 * Return the latency of @op, which is answered and whose earliest packet is at @index. With several
 * capture points, it is that at the point nearest to the requester. Returns -1 if the answer is
 * stamped before the request.
 */
int64_t dec_latency_ns(struct dec_analysis *analysis, const struct dec_operation *op,
		       uint32_t index);

/*
 * Advance @packet to the next packet that is selected and is not a copy.
 *
 * Start with @packet->index set to DEC_NONE. Returns false after the last packet.
 */
bool dec_packet_next(struct dec_analysis *analysis, struct dec_packet *packet);

/* Declare @packet, and loop over the packets that dec_packet_next() yields. */
#define dec_for_each_packet(packet, analysis)                  \
	for (struct dec_packet packet = { .index = DEC_NONE }; \
	     dec_packet_next(analysis, &(packet));)

/*
 * Parse the CM message that @packet carries into @message.
 *
 * @packet->record.cm_index must not be DEC_NONE. Returns how many bytes of the MAD were captured.
 * Fields beyond those bytes read as 0.
 */
uint32_t dec_cm_load(struct dec_analysis *analysis, const struct dec_packet *packet,
		     struct sn_cm_message *message);

/* Return whether @message has @field within the first @bytes of its MAD. */
#define dec_cm_has(message, bytes, field) \
	(sn_cm_field_end((message)->kind, offsetof(struct sn_cm_message, field)) - 1 < (bytes))

/* Return whether the service ID of @message is one of rdma_cm's, which end in a port. */
static inline bool dec_cm_has_port(const struct sn_cm_message *message)
{
	return message->service_id >> 24 == 1;
}

/* Return whether @connection is of RC, and the capture has the packets of only one side. */
static inline bool dec_lacks_a_direction(const struct dec_connection *connection)
{
	return connection->transport == DEC_TRANSPORT_RC &&
	       !connection->sides[0].packets != !connection->sides[1].packets;
}

/* Return the lesser of @a and @b. Unlike sn_min(), it takes negative times. */
static inline int64_t dec_min_ns(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

/* Return the greater of @a and @b. Unlike sn_max(), it takes negative times. */
static inline int64_t dec_max_ns(int64_t a, int64_t b)
{
	return a > b ? a : b;
}

/* Return whether @packet is a request or a response whose PSN can be trusted. */
static inline bool dec_packet_has_valid_psn(const struct dec_packet *packet)
{
	return !packet->parse_error && packet->parsed.opcode != SN_OP_CNP &&
	       (packet->record.icrc_verdict != SN_ICRC_WRONG || !packet->flow->intact_packets);
}

/* Return whether the snap length cut off any part of @packet. */
static inline bool dec_packet_is_cut(const struct dec_packet *packet)
{
	return packet->record.captured_bytes < packet->record.len_bytes ||
	       packet->record.size_unknown;
}

/*
 * Read the capture into the spools and flows of @analysis. This is the first step.
 *
 * If the input is not a regular file, SIGINT ends the reading instead of the process. Calls
 * dec_fatal() if the file is unreadable or has no RoCE packet. A read error after the first RoCE
 * packet is only stored in @analysis->read_error.
 */
void dec_read_capture(struct dec_analysis *analysis);

/*
 * Pair the RC and UC flows that no CM message has paired. This is the second step.
 *
 * A flow that has no peer gets a connection of its own.
 */
void dec_pair_flows(struct dec_analysis *analysis);

/*
 * Replay the selected packets, and record their operations, problems and totals in @analysis. This
 * is the third step, and the connections must have been selected.
 */
void dec_replay_connections(struct dec_analysis *analysis);

/* Write the text report of a finished @analysis. The caller checks @out for errors. */
void dec_write_text(FILE *out, struct dec_analysis *analysis);

/*
 * Write a finished @analysis as JSON, which lists every packet too if @packets is set. The caller
 * checks @out for errors.
 */
void dec_write_json(FILE *out, struct dec_analysis *analysis, bool packets);

/*
 * Write a finished @analysis as a web page to the file @path, or to stdout if @path is "-".
 *
 * Calls dec_fatal() if there are too many packets for a page, or if the file cannot be written.
 */
void dec_write_html(const char *path, struct dec_analysis *analysis);

/*
 * Return -1, 0 or 1 if @a is below, equal to or above @b. They may be of any arithmetic type, and
 * each is evaluated twice.
 */
#define dec_compare(a, b) (((a) > (b)) - ((a) < (b)))

#endif
