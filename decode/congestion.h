/*
 * The diagnosis of congestion. Its verdicts need the whole capture and span connections, so it
 * reads all packets in a pass of its own, whatever the filters select, and keeps its verdicts as
 * findings. After the replay, the findings join the other problems.
 *
 *   pauses.c  groups pause frames into runs.
 *   stalls.c  finds the senders that those runs stalled.
 *   marks.c   judges ECN marks and CNPs.
 *   incast.c  finds the hosts that congest the path to one host.
 *   dscp.c    finds the flows whose DSCP changes.
 */
#ifndef DECODE_CONGESTION_H
#define DECODE_CONGESTION_H

#include "decode/list.h"
#include "decode/problem.h"

/* After a time this long without a pause frame, a mark or a CNP, the next one is a new event. */
#define DEC_EPISODE_GAP_NS ((int64_t)SN_SECOND_NS)

enum {
	/* The priority of an Ethernet pause, which stops all priorities. */
	DEC_WHOLE_LINK = SN_PRIORITIES,
	DEC_DSCPS = 64,
};

struct dec_mac {
	bool known;
	uint8_t bytes[SN_MAC_BYTES];
};

/* The pause frames of one sender for one priority, each of which renews the pause before it. */
struct dec_pause_run {
	int64_t start_ns, last_frame_ns, end_ns;
	uint64_t frame;	  /* the number of the first frame */
	uint32_t frames;  /* including a resume frame */
	uint32_t pauser;  /* a number for the pair of @sender and @priority */
	uint16_t quanta;  /* the longest pause that a frame asks for */
	uint8_t priority; /* or DEC_WHOLE_LINK */
	uint8_t point;	  /* the capture point of the first frame */
	bool resumed;
	struct dec_mac sender;
	/* Its stalls are these elements of dec_congestion.pause_stalls. */
	uint32_t first_stall, stalls;
};

enum dec_stall_cause {
	DEC_STALL_PAUSE,
	DEC_STALL_RNR,
	DEC_STALL_TIMEOUT,
};

/* A time in which one side of a connection could not send. */
struct dec_stall {
	int64_t start_ns, end_ns;
	struct dec_connection *connection;
	uint32_t run; /* the index of the pause run, or DEC_NONE */
	uint8_t side;
	uint8_t cause;
};

/* A connection that a finding concerns. */
struct dec_member {
	struct dec_connection *connection;
	uint32_t packet; /* where the finding first shows in it, or DEC_NONE for a pause */
	uint8_t side;	 /* the side that sends the data */
};

enum dec_rate_trend {
	DEC_RATE_UNKNOWN,
	DEC_RATE_FELL,
	DEC_RATE_HELD,
};

/* A verdict. The problem that reports it has the finding's index as its value. */
struct dec_finding {
	uint8_t kind; /* enum dec_problem_kind */
	int64_t start_ns, end_ns;
	/* Its connections are these elements of dec_congestion.members, ordered by number. */
	uint32_t first_member, members;
	union {
		struct {
			uint32_t first_run, runs;
			uint64_t frames;
			int64_t paused_ns;
		} pause;
		struct {
			uint64_t marks, cnps;
			uint64_t naks, rereads, stalls;	 /* of an incast without marks */
			uint32_t hosts;			 /* that send to the target of an incast */
			uint32_t fell, held, unanswered; /* counts of senders */
			double before_gbps, during_gbps;
		} marks;
		struct {
			uint8_t before, after;
			bool loses_ecn;
			uint32_t changes, packets;
		} dscp;
	};
};

/* The bytes that a sender sent after a packet at @since_ns. */
struct dec_rate {
	int64_t since_ns, until_ns;
	uint64_t bytes;
	uint32_t packets;
};

