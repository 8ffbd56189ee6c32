#include "wire/pcap_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Any UDP datagram fits, because a datagram that is not RoCE is captured as it arrived. */
enum {
	MAX_FRAME_BYTES = UINT16_MAX + SN_MAX_FRAMING_BYTES
};

struct sn_pcap_file {
	pcap_dumper_t *dumper;
	uint64_t identity;
	uint8_t frame[MAX_FRAME_BYTES];
	char stream_buffer[2 * MAX_FRAME_BYTES];
};

static bool open_dumper(struct sn_pcap_file *file, const char *path, char *error)
{
	pcap_t *format = pcap_open_dead(DLT_EN10MB, MAX_FRAME_BYTES);

	if (!format)
		return false;
	file->dumper = pcap_dump_open_append(format, path);
	if (!file->dumper)
		snprintf(error, SN_PCAP_ERROR_BYTES, "%s", pcap_geterr(format));
	pcap_close(format);
	if (!file->dumper)
		return false;

	FILE *stream = pcap_dump_file(file->dumper);

	/* The buffer holds the longest record, so that stdio never splits one. */
	return !pcap_dump_flush(file->dumper) && !fcntl(fileno(stream), F_SETFD, FD_CLOEXEC) &&
	       !fcntl(fileno(stream), F_SETFL, O_APPEND) &&
	       !setvbuf(stream, file->stream_buffer, _IOFBF, sizeof(file->stream_buffer));
}

/* Open the dumper while @fd holds a lock, so that only one process writes the file's header. */
static bool open_locked(struct sn_pcap_file *file, int fd, const char *path, char *error)
{
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return false;
	if (!S_ISREG(status.st_mode)) {
		snprintf(error, SN_PCAP_ERROR_BYTES, "%s is not a regular file", path);
		return false;
	}
	file->identity = ((uint64_t)status.st_dev << 40 ^ status.st_ino) << 1 | 1;
	flock(fd, LOCK_EX);

	bool opened = open_dumper(file, path, error);

	flock(fd, LOCK_UN);
	return opened;
}

struct sn_pcap_file *sn_pcap_open(const char *path, bool truncate, char error[SN_PCAP_ERROR_BYTES])
{
	struct sn_pcap_file *file = calloc(1, sizeof(*file));
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | (truncate ? O_TRUNC : 0), 0666);

	error[0] = '\0';
	if (!file || !open_locked(file, fd, path, error)) {
		if (!error[0])
			snprintf(error, SN_PCAP_ERROR_BYTES, "%s: %m", path);
		sn_pcap_close(file);
		file = NULL;
	}
	if (fd >= 0)
		close(fd);
	return file;
}

int sn_pcap_append(struct sn_pcap_file *file, struct timeval when,
		   const struct sn_ip_udp_info *ip_udp, const uint8_t *packet, size_t len_bytes)
{
	struct pcap_pkthdr record = { .ts = when };

	if (len_bytes > UINT16_MAX)
		return EMSGSIZE;
	record.len = record.caplen = sn_frame_encode(file->frame, ip_udp, packet, len_bytes);
	/* Another thread's fflush(NULL) must not write half a record. */
	flockfile(pcap_dump_file(file->dumper));
	pcap_dump((u_char *)file->dumper, &record, file->frame);

	int err = pcap_dump_flush(file->dumper) ? errno : 0;

	funlockfile(pcap_dump_file(file->dumper));
	return err;
}

int sn_pcap_fd(const struct sn_pcap_file *file)
{
	return fileno(pcap_dump_file(file->dumper));
}

/*
 * This changes glibc's FILE directly. libpcap appends only to a stream that it opened itself, and
 * stdio has no call that changes a stream's descriptor.
 */
void sn_pcap_set_fd(struct sn_pcap_file *file, int fd)
{
	pcap_dump_file(file->dumper)->_fileno = fd;
}

uint64_t sn_pcap_identity(const struct sn_pcap_file *file)
{
	return file->identity;
}

void sn_pcap_close(struct sn_pcap_file *file)
{
	if (file && file->dumper)
		pcap_dump_close(file->dumper);
	free(file);
}
