/* The first look at each packet: its flow, and the connections that headers or the CM name. */
#ifndef CLI_DECODE_SURVEY_H
#define CLI_DECODE_SURVEY_H

#include "cli/decode/story.h"

/* What the numbers of a key are. */
enum sn_key_space {
	SN_KEY_CONNECTED, /* the destination QP */
	SN_KEY_DATAGRAM,  /* that, and the source QP */
	SN_KEY_STRAY,	  /* none: the packets that are of no connection */
	SN_KEY_CM_ID,	  /* the source's communication ID; it leads to a side */
	SN_KEY_RESOLVED,  /* the QP that a SIDR_REP named; it leads to a connection */
};

/* Fill in the record's flow and talk. Returns false if there is no room for its flow. */
bool sn_survey_packet(struct sn_story *story, struct sn_seen *seen,
		      const struct sn_segment *segment);
void sn_survey_end(struct sn_story *story);

/* Widen @range to hold @psn. */
void sn_psn_range_add(struct sn_psn_range *range, uint32_t psn);

/* Whether a wrong ICRC is so usual in @flow that it says nothing about one packet. */
bool sn_flow_has_no_right_icrc(const struct sn_story *story, const struct sn_flow *flow);

/* For handshake.c and pairing.c. Those that make something return NULL at the limit. */
void *sn_survey_find(struct sn_story *story, const struct sn_key *key);
void sn_survey_file(struct sn_story *story, const struct sn_key *key, void *value);
struct sn_flow *sn_flow_new(struct sn_story *story, const struct sn_key *key);
struct sn_connection *sn_connection_new(struct sn_story *story, const struct in6_addr *first,
					const struct in6_addr *second);

/* Make @flow the packets that @side sends. */
void sn_connection_attach(struct sn_connection *connection, int side, struct sn_flow *flow);

/* handshake.c: if the packet is a CM message, give it its connection. */
void sn_survey_talk(struct sn_story *story, struct sn_seen *seen, const struct sn_segment *segment);

#endif