/* The marks on one sender's packets and the CNPs to it, until a second passes without either. */
struct dec_episode {
	struct dec_member sender;
	int64_t start_ns, end_ns;
	uint32_t marks, cnps;
	/* An episode of setbacks has these in place of marks and CNPs. */
	uint32_t naks, rereads, stalls;
	uint32_t marks_then_answer; /* how often the receiver sent a packet after new marks */
	bool has_new_mark;
	uint32_t first_cnp;
	/* The rates before the first CNP, and the rate from the first CNP to the last one. */
	struct dec_rate overall, recent, during;
};

/* The DSCPs of one sender's requests, or of its READ responses. */
struct dec_dscp_state {
	uint32_t packets, changed_packets, changes;
	uint32_t first_change; /* the packet with the first other DSCP */
	int64_t last_changed_ns;
	uint8_t first_tos, changed_tos, last_dscp;
};

/* What the pass remembers about one side of a connection. */
struct dec_sender {
	/* stalls.c keeps these members. */
	uint32_t packets;
	uint32_t prompt_restarts; /* how often in a row it went on as soon as a pause was lifted */
	int64_t last_ns, usual_gap_ns;
	uint8_t dscp;
	bool is_mid_message, sent_data;

	/* marks.c keeps these members. */
	struct dec_rate overall, window, last_window, since_cnp;
	struct dec_episode episode; /* open if it has a mark or a CNP */

	/* incast.c keeps these members. */
	struct dec_episode setbacks;
	uint32_t highest_response_psn; /* among its READ responses, if @has_responded */
	uint32_t reread_psn;	       /* the highest PSN that it had sent when a READ went back */
	bool has_responded, is_reread;

	struct dec_dscp_state dscps[2];
};

struct dec_congestion {
	struct dec_spool pause_frames, pause_runs;
	struct dec_list long_runs;	      /* of stalls.c */
	struct dec_list pause_stalls, stalls; /* ordered by run, and by time */
	struct dec_list episodes, setbacks;
	uint64_t setback_count;
	struct dec_list findings, members;
	struct dec_sender *senders; /* two for each connection, during the pass */
	bool overflowed;	    /* A list was full, so some verdicts are missing. */

	/* dscp.c counts the packets that were captured with two DSCPs, by the lower and the higher.
	 */
	uint32_t remarked[DEC_DSCPS][DEC_DSCPS];
	uint64_t changed[DEC_DSCPS]; /* the same pairs as bits, set if a finding names the pair */

	/* These count what is in no finding, for the notes. */
	uint64_t harmless_runs;
	struct dec_pause_run longest_harmless;
	uint64_t other_marks, other_cnps;
	uint32_t slowed_senders;
};

/* Create @analysis->congestion, before the capture is read. */
void dec_congestion_init(struct dec_analysis *analysis);

/* Free @analysis->congestion. */
void dec_congestion_free(struct dec_analysis *analysis);

/* Make the findings. The connections must be numbered, and all of them still selected. */
void dec_diagnose_congestion(struct dec_analysis *analysis);

/*
 * After the replay, insert a problem for each finding that concerns a selected connection or no
 * connection, and complete the list of stalls.
 */
void dec_raise_congestion_problems(struct dec_analysis *analysis);

/* Add @member to the finding that the next call of dec_finding_add() stores. */
void dec_member_add(struct dec_congestion *congestion, const struct dec_member *member);

/* Store @finding, with the members that were added since the last one, each connection once. */
void dec_finding_add(struct dec_congestion *congestion, const struct dec_finding *finding);

/* Return the finding that @problem reports, or NULL if the replay raised @problem. */
const struct dec_finding *dec_finding_of(const struct dec_analysis *analysis,
					 const struct dec_problem *problem);

/* Return the time at which @problem, which need not have a packet, first shows. */
int64_t dec_problem_time_ns(struct dec_analysis *analysis, const struct dec_problem *problem);

/*
 * Return the record at which @problem first shows. If it has no packet, only the time, the frame
 * and the point are set.
 */
struct dec_record dec_problem_record(struct dec_analysis *analysis,
				     const struct dec_problem *problem);

/* Return the array of the @finding->members connections that @finding concerns. */
const struct dec_member *dec_members_of(const struct dec_analysis *analysis,
					const struct dec_finding *finding);

