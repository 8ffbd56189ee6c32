/*
 * The probe is an ordinary verbs program that softnic doctor runs under the preload, so that the
 * verdicts come from the code that users' programs meet. Its stdout is a file, in which it keeps
 * this report up to date, and its stderr has softnic's own explanation of a failure.
 */
#ifndef CLI_DOCTOR_PROBE_H
#define CLI_DOCTOR_PROBE_H

#include <limits.h>
#include <stdbool.h>

#define SN_PROBE_FILE "softnic-probe"

enum {
	SN_PROBE_WRITE_BYTES = 64 << 10,
	/* This exceeds the device's wait for a daemon, so that the device explains that failure. */
	SN_PROBE_SECONDS = 20
};

struct sn_probe_report {
	char libibverbs[PATH_MAX];
	bool is_listed;
	bool has_written;
	/* These describe the device's UDP socket, and are set only if @has_written. */
	int receive_buffer_bytes, send_buffer_bytes;
	bool has_gso;
};

#endif
