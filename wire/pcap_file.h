/*
 * A capture file that any number of processes append to. Each packet is one write(), so records
 * never interleave and the file is whole after a crash.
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
 * Open @path, and with @truncate empty it. A missing or empty file gets its header. On failure
 * returns NULL with the reason in @error.
 */
struct sn_pcap_file *sn_pcap_open(const char *path, bool truncate, char error[SN_PCAP_ERROR_BYTES]);

/* Append a packet, in a frame made from @ip_udp. Returns 0 or an errno. */
int sn_pcap_append(struct sn_pcap_file *file, struct timeval when,
		   const struct sn_ip_udp_info *ip_udp, const uint8_t *packet, size_t len_bytes);

int sn_pcap_fd(const struct sn_pcap_file *file);

/* Write to @fd from now on. The caller has moved the file's descriptor to that number. */
void sn_pcap_set_fd(struct sn_pcap_file *file, int fd);

/* A number, never 0, that two processes share if they have the same file open. */
uint64_t sn_pcap_identity(const struct sn_pcap_file *file);

void sn_pcap_close(struct sn_pcap_file *file);

#endif