/* Return whether @packet carries a request or READ data, unlike an ACK or a CNP. */
static inline bool dec_packet_is_data(const struct dec_packet *packet)
{
	return packet->parsed.opcode != SN_OP_CNP &&
	       (!(packet->flags & SN_IS_RESPONSE) || packet->parsed.payload_bytes);
}

/* Record the pause frame @frame, whose time, frame number and point are in @record. */
void dec_pauses_add(struct dec_analysis *analysis, const struct sn_frame *frame,
		    const struct dec_record *record);

/*
 * Return whether a capture without RoCE packets is worth a report: it has pause frames, and no sign
 * of RoCE that another port or a longer snap length would show.
 */
bool dec_has_only_pauses(const struct dec_analysis *analysis);

/* Group the recorded pause frames into runs. */
void dec_pauses_find_runs(struct dec_congestion *congestion);

/* Make findings of the runs that stalled a sender or that lasted long. The stalls must be known. */
void dec_pauses_judge(struct dec_congestion *congestion);

/* Return a copy of the pause run at @index. */
struct dec_pause_run dec_pause_run_get(struct dec_congestion *congestion, uint32_t index);

/* Return the mean time between the frames that renew the pause of @run, or 0 if there are none. */
int64_t dec_pause_interval_ns(const struct dec_pause_run *run);

/* Return the rate of the fastest link on which @run's pauses leave no gaps, or 0 if it is unknown.
 */
double dec_pause_max_gbps(const struct dec_pause_run *run);

/* Prepare to find stalls, once the pause runs are known. */
void dec_stalls_begin(struct dec_congestion *congestion);

/* Record a stall if @packet of @sender ends a silence that a pause explains, and return true. */
bool dec_stalls_check(struct dec_congestion *congestion, struct dec_sender *sender,
		      const struct dec_packet *packet);

/* Record the stalls that last to the end of the capture, and give each pause run its stalls. */
void dec_stalls_end(struct dec_analysis *analysis);

/* Record the stall that @problem shows, if it is about RNR NAKs or a timeout. */
void dec_stalls_add_problem(struct dec_analysis *analysis, const struct dec_problem *problem);

/* Order the stalls by their start, once all are recorded. */
void dec_stalls_sort(struct dec_congestion *congestion);

/* Count the mark or the CNP in @packet, and follow the rate. @senders are its connection's two. */
void dec_marks_check(struct dec_congestion *congestion, struct dec_sender *senders,
		     const struct dec_packet *packet);

/* Make the findings about incasts, unanswered marks and ignored CNPs, after the last packet. */
void dec_marks_judge(struct dec_analysis *analysis);

/* Notice if the packet of @first was captured again, as @copy, with another DSCP. */
void dec_dscp_compare_copy(struct dec_congestion *congestion, const struct dec_record *first,
			   const struct dec_record *copy);

/* Follow the DSCP of @packet, which @sender sent. */
void dec_dscp_check(struct dec_sender *sender, const struct dec_packet *packet);

/* Make the findings about DSCPs that changed, after the last packet. */
void dec_dscp_judge(struct dec_analysis *analysis);

/* Append what the capture shows of @finding to @buf. */
void dec_describe_finding(struct dec_strbuf *buf, const struct dec_analysis *analysis,
			  const struct dec_finding *finding);

/* Append who paused which priority in @run, and for how long, to @buf. */
void dec_describe_pause_run(struct dec_strbuf *buf, const struct dec_pause_run *run);

/* Append the length and the cause of @stall to @buf. */
void dec_describe_stall(struct dec_strbuf *buf, const struct dec_stall *stall);

/* Format @mac with colons. */
struct dec_str dec_mac_text(const struct dec_mac *mac);

enum {
	DEC_CONGESTION_NOTES = 4
};

/* Append note number @nth, below DEC_CONGESTION_NOTES, to @buf, unless it does not apply. */
void dec_describe_congestion_note(struct dec_strbuf *buf, const struct dec_analysis *analysis,
				  int nth);

#endif
