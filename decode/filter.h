/*
 * Applies the filters. They choose what the report shows and never change a verdict: --qp,
 * --connection and --host select whole connections, and the others apply to the finished analysis.
 */
#ifndef DECODE_FILTER_H
#define DECODE_FILTER_H

#include "decode/describe.h"

/*
 * Keep only the connections that match --qp, --connection and --host selected. Calls dec_fatal() if
 * none does.
 */
void dec_filter_connections(struct dec_analysis *analysis);

/*
 * Remove the problems, connections and packets that --from, --to and --problem leave out from the
 * finished @analysis. Calls dec_fatal() if the capture ends before --from.
 */
void dec_filter_report(struct dec_analysis *analysis);

/* Return whether @packet passes the filters that have been applied so far. */
bool dec_filter_passes(const struct dec_analysis *analysis, const struct dec_packet *packet);

/* Return whether any part of the time from @start_ns to @end_ns lies between --from and --to. */
bool dec_filter_overlaps(const struct dec_analysis *analysis, int64_t start_ns, int64_t end_ns);

/* Append a note to @buf on what --from, --to and --problem leave out, if any of them is given. */
void dec_describe_filter_note(struct dec_strbuf *buf, const struct dec_analysis *analysis);

#endif
