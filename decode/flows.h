/* The first look at each packet: its flow, and the connections that headers or the CM name. */
#ifndef DECODE_FLOWS_H
#define DECODE_FLOWS_H

#include "decode/analysis.h"

/* What the numbers of a key are. */
enum dec_key_space {
	DEC_KEY_CONNECTED,     /* the destination QP */
	DEC_KEY_DATAGRAM,      /* that, and the source QP */
	DEC_KEY_NO_CONNECTION, /* none: the packets that are of no connection */
	DEC_KEY_CM_ID,	       /* the source's communication ID; it leads to a side */
	DEC_KEY_RESOLVED,      /* the QP that a SIDR_REP named; it leads to a connection */
};

/* Fill in the record's flow and talk. Returns false if there is no room for its flow. */
bool dec_classify_packet(struct dec_analysis *analysis, struct dec_packet *packet,
			 const struct sn_segment *segment);
void dec_index_free(struct dec_analysis *analysis);

/* Widen @range to hold @psn. */
void dec_psn_range_add(struct dec_psn_range *range, uint32_t psn);

/* Whether a wrong ICRC is so usual in @flow that it says nothing about one packet. */
bool dec_flow_has_no_right_icrc(const struct dec_analysis *analysis, const struct dec_flow *flow);

/* For handshake.c and pairing.c. Those that make something return NULL at the limit. */
void *dec_index_find(struct dec_analysis *analysis, const struct dec_key *key);
void dec_index_set(struct dec_analysis *analysis, const struct dec_key *key, void *value);
struct dec_flow *dec_flow_new(struct dec_analysis *analysis, const struct dec_key *key);
struct dec_connection *dec_connection_new(struct dec_analysis *analysis,
					  const struct in6_addr *first,
					  const struct in6_addr *second);

/* Make @flow the packets that @side sends. */
void dec_connection_attach(struct dec_connection *connection, int side, struct dec_flow *flow);

/* handshake.c: if the packet is a CM message, give it its connection. */
void dec_classify_cm(struct dec_analysis *analysis, struct dec_packet *packet,
		     const struct sn_segment *segment);

#endif
