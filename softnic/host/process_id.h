/* Telling processes apart, and finding their ancestors, through /proc. */
#ifndef SOFTNIC_HOST_PROCESS_ID_H
#define SOFTNIC_HOST_PROCESS_ID_H

#include <stdbool.h>
#include <stdint.h>

enum {
	SN_MAX_ANCESTORS = 256
};

/* The start time tells a process from a later one that has the same PID. */
struct sn_process_id {
	int64_t pid;
	uint64_t start_ticks;
};

/*
 * Store the identity of the process @pid in @id, and return its parent's PID, which is 0 if it has
 * none. A @pid of 0 stands for the caller. Returns -1 if there is no such process.
 */
int64_t sn_process_id_read(int64_t pid, struct sn_process_id *id);

/* Return whether the process @pid, where 0 is the caller, is @ancestor or descends from it. */
bool sn_process_descends_from(int64_t pid, const struct sn_process_id *ancestor);

#endif
