/* The capture analyser's interface to the softnic command. */
#ifndef DECODE_DECODE_H
#define DECODE_DECODE_H

#include <netinet/in.h>
#include <stdio.h>

#include "wire/base.h"

enum {
	/* The analyser tracks at most this many flows, and at most as many connections. */
	DEC_MAX_FLOWS = 1 << 16,
	/* --qp, --connection and --host may each be given this many times. */
	DEC_MAX_FILTERS = 64,
	/* At most this many files are read, and as many capture points are told apart. */
	DEC_MAX_POINTS = 32,
};

/* A function that reports an error, given as for printf(). It must not return. */
typedef void dec_fatal_handler(const char *format, ...);

struct dec_options {
	const char *path;	 /* the capture file, or "-" for standard input */
	char *const *more_paths; /* the files of other capture points */
	uint32_t more_path_count;
	uint16_t port;	 /* RoCE's UDP port */
	bool all;	 /* list every connection and event, however many there are */
	bool packets;	 /* list every packet too */
	bool omit_name;	 /* leave the file's name out of the text's heading */
	bool omit_story; /* end the text after the problems */
	bool json;
	const char *html_path; /* where to write the web page: a file, "-" for stdout, or NULL */

	/* If either list has entries, only the connections that match an entry are reported. */
	uint32_t qpns[DEC_MAX_FILTERS], qpn_count;
	uint32_t numbers[DEC_MAX_FILTERS], number_count;
	/* If this list has entries, a connection must also have one of these addresses. */
	struct in6_addr hosts[DEC_MAX_FILTERS];
	uint32_t host_count;
	bool has_from, has_to;
	int64_t from_ns, to_ns; /* since the first frame */
	uint64_t problems;	/* bits for the names of dec_problem_filter_name(), or 0 for all */

	dec_fatal_handler *on_fatal;
};

/* Return the value of --problem that sets @bit of dec_options.problems, or NULL past the last. */
const char *dec_problem_filter_name(unsigned int bit);

/*
 * Analyse the capture at @options->path, and write the reports that @options asks for.
 *
 * JSON goes to @out. So does the text, which is written if neither JSON nor a page is asked for.
 * Calls @options->on_fatal, without freeing anything, if the capture is unreadable or has no RoCE
 * packet, if no connection matches the filters, or if memory or a write fails. A capture that is
 * damaged partway is reported up to the damage before that call. Not thread-safe.
 */
void dec_decode(FILE *out, const struct dec_options *options);

/* Return whether @path is a regular file that begins like a capture, or like a compressed one. */
bool dec_may_be_capture(const char *path);

#endif
