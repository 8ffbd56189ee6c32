#include "wire/pcap_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "wire/base.h"
#include "wire/icrc.h"
#include "wire/packet.h"
#include "wire/pcap_record.h"

#define MAGIC_FOR_MICROSECONDS 0xa1b2c3d4U

enum {
	BATCH_BYTES = 256 << 10,
	RECORD_HEADER_BYTES = sizeof(struct sn_pcap_record),
	MAX_ROCE_FRAME_BYTES = SN_MAX_FRAMING_BYTES + SN_MAX_PACKET_BYTES,
	/* The kernel cuts a write short only between pages, whose size is a multiple of this. */
	PAGE_BYTES = 4096
};

struct sn_pcap_file {
	int fd;
	uint32_t snap_bytes;
	uint64_t identity;
	uint64_t last_start;  /* No record may begin beyond this offset. UINT64_MAX is no limit. */
	uint64_t known_start; /* A record begins at this offset, or the file ends there. */
	size_t batch_bytes;
	uint8_t batch[BATCH_BYTES + SN_PCAP_MAX_RECORD_BYTES];
};

/* Write the header of the empty @file. Returns false with the cause in errno. */
static bool write_file_header(const struct sn_pcap_file *file)
{
	const struct pcap_file_header header = { .magic = MAGIC_FOR_MICROSECONDS,
						 .version_major = PCAP_VERSION_MAJOR,
						 .version_minor = PCAP_VERSION_MINOR,
						 .snaplen = file->snap_bytes,
						 .linktype = DLT_EN10MB };

	errno = ENOSPC; /* A short write sets none. */
	return write(file->fd, &header, sizeof(header)) == sizeof(header);
}

/* Return whether our records fit the header of @file, and keep them within its snap length. */
static bool adopt_file_header(struct sn_pcap_file *file)
{
	struct pcap_file_header header;

	if (pread(file->fd, &header, sizeof(header), 0) != sizeof(header) ||
	    header.magic != MAGIC_FOR_MICROSECONDS || header.version_major != PCAP_VERSION_MAJOR ||
	    header.version_minor != PCAP_VERSION_MINOR || header.linktype != DLT_EN10MB ||
	    header.snaplen < SN_PCAP_MIN_SNAP_BYTES)
		return false;
	file->snap_bytes = sn_min(file->snap_bytes, header.snaplen);
	return true;
}

/* Write or check the header. On failure, either @error or errno has the cause. */
static bool prepare_file(struct sn_pcap_file *file, const char *path, char *error)
{
	struct stat status;

	if (file->fd < 0 || fstat(file->fd, &status))
		return false;
	if (!S_ISREG(status.st_mode)) {
		snprintf(error, SN_PCAP_ERROR_BYTES, "%s is not a regular file", path);
		return false;
	}
	file->identity = ((uint64_t)status.st_dev << 40 ^ status.st_ino) << 1 | 1;
	if ((size_t)status.st_size < sizeof(struct pcap_file_header)) {
		/* The lock lets only one process find the file empty. */
		flock(file->fd, LOCK_EX);

		bool has_header = lseek(file->fd, 0, SEEK_END) || write_file_header(file);

		flock(file->fd, LOCK_UN);
		if (!has_header)
			return false;
	}
	if (adopt_file_header(file))
		return true;
	snprintf(error, SN_PCAP_ERROR_BYTES,
		 "%s: it is no pcap file of Ethernet frames with times in microseconds and a snap "
		 "length of at least %d",
		 path, SN_PCAP_MIN_SNAP_BYTES);
	return false;
}

/*
 * All writers must agree on where the file ends, whatever their snap lengths, so the room that a
 * record needs is always that of the longest RoCE packet. A longer datagram is cut to that length.
 */
static void set_limit(struct sn_pcap_file *file, uint64_t limit_bytes)
{
	file->last_start = UINT64_MAX;
	if (!limit_bytes)
		return;
	file->snap_bytes = sn_min(file->snap_bytes, MAX_ROCE_FRAME_BYTES);
	file->last_start =
		limit_bytes - sn_min(limit_bytes, RECORD_HEADER_BYTES + MAX_ROCE_FRAME_BYTES);
}

struct sn_pcap_file *sn_pcap_open(const char *path, const struct sn_pcap_options *options,
				  char error[SN_PCAP_ERROR_BYTES])
{
	int flags = O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | (options->truncate ? O_TRUNC : 0);
	struct sn_pcap_file *file = calloc(1, sizeof(*file));

	error[0] = '\0';
	if (file) {
		file->fd = open(path, flags, 0666);
		file->snap_bytes = SN_PCAP_MAX_FRAME_BYTES;
		if (options->snap_bytes)
			file->snap_bytes = sn_min(options->snap_bytes, file->snap_bytes);
		file->known_start = sizeof(struct pcap_file_header);
	}
	if (file && prepare_file(file, path, error)) {
		set_limit(file, options->limit_bytes);
		return file;
	}
	if (!error[0])
		snprintf(error, SN_PCAP_ERROR_BYTES, "%s: %m", path);
	sn_pcap_close(file);
	return NULL;
}

bool sn_pcap_keeps_icrc(const struct sn_pcap_file *file, const struct sn_ip_udp_info *ip_udp,
			size_t len_bytes)
{
	return sn_framing_bytes(ip_udp) + len_bytes < file->snap_bytes + SN_ICRC_BYTES;
}

