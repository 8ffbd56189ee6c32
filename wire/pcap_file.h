/*
 * A capture file to which any number of processes can append. Each packet takes one write(), so
 * records never interleave and the file is still valid after a crash.
 */
#ifndef WIRE_PCAP_FILE_H
#define WIRE_PCAP_FILE_H

#include <sys/time.h>

#include "wire/ip.h"

enum {
	SN_PCAP_ERROR_BYTES = 512
};

struct sn_pcap_file;

/*
 * Open or create the regular file @path for appending, and empty it first if @truncate is set.
 *
 * An empty file gets a pcap header. Returns NULL on failure, with the reason in @error.
 */
struct sn_pcap_file *sn_pcap_open(const char *path, bool truncate, char error[SN_PCAP_ERROR_BYTES]);

/*
 * Append @packet to @file with the time @when, in an Ethernet frame that is built from @ip_udp.
 *
 * Only one thread may append through @file at a time. Returns 0, EMSGSIZE if @len_bytes is over
 * 65,535, or the errno of the failed write.
 */
int sn_pcap_append(struct sn_pcap_file *file, struct timeval when,
		   const struct sn_ip_udp_info *ip_udp, const uint8_t *packet, size_t len_bytes);

/* Return the descriptor to which @file writes. @file still owns it. */
int sn_pcap_fd(const struct sn_pcap_file *file);

/* Make @file write to @fd, to which the caller has moved its descriptor. Closes nothing. */
void sn_pcap_set_fd(struct sn_pcap_file *file, int fd);

/* Return a number, never 0, that is equal in all processes that have the same file open. */
uint64_t sn_pcap_identity(const struct sn_pcap_file *file);

/* Close and free @file, which may be NULL. */
void sn_pcap_close(struct sn_pcap_file *file);

#endif
