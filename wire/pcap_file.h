/*
 * A capture file to which any number of processes can append. Each collects whole records and
 * appends them with one write(), so records never interleave and the file is still valid after a
 * crash. No writer holds a lock between two system calls, so a stopped process delays no other.
 */
#ifndef WIRE_PCAP_FILE_H
#define WIRE_PCAP_FILE_H

#include <sys/time.h>

#include "wire/ip.h"

enum {
	SN_PCAP_ERROR_BYTES = 512,
	/* This keeps the headers of every opcode, over IPv4 and IPv6. */
	SN_PCAP_MIN_SNAP_BYTES = 128,
	/* This holds the file's header and the longest RoCE packet. */
	SN_PCAP_MIN_LIMIT_BYTES = 8 << 10
};

/* A file that grows beyond this size without a limit is reported as SN_PCAP_GREW_LARGE. */
#define SN_PCAP_LARGE_BYTES (UINT64_C(4) << 30)

struct sn_pcap_options {
	bool truncate;	     /* Empty the file first. */
	uint32_t snap_bytes; /* 0 for whole frames, or at least SN_PCAP_MIN_SNAP_BYTES */
	/* The size that the file may reach, with the records of all writers, or 0 for any size. */
	uint64_t limit_bytes;
};

enum sn_pcap_result {
	SN_PCAP_WRITTEN,
	SN_PCAP_GREW_LARGE,    /* The records are written. Only one writer of a file gets this. */
	SN_PCAP_REACHED_LIMIT, /* The file is now full. Only one writer of a file gets this. */
	SN_PCAP_WAS_FULL,      /* The file had reached its limit before. */
	SN_PCAP_FAILED	       /* The cause is in errno. */
};

struct sn_pcap_file;

/*
 * Open or create the regular file @path for appending. Only one thread may use the result at a
 * time.
 *
 * An empty file gets a pcap header. Any other file keeps its header, and the snap length there
 * applies if it is shorter than that of @options. Returns NULL on failure, with the reason in
 * @error.
 */
struct sn_pcap_file *sn_pcap_open(const char *path, const struct sn_pcap_options *options,
				  char error[SN_PCAP_ERROR_BYTES]);

/* Return whether the record of a packet of @len_bytes would hold any of the packet's ICRC. */
bool sn_pcap_keeps_icrc(const struct sn_pcap_file *file, const struct sn_ip_udp_info *ip_udp,
			size_t len_bytes);

/*
 * Collect @packet for @file with the time @when, in an Ethernet frame that is built from @ip_udp.
 * If @ip_udp->lacks_icrc is set, the record gets a correct ICRC. @len_bytes is at most 65,535.
 *
 * Returns whether there is room for another packet. If not, call sn_pcap_flush() first.
 */
bool sn_pcap_add(struct sn_pcap_file *file, struct timeval when,
		 const struct sn_ip_udp_info *ip_udp, const uint8_t *packet, size_t len_bytes);

/* Do what sn_pcap_add() does for a whole Ethernet frame of at most SN_PCAP_MIN_SNAP_BYTES. */
bool sn_pcap_add_frame(struct sn_pcap_file *file, struct timeval when, const uint8_t *frame,
		       size_t len_bytes);

/* Append the collected records to the file, as far as its limit allows, and forget them. */
enum sn_pcap_result sn_pcap_flush(struct sn_pcap_file *file);

/*
 * Return whether @file has reached its limit. It has once the longest record would not fit, so a
 * short packet is never captured after a long one was left out.
 */
bool sn_pcap_is_full(const struct sn_pcap_file *file);

/* Return the descriptor to which @file writes. @file still owns it. */
int sn_pcap_fd(const struct sn_pcap_file *file);

/* Make @file write to @fd, to which the caller has moved its descriptor. Closes nothing. */
void sn_pcap_set_fd(struct sn_pcap_file *file, int fd);

/* Return a number, never 0, that is equal in all processes that have the same file open. */
uint64_t sn_pcap_identity(const struct sn_pcap_file *file);

/* Close and free @file, which may be NULL. Records that were not flushed are lost. */
void sn_pcap_close(struct sn_pcap_file *file);

#endif