bool sn_pcap_add(struct sn_pcap_file *file, struct timeval when,
		 const struct sn_ip_udp_info *ip_udp, const uint8_t *packet, size_t len_bytes)
{
	uint8_t *frame = file->batch + file->batch_bytes + RECORD_HEADER_BYTES;
	size_t framing_bytes = sn_framing_bytes(ip_udp);
	bool keeps_icrc = sn_pcap_keeps_icrc(file, ip_udp, len_bytes);
	const struct sn_pcap_record record = {
		.seconds = when.tv_sec,
		.microseconds = when.tv_usec,
		.captured_bytes = sn_min(framing_bytes + len_bytes, file->snap_bytes),
		.frame_bytes = framing_bytes + len_bytes,
	};

	memcpy(frame - RECORD_HEADER_BYTES, &record, RECORD_HEADER_BYTES);
	memcpy(frame + framing_bytes, packet,
	       keeps_icrc ? len_bytes : record.captured_bytes - framing_bytes);
	if (keeps_icrc && ip_udp->lacks_icrc && len_bytes >= SN_BTH_BYTES + SN_ICRC_BYTES)
		sn_icrc_seal(ip_udp, frame + framing_bytes, len_bytes);
	sn_frame_encode_headers(frame, ip_udp, len_bytes, keeps_icrc);
	file->batch_bytes += RECORD_HEADER_BYTES + record.captured_bytes;
	return file->batch_bytes <= BATCH_BYTES;
}

bool sn_pcap_add_frame(struct sn_pcap_file *file, struct timeval when, const uint8_t *frame,
		       size_t len_bytes)
{
	const struct sn_pcap_record record = { .seconds = when.tv_sec,
					       .microseconds = when.tv_usec,
					       .captured_bytes = len_bytes,
					       .frame_bytes = len_bytes };

	memcpy(file->batch + file->batch_bytes, &record, RECORD_HEADER_BYTES);
	memcpy(file->batch + file->batch_bytes + RECORD_HEADER_BYTES, frame, len_bytes);
	file->batch_bytes += RECORD_HEADER_BYTES + len_bytes;
	return file->batch_bytes <= BATCH_BYTES;
}

/* Return the length of the collected records that the limit allows if they are put at @start. */
static size_t allowed_bytes(const struct sn_pcap_file *file, uint64_t start)
{
	size_t len_bytes = 0;

	if (start + file->batch_bytes <= file->last_start)
		return file->batch_bytes;
	while (len_bytes < file->batch_bytes && start + len_bytes <= file->last_start) {
		struct sn_pcap_record record;

		memcpy(&record, file->batch + len_bytes, RECORD_HEADER_BYTES);
		len_bytes += RECORD_HEADER_BYTES + record.captured_bytes;
	}
	return len_bytes;
}

/*
 * Remove what was written beyond the limit, because another writer appended between this writer's
 * look at the size and its write, which ended at @end. The records before the limit never change,
 * so all writers that do this cut the file at the same offset.
 */
static bool trim_to_limit(const struct sn_pcap_file *file, uint64_t end)
{
	uint64_t final_end = sn_pcap_find_record_end(file->fd, file->known_start, file->last_start);

	return final_end && (final_end >= end || !ftruncate(file->fd, final_end));
}

/* Append the first @len_bytes of the batch. */
static enum sn_pcap_result append_records(struct sn_pcap_file *file, size_t len_bytes)
{
	ssize_t written = TEMP_FAILURE_RETRY(write(file->fd, file->batch, len_bytes));
	off_t position = written < 0 ? -1 : lseek(file->fd, 0, SEEK_CUR);

	if (position < 0)
		return SN_PCAP_FAILED;

	uint64_t end = position, start = end - written;

	if (start > file->last_start) {
		trim_to_limit(file, end);
		return SN_PCAP_WAS_FULL;
	}
	/* The writer before this one may have been killed in its write. */
	if (start != file->known_start && start % PAGE_BYTES == 0)
		sn_pcap_mend_record(file->fd, start);
	file->known_start = start;
	if (end > file->last_start) {
		trim_to_limit(file, end);
		return SN_PCAP_REACHED_LIMIT;
	}
	if ((size_t)written < len_bytes) {
		sn_pcap_mend_record(file->fd, end);
		errno = ENOSPC;
		return SN_PCAP_FAILED;
	}
	file->known_start = end;
	if (file->last_start == UINT64_MAX && start <= SN_PCAP_LARGE_BYTES &&
	    end > SN_PCAP_LARGE_BYTES)
		return SN_PCAP_GREW_LARGE;
	return SN_PCAP_WRITTEN;
}

/* Return the size of @file, or 0 if it has no limit for which the size would matter. */
static uint64_t size_for_limit(const struct sn_pcap_file *file)
{
	off_t size_bytes = file->last_start == UINT64_MAX ? 0 : lseek(file->fd, 0, SEEK_END);

	return size_bytes < 0 ? 0 : size_bytes;
}

enum sn_pcap_result sn_pcap_flush(struct sn_pcap_file *file)
{
	if (!file->batch_bytes)
		return SN_PCAP_WRITTEN;

	size_t len_bytes = allowed_bytes(file, size_for_limit(file));

	file->batch_bytes = 0;
	return len_bytes ? append_records(file, len_bytes) : SN_PCAP_WAS_FULL;
}

bool sn_pcap_is_full(const struct sn_pcap_file *file)
{
	return size_for_limit(file) > file->last_start;
}

int sn_pcap_fd(const struct sn_pcap_file *file)
{
	return file->fd;
}

void sn_pcap_set_fd(struct sn_pcap_file *file, int fd)
{
	file->fd = fd;
}

uint64_t sn_pcap_identity(const struct sn_pcap_file *file)
{
	return file->identity;
}

void sn_pcap_close(struct sn_pcap_file *file)
{
	if (file && file->fd >= 0)
		close(file->fd);
	free(file);
}
