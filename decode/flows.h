/*
 * Sorts the packets into flows while the capture is read, and creates the connections that a
 * datagram's header or a CM message identifies.
 */
#ifndef DECODE_FLOWS_H
#define DECODE_FLOWS_H

#include "decode/analysis.h"

/* What the two numbers in a struct dec_key mean, and what the key leads to. */
enum dec_key_space {
	DEC_KEY_CONNECTED,     /* a flow, by its destination QP */
	DEC_KEY_DATAGRAM,      /* a flow, by its destination QP and its source QP */
	DEC_KEY_NO_CONNECTION, /* the flow of CM messages and of packets that name no QP */
	DEC_KEY_CM_ID,	       /* a connection, by the source host's communication ID */
	DEC_KEY_RESOLVED,      /* a connection, by the QP that a SIDR_REP named */
	DEC_KEY_TENANT,	       /* what tenants.c knows about two hosts */
};

/*
 * Find or create the flow of @packet, update that flow, and set the flow and the CM index in
 * @packet->record.
 *
 * @segment holds the packet's bytes. The caller appends the record to the spool next. Returns false
 * if the packet needs a new flow and DEC_MAX_FLOWS exist already.
 */
bool dec_classify_packet(struct dec_analysis *analysis, struct dec_packet *packet,
			 const struct sn_segment *segment);

/* Free the index of keys once the capture is read. The flows and connections remain. */
void dec_index_free(struct dec_analysis *analysis);

/* Widen @range to include @psn, which is taken to lie within 2^23 of the range's highest PSN. */
void dec_psn_range_add(struct dec_psn_range *range, uint32_t psn);

/*
 * Return whether the ICRCs of @flow are systematically wrong, so that a wrong one says nothing
 * about a single packet. That is so if all of them are wrong, and either the flow has at least 8
 * packets or all ICRCs in the capture are wrong.
 */
bool dec_flow_has_no_right_icrc(const struct dec_analysis *analysis, const struct dec_flow *flow);

/* Return the flow or the connection that the index holds under @key, or NULL. */
void *dec_index_find(struct dec_analysis *analysis, const struct dec_key *key);

/* Store @value in the index under a copy of @key, in place of any earlier value. */
void dec_index_set(struct dec_analysis *analysis, const struct dec_key *key, void *value);

/*
 * Create a flow, which @analysis owns, and make @key lead to it. Returns NULL if DEC_MAX_FLOWS
 * flows exist already.
 */
struct dec_flow *dec_flow_new(struct dec_analysis *analysis, const struct dec_key *key);

/*
 * Create a connection, which @analysis owns, with side 0 at @first and side 1 at @second. Returns
 * NULL if DEC_MAX_FLOWS connections exist already.
 */
struct dec_connection *dec_connection_new(struct dec_analysis *analysis,
					  const struct in6_addr *first,
					  const struct in6_addr *second);

/* Record that @side of @connection sends @flow, and take the QP numbers from the flow's key. */
void dec_connection_attach(struct dec_connection *connection, int side, struct dec_flow *flow);

/*
 * If @packet is a CM message, find or create its connection, update that connection, store the
 * message and set @packet->record.cm_index.
 *
 * @segment holds the packet's bytes. Does nothing if the communication IDs were not captured, or if
 * there is no room for a new connection.
 */
void dec_classify_cm(struct dec_analysis *analysis, struct dec_packet *packet,
		     const struct sn_segment *segment);

/* Return whether @packet, the next of @flow, goes back to the flow's first PSN after a pause. */
bool dec_may_restart(const struct dec_flow *flow, const struct dec_packet *packet);

/* Split each paired connection wherever its QPs begin again with the same numbers and PSNs. */
void dec_split_restarts(struct dec_analysis *analysis);

#endif
